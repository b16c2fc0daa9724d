// Quantised rows times many columns.
//
// Both sides are laid out a group at a time, as steps of four bytes. One step multiplies four
// bytes of a row, repeated in every lane, with four bytes of each of four columns. A lane thus
// collects one output, and scales apply once a group with no sum across lanes.
#pragma once

#include "product.h"
#include "quantized.h"

typedef struct {
  Floats scale[TILE_VECTORS], sum[TILE_VECTORS];
  v128_t steps[][TILE_VECTORS];
} ColumnGroup;

typedef struct {
  float scale[TILE_ROWS], offset[TILE_ROWS];
  uint32_t steps[];  // [TILE_ROWS][row_steps]
} RowGroup;

typedef struct {
  Arithmetic arithmetic;
  int group;
  bool short_sums;  // add in 16 bits, which hold a group's products of 4-bit quants
} Layout;

INLINE int column_steps(Layout l) { return l.group / (l.arithmetic == UNSIGNED_WEIGHTS ? 4 : 2); }
INLINE int row_steps(Layout l) { return l.group / (l.arithmetic == SIXTEEN_BIT ? 2 : 4); }

INLINE ColumnGroup *column_group(Layout l, const void *prepared, size_t index) {
  return (ColumnGroup *)((uint8_t *)prepared + index * TILE_COLUMNS * (8 + 4 * column_steps(l)));
}

INLINE RowGroup *row_group(Layout l, const void *unpacked, size_t index) {
  return (RowGroup *)((uint8_t *)unpacked + index * TILE_ROWS * (8 + 4 * row_steps(l)));
}

INLINE void prepare_columns(Layout l, void *prepared, const float *columns[], size_t depth) {
  int groups = BLOCK / l.group, parts = column_steps(l) / 4;
  ROLLED for (int v = 0; v < TILE_VECTORS; v++)
    ROLLED for (size_t b = 0; b < depth / BLOCK; b++) {
      InputBlock blocks[4];
      ROLLED for (int c = 0; c < 4; c++)
        blocks[c] = quantize(columns[4 * v + c] + b * BLOCK, l.arithmetic);
      UNROLLED for (int g = 0; g < groups; g++) {
        ColumnGroup *out = column_group(l, prepared, b * groups + g);
        UNROLLED for (int c = 0; c < 4; c++) {
          ((float *)&out->scale[v])[c] = blocks[c].scale;
          ((float *)&out->sum[v])[c] = group_sum(&blocks[c], l.group, g);
        }
        UNROLLED for (int part = 0; part < parts; part++) {
          v128_t steps[4];
          UNROLLED for (int c = 0; c < 4; c++) steps[c] = blocks[c].parts[g * parts + part];
          transpose(steps);
          UNROLLED for (int s = 0; s < 4; s++) out->steps[4 * part + s][v] = steps[s];
        }
      }
    }
}

INLINE void unpack_span(const Format *f, Layout l, void *unpacked, int row, const uint8_t *span) {
  int groups = BLOCK / l.group, parts = row_steps(l) / 4;
  UNROLLED for (int b = 0; b < f->span_blocks; b++) {
    Quants quants = f->quants(span, b);
    v128_t steps[4] = {quants.half[0], quants.half[1]};
    if (l.arithmetic == SIXTEEN_BIT) widen(steps, quants);
    UNROLLED for (int g = 0; g < groups; g++)
      UNROLLED for (int part = 0; part < parts; part++)
        wasm_v128_store(
            row_group(l, unpacked, b * groups + g)->steps + row * row_steps(l) + 4 * part,
            steps[g * parts + part]);
  }
  UNROLLED for (int q = 0; q < f->span_blocks * groups / 4; q++) {
    Scales scales = f->scales(span, q);
    UNROLLED for (int g = 0; g < 4; g++) {
      RowGroup *out = row_group(l, unpacked, 4 * q + g);
      out->scale[row] = scales.scale[g];
      out->offset[row] = -scales.offset[g];
    }
  }
}

INLINE void unpack_rows(const Format *f, Layout l, void *unpacked, const uint8_t *rows[],
                        size_t depth) {
  ROLLED for (size_t span = 0; span < span_count(f, depth); span++) {
    RowGroup *out = row_group(l, unpacked, first_block(f, span, depth) * (BLOCK / l.group));
    ROLLED for (int row = 0; row < TILE_ROWS; row++)
      unpack_span(f, l, out, row, rows[row] + span_offset(f, span, depth));
  }
}

INLINE v128_t step(Layout l, v128_t weights, v128_t input, v128_t sums) {
  switch (l.arithmetic) {
    case UNSIGNED_WEIGHTS:
      if (l.short_sums) return wasm_i16x8_add(sums, dot_pairs(input, below(weights, 16)));
      return dot_add(input, weights, sums);
    case SPLIT_INPUT: return dot_add(weights, input, sums);
    case SIXTEEN_BIT: return sums + wasm_i32x4_dot_i16x8(weights, input);
  }
}

// The float sums stay in memory: the integer sums need the registers.
INLINE void multiply_tile(Layout l, Tile out, const void *unpacked, const void *prepared,
                          size_t depth) {
  Tile parts[PARTIAL_SUMS];
  UNROLLED for (int part = 0; part < PARTIAL_SUMS; part++)
    EACH_SUM(r, v) parts[part][r][v] = splat(0);
  const RowGroup *rows = unpacked;
  const ColumnGroup *columns = prepared;
  size_t groups = depth / l.group, whole = groups - groups % PARTIAL_SUMS;
  ROLLED for (size_t g = 0; g < groups; g++) {
    // In decode, groups left over at the end of a row have the last lanes of an overlapping span.
    Lanes *part = parts[(g < whole ? g : g - groups) % PARTIAL_SUMS];
    v128_t sums[TILE_ROWS][TILE_VECTORS] = {};
    UNROLLED for (int s = 0; s < column_steps(l); s++) {
      // Half way through a split input, the negative part is done.
      if (s == row_steps(l))
        EACH_SUM(r, v) sums[r][v] = -sums[r][v];
      v128_t input[TILE_VECTORS];
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
        input[v] = load_in_order(&columns->steps[s][v]);
      UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        v128_t weights = splat_in_order(&rows->steps[r * row_steps(l) + s % row_steps(l)]);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
          sums[r][v] = computed_here(step(l, weights, input[v], sums[r][v]));
      }
    }
    if (l.short_sums)
      EACH_SUM(r, v) sums[r][v] = wasm_i32x4_extadd_pairwise_i16x8(sums[r][v]);
    Floats scale[TILE_VECTORS], sum[TILE_VECTORS];
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
      scale[v] = columns->scale[v], sum[v] = columns->sum[v];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
      Floats row_scale = splat(rows->scale[r]), row_offset = splat(rows->offset[r]);
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
        Floats total = multiply_add(to_floats(sums[r][v]), row_scale * scale[v], part[r][v]);
        if (l.arithmetic == UNSIGNED_WEIGHTS) total = multiply_add(row_offset, sum[v], total);
        part[r][v] = total;
      }
    }
    rows = row_group(l, rows, 1);
    columns = column_group(l, columns, 1);
  }
  sum_tiles(out, parts);
}
