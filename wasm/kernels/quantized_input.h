// How input columns are prepared for quantised weights, and how the two are multiplied.
#pragma once

#include "formats.h"

// All give the same integers, and so the same bits.
typedef enum {
  PAIRS,         // 16-bit instructions: older x86, and browsers without relaxed SIMD
  QUADS,         // four byte products into a 32-bit sum, with unsigned weights: AVX-VNNI
  SIGNED_QUADS,  // the same with signed weights: ARM
} Dot;

// A tile of one, two or four columns is prepared a group at a time, as 32-bit words that a kernel
// repeats in every lane. Word `w` of column `c` is at index `w * columns + c`.
enum { MOST_COLUMNS = 4 };
enum {
  WORD_START,   // minus the weights' centre, times the sum of the quants: where a sum starts
  WORD_SHARED,  // the same for a sum over bytes that two rows share
  WORD_SCALE,   // a float: the scale, or for biased sums the bias
  WORD_SUM,     // a float: minus the sum of the values, for the weights' offset
  WORD_QUANTS,  // the first of the steps, which are four quants each
};

// Whether a step is not four bytes but two words of 16-bit values: its even quants, then its odd.
INLINE bool is_widened(const Format *f, Dot dot) {
  return dot == PAIRS && (f->is_wide || !IS_RELAXED);
}
INLINE int step_words(const Format *f, Dot dot) { return is_widened(f, dot) ? 2 : 1; }
INLINE int group_words(const Format *f, Dot dot) {
  return WORD_QUANTS + f->group / 4 * step_words(f, dot);
}

// Whether a group's sums are kept in 16 bits, two for each row.
INLINE bool has_short_sums(const Format *f, Dot dot) { return dot == PAIRS && !f->is_wide; }

// Weights of up to six bits are so coarse that the input's scale can be a power of two, at the cost
// of half a bit on average. That saves a multiplication: a 32-bit sum that starts from the bits of
// ROUNDING_BIAS * scale ends, read as a float, that much above its scaled value.
INLINE bool has_binary_scale(const Format *f) { return !f->is_wide; }
INLINE bool has_biased_sums(const Format *f, Dot dot) {
  return dot != PAIRS && has_binary_scale(f);
}

// Weights 0 to 3 and 16 to 19 share their bytes in many types, so those steps are taken together.
INLINE int step_in_turn(int group_size, int turn) {
  return group_size == BLOCK ? turn / 2 + turn % 2 * 4 : turn;
}

INLINE v128_t even_bytes(v128_t bytes) { return wasm_i16x8_shr(wasm_i16x8_shl(bytes, 8), 8); }
INLINE v128_t odd_bytes(v128_t bytes) { return wasm_i16x8_shr(bytes, 8); }

// Whether the second half of a panel is found from whole bytes, which are 16 times its quants plus
// those of the first half. That takes one operation for a byte, where two nibbles take three.
INLINE bool multiplies_shared(const Format *f, Dot dot) { return f->shares_bytes && dot != PAIRS; }

// A byte that may pass 127 is lowered by this much before it is multiplied.
INLINE int lowering(Dot dot) { return dot == SIGNED_QUADS ? 128 : 0; }

// What a sum must take off each byte that it multiplies.
INLINE int own_centre(const Format *f, Dot dot) { return f->centre - f->is_wide * lowering(dot); }
INLINE int shared_centre(const Format *f, Dot dot) { return 17 * f->centre - lowering(dot); }

// Rounds one of a tile's `columns` to 8 bits in blocks of 32.
// `words` points at that column's first word.
void prepare_column(const Format *f, Dot dot, uint32_t *words, size_t columns, const float *values,
                    size_t depth);
