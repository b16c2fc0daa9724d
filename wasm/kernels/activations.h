// Smooth steps, all by way of a power of two that cannot overflow.
#pragma once

#include "simd.h"

INLINE Floats magnitude(Floats x) { return (Floats)wasm_f32x4_abs((v128_t)x); }

INLINE Floats sigmoid_of(Floats x) {
  Floats small = power_of_two(magnitude(x) * FLOATS(-LOG2_E));
  Floats above = (Floats)wasm_v128_bitselect((v128_t)small, (v128_t)FLOATS(1), x < 0);
  return above / (small + FLOATS(1));
}

INLINE Floats tanh_of(Floats x) {
  Floats small = power_of_two(magnitude(x) * FLOATS(-2 * LOG2_E));
  Floats size = (FLOATS(1) - small) / (FLOATS(1) + small);
  return (Floats)((v128_t)size | ((v128_t)x & WORDS(1u << 31)));
}
