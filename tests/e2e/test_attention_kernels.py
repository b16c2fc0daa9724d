"""Flash attention against NumPy, through the real engine's graph runner and threads."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.support.kernels import tensor


def attend(engine, q, k, v, mask, softcap=0, rows=None, sinks=None, **options):
    """q, k and v are [batch, head, token, size]; the result is [batch, token, head, size].

    k and v may instead be `Quantised`.
    """
    arrays = (q, k, v, mask, rows, sinks)
    tensors = [None if each is None else _described(each) for each in arrays]
    shape = (q.shape[0], q.shape[2], q.shape[1], np.asarray(v).shape[3])
    numbers = [q.shape[3] ** -0.5, 0, softcap]
    return engine.compute("attention_node", tensors, numbers, shape, **options)


class Quantised:
    """A cache in a block type. NumPy sees the values that it holds."""

    def __init__(self, kind, values):
        self.kind, self.size = kind, values.shape[3]
        self.stored = gguf.quantize(values.swapaxes(1, 2).astype(np.float32), kind).swapaxes(1, 2)

    def __array__(self, dtype=None, copy=None):
        return gguf.dequantize(self.stored, self.kind)


def _described(array):
    if not isinstance(array, Quantised):
        return tensor(array)
    described = tensor(array.stored, array.kind, array.size)
    block_bytes = gguf.GGML_QUANT_SIZES[array.kind][1]
    return described | {"strides": [block_bytes, *array.stored.strides[2::-1]]}


def attention_case(
    heads, key_heads, tokens, keys, size, value_size=None, batch=1, cache=np.float16
):
    """Permuted, as llama.cpp has them, with a causal mask."""
    random = np.random.default_rng(keys)

    def values(heads, count, size, kind):
        return random.standard_normal((batch, count, heads, size)).astype(kind).swapaxes(1, 2)

    q = values(heads, tokens, size, np.float32) * 3
    k, v = (values(key_heads, keys, width, cache) for width in (size, value_size or size))
    visible = np.arange(keys) <= np.arange(tokens)[:, None] + keys - tokens
    return q, k, v, np.where(visible, 0, -np.inf).astype(np.float16)


def attention_reference(q, k, v, mask, softcap=0, sinks=None):
    k, v = (np.asarray(cache).astype(np.float64) for cache in (k, v))
    k, v = (cache.repeat(q.shape[1] // cache.shape[1], axis=1) for cache in (k, v))
    scores = q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    weights = np.exp(scores if mask is None else scores + mask)
    sunk = 1e-300 if sinks is None else np.exp(sinks)[:, None, None]
    return (weights / (weights.sum(-1, keepdims=True) + sunk) @ v).swapaxes(1, 2)


ATTENTION_SHAPES = {
    "one key": (1, 1, 1, 1, 8),
    "decode": (9, 3, 1, 96, 64),
    "decode in slices": (4, 2, 1, 720, 64),
    "decode of a ragged cache": (6, 2, 1, 301, 64),
    "a head to each key": (2, 2, 1, 272, 8, 8, 2),
    "eight heads to a key": (8, 1, 1, 304, 40),
    "heads in uneven groups": (7, 7, 1, 656, 16, 8, 2),
    "groups of two bunches": (18, 6, 2, 1040, 16),
    "f32 decode": (3, 1, 1, 144, 16, 8, 1, np.float32),
    "two tokens": (3, 1, 2, 528, 16, 24),
    "prefill": (6, 2, 45, 109, 72),
    "batches": (2, 2, 70, 70, 16, 8, 2),
    "f32 cache": (2, 1, 5, 64, 32, 32, 1, np.float32),
}


@pytest.mark.parametrize("shape", ATTENTION_SHAPES.values(), ids=ATTENTION_SHAPES)
def test_attention_equals_numpy(bare_engine, shape):
    q, k, v, causal = attention_case(*shape)
    biased = causal + np.linspace(-2, 2, causal.shape[1], dtype=np.float16)
    biased[0] = -np.inf if len(biased) > 1 else biased[0]  # a query that sees nothing
    for mask in (causal, biased, None):
        expected = attention_reference(q, k, v, mask)
        np.testing.assert_allclose(attend(bare_engine, q, k, v, mask), expected, atol=2e-5)


@pytest.mark.parametrize("tokens", [1, 5])
def test_hidden_cache_cells_cannot_reach_the_result(bare_engine, tokens):
    q, k, v, mask = attention_case(3, 1, tokens, 608, 16)
    mask[:, 10:530] = -np.inf  # a whole slice, and parts of two others
    expected = attention_reference(q, k, v, mask)
    k[:, :, 10:530], v[:, :, 10:530] = np.nan, np.inf
    np.testing.assert_allclose(attend(bare_engine, q, k, v, mask), expected, atol=2e-5)


@pytest.mark.parametrize("tokens", [1, 12])
def test_two_sequences_find_their_keys_in_one_cache(bare_engine, tokens):
    q, _, _, mask = attention_case(6, 2, tokens, 320, 24, batch=2)
    _, k, v, _ = attention_case(6, 2, 1, 700, 24)
    rows = np.random.default_rng(7).permutation(700)[:640].reshape(2, 320).astype(np.int32)
    rows[0, 5], rows[1, 200:] = -1, -1
    own_k, own_v = (np.stack([cache[0][:, own] for own in rows]) for cache in (k, v))
    expected = attention_reference(
        q, own_k, own_v, np.where(rows[:, None, None] < 0, -np.inf, mask)
    )
    np.testing.assert_allclose(attend(bare_engine, q, k, v, mask, rows=rows), expected, atol=2e-5)


@pytest.mark.parametrize(("heads", "size"), [(3, 64), (1, 8), (7, 40)])
def test_a_query_has_the_same_bits_in_any_batch_and_padding(bare_engine, heads, size):
    q, k, v, mask = attention_case(heads, 1, 150, 400, size)
    mask[:, 20:170] = -np.inf
    mask += np.linspace(-1, 1, 400, dtype=np.float16) * (heads == 7)
    together = attend(bare_engine, q, k, v, mask)
    for tokens, keys in [([0], 256), ([6], 272), ([100, 101], 400), (list(range(3, 20)), 290)]:
        part = (q[:, :, tokens], k[:, :, :keys], v[:, :, :keys], mask[tokens, :keys])
        actual = attend(bare_engine, *map(np.ascontiguousarray, part), threads=1)
        assert (actual == together[:, tokens]).all()


EXTRAS = {
    "soft cap": {"softcap": 2},
    "Gemma 2's soft cap": {"softcap": 50},
    "sinks": {"sinks": np.array([4, -90, 0, 30], np.float32)},
    "Q8_0": {"kinds": (Type.Q8_0, Type.Q8_0)},
    "Q4_0": {"kinds": (Type.Q4_0, Type.Q4_0)},
    "only keys quantised": {"kinds": (Type.Q8_0, None)},
    "all at once": {"kinds": (None, Type.Q4_0), "softcap": 5, "sinks": np.ones(4, np.float32)},
}


@pytest.mark.parametrize("extras", EXTRAS.values(), ids=EXTRAS)
def test_caps_sinks_and_quantised_caches_equal_numpy_in_any_batch(bare_engine, extras):
    q, *caches, mask = attention_case(4, 2, 19, 304, 64, 32)
    mask[:, 20:170], mask[1] = -np.inf, -np.inf
    extras = dict(extras)
    kinds = extras.pop("kinds", (None, None))
    k, v = (Quantised(kind, own) if kind else own for kind, own in zip(kinds, caches, strict=True))
    together = attend(bare_engine, q, k, v, mask, **extras)
    np.testing.assert_allclose(together, attention_reference(q, k, v, mask, **extras), atol=3e-5)
    for tokens in ([18], [0, 1], [2, 3, 4]):
        alone = attend(bare_engine, q[:, :, tokens].copy(), k, v, mask[tokens], **extras)
        assert (alone == together[:, tokens]).all()


def test_other_caches_go_to_the_stock_code(bare_engine):
    q, k, v, mask = attention_case(4, 2, 1, 600, 32)
    v = Quantised(Type.Q5_1, v)
    actual = attend(bare_engine, q, k, v, mask, ours=False)
    np.testing.assert_allclose(actual, attention_reference(q, k, v, mask), atol=5e-3)
