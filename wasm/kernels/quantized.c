// Compiles the one tiling scheme for each quantised type.
#include "quantized_decode.h"
#include "quantized_prefill.h"

// The byte dot product is one instruction on ARM and with VNNI, and three on other x86 processors,
// where prefill does better with 16-bit instructions. Either way gives the same bits.
static bool prefer_16_bit;

#define DEFINE_LAYOUT(name, arithmetic, group, short_sums)                                     \
  static const Layout name = {arithmetic, group, short_sums};                                  \
  enum { name##_BYTES = (arithmetic == UNSIGNED_WEIGHTS ? 32 : 64) + 8 * BLOCK / group };      \
  static void name##_prepare(void *prepared, const float *columns[], size_t depth) {           \
    prepare_columns(name, prepared, columns, depth);                                           \
  }                                                                                            \
  static void name##_multiply(Tile out, const void *rows, const void *columns, size_t depth) { \
    multiply_tile(name, out, rows, columns, depth);                                            \
  }

DEFINE_LAYOUT(BY_32, UNSIGNED_WEIGHTS, 32, false)
DEFINE_LAYOUT(SHORT, UNSIGNED_WEIGHTS, 32, true)
DEFINE_LAYOUT(BY_16, UNSIGNED_WEIGHTS, 16, false)
DEFINE_LAYOUT(SPLIT, SPLIT_INPUT, 32, false)
DEFINE_LAYOUT(WIDENED, SIXTEEN_BIT, 32, false)

#define DEFINE_DECODE(format)                                                             \
  static void format##_prepare(void *prepared, const float *column, size_t depth) {       \
    prepare_column(&format, prepared, column, depth);                                     \
  }                                                                                       \
  static void format##_stream(float *out, const uint8_t *row, size_t stride, size_t rows, \
                              const void *prepared, size_t depth) {                       \
    stream_rows(&format, out, row, stride, rows, prepared, depth);                        \
  }

#define DEFINE_METHOD(format, name, layout)                                              \
  static void format##_##name##_unpack(void *out, const uint8_t *rows[], size_t depth) { \
    unpack_rows(&format, layout, out, rows, depth);                                      \
  }                                                                                      \
  static const Method format##_##name = {format##_prepare,  format##_stream,             \
                                         layout##_prepare,  format##_##name##_unpack,    \
                                         layout##_multiply, layout##_BYTES};

// Every type, with its usual layout and the one for `prefer_16_bit`.
#define EACH_TYPE(X)        \
  X(Q4_0, BY_32, SHORT)     \
  X(Q4_1, BY_32, SHORT)     \
  X(Q4_K, BY_32, SHORT)     \
  X(Q5_0, BY_32, BY_32)     \
  X(Q5_1, BY_32, BY_32)     \
  X(Q5_K, BY_32, BY_32)     \
  X(Q2_K, BY_16, BY_16)     \
  X(Q3_K, BY_16, BY_16)     \
  X(Q6_K, BY_16, BY_16)     \
  X(Q8_0, SPLIT, WIDENED)   \
  X(IQ4_NL, SPLIT, WIDENED) \
  X(IQ4_XS, SPLIT, WIDENED)

#define DEFINE_TYPE(format, usual, sixteen_bit) \
  DEFINE_DECODE(format)                         \
  DEFINE_METHOD(format, USUAL, usual)           \
  DEFINE_METHOD(format, 16_BIT, sixteen_bit)

EACH_TYPE(DEFINE_TYPE)

#define CHOOSE(format, ...) \
  if (type == TYPE_##format) return prefer_16_bit ? &format##_16_BIT : &format##_USUAL;

const Method *quantized_method(Type type, size_t depth) {
  if (depth < SHORTEST_ROW) return NULL;
  EACH_TYPE(CHOOSE)
  return NULL;
}

EXPORT(set_prefer_16_bit) void set_prefer_16_bit(bool prefer) { prefer_16_bit = prefer; }

// The three-instruction form gives itself away by saturating on an operand out of range.
EXPORT(has_slow_dot) bool has_slow_dot(void) {
  v128_t sums = wasm_i32x4_relaxed_dot_i8x16_i7x16_add(BYTES(127), BYTES(255), WORDS(0));
  return sums[0] == 2 * INT16_MAX;
}
