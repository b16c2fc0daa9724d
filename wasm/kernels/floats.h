// The f32 tile, which serves F16, BF16 and F32 weights and both halves of attention.
#pragma once

#include "product.h"

// Four values from each of four rows.
typedef Floats Square[4];

INLINE bool is_float(Type type) {
  return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16;
}

// Converts four rows to depth / 4 squares.
void unpack_squares(Type type, Square *squares, const uint8_t *rows[4], size_t depth);

// tile[row] += sum over k of  matrix(row, k) * lanes[k].
// The matrix is a line of squares, `stride` apart. If `transposed`, its rows are their columns.
INLINE void multiply_squares(Tile tile, const Square *squares, size_t stride, bool transposed,
                             const Lanes *lanes, size_t depth) {
  ROLLED for (size_t left = depth / 4; left; left--, squares += stride, lanes += 4)
    UNROLLED for (int k = 0; k < 4; k++) {
      Lanes input;
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
        input[v] = (Floats)load_in_order(&lanes[k][v]);
      UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        const float *square = (const float *)squares;
        Floats value = (Floats)splat_in_order(square + (transposed ? 4 * k + row : 4 * row + k));
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
          tile[row][v] = add_in_order(value, input[v], tile[row][v]);
      }
    }
}

// Interleaves a tile's columns, so that each has a lane.
void interleave(Lanes *lanes, const float *columns[TILE_COLUMNS], size_t depth, float scale);

// out = rows * columns, for unpacked rows and interleaved columns.
void multiply_float_tile(Tile out, const void *squares, const void *lanes, size_t depth);
