// How quantised weights are read. Only this file and k_formats.h know how a type is stored.
//
// A span is the unit that ggml stores: 32 weights, or the 256 of a K type. A panel is eight rows
// whose spans are interleaved four bytes at a time (panels.c), so one load gives the same four
// bytes of four rows. The functions here thus read like code for one row, and compute four.
//
// A type reads either as   scale * (quant - centre)   or as   scale * quant - offset,   with one
// scale and one offset for each group of 16 or 32 weights.
#pragma once

#include "simd.h"

enum { BLOCK = 32, PANEL_ROWS = 8, PANEL_VECTORS = PANEL_ROWS / 4 };

// One span of four rows: the first or the second half of a panel.
typedef struct {
  const uint8_t *start;
  int half;
} Span;

typedef struct {
  Floats scale, offset;
} Scales;

// Those of a run of four groups, a signed byte each.
typedef struct {
  v128_t scale, offset;
} Multiples;

// In a panel, a span is a header with its scales, and then each block's quants in turn.
typedef struct {
  int weights, bytes, header_bytes;  // in one row's span
  // Weights 4 * step and up of a block, a byte each. The Span starts at that block.
  v128_t (*quants)(Span, unsigned step);
  Scales (*factors)(Span);
  int group;     // weights that share a scale
  int centre;    // unless `is_wide`, |quant - centre| * group is at most 512, to suit 16-bit sums
  bool is_wide;  // quants are 0..255, rather than 0..127
  bool has_offset;
  bool shares_bytes;  // `quants` is `shared_nibbles`
  // If set, each group multiplies the span's factors by small integers of its own.
  Multiples (*multiples)(Span, unsigned run);
  // If set, ggml stores the span in another order. This changes one span of a panel.
  void (*reorder)(uint8_t *span, bool back_to_stored);
} Format;

// The four bytes at `offset` in each row's span.
INLINE v128_t word(Span span, size_t offset) {
  return wasm_v128_load(span.start + PANEL_ROWS * offset + 16 * span.half);
}

INLINE Floats upper_half(v128_t words) { return from_small_upper_halves(words); }
INLINE Floats lower_half(v128_t words) { return upper_half(wasm_i32x4_shl(words, 16)); }

// An f16 that stands alone shares its word with the row that is four further down.
INLINE Floats lone_half(Span span, size_t offset) {
  v128_t words = word((Span){span.start}, offset);
  return span.half ? upper_half(words) : lower_half(words);
}

// Bits [shift, shift + width) of each byte, moved to start at bit `to`.
INLINE v128_t bit_field(v128_t bytes, unsigned shift, unsigned width, unsigned to) {
  v128_t moved = shift > to ? wasm_u16x8_shr(bytes, shift - to) : wasm_i16x8_shl(bytes, to - shift);
  return moved & hoisted(wasm_u8x16_splat(((1 << width) - 1) << to));
}

// Plain types. Each starts with an f16 scale; the _1 types follow it with an f16 minimum.

INLINE Scales one_scale(Span span) { return (Scales){lone_half(span, 0)}; }

// Sixteen bytes: the first half of the block in the low nibbles, and the second in the high.
INLINE v128_t nibbles(Span block, unsigned step) {
  return bit_field(word(block, step % 4 * 4), step / 4 * 4, 4, 0);
}

// The same bytes, rearranged so that two rows share each: the low nibbles are the first half of the
// panel, and the high nibbles the second. quantized_tile.h can then multiply them as they lie.
INLINE size_t shared_place(unsigned step) { return step % 4 * 2 + step / 4; }
INLINE v128_t shared_bytes(Span block, unsigned step) {
  return wasm_v128_load(block.start + 16 * shared_place(step));
}
INLINE v128_t shared_nibbles(Span block, unsigned step) {
  return bit_field(shared_bytes(block, step), 4 * block.half, 4, 0);
}

// Swaps the high nibbles of one vector with the low nibbles of another.
INLINE void swap_nibbles(v128_t *first, v128_t *second) {
  v128_t differences = (wasm_u16x8_shr(*first, 4) ^ *second) & BYTES(15);
  *first ^= wasm_i16x8_shl(differences, 4);
  *second ^= differences;
}
INLINE void share_bytes(uint8_t *block) {
  UNROLLED for (int i = 0; i < 8; i += 2) {
    v128_t first = wasm_v128_load(block + 16 * i), second = wasm_v128_load(block + 16 * i + 16);
    swap_nibbles(&first, &second);
    wasm_v128_store(block + 16 * i, first);
    wasm_v128_store(block + 16 * i + 16, second);
  }
}

// Only a block that is all but zero has a subnormal scale here, so the short conversion will do.
INLINE Scales q4_0_scale(Span span) {
  v128_t words = word((Span){span.start}, 0);
  return (Scales){from_upper_halves(span.half ? words : wasm_i32x4_shl(words, 16))};
}
INLINE void q4_0_reorder(uint8_t *span, bool) { share_bytes(span + 2 * PANEL_ROWS); }
static const Format Q4_0 = {32, 18, 2, shared_nibbles, q4_0_scale, .group = 32, .centre = 8,
                            .shares_bytes = true, .reorder = q4_0_reorder};

INLINE Scales scale_and_minimum(Span span) {
  return (Scales){lower_half(word(span, 0)), -upper_half(word(span, 0))};
}
INLINE void q4_1_reorder(uint8_t *span, bool) { share_bytes(span + 4 * PANEL_ROWS); }
static const Format Q4_1 = {32, 20, 4, shared_nibbles, scale_and_minimum, .group = 32,
                            .has_offset = true, .shares_bytes = true, .reorder = q4_1_reorder};

// 32 fifth bits, then 32 nibbles.
INLINE v128_t five_bits(Span block, unsigned step) {
  v128_t first_byte = hoisted(wasm_u32x4_const(0, 0x04040404, 0x08080808, 0x0C0C0C0C));
  v128_t own_bit = WORDS(0x08040201);
  v128_t bits = pick_bytes(wasm_u32x4_shr(word(block, 0), 4 * step), first_byte) & own_bit;
  block.start += 4 * PANEL_ROWS;
  return nibbles(block, step) | (wasm_i8x16_eq(bits, own_bit) & BYTES(16));
}
static const Format Q5_0 = {32, 22, 2, five_bits, one_scale, .group = 32, .centre = 16};

// Q5_1 and Q5_K have a centre only for the sake of 16-bit sums. The kernel makes up for it.
static const Format Q5_1 = {32, 24, 4, five_bits, scale_and_minimum, .group = 32, .centre = 16,
                            .has_offset = true};

INLINE v128_t whole_bytes(Span block, unsigned step) { return word(block, 4 * step); }

// ggml's quants are signed, and a panel's are 128 higher.
INLINE void q8_0_reorder(uint8_t *span, bool) {
  UNROLLED for (uint8_t *at = span + 2 * PANEL_ROWS; at < span + 34 * PANEL_ROWS; at += 16)
    wasm_v128_store(at, wasm_v128_load(at) ^ BYTES(128));
}
static const Format Q8_0 = {32, 34, 2, whole_bytes, one_scale, .group = 32, .centre = 128,
                            .is_wide = true, .reorder = q8_0_reorder};

// In IQ4 types, each nibble picks one of sixteen unevenly spaced values.
INLINE v128_t iq4_quants(Span block, unsigned step) {
  v128_t values =
      wasm_u8x16_const(1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241);
  return pick_bytes(hoisted(values), nibbles(block, step));
}
static const Format IQ4_NL = {32, 18, 2, iq4_quants, one_scale, .group = 32, .centre = 128,
                              .is_wide = true};

// One byte that is a power of two, then nibbles. The values are doubled, which makes them whole.
INLINE v128_t mxfp4_quants(Span block, unsigned step) {
  v128_t values = wasm_i8x16_const(12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0);
  return pick_bytes(hoisted(values), nibbles(block, step));
}
INLINE Scales mxfp4_scale(Span span) {
  v128_t bytes = wasm_v128_load32_zero(span.start + 4 * span.half);
  v128_t exponent = wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(bytes));
  // The two smallest scales are under 1e-38, and are read as zero.
  return (Scales){(Floats)wasm_i32x4_shl(wasm_u16x8_sub_sat(exponent, WORDS(1)), 23)};
}
static const Format MXFP4 = {32, 17, 1, mxfp4_quants, mxfp4_scale, .group = 32, .centre = 12};

// Many columns repay unpacking a panel first. A span is then one group: its scale and its offset as
// floats, and a byte for each quant, unless the rows go on sharing their bytes.
enum { UNPACKED_HEADER = 8 };

INLINE Scales unpacked_scales(Span span) {
  return (Scales){(Floats)word(span, 0), (Floats)word(span, 4)};
}

INLINE size_t row_bytes(const Format *f, size_t depth) { return depth / f->weights * f->bytes; }
INLINE size_t panel_bytes(const Format *f, size_t depth) {
  return PANEL_ROWS * row_bytes(f, depth);
}
