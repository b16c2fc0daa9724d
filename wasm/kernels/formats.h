// The unpack step of each quantised weight type. Nothing else knows how a type is stored.
//
// Every type reads as   weight = scale * quant - offset,   with one scale and one offset for each
// group of 16 or 32 weights. A row is read a span at a time: a block is 32 weights, and a span is
// four blocks of a plain type or the eight of a K type's super-block.
#pragma once

#include "ggml.h"
#include "simd.h"

enum { BLOCK = 32, SHORTEST_ROW = 4 * BLOCK };

typedef struct {
  v128_t half[2];
} Quants;  // one block, a byte for each weight

typedef struct {
  Floats scale, offset;
} Scales;  // four groups

typedef struct {
  int span_blocks, span_bytes;
  int group;       // weights that share a scale
  bool is_signed;  // quants are -128..127 and the offset is ignored, rather than 0..127
  Quants (*quants)(const uint8_t *span, int block);
  Scales (*scales)(const uint8_t *span, int quad);  // of groups 4 * quad and up
} Format;

// A row that is no whole number of spans ends on a span that overlaps the one before it.
INLINE size_t span_count(const Format *f, size_t depth) {
  return divide_up(depth / BLOCK, f->span_blocks);
}

INLINE size_t first_block(const Format *f, size_t span, size_t depth) {
  return smaller(span * f->span_blocks, depth / BLOCK - f->span_blocks);
}

INLINE size_t span_offset(const Format *f, size_t span, size_t depth) {
  if (f->span_blocks == 8) return span * f->span_bytes;  // K rows are whole super-blocks
  return first_block(f, span, depth) * (f->span_bytes / f->span_blocks);
}

// Bits [shift, shift + width) of each byte, moved to start at bit `to`.
#define BITS(bytes, shift, width, to)                         \
  (((shift) > (to) ? wasm_u16x8_shr(bytes, (shift) - (to))    \
                   : wasm_i16x8_shl(bytes, (to) - (shift))) & \
   BYTES(((1 << (width)) - 1) << (to)))

// Plain types. Each block starts with an f16 scale; the _1 types follow it with an f16 minimum.

// The first four bytes of each block in a span.
INLINE v128_t block_headers(const uint8_t *span, int block_bytes) {
  v128_t headers = wasm_v128_load32_zero(span);
  headers = wasm_v128_load32_lane(span + block_bytes, headers, 1);
  headers = wasm_v128_load32_lane(span + 2 * block_bytes, headers, 2);
  return wasm_v128_load32_lane(span + 3 * block_bytes, headers, 3);
}

INLINE Scales centred_scales(v128_t headers, Floats centre) {
  Floats scale = from_small_upper_halves(wasm_i32x4_shl(headers, 16));
  return (Scales){scale, scale * centre};
}

INLINE Scales scales_and_minima(v128_t headers) {
  return (Scales){from_small_upper_halves(wasm_i32x4_shl(headers, 16)),
                  -from_small_upper_halves(headers)};
}

INLINE Quants nibbles(const uint8_t *packed) {
  v128_t bytes = wasm_v128_load(packed);
  return (Quants){{BITS(bytes, 0, 4, 0), BITS(bytes, 4, 4, 0)}};
}

// 32 fifth bits, then 32 nibbles.
INLINE Quants five_bit_quants(const uint8_t *packed) {
  const uint64_t ones = 0x0101010101010101;
  Quants quants = nibbles(packed + 4);
  v128_t own_bit = hoisted(wasm_u64x2_const_splat(0x8040201008040201));
  v128_t own_byte = hoisted(wasm_u64x2_const(0, ones));
  UNROLLED for (int half = 0; half < 2; half++) {
    v128_t bits = pick_bytes(wasm_v128_load32_zero(packed + 2 * half), own_byte) & own_bit;
    quants.half[half] |= wasm_i8x16_eq(bits, own_bit) & BYTES(16);
  }
  return quants;
}

INLINE Quants q4_0_quants(const uint8_t *span, int block) { return nibbles(span + 18 * block + 2); }
INLINE Scales q4_0_scales(const uint8_t *span, int) {
  return centred_scales(block_headers(span, 18), FLOATS(8));
}
static const Format Q4_0 = {4, 4 * 18, 32, false, q4_0_quants, q4_0_scales};

INLINE Quants q4_1_quants(const uint8_t *span, int block) { return nibbles(span + 20 * block + 4); }
INLINE Scales q4_1_scales(const uint8_t *span, int) {
  return scales_and_minima(block_headers(span, 20));
}
static const Format Q4_1 = {4, 4 * 20, 32, false, q4_1_quants, q4_1_scales};

INLINE Quants q5_0_quants(const uint8_t *span, int block) {
  return five_bit_quants(span + 22 * block + 2);
}
INLINE Scales q5_0_scales(const uint8_t *span, int) {
  return centred_scales(block_headers(span, 22), FLOATS(16));
}
static const Format Q5_0 = {4, 4 * 22, 32, false, q5_0_quants, q5_0_scales};

INLINE Quants q5_1_quants(const uint8_t *span, int block) {
  return five_bit_quants(span + 24 * block + 4);
}
INLINE Scales q5_1_scales(const uint8_t *span, int) {
  return scales_and_minima(block_headers(span, 24));
}
static const Format Q5_1 = {4, 4 * 24, 32, false, q5_1_quants, q5_1_scales};

INLINE Quants q8_0_quants(const uint8_t *span, int block) {
  return (Quants){{wasm_v128_load(span + 34 * block + 2), wasm_v128_load(span + 34 * block + 18)}};
}
INLINE Scales q8_0_scales(const uint8_t *span, int) {
  return centred_scales(block_headers(span, 34), splat(0));
}
static const Format Q8_0 = {4, 4 * 34, 32, true, q8_0_quants, q8_0_scales};

// K types: small integer scales for the groups, times an f16 scale for the super-block.

INLINE v128_t bytes_to_lanes(const uint8_t *four) {
  return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(four)));
}

INLINE Floats super_scale(const uint8_t *half) {
  return from_small_upper_halves(wasm_v128_load16_splat(half));
}

// Q4_K and Q5_K start with two f16 factors, then eight 6-bit scales and minima in 12 bytes.
INLINE Scales six_bit_scales(const uint8_t *span, int quad) {
  v128_t scales = bytes_to_lanes(span + 4), minima = bytes_to_lanes(span + 8);
  if (quad == 0) {
    scales &= WORDS(63);
    minima &= WORDS(63);
  } else {
    v128_t low = bytes_to_lanes(span + 12);
    scales = BITS(low, 0, 4, 0) | wasm_i32x4_shl(wasm_u32x4_shr(scales, 6), 4);
    minima = wasm_u32x4_shr(low, 4) | wasm_i32x4_shl(wasm_u32x4_shr(minima, 6), 4);
  }
  Floats factors = from_small_upper_halves(wasm_i32x4_shl(wasm_u32x4_load16x4(span), 16));
  return (Scales){to_floats(scales) * factors[0], to_floats(minima) * factors[1]};
}

// Two blocks share 32 bytes: the even one has the low nibbles.
INLINE Quants paired_nibbles(const uint8_t *packed, int block) {
  Quants quants;
  UNROLLED for (int half = 0; half < 2; half++)
    quants.half[half] =
        BITS(wasm_v128_load(packed + block / 2 * 32 + 16 * half), block % 2 * 4, 4, 0);
  return quants;
}

INLINE Quants q4_k_quants(const uint8_t *span, int block) {
  return paired_nibbles(span + 16, block);
}
static const Format Q4_K = {8, 144, 32, false, q4_k_quants, six_bit_scales};

INLINE Quants q5_k_quants(const uint8_t *span, int block) {
  Quants quants = paired_nibbles(span + 48, block);
  UNROLLED for (int half = 0; half < 2; half++)
    quants.half[half] |= BITS(wasm_v128_load(span + 16 + 16 * half), block, 1, 4);
  return quants;
}
static const Format Q5_K = {8, 176, 32, false, q5_k_quants, six_bit_scales};

// 128 bytes of nibbles, 64 bytes of upper bit pairs, 16 signed scales, one f16 factor.
INLINE Quants q6_k_quants(const uint8_t *span, int block) {
  const uint8_t *low = span + block / 4 * 64 + block % 2 * 32, *high = span + 128 + block / 4 * 32;
  Quants quants;
  UNROLLED for (int half = 0; half < 2; half++)
    quants.half[half] = BITS(wasm_v128_load(low + 16 * half), block % 4 / 2 * 4, 4, 0) |
                        BITS(wasm_v128_load(high + 16 * half), block % 4 * 2, 2, 4);
  return quants;
}
INLINE Scales q6_k_scales(const uint8_t *span, int quad) {
  v128_t bytes = wasm_v128_load32_zero(span + 192 + 4 * quad);
  v128_t scales = wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(bytes));
  Floats scale = to_floats(scales) * super_scale(span + 208);
  return (Scales){scale, scale * FLOATS(32)};
}
static const Format Q6_K = {8, 210, 16, false, q6_k_quants, q6_k_scales};

// Four blocks share 32 bytes, two bits each.
INLINE Quants bit_pairs(const uint8_t *packed, int block) {
  Quants quants;
  UNROLLED for (int half = 0; half < 2; half++)
    quants.half[half] =
        BITS(wasm_v128_load(packed + block / 4 * 32 + 16 * half), block % 4 * 2, 2, 0);
  return quants;
}

// 16 bytes of a 4-bit scale and minimum, 64 bytes of bit pairs, two f16 factors.
INLINE Quants q2_k_quants(const uint8_t *span, int block) { return bit_pairs(span + 16, block); }
INLINE Scales q2_k_scales(const uint8_t *span, int quad) {
  v128_t both = bytes_to_lanes(span + 4 * quad);
  return (Scales){to_floats(both & WORDS(15)) * super_scale(span + 80),
                  to_floats(wasm_u32x4_shr(both, 4)) * super_scale(span + 82)};
}
static const Format Q2_K = {8, 84, 16, false, q2_k_quants, q2_k_scales};

// 32 bytes of third bits, 64 bytes of bit pairs, sixteen 6-bit scales, one f16 factor.
INLINE Quants q3_k_quants(const uint8_t *span, int block) {
  Quants quants = bit_pairs(span + 32, block);
  UNROLLED for (int half = 0; half < 2; half++)
    quants.half[half] |= BITS(wasm_v128_load(span + 16 * half), block, 1, 2);
  return quants;
}
INLINE Scales q3_k_scales(const uint8_t *span, int quad) {
  v128_t scales = BITS(bytes_to_lanes(span + 96 + quad % 2 * 4), quad / 2 * 4, 4, 0) |
                  BITS(bytes_to_lanes(span + 104), 2 * quad, 2, 4);
  Floats scale = (to_floats(scales & WORDS(63)) - FLOATS(32)) * super_scale(span + 108);
  return (Scales){scale, scale * FLOATS(4)};
}
static const Format Q3_K = {8, 110, 16, false, q3_k_quants, q3_k_scales};

// IQ4 types: each nibble picks one of sixteen unevenly spaced values.

INLINE Quants uneven_quants(const uint8_t *packed) {
  v128_t values = hoisted(
      wasm_i8x16_const(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113));
  Quants picks = nibbles(packed);
  return (Quants){{pick_bytes(values, picks.half[0]), pick_bytes(values, picks.half[1])}};
}

INLINE Quants iq4_nl_quants(const uint8_t *span, int block) {
  return uneven_quants(span + 18 * block + 2);
}
static const Format IQ4_NL = {4, 4 * 18, 32, true, iq4_nl_quants, q4_0_scales};

// One f16 factor, the upper two bits of eight scales, their lower four bits, 128 bytes of nibbles.
INLINE Quants iq4_xs_quants(const uint8_t *span, int block) {
  return uneven_quants(span + 8 + 16 * block);
}
INLINE Scales iq4_xs_scales(const uint8_t *span, int quad) {
  // Multiplying brings each lane's own bits to the same place.
  v128_t low =
      wasm_v128_load16_splat(span + 4 + 2 * quad) * hoisted(wasm_i32x4_const(4096, 256, 16, 1));
  v128_t high = wasm_v128_load8_splat(span + 2 + quad) * hoisted(wasm_i32x4_const(64, 16, 4, 1));
  v128_t scales = (wasm_u32x4_shr(low, 12) & WORDS(15)) | (wasm_u32x4_shr(high, 2) & WORDS(48));
  return (Scales){(to_floats(scales) - FLOATS(32)) * super_scale(span)};
}
static const Format IQ4_XS = {8, 136, 32, true, iq4_xs_quants, iq4_xs_scales};
