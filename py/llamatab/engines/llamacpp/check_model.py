"""A tiny Llama with seeded weights, which makes a GPU run the shaders that real models need."""

import math
import random
import struct

from ...formats.gguf.ggml_types import TENSOR_TYPES
from ...formats.gguf.header import DEFAULT_ALIGNMENT, aligned

_WIDTH, _INNER, _KEY_WIDTH, _LAYERS = 256, 512, 128, 2
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
_UINT32, _FLOAT32, _STRING, _ARRAY = 4, 6, 8, 9
_TYPE_NUMBERS = {name: number for number, (name, *_) in TENSOR_TYPES.items()}

_METADATA: dict[str, object] = {
    "general.architecture": "llama",
    "llama.context_length": 256,
    "llama.block_count": _LAYERS,
    "llama.embedding_length": _WIDTH,
    "llama.feed_forward_length": _INNER,
    "llama.attention.head_count": 4,
    "llama.attention.head_count_kv": 2,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": _TOKENS,
}
_LAYER = {
    "attn_norm": ("F32", _WIDTH, 1),
    "attn_q": ("Q4_K", _WIDTH, _WIDTH),
    "attn_k": ("Q4_0", _WIDTH, _KEY_WIDTH),
    "attn_v": ("Q6_K", _WIDTH, _KEY_WIDTH),
    "attn_output": ("Q8_0", _WIDTH, _WIDTH),
    "ffn_norm": ("F32", _WIDTH, 1),
    "ffn_gate": ("Q5_K", _WIDTH, _INNER),
    "ffn_up": ("Q4_K", _WIDTH, _INNER),
    "ffn_down": ("Q6_K", _INNER, _WIDTH),
}
_TENSORS = {  # name: type, columns, rows
    "token_embd": ("Q8_0", _WIDTH, len(_TOKENS)),
    "output_norm": ("F32", _WIDTH, 1),
    "output": ("Q6_K", _WIDTH, len(_TOKENS)),
    **{f"blk.{n}.{name}": shape for n in range(_LAYERS) for name, shape in _LAYER.items()},
}
# Where a block keeps its f16 factors, and the values that give random quants about unit size.
_FACTORS = {
    "Q4_0": {0: 1 / 5},
    "Q8_0": {0: 1 / 74},
    "Q4_K": {0: 1 / 250, 2: 7.5 / 250},
    "Q5_K": {0: 1 / 500, 2: 15.5 / 500},
    "Q6_K": {208: 1 / 1400},
}


def check_model() -> bytes:
    """The model as a GGUF file of under a megabyte."""
    generator = random.Random(0)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(_TENSORS), len(_METADATA))
    header += b"".join(_text(key) + _value(value) for key, value in _METADATA.items())
    data = b""
    for name, (kind, columns, rows) in _TENSORS.items():
        header += _text(f"{name}.weight")
        header += struct.pack("<IQQIQ", 2, columns, rows, _TYPE_NUMBERS[kind], len(data))
        data += _padded(_weights(kind, columns, rows, generator))
    return _padded(header) + data


def _weights(kind: str, columns: int, rows: int, generator: random.Random) -> bytes:
    if kind == "F32":
        return struct.pack("<f", 1) * columns
    _, block_length, block_size = TENSOR_TYPES[_TYPE_NUMBERS[kind]]
    count = columns * rows // block_length
    blocks = bytearray(generator.randbytes(count * block_size))
    for offset, factor in _FACTORS[kind].items():
        for at, byte in enumerate(struct.pack("<e", factor / math.sqrt(columns)), offset):
            blocks[at::block_size] = bytes([byte]) * count
    return bytes(blocks)


def _value(value: object) -> bytes:
    if isinstance(value, list):
        return struct.pack("<IIQ", _ARRAY, _STRING, len(value)) + b"".join(map(_text, value))
    if isinstance(value, str):
        return struct.pack("<I", _STRING) + _text(value)
    if isinstance(value, float):
        return struct.pack("<If", _FLOAT32, value)
    return struct.pack("<II", _UINT32, value)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _padded(data: bytes) -> bytes:
    return data.ljust(aligned(len(data), DEFAULT_ALIGNMENT), b"\0")
