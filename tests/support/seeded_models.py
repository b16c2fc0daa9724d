"""Seeded files that load in no time: a small Llama, and what can be loaded beside it."""

import gguf
import numpy as np

from llamatab.site.models import convert
from tests.support.models import tiny_model
from tests.support.task_models import cached, describe_vision

WIDTH = 64


def small_llama(name="small", **changes):
    """Its 512 tokens spell any English text, a few letters at a time."""
    return tiny_model(name, n_embd=WIDTH, n_vocab=512, **changes)


def _add_random(writer, shapes, seed=0):
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) * np.float32(0.2)
        if len(shape) == 1 and name.endswith("weight"):
            values += 1
        writer.add_tensor(
            name, values.astype(np.float16) if "conv1d" in name and len(shape) == 3 else values
        )


def _write_lora(out, n_embd, n_ff, layers):
    shapes = {}
    for layer in layers:
        shapes[f"blk.{layer}.ffn_down.weight.lora_a"] = (4, n_ff)
        shapes[f"blk.{layer}.ffn_down.weight.lora_b"] = (n_embd, 4)
    with convert.gguf_file(out, "llama") as writer:
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 4)
        _add_random(writer, shapes)


@cached
def small_lora(out):
    _write_lora(out, WIDTH, 128, layers=(0, 1))


@cached
def smollm2_lora(out):
    _write_lora(out, 576, 1536, layers=(10, 20))


def _encoder_block(prefix):
    matrices = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
    shapes = {f"{prefix}.blk.0.{part}.weight": (WIDTH, WIDTH) for part in matrices}
    shapes |= {f"{prefix}.blk.0.{part}.weight": (WIDTH,) for part in ("ln1", "ln2")}
    biased = ("attn_q", "attn_v", "ln1", "ln2")
    return shapes | {f"{prefix}.blk.0.{part}.bias": (WIDTH,) for part in biased}


@cached
def small_eyes(out):
    """A projector of Pixtral's kind, which takes pictures of any size."""
    with convert.gguf_file(out, "clip") as writer:
        describe_vision(writer, "pixtral", width=WIDTH, n_ff=WIDTH, layers=1, heads=1, n_embd=WIDTH)
        shapes = {
            "v.patch_embd.weight": (WIDTH, 3, 16, 16),
            "v.pre_ln.weight": (WIDTH,),
            "v.token_embd.img_break": (WIDTH,),
            "mm.1.weight": (WIDTH, WIDTH),
            "mm.2.weight": (WIDTH, WIDTH),
        }
        _add_random(writer, shapes | _encoder_block("v"))


@cached
def small_ears(out):
    """A projector of Qwen2-Audio's kind."""
    with convert.gguf_file(out, "clip") as writer:
        writer.add_type(gguf.GGUFType.MMPROJ)
        writer.add_clip_has_audio_encoder(True)
        writer.add_clip_projector_type("qwen2a")
        writer.add_audio_projection_dim(WIDTH)
        writer.add_audio_embedding_length(WIDTH)
        writer.add_audio_feed_forward_length(WIDTH)
        writer.add_audio_block_count(1)
        writer.add_audio_head_count(1)
        writer.add_audio_attention_layernorm_eps(1e-5)
        writer.add_audio_num_mel_bins(128)
        shapes = {
            "a.conv1d.1.weight": (WIDTH, 128, 3),
            "a.conv1d.1.bias": (WIDTH, 1),
            "a.conv1d.2.weight": (WIDTH, WIDTH, 3),
            "a.conv1d.2.bias": (WIDTH, 1),
            "a.position_embd.weight": (1500, WIDTH),
            "a.post_ln.weight": (WIDTH,),
            "a.post_ln.bias": (WIDTH,),
            "mm.a.fc.weight": (WIDTH, WIDTH),
            "mm.a.fc.bias": (WIDTH,),
        }
        _add_random(writer, shapes | _encoder_block("a"))


def _copy_small_llama(writer, groups=("llama.", "tokenizer.")):
    llama = gguf.GGUFReader(small_llama())
    for key, field in llama.fields.items():
        if key.startswith(groups):
            name = key.replace("llama.", f"{writer.arch}.")
            writer.add_key_value(name, field.contents(), *field.types[:2])
    for tensor in llama.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)


@cached
def small_coder(out):
    """The small Llama, with tokens 3, 4 and 5 as its infill markers."""
    with convert.gguf_file(out, "llama") as writer:
        _copy_small_llama(writer)
        for token, part in enumerate(("pre", "suf", "mid"), start=3):
            writer.add_uint32(f"tokenizer.ggml.fim_{part}_token_id", token)


@cached
def small_unaligned(out):
    """The small Llama, with its tensors at multiples of 8 bytes where GGUF's default is 32."""
    for padding in range(4):
        with convert.gguf_file(out, "llama") as writer:
            writer.add_custom_alignment(8)
            writer.add_description("x" * (1 + 8 * padding))
            _copy_small_llama(writer)
        if gguf.GGUFReader(out).data_offset % 32:
            return


@cached
def small_gemma(out):
    """The small Llama's weights as a Gemma 3, whose attention slides over 16 tokens."""
    with convert.gguf_file(out, "gemma3") as writer:
        _copy_small_llama(writer)
        writer.add_sliding_window(16)
        norms = ("attn_q_norm", "attn_k_norm", "post_attention_norm", "post_ffw_norm")
        _add_random(writer, {f"blk.{i}.{norm}.weight": (WIDTH,) for i in (0, 1) for norm in norms})


@cached
def small_sentencepiece(out):
    """The small Llama's weights under a SentencePiece tokenizer that knows a few words."""
    words = [space + word for word in ("Green", "tea", "Paris") for space in ("", "▁")]
    pieces = {word[:end] for word in words for end in range(1, len(word) + 1)} | {*"".join(words)}
    kinds = {"<unk>": "UNKNOWN", "<s>": "CONTROL", "</s>": "CONTROL"}
    kinds |= {f"<0x{byte:02X}>": "BYTE" for byte in range(256)}
    kinds |= dict.fromkeys(sorted(pieces), "NORMAL")
    kinds |= {f"unused{index}": "NORMAL" for index in range(512 - len(kinds))}
    with convert.gguf_file(out, "llama") as writer:
        _copy_small_llama(writer, "llama.")
        writer.add_tokenizer_model("llama")
        writer.add_token_list(list(kinds))
        writer.add_token_types([gguf.TokenType[kind] for kind in kinds.values()])
        writer.add_token_scores([float(len(token) + 9 * ("▁" in token)) for token in kinds])
