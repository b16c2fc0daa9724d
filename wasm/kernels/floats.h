// The f32 tile, which serves F16, BF16 and F32 weights and both halves of attention.
#pragma once

#include "product.h"

// Four values from each of four rows.
typedef Floats Square[4];

INLINE bool is_float(Type type) { return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16; }

// Converts four rows to depth / 4 squares.
void unpack_squares(Type type, Square *squares, const uint8_t *rows[4], size_t depth);

// The shape of a tile of eight sums: 2 vectors by 4 rows, or 1 vector by 8 rows.
INLINE int tile_rows(int vectors) { return 8 / vectors; }

// sums[row * vectors + v] += sum over k of  matrix(row, k) * lanes[k * vectors + v].
// The matrix is made of squares: `next_rows` and `next_depth` step to the next one in each
// direction. If `transposed`, its rows are the squares' columns.
INLINE void multiply_squares(Floats sums[8], int vectors, const Square *squares, size_t next_rows,
                             size_t next_depth, bool transposed, const Floats *lanes, size_t depth) {
  ROLLED for (size_t left = depth / 4; left; left--, squares += next_depth, lanes += 4 * vectors)
    UNROLLED for (int k = 0; k < 4; k++) {
      Floats input[2];
      UNROLLED for (int v = 0; v < vectors; v++) input[v] = (Floats)load_in_order(&lanes[k * vectors + v]);
      UNROLLED for (int row = 0; row < tile_rows(vectors); row++) {
        const float *square = (const float *)squares[row / 4 * next_rows];
        Floats value = (Floats)splat_in_order(square + (transposed ? 4 * k + row % 4 : row % 4 * 4 + k));
        UNROLLED for (int v = 0; v < vectors; v++) {
          Floats *sum = &sums[row * vectors + v];
          *sum = (Floats)computed_here((v128_t)multiply_add(value, input[v], *sum));
        }
      }
    }
}

// Interleaves 4 * vectors columns, so that a vector holds one value from each of four.
INLINE void interleave(Floats *lanes, int vectors, const float *columns[], size_t depth, float scale) {
  for (size_t k = 0; k < depth; k += 4)
    UNROLLED for (int v = 0; v < vectors; v++) {
      v128_t values[4];
      UNROLLED for (int c = 0; c < 4; c++) values[c] = wasm_v128_load(columns[4 * v + c] + k);
      transpose(values);
      UNROLLED for (int i = 0; i < 4; i++) lanes[(k + i) * vectors + v] = (Floats)values[i] * scale;
    }
}
