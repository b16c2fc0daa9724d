// The f32 tile, which serves F16, BF16 and F32 weights and both halves of attention.
//
// A dot product is four partial sums. Of every eight values, partial sum i takes value 2i and
// then value 2i + 1. Decode keeps the partial sums in lanes; the tile does one after the other.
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

// Of eight neighbouring values. Splitting f16 values this way takes no shuffle.
typedef struct {
  Floats even, odd;
} Eight;

INLINE bool is_float(Type type) {
  return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16;
}

INLINE Eight load_eight(Type type, const void *row, size_t eighth) {
  if (type == TYPE_F32) {
    Floats low = ((const Floats *)row)[2 * eighth], high = ((const Floats *)row)[2 * eighth + 1];
    return (Eight){__builtin_shufflevector(low, high, 0, 2, 4, 6),
                   __builtin_shufflevector(low, high, 1, 3, 5, 7)};
  }
  v128_t pairs = wasm_v128_load((const uint8_t *)row + 16 * eighth);
  v128_t even = wasm_i32x4_shl(pairs, 16);
  if (type == TYPE_BF16) return (Eight){(Floats)even, (Floats)(pairs & WORDS(0xFFFF0000))};
  return (Eight){from_upper_halves(even), from_upper_halves(pairs)};
}

// tile[r] += steps[i][r] * lanes[i], for each i in turn. `count` is even.
INLINE void add_steps(Tile tile, const Floats *steps, const Lanes *lanes, size_t count) {
  ROLLED for (size_t left = count / 2; left; left--, steps += 2, lanes += 2)
    UNROLLED for (int i = 0; i < 2; i++) {
      Lanes input;
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
        input[v] = (Floats)load_in_order(&lanes[i][v]);
      UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        Floats value = (Floats)splat_in_order((const float *)&steps[i] + r);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
          tile[r][v] = add_in_order(value, input[v], tile[r][v]);
      }
    }
}

// Gives each of four rows a lane, and puts their values in the order of the partial sums.
// The vectors are written `stride` apart.
void interleave(Type type, Floats *out, size_t stride, const uint8_t *rows[4], size_t depth);

// The same for a tile's columns, which become `depth` Lanes.
void interleave_columns(void *lanes, const float *columns[TILE_COLUMNS], size_t depth);

void multiply_float_tile(Tile out, const void *rows, const void *lanes, size_t depth);
