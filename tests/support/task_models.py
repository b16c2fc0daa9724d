"""Real models for embeddings, reranking and vision, converted from their safetensors."""

import functools
import hashlib
import inspect
import re
from pathlib import Path

import gguf

from llamatab.site.cache import cache_dir
from llamatab.site.models import convert
from llamatab.site.models.sources import hub_file

_BERT_HEADS = {"pooler.dense": "cls", "classifier": "cls.output"}
_VISION_NAMES = {
    r"embeddings\.patch_embedding": "v.patch_embd",
    r"embeddings\.position_embedding": "v.position_embd",
    r"post_layernorm": "v.post_ln",
    r"encoder\.layers": "v.blk",
    r"layer_norm": "ln",
    r"self_attn\.(\w+)_proj": r"attn_\1",
    r"mlp\.fc1": "ffn_up",
    r"mlp\.fc2": "ffn_down",
}


def cached(write):
    """Turns write(path) into a function that returns the file, written once per recipe."""
    recipe = hashlib.sha256(Path(inspect.getfile(write)).read_bytes()).hexdigest()[:16]
    path = cache_dir() / "tiny" / recipe / f"{write.__name__.replace('_', '-')}.gguf"

    @functools.wraps(write)
    def obtain():
        if not path.exists():
            write(path)
        return path

    return obtain


def _folder(repository, *more):
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors", *more)
    return [hub_file(repository, name) for name in names][-1].parent


@cached
def minilm_embedder(out):
    _convert_bert(_folder("sentence-transformers/all-MiniLM-L6-v2"), out, gguf.PoolingType.MEAN)


@cached
def minilm_reranker(out):
    _convert_bert(_folder("cross-encoder/ms-marco-MiniLM-L6-v2"), out, gguf.PoolingType.RANK)


def _convert_bert(folder, out, pooling):
    config = convert.read_json(folder / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    with convert.gguf_file(out, "bert") as writer:
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(pooling)
        _add_word_pieces(writer, convert.read_json(folder / "tokenizer.json"))
        for source, values in convert.read_safetensors(folder):
            part, _, suffix = source.removeprefix("bert.").rpartition(".")
            if part in _BERT_HEADS and pooling != gguf.PoolingType.RANK:
                continue
            name = _BERT_HEADS.get(part) or names.get_name(part)
            exact = name in ("position_embd", "token_types", *_BERT_HEADS.values())
            convert.add_tensor(writer, f"{name}.{suffix}", values, "F32" if exact else "Q8_0")


def _add_word_pieces(writer, tokenizer):
    ids = tokenizer["model"]["vocab"]
    special = {added["content"] for added in tokenizer["added_tokens"]}

    def spelling(piece):
        # llama.cpp marks where a word starts; BERT marks where one goes on.
        if piece in special:
            return piece
        return piece[2:] if piece.startswith("##") else f"\u2581{piece}"

    pieces = sorted(ids, key=ids.get)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelling(piece) for piece in pieces])
    writer.add_token_types([kinds[piece in special] for piece in pieces])
    writer.add_token_type_count(2)
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_eos_token_id(ids["[SEP]"])
    # A pair then reads [CLS] query [SEP] document [SEP].
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(False)


def _smolvlm_folder():
    return _folder("HuggingFaceTB/SmolVLM-256M-Instruct", "chat_template.json")


@cached
def smolvlm(out):
    folder = _smolvlm_folder()
    config = convert.read_json(folder / "config.json")["text_config"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with convert.gguf_file(out, "llama") as writer:
        convert.add_llama_shape(writer, config)
        convert.add_tokenizer(writer, folder, n_vocab=config["vocab_size"])
        for source, values in convert.read_safetensors(folder):
            if source.startswith(("model.text_model.", "lm_head.")):
                name = names.get_name(source.replace("text_model.", ""), try_suffixes=(".weight",))
                if count := heads.get(source.split(".")[-2]):
                    values = convert.permute_for_rope(values, count)
                convert.add_tensor(writer, name, values, "Q8_0")


@cached
def smolvlm_projector(out):
    """It sees a picture as one tile. The published one cuts up to 17, which takes minutes."""
    folder = _smolvlm_folder()
    config = convert.read_json(folder / "config.json")
    vision = config["vision_config"]
    with convert.gguf_file(out, "clip") as writer:
        describe_vision(
            writer,
            "idefics3",
            width=vision["hidden_size"],
            n_ff=vision["intermediate_size"],
            layers=vision["num_hidden_layers"],
            heads=vision["num_attention_heads"],
            n_embd=config["text_config"]["hidden_size"],
        )
        writer.add_vision_preproc_image_size(vision["image_size"])
        writer.add_vision_projector_scale_factor(config["scale_factor"])
        for source, values in convert.read_safetensors(folder):
            if source.startswith("model.connector."):
                convert.add_tensor(writer, "mm.model.fc.weight", values, "Q8_0")
            elif source.startswith("model.vision_model."):
                name = source.removeprefix("model.vision_model.")
                for pattern, replacement in _VISION_NAMES.items():
                    name = re.sub(pattern, replacement, name)
                convert.add_tensor(writer, name, values, "F32" if "embd" in name else "Q8_0")


def describe_vision(writer, projector, *, width, n_ff, layers, heads, n_embd):
    """The header of an encoder for 512-pixel tiles of 16-pixel patches."""
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(projector)
    writer.add_vision_projection_dim(n_embd)
    writer.add_vision_image_size(512)
    writer.add_vision_patch_size(16)
    writer.add_vision_embedding_length(width)
    writer.add_vision_feed_forward_length(n_ff)
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(heads)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
