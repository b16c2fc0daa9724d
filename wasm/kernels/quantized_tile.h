// The inner loops for quantised weights, which quantized.c compiles once for each type.
//
// A vector's lanes are four rows, so nothing is summed across lanes. A group's products are summed
// as integers, which is exact in any order, and groups are then added as floats, first to last.
// Every tile does this alike, so a column's result does not depend on the batch that it came in.
#pragma once

#include "panel_reader.h"
#include "quantized_input.h"

// Eight vectors of sums and their operands fill the sixteen registers of x86. Narrow tiles take two
// panels from distant parts of the matrix, so that the processor fetches ahead in both.
INLINE int tile_panels(int columns) { return columns == MOST_COLUMNS ? 1 : 2; }

#define EACH_COLUMN(c) UNROLLED for (int c = 0; c < columns; c++)
#define EACH_VECTOR(v) UNROLLED for (int v = 0; v < PANEL_VECTORS * tile_panels(columns); v++)

// With memory64 each load costs a bounds check, so four columns share one. Its lanes are rotated
// three times, which lets every row meet every column: lane `i` of sum `c` is column `i + c + 1`.
INLINE bool rotates(int columns) { return columns == 4 && sizeof(size_t) == 8; }

INLINE v128_t input_word(const uint32_t *input, int columns, int word, int c) {
  if (!rotates(columns)) return wasm_v128_load32_splat(input + word * columns + c);
  v128_t all = wasm_v128_load(input + word * columns);
  switch (c) {
    case 0: return wasm_i32x4_shuffle(all, all, 1, 2, 3, 0);
    case 1: return wasm_i32x4_shuffle(all, all, 2, 3, 0, 1);
    case 2: return wasm_i32x4_shuffle(all, all, 3, 0, 1, 2);
    default: return all;
  }
}

INLINE Floats column_totals(Floats totals[][MOST_VECTORS], int columns, int column, int v) {
  Floats own = totals[column][v];
  if (rotates(columns))
    UNROLLED for (int i = 0; i < 4; i++) own[i] = totals[(column + 3 - i) % 4][v][i];
  return own;
}

// The weights as they meet word `part` of an input step.
INLINE v128_t operand(const Format *f, Dot dot, v128_t quants, int part, v128_t bias) {
  if (!is_widened(f, dot)) return f->is_signed ? quants ^ bias : quants;
  if (part) return odd_bytes(quants);
  return f->is_signed ? even_bytes(quants) : quants & WORDS(0x00FF00FF);
}

INLINE v128_t add_products(const Format *f, Dot dot, v128_t input, v128_t weights, v128_t sums) {
#ifdef __wasm_relaxed_simd__
  if (dot == QUADS) return dot_quads(input, weights, sums);
  if (has_short_sums(f, dot)) return wasm_i16x8_add(sums, dot_pairs(input, weights));
#else
  if (has_short_sums(f, dot)) return wasm_i16x8_add(sums, wasm_i16x8_mul(input, weights));
#endif
  return sums + wasm_i32x4_dot_i16x8(input, weights);
}

INLINE void add_group(const Format *f, Dot dot, int columns, Floats totals[][MOST_VECTORS],
                      const Reader *r, int half, const uint32_t *input, v128_t bias) {
  v128_t sums[MOST_COLUMNS][MOST_VECTORS] = {};
  if (f->centre || dot == QUADS)
    EACH_COLUMN(c) EACH_VECTOR(v) sums[c][v] = input_word(input, columns, WORD_START, c);
  UNROLLED for (int turn = 0; turn < f->group / 4; turn++) {
    v128_t quants[MOST_VECTORS], weights[MOST_VECTORS];
    EACH_VECTOR(v) quants[v] = group_quants(f, r, v, half, step_in_turn(f->group, turn));
    UNROLLED for (int part = 0; part < step_words(f, dot); part++) {
      EACH_VECTOR(v) weights[v] = computed_here(operand(f, dot, quants[v], part, bias));
      EACH_COLUMN(c) {
        int word = WORD_QUANTS + turn * step_words(f, dot) + part;
        v128_t step = computed_here(input_word(input, columns, word, c));
        EACH_VECTOR(v)
          sums[c][v] = computed_here(add_products(f, dot, step, weights[v], sums[c][v]));
      }
    }
  }
  Scales scales[MOST_VECTORS];
  EACH_VECTOR(v) {
    scales[v] = group_scales(f, r, v);
    if (f->has_offset && f->centre)
      scales[v].offset = multiply_add(scales[v].scale, splat(-f->centre), scales[v].offset);
  }
  EACH_COLUMN(c) EACH_VECTOR(v) {
    v128_t sum = has_short_sums(f, dot) ? wasm_i32x4_extadd_pairwise_i16x8(sums[c][v]) : sums[c][v];
    Floats total = totals[c][v];
    Floats input_sum = (Floats)input_word(input, columns, WORD_SUM, c);
    if (f->has_offset) total = multiply_add(scales[v].offset, input_sum, total);
    Floats own = (Floats)input_word(input, columns, WORD_SCALE, c), scale = scales[v].scale;
    totals[c][v] = has_biased_sums(f, dot) ? add_in_order((Floats)sum - own, scale, total)
                                           : add_in_order(to_floats(sum), scale * own, total);
  }
}

// The compiler will not lift a constant out of a loop past `computed_here`, but it does reuse one
// that was needed before the loop.
INLINE void load_constants(const Format *f, Dot dot, Span span) {
  v128_t used = (v128_t)f->factors(span).scale;
  if (f->multiples) used ^= WORDS(1 << 24) ^ (v128_t)FLOATS(0x1p-24f);
  UNROLLED for (int step = 0; step < 8; step++)
    used ^= operand(f, dot, f->quants(span, step), 0, used);
  computed_here(used);
}

// Writes PanelResults for each panel, or for each of two tiles if `width` is eight. Those take
// turns, and the compiler keeps the weights that the first has unpacked for the second.
INLINE void multiply_tile(const Format *f, Dot dot, int width, Floats *out,
                          const uint8_t *const panels[], const uint32_t *input, size_t depth) {
  int columns = smaller(width, MOST_COLUMNS), tiles = width / columns;
  size_t step = columns * group_words(f, dot);
  const uint32_t *inputs[2] = {input, input + depth / f->group * step};
  Floats totals[2][MOST_COLUMNS][MOST_VECTORS] = {};
  Reader r = {PANEL_VECTORS * tile_panels(columns), {panels[0], panels[tile_panels(columns) - 1]}};
  v128_t bias = wasm_u8x16_splat(signed_quants_bias);
  load_constants(f, dot, (Span){panels[0]});
  EACH_GROUP(f, &r, depth, half)
    UNROLLED for (int t = 0; t < tiles; inputs[t++] += step)
      add_group(f, dot, columns, totals[t], &r, half, inputs[t], bias);
  UNROLLED for (int t = 0; t < tiles; t++)
    EACH_COLUMN(c) EACH_VECTOR(v) {
      int results = t + v / PANEL_VECTORS;
      out[(results * MOST_COLUMNS + c) * PANEL_VECTORS + v % PANEL_VECTORS] =
          column_totals(totals[t], columns, c, v);
    }
}

// Unpacks two panels side by side. The second follows the first in `out`.
INLINE void unpack_panels(const Format *f, v128_t *out, const uint8_t *const panels[],
                          size_t depth) {
  Reader r = {MOST_VECTORS, {panels[0], panels[1]}};
  v128_t *outs[2] = {out, out + unpacked_panel_bytes(f, depth) / sizeof *out};
  load_constants(f, QUADS, (Span){panels[0]});
  EACH_GROUP(f, &r, depth, half) {
    EACH_OF(&r, v) {
      v128_t *own = outs[v / PANEL_VECTORS] + v % PANEL_VECTORS;
      Scales scales = group_scales(f, &r, v);
      own[0] = (v128_t)scales.scale;
      if (f->has_offset) own[PANEL_VECTORS] = (v128_t)scales.offset;
      UNROLLED for (int step = 0; step < f->group / 4; step++)
        own[(UNPACKED_HEADER / 4 + step) * PANEL_VECTORS] = group_quants(f, &r, v, half, step);
    }
    UNROLLED for (int i = 0; i < 2; i++) outs[i] += unpacked_panel_bytes(f, f->group) / sizeof *out;
  }
}
