// Flash attention. All the queries that share a key head are handled together, so that each key
// and value is fetched and converted once for all of them.
//
// The softmax is worked out for each slice of keys alone, and the slices are blended in order.
// Decode and prefill do this with the same operations, and a hidden key adds exactly zero. A
// query's result thus depends on neither its batch, the cache's padding nor the number of threads.
#pragma once

#include "activations.h"
#include "floats.h"

enum { SLICE = 128, F16_MINUS_INFINITY = 0xFC00 };

static const float LOWEST_SCORE = -1e30f;  // finite, so that differences from it are too

typedef struct {
  const Tensor *node, *q, *k, *v, *mask;
  const Tensor *key_rows;  // which row of the cache each key is in; NULL if they are in order
  const Tensor *sinks;     // for each head, the score of a key that has no value; or NULL
  size_t key_size, value_size, keys;
  size_t key_heads;  // of all batches
  size_t sharing;    // query heads for each key head
  size_t queries;    // for each key head: tokens * sharing
  float scale;       // gives scores in base two
  float cap;         // what scores level off at, in base two; 0 if they do not
} Attention;

// A softmax over some keys: the largest score, and the total of 2^(score - largest).
typedef struct {
  Floats largest, total;
} Softmax;

// What the weighted sums so far, and a new slice's, are worth when put together.
typedef struct {
  Floats old, added;
} Blend;

INLINE Floats capped(Floats scores, float cap) { return cap * tanh_of(scores * (1 / cap)); }

INLINE Floats blended(Blend blend, Floats old, Floats added) {
  return multiply_add(added, blend.added, old * blend.old);
}

INLINE Blend add_slice(Softmax *whole, Softmax slice) {
  Floats largest = maximum(whole->largest, slice.largest);
  Blend blend = {power_of_two(whole->largest - largest), power_of_two(slice.largest - largest)};
  *whole = (Softmax){largest, blended(blend, whole->total, slice.total)};
  return blend;
}

// The total is at least one, unless the query saw no key at all.
INLINE Floats normaliser(Softmax whole) { return 1 / maximum(whole.total, splat(0.5f)); }

// Where one query's data lies.
typedef struct {
  const float *vector;
  const uint16_t *mask;  // an f16 for each key, or NULL
  float *out;
  float largest, total;  // its softmax before any key: the sink's, or an empty one
} Query;

// An index past the end gives the last query again, which fills up a tile at the edge.
Query query_at(const Attention *a, size_t key_head, size_t index);

INLINE const uint8_t *first_row(const Tensor *cache, size_t key_head) {
  return row_at(cache, 0, key_head % cache->ne[2], key_head / cache->ne[2] % cache->ne[3]);
}

// Finds the cache rows of up to 32 keys, and returns a bit for each key that has one.
// The others get row 0, which is safe to read.
uint32_t find_rows(const Attention *a, size_t key_head, size_t key, size_t count, uint32_t *rows);

// Converts `size` values of a cache of any supported type, exactly. Writes them `stride` apart.
void read_cache_row(Type type, Floats *out, size_t stride, const uint8_t *row, size_t size);
bool is_readable_cache(Type type);

void attend_in_tiles(const Attention *a);

// For few queries; otherwise returns false.
bool attend_in_slices(const Attention *a);
