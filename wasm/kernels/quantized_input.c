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

INLINE Block quantize(const Floats values[8], bool binary_scale) {
  Floats scale = largest_magnitude(values) * FLOATS(1.0f / 127);
  scale = (Floats)wasm_i32x4_max((v128_t)scale & WORDS(0x7FFFFFFF), (v128_t)FLOATS(0x1p-80f));
  // Rounds up, except by the little that the product above may have added. A NaN becomes infinite.
  if (binary_scale)
    scale = (Floats)((wasm_i32x4_min((v128_t)scale, WORDS(0x7F800000)) + WORDS(0x7FFFFC)) &
                     WORDS(0x7F800000));
  Floats factor = FLOATS(1) / scale;
  Block block = {.scale = scale[0]};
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

// What the kernel for these weights expects.
typedef struct {
  bool is_widened, has_short_sums, has_biased_sums;
  int centre, shared_centre;
  size_t columns;
} Layout;

// `halves` are the group's quants, in one vector or two.
INLINE void store_group(Layout l, int size, uint32_t *words, const v128_t *halves, float scale) {
  v128_t pairs = wasm_i16x8_extadd_pairwise_i8x16(halves[0]);
  if (size == BLOCK) pairs = wasm_i16x8_add(pairs, wasm_i16x8_extadd_pairwise_i8x16(halves[1]));
  pairs = wasm_i16x8_add(pairs, wasm_i32x4_shuffle(pairs, pairs, 2, 3, 0, 1));
  pairs = wasm_i16x8_add(pairs, wasm_i32x4_shuffle(pairs, pairs, 1, 0, 3, 2));
  int first = wasm_i16x8_extract_lane(pairs, 0), second = wasm_i16x8_extract_lane(pairs, 1);
  float *floats = (float *)words;
  floats[WORD_SCALE * l.columns] = l.has_biased_sums ? ROUNDING_BIAS * scale : scale;
  floats[WORD_SUM * l.columns] = -scale * (first + second);
  // A finite bias has this bit already. An infinite one becomes a NaN, which no sum can leave.
  uint32_t bias = l.has_biased_sums ? words[WORD_SCALE * l.columns] | 1 << 22 : 0;
  words[WORD_START * l.columns] =
      l.has_short_sums ? (uint16_t)(-l.centre * first) | (uint32_t)(-l.centre * second) << 16
                       : bias - l.centre * (first + second);
  words[WORD_SHARED * l.columns] = bias - l.shared_centre * (first + second);

  words += WORD_QUANTS * l.columns;
  UNROLLED for (int turn = 0; turn < size / 4; turn++) {
    int step = step_in_turn(size, turn);
    v128_t quants = halves[step / 4];
    *words = (l.is_widened ? even_bytes(quants) : quants)[step % 4];
    words += l.columns;
    if (!l.is_widened) continue;
    *words = odd_bytes(quants)[step % 4];
    words += l.columns;
  }
}

void prepare_column(const Format *f, Dot dot, uint32_t *words, size_t columns, const float *values,
                    size_t depth) {
  Layout l = {is_widened(f, dot), has_short_sums(f, dot), has_biased_sums(f, dot),
              own_centre(f, dot), shared_centre(f, dot), columns};
  bool binary_scale = has_binary_scale(f), is_one_group = f->group == BLOCK;
  size_t stride = columns * group_words(f, dot);
  ROLLED for (size_t at = 0; at < depth; at += BLOCK) {
    Block block = quantize((const Floats *)(values + at), binary_scale);
    if (is_one_group) {
      store_group(l, BLOCK, words, block.half, block.scale);
      words += stride;
      continue;
    }
    UNROLLED for (int half = 0; half < 2; half++, words += stride)
      store_group(l, 16, words, block.half + half, block.scale);
  }
}
