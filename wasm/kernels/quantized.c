// Compiles the one tiling scheme for each quantised type.
#include "quantized_decode.h"
#include "quantized_prefill.h"

static bool prefer_16_bit;  // for signed weights in prefill; see Arithmetic

#define DEFINE_LAYOUT(name, arithmetic, group)                                                 \
  static const Layout name = {arithmetic, group};                                              \
  enum { name##_BYTES = (arithmetic == UNSIGNED_WEIGHTS ? 32 : 64) + 8 * BLOCK / group };      \
  static void name##_prepare(void *prepared, const float *columns[], size_t depth) {           \
    prepare_columns(name, prepared, columns, depth);                                           \
  }                                                                                            \
  static void name##_multiply(Tile out, const void *rows, const void *columns, size_t depth) { \
    multiply_tile(name, out, rows, columns, depth);                                            \
  }

DEFINE_LAYOUT(BY_32, UNSIGNED_WEIGHTS, 32)
DEFINE_LAYOUT(BY_16, UNSIGNED_WEIGHTS, 16)
DEFINE_LAYOUT(SPLIT, SPLIT_INPUT, 32)
DEFINE_LAYOUT(WIDENED, SIXTEEN_BIT, 32)

#define DEFINE_DECODE(format)                                                             \
  static void format##_prepare(void *prepared, const float *column, size_t depth) {       \
    prepare_column(&format, prepared, column, depth);                                     \
  }                                                                                       \
  static void format##_stream(float *out, const uint8_t *row, size_t stride, size_t rows, \
                              const void *prepared, size_t depth) {                       \
    stream_rows(&format, out, row, stride, rows, prepared, depth);                        \
  }

#define DEFINE_METHOD(format, layout)                                                      \
  static void format##_##layout##_unpack(void *out, const uint8_t *rows[], size_t depth) { \
    unpack_rows(&format, layout, out, rows, depth);                                        \
  }                                                                                        \
  static const Method format##_##layout = {format##_prepare,  format##_stream,             \
                                           layout##_prepare,  format##_##layout##_unpack,  \
                                           layout##_multiply, layout##_BYTES};

// Every type: UNSIGNED(format, layout) or SIGNED(format).
#define EACH_TYPE(UNSIGNED, SIGNED) \
  UNSIGNED(Q4_0, BY_32)             \
  UNSIGNED(Q4_1, BY_32)             \
  UNSIGNED(Q5_0, BY_32)             \
  UNSIGNED(Q5_1, BY_32)             \
  UNSIGNED(Q4_K, BY_32)             \
  UNSIGNED(Q5_K, BY_32)             \
  UNSIGNED(Q2_K, BY_16)             \
  UNSIGNED(Q3_K, BY_16)             \
  UNSIGNED(Q6_K, BY_16)             \
  SIGNED(Q8_0)                      \
  SIGNED(IQ4_NL)                    \
  SIGNED(IQ4_XS)

#define DEFINE_UNSIGNED(format, layout) DEFINE_DECODE(format) DEFINE_METHOD(format, layout)
#define DEFINE_SIGNED(format) DEFINE_UNSIGNED(format, SPLIT) DEFINE_METHOD(format, WIDENED)
EACH_TYPE(DEFINE_UNSIGNED, DEFINE_SIGNED)

#define CHOOSE_UNSIGNED(format, layout) \
  if (type == TYPE_##format) return &format##_##layout;
#define CHOOSE_SIGNED(format) \
  if (type == TYPE_##format) return prefer_16_bit ? &format##_WIDENED : &format##_SPLIT;

const Method *quantized_method(Type type, size_t depth) {
  if (depth < SHORTEST_ROW) return NULL;
  EACH_TYPE(CHOOSE_UNSIGNED, CHOOSE_SIGNED)
  return NULL;
}

EXPORT(set_prefer_16_bit) void set_prefer_16_bit(bool prefer) { prefer_16_bit = prefer; }

// x86 wraps a swizzle's index where ARM gives zero. This only chooses between two exact methods:
// ARM has a fast byte dot product and a slow 16-bit one, and x86 without VNNI the reverse.
EXPORT(is_x86) bool is_x86(void) {
  return wasm_v128_any_true(wasm_i8x16_relaxed_swizzle(BYTES(1), BYTES(16)));
}
