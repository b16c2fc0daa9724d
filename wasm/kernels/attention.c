// Flash attention in f32, with one query in each lane.
//
// The queries of every head that shares a key head are handled together, so each key and value is
// converted once for all of them, and the softmax needs no sum across lanes. With few queries
// (decode) the keys are cut into slices instead, whose results are merged.
#include "floats.h"
#include "kernels.h"
#include "team.h"

enum {
  KEYS = 32,         // converted and scored at a time
  UNIT_TILES = 8,    // tiles of queries that share one conversion
  SLICE_KEYS = 256,  // fixed, so that results do not depend on the number of threads
  MAX_HEAD_SIZE = 1024,
  F16_MINUS_INFINITY = 0xFC00,
};
enum { SCALE, MAX_BIAS, SOFTCAP };  // the node's parameters

static const float LOG2_E = 1.44269504f;  // scores are kept in base two

typedef struct {
  const Tensor *node, *q, *k, *v, *mask;
  size_t key_size, value_size, keys;
  size_t sharing;  // query heads for each key head
  size_t queries;  // for each key head: tokens * sharing
  int vectors;     // in a tile of queries
  size_t parts;    // units of work for each key head
  uint8_t *slices; // a Softmax for each unit if the keys are sliced, or NULL
} Attention;

// A weighted sum of values in the making, for one tile of queries.
typedef struct {
  Floats largest[2], total[2];
  Floats values[];  // [value_size][vectors]
} Softmax;

typedef struct {
  size_t head, batch;  // of the keys
} Place;

typedef enum { HIDDEN, VISIBLE, MIXED } Visibility;

static size_t softmax_bytes(const Attention *a) {
  return sizeof(Softmax) + a->value_size * a->vectors * sizeof(Floats);
}

static Place place_of(const Attention *a, size_t unit) {
  size_t index = unit / a->parts;
  return (Place){index % a->k->ne[2], index / a->k->ne[2]};
}

static void start(const Attention *a, Softmax *softmax) {
  __builtin_memset(softmax, 0, softmax_bytes(a));
  softmax->largest[0] = softmax->largest[1] = splat(-1e30f);  // finite, so differences are too
}

// A tile at the edge repeats the last query.
static size_t token_of(const Attention *a, size_t query) {
  return smaller(query, a->queries - 1) / a->sharing;
}

static size_t head_of(const Attention *a, Place place, size_t query) {
  return place.head * a->sharing + smaller(query, a->queries - 1) % a->sharing;
}

static const uint16_t *mask_row(const Attention *a, Place place, size_t token) {
  return (const uint16_t *)row_at(a->mask, token, 0, place.batch % a->mask->ne[3]);
}

static Visibility visibility(const Attention *a, Place place, size_t query, size_t key) {
  if (key + KEYS > a->keys) return MIXED;
  if (!a->mask) return VISIBLE;
  v128_t not_zero = {}, not_hidden = {};
  size_t last = token_of(a, query + 4 * a->vectors - 1);
  for (size_t token = token_of(a, query); token <= last; token++) {
    const uint16_t *mask = mask_row(a, place, token) + key;
    UNROLLED for (int i = 0; i < KEYS; i += 8) {
      not_zero |= wasm_v128_load(mask + i);
      not_hidden |= wasm_v128_load(mask + i) ^ wasm_u16x8_const_splat(F16_MINUS_INFINITY);
    }
  }
  return !wasm_v128_any_true(not_zero) ? VISIBLE : wasm_v128_any_true(not_hidden) ? MIXED : HIDDEN;
}

static void add_mask(const Attention *a, Place place, size_t query, size_t key, float *scores) {
  size_t lanes = 4 * a->vectors, present = smaller(KEYS, a->keys - key);
  for (size_t lane = 0; lane < lanes; lane++) {
    const uint16_t *mask = a->mask ? mask_row(a, place, token_of(a, query + lane)) + key : NULL;
    for (size_t i = 0; i < KEYS; i++) {
      uint16_t bias = i >= present ? F16_MINUS_INFINITY : mask ? mask[i] : 0;
      float *score = &scores[i * lanes + lane];
      if (bias == F16_MINUS_INFINITY) *score = -__builtin_inff();
      else if (bias) *score += LOG2_E * from_upper_halves(wasm_u16x8_splat(bias))[0];
    }
  }
}

static void unpack_keys(const Attention *a, const Tensor *from, Place place, size_t key,
                        Square *squares) {
  size_t size = from->ne[0];
  const uint8_t *first = row_at(from, 0, place.head, place.batch);
  for (size_t i = 0; i < KEYS; i += 4, squares += size / 4) {
    const uint8_t *rows[4];
    for (size_t r = 0; r < 4; r++) rows[r] = first + smaller(key + i + r, a->keys - 1) * from->nb[1];
    unpack_squares(from->type, squares, rows, size);
  }
}

INLINE void score(int vectors, Floats *scores, const Square *keys, const Floats *queries,
                  size_t size) {
  ROLLED for (size_t key = 0; key < KEYS; key += tile_rows(vectors)) {
    Floats sums[8] = {};
    multiply_squares(sums, vectors, keys + key / 4 * (size / 4), size / 4, 1, false, queries, size);
    UNROLLED for (int i = 0; i < 8; i++) scores[key * vectors + i] = sums[i];
  }
}

// Turns the scores into weights, and adds the weighted values to the running sum.
INLINE void absorb(int vectors, Softmax *softmax, Floats *scores, const Square *values, size_t size) {
  Floats shrink[2];  // what the sum so far is worth beside the new largest score
  UNROLLED for (int v = 0; v < vectors; v++) {
    Floats largest = softmax->largest[v];
    UNROLLED for (int key = 0; key < KEYS; key++) largest = maximum(largest, scores[key * vectors + v]);
    shrink[v] = power_of_two(softmax->largest[v] - largest);
    Floats total = softmax->total[v] * shrink[v];
    ROLLED for (Floats *s = scores + v; s < scores + KEYS * vectors; s += vectors)
      total += *s = power_of_two(*s - largest);
    softmax->largest[v] = largest;
    softmax->total[v] = total;
  }
  ROLLED for (size_t d = 0; d < size; d += tile_rows(vectors)) {
    Floats sums[8], *stored = softmax->values + d * vectors;
    UNROLLED for (int i = 0; i < 8; i++) sums[i] = stored[i] * shrink[i % vectors];
    multiply_squares(sums, vectors, values + d / 4, 1, size / 4, true, scores, KEYS);
    UNROLLED for (int i = 0; i < 8; i++) stored[i] = sums[i];
  }
}

static void merge(const Attention *a, Softmax *into, const Softmax *other) {
  for (int v = 0; v < a->vectors; v++) {
    Floats largest = maximum(into->largest[v], other->largest[v]);
    Floats own = power_of_two(into->largest[v] - largest);
    Floats added = power_of_two(other->largest[v] - largest);
    into->largest[v] = largest;
    into->total[v] = into->total[v] * own + other->total[v] * added;
    for (size_t i = v; i < a->value_size * a->vectors; i += a->vectors)
      into->values[i] = into->values[i] * own + other->values[i] * added;
  }
}

static void finish(const Attention *a, Place place, size_t query, const Softmax *softmax) {
  size_t lanes = 4 * a->vectors;
  for (size_t lane = 0; lane < smaller(lanes, a->queries - query); lane++) {
    float total = ((const float *)softmax->total)[lane];
    float factor = total == 0 ? 0 : 1 / total;  // a query may see no key at all
    const float *values = (const float *)softmax->values + lane;
    float *out = (float *)row_at(a->node, head_of(a, place, query + lane),
                                 token_of(a, query + lane), place.batch);
    for (size_t d = 0; d < a->value_size; d++) out[d] = values[d * lanes] * factor;
  }
}

INLINE void gather_queries(int vectors, const Attention *a, Place place, size_t query, Floats *out) {
  const float *rows[8];
  for (int lane = 0; lane < 4 * vectors; lane++)
    rows[lane] = (const float *)row_at(a->q, token_of(a, query + lane),
                                       head_of(a, place, query + lane), place.batch);
  interleave(out, vectors, rows, a->key_size, a->node->params.floats[SCALE] * LOG2_E);
}

INLINE void attend_unit(int vectors, const Attention *a, size_t unit) {
  Place place = place_of(a, unit);
  size_t lanes = 4 * vectors, part = unit % a->parts, bytes = softmax_bytes(a);
  // Late queries see the most keys, so they go first and the job ends on short units.
  size_t first_query = a->slices ? 0 : (a->parts - 1 - part) * UNIT_TILES * lanes;
  size_t tiles = smaller(UNIT_TILES, divide_up(a->queries - first_query, lanes));
  size_t first_key = a->slices ? part * SLICE_KEYS : 0;
  size_t end_key = a->slices ? smaller(first_key + SLICE_KEYS, a->keys) : a->keys;

  Floats queries[tiles][a->key_size * vectors], scores[KEYS * 2];
  Floats own_sums[a->slices ? 1 : tiles * bytes / sizeof(Floats)];
  Square keys[KEYS * a->key_size / 16], values[KEYS * a->value_size / 16];
  uint8_t *sums = a->slices ? a->slices + unit * bytes : (uint8_t *)own_sums;
  for (size_t t = 0; t < tiles; t++) {
    gather_queries(vectors, a, place, first_query + t * lanes, queries[t]);
    start(a, (Softmax *)(sums + t * bytes));
  }
  for (size_t key = first_key; key < end_key; key += KEYS) {
    bool unpacked = false;
    for (size_t t = 0; t < tiles; t++) {
      Visibility seen = visibility(a, place, first_query + t * lanes, key);
      if (seen == HIDDEN) continue;
      if (!unpacked) {
        unpack_keys(a, a->k, place, key, keys);
        unpack_keys(a, a->v, place, key, values);
        unpacked = true;
      }
      score(vectors, scores, keys, queries[t], a->key_size);
      if (seen == MIXED) add_mask(a, place, first_query + t * lanes, key, (float *)scores);
      absorb(vectors, (Softmax *)(sums + t * bytes), scores, values, a->value_size);
    }
  }
  for (size_t t = 0; t < tiles && !a->slices; t++)
    finish(a, place, first_query + t * lanes, (Softmax *)(sums + t * bytes));
}

static void attend_units(const void *job, size_t first, size_t end) {
  const Attention *a = job;
  for (size_t unit = first; unit < end; unit++) {
    if (a->vectors == 1) attend_unit(1, a, unit);
    else attend_unit(2, a, unit);
  }
}

static bool is_plain_cache(const Tensor *t) {
  return is_float(t->type) && t->ne[0] % 8 == 0 && t->ne[0] <= MAX_HEAD_SIZE && t->ne[1] > 0;
}

// ALiBi, soft caps, sinks, chosen keys and quantised caches are left to the stock code.
static bool is_supported(const Attention *a) {
  const Tensor *node = a->node;
  return a->q->type == TYPE_F32 && is_plain_cache(a->k) && is_plain_cache(a->v) &&
         a->k->ne[2] == a->v->ne[2] && a->k->ne[3] == a->q->ne[3] && !node->src[4] &&
         !node->src[5] && node->params.floats[MAX_BIAS] == 0 && node->params.floats[SOFTCAP] == 0 &&
         (!a->mask || (a->mask->type == TYPE_F16 && a->mask->ne[2] == 1));
}

bool attend(const Tensor *node) {
  Attention a = {node, node->src[0], node->src[1], node->src[2], node->src[3]};
  if (!is_supported(&a)) return false;
  a.key_size = a.k->ne[0];
  a.value_size = a.v->ne[0];
  a.keys = a.k->ne[1];
  a.sharing = a.q->ne[2] / a.k->ne[2];
  a.queries = a.q->ne[1] * a.sharing;
  a.vectors = a.queries <= 4 ? 1 : 2;
  bool sliced = a.queries <= 8 && a.keys > SLICE_KEYS;
  a.parts = sliced ? divide_up(a.keys, SLICE_KEYS) : divide_up(a.queries, 8 * UNIT_TILES);
  size_t units = a.parts * a.k->ne[2] * a.k->ne[3], bytes = softmax_bytes(&a);
  if (sliced && !(a.slices = engine_malloc(units * bytes))) return false;
  team_share(attend_units, &a, units);
  if (!sliced) return true;
  for (size_t unit = 0; unit < units; unit += a.parts) {
    Softmax *whole = (Softmax *)(a.slices + unit * bytes);
    for (size_t part = 1; part < a.parts; part++)
      merge(&a, whole, (const Softmax *)(a.slices + (unit + part) * bytes));
    finish(&a, place_of(&a, unit), 0, whole);
  }
  engine_free(a.slices);
  return true;
}
