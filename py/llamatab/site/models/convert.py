"""Convert a Llama model from Hugging Face's safetensors layout to GGUF, without PyTorch."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from llamatab.errors import ModelError

Json = dict[str, Any]
Floats = NDArray[np.float32]

QUANTIZATIONS = {
    "Q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
    "Q4_0": gguf.LlamaFileType.MOSTLY_Q4_0,
    "F16": gguf.LlamaFileType.MOSTLY_F16,
    "F32": gguf.LlamaFileType.ALL_F32,
}
_USE_LLAMA_CPP = "Use a GGUF of this model, or make one with llama.cpp's convert_hf_to_gguf.py."
_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp's names for the ways of splitting text, by the steps that tokenizer.json lists.
_PRE_TOKENIZERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA3_SPLIT, "ByteLevel"): "llama-bpe",
}


def convert(
    folder: Path,
    out: Path,
    *,
    quantization: str = "Q8_0",
    name: str | None = None,
    license: str | None = None,
) -> Path:
    """Write the model in `folder` to `out`, which appears only once it is complete."""
    config = check_convertible(folder, quantization)
    try:
        with gguf_file(out, "llama") as writer:
            writer.add_name(name or folder.name)
            if license:
                writer.add_license(license)
            writer.add_file_type(QUANTIZATIONS[quantization])
            add_llama_shape(writer, config)
            add_tokenizer(writer, folder, n_vocab=config["vocab_size"])
            for tensor, values in _llama_tensors(folder, config):
                # Logits suffer most from a coarse output matrix, so it keeps eight bits.
                head = "token_embd" if config.get("tie_word_embeddings") else "output"
                finer = quantization == "Q4_0" and tensor == f"{head}.weight"
                add_tensor(writer, tensor, values, "Q8_0" if finer else quantization)
    except KeyError as error:
        raise ModelError(f"The model in {folder} does not give {error}. {_USE_LLAMA_CPP}") from None
    return out


def check_convertible(folder: Path, quantization: str) -> Json:
    """Return the model's config, or refuse. It reads no weights, so call it before a download."""
    if quantization not in QUANTIZATIONS:
        raise ModelError(
            f"Safetensors cannot be converted to {quantization}, only to "
            f"{', '.join(QUANTIZATIONS)}. Pick one of those, or use llama.cpp's llama-quantize."
        )
    config = read_json(folder / "config.json")
    if config.get("model_type") != "llama":
        raise ModelError(
            f"Only Llama models can be converted, and this is {config.get('model_type')!r}. "
            + _USE_LLAMA_CPP
        )
    scaling = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if scaling.get("rope_type", scaling.get("type", "default")) != "default":
        raise ModelError(f"Models with scaled RoPE cannot be converted. {_USE_LLAMA_CPP}")
    _pre_tokenizer(read_json(folder / "tokenizer.json"))
    return config


@contextmanager
def gguf_file(out: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    """Collect metadata and tensors, then write `out` in one step."""
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(f"{out.name}.{os.getpid()}.part")
    writer = gguf.GGUFWriter(partial, architecture)
    try:
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(out)
    finally:
        writer.close()
        partial.unlink(missing_ok=True)


def add_tensor(writer: gguf.GGUFWriter, name: str, values: Floats, quantization: str) -> None:
    """Store a matrix in the given type. Vectors stay F32, and rows that fit no block become F16."""
    kind = gguf.GGMLQuantizationType[quantization]
    if values.ndim == 1:
        kind = gguf.GGMLQuantizationType.F32
    elif values.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
        kind = gguf.GGMLQuantizationType.F16
    writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind)


def add_llama_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    """Translate the sizes in a Hugging Face config."""
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, *, n_vocab: int) -> None:
    """Store the byte-level BPE tokenizer in `folder`, with its special tokens and chat template."""
    tokenizer = read_json(folder / "tokenizer.json")
    tokens = [f"[PAD{token}]" for token in range(n_vocab)]
    kinds = [gguf.TokenType.UNUSED] * n_vocab
    for text, token in tokenizer["model"]["vocab"].items():
        tokens[token], kinds[token] = text, gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=n_vocab).add_to_gguf(writer, quiet=True)


def read_safetensors(folder: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the floating-point tensors of every safetensors file in `folder`, one at a time."""
    paths = sorted(folder.glob("model*.safetensors"))
    if not paths:
        raise ModelError(f"{folder} holds no model*.safetensors file. {_USE_LLAMA_CPP}")
    for path in paths:
        try:
            yield from _read_tensors(path)
        except ValueError:
            raise ModelError(f"{path} is damaged or cut short. Download it again.") from None


def _read_tensors(path: Path) -> Iterator[tuple[str, Floats]]:
    # The safetensors package cannot hand bfloat16 to NumPy, and most models use it.
    data = np.memmap(path, np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if start > len(data):
        raise ValueError
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__" or entry["dtype"].startswith(("I", "U", "BOOL")):
            continue
        begin, end = entry["data_offsets"]
        raw = np.asarray(data[start + begin : start + end])
        if entry["dtype"] == "BF16":
            values = (raw.view("<u2").astype("<u4") << 16).view("<f4")
        elif entry["dtype"] in ("F16", "F32"):
            values = raw.view("<f2" if entry["dtype"] == "F16" else "<f4")
        else:
            raise ModelError(f"{path} holds {entry['dtype']} weights. {_USE_LLAMA_CPP}")
        yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def permute_for_rope(weights: Floats, heads: int) -> Floats:
    """Hugging Face rotates the two halves of each head, and llama.cpp rotates adjacent pairs."""
    halves = weights.reshape(heads, 2, weights.shape[0] // heads // 2, *weights.shape[1:])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def read_json(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {error}. {_USE_LLAMA_CPP}") from None
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object. {_USE_LLAMA_CPP}")
    return content


def _llama_tensors(folder: Path, config: Json) -> Iterator[tuple[str, Floats]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    for source_name, values in read_safetensors(folder):
        if source_name.endswith("rotary_emb.inv_freq"):
            continue
        name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ModelError(f"The tensor {source_name} is not part of Llama. {_USE_LLAMA_CPP}")
        if ".attn_q." in name:
            yield name, permute_for_rope(values, heads)
        elif ".attn_k." in name:
            yield name, permute_for_rope(values, config.get("num_key_value_heads") or heads)
        else:
            yield name, values


def _pre_tokenizer(tokenizer: Json) -> str:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = tuple(
        step.get("pattern", {}).get("Regex", step.get("type"))
        for step in splitter.get("pretokenizers", [splitter])
    )
    if tokenizer.get("model", {}).get("type") != "BPE" or steps not in _PRE_TOKENIZERS:
        raise ModelError(
            "Only the byte-level BPE tokenizers of GPT-2, SmolLM and Llama 3 can be converted. "
            + _USE_LLAMA_CPP
        )
    return _PRE_TOKENIZERS[steps]
