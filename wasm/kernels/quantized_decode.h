// Quantised rows times one column. Each weight is unpacked in a register and used once.
#pragma once

#include "quantized.h"

// The input for four groups of weights.
typedef struct {
  Floats scale, sum;  // the sums are negated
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
  size_t blocks = depth / BLOCK, slots = span_count(f, depth) * f->span_blocks;
  size_t last_span = slots - f->span_blocks, repeated = slots - blocks;
  for (size_t slot = 0; slot < slots; slot++) {
    InputQuad *quad = (InputQuad *)(prepared + slot / quad_blocks(f) * quad_bytes(f));
    size_t place = slot % quad_blocks(f), b = slot < last_span ? slot : slot - repeated;
    // Where the last span overlaps the one before, it meets zeros.
    bool is_repeat = slot >= last_span && b < last_span;
    InputBlock block =
        is_repeat ? (InputBlock){} : quantize(column + b * BLOCK, decode_arithmetic(f));
    UNROLLED for (int i = 0; i < block_parts(f); i++)
      quad->parts[place * block_parts(f) + i] = block.parts[i];
    UNROLLED for (int g = 0; g < block_groups(f); g++) {
      ((float *)&quad->scale)[place * block_groups(f) + g] = block.scale;
      ((float *)&quad->sum)[place * block_groups(f) + g] = -group_sum(&block, f->group, g);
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

// Rows from distant parts of the matrix are read side by side. They share each load of the input,
// and the processor fetches ahead in each.
enum { STREAMS = 2 };

// {a0 + a2, b0 + b2, a1 + a3, b1 + b3}
INLINE v128_t fold_pair(v128_t a, v128_t b) {
  return computed_here(wasm_i32x4_shuffle(a, b, 0, 4, 1, 5) + wasm_i32x4_shuffle(a, b, 2, 6, 3, 7));
}

// Two neighbouring groups of one row, folded.
INLINE v128_t pair_dots(const Format *f, const uint8_t *span, const InputQuad *input, int quad,
                        int pair) {
  v128_t dots[2];
  UNROLLED for (int i = 0; i < 2; i++) {
    int group = 2 * pair + i, place = group / block_groups(f);
    dots[i] = group_dot(f, f->quants(span, quad * quad_blocks(f) + place),
                        input->parts + place * block_parts(f), group % block_groups(f));
  }
  return fold_pair(dots[0], dots[1]);
}

// Each of four groups has a lane, and so a partial sum.
INLINE void add_spans(const Format *f, Floats sums[STREAMS], const uint8_t *spans[STREAMS],
                      const uint8_t *prepared) {
  UNROLLED for (int q = 0; q < f->span_blocks / quad_blocks(f); q++) {
    const InputQuad *input = (const InputQuad *)(prepared + q * quad_bytes(f));
    v128_t first[STREAMS], dots[STREAMS];
    UNROLLED for (int s = 0; s < STREAMS; s++) first[s] = pair_dots(f, spans[s], input, q, 0);
    UNROLLED for (int s = 0; s < STREAMS; s++) {
      v128_t second = pair_dots(f, spans[s], input, q, 1);
      dots[s] = computed_here(wasm_i64x2_shuffle(first[s], second, 0, 2) +
                              wasm_i64x2_shuffle(first[s], second, 1, 3));
    }
    UNROLLED for (int s = 0; s < STREAMS; s++) {
      Scales scales = f->scales(spans[s], q);
      sums[s] = add_in_order(to_floats(dots[s]), scales.scale * input->scale, sums[s]);
      if (!f->is_signed) sums[s] = add_in_order(scales.offset, input->sum, sums[s]);
    }
  }
}

// The compiler will not lift a constant out of a loop past `computed_here`, but it does reuse one
// that was needed before the loop.
INLINE void load_constants(const Format *f, const uint8_t *span) {
  UNROLLED for (int q = 0; q < f->span_blocks / quad_blocks(f); q++) {
    Scales scales = f->scales(span, q);
    computed_here((v128_t)scales.scale ^ (v128_t)scales.offset ^ f->quants(span, q).half[0]);
  }
}

INLINE void stream_rows(const Format *f, float *out, const uint8_t *weights, size_t stride,
                        size_t rows, const uint8_t *prepared, size_t depth) {
  size_t length = divide_up(rows, STREAMS), spans = span_count(f, depth);
  load_constants(f, weights);
  ROLLED for (size_t r = 0; r < length; r++) {
    size_t row[STREAMS];
    UNROLLED for (int s = 0; s < STREAMS; s++) row[s] = smaller(r + s * length, rows - 1);
    Floats sums[STREAMS] = {};
    const uint8_t *input = prepared;
    ROLLED for (size_t span = 0; span < spans; span++) {
      const uint8_t *starts[STREAMS];
      UNROLLED for (int s = 0; s < STREAMS; s++)
        starts[s] = weights + row[s] * stride + span_offset(f, span, depth);
      add_spans(f, sums, starts, input);
      input += f->span_blocks / quad_blocks(f) * quad_bytes(f);
    }
    UNROLLED for (int s = 0; s < STREAMS; s++) out[row[s]] = sum_lanes(sums[s]);
  }
}
