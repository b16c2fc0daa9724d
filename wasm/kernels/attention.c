#include "attention.h"

#include "kernels.h"

enum { SCALE, MAX_BIAS, SOFTCAP };  // the node's parameters
enum { MAX_HEAD_SIZE = 1024 };

Query query_at(const Attention *a, size_t key_head, size_t index) {
  index = smaller(index, a->queries - 1);
  size_t token = index / a->sharing, batch = key_head / a->k->ne[2];
  size_t head = key_head % a->k->ne[2] * a->sharing + index % a->sharing;
  return (Query){
      .vector = (const float *)row_at(a->q, token, head, batch),
      .mask = a->mask ? (const uint16_t *)row_at(a->mask, token, 0, batch % a->mask->ne[3]) : NULL,
      .out = (float *)row_at(a->node, head, token, batch),
      .largest = a->sinks ? ((const float *)a->sinks->data)[head] * LOG2_E : LOWEST_SCORE,
      .total = a->sinks ? 1 : 0,
  };
}

uint32_t find_rows(const Attention *a, size_t key_head, size_t key, size_t count, uint32_t *rows) {
  const int32_t *listed = NULL;
  if (a->key_rows) listed = (const int32_t *)row_at(a->key_rows, key_head / a->k->ne[2], 0, 0);
  uint32_t present = 0;
  for (size_t i = 0; i < count; i++, key++) {
    int32_t row = key >= a->keys ? -1 : listed ? listed[key] : (int32_t)key;
    rows[i] = row < 0 ? 0 : row;
    present |= (uint32_t)(row >= 0) << i;
  }
  return present;
}

static bool is_plain_cache(const Tensor *t) {
  return is_readable_cache(t->type) && t->ne[0] % 8 == 0 && t->ne[0] <= MAX_HEAD_SIZE &&
         t->ne[1] > 0;
}

// ALiBi is left to the stock code.
static bool is_supported(const Attention *a) {
  return a->q->type == TYPE_F32 && is_plain_cache(a->k) && is_plain_cache(a->v) &&
         a->k->ne[2] == a->v->ne[2] && a->node->params.floats[MAX_BIAS] == 0 &&
         (!a->mask || (a->mask->type == TYPE_F16 && a->mask->ne[2] == 1));
}

bool attend(const Tensor *node) {
  Tensor *const *sources = node->src;
  Attention a = {node, sources[0], sources[1], sources[2], sources[3], sources[5], sources[4]};
  if (!is_supported(&a)) return false;
  a.key_size = a.k->ne[0];
  a.value_size = a.v->ne[0];
  a.keys = a.key_rows ? a.key_rows->ne[0] : a.k->ne[1];
  a.key_heads = a.k->ne[2] * a.q->ne[3];
  a.sharing = a.q->ne[2] / a.k->ne[2];
  a.queries = a.q->ne[1] * a.sharing;
  a.scale = node->params.floats[SCALE] * LOG2_E;
  a.cap = node->params.floats[SOFTCAP] * LOG2_E;
  if (!attend_in_slices(&a)) attend_in_tiles(&a);
  return true;
}
