// Reads one or two panels from start to end, a group at a time and four rows to a vector.
//
// The loops stay rolled, because a whole span's instructions would not fit a processor's cache of
// decoded ones.
#pragma once

#include "formats.h"

enum { MOST_VECTORS = 2 * PANEL_VECTORS };

typedef struct {
  int vectors;
  bool is_sixteenfold;  // the second half's sums are, so its scales are read that much smaller
  const uint8_t *span[2], *block[2];
  Scales factors[MOST_VECTORS];
  Multiples multiples[MOST_VECTORS];
  v128_t picker;  // moves the next group's multiple to the top of each word, so times 2^24
} Reader;

#define EACH_OF(reader, v) UNROLLED for (int v = 0; v < (reader)->vectors; v++)

INLINE Span span_of(const uint8_t *const starts[], int v) {
  return (Span){starts[v / PANEL_VECTORS], v % PANEL_VECTORS};
}

INLINE bool shrinks(const Reader *r, int v) { return r->is_sixteenfold && v % PANEL_VECTORS; }

INLINE void begin_span(const Format *f, Reader *r) {
  UNROLLED for (int i = 0; i < 2; i++) r->block[i] = r->span[i] + PANEL_ROWS * f->header_bytes;
  if (f->multiples)
    EACH_OF(r, v) {
      Scales factors = f->factors(span_of(r->span, v));
      r->factors[v].scale = factors.scale * (shrinks(r, v) ? FLOATS(0x1p-28f) : FLOATS(0x1p-24f));
      r->factors[v].offset = factors.offset * FLOATS(0x1p-24f);
    }
}

INLINE void begin_run(const Format *f, Reader *r, unsigned run) {
  if (!f->multiples) return;
  EACH_OF(r, v) r->multiples[v] = f->multiples(span_of(r->span, v), run);
  r->picker = hoisted(wasm_u32x4_const(0x00808080, 0x04808080, 0x08808080, 0x0C808080));
}

INLINE Scales group_scales(const Format *f, const Reader *r, int v) {
  Scales s = f->multiples ? r->factors[v] : f->factors(span_of(r->span, v));
  if (f->multiples) {
    s.scale *= to_floats(pick_bytes(r->multiples[v].scale, r->picker));
    s.offset *= to_floats(pick_bytes(r->multiples[v].offset, r->picker));
  } else if (shrinks(r, v)) {
    s.scale *= FLOATS(1.0f / 16);
  }
  return s;
}

INLINE void advance(const uint8_t *pointers[2], size_t row_bytes) {
  UNROLLED for (int i = 0; i < 2; i++) pointers[i] += PANEL_ROWS * row_bytes;
}

INLINE unsigned span_runs(const Format *f) { return divide_up(f->weights / f->group, 4); }
INLINE unsigned run_blocks(const Format *f) { return divide_up(f->weights, BLOCK) / span_runs(f); }
INLINE int block_groups(const Format *f) { return smaller(f->weights, BLOCK) / f->group; }
INLINE size_t block_bytes(const Format *f) {
  return (f->bytes - f->header_bytes) / divide_up(f->weights, BLOCK);
}

// `part` is the group's place in its block: 1 for the second group of 16 weights, and otherwise 0.
#define EACH_GROUP(f, r, depth, part)                                                           \
  ROLLED for (size_t spans = depth / f->weights; spans; spans--, advance((r)->span, f->bytes))  \
    ROLLED for (unsigned run = (begin_span(f, r), 0); run < span_runs(f); run++)                \
      ROLLED for (unsigned blocks = (begin_run(f, r, run), run_blocks(f)); blocks;              \
                  blocks--, advance((r)->block, block_bytes(f)))                                \
        UNROLLED for (int part = 0; part < block_groups(f); part++, (r)->picker += WORDS(1 << 24))
