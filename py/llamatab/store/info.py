"""What a model's header says about it, and the memory that it will need."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from llamatab.formats.gguf.ggml_types import FILE_TYPES, TENSOR_TYPES
from llamatab.formats.gguf.header import Array, Header, Scalar
from llamatab.formats.sizes import format_size

ENGINE_HEAP = 4 << 30
DEFAULT_CONTEXT = 4096
_ENGINE_BASE = 96 << 20  # the engine's own data, and the tokenizer
_BATCH = 512  # tokens in llama.cpp's default physical batch
_TIGHT = 0.85


@dataclass(frozen=True)
class Fit:
    """An estimate of whether a model will load on the CPU, with the reason and the remedy."""

    verdict: Literal["fits", "tight", "too large"]
    needed: int
    limit: int
    message: str


@dataclass(frozen=True)
class ModelInfo:
    """A model's description. A number that is not known is 0."""

    name: str
    architecture: str = ""
    parameters: int = 0
    quantization: str = ""
    size: int = 0
    n_ctx_train: int = 0
    n_vocab: int = 0
    n_layer: int = 0
    n_embd: int = 0
    chat_template: str | None = field(default=None, repr=False)
    license: str | None = None
    metadata: dict[str, Scalar] = field(default_factory=dict, repr=False)
    kind: Literal["model", "projector", "lora"] = "model"
    kv_bytes_per_token: int = 0

    def estimate_memory(self, n_ctx: int | None = None) -> int:
        """Bytes for the weights, a 16-bit cache of `n_ctx` tokens, and working buffers."""
        buffers = _BATCH * 4 * (self.n_vocab + 16 * self.n_embd)
        return _ENGINE_BASE + self.size + buffers + self.kv_bytes_per_token * self._context(n_ctx)

    def fit(self, n_ctx: int | None = None, *, device_memory: int | None = None) -> Fit:
        """Compare the estimate with the engine's heap and with half of the device's memory."""
        limit, what = ENGINE_HEAP, "the engine's 4 GiB heap"
        if device_memory and device_memory // 2 < limit:
            limit = device_memory // 2
            what = f"the {format_size(limit)} that a tab can expect on this device"
        needed = self.estimate_memory(n_ctx)
        need = f"{self.name} needs about {format_size(needed)} for {self._context(n_ctx):,} tokens"
        if needed <= limit * _TIGHT:
            return Fit("fits", needed, limit, f"{need}, which fits {what}.")
        if needed <= limit:
            return Fit("tight", needed, limit, f"{need}, which nearly fills {what}.")
        spare = limit - self.estimate_memory(0)
        tokens = spare // self.kv_bytes_per_token // 256 * 256 if self.kv_bytes_per_token else 0
        remedy = f"n_ctx={tokens} or less" if tokens > 0 else "a smaller model or quantisation"
        return Fit("too large", needed, limit, f"{need}, more than {what}. Use {remedy}.")

    def _context(self, n_ctx: int | None) -> int:
        return min(self.n_ctx_train or DEFAULT_CONTEXT, DEFAULT_CONTEXT) if n_ctx is None else n_ctx


def describe(name: str, headers: Sequence[Header], size: int) -> ModelInfo:
    """Summarise the headers of all of a model's shards."""
    header = headers[0]
    architecture = header.text("general.architecture") or ""
    tensors = [tensor for shard in headers for tensor in shard.tensors]
    tokens = header.metadata.get("tokenizer.ggml.tokens")
    bytes_by_type: Counter[str] = Counter()
    for tensor in tensors:
        bytes_by_type[TENSOR_TYPES[tensor.type][0]] += tensor.size
    commonest = max(bytes_by_type, key=bytes_by_type.__getitem__, default="")
    return ModelInfo(
        name=name,
        architecture=architecture,
        parameters=sum(math.prod(tensor.shape) for tensor in tensors),
        quantization=FILE_TYPES.get(header.number("general.file_type", -1), commonest),
        size=size,
        n_ctx_train=header.number(f"{architecture}.context_length"),
        n_vocab=tokens.count if isinstance(tokens, Array) else 0,
        n_layer=header.number(f"{architecture}.block_count"),
        n_embd=header.number(f"{architecture}.embedding_length"),
        chat_template=header.text("tokenizer.chat_template"),
        license=header.text("general.license.name") or header.text("general.license"),
        metadata={
            key: value
            for key, value in header.metadata.items()
            if not isinstance(value, Array) and not key.startswith("split.")
        },
        kind=header.kind,
        kv_bytes_per_token=_kv_bytes_per_token(header, architecture),
    )


def _kv_bytes_per_token(header: Header, architecture: str) -> int:
    layers = header.number(f"{architecture}.block_count")

    def over_layers(key: str, default: int) -> int:
        # Hybrid models give one count per layer, with 0 for the layers that keep no cache.
        value = header.metadata.get(f"{architecture}.attention.{key}")
        if isinstance(value, Array):
            return sum(count for count in value.values if isinstance(count, int))
        return value * layers if isinstance(value, int) else default

    heads = over_layers("head_count", 0)
    width = header.number(f"{architecture}.embedding_length") * layers // heads if heads else 0
    key_width = header.number(f"{architecture}.attention.key_length", width)
    value_width = header.number(f"{architecture}.attention.value_length", width)
    return max(over_layers("head_count_kv", heads) * (key_width + value_width) * 2, 0)
