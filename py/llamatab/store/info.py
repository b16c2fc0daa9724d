"""What a model's header says about it, and the memory that it will need."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from llamatab.formats.gguf.ggml_types import FILE_TYPES, TENSOR_TYPES
from llamatab.formats.gguf.header import Array, Header, Scalar
from llamatab.formats.sizes import format_size
from llamatab.store.memory import (
    CACHE_PADDING,
    Footprint,
    Memory,
    Settings,
    estimate,
    read_footprint,
)

ENGINE_HEAP = 16 << 30  # the most that a browser gives the main build
COMPAT_HEAP = 4 << 30
DEFAULT_CONTEXT = 4096
_SYSTEM_MEMORY = 2 << 30  # what the system and the browser keep, unless that is over half
_TIGHT = 0.85
# Encoders whose headers need not say so, and heads that only draft for another model.
_NEVER_CHAT = frozenset(
    {"t5encoder", "gemma-embedding", "llama-embed", "eagle3", "dflash", "gemma4-assistant"}
)


@dataclass(frozen=True)
class Fit:
    """An estimate of whether a model will load, with the reason and the remedy."""

    verdict: Literal["fits", "tight", "too large"]
    needed: int
    limit: int
    message: str
    loads: bool = True
    """False past the engine's heap. What the device can spare is only a guess, so past that a
    model is "too large" but may still load."""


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
    """In a 16-bit cache, until a sliding window is full."""
    footprint: Footprint | None = field(default=None, repr=False)
    """Without it, estimates are rougher, and count every layer as full attention."""

    @property
    def can_chat(self) -> bool:
        """False for projectors, adapters, draft heads, and models that embed or rerank."""
        pools = self.metadata.get(f"{self.architecture}.pooling_type")
        causal = self.metadata.get(f"{self.architecture}.attention.causal", True)
        writes = bool(causal) and not pools and self.architecture not in _NEVER_CHAT
        return self.kind == "model" and writes

    def memory(self, n_ctx: int | None = None, **settings: Any) -> Memory:
        """What the engine will allocate, on the CPU and on WebGPU.

        `settings` are the load options that matter here: the fields of `memory.Settings`.
        """
        half = self.kv_bytes_per_token // 4
        rough = Footprint(keys=half, values=half, activations=20 * self.n_embd, merges=self.n_vocab)
        return estimate(
            self.footprint or rough,
            Settings(**settings),
            size=self.size,
            n_vocab=self.n_vocab,
            n_layer=self.n_layer,
            n_ctx=self._context(n_ctx),
        )

    def estimate_memory(self, n_ctx: int | None = None, **settings: Any) -> int:
        """Bytes for the weights, a context of `n_ctx` tokens, and working buffers."""
        return self.memory(n_ctx, **settings).total

    def fit(
        self,
        n_ctx: int | None = None,
        *,
        device_memory: int | None = None,
        heap: int = ENGINE_HEAP,
        **settings: Any,
    ) -> Fit:
        """Compare the estimate with the engine's heap, and with what the device can spare."""
        tokens = self._context(n_ctx)
        memory = self.memory(tokens, **settings)
        needed, limit, what = memory.heap, heap, f"the engine's {heap / 2**30:.0f} GiB heap"
        loads = needed <= heap
        # Whichever limit is the nearer decides.
        if loads and device_memory and memory.total * heap > needed * _spare(device_memory):
            needed, limit = memory.total, _spare(device_memory)
            what = f"the {format_size(limit)} that a tab can expect on this device"
        need = f"{self.name} needs about {format_size(needed)} for {tokens:,} tokens"
        if needed <= limit * _TIGHT:
            return Fit("fits", needed, limit, f"{need}, which fits {what}.")
        if needed <= limit:
            return Fit("tight", needed, limit, f"{need}, which nearly fills {what}.")
        guess = device_memory if loads else None
        most = self.largest_context(tokens, device_memory=guess, heap=heap, **settings)
        remedy = f"n_ctx={most} or less" if most else "a smaller model or quantisation"
        if not loads and heap < ENGINE_HEAP:
            remedy += ", or the main build in a browser that has JSPI and memory64"
        return Fit("too large", needed, limit, f"{need}, more than {what}. Use {remedy}.", loads)

    def largest_context(
        self,
        at_most: int,
        *,
        device_memory: int | None = None,
        heap: int = ENGINE_HEAP,
        **settings: Any,
    ) -> int:
        """The most tokens for which `fit` is not "too large", or 0."""
        spare = _spare(device_memory) if device_memory else math.inf

        def overflows(n_ctx: int) -> bool:
            memory = self.memory(n_ctx, **settings)
            return memory.heap > heap or memory.total > spare

        sizes = range(CACHE_PADDING, at_most + CACHE_PADDING, CACHE_PADDING)
        return min(bisect_left(sizes, True, key=overflows) * CACHE_PADDING, at_most)

    def _context(self, n_ctx: int | None) -> int:
        return min(self.n_ctx_train or DEFAULT_CONTEXT, DEFAULT_CONTEXT) if n_ctx is None else n_ctx


def _spare(device_memory: int) -> int:
    return max(device_memory // 2, device_memory - _SYSTEM_MEMORY)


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
    kept = read_footprint(header, tensors)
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
        kv_bytes_per_token=2 * (kept.keys + kept.values + kept.window_keys + kept.window_values),
        footprint=kept,
    )
