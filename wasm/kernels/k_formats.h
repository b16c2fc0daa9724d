// Types whose spans have 256 weights: small integer scales for the groups, times an f16 factor.
//
// ggml scatters a block's quants over the span, and a processor does not fetch ahead for such
// reading. So each type says where its bits are stored, and where they go in a panel. Scales that
// are stored behind the quants move ahead of them, and the offsets below follow that.
#pragma once

#include "formats.h"

// Some bits of each of four neighbouring bytes.
typedef struct {
  unsigned offset, shift, width;
} Piece;

// Where four quants lie, from their lowest bits up.
typedef struct {
  Piece pieces[3];
} Place;

typedef Place (*Order)(unsigned block, unsigned step);

INLINE v128_t read_quants(Span span, Place place) {
  v128_t quants = {};
  unsigned to = 0;
  UNROLLED for (int i = 0; i < 3; i++) {
    Piece p = place.pieces[i];
    if (p.width) quants |= bit_field(word(span, p.offset), p.shift, p.width, to);
    to += p.width;
  }
  return quants;
}

// Moves the `bits` of each quant, from one order in `in` to another in `out`.
INLINE void move_quants(v128_t *out, const uint8_t *in, unsigned bits, Order from, Order to) {
  __builtin_memset(out, 0, BLOCK * bits * PANEL_ROWS);
  ROLLED for (unsigned block = 0; block < 8; block++)
    UNROLLED for (int half = 0; half < PANEL_VECTORS; half++)
      UNROLLED for (unsigned step = 0; step < 8; step++) {
        v128_t quants = read_quants((Span){in, half}, from(block, step));
        unsigned at = 0;
        UNROLLED for (int i = 0; i < 3; i++) {
          Piece p = to(block, step).pieces[i];
          if (!p.width) break;
          out[p.offset / 4 * PANEL_VECTORS + half] |= bit_field(quants, at, p.width, p.shift);
          at += p.width;
        }
      }
}

// ggml stores `before` bytes of scales ahead of the quants and `after` bytes behind them.
INLINE void reorder(uint8_t *span, bool back_to_stored, size_t before, unsigned bits, size_t after,
                    Order stored, Order in_panel) {
  v128_t moved[8 * bits * PANEL_VECTORS];
  uint8_t *first = span + PANEL_ROWS * before;
  after *= PANEL_ROWS;
  if (back_to_stored) {
    move_quants(moved, first + after, bits, in_panel, stored);
    __builtin_memcpy(first + sizeof moved, first, after);
    __builtin_memcpy(first, moved, sizeof moved);
  } else {
    move_quants(moved, first, bits, stored, in_panel);
    __builtin_memcpy(first, first + sizeof moved, after);
    __builtin_memcpy(first + after, moved, sizeof moved);
  }
}

#define DEFINE_ORDER(name, before, bits, after)                                          \
  INLINE v128_t name##_quants(Span block, unsigned step) {                               \
    return read_quants(block, name##_in_panel(0, step));                                 \
  }                                                                                      \
  INLINE void name##_reorder(uint8_t *span, bool back_to_stored) {                       \
    reorder(span, back_to_stored, before, bits, after, name##_stored, name##_in_panel);  \
  }

INLINE Scales two_factors(Span span, size_t offset) {
  return (Scales){lower_half(word(span, offset)), upper_half(word(span, offset))};
}

// Q2_K: 16 bytes of a 4-bit scale and minimum, 64 bytes of bit pairs, two f16 factors.

INLINE Place q2_k_stored(unsigned block, unsigned step) {
  return (Place){{{block / 4 * 32 + 4 * step, block % 4 * 2, 2}}};
}
INLINE Place q2_k_in_panel(unsigned block, unsigned step) {
  return (Place){{{8 * block + step / 4 * 4, step % 4 * 2, 2}}};
}
DEFINE_ORDER(q2_k, 16, 2, 4)
INLINE Scales q2_k_factors(Span span) { return two_factors(span, 16); }
INLINE Multiples q2_k_multiples(Span span, unsigned run) {
  v128_t both = word(span, 4 * run);
  return (Multiples){bit_field(both, 0, 4, 0), bit_field(both, 4, 4, 0)};
}
static const Format Q2_K = {256, 84, 20, q2_k_quants, q2_k_factors, .group = 16, .has_offset = true,
                            .multiples = q2_k_multiples, .reorder = q2_k_reorder};

// Q3_K: 32 bytes of third bits, 64 bytes of bit pairs, sixteen 6-bit scales, one f16 factor.

INLINE Place q3_k_stored(unsigned block, unsigned step) {
  return (Place){{{32 + block / 4 * 32 + 4 * step, block % 4 * 2, 2}, {4 * step, block, 1}}};
}
// Six quants lie whole in three bytes. The other two are made of those bytes' top bits.
INLINE Place q3_k_in_panel(unsigned block, unsigned step) {
  unsigned at = 12 * block;
  if (step < 6) return (Place){{{at + step / 2 * 4, step % 2 * 3, 3}}};
  return (Place){{{at + step % 2 * 4, 6, 2}, {at + 8, step, 1}}};
}
DEFINE_ORDER(q3_k, 0, 3, 14)
INLINE Scales q3_k_factor(Span span) { return (Scales){lone_half(span, 12)}; }
INLINE Multiples q3_k_multiples(Span span, unsigned run) {
  v128_t low = wasm_u16x8_shr(word(span, run % 2 * 4), run / 2 * 4);
  v128_t high = wasm_u16x8_shr(word(span, 8), 2 * run);
  return (Multiples){wasm_i8x16_sub(bit_field(low, 0, 4, 0) | bit_field(high, 0, 2, 4), BYTES(32))};
}
static const Format Q3_K = {256, 110, 14, q3_k_quants, q3_k_factor, .group = 16, .centre = 4,
                            .multiples = q3_k_multiples, .reorder = q3_k_reorder};

// Q4_K: two f16 factors, eight 6-bit scales and minima in 12 bytes, 128 bytes of nibbles.

// Two blocks are stored in the same bytes. In a panel two rows are, and each block has its own.
INLINE void q4_k_reorder(uint8_t *span, bool back_to_stored) {
  ROLLED for (uint8_t *at = span + 16 * PANEL_ROWS; at < span + 144 * PANEL_ROWS; at += 256) {
    v128_t in[16];
    UNROLLED for (int i = 0; i < 16; i++) in[i] = wasm_v128_load(at + 16 * i);
    UNROLLED for (unsigned step = 0; step < 8; step++) {
      size_t stored[2] = {2 * step, 2 * step + 1};
      size_t in_panel[2] = {shared_place(step), 8 + shared_place(step)};
      size_t *from = back_to_stored ? in_panel : stored, *to = back_to_stored ? stored : in_panel;
      swap_nibbles(in + from[0], in + from[1]);
      UNROLLED for (int i = 0; i < 2; i++) wasm_v128_store(at + 16 * to[i], in[from[i]]);
    }
  }
}
INLINE Scales q4_k_factors(Span span) { return two_factors(span, 0); }
// The first four of each are six bits of a byte. The last four are a nibble, and the two bits left.
INLINE Multiples q4_k_multiples(Span span, unsigned run) {
  v128_t scales = word(span, 4), minima = word(span, 8);
  if (run == 0) return (Multiples){bit_field(scales, 0, 6, 0), bit_field(minima, 0, 6, 0)};
  return (Multiples){bit_field(word(span, 12), 0, 4, 0) | bit_field(scales, 6, 2, 4),
                     bit_field(word(span, 12), 4, 4, 0) | bit_field(minima, 6, 2, 4)};
}
static const Format Q4_K = {256, 144, 16, shared_nibbles, q4_k_factors, .group = 32,
                            .has_offset = true, .shares_bytes = true, .multiples = q4_k_multiples,
                            .reorder = q4_k_reorder};

// Q5_K: the same, with 32 bytes of fifth bits before the nibbles.

INLINE Place q5_k_stored(unsigned block, unsigned step) {
  return (Place){{{32 + block / 2 * 32 + 4 * step, block % 2 * 4, 4}, {4 * step, block, 1}}};
}
// Five quants lie whole in five bytes. The other three are made of those bytes' top bits.
INLINE Place q5_k_in_panel(unsigned block, unsigned step) {
  unsigned at = 20 * block;
  if (step < 5) return (Place){{{at + 4 * step, 0, 5}}};
  if (step < 7) return (Place){{{at + 8 * (step - 5), 5, 3}, {at + 8 * (step - 5) + 4, 5, 2}}};
  return (Place){{{at + 16, 5, 3}, {at + 4, 7, 1}, {at + 12, 7, 1}}};
}
DEFINE_ORDER(q5_k, 16, 5, 0)
static const Format Q5_K = {256, 176, 16, q5_k_quants, q4_k_factors, .group = 32, .centre = 16,
                            .has_offset = true, .multiples = q4_k_multiples,
                            .reorder = q5_k_reorder};

// Q6_K: 128 bytes of nibbles, 64 bytes of upper bit pairs, 16 signed scales, one f16 factor.

INLINE Place q6_k_stored(unsigned block, unsigned step) {
  return (Place){{{block / 4 * 64 + block % 2 * 32 + 4 * step, block % 4 / 2 * 4, 4},
                  {128 + block / 4 * 32 + 4 * step, block % 4 * 2, 2}}};
}
// Three quants lie whole in three bytes. The fourth is made of those bytes' top bits.
INLINE Place q6_k_in_panel(unsigned block, unsigned step) {
  unsigned at = 24 * block + step / 4 * 12;
  if (step % 4 < 3) return (Place){{{at + step % 4 * 4, 0, 6}}};
  return (Place){{{at, 6, 2}, {at + 4, 6, 2}, {at + 8, 6, 2}}};
}
DEFINE_ORDER(q6_k, 0, 6, 18)
INLINE Scales q6_k_factor(Span span) { return (Scales){lone_half(span, 16)}; }
INLINE Multiples q6_k_multiples(Span span, unsigned run) {
  return (Multiples){word(span, 4 * run)};
}
static const Format Q6_K = {256, 210, 18, q6_k_quants, q6_k_factor, .group = 16, .centre = 32,
                            .multiples = q6_k_multiples, .reorder = q6_k_reorder};

// IQ4_XS: one f16 factor, the upper two bits of eight scales, their lower four bits, 128 bytes of
// nibbles, which are in a good order as they are.

INLINE Scales iq4_xs_factor(Span span) { return (Scales){lower_half(word(span, 0))}; }
INLINE Multiples iq4_xs_multiples(Span span, unsigned run) {
  v128_t low = wasm_u32x4_shr(word(span, 4), 16 * run), bytes = {};
  v128_t high = wasm_u32x4_shr(word(span, 0), 12 + 8 * run);
  UNROLLED for (int i = 0; i < 4; i++)
    bytes |= wasm_i32x4_shl((wasm_u32x4_shr(low, 4 * i) & WORDS(15)) |
                            (wasm_u32x4_shr(high, 2 * i) & WORDS(48)), 8 * i);
  return (Multiples){wasm_i8x16_sub(bytes, BYTES(32))};
}
static const Format IQ4_XS = {256, 136, 8, iq4_quants, iq4_xs_factor, .group = 32,
                              .centre = 128, .is_wide = true, .multiples = iq4_xs_multiples};
