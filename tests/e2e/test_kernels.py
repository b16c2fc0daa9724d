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

from llamatab.site.runtime.assemble import shared_files
from llamatab.site.runtime.checkout import NODE_MODULES
from tests.support.hosting import Host
from tests.support.weights import random_weights
from wasm.kernel_symbols import WEIGHT_TYPES
from wasm.prepare import prepare

# "strict" is the main build with a trap on any operand that x86 and ARM would treat differently.
BUILDS = {"main": "wllama", "compat": "wllama-compat", "strict": "strict"}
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

    def attend(self, q, k, v, mask, softcap=0, **options):
        """q, k and v are [batch, head, token, size]; the result is [batch, token, head, size]."""
        tensors = [tensor(q), tensor(k), tensor(v), None if mask is None else tensor(mask), None]
        shape = (q.shape[0], q.shape[2], q.shape[1], v.shape[3])
        numbers = [q.shape[3] ** -0.5, 0, softcap]
        return self._compute("ggml_flash_attention", tensors, numbers, shape, **options)


def tensor(array, kind=None, depth=None):
    """Keeps the array's order in memory, so a transposed view arrives as a permuted tensor."""
    kind = {2: Type.F16, 4: Type.F32}[array.itemsize] if kind is None else kind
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
    step = 12 if kind in FLOAT_TYPES else gguf.GGML_QUANT_SIZES[kind][0]
    # Depths leave each possible remainder of a span; 3 columns stream and 4 are tiled.
    shapes = [(1, 1, 1), (2, 35, 3), (7, 18, 1), (4, 16, 8), (3, 1, 4), (5, 37, 21), (6, 7, 9)]
    for steps, rows, count in shapes:
        # The small weights have subnormal scales.
        weights = random_weights(kind, (rows, steps * step), random, 1e-4 if rows == 18 else 1)
        columns = exact_columns(random, (count, steps * step))
        actual = engine.multiply(kind, weights, columns, threads=1 + steps % 3)
        assert_product(actual, kind, weights, columns)


@pytest.mark.parametrize("prefer_16_bit", [False, True])
def test_q8_0_is_exact_at_both_ends_of_its_range(engine, prefer_16_bit):
    random = np.random.default_rng(0)
    weights = random_weights(Type.Q8_0, (19, 160), random)
    weights.reshape(19, 5, 34)[0, :, 2:] = 0x80  # -128, whose magnitude has eight bits
    weights.reshape(19, 5, 34)[1, :, 2:] = 0x7F
    columns = exact_columns(random, (11, 160))
    columns[0], columns[1] = -127, 127
    for part in (columns, columns[:2]):
        actual = engine.multiply(Type.Q8_0, weights, part, prefer_16_bit=prefer_16_bit)
        assert_product(actual, Type.Q8_0, weights, part)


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
    "decode": (9, 3, 1, 100, 64),
    "decode in slices": (6, 2, 1, 700, 64),
    "eight heads to a key": (8, 1, 1, 300, 40),
    "two tokens": (3, 1, 2, 513, 16, 24),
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


def test_hidden_cache_cells_cannot_reach_the_result(engine):
    q, k, v, mask = attention_case(3, 1, 1, 600, 16)
    mask[:, 10:530] = -np.inf  # a whole slice, and parts of two others
    expected = attention_reference(q, k, v, mask)
    k[:, :, 10:530], v[:, :, 10:530] = np.nan, np.inf
    np.testing.assert_allclose(engine.attend(q, k, v, mask), expected, atol=2e-5)


def test_results_do_not_depend_on_the_number_of_threads(engine):
    case = attention_case(6, 2, 1, 900, 32)
    assert (engine.attend(*case, threads=1) == engine.attend(*case, threads=3)).all()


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
