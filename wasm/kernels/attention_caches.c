// Reads a row of the KV cache as Eights. A quant times its scale is exact in f32, so decode and
// prefill see the same numbers.
#include "attention.h"

enum { BLOCK = 32, SCALE_BYTES = 2 };

bool is_readable_cache(Type type) {
  return is_float(type) || type == TYPE_Q8_0 || type == TYPE_Q4_0;
}

// Sixteen signed bytes make two Eights.
INLINE Floats *write_bytes(Floats *out, size_t stride, v128_t bytes, Floats scale) {
  v128_t halves[2] = {wasm_i16x8_extend_low_i8x16(bytes), wasm_i16x8_extend_high_i8x16(bytes)};
  UNROLLED for (int i = 0; i < 2; i++, out += 2 * stride) {
    out[0] = to_floats(wasm_i32x4_shr(wasm_i32x4_shl(halves[i], 16), 16)) * scale;
    out[stride] = to_floats(wasm_i32x4_shr(halves[i], 16)) * scale;
  }
  return out;
}

INLINE void read_blocks(Type type, Floats *out, size_t stride, const uint8_t *row, size_t size) {
  size_t quant_bytes = type == TYPE_Q8_0 ? BLOCK : BLOCK / 2;
  ROLLED for (size_t left = size / BLOCK; left; left--, row += SCALE_BYTES + quant_bytes) {
    Floats scale = from_small_upper_halves(wasm_i32x4_shl(wasm_v128_load16_splat(row), 16));
    v128_t first = wasm_v128_load(row + SCALE_BYTES), second;
    if (type == TYPE_Q8_0) second = wasm_v128_load(row + SCALE_BYTES + 16);
    else {
      second = wasm_i8x16_sub(wasm_u16x8_shr(first, 4) & BYTES(15), BYTES(8));
      first = wasm_i8x16_sub(first & BYTES(15), BYTES(8));
    }
    out = write_bytes(write_bytes(out, stride, first, scale), stride, second, scale);
  }
}

INLINE void read_floats(Type type, Floats *out, size_t stride, const uint8_t *row, size_t size) {
  ROLLED for (size_t i = 0; i < size / 8; i++, out += 2 * stride) {
    Eight eight = load_eight(type, row, i);
    out[0] = eight.even;
    out[stride] = eight.odd;
  }
}

void read_cache_row(Type type, Floats *out, size_t stride, const uint8_t *row, size_t size) {
  switch (type) {
    case TYPE_Q8_0: return read_blocks(TYPE_Q8_0, out, stride, row, size);
    case TYPE_Q4_0: return read_blocks(TYPE_Q4_0, out, stride, row, size);
    case TYPE_F16: return read_floats(TYPE_F16, out, stride, row, size);
    default: return read_floats(type, out, stride, row, size);
  }
}
