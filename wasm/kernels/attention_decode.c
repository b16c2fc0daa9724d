// Attention for a few queries: the f16 cache is streamed through registers, eight values at a
// time. Threads share out the slices.
#include "attention.h"
#include "team.h"

enum {
  MOST_QUERIES = 8,  // more fill a tile, which is then faster
  BUNCH = 4,         // queries whose sums fit the registers together
  RUN = 16,          // keys that are skipped together, and whose rows stay in the first cache
};

// One query's softmax over one slice.
typedef struct {
  Softmax softmax;  // the same in every lane
  Floats sums[];
} Partial;

typedef struct {
  const Attention *attention;
  size_t slices;
  uint8_t *partials;  // [key head][query][slice]
} Job;

// Queries and scores each make up for half of HALF_SHRINKAGE, so that neither can overflow.
static const float HALF_WAY = 0x1p56f;

INLINE Eight load_shrunk(const uint8_t *halves) {
  v128_t pairs = load_in_order(halves);
  return (Eight){shrunk_upper_halves(wasm_i32x4_shl(pairs, 16)), shrunk_upper_halves(pairs)};
}

static size_t partial_bytes(const Attention *a) {
  return sizeof(Partial) + a->value_size * sizeof(float);
}

static Partial *partial_at(const Job *job, size_t key_head, size_t query, size_t slice) {
  const Attention *a = job->attention;
  size_t index = (key_head * a->queries + query) * job->slices + slice;
  return (Partial *)(job->partials + index * partial_bytes(a));
}

// Starts a run's scores off as its mask, and says whether the query sees any of its keys.
static bool read_mask(float *scores, const uint16_t *mask, uint32_t present) {
  v128_t all_hidden = wasm_i32x4_const_splat(-1);
  UNROLLED for (int i = 0; i < RUN; i += 4) {
    v128_t bits = mask ? wasm_u32x4_load16x4(mask + i) : wasm_i32x4_const_splat(0);
    v128_t absent = (wasm_u32x4_splat(present >> i) & wasm_u32x4_const(1, 2, 4, 8)) == 0;
    v128_t hidden = absent | (bits == WORDS(F16_MINUS_INFINITY));
    Floats bias = from_upper_halves(wasm_i32x4_shl(bits, 16)) * FLOATS(LOG2_E);
    wasm_v128_store(scores + i,
                    wasm_v128_bitselect((v128_t)FLOATS(-__builtin_inff()), (v128_t)bias, hidden));
    all_hidden &= hidden;
  }
  return !wasm_i32x4_all_true(all_hidden);
}

INLINE void locate(const uint8_t *starts[RUN], const Tensor *cache, size_t key_head,
                   const uint32_t rows[RUN]) {
  const uint8_t *first = first_row(cache, key_head);
  size_t stride = cache->nb[1];
  UNROLLED for (int key = 0; key < RUN; key++) starts[key] = first + rows[key] * stride;
}

INLINE void score_run(int count, float scores[][SLICE], size_t at, const Eight *queries,
                      const uint8_t *rows[RUN], size_t size) {
  __builtin_assume(size / 8 > 0);  // lets constants leave the outer loop
  ROLLED for (size_t key = at; key < at + RUN; key += 2, rows += 2) {
    Floats sums[BUNCH][2] = {};
    const Eight *query = queries;
    const uint8_t *first = rows[0], *second = rows[1];
    ROLLED for (size_t left = size / 8; left; left--, first += 16, second += 16, query += count) {
      Eight keys[2] = {load_shrunk(first), load_shrunk(second)};
      UNROLLED for (int q = 0; q < count; q++) {
        Floats even = (Floats)load_in_order(&query[q].even);
        UNROLLED for (int k = 0; k < 2; k++)
          sums[q][k] = add_in_order(keys[k].even, even, sums[q][k]);
        Floats odd = (Floats)load_in_order(&query[q].odd);
        UNROLLED for (int k = 0; k < 2; k++)
          sums[q][k] = add_in_order(keys[k].odd, odd, sums[q][k]);
      }
    }
    UNROLLED for (int q = 0; q < count; q++) {
      Floats both = __builtin_shufflevector(sums[q][0], sums[q][1], 0, 4, 1, 5) +
                    __builtin_shufflevector(sums[q][0], sums[q][1], 2, 6, 3, 7);
      both += __builtin_shufflevector(both, both, 2, 3, 0, 1);
      both = multiply_add(both, splat(HALF_WAY), (Floats)wasm_v128_load64_zero(&scores[q][key]));
      wasm_v128_store64_lane(&scores[q][key], (v128_t)both, 0);
    }
  }
}

// Turns scores into weights, which also make up for the values' shrinkage.
static void weigh(Partial *partial, Floats *scores, size_t keys) {
  Floats largest = splat(LOWEST_SCORE), total = {};
  for (size_t i = 0; i < keys / 4; i++) largest = maximum(largest, scores[i]);
  largest = splat(largest_lane(largest));
  for (size_t i = 0; i < keys / 4; i++) {
    Floats weights = power_of_two(scores[i] - largest);
    total += weights;
    scores[i] = weights * FLOATS(HALF_SHRINKAGE);
  }
  partial->softmax = (Softmax){largest, splat(sum_lanes(total))};
}

INLINE void add_run(int count, Eight *stored, float weights[][SLICE], size_t at,
                    const uint8_t *rows[RUN], size_t size) {
  ROLLED for (size_t d = 0; d < size; d += 8, stored += count) {
    Eight sums[BUNCH];
    UNROLLED for (int q = 0; q < count; q++) sums[q] = stored[q];
    UNROLLED for (int key = 0; key < RUN; key++) {
      Eight values = load_shrunk(rows[key] + 2 * d);
      UNROLLED for (int q = 0; q < count; q++) {
        Floats weight = (Floats)splat_in_order(&weights[q][at + key]);
        sums[q].even = add_in_order(values.even, weight, sums[q].even);
        sums[q].odd = add_in_order(values.odd, weight, sums[q].odd);
      }
    }
    UNROLLED for (int q = 0; q < count; q++) stored[q] = sums[q];
  }
}

INLINE void attend_bunch(int count, const Job *job, size_t key_head, size_t first, size_t slice) {
  const Attention *a = job->attention;
  size_t first_key = slice * SLICE, end_key = smaller(first_key + SLICE, a->keys);
  Eight queries[a->key_size / 8][count], sums[a->value_size / 8][count];
  float scores[BUNCH][SLICE];
  const uint16_t *masks[BUNCH];
  ROLLED for (int q = 0; q < count; q++) {
    Query query = query_at(a, key_head, first + q);
    masks[q] = query.mask;
    for (size_t d = 0; d < a->key_size / 8; d++) {
      Eight given = load_eight(TYPE_F32, query.vector, d);
      queries[d][q] = (Eight){given.even * a->scale * HALF_WAY, given.odd * a->scale * HALF_WAY};
    }
  }

  uint32_t rows[SLICE / RUN][RUN];  // of the runs that some query sees, like the scores
  const uint8_t *starts[RUN];
  size_t runs = 0;
  ROLLED for (size_t key = first_key; key < end_key; key += RUN) {
    uint32_t present = find_rows(a, key_head, key, RUN, rows[runs]);
    bool seen = false;
    ROLLED for (int q = 0; q < count && present; q++)
      seen |= read_mask(&scores[q][runs * RUN], masks[q] ? masks[q] + key : NULL, present);
    if (!seen) continue;
    locate(starts, a->k, key_head, rows[runs]);
    score_run(count, scores, runs++ * RUN, queries[0], starts, a->key_size);
  }
  ROLLED for (int q = 0; q < count; q++)
    weigh(partial_at(job, key_head, first + q, slice), (Floats *)scores[q], runs * RUN);

  __builtin_memset(sums, 0, sizeof sums);
  ROLLED for (size_t run = 0; run < runs; run++) {
    locate(starts, a->v, key_head, rows[run]);
    add_run(count, sums[0], scores, run * RUN, starts, a->value_size);
  }
  ROLLED for (int q = 0; q < count; q++) {
    Floats *out = partial_at(job, key_head, first + q, slice)->sums;
    for (size_t d = 0; d < a->value_size / 8; d++) {
      out[2 * d] = __builtin_shufflevector(sums[d][q].even, sums[d][q].odd, 0, 4, 1, 5);
      out[2 * d + 1] = __builtin_shufflevector(sums[d][q].even, sums[d][q].odd, 2, 6, 3, 7);
    }
  }
}

static void attend_slices(const void *given, size_t first, size_t end) {
  const Job *job = given;
  const Attention *a = job->attention;
  for (size_t unit = first; unit < end; unit++) {
    // Heads lie side by side in the cache, so neighbouring units read the same pages.
    size_t key_head = unit % a->key_heads, slice = unit / a->key_heads;
    for (size_t query = 0; query < a->queries; query += BUNCH) {
      switch (a->queries - query) {
        case 1: attend_bunch(1, job, key_head, query, slice); break;
        case 2: attend_bunch(2, job, key_head, query, slice); break;
        case 3: attend_bunch(3, job, key_head, query, slice); break;
        default: attend_bunch(BUNCH, job, key_head, query, slice);
      }
    }
  }
}

static void merge(const Job *job, size_t key_head, size_t query) {
  const Attention *a = job->attention;
  Softmax whole = empty_softmax();
  Floats *out = (Floats *)query_at(a, key_head, query).out;
  size_t vectors = a->value_size / 4;
  __builtin_memset(out, 0, vectors * sizeof(Floats));
  for (size_t slice = 0; slice < job->slices; slice++) {
    const Partial *partial = partial_at(job, key_head, query, slice);
    Blend blend = add_slice(&whole, partial->softmax);
    for (size_t d = 0; d < vectors; d++) out[d] = blended(blend, out[d], partial->sums[d]);
  }
  for (size_t d = 0; d < vectors; d++) out[d] *= normaliser(whole);
}

bool attend_in_slices(const Attention *a) {
  if (a->queries > MOST_QUERIES || a->keys % RUN || a->k->type != TYPE_F16 ||
      a->v->type != TYPE_F16)
    return false;
  Job job = {a, divide_up(a->keys, SLICE)};
  job.partials = engine_malloc(a->key_heads * a->queries * job.slices * partial_bytes(a));
  if (!job.partials) return false;
  team_share(attend_slices, &job, a->key_heads * job.slices);
  for (size_t key_head = 0; key_head < a->key_heads; key_head++)
    for (size_t query = 0; query < a->queries; query++) merge(&job, key_head, query);
  engine_free(job.partials);
  return true;
}
