// Quantises the input to 8 bits, a block at a time, as the stock kernels do for the plain types.
#pragma once

#include "formats.h"

// How weights and input meet. The byte dot product needs one operand in 0..127.
typedef enum {
  UNSIGNED_WEIGHTS,  // quants of up to seven bits are that operand
  SPLIT_INPUT,       // signed weights: the input's negative and positive parts, one after the other
  SIXTEEN_BIT,       // signed weights: both sides widened, for the plain 16-bit dot product
} Arithmetic;

typedef struct {
  v128_t parts[4];  // two for UNSIGNED_WEIGHTS
  float scale;
  float half_sums[2];  // of the values as quantised, for the weights' offsets
} InputBlock;

INLINE void widen(v128_t parts[4], Quants quants) {
  UNROLLED for (int half = 0; half < 2; half++) {
    parts[2 * half] = wasm_i16x8_extend_low_i8x16(quants.half[half]);
    parts[2 * half + 1] = wasm_i16x8_extend_high_i8x16(quants.half[half]);
  }
}

// Magnitudes compare as integers, under which a NaN wins, and so reaches the result.
INLINE Floats largest_magnitude(const Floats values[8]) {
  v128_t largest = wasm_i32x4_const_splat(0);
  UNROLLED for (int i = 0; i < 8; i++)
    largest = wasm_i32x4_max(largest, (v128_t)values[i] & WORDS(0x7FFFFFFF));
  largest = wasm_i32x4_max(largest, wasm_i32x4_shuffle(largest, largest, 2, 3, 0, 1));
  return (Floats)wasm_i32x4_max(largest, wasm_i32x4_shuffle(largest, largest, 1, 0, 3, 2));
}

INLINE InputBlock quantize(const float *input, Arithmetic arithmetic) {
  const Floats *values = (const Floats *)input;
  Floats largest = largest_magnitude(values);
  Floats factor = FLOATS(127) / maximum(largest, FLOATS(1e-30f));
  InputBlock block = {.scale = largest[0] * (1.0f / 127)};
  Quants quants;
  UNROLLED for (int half = 0; half < 2; half++) {
    v128_t rounded[4];
    UNROLLED for (int i = 0; i < 4; i++)
      rounded[i] = (v128_t)multiply_add(values[4 * half + i], factor, FLOATS(ROUNDING_BIAS)) -
                   (v128_t)FLOATS(ROUNDING_BIAS);
    v128_t bytes = wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(rounded[0], rounded[1]),
                                           wasm_i16x8_narrow_i32x4(rounded[2], rounded[3]));
    quants.half[half] = wasm_i8x16_max(bytes, BYTES(-127 & 0xFF));  // a NaN could give -128
    v128_t sums = dot_add(quants.half[half], BYTES(1), wasm_i32x4_const_splat(0));
    block.half_sums[half] = block.scale * sum_lanes(to_floats(sums));
  }
  if (arithmetic == SIXTEEN_BIT) widen(block.parts, quants);
  UNROLLED for (int half = 0; half < 2; half++) {
    if (arithmetic == UNSIGNED_WEIGHTS) block.parts[half] = quants.half[half];
    if (arithmetic == SPLIT_INPUT) {
      v128_t positive = wasm_i8x16_max(quants.half[half], wasm_i8x16_const_splat(0));
      block.parts[half] = wasm_i8x16_sub(positive, quants.half[half]);
      block.parts[2 + half] = positive;
    }
  }
  return block;
}

INLINE float group_sum(const InputBlock *block, int group_size, int group) {
  return group_size == BLOCK ? block->half_sums[0] + block->half_sums[1] : block->half_sums[group];
}
