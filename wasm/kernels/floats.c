#include "floats.h"

INLINE void interleave_as(Type type, Floats *out, size_t stride, const uint8_t *rows[4],
                          size_t depth) {
  const uint8_t *row[4] = {rows[0], rows[1], rows[2], rows[3]};
  ROLLED for (size_t i = 0; i < depth / 8; i++, out += 2 * stride) {
    v128_t even[4], odd[4];
    UNROLLED for (int r = 0; r < 4; r++) {
      Eight values = load_eight(type, row[r], i);
      even[r] = (v128_t)values.even;
      odd[r] = (v128_t)values.odd;
    }
    transpose(even);
    transpose(odd);
    UNROLLED for (int part = 0; part < PARTIAL_SUMS; part++) {
      out[part * (depth / 4) * stride] = (Floats)even[part];
      out[part * (depth / 4) * stride + stride] = (Floats)odd[part];
    }
  }
}

void interleave(Type type, Floats *out, size_t stride, const uint8_t *rows[4], size_t depth) {
  if (type == TYPE_F16) interleave_as(TYPE_F16, out, stride, rows, depth);
  else if (type == TYPE_BF16) interleave_as(TYPE_BF16, out, stride, rows, depth);
  else interleave_as(TYPE_F32, out, stride, rows, depth);
}

void interleave_columns(void *lanes, const float *columns[TILE_COLUMNS], size_t depth) {
  for (int v = 0; v < TILE_VECTORS; v++)
    interleave(TYPE_F32, (Floats *)lanes + v, TILE_VECTORS, (const uint8_t **)columns + 4 * v,
               depth);
}

void multiply_float_tile(Tile out, const void *rows, const void *lanes, size_t depth) {
  Tile parts[PARTIAL_SUMS];
  size_t steps = depth / PARTIAL_SUMS;
  ROLLED for (int part = 0; part < PARTIAL_SUMS; part++) {
    Tile sums = {};
    add_steps(sums, (const Floats *)rows + part * steps, (const Lanes *)lanes + part * steps,
              steps);
    EACH_SUM(r, v) parts[part][r][v] = sums[r][v];
  }
  sum_tiles(out, parts);
}
