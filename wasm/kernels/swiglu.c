// Replaces ggml_vec_swiglu_f32, which calls expf once for each value.
#include "kernels.h"
#include "simd.h"

// gate * sigmoid(gate) * up, by way of e^-|gate|, which cannot overflow.
INLINE Floats activate(Floats gate, Floats up) {
  Floats small = power_of_two((Floats)wasm_f32x4_abs((v128_t)gate) * FLOATS(-LOG2_E));
  Floats above = (Floats)wasm_v128_bitselect((v128_t)small, (v128_t)FLOATS(1), gate < 0);
  return gate * up * above / (small + FLOATS(1));
}

EXPORT(swiglu) void swiglu(int count, float *out, const float *gate, const float *up) {
  size_t whole = count / 4;
  for (size_t i = 0; i < whole; i++)
    ((Floats *)out)[i] = activate(((const Floats *)gate)[i], ((const Floats *)up)[i]);
  for (int i = 4 * whole; i < count; i++) out[i] = activate(splat(gate[i]), splat(up[i]))[0];
}
