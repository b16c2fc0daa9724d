// Compiles the one tiling scheme for each quantised type, and chooses the dot product.
#include "quantized.h"

#include "k_formats.h"
#include "panel_writer.h"
#include "quantized_tile.h"

// Every type, with the forms that it is unpacked to for pairs and for quads.
#define EACH_TYPE(X)                  \
  X(Q4_0, CENTRED_32, CENTRED_SHARED) \
  X(Q5_0, CENTRED_32, CENTRED_32)     \
  X(MXFP4, CENTRED_32, CENTRED_32)    \
  X(Q4_1, OFFSET_32, OFFSET_SHARED)   \
  X(Q4_K, OFFSET_32, OFFSET_SHARED)   \
  X(Q5_1, BOTH_32, BOTH_32)           \
  X(Q5_K, BOTH_32, BOTH_32)           \
  X(Q2_K, OFFSET_16, OFFSET_16)       \
  X(Q3_K, CENTRED_16, CENTRED_16)     \
  X(Q6_K, CENTRED_16, CENTRED_16)     \
  X(Q8_0, WIDE_32, WIDE_32)           \
  X(IQ4_NL, WIDE_32, WIDE_32)         \
  X(IQ4_XS, WIDE_32, WIDE_32)

#ifdef __wasm_relaxed_simd__
#define EACH_QUADS(X, ...) X(QUADS, __VA_ARGS__) X(SIGNED_QUADS, __VA_ARGS__)
#else
#define EACH_QUADS(X, ...)
#endif
#define EACH_DOT(X, ...) X(PAIRS, __VA_ARGS__) EACH_QUADS(X, __VA_ARGS__)

#define DEFINE_TILE(dot, format, columns)                                                          \
  [[maybe_unused]] static void format##_##dot##_##columns(                                         \
      PanelResults *out, const uint8_t *const panels[], const uint32_t *input, size_t depth) {     \
    multiply_tile(&format, dot, columns, (Floats *)out, panels, input, depth);                     \
  }

// Without an offset, a kernel needs to know only that there is a centre: its value is in the input.
#define DEFINE_UNPACKED(name, size, bits, ...)                                                     \
  static const Format name = {size, UNPACKED_HEADER + size * bits / 8, UNPACKED_HEADER,            \
                              bits == 4 ? shared_nibbles : whole_bytes, unpacked_scales,           \
                              .group = size, .shares_bytes = bits == 4, __VA_ARGS__};              \
  EACH_DOT(DEFINE_TILE, name, 4)

DEFINE_UNPACKED(CENTRED_32, 32, 8, .centre = 1)
DEFINE_UNPACKED(CENTRED_16, 16, 8, .centre = 1)
DEFINE_UNPACKED(CENTRED_SHARED, 32, 4, .centre = 8)
DEFINE_UNPACKED(OFFSET_32, 32, 8, .has_offset = true)
DEFINE_UNPACKED(OFFSET_16, 16, 8, .has_offset = true)
DEFINE_UNPACKED(OFFSET_SHARED, 32, 4, .has_offset = true)
DEFINE_UNPACKED(BOTH_32, 32, 8, .centre = 16, .has_offset = true)
DEFINE_UNPACKED(WIDE_32, 32, 8, .centre = 128, .is_wide = true)

#define DEFINE_KERNELS(dot, format, unpacked)                                                      \
  DEFINE_TILE(dot, format, 1)                                                                      \
  DEFINE_TILE(dot, format, 2)                                                                      \
  DEFINE_TILE(dot, format, 4)                                                                      \
  DEFINE_TILE(dot, format, 8)                                                                      \
  static void format##_##dot##_unpack(void *out, const uint8_t *const panels[], size_t depth) {    \
    unpack_panels(&format, &unpacked, out, panels, depth);                                         \
  }                                                                                                \
  static const Quantized format##_##dot = {                                                        \
      &format, &unpacked, dot, format##_interleave, format##_##dot##_unpack, format##_##dot##_1,   \
      format##_##dot##_2, format##_##dot##_4, format##_##dot##_8, unpacked##_##dot##_4};

#define DEFINE_TYPE(format, for_pairs, for_quads)                                                  \
  static void format##_interleave(uint8_t *panel, const uint8_t *row, size_t stride, size_t count, \
                                  size_t depth) {                                                  \
    interleave_panel(&format, panel, row, stride, count, depth);                                   \
  }                                                                                                \
  DEFINE_KERNELS(PAIRS, format, for_pairs)                                                         \
  EACH_QUADS(DEFINE_KERNELS, format, for_quads)

EACH_TYPE(DEFINE_TYPE)

// Bytes below 128 read the same with either sign, and the compiler drops what is never chosen.
INLINE Dot dot_for(const Format *f, Dot dot) {
  return dot == SIGNED_QUADS && !f->is_wide && !f->shares_bytes ? QUADS : dot;
}

#define CHOOSE(own, format) \
  if (type == TYPE_##format && dot_for(&format, dot) == own) return &format##_##own;
#define CHOOSE_DOT(format, ...) EACH_DOT(CHOOSE, format)

const Quantized *kernels_with(Type type, Dot dot) {
  EACH_TYPE(CHOOSE_DOT)
  return NULL;
}

static Dot chosen_dot = PAIRS;

const Quantized *quantized_kernels(Type type) { return kernels_with(type, chosen_dot); }

// Relaxed SIMD lets a browser read the weights' bytes as signed or as unsigned, and saturate pairs
// of products, but it must always do the same. Those that saturate also need three instructions.
// Returns whether quads were chosen. The tests pass `prefer_16_bit` to reach PAIRS anywhere.
EXPORT(choose_dot) bool choose_dot([[maybe_unused]] bool prefer_16_bit) {
#ifdef __wasm_relaxed_simd__
  int32_t sum = dot_quads(BYTES(127), BYTES(255), WORDS(0))[0];
  chosen_dot = sum == 4 * 127 * 255 ? QUADS : sum == 4 * 127 * -1 ? SIGNED_QUADS : PAIRS;
  if (prefer_16_bit) chosen_dot = PAIRS;
#endif
  return chosen_dot != PAIRS;
}
