// Compiles the one tiling scheme for each quantised type, and chooses the dot product.
#include "quantized.h"

#include "k_formats.h"
#include "quantized_tile.h"

// Every type, with the form that it is unpacked to.
#define EACH_TYPE(X)        \
  X(Q4_0, CENTRED_32)       \
  X(Q5_0, CENTRED_32)       \
  X(MXFP4, CENTRED_32)      \
  X(Q4_1, OFFSET_32)        \
  X(Q4_K, OFFSET_32)        \
  X(Q5_1, BOTH_32)          \
  X(Q5_K, BOTH_32)          \
  X(Q2_K, OFFSET_16)        \
  X(Q3_K, CENTRED_16)       \
  X(Q6_K, CENTRED_16)       \
  X(Q8_0, SIGNED_32)        \
  X(IQ4_NL, SIGNED_32)      \
  X(IQ4_XS, SIGNED_32)

#ifdef __wasm_relaxed_simd__
#define EACH_DOT(X, ...) X(QUADS, __VA_ARGS__) X(PAIRS, __VA_ARGS__)
#else
#define EACH_DOT(X, ...) X(PAIRS, __VA_ARGS__)
#endif

#define DEFINE_TILE(dot, format, columns)                                                          \
  static void format##_##dot##_##columns(PanelResults *out, const uint8_t *const panels[],         \
                                         const uint32_t *input, size_t depth) {                    \
    multiply_tile(&format, dot, columns, (Floats *)out, panels, input, depth);                     \
  }

// Without an offset, a kernel needs to know only that there is a centre: its value is in the input.
#define DEFINE_UNPACKED(name, size, ...)                                                           \
  static const Format name = {size, UNPACKED_HEADER + size, UNPACKED_HEADER, whole_bytes,          \
                              unpacked_scales, .group = size, __VA_ARGS__};                        \
  EACH_DOT(DEFINE_TILE, name, 4)

DEFINE_UNPACKED(CENTRED_32, 32, .centre = 1)
DEFINE_UNPACKED(CENTRED_16, 16, .centre = 1)
DEFINE_UNPACKED(OFFSET_32, 32, .has_offset = true)
DEFINE_UNPACKED(OFFSET_16, 16, .has_offset = true)
DEFINE_UNPACKED(BOTH_32, 32, .centre = 16, .has_offset = true)
DEFINE_UNPACKED(SIGNED_32, 32, .is_signed = true)

#define LIST_KERNELS(dot, format, unpacked)                                       \
  [dot] = {&format, dot, format##_unpack, format##_##dot##_1, format##_##dot##_2, \
           format##_##dot##_4, format##_##dot##_8, unpacked##_##dot##_4},

#define DEFINE_TYPE(format, unpacked)                                                   \
  EACH_DOT(DEFINE_TILE, format, 1)                                                      \
  EACH_DOT(DEFINE_TILE, format, 2)                                                      \
  EACH_DOT(DEFINE_TILE, format, 4)                                                      \
  EACH_DOT(DEFINE_TILE, format, 8)                                                      \
  static void format##_unpack(void *out, const uint8_t *const panels[], size_t depth) { \
    unpack_panels(&format, out, panels, depth);                                         \
  }                                                                                     \
  static const Quantized format##_KERNELS[] = {EACH_DOT(LIST_KERNELS, format, unpacked)};

EACH_TYPE(DEFINE_TYPE)

static Dot chosen_dot = PAIRS;
uint8_t signed_quants_bias;

#define CHOOSE(format, unpacked)                                                                   \
  if (type == TYPE_##format) return &format##_KERNELS[chosen_dot];

const Quantized *quantized_kernels(Type type) {
  EACH_TYPE(CHOOSE)
  return NULL;
}

// Relaxed SIMD lets a browser read the weights' bytes as signed or as unsigned, and saturate pairs
// of products, but it must always do the same. Those that saturate also need three instructions.
// Returns whether QUADS was chosen. The tests pass `prefer_16_bit` to reach PAIRS anywhere.
EXPORT(choose_dot) bool choose_dot([[maybe_unused]] bool prefer_16_bit) {
#ifdef __wasm_relaxed_simd__
  int32_t sum = dot_quads(BYTES(127), BYTES(255), WORDS(0))[0];
  bool is_unsigned = sum == 4 * 127 * 255, is_signed = sum == 4 * 127 * -1;
  signed_quants_bias = is_unsigned ? 128 : 0;
  chosen_dot = (is_unsigned || is_signed) && !prefer_16_bit ? QUADS : PAIRS;
#endif
  return chosen_dot == QUADS;
}
