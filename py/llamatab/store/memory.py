"""How much memory llama.cpp will allocate for a model, worked out from its header.

The constants were fitted to the engine's heap; tests/e2e/test_large_models.py holds them to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from llamatab.formats.gguf.ggml_types import TENSOR_TYPES
from llamatab.formats.gguf.header import Array, Header, Tensor

# A step cannot be interrupted, so the batch bounds how long the next request waits after Stop.
CPU_BATCH, GPU_BATCH = 128, 512
CACHE_PADDING = 256  # llama.cpp rounds a cache's length up to this

_MOST_LAYERS = 512  # llama.cpp's own limit
_ENGINE_BASE = 56 << 20  # its code's data, the threads' stacks, the template, scratch space
_TOKEN_BYTES, _MERGE_BYTES = 160, 96  # in the tokenizer's tables and the sampler's lists
_NODE_BYTES = 23 << 10  # what the scheduler sets aside for each node that a graph might have
_CHECKPOINT_BUDGET = 64 << 20
_CACHE_TYPES = {name.lower(): size / block for name, block, size in TENSOR_TYPES.values()}
# Where the header does not say: every so many layers, one sees past the sliding window.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4, "olmo2": 4}
_RECURRENT_PARTS = ("ssm_", "shortconv", "time_mix")
_LOOKUP_TABLES = (b"token_embd.weight", b"per_layer_token_embd.weight")


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The facts about a model that its memory depends on."""

    keys: int = 0
    values: int = 0
    """With `keys`: how many numbers a token adds to the layers that see the whole context."""
    window: int = 0
    window_keys: int = 0
    window_values: int = 0
    """The same for the layers that see only the last `window` tokens."""
    state: int = 0
    """Bytes in the recurrent layers, whatever the length of the context."""
    activations: int = 0
    """How many numbers are in use at once for each token of a batch."""
    heads: int = 0
    tensors: int = 0
    has_delta_net: bool = False
    merges: int = 0
    lookup_tables: int = 0
    """Bytes of embeddings, which stay on the CPU."""
    tied_output: int = 0
    """Bytes of those that are also the output matrix, of which a GPU gets a copy."""
    largest_tensor: int = 0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The load options that change what a model needs."""

    n_gpu_layers: int = 0
    n_ubatch: int | None = None
    cache_type_k: str = "f16"
    cache_type_v: str = "f16"
    flash_attn: bool = True
    offload_kqv: bool = True
    swa_full: bool = False
    embeddings: bool = False
    max_sequences: int = 0

    @property
    def batch(self) -> int:
        return self.n_ubatch or (GPU_BATCH if self.n_gpu_layers else CPU_BATCH)

    def cache_bytes(self, keys: int, values: int) -> float:
        return keys * _CACHE_TYPES[self.cache_type_k] + values * _CACHE_TYPES[self.cache_type_v]


@dataclass(frozen=True)
class Memory:
    """Bytes in use on the CPU and in WebGPU's buffers."""

    cpu: int
    gpu: int
    untouched: int
    """Bytes that the engine sets aside and never uses. They fill its heap, but not the device."""

    @property
    def total(self) -> int:
        return self.cpu + self.gpu

    @property
    def heap(self) -> int:
        return self.cpu + self.untouched


def checkpoints(model: Footprint, settings: Settings) -> tuple[int, int]:
    """How many copies of its state to keep for going back, and the bytes in each.

    A recurrent state cannot be rewound, and a window forgets, so the engine copies both as it
    reads a prompt. Its own default of 32 copies would take gigabytes.
    """
    window = 0 if settings.swa_full else model.window
    size = model.state + int(window * settings.cache_bytes(model.window_keys, model.window_values))
    return min(max(_CHECKPOINT_BUDGET // max(size, 1), 2), 32), size


def estimate(
    model: Footprint, settings: Settings, *, size: int, n_vocab: int, n_layer: int, n_ctx: int
) -> Memory:
    """`size` is that of the model's files."""
    cells, batch = _padded(n_ctx), min(settings.batch, max(n_ctx, 1))
    sequences = settings.max_sequences + 1  # each has its own window and state; one is the chat's
    window = cells if settings.swa_full else min(cells, _padded(sequences * model.window + batch))
    cache = sequences * model.state + cells * settings.cache_bytes(model.keys, model.values)
    cache += window * settings.cache_bytes(model.window_keys, model.window_values)

    # For each token of a batch: its activations, its row of the mask, and perhaps its scores.
    floats = model.activations + cells * (1 if settings.flash_attn else 1 + model.heads)
    working = 4 * batch * (floats + (2 * n_vocab if settings.embeddings else 0))

    nodes = max(32 * model.tensors, 40 * batch) if model.has_delta_net else 8 * model.tensors
    copies, copy_size = checkpoints(model, settings)
    host = _ENGINE_BASE + _TOKEN_BYTES * n_vocab + _MERGE_BYTES * model.merges
    host += copies * copy_size
    if not settings.n_gpu_layers:
        return Memory(int(host + size + cache + working), 0, _NODE_BYTES * nodes)

    share = min(settings.n_gpu_layers / (n_layer + 1), 1)  # the output counts as a layer
    weights = share * max(size - model.lookup_tables, 0)
    moved = weights + (share * cache if settings.offload_kqv else 0)
    # Each tensor passes through the heap on its way.
    cpu = host + size + cache + working - moved + model.largest_tensor
    return Memory(int(cpu), int(moved + model.tied_output + working), _NODE_BYTES * nodes)


def _padded(tokens: int) -> int:
    return tokens + -tokens % CACHE_PADDING


def read_footprint(header: Header, tensors: Sequence[Tensor]) -> Footprint:
    """`header` is the first shard's, and `tensors` are those of all shards."""
    shape = _Shape(header, tensors)
    sizes = {tensor.name: tensor.size for tensor in tensors}
    caching = [layer for layer in shape.layers if shape.has_cache(layer)]
    sliding = [layer for layer in caching if shape.slides(layer)]
    full = [layer for layer in caching if layer not in sliding]
    merges = header.metadata.get("tokenizer.ggml.merges")
    return Footprint(
        keys=shape.cached("key", full),
        values=shape.cached("value", full),
        window=shape.number("attention.sliding_window") if sliding else 0,
        window_keys=shape.cached("key", sliding),
        window_values=shape.cached("value", sliding),
        state=4 * shape.state() * sum(map(shape.is_recurrent, shape.layers)),
        activations=max(map(shape.activations, shape.layers), default=0),
        heads=max(map(shape.heads, caching), default=0),
        tensors=len(tensors),
        has_delta_net=any(b"ssm_beta" in name or b"ssm_ba" in name for name in sizes),
        merges=merges.count if isinstance(merges, Array) else 0,
        lookup_tables=sum(sizes.get(name, 0) for name in _LOOKUP_TABLES),
        tied_output=0 if b"output.weight" in sizes else sizes.get(_LOOKUP_TABLES[0], 0),
        largest_tensor=max((s for n, s in sizes.items() if n != _LOOKUP_TABLES[1]), default=0),
    )


class _Shape:
    """Reads layers as llama.cpp does. What it cannot tell, it counts as full attention."""

    def __init__(self, header: Header, tensors: Sequence[Tensor]) -> None:
        self._metadata = header.metadata
        self._architecture = header.text("general.architecture") or ""
        self._parts: dict[str, set[str]] = {}  # by the number of their layer
        for tensor in tensors:
            kind, layer, part, *_ = f"{tensor.name.decode(errors='replace')}..".split(".")
            if kind == "blk":
                self._parts.setdefault(layer, set()).add(part)
        # The last layers may predict further tokens, and llama.cpp leaves those out.
        count = self.number("block_count") - self.number("nextn_predict_layers")
        self.layers = range(min(count, _MOST_LAYERS))
        self._width = self.number("embedding_length")

    def _get(self, key: str) -> object:
        return self._metadata.get(f"{self._architecture}.{key}")

    def number(self, key: str, layer: int = 0, default: int = 0) -> int:
        """A key may hold one number, or one for each layer."""
        value = self._get(key)
        if isinstance(value, Array) and layer < len(value.values):
            value = value.values[layer]
        return value if isinstance(value, int) and value >= 0 else default

    def heads(self, layer: int) -> int:
        return self.number("attention.head_count", layer)

    def _key_heads(self, layer: int) -> int:
        return self.number("attention.head_count_kv", layer, self.heads(layer))

    def is_recurrent(self, layer: int) -> bool:
        return any(part.startswith(_RECURRENT_PARTS) for part in self._parts.get(str(layer), ()))

    def has_cache(self, layer: int) -> bool:
        is_encoder = self._get("attention.causal") is False
        is_shared = layer >= len(self.layers) - self.number("attention.shared_kv_layers")
        attends = not self.is_recurrent(layer) or "attn_output" in self._parts[str(layer)]
        return attends and self._key_heads(layer) > 0 and not (is_encoder or is_shared)

    def slides(self, layer: int) -> bool:
        key = "attention.sliding_window_pattern"
        if not self.number("attention.sliding_window"):
            return False
        if isinstance(self._get(key), Array):
            return bool(self.number(key, layer))
        period = self.number(key) or _WINDOW_PERIODS.get(self._architecture, 1)
        return (layer + 1) % period != 0

    def cached(self, what: str, layers: Sequence[int]) -> int:
        """How many numbers of each token's "key" or "value" these layers keep."""
        if what == "value" and self.number("attention.key_length_mla"):
            return 0  # latent attention finds its values inside its keys
        total = 0
        for layer in layers:
            usual = self._width // max(self.heads(layer), 1)
            length = self.number(f"attention.{what}_length", default=usual)
            if self.slides(layer):
                length = self.number(f"attention.{what}_length_swa", default=length)
            total += self._key_heads(layer) * length
        return total

    def state(self) -> int:
        """How many numbers a recurrent layer keeps."""
        if head := self.number("wkv.head_size"):
            return self._width * (head + self.number("token_shift_count", default=2))
        if taps := self.number("shortconv.l_cache"):
            return self._width * (taps - 1)
        inner, state = self.number("ssm.inner_size"), self.number("ssm.state_size")
        if head := self.number("kda.head_dim"):
            inner, state = head * self.heads(0), head
        mixed = inner + 2 * self.number("ssm.group_count") * state
        return inner * state + mixed * max(self.number("ssm.conv_kernel") - 1, 0)

    def activations(self, layer: int) -> int:
        experts = self.number("expert_used_count", layer)
        dense = self.number("feed_forward_length", layer)
        hidden = max(
            dense,
            experts * self.number("expert_feed_forward_length", layer, dense),
            2 * self.number("ssm.inner_size"),
        )
        return 3 * hidden + (8 + 2 * experts) * self._width
