"""GGUF files for tests that need no inference, written by the gguf package."""

import math
import os
from pathlib import Path

import gguf
import numpy as np


def write_gguf(
    path: Path,
    *,
    tensors: int = 6,
    tensor_size: int = 100_000,
    seed: int = 0,
    architecture: str = "llama",
    adapter: bool = False,
    alignment: int | None = None,
    sparse: bool = False,
) -> Path:
    """`sparse` leaves the weights as a hole in the file, which takes no disk space."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    if adapter:
        writer.add_type("adapter")
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_license("mit")
    writer.add_context_length(2048)
    writer.add_block_count(2)
    writer.add_embedding_length(64)
    writer.add_head_count(4)
    writer.add_head_count_kv([2, 0])
    writer.add_chat_template("{{ messages }} ☃")
    writer.add_token_list([f"token {number}" for number in range(50)])
    writer.add_token_scores([0.5] * 50)
    random, values = np.random.default_rng(seed), tensor_size // 4
    for number in range(tensors):
        if sparse:
            writer.add_tensor_info(f"t{number}", [values], np.dtype(np.float32), values * 4)
        else:
            writer.add_tensor(f"t{number}", random.random(values, np.float32))
    if sparse:
        _finish_sparse(writer, path, tensors * writer.ggml_pad(values * 4, 32))
        return path
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tensor_bytes(*paths: Path) -> dict[str, bytes]:
    """Every tensor of some shards, as the gguf package reads them."""
    return {t.name: t.data.tobytes() for path in paths for t in gguf.GGUFReader(path).tensors}


def widen(template: Path, path: Path, *, n_embd: int, n_ff: int) -> Path:
    """A loadable Llama like `template`, but wider, whose F32 weights are a hole full of zeros."""
    reader, writer = gguf.GGUFReader(template), gguf.GGUFWriter(path, "llama")
    changes = {
        "llama.embedding_length": n_embd,
        "llama.feed_forward_length": n_ff,
        "llama.attention.head_count": n_embd // 64,
        "llama.attention.head_count_kv": n_embd // 64,
    }
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, changes.get(key, field.contents()), *field.types)
    widths = {reader.fields[key].contents(): changes[key] for key in list(changes)[:2]}
    total = 0
    for tensor in reader.tensors:
        shape = [widths.get(int(length), int(length)) for length in reversed(tensor.shape)]
        size = 4 * math.prod(shape)
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.float32), size)
        total += size
    _finish_sparse(writer, path, total)
    return path


def _finish_sparse(writer: gguf.GGUFWriter, path: Path, data_size: int) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, writer.ggml_pad(path.stat().st_size, 32) + data_size)
