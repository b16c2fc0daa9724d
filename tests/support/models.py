"""The models that tests use. All are made on first need and cached outside the repository."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import gguf
import numpy as np

from llamatab.site.cache import cache_dir
from llamatab.site.models import convert
from llamatab.site.models.sources import STARTER, hub_file, obtain

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
Q8_0 = "smollm2-135m-instruct-q8_0"
Q4_0 = "smollm2-135m-instruct-q4_0"
SMOLLM_TEMPLATE = "the template of SmolLM2"


def model_path(name: str = Q8_0) -> Path:
    """The GGUF for `STARTER`, or for smollm2-135m-instruct- plus q8_0, q4_0 or f16."""
    if name == STARTER:
        return obtain(STARTER)
    model, _, quantization = name.rpartition("-")
    if model != "smollm2-135m-instruct":
        raise ValueError(f"There is no test model {name!r}.")
    return obtain(f"hf:{REPOSITORY}:{quantization}")


def tokenizer_path(repo: str = REPOSITORY) -> Path:
    """A repository's tokenizer.json, for `tokenizers.Tokenizer.from_file`."""
    return hub_file(repo, "tokenizer.json")


def tiny_model(
    name: str = "tiny",
    *,
    n_embd: int = 64,
    n_ff: int = 128,
    n_layer: int = 2,
    n_head: int = 1,
    n_head_kv: int | None = None,
    n_vocab: int = 49152,
    n_ctx_train: int = 2048,
    quantization: str = "Q8_0",
    chat_template: str | None = SMOLLM_TEMPLATE,
    metadata: dict[str, str | int | float | bool] | None = None,
    fill: dict[str, float] | None = None,
    seed: int = 0,
) -> Path:
    """A Llama with seeded random weights, as the file `name`.gguf. Its text is nonsense.

    It has the first `n_vocab` tokens of SmolLM2 (at least 300), so by default the same ids.
    `quantization` is any type that the gguf package can write: Q8_0, Q4_0, Q5_1, F16 and so on.
    `fill` sets whole tensors to a value, such as {"output_norm.weight": float("nan")}.
    """
    recipe = repr(sorted(locals().items())) + Path(__file__).read_text("utf-8")
    out = cache_dir() / "tiny" / hashlib.sha256(recipe.encode()).hexdigest()[:16] / f"{name}.gguf"
    if out.exists():
        return out
    n_head_kv = n_head_kv or n_head
    config = {
        "vocab_size": n_vocab,
        "max_position_embeddings": n_ctx_train,
        "hidden_size": n_embd,
        "intermediate_size": n_ff,
        "num_hidden_layers": n_layer,
        "num_attention_heads": n_head,
        "num_key_value_heads": n_head_kv,
        "rms_norm_eps": 1e-5,
    }
    shapes = tensor_shapes(n_vocab, n_embd, n_ff, n_layer, n_embd // n_head * n_head_kv)
    random = np.random.default_rng(seed)
    with convert.gguf_file(out, "llama") as writer, tempfile.TemporaryDirectory() as folder:
        writer.add_name(name)
        file_type = getattr(gguf.LlamaFileType, f"MOSTLY_{quantization}", None)
        writer.add_file_type(file_type or gguf.LlamaFileType.ALL_F32)
        convert.add_llama_shape(writer, config)
        write_tokenizer(Path(folder), n_vocab, chat_template)
        convert.add_tokenizer(writer, Path(folder), n_vocab=n_vocab)
        for key, value in (metadata or {}).items():
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for tensor, shape in shapes.items():
            if fill and tensor in fill:
                values = np.full(shape, fill[tensor], np.float32)
            elif len(shape) == 1:
                values = np.ones(shape, np.float32)
            else:
                values = random.standard_normal(shape, np.float32) * np.float32(1.6 / n_embd**0.5)
            convert.add_tensor(writer, tensor, values, quantization)
    return out


def tensor_shapes(n_vocab, n_embd, n_ff, n_layer, n_kv):
    layer = {
        "attn_norm": (n_embd,),
        "attn_q": (n_embd, n_embd),
        "attn_k": (n_kv, n_embd),
        "attn_v": (n_kv, n_embd),
        "attn_output": (n_embd, n_embd),
        "ffn_norm": (n_embd,),
        "ffn_gate": (n_ff, n_embd),
        "ffn_up": (n_ff, n_embd),
        "ffn_down": (n_embd, n_ff),
    }
    return {
        "token_embd.weight": (n_vocab, n_embd),
        "output_norm.weight": (n_embd,),
        **{f"blk.{i}.{part}.weight": layer[part] for i in range(n_layer) for part in layer},
    }


def write_tokenizer(folder: Path, n_vocab: int, chat_template: str | None = SMOLLM_TEMPLATE):
    """The files of SmolLM2's tokenizer, cut down to its first `n_vocab` tokens."""
    tokenizer = convert.read_json(tokenizer_path())
    bpe = tokenizer["model"]
    bpe["vocab"] = {text: token for text, token in bpe["vocab"].items() if token < n_vocab}
    bpe["merges"] = [merge for merge in bpe["merges"] if merge.replace(" ", "") in bpe["vocab"]]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    settings = convert.read_json(hub_file(REPOSITORY, "tokenizer_config.json"))
    if chat_template != SMOLLM_TEMPLATE:
        settings["chat_template"] = chat_template
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    shutil.copy(hub_file(REPOSITORY, "config.json"), folder)
