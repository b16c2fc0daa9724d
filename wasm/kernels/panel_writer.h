// Makes a panel out of rows as ggml stores them. quantized.c compiles this once for each type.
#pragma once

#include "formats.h"

// A stored span is whole words and at most one shorter field: the scale at the start of a plain
// type, or the factor at the end of a K type.
INLINE size_t odd_bytes_of(const Format *f) { return f->bytes % 4; }
INLINE size_t first_word(const Format *f) { return f->weights == BLOCK ? odd_bytes_of(f) : 0; }
INLINE size_t odd_offset(const Format *f) { return first_word(f) ? 0 : f->bytes - odd_bytes_of(f); }

// Where a row's odd field lies among the eight. Two rows' f16 share a word: see `lone_half`.
INLINE size_t odd_place(const Format *f, size_t row) {
  return PANEL_ROWS * odd_offset(f) + (odd_bytes_of(f) == 2 ? row % 4 * 4 + row / 4 * 2 : row);
}

// Four words of each row, from `at` on.
INLINE void interleave_words(uint8_t *out, const uint8_t *const rows[], size_t at) {
  UNROLLED for (int half = 0; half < PANEL_VECTORS; half++) {
    v128_t words[4];
    UNROLLED for (int r = 0; r < 4; r++) words[r] = wasm_v128_load(rows[4 * half + r] + at);
    transpose(words);
    UNROLLED for (int w = 0; w < 4; w++)
      wasm_v128_store(out + PANEL_ROWS * (at + 4 * w) + 16 * half, words[w]);
  }
}

INLINE void interleave_panel(const Format *f, uint8_t *restrict out, const uint8_t *row,
                             size_t stride, size_t count, size_t depth) {
  size_t words = f->bytes - odd_bytes_of(f);
  const uint8_t *rows[PANEL_ROWS];
  UNROLLED for (size_t r = 0; r < PANEL_ROWS; r++) rows[r] = row + smaller(r, count - 1) * stride;
  ROLLED for (size_t spans = depth / f->weights; spans; spans--, out += PANEL_ROWS * f->bytes) {
    // The last four words may overlap those before.
    ROLLED for (size_t at = 0; at < words; at += 16)
      interleave_words(out, rows, first_word(f) + smaller(at, words - 16));
    UNROLLED for (size_t r = 0; r < PANEL_ROWS; r++) {
      __builtin_memcpy(out + odd_place(f, r), rows[r] + odd_offset(f), odd_bytes_of(f));
      rows[r] += f->bytes;
    }
    if (f->reorder) f->reorder(out, false);
  }
}
