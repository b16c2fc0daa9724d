"""Seeded random weights in any GGUF type, the K types included, which `gguf` cannot quantise to."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Where a block keeps its f16 factors, and what each is for weights of about unit size.
_FACTORS = {
    Type.Q4_0: {0: 1 / 5},
    Type.Q4_1: {0: 1 / 5, 2: -7.5 / 5},
    Type.Q5_0: {0: 1 / 10},
    Type.Q5_1: {0: 1 / 10, 2: -15.5 / 10},
    Type.Q8_0: {0: 1 / 74},
    Type.Q2_K: {80: 1 / 12, 82: 1.5 / 12},
    Type.Q3_K: {108: 1 / 43},
    Type.Q4_K: {0: 1 / 250, 2: 7.5 / 250},
    Type.Q5_K: {0: 1 / 500, 2: 15.5 / 500},
    Type.Q6_K: {208: 1 / 1400},
    Type.IQ4_NL: {0: 1 / 68},
    Type.IQ4_XS: {0: 1 / 1250},
    Type.MXFP4: {},
}


def random_weights(
    kind: Type, shape: tuple[int, ...], random, size: float = 1.0, fill: int | None = None
) -> np.ndarray:
    """The stored form of a matrix whose weights are about `size`. Every bit pattern can occur.

    With `fill`, each byte of a quantised type has that value, apart from the blocks' factors.
    """
    if kind not in _FACTORS:
        return gguf.quantize(random.standard_normal(shape, np.float32) * np.float32(size), kind)
    weights, width = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (int(np.prod(shape)) // weights, width), np.uint8)
    if fill is not None:
        blocks[:] = fill
    jitter = random.uniform(0.5, 1.5, len(blocks)) * random.choice([-1, 1], len(blocks))
    for offset, factor in _FACTORS[kind].items():
        blocks.view(np.float16)[:, offset // 2] = jitter * factor * size
    if kind == Type.MXFP4:  # its one factor is a power of two, which is 1 at 127
        blocks[:, 0] = 126 + np.rint(np.log2(np.abs(jitter) * size))
    return blocks.reshape(*shape[:-1], -1)
