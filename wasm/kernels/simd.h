// Vector helpers. Every relaxed-SIMD instruction that a result depends on is wrapped here.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <wasm_simd128.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")

typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t larger(size_t a, size_t b) { return a > b ? a : b; }
INLINE size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

// The kernels are compiled twice: with relaxed SIMD, and without it for browsers that lack it.
#ifdef __wasm_relaxed_simd__
enum { IS_RELAXED = true };

// Relaxed SIMD leaves the result to the hardware when an operand is out of range. The tests build
// with STRICT_OPERANDS, which traps on such an operand instead.
INLINE v128_t below(v128_t bytes, uint8_t limit) {
#ifdef STRICT_OPERANDS
  if (wasm_v128_any_true(wasm_u8x16_ge(bytes, wasm_u8x16_splat(limit)))) __builtin_trap();
#else
  (void)limit;
#endif
  return bytes;
}

// Adds four products to each lane. What bytes over 127 in `other` mean depends on the processor;
// `choose_dot` in quantized.c finds out. The strict build reads them as ARM does, as negative.
INLINE v128_t dot_quads(v128_t signed_bytes, v128_t other, v128_t sums) {
#ifdef STRICT_OPERANDS
  v128_t even = wasm_i32x4_dot_i16x8(wasm_i16x8_shr(wasm_i16x8_shl(signed_bytes, 8), 8),
                                     wasm_i16x8_shr(wasm_i16x8_shl(other, 8), 8));
  return sums + even +
         wasm_i32x4_dot_i16x8(wasm_i16x8_shr(signed_bytes, 8), wasm_i16x8_shr(other, 8));
#else
  return wasm_i32x4_relaxed_dot_i8x16_i7x16_add(signed_bytes, other, sums);
#endif
}

// Two products in each 16-bit lane. The bytes of `seven_bit` must be 0..127.
INLINE v128_t dot_pairs(v128_t signed_bytes, v128_t seven_bit) {
  return wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_bytes, below(seven_bit, 128));
}

// An index is 0..15, or 128 for a zero.
INLINE v128_t pick_bytes(v128_t bytes, v128_t indices) {
  below(indices & wasm_u8x16_const_splat(127), 16);
  return wasm_i8x16_relaxed_swizzle(bytes, indices);
}

// Rounded once or twice, as the hardware prefers; no caller depends on which.
INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return (Floats)wasm_f32x4_relaxed_madd((v128_t)a, (v128_t)b, (v128_t)c);
}
#else
enum { IS_RELAXED = false };

INLINE v128_t pick_bytes(v128_t bytes, v128_t indices) {
  return wasm_i8x16_swizzle(bytes, indices);
}
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
#endif

// Hides a constant from the compiler, which would otherwise rebuild it at every use in a loop.
INLINE v128_t hoisted(v128_t constant) {
  __asm__("" : "+r"(constant));
  return constant;
}

#define BYTES(value) hoisted(wasm_u8x16_const_splat(value))
#define WORDS(value) hoisted(wasm_u32x4_const_splat(value))
#define FLOATS(value) ((Floats)hoisted(wasm_f32x4_const_splat(value)))

INLINE Floats splat(float value) { return (Floats){value, value, value, value}; }
INLINE Floats to_floats(v128_t integers) { return (Floats)wasm_f32x4_convert_i32x4(integers); }
INLINE Floats maximum(Floats a, Floats b) { return (Floats)wasm_f32x4_pmax((v128_t)a, (v128_t)b); }

INLINE float sum_lanes(Floats v) {
  v += __builtin_shufflevector(v, v, 2, 3, 0, 1);
  return v[0] + v[1];
}

INLINE float largest_lane(Floats v) {
  v = maximum(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
  return v[0] > v[1] ? v[0] : v[1];
}

INLINE void transpose(v128_t v[4]) {
  v128_t low01 = wasm_i32x4_shuffle(v[0], v[1], 0, 4, 1, 5);
  v128_t low23 = wasm_i32x4_shuffle(v[2], v[3], 0, 4, 1, 5);
  v128_t high01 = wasm_i32x4_shuffle(v[0], v[1], 2, 6, 3, 7);
  v128_t high23 = wasm_i32x4_shuffle(v[2], v[3], 2, 6, 3, 7);
  v[0] = wasm_i64x2_shuffle(low01, low23, 0, 2);
  v[1] = wasm_i64x2_shuffle(low01, low23, 1, 3);
  v[2] = wasm_i64x2_shuffle(high01, high23, 0, 2);
  v[3] = wasm_i64x2_shuffle(high01, high23, 1, 3);
}

// Moving an f16's bits into place gives an f32 that is too small by this factor.
#define HALF_SHRINKAGE 0x1p112f

INLINE Floats shrunk_upper_halves(v128_t lanes) {
  return (Floats)(wasm_i32x4_shr(lanes, 3) & WORDS(0x8FFFE000));
}

// Converts the f16 in the upper half of each lane. Exact for finite values; infinities and NaNs
// become finite, so unused cache cells can never poison a sum.
INLINE Floats from_upper_halves(v128_t lanes) {
  return shrunk_upper_halves(lanes) * FLOATS(HALF_SHRINKAGE);
}

// The same, without a subnormal f32 on the way. Block scales are often subnormal f16 values, and
// Intel processors take over a hundred cycles to multiply a subnormal.
INLINE Floats from_small_upper_halves(v128_t lanes) {
  Floats normal = (Floats)((wasm_u32x4_shr(lanes, 3) & WORDS(0x0FFFE000)) + WORDS(112 << 23));
  Floats subnormal = normal + normal - FLOATS(0x1p-14f);
  return (Floats)(wasm_f32x4_pmin((v128_t)normal, (v128_t)subnormal) | (lanes & WORDS(1u << 31)));
}

// Adding this to a float below 2^22 leaves the nearest integer in the low bits.
#define ROUNDING_BIAS 0x1.8p23f

#define LOG2_E 1.44269504f

// 2^x for x <= 0, to about one part in five million; exactly 0 from -100 down.
INLINE Floats power_of_two(Floats x) {
  Floats biased = x + FLOATS(ROUNDING_BIAS);
  Floats fraction = x - (biased - FLOATS(ROUNDING_BIAS));
  Floats power = multiply_add(fraction, FLOATS(1.327647e-3f), FLOATS(9.675541e-3f));
  power = multiply_add(fraction, power, FLOATS(5.550713e-2f));
  power = multiply_add(fraction, power, FLOATS(0.2402212f));
  power = multiply_add(fraction, power, FLOATS(0.6931470f));
  power = multiply_add(fraction, power, FLOATS(1.0f));
  v128_t scaled = (v128_t)power + wasm_i32x4_shl((v128_t)biased, 23);
  return (Floats)wasm_v128_andnot(scaled, (v128_t)(x <= FLOATS(-100.0f)));
}

// Browsers compile instructions in the order given, and LLVM, which sees unlimited registers,
// would finish one sum of a tile before it starts the next. These keep the order of the source.
INLINE v128_t computed_here(v128_t value) {
  __asm__ volatile("" : "+r"(value));
  return value;
}

INLINE v128_t load_in_order(const void *vector) { return computed_here(wasm_v128_load(vector)); }
INLINE v128_t splat_in_order(const void *word) {
  return computed_here(wasm_v128_load32_splat(word));
}

INLINE Floats add_in_order(Floats a, Floats b, Floats sum) {
  return (Floats)computed_here((v128_t)multiply_add(a, b, sum));
}
