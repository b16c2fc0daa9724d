// Matrix products with F16, BF16 and F32 weights. The input stays f32.
#include "floats.h"

INLINE Floats load_four(Type type, const uint8_t *row, size_t k) {
  if (type == TYPE_F32) return *(const Floats *)(row + 4 * k);
  v128_t upper = wasm_i32x4_shl(wasm_u32x4_load16x4(row + 2 * k), 16);
  return type == TYPE_BF16 ? (Floats)upper : from_upper_halves(upper);
}

INLINE void unpack(Type type, Square *squares, const uint8_t *rows[4], size_t depth) {
  const uint8_t *row[4] = {rows[0], rows[1], rows[2], rows[3]};
  ROLLED for (size_t k = 0; k < depth; k += 4, squares++)
    UNROLLED for (int r = 0; r < 4; r++) (*squares)[r] = load_four(type, row[r], k);
}

void unpack_squares(Type type, Square *squares, const uint8_t *rows[4], size_t depth) {
  if (type == TYPE_F16) unpack(TYPE_F16, squares, rows, depth);
  else if (type == TYPE_BF16) unpack(TYPE_BF16, squares, rows, depth);
  else unpack(TYPE_F32, squares, rows, depth);
}

INLINE void stream_rows(Type type, float *out, const uint8_t *row, size_t stride, size_t rows,
                        const Floats *column, size_t depth) {
  for (size_t r = 0; r < rows; r++, row += stride) {
    Floats sums[4] = {};
    size_t k = 0;
    ROLLED for (; k + 16 <= depth; k += 16)
      UNROLLED for (int i = 0; i < 4; i++)
        sums[i] = multiply_add(load_four(type, row, k + 4 * i), column[k / 4 + i], sums[i]);
    ROLLED for (; k < depth; k += 4)
      sums[0] = multiply_add(load_four(type, row, k), column[k / 4], sums[0]);
    out[r] = sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
  }
}

static void copy_column(void *prepared, const float *column, size_t depth) {
  __builtin_memcpy(prepared, column, depth * sizeof(float));
}

void interleave(Lanes *lanes, const float *columns[TILE_COLUMNS], size_t depth, float scale) {
  ROLLED for (size_t k = 0; k < depth; k += 4)
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
      v128_t values[4];
      UNROLLED for (int c = 0; c < 4; c++) values[c] = wasm_v128_load(columns[4 * v + c] + k);
      transpose(values);
      UNROLLED for (int i = 0; i < 4; i++) lanes[k + i][v] = (Floats)values[i] * scale;
    }
}

static void prepare_columns(void *prepared, const float *columns[], size_t depth) {
  interleave(prepared, columns, depth, 1);
}

void multiply_float_tile(Tile out, const void *squares, const void *lanes, size_t depth) {
  Tile sums = {};
  multiply_squares(sums, squares, 1, false, lanes, depth);
  EACH_SUM (r, v) out[r][v] = sums[r][v];
}

#define DEFINE_METHOD(name)                                                             \
  static void name##_stream(float *out, const uint8_t *row, size_t stride, size_t rows, \
                            const void *prepared, size_t depth) {                       \
    stream_rows(TYPE_##name, out, row, stride, rows, prepared, depth);                  \
  }                                                                                     \
  static void name##_unpack(void *unpacked, const uint8_t *rows[], size_t depth) {      \
    unpack_squares(TYPE_##name, unpacked, rows, depth);                                 \
  }                                                                                     \
  static const Method name = {copy_column,   name##_stream,       prepare_columns,      \
                              name##_unpack, multiply_float_tile, 32 * sizeof(float)};

DEFINE_METHOD(F32)
DEFINE_METHOD(F16)
DEFINE_METHOD(BF16)

const Method *float_method(Type type, size_t depth) {
  if (!is_float(type) || depth % 4) return NULL;
  return type == TYPE_F32 ? &F32 : type == TYPE_F16 ? &F16 : &BF16;
}
