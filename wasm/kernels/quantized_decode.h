// Quantised rows times one column. Each weight is unpacked in a register and used once.
#pragma once

#include "quantized.h"

// The input for four groups of weights.
typedef struct {
  Floats scale, sum;
  v128_t parts[];
} InputQuad;

INLINE Arithmetic decode_arithmetic(const Format *f) {
  return f->is_signed ? SPLIT_INPUT : UNSIGNED_WEIGHTS;
}
INLINE int block_parts(const Format *f) { return f->is_signed ? 4 : 2; }
INLINE int block_groups(const Format *f) { return BLOCK / f->group; }
INLINE int quad_blocks(const Format *f) { return 4 / block_groups(f); }
INLINE size_t quad_bytes(const Format *f) {
  return sizeof(InputQuad) + quad_blocks(f) * block_parts(f) * sizeof(v128_t);
}

INLINE void prepare_column(const Format *f, uint8_t *prepared, const float *column, size_t depth) {
  for (size_t b = 0; b < depth / BLOCK; b++) {
    InputQuad *quad = (InputQuad *)(prepared + b / quad_blocks(f) * quad_bytes(f));
    size_t place = b % quad_blocks(f);
    if (place == 0) quad->scale = quad->sum = splat(0);  // the last quad may stay partly empty
    InputBlock block = quantize(column + b * BLOCK, decode_arithmetic(f));
    UNROLLED for (int i = 0; i < block_parts(f); i++)
      quad->parts[place * block_parts(f) + i] = block.parts[i];
    UNROLLED for (int g = 0; g < block_groups(f); g++) {
      ((float *)&quad->scale)[place * block_groups(f) + g] = block.scale;
      ((float *)&quad->sum)[place * block_groups(f) + g] = group_sum(&block, f->group, g);
    }
  }
}

// Four partial sums of one group's products.
INLINE v128_t group_dot(const Format *f, Quants quants, const v128_t *parts, int group) {
  v128_t zero = wasm_i32x4_const_splat(0);
  if (f->is_signed)
    return dot_add(quants.half[0], parts[2], dot_add(quants.half[1], parts[3], zero)) -
           dot_add(quants.half[0], parts[0], dot_add(quants.half[1], parts[1], zero));
  if (f->group == BLOCK)
    return dot_add(parts[0], quants.half[0], dot_add(parts[1], quants.half[1], zero));
  return dot_add(parts[group], quants.half[group], zero);
}

typedef struct {
  Floats products[2];  // two, so that one addition need not wait for the last
  Floats offsets;
} RowSums;

INLINE void add_span(const Format *f, RowSums *sums, const uint8_t *span, const uint8_t *prepared,
                     int blocks) {
  UNROLLED for (int q = 0; q < f->span_blocks / quad_blocks(f); q++) {
    const InputQuad *input = (const InputQuad *)(prepared + q * quad_bytes(f));
    Scales scales = f->scales(span, q, blocks);
    Floats scale = scales.scale * input->scale;
    if (!f->is_signed) sums->offsets = multiply_add(scales.offset, input->sum, sums->offsets);
    UNROLLED for (int g = 0; g < 4; g++) {
      int place = g / block_groups(f), block = q * quad_blocks(f) + place;
      if (block >= blocks) break;
      v128_t dot = group_dot(f, f->quants(span, block), input->parts + place * block_parts(f),
                             g % block_groups(f));
      sums->products[g % 2] = multiply_add(to_floats(dot), splat(scale[g]), sums->products[g % 2]);
    }
  }
}

INLINE void stream_rows(const Format *f, float *out, const uint8_t *row, size_t stride, size_t rows,
                        const uint8_t *prepared, size_t depth) {
  size_t spans = depth / BLOCK / f->span_blocks;
  int last_blocks = f->span_blocks == 4 ? depth / BLOCK % 4 : 0;  // K rows are whole spans
  ROLLED for (size_t r = 0; r < rows; r++, row += stride) {
    RowSums sums = {};
    const uint8_t *span = row, *input = prepared;
    ROLLED for (size_t s = 0; s < spans; s++) {
      add_span(f, &sums, span, input, f->span_blocks);
      span += f->span_bytes;
      input += f->span_blocks / quad_blocks(f) * quad_bytes(f);
    }
    if (last_blocks) add_span(f, &sums, span, input, last_blocks);
    out[r] = sum_lanes(sums.products[0] + sums.products[1] - sums.offsets);
  }
}
