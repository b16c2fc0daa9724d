// Matrix products with F16, BF16 and F32 weights. The input stays f32.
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

static void split_column(void *prepared, const float *column, size_t depth) {
  for (size_t i = 0; i < depth / 8; i++) ((Eight *)prepared)[i] = load_eight(TYPE_F32, column, i);
}

// Four rows at a time, so that no addition waits for the one before.
INLINE void stream_rows(Type type, float *out, const uint8_t *weights, size_t stride, size_t rows,
                        const Eight *column, size_t depth) {
  size_t length = divide_up(rows, 4);
  ROLLED for (size_t r = 0; r < length; r++) {
    size_t row[4];
    UNROLLED for (int s = 0; s < 4; s++) row[s] = smaller(r + s * length, rows - 1);
    Floats sums[4] = {};
    ROLLED for (size_t i = 0; i < depth / 8; i++) {
      Eight input = column[i];
      UNROLLED for (int s = 0; s < 4; s++) {
        Eight values = load_eight(type, weights + row[s] * stride, i);
        sums[s] =
            add_in_order(values.odd, input.odd, multiply_add(values.even, input.even, sums[s]));
      }
    }
    UNROLLED for (int s = 0; s < 4; s++) out[row[s]] = sum_lanes(sums[s]);
  }
}

#define DEFINE_METHOD(name)                                                             \
  static void name##_stream(float *out, const uint8_t *row, size_t stride, size_t rows, \
                            const void *prepared, size_t depth) {                       \
    stream_rows(TYPE_##name, out, row, stride, rows, prepared, depth);                  \
  }                                                                                     \
  static void name##_unpack(void *unpacked, const uint8_t *rows[], size_t depth) {      \
    interleave(TYPE_##name, unpacked, 1, rows, depth);                                  \
  }                                                                                     \
  static const Method name = {split_column,  name##_stream,       interleave_columns,   \
                              name##_unpack, multiply_float_tile, 32 * sizeof(float)};

DEFINE_METHOD(F32)
DEFINE_METHOD(F16)
DEFINE_METHOD(BF16)

const Method *float_method(Type type, size_t depth) {
  if (!is_float(type) || depth % 8) return NULL;
  return type == TYPE_F32 ? &F32 : type == TYPE_F16 ? &F16 : &BF16;
}
