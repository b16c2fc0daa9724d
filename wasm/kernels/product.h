// One matrix product, and the steps that a family of weight types supplies for it.
#pragma once

#include "ggml.h"
#include "simd.h"

// Prefill works on tiles of 4 rows by 8 columns: eight vectors of sums, which with their operands
// fill the sixteen registers of x86. A vector's lanes are four columns.
enum { TILE_ROWS = 4, TILE_VECTORS = 2, TILE_COLUMNS = 4 * TILE_VECTORS };

typedef Floats Lanes[TILE_VECTORS];  // a value for each column
typedef Lanes Tile[TILE_ROWS];

#define EACH_SUM(r, v)                         \
  UNROLLED for (int r = 0; r < TILE_ROWS; r++) \
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++)

// A column's result must not depend on the batch that it came in, so decode and prefill do the same
// float operations in the same order. Both keep four partial sums: decode in the lanes of a vector,
// and prefill in four tiles. `sum_tiles` adds them in the order of `sum_lanes`.
enum { PARTIAL_SUMS = 4 };

INLINE void sum_tiles(Tile out, Tile parts[PARTIAL_SUMS]) {
  EACH_SUM(r, v) out[r][v] = (parts[0][r][v] + parts[2][r][v]) + (parts[1][r][v] + parts[3][r][v]);
}

// `depth` is the length of a weight row and of an input column.
typedef struct {
  // Decode: each row of weights is streamed past one prepared column.
  void (*prepare_column)(void *prepared, const float *column, size_t depth);
  void (*stream_rows)(float *out, const uint8_t *row, size_t stride, size_t rows,
                      const void *prepared, size_t depth);
  // Prefill: rows are unpacked once, then multiplied with many prepared tiles of columns.
  void (*prepare_columns)(void *prepared, const float *columns[TILE_COLUMNS], size_t depth);
  void (*unpack_rows)(void *unpacked, const uint8_t *rows[TILE_ROWS], size_t depth);
  void (*multiply_tile)(Tile out, const void *unpacked, const void *prepared, size_t depth);
  // What 32 values take up in a prepared tile's column or in an unpacked row.
  size_t block_bytes;
} Method;

// Each gives NULL for a type or a depth that it does not handle.
const Method *quantized_method(Type type, size_t depth);
const Method *float_method(Type type, size_t depth);

// Room for any method's prepared column, padding included.
INLINE size_t column_bytes(size_t depth) { return 4 * divide_up(depth, 256) * 256; }
