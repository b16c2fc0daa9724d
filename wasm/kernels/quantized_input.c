#include "quantized_input.h"

typedef struct {
  v128_t half[2];  // sixteen quants each
  float scale;
} Block;

// Magnitudes compare as integers, under which a NaN wins, and so reaches the result.
INLINE Floats largest_magnitude(const Floats values[8]) {
  v128_t largest = wasm_i32x4_const_splat(0);
  UNROLLED for (int i = 0; i < 8; i++)
    largest = wasm_i32x4_max(largest, (v128_t)values[i] & WORDS(0x7FFFFFFF));
  largest = wasm_i32x4_max(largest, wasm_i32x4_shuffle(largest, largest, 2, 3, 0, 1));
  return (Floats)wasm_i32x4_max(largest, wasm_i32x4_shuffle(largest, largest, 1, 0, 3, 2));
}

INLINE Block quantize(const Floats values[8]) {
  Floats largest = largest_magnitude(values);
  Floats factor = FLOATS(127) / maximum(largest, FLOATS(1e-30f));
  Block block = {.scale = largest[0] * (1.0f / 127)};
  UNROLLED for (int half = 0; half < 2; half++) {
    v128_t rounded[4];
    UNROLLED for (int i = 0; i < 4; i++)
      rounded[i] = (v128_t)multiply_add(values[4 * half + i], factor, FLOATS(ROUNDING_BIAS)) -
                   (v128_t)FLOATS(ROUNDING_BIAS);
    v128_t bytes = wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(rounded[0], rounded[1]),
                                           wasm_i16x8_narrow_i32x4(rounded[2], rounded[3]));
    block.half[half] = wasm_i8x16_max(bytes, BYTES(-127 & 0xFF));  // a NaN could give -128
  }
  return block;
}

// `halves` are the group's quants, in one vector or two.
INLINE void store_group(int size, bool widened, bool short_sums, int centre, uint32_t *words,
                        size_t columns, const v128_t *halves, float scale) {
  v128_t pairs = wasm_i16x8_extadd_pairwise_i8x16(halves[0]);
  if (size == BLOCK) pairs = wasm_i16x8_add(pairs, wasm_i16x8_extadd_pairwise_i8x16(halves[1]));
  pairs = wasm_i16x8_add(pairs, wasm_i32x4_shuffle(pairs, pairs, 2, 3, 0, 1));
  pairs = wasm_i16x8_add(pairs, wasm_i32x4_shuffle(pairs, pairs, 1, 0, 3, 2));
  int first = wasm_i16x8_extract_lane(pairs, 0), second = wasm_i16x8_extract_lane(pairs, 1);
  words[WORD_START * columns] =
      short_sums ? (uint16_t)(-centre * first) | (uint32_t)(-centre * second) << 16
                 : (uint32_t)(-centre * (first + second));
  ((float *)words)[WORD_SCALE * columns] = scale;
  ((float *)words)[WORD_SUM * columns] = -scale * (first + second);

  words += WORD_QUANTS * columns;
  UNROLLED for (int turn = 0; turn < size / 4; turn++) {
    int step = step_in_turn(size, turn);
    v128_t quants = halves[step / 4];
    *words = (widened ? even_bytes(quants) : quants)[step % 4];
    words += columns;
    if (!widened) continue;
    *words = odd_bytes(quants)[step % 4];
    words += columns;
  }
}

void prepare_column(const Format *f, Dot dot, uint32_t *words, size_t columns, const float *values,
                    size_t depth) {
  bool widened = is_widened(f, dot), short_sums = has_short_sums(f, dot), whole = f->group == BLOCK;
  int centre = f->is_signed && dot == QUADS ? signed_quants_bias : f->centre;
  size_t stride = columns * group_words(f, dot);
  ROLLED for (size_t at = 0; at < depth; at += BLOCK) {
    Block block = quantize((const Floats *)(values + at));
    if (whole) {
      store_group(BLOCK, widened, short_sums, centre, words, columns, block.half, block.scale);
      words += stride;
      continue;
    }
    UNROLLED for (int half = 0; half < 2; half++, words += stride)
      store_group(16, widened, short_sums, centre, words, columns, block.half + half, block.scale);
  }
}
