"""Each kernel against NumPy, through the real engine's graph runner and threads."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.support.kernels import copy_with_kernels_changed, tensor
from tests.support.weights import random_weights
from wasm.kernel_symbols import WEIGHT_TYPES

SWIGLU = 2
FLOAT_TYPES = (Type.F32, Type.F16, Type.BF16)
TYPES = [Type[name] for name in WEIGHT_TYPES]


def for_each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


every_type = for_each(TYPES)
every_quantised_type = for_each([kind for kind in TYPES if kind not in FLOAT_TYPES])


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
def test_products_of_odd_shapes_equal_numpy(bare_engine, kind):
    random = np.random.default_rng(int(kind))
    step = 24 if kind in FLOAT_TYPES else gguf.GGML_QUANT_SIZES[kind][0]
    # The counts reach every tile, and the rows leave panels whole, ragged and without a partner.
    shapes = [(1, 1, 1), (2, 35, 3), (3, 18, 2), (1, 16, 7), (2, 7, 6), (2, 41, 33), (3, 301, 1)]
    for steps, rows, count in shapes:
        # The small weights have subnormal scales.
        weights = random_weights(kind, (rows, steps * step), random, 1e-4 if rows == 18 else 1)
        columns = exact_columns(random, (count, steps * step))
        actual = bare_engine.multiply(kind, weights, columns, threads=steps, repacked=rows != 35)
        assert_product(actual, kind, weights, columns)


@every_quantised_type
def test_products_are_exact_at_both_ends_of_the_range(bare_engine, kind):
    random = np.random.default_rng(0)
    ends = [random_weights(kind, (1, 256), random, fill=fill) for fill in (0, 0x7F, 0x80, 0xFF)]
    weights = np.concatenate(ends)
    if kind == Type.Q6_K:  # or the scales of the lowest quants would be zero
        weights[0, 192:208] = 1
    columns = np.float32([[-127], [127]]).repeat(256, axis=1)
    for prefer_16_bit in (False, True):
        actual = bare_engine.multiply(kind, weights, columns, prefer_16_bit=prefer_16_bit)
        assert_product(actual, kind, weights, columns)


@for_each([Type.Q8_0, Type.Q4_0, Type.Q6_K])
def test_input_is_rounded_to_nearest_and_bad_values_stay_in_their_column(bare_engine, kind):
    random = np.random.default_rng(1)
    weights = random_weights(kind, (9, 256), random)
    columns = random.standard_normal((6, 256), np.float32)
    columns[1, 3], columns[2, 70], columns[3], columns[4] = np.nan, np.inf, 0, 1e-42
    blocks = columns[[0, 5]].reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127
    if kind != Type.Q8_0:  # coarser weights take a scale that is a power of two
        scales = 2 ** np.ceil(np.log2(scales))
    rounded = (np.rint(blocks / scales) * scales).reshape(2, 256)
    tiled = bare_engine.multiply(kind, weights, columns)
    streamed = np.concatenate(
        [bare_engine.multiply(kind, weights, half) for half in np.split(columns, 2)]
    )
    for actual in (tiled, streamed):
        assert_product(actual[[0, 5]], kind, weights, rounded)
        assert not np.isfinite(actual[1:3]).any()
        assert (np.abs(actual[3:5]) < 1e-30).all()


@every_type
def test_a_column_has_the_same_bits_in_any_batch(bare_engine, kind):
    random = np.random.default_rng(8)
    depth = 2 * max(24, gguf.GGML_QUANT_SIZES[kind][0])
    weights = random_weights(kind, (21, depth), random)
    columns = random.standard_normal((35, depth), np.float32)
    together = bare_engine.multiply(kind, weights, columns, repacked=True)
    for count, prefer_16_bit in [(35, True), (14, True), (14, False), (1, True), (1, False)]:
        options = {"threads": 1, "prefer_16_bit": prefer_16_bit, "repacked": count == 1}
        part = bare_engine.multiply(kind, weights, columns[-count:], **options)
        assert (part == together[-count:]).all()


@every_quantised_type
def test_a_repacked_table_gives_its_rows_and_its_bytes_as_stored(bare_engine, kind):
    table = random_weights(kind, (19, 512), np.random.default_rng(9))
    stored = tensor(table, kind, 512, isWeights=True)
    rows = np.int32([18, 0, 7, 12, 16, 7])
    actual = bare_engine.compute("ggml_get_rows", [stored, tensor(rows)], [], (6, 512))
    assert bare_engine.left_repacked
    assert (actual == gguf.dequantize(table, kind)[rows]).all()
    assert bare_engine.read(stored) == table.tobytes()


def test_views_and_the_stock_code_never_see_repacked_weights(bare_engine):
    random = np.random.default_rng(10)
    weights = random_weights(Type.Q4_0, (2, 16, 64), random)
    columns = exact_columns(random, (3, 64))
    view = tensor(weights[0], Type.Q4_0, 64, isWeights=True, asView=True)
    actual = bare_engine.compute("ggml_mul_mat", [view, tensor(columns)], [], (3, 16))
    assert_product(actual, Type.Q4_0, weights[0], columns)
    assert not bare_engine.left_repacked

    # A look-up in two tables at once is left to the stock code.
    rows = np.int32([[3], [9]])
    inputs = [tensor(weights, Type.Q4_0, 64, isWeights=True), tensor(rows)]
    actual = bare_engine.compute("ggml_get_rows", inputs, [], (2, 64), ours=False)
    assert (actual == gguf.dequantize(weights, Type.Q4_0)[[0, 1], [3, 9]]).all()
    assert not bare_engine.left_repacked


@for_each([Type.Q4_K, Type.F16])
def test_many_columns_go_in_strips(bare_engine, kind):
    random = np.random.default_rng(2)
    weights = random_weights(kind, (24, 1024), random)
    columns = exact_columns(random, (131, 1024))  # a strip holds 128 of these, or 96 as floats
    assert_product(bare_engine.multiply(kind, weights, columns), kind, weights, columns)


@pytest.mark.parametrize("count", [1, 6])
def test_permuted_batches_share_their_weights(bare_engine, count):
    random = np.random.default_rng(3)
    weights = random_weights(Type.F16, (1, 21, 2, 64), random).swapaxes(1, 2)
    columns = exact_columns(random, (2, count, 6, 64)).swapaxes(1, 2)
    actual = bare_engine.multiply(Type.F16, weights, columns)
    assert_product(actual, Type.F16, weights.repeat(3, axis=1), columns)


@pytest.mark.parametrize("rows", [3, 1100], ids=["alone", "shared"])
def test_other_products_go_to_the_stock_code(bare_engine, rows):
    random = np.random.default_rng(4)
    weights = random_weights(Type.F32, (rows, 31), random)
    columns = exact_columns(random, (5, 31))
    actual = bare_engine.multiply(Type.F32, weights, columns, ours=False)
    assert_product(actual, Type.F32, weights, columns)


@pytest.mark.parametrize(("tokens", "inputs"), [(1, 1), (13, 1), (13, 2)])
def test_each_token_meets_the_experts_that_it_chose(bare_engine, tokens, inputs):
    random = np.random.default_rng(5)
    experts = random_weights(Type.Q4_0, (4, 19, 160), random)
    columns = exact_columns(random, (tokens, inputs, 160))
    choices = random.integers(0, 3, (tokens, 2), np.int32)
    choices[0, 1] = -1
    actual = bare_engine.multiply_experts(Type.Q4_0, experts, columns, choices, repacked=True)
    chosen = np.where(choices[..., None, None] < 0, np.uint8(0), experts[choices])
    assert_product(actual[:, :, None], Type.Q4_0, chosen, columns[:, :, None])


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (40, 1001)])
def test_swiglu_equals_numpy(bare_engine, shape):
    gate, up = np.random.default_rng(6).standard_normal((2, *shape), np.float32) * 5
    gate[-1, -1], gate[0, 0] = 300, -300
    expected = gate / (1 + np.exp(-gate.astype(np.float64))) * up
    # The stock code runs this node, and calls our function for each row.
    actual = bare_engine.compute(
        "ggml_glu", [tensor(gate), tensor(up)], [SWIGLU], shape, ours=False
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-20)


def without_simd(module):
    """Every variant has the 16-bit dot product, which this turns into no instruction."""
    return module.replace(b"\xfd\xba\x01", b"\xfd\xff\x7f")


def with_wrong_mask(module):
    """Only the fifth bits of Q5_0 and Q5_1 are picked with these bytes."""
    return module.replace(bytes([1, 2, 4, 8] * 4), bytes([8, 4, 2, 1] * 4))


@pytest.mark.parametrize(
    ("damage", "config", "reason"),
    [
        (without_simd, None, "This browser lacks WebAssembly instructions that they need."),
        (with_wrong_mask, None, "Q5_0 disagrees with the stock kernel."),
        (bytes, {"kernels": False}, "They were switched off."),
    ],
)
def test_the_stock_kernels_take_over(start_bare_engine, bare_site, damage, config, reason):
    copy_with_kernels_changed(bare_site / "main", bare_site / damage.__name__, damage)
    with start_bare_engine(damage.__name__, config=config) as engine:
        assert engine.report == {"active": False, "kernels": [], "reason": reason, "operations": 0}
