"""Each kernel against NumPy, through the real engine's graph runner and threads."""

import base64
import json
import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.support.hosting import Host
from tests.support.weights import random_weights
from toolchain.assemble import shared_files
from toolchain.checkout import NODE_MODULES
from wasm.kernel_symbols import WEIGHT_TYPES
from wasm.prepare import prepare

# "strict" is the main build with a trap on any operand that x86 and ARM would treat differently.
BUILDS = {"main": "wllama", "compat": "wllama-compat", "strict": "strict"}
SWIGLU = 2
FLOAT_TYPES = (Type.F32, Type.F16, Type.BF16)
every_type = pytest.mark.parametrize(
    "kind", [Type[name] for name in WEIGHT_TYPES], ids=WEIGHT_TYPES
)


class BareEngine:
    def __init__(self, page, url, build, *, script="plugin.js", config=None):
        self.page = page
        page.goto(url)
        folder = f"{url}{BUILDS[build]}/"
        start = {"folder": folder, "script": script, "is64": build != "compat", "config": config}
        self.report = self._ask("start", start)

    def _ask(self, *message):
        return self.page.evaluate("(message) => ask(...JSON.parse(message))", json.dumps(message))

    def _compute(
        self, operation, tensors, numbers, shape, threads=3, prefer_16_bit=False, ours=True
    ):
        request = {"operation": operation, "tensors": tensors, "numbers": numbers}
        request |= {"count": int(np.prod(shape)), "threads": threads, "prefer16Bit": prefer_16_bit}
        answer = self._ask("compute", request)
        assert answer["ours"] == ours
        return np.frombuffer(base64.b64decode(answer["data"]), np.float32).reshape(shape)

    def multiply(self, kind, weights, columns, **options):
        """weights[..., rows, stored depth] and columns[..., n, depth] give [..., n, rows]."""
        tensors = [tensor(weights, kind, depth=columns.shape[-1]), tensor(columns)]
        shape = (*columns.shape[:-1], weights.shape[-2])
        return self._compute("ggml_mul_mat", tensors, [], shape, **options)

    def multiply_experts(self, kind, experts, columns, choices):
        tensors = [tensor(experts, kind, columns.shape[-1]), tensor(columns), tensor(choices)]
        return self._compute("ggml_mul_mat_id", tensors, [], (*choices.shape, experts.shape[1]))

    def swiglu(self, gate, up):
        """The stock code runs this node, and calls our function for each row."""
        tensors = [tensor(gate), tensor(up)]
        return self._compute("ggml_glu", tensors, [SWIGLU], gate.shape, ours=False)

    def attend(self, q, k, v, mask, softcap=0, rows=None, **options):
        """q, k and v are [batch, head, token, size]; the result is [batch, token, head, size]."""
        tensors = [None if array is None else tensor(array) for array in (q, k, v, mask, rows)]
        shape = (q.shape[0], q.shape[2], q.shape[1], v.shape[3])
        numbers = [q.shape[3] ** -0.5, 0, softcap]
        return self._compute("ggml_flash_attention", tensors, numbers, shape, **options)


def tensor(array, kind=None, depth=None):
    """Keeps the array's order in memory, so a transposed view arrives as a permuted tensor."""
    kind = {"e": Type.F16, "f": Type.F32, "i": Type.I32}[array.dtype.char] if kind is None else kind
    described = {
        "type": int(kind),
        "shape": [depth or array.shape[-1], *array.shape[-2::-1], 1, 1][:4],
        "data": base64.b64encode(array.ravel("K").tobytes()).decode(),
    }
    if not array.flags.c_contiguous:
        described["strides"] = array.strides[::-1]
    return described


@pytest.fixture(scope="module")
def bare_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    shutil.copytree(Path(__file__).parents[1] / "support/bare_engine", folder, dirs_exist_ok=True)
    files = shared_files()
    for name in ("wllama", "wllama-compat"):
        shutil.copytree(files[f"runtime/{name}/plugin.js"].parent, folder / name)
    package = NODE_MODULES / "@wllama/wllama"
    prepare(package, folder / "strict", compat=False, defines=["STRICT_OPERANDS"])
    host = Host(folder)
    yield folder, host.url
    host.stop()


@pytest.fixture(scope="module", params=BUILDS)
def engine(request, chromium, bare_site):
    with chromium.new_page() as page:
        engine = BareEngine(page, bare_site[1], request.param)
        assert engine.report["active"], engine.report["reason"]
        yield engine


def exact_columns(random, shape):
    """Input that 8-bit blocks hold exactly, so that the reference needs no rounding of its own."""
    values = random.integers(-127, 128, shape).astype(np.float32)
    if shape[-1] % 32 == 0:
        blocks = values.reshape(-1, 32)
        blocks[np.arange(len(blocks)), random.integers(0, 32, len(blocks))] = -127
        blocks *= 2.0 ** random.integers(-9, -5, (len(blocks), 1))
    return values


def assert_product(actual, kind, weights, columns, tolerance=2e-6):
    values = gguf.dequantize(weights, kind).astype(np.float64).swapaxes(-1, -2)
    bound = tolerance * (np.abs(columns) @ np.abs(values)) + 1e-30
    assert (np.abs(actual - columns @ values) <= bound).all()


@every_type
def test_products_of_odd_shapes_equal_numpy(engine, kind):
    random = np.random.default_rng(int(kind))
    step = 24 if kind in FLOAT_TYPES else gguf.GGML_QUANT_SIZES[kind][0]
    # Depths leave each possible remainder of a span; 3 columns stream and 4 are tiled.
    shapes = [(4, 1, 1), (6, 35, 3), (7, 18, 1), (4, 16, 8), (7, 1, 4), (5, 37, 21), (9, 301, 1)]
    for steps, rows, count in shapes:
        # The small weights have subnormal scales.
        weights = random_weights(kind, (rows, steps * step), random, 1e-4 if rows == 18 else 1)
        columns = exact_columns(random, (count, steps * step))
        actual = engine.multiply(kind, weights, columns, threads=1 + steps % 3)
        assert_product(actual, kind, weights, columns)


@pytest.mark.parametrize("prefer_16_bit", [False, True])
@pytest.mark.parametrize(("kind", "ends"), [(Type.Q8_0, (0x80, 0x7F)), (Type.Q4_0, (0, 0xFF))])
def test_products_are_exact_at_both_ends_of_the_range(engine, prefer_16_bit, kind, ends):
    random = np.random.default_rng(0)
    weights = random_weights(kind, (19, 160), random)
    weights.reshape(19, 5, -1)[:2, :, 2:] = np.reshape(ends, (2, 1, 1))
    columns = exact_columns(random, (11, 160))
    columns[0], columns[1] = -127, 127
    for part in (columns, columns[:2]):
        actual = engine.multiply(kind, weights, part, prefer_16_bit=prefer_16_bit)
        assert_product(actual, kind, weights, part)


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0, Type.Q6_K], ids=lambda kind: kind.name)
def test_input_is_rounded_to_nearest_and_bad_values_stay_in_their_column(engine, kind):
    random = np.random.default_rng(1)
    weights = random_weights(kind, (9, 256), random)
    columns = random.standard_normal((6, 256), np.float32)
    columns[1, 3], columns[2, 70], columns[3], columns[4] = np.nan, np.inf, 0, 1e-42
    blocks = columns[[0, 5]].reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    rounded = (np.rint(blocks / scales) * scales).reshape(2, 256)
    tiled = engine.multiply(kind, weights, columns)
    streamed = np.concatenate(
        [engine.multiply(kind, weights, half) for half in np.split(columns, 2)]
    )
    for actual in (tiled, streamed):
        assert_product(actual[[0, 5]], kind, weights, rounded)
        assert not np.isfinite(actual[1:3]).any()
        assert (np.abs(actual[3:5]) < 1e-30).all()


@every_type
def test_a_column_has_the_same_bits_in_any_batch(engine, kind):
    random = np.random.default_rng(8)
    for steps in (5, 6, 8):
        depth = steps * max(8, gguf.GGML_QUANT_SIZES[kind][0])
        weights = random_weights(kind, (21, depth), random)
        columns = random.standard_normal((11, depth), np.float32)
        together = engine.multiply(kind, weights, columns, prefer_16_bit=steps == 6)
        assert (engine.multiply(kind, weights, columns[8:], threads=1) == together[8:]).all()


def test_many_columns_go_in_strips(engine):
    random = np.random.default_rng(2)
    weights = random_weights(Type.Q4_K, (40, 4096), random)
    columns = exact_columns(random, (77, 4096))  # a strip holds 72 of these
    assert_product(engine.multiply(Type.Q4_K, weights, columns), Type.Q4_K, weights, columns)


@pytest.mark.parametrize("count", [1, 6])
def test_permuted_batches_share_their_weights(engine, count):
    random = np.random.default_rng(3)
    weights = random_weights(Type.F16, (1, 21, 2, 64), random).swapaxes(1, 2)
    columns = exact_columns(random, (2, count, 6, 64)).swapaxes(1, 2)
    actual = engine.multiply(Type.F16, weights, columns)
    assert_product(actual, Type.F16, weights.repeat(3, axis=1), columns)


@pytest.mark.parametrize("rows", [3, 1100], ids=["alone", "shared"])
def test_other_products_go_to_the_stock_code(engine, rows):
    random = np.random.default_rng(4)
    weights = random_weights(Type.F32, (rows, 31), random)
    columns = exact_columns(random, (5, 31))
    actual = engine.multiply(Type.F32, weights, columns, ours=False)
    assert_product(actual, Type.F32, weights, columns)


@pytest.mark.parametrize(("tokens", "inputs"), [(1, 1), (13, 1), (13, 2)])
def test_each_token_meets_the_experts_that_it_chose(engine, tokens, inputs):
    random = np.random.default_rng(5)
    experts = random_weights(Type.Q4_0, (4, 19, 160), random)
    columns = exact_columns(random, (tokens, inputs, 160))
    choices = random.integers(0, 3, (tokens, 2), np.int32)
    choices[0, 1] = -1
    actual = engine.multiply_experts(Type.Q4_0, experts, columns, choices)
    chosen = np.where(choices[..., None, None] < 0, np.uint8(0), experts[choices])
    assert_product(actual[:, :, None], Type.Q4_0, chosen, columns[:, :, None])


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (40, 1001)])
def test_swiglu_equals_numpy(engine, shape):
    gate, up = np.random.default_rng(6).standard_normal((2, *shape), np.float32) * 5
    gate[-1, -1], gate[0, 0] = 300, -300
    expected = gate / (1 + np.exp(-gate.astype(np.float64))) * up
    np.testing.assert_allclose(engine.swiglu(gate, up), expected, rtol=1e-5, atol=1e-20)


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


def attention_reference(q, k, v, mask, softcap=0):
    k, v = (t.astype(np.float64).repeat(q.shape[1] // k.shape[1], axis=1) for t in (k, v))
    scores = q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    weights = np.exp(scores if mask is None else scores + mask)
    return (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v).swapaxes(1, 2)


ATTENTION_SHAPES = {
    "one key": (1, 1, 1, 1, 8),
    "decode": (9, 3, 1, 96, 64),
    "decode in slices": (4, 2, 1, 720, 64),
    "decode of a ragged cache": (6, 2, 1, 301, 64),
    "a head to each key": (2, 2, 1, 272, 8, 8, 2),
    "eight heads to a key": (8, 1, 1, 304, 40),
    "two tokens": (3, 1, 2, 528, 16, 24),
    "prefill": (6, 2, 45, 109, 72),
    "batches": (2, 2, 70, 70, 16, 8, 2),
    "f32 cache": (2, 1, 5, 64, 32, 32, 1, np.float32),
}


@pytest.mark.parametrize("shape", ATTENTION_SHAPES.values(), ids=ATTENTION_SHAPES)
def test_attention_equals_numpy(engine, shape):
    q, k, v, causal = attention_case(*shape)
    biased = causal + np.linspace(-2, 2, causal.shape[1], dtype=np.float16)
    biased[0] = -np.inf if len(biased) > 1 else biased[0]  # a query that sees nothing
    for mask in (causal, biased, None):
        expected = attention_reference(q, k, v, mask)
        np.testing.assert_allclose(engine.attend(q, k, v, mask), expected, atol=2e-5)


@pytest.mark.parametrize("tokens", [1, 5])
def test_hidden_cache_cells_cannot_reach_the_result(engine, tokens):
    q, k, v, mask = attention_case(3, 1, tokens, 608, 16)
    mask[:, 10:530] = -np.inf  # a whole slice, and parts of two others
    expected = attention_reference(q, k, v, mask)
    k[:, :, 10:530], v[:, :, 10:530] = np.nan, np.inf
    np.testing.assert_allclose(engine.attend(q, k, v, mask), expected, atol=2e-5)


@pytest.mark.parametrize("tokens", [1, 12])
def test_two_sequences_find_their_keys_in_one_cache(engine, tokens):
    q, _, _, mask = attention_case(6, 2, tokens, 320, 24, batch=2)
    _, k, v, _ = attention_case(6, 2, 1, 700, 24)
    rows = np.random.default_rng(7).permutation(700)[:640].reshape(2, 320).astype(np.int32)
    rows[0, 5], rows[1, 200:] = -1, -1
    own_k, own_v = (np.stack([cache[0][:, own] for own in rows]) for cache in (k, v))
    expected = attention_reference(
        q, own_k, own_v, np.where(rows[:, None, None] < 0, -np.inf, mask)
    )
    np.testing.assert_allclose(engine.attend(q, k, v, mask, rows=rows), expected, atol=2e-5)


@pytest.mark.parametrize(("heads", "size"), [(3, 64), (1, 8), (7, 40)])
def test_a_query_has_the_same_bits_in_any_batch_and_padding(engine, heads, size):
    q, k, v, mask = attention_case(heads, 1, 150, 400, size)
    mask[:, 20:170] = -np.inf
    mask += np.linspace(-1, 1, 400, dtype=np.float16) * (heads == 7)
    together = engine.attend(q, k, v, mask)
    for tokens, keys in [([0], 256), ([6], 272), ([100, 101], 400), (list(range(3, 20)), 290)]:
        part = (q[:, :, tokens], k[:, :, :keys], v[:, :, :keys], mask[tokens, :keys])
        actual = engine.attend(*map(np.ascontiguousarray, part), threads=1)
        assert (actual == together[:, tokens]).all()


def test_capped_attention_goes_to_the_stock_code(engine):
    case = attention_case(4, 2, 1, 600, 32)
    actual = engine.attend(*case, softcap=2, ours=False)
    np.testing.assert_allclose(actual, attention_reference(*case, softcap=2), atol=5e-3)


def with_other_opcode(module):
    """As a browser without relaxed SIMD sees the module: the dot product is no instruction."""
    return module.replace(b"\xfd\x93\x02", b"\xfd\xff\x7f")


def with_wrong_centre(module):
    """Q5_0's quants are centred on 16."""
    return module.replace(np.float32([16] * 4).tobytes(), np.float32([12] * 4).tobytes())


@pytest.mark.parametrize(
    ("damage", "config", "reason"),
    [
        (with_other_opcode, None, "This browser has no relaxed SIMD."),
        (with_wrong_centre, None, "Q5_0 disagrees with the stock kernel."),
        (bytes, {"kernels": False}, "They were switched off."),
    ],
)
def test_the_stock_kernels_take_over(chromium, bare_site, damage, config, reason):
    folder, url = bare_site
    script = (folder / "wllama/plugin.js").read_text("utf-8")
    module = re.search(r'"module": "([^"]+)"', script)[1]
    damaged = base64.b64encode(damage(base64.b64decode(module))).decode()
    (folder / "wllama/damaged.js").write_text(script.replace(module, damaged), "utf-8")
    with chromium.new_page() as page:
        report = BareEngine(page, url, "main", script="damaged.js", config=config).report
    assert report == {"active": False, "kernels": [], "reason": reason, "operations": 0}
