// The layers that carry a state from token to token: Qwen3.5's gated delta net, and the short
// convolution that it shares with LFM2 and Mamba. Tokens go one at a time, with the same operations
// whatever the batch, so the result has the same bits in any.
#include "kernels.h"
#include "simd.h"
#include "team.h"

enum { ROWS = 4, MOST_TAPS = 4, UNIT_VALUES = 16384 };

// The sum of each vector's lanes, as the lanes of one.
INLINE Floats sum_each(v128_t sums[ROWS]) {
  transpose(sums);
  return ((Floats)sums[0] + (Floats)sums[2]) + ((Floats)sums[1] + (Floats)sums[3]);
}

typedef struct {
  const Floats *query, *key;
  Floats value;  // of these rows
  float decay, strength;
} Token;

// Each row of a head's state fades, moves towards giving `value` for the key, and answers the
// query. Rows do not depend on each other, so four stay in the first cache for a whole batch.
INLINE Floats update_rows(Floats *state, const Floats *before, size_t vectors, Token token) {
  v128_t recalled[ROWS] = {}, answers[ROWS] = {};
  ROLLED for (size_t i = 0; i < vectors; i++) {
    Floats key = token.key[i];
    UNROLLED for (int r = 0; r < ROWS; r++)
      recalled[r] = (v128_t)add_in_order(before[r * vectors + i], key, (Floats)recalled[r]);
  }
  Floats decay = splat(token.decay), changes[ROWS];
  Floats change = (token.value - decay * sum_each(recalled)) * token.strength;
  UNROLLED for (int r = 0; r < ROWS; r++) changes[r] = splat(change[r]);
  ROLLED for (size_t i = 0; i < vectors; i++) {
    Floats key = token.key[i], query = token.query[i];
    UNROLLED for (int r = 0; r < ROWS; r++) {
      Floats updated = multiply_add(key, changes[r], before[r * vectors + i] * decay);
      state[r * vectors + i] = updated;
      answers[r] = (v128_t)add_in_order(updated, query, (Floats)answers[r]);
    }
  }
  return sum_each(answers);
}

// Queries and keys may be shared: heads take them in turn, and sequences in runs.
static const Floats *shared_row(const Tensor *t, const Tensor *v, size_t head, size_t sequence) {
  return (const Floats *)row_at(t, head % t->ne[1], 0, sequence / (v->ne[3] / t->ne[3]));
}

// The node holds the answers, then the state after the last token, after the one before, and so on.
static void run_head(const Tensor *node, size_t head, size_t sequence) {
  const Tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
  const Tensor *gates = node->src[3], *strengths = node->src[4], *initial = node->src[5];
  size_t size = v->ne[0], heads = v->ne[1], tokens = v->ne[2], vectors = size / 4;
  size_t snapshots = node->params.integers[0], snapshot_vectors = element_count(initial) / 4;
  Floats *answers = (Floats *)node->data + (sequence * tokens * heads + head) * vectors;
  Floats *states = (Floats *)node->data + element_count(v) / 4;
  states += (sequence * heads + head) * size * vectors;
  const Floats *queries = shared_row(q, v, head, sequence), *keys = shared_row(k, v, head, sequence);
  float scale = 1 / __builtin_sqrtf(size), decays[tokens];
  for (size_t t = 0; t < tokens; t++)
    decays[t] = power_of_two(splat(*(float *)row_at(gates, head, t, sequence) * LOG2_E))[0];

  for (size_t row = 0; row < size; row += ROWS) {
    Floats *state = states + row * vectors;
    const Floats *before = (const Floats *)row_at(initial, row, head, sequence);
    for (size_t t = 0; t < tokens; t++, before = state) {
      Token token = {
          .query = (const Floats *)((const uint8_t *)queries + t * q->nb[2]),
          .key = (const Floats *)((const uint8_t *)keys + t * k->nb[2]),
          .value = ((const Floats *)row_at(v, head, t, sequence))[row / 4],
          .decay = decays[t],
          .strength = *(const float *)row_at(strengths, head, t, sequence),
      };
      answers[t * heads * vectors + row / 4] = update_rows(state, before, vectors, token) * scale;
      size_t age = tokens - 1 - t;
      if (age && age < snapshots)
        __builtin_memcpy(state + age * snapshot_vectors, state, ROWS * size * sizeof(float));
    }
  }
}

static void run_heads(const void *job, size_t first, size_t end) {
  const Tensor *node = job;
  size_t heads = node->src[2]->ne[1];
  for (size_t unit = first; unit < end; unit++) run_head(node, unit % heads, unit / heads);
}

bool run_delta_net(const Tensor *node) {
  const Tensor *v = node->src[2], *gates = node->src[3];
  if (v->ne[0] % ROWS || gates->ne[0] != 1) return false;  // Kimi has a gate for each column
  team_share(run_heads, node, v->ne[1] * v->ne[3]);
  return true;
}

// Four channels, one to a lane. Each channel's inputs lie in a row, and slide past its taps.
INLINE void convolve_channels(int taps, const Tensor *node, size_t channel, size_t sequence) {
  const Tensor *inputs = node->src[0], *weights = node->src[1];
  const float *rows[4];
  Floats factors[MOST_TAPS], window[MOST_TAPS];
  UNROLLED for (int c = 0; c < 4; c++) {
    rows[c] = (const float *)row_at(inputs, channel + c, sequence, 0);
    const float *own = (const float *)row_at(weights, channel + c, 0, 0);
    UNROLLED for (int tap = 0; tap < taps; tap++) factors[tap][c] = own[tap];
    UNROLLED for (int tap = 1; tap < taps; tap++) window[tap][c] = rows[c][tap - 1];
  }
  uint8_t *out = row_at(node, 0, sequence, 0) + channel * sizeof(float);
  size_t stride = node->nb[1], end = inputs->ne[0];
  ROLLED for (size_t at = taps - 1; at < end; at++, out += stride) {
    UNROLLED for (int tap = 1; tap < taps; tap++) window[tap - 1] = window[tap];
    window[taps - 1] = (Floats){rows[0][at], rows[1][at], rows[2][at], rows[3][at]};
    Floats sum = window[0] * factors[0];
    UNROLLED for (int tap = 1; tap < taps; tap++) sum = multiply_add(window[tap], factors[tap], sum);
    *(Floats *)out = sum;
  }
}

// Whole cache lines, so that no two threads write to one.
static size_t channels_in_unit(const Tensor *node) {
  return 16 * divide_up(UNIT_VALUES / 16, node->ne[1] * node->ne[2]);
}

static void convolve_units(const void *job, size_t first, size_t end) {
  const Tensor *node = job;
  size_t step = channels_in_unit(node), last = smaller(end * step, node->ne[0]);
  for (size_t sequence = 0; sequence < (size_t)node->ne[2]; sequence++)
    for (size_t channel = first * step; channel < last; channel += 4) {
      if (node->src[1]->ne[0] == 3) convolve_channels(3, node, channel, sequence);
      else convolve_channels(4, node, channel, sequence);
    }
}

bool convolve(const Tensor *node) {
  const Tensor *weights = node->src[1];
  if (!has_float_rows(node->src[0]) || !has_float_rows(weights) || node->ne[0] % 4 ||
      weights->ne[0] < 3 || weights->ne[0] > MOST_TAPS)
    return false;
  team_share(convolve_units, node, divide_up(node->ne[0], channels_in_unit(node)));
  return true;
}
