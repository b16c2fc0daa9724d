// Activation functions, for which the stock code calls expf or reads a table, a value at a time.
#include "activations.h"

#include "kernels.h"
#include "team.h"

enum { UNIT_VALUES = 16384 };  // enough to be worth another thread's while

typedef enum { TANH = 4, SIGMOID = 7, GELU = 8, SILU = 10 } Function;  // ggml's numbers

// The tanh form of GELU, as a sigmoid. The first constant is twice the root of 2 / pi.
INLINE Floats gelu_of(Floats x) {
  return x * sigmoid_of(x * FLOATS(1.5957691f) * multiply_add(x * x, FLOATS(0.044715f), FLOATS(1)));
}

INLINE Floats apply(Function function, Floats x) {
  switch (function) {
    case TANH: return tanh_of(x);
    case SIGMOID: return sigmoid_of(x);
    case GELU: return gelu_of(x);
    case SILU: return x * sigmoid_of(x);
  }
}

// out = function(in), times `factors` unless that is NULL.
INLINE void apply_to_row(Function function, size_t count, float *out, const float *in,
                         const float *factors) {
  ROLLED for (size_t i = 0; i < count / 4; i++) {
    Floats values = apply(function, ((const Floats *)in)[i]);
    ((Floats *)out)[i] = factors ? values * ((const Floats *)factors)[i] : values;
  }
  ROLLED for (size_t i = count / 4 * 4; i < count; i++)
    out[i] = apply(function, splat(in[i]))[0] * (factors ? factors[i] : 1);
}

// Replaces ggml_vec_swiglu_f32.
EXPORT(swiglu) void swiglu(int count, float *out, const float *gate, const float *up) {
  apply_to_row(SILU, count, out, gate, up);
}

static size_t rows_in_unit(const Tensor *node) { return divide_up(UNIT_VALUES, node->ne[0]); }
static size_t row_count(const Tensor *node) { return node->ne[1] * node->ne[2] * node->ne[3]; }

static float *nth_row(const Tensor *t, size_t row) {
  size_t rows = t->ne[1], planes = t->ne[2];
  return (float *)row_at(t, row % rows, row / rows % planes, row / rows / planes);
}

static void activate_rows(const void *job, size_t first, size_t end) {
  const Tensor *node = job, *gated = node->op == OP_GLU ? node->src[1] : NULL;
  size_t step = rows_in_unit(node), count = node->ne[0];
  for (size_t row = first * step; row < smaller(end * step, row_count(node)); row++) {
    float *out = nth_row(node, row), *in = nth_row(node->src[0], row);
    switch (gated ? GELU : (Function)node->params.integers[0]) {
      case TANH: apply_to_row(TANH, count, out, in, NULL); break;
      case SIGMOID: apply_to_row(SIGMOID, count, out, in, NULL); break;
      case SILU: apply_to_row(SILU, count, out, in, NULL); break;
      case GELU: apply_to_row(GELU, count, out, in, gated ? nth_row(gated, row) : NULL);
    }
  }
}

bool is_activation(const Tensor *node) {
  int function = node->params.integers[0];
  if (!has_float_rows(node) || !has_float_rows(node->src[0])) return false;
  if (node->op == OP_GLU) return function == GLU_GELU && node->src[1];
  return function == TANH || function == SIGMOID || function == GELU || function == SILU;
}

bool activate(const Tensor *node) {
  team_share(activate_rows, node, divide_up(row_count(node), rows_in_unit(node)));
  return true;
}
