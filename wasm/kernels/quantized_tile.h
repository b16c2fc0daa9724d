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

// With memory64 each load costs a bounds check, so four words of input share one. Four columns'
// lanes are rotated three times, which lets every row meet every column: lane `i` of sum `c` is
// column `i + c + 1`.
enum { SHARES_LOADS = sizeof(size_t) == 8 };
INLINE bool rotates(int columns) { return SHARES_LOADS && columns == 4; }

#define LANES(v, ...) wasm_i32x4_shuffle(v, v, __VA_ARGS__)

INLINE v128_t input_word(const uint32_t *input, int columns, int word, int c) {
  int index = word * columns + c;
  if (!SHARES_LOADS) return wasm_v128_load32_splat(input + index);
  v128_t all = wasm_v128_load(input + index / 4 * 4);
  switch (index % 4) {
    case 0: return rotates(columns) ? LANES(all, 1, 2, 3, 0) : LANES(all, 0, 0, 0, 0);
    case 1: return rotates(columns) ? LANES(all, 2, 3, 0, 1) : LANES(all, 1, 1, 1, 1);
    case 2: return rotates(columns) ? LANES(all, 3, 0, 1, 2) : LANES(all, 2, 2, 2, 2);
    default: return rotates(columns) ? all : LANES(all, 3, 3, 3, 3);
  }
}

INLINE Floats column_totals(Floats totals[][MOST_VECTORS], int columns, int column, int v) {
  Floats own = totals[column][v];
  if (rotates(columns))
    UNROLLED for (int i = 0; i < 4; i++) own[i] = totals[(column + 3 - i) % 4][v][i];
  return own;
}

INLINE bool is_shared(const Format *f, Dot dot, int v) {
  return multiplies_shared(f, dot) && v % PANEL_VECTORS;
}

INLINE int start_word(const Format *f, Dot dot, int v) {
  bool differs = is_shared(f, dot, v) && shared_centre(f, dot) != own_centre(f, dot);
  return differs ? WORD_SHARED : WORD_START;
}

// The weights as they meet word `part` of an input step.
INLINE v128_t operand(const Format *f, Dot dot, Span block, unsigned step, int part) {
  bool whole = is_shared(f, dot, block.half);
  v128_t quants = whole ? shared_bytes(block, step) : f->quants(block, step);
  if (is_widened(f, dot)) return part ? wasm_u16x8_shr(quants, 8) : quants & WORDS(0x00FF00FF);
  return lowering(dot) && (whole || f->is_wide) ? quants ^ BYTES(128) : quants;
}

INLINE v128_t add_products(const Format *f, Dot dot, v128_t input, v128_t weights, v128_t sums) {
#ifdef __wasm_relaxed_simd__
  if (dot != PAIRS) return dot_quads(input, weights, sums);
  if (has_short_sums(f, dot)) return wasm_i16x8_add(sums, dot_pairs(input, weights));
#else
  if (has_short_sums(f, dot)) return wasm_i16x8_add(sums, wasm_i16x8_mul(input, weights));
#endif
  return sums + wasm_i32x4_dot_i16x8(input, weights);
}

INLINE void add_group(const Format *f, Dot dot, int columns, Floats totals[][MOST_VECTORS],
                      const Reader *r, int half, const uint32_t *input) {
  v128_t sums[MOST_COLUMNS][MOST_VECTORS] = {};
  if (own_centre(f, dot) || has_biased_sums(f, dot))
    EACH_COLUMN(c) EACH_VECTOR(v) sums[c][v] = input_word(input, columns, start_word(f, dot, v), c);
  UNROLLED for (int turn = 0; turn < f->group / 4; turn++) {
    unsigned step = 4 * half + step_in_turn(f->group, turn);
    v128_t weights[2][MOST_VECTORS];
    UNROLLED for (int part = 0; part < step_words(f, dot); part++)
      EACH_VECTOR(v) weights[part][v] = operand(f, dot, span_of(r->block, v), step, part);
    UNROLLED for (int part = 0; part < step_words(f, dot); part++) {
      EACH_VECTOR(v) weights[part][v] = computed_here(weights[part][v]);
      EACH_COLUMN(c) {
        int word = WORD_QUANTS + turn * step_words(f, dot) + part;
        v128_t own = computed_here(input_word(input, columns, word, c));
        EACH_VECTOR(v)
          sums[c][v] = computed_here(add_products(f, dot, own, weights[part][v], sums[c][v]));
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
    if (is_shared(f, dot, v)) own = (Floats)sums[c][v - 1];  // which has the same bias
    totals[c][v] = has_biased_sums(f, dot) ? add_in_order((Floats)sum - own, scale, total)
                                           : add_in_order(to_floats(sum), scale * own, total);
  }
}

// The compiler will not lift a constant out of a loop past `computed_here`, but it does reuse one
// that was needed before the loop.
INLINE void load_constants(const Format *f, Dot dot, Span span) {
  v128_t used = (v128_t)f->factors(span).scale;
  if (f->multiples) used ^= WORDS(1 << 24) ^ (v128_t)FLOATS(0x1p-24f);
  if (f->shares_bytes) used ^= (v128_t)(f->multiples ? FLOATS(0x1p-28f) : FLOATS(1.0f / 16));
  UNROLLED for (int step = 0; step < 8; step++) used ^= operand(f, dot, span, step, 0);
  if (lowering(dot)) used ^= BYTES(128);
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
  bool is_unpacked = f->factors == unpacked_scales;  // and so its scales are final
  Reader r = {PANEL_VECTORS * tile_panels(columns), multiplies_shared(f, dot) && !is_unpacked,
              {panels[0], panels[tile_panels(columns) - 1]}};
  load_constants(f, dot, (Span){panels[0]});
  EACH_GROUP(f, &r, depth, half)
    UNROLLED for (int t = 0; t < tiles; inputs[t++] += step)
      add_group(f, dot, columns, totals[t], &r, half, inputs[t]);
  UNROLLED for (int t = 0; t < tiles; t++)
    EACH_COLUMN(c) EACH_VECTOR(v) {
      int results = t + v / PANEL_VECTORS;
      out[(results * MOST_COLUMNS + c) * PANEL_VECTORS + v % PANEL_VECTORS] =
          column_totals(totals[t], columns, c, v);
    }
}

// Unpacks two panels side by side, into the format `to`. The second follows the first in `out`.
INLINE void unpack_panels(const Format *f, const Format *to, v128_t *out,
                          const uint8_t *const panels[], size_t depth) {
  Reader r = {MOST_VECTORS, to->shares_bytes, {panels[0], panels[1]}};
  v128_t *outs[2] = {out, out + panel_bytes(to, depth) / sizeof *out};
  load_constants(f, QUADS, (Span){panels[0]});
  EACH_GROUP(f, &r, depth, half) {
    EACH_OF(&r, v) {
      v128_t *own = outs[v / PANEL_VECTORS] + v % PANEL_VECTORS;
      Scales scales = group_scales(f, &r, v);
      Span block = span_of(r.block, v);
      own[0] = (v128_t)scales.scale;
      if (f->has_offset) own[PANEL_VECTORS] = (v128_t)scales.offset;
      UNROLLED for (int i = 0; i < (to->bytes - UNPACKED_HEADER) / 4; i++)
        own[(UNPACKED_HEADER / 4 + i) * PANEL_VECTORS] =
            to->shares_bytes ? word(block, 4 * i) : f->quants(block, 4 * half + i);
    }
    UNROLLED for (int i = 0; i < 2; i++) outs[i] += panel_bytes(to, f->group) / sizeof *out;
  }
}
