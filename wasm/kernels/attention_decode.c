// Attention for a few queries, which is limited by reading the cache. A key's heads lie side by
// side there, so a unit of work is one slice for a group of heads, read a few keys at a time from
// end to end. An f16 cache is streamed through registers, and others through a small buffer.
#include "attention.h"
#include "team.h"

enum {
  MOST_QUERIES = 8,    // more fill a tile, which is then faster
  BUNCH = 4,           // queries whose sums fit the registers together
  RUN = 16,            // keys that are skipped together
  MOST_STEP = 8,       // keys that are read together
  GROUP_QUERIES = 32,  // at most, so that their scores and sums stay in the first cache
  ENOUGH_UNITS = 16,
};

typedef struct {
  const Attention *attention;
  size_t slices;
  size_t group, groups;  // key heads in a group, and groups in a batch
  // Each bunch of queries has its Eights interleaved: [eighth][query of the bunch].
  Eight *queries;      // [key head][bunch]
  Eight *sums;         // [slice][key head][bunch]
  Softmax *softmaxes;  // [slice][key head][query], the same in every lane
} Job;

// One bunch of queries of each head of a group, and the keys of a slice that any query sees.
typedef struct {
  const Attention *a;
  size_t first_head, heads, keys;
  uint32_t rows[SLICE];
  float (*scores)[SLICE];  // [head][query of the bunch], and later the weights
} Pass;

// Queries and scores each make up for half of HALF_SHRINKAGE, so that neither can overflow.
static const float HALF_WAY = 0x1p56f;

static float key_factor(const Attention *a) { return a->k->type == TYPE_F16 ? HALF_WAY : 1; }

INLINE Eight load_values(bool is_half, const uint8_t *row, size_t eighth) {
  if (!is_half) return ((const Eight *)row)[eighth];
  v128_t pairs = load_in_order(row + 16 * eighth);
  return (Eight){shrunk_upper_halves(wasm_i32x4_shl(pairs, 16)), shrunk_upper_halves(pairs)};
}

// Where `load_values` finds one head of the next `step` keys.
INLINE void locate(bool is_half, int step, const uint8_t *rows[], Eight *buffer,
                   const Tensor *cache, const uint8_t *head, const size_t offsets[]) {
  UNROLLED for (int k = 0; k < step; k++) {
    rows[k] = head + offsets[k];
    if (is_half) continue;
    Eight *row = buffer + k * (cache->ne[0] / 8);
    read_cache_row(cache->type, &row->even, 1, rows[k], cache->ne[0]);
    rows[k] = (const uint8_t *)row;
  }
}

INLINE void score_keys(bool is_half, int count, const Pass *pass, const Eight *queries) {
  const int step = count <= 2 ? 4 : 2;
  const Tensor *cache = pass->a->k;
  size_t eighths = cache->ne[0] / 8, heads = pass->heads, head_bytes = cache->nb[2];
  size_t head_queries = pass->a->queries * eighths;
  __builtin_assume(eighths > 0 && heads > 0);  // lets constants leave the outer loops
  Eight buffer[is_half ? 1 : step * eighths];
  const uint8_t *first = first_row(cache, pass->first_head);
  ROLLED for (size_t key = 0; key < pass->keys; key += step) {
    size_t offsets[MOST_STEP];
    UNROLLED for (int k = 0; k < step; k++) offsets[k] = pass->rows[key + k] * cache->nb[1];
    float *scores = &pass->scores[0][key];
    ROLLED for (size_t head = 0; head < heads; head++, scores += count * SLICE) {
      const uint8_t *rows[MOST_STEP];
      locate(is_half, step, rows, buffer, cache, first + head * head_bytes, offsets);
      Floats sums[BUNCH][4] = {};
      const Eight *query = queries + head * head_queries;
      ROLLED for (size_t d = 0; d < eighths; d++, query += count)
        UNROLLED for (int pair = 0; pair < step; pair += 2) {
          Eight keys[2] = {load_values(is_half, rows[pair], d),
                           load_values(is_half, rows[pair + 1], d)};
          UNROLLED for (int q = 0; q < count; q++) {
            Eight own = query[q];
            UNROLLED for (int k = 0; k < 2; k++) {
              Floats even = multiply_add(keys[k].even, own.even, sums[q][pair + k]);
              sums[q][pair + k] = add_in_order(keys[k].odd, own.odd, even);
            }
          }
        }
      UNROLLED for (int q = 0; q < count; q++)
        UNROLLED for (int pair = 0; pair < step; pair += 2) {
          Floats both = __builtin_shufflevector(sums[q][pair], sums[q][pair + 1], 0, 4, 1, 5) +
                        __builtin_shufflevector(sums[q][pair], sums[q][pair + 1], 2, 6, 3, 7);
          both += __builtin_shufflevector(both, both, 2, 3, 0, 1);
          wasm_v128_store64_lane(scores + q * SLICE + pair, (v128_t)both, 0);
        }
    }
  }
}

INLINE void add_values(bool is_half, int count, const Pass *pass, Eight *all_sums) {
  const int step = count <= 2 ? 4 : MOST_STEP;
  const Tensor *cache = pass->a->v;
  size_t eighths = cache->ne[0] / 8, heads = pass->heads, head_bytes = cache->nb[2];
  size_t head_sums = pass->a->queries * eighths;
  __builtin_assume(eighths > 0 && heads > 0);
  Eight buffer[is_half ? 1 : step * eighths];
  const uint8_t *first = first_row(cache, pass->first_head);
  ROLLED for (size_t key = 0; key < pass->keys; key += step) {
    size_t offsets[MOST_STEP];
    UNROLLED for (int k = 0; k < step; k++) offsets[k] = pass->rows[key + k] * cache->nb[1];
    const float *weights = &pass->scores[0][key];
    ROLLED for (size_t head = 0; head < heads; head++, weights += count * SLICE) {
      const uint8_t *rows[MOST_STEP];
      locate(is_half, step, rows, buffer, cache, first + head * head_bytes, offsets);
      v128_t held[2][4];  // few enough weights stay in registers
      UNROLLED for (int i = 0; count <= 2 && i < count * step; i++)
        held[i / step][i % step] = splat_in_order(weights + i / step * SLICE + i % step);
      Eight *stored = all_sums + head * head_sums;
      ROLLED for (size_t d = 0; d < eighths; d++, stored += count) {
        Eight sums[BUNCH];
        UNROLLED for (int q = 0; q < count; q++) sums[q] = stored[q];
        UNROLLED for (int k = 0; k < step; k++) {
          Eight values = load_values(is_half, rows[k], d);
          UNROLLED for (int q = 0; q < count; q++) {
            v128_t weight = count <= 2 ? held[q][k] : splat_in_order(weights + q * SLICE + k);
            sums[q].even = add_in_order(values.even, (Floats)weight, sums[q].even);
            sums[q].odd = add_in_order(values.odd, (Floats)weight, sums[q].odd);
          }
        }
        UNROLLED for (int q = 0; q < count; q++) stored[q] = sums[q];
      }
    }
  }
}

// Gives `function` a version of its own for each kind of cache and size of bunch.
#define SPECIALISE(function, type, count, ...)                     \
  switch ((type) == TYPE_F16 ? (int)(count) : -(int)(count)) {     \
    case 1: function(true, 1, __VA_ARGS__); break;                 \
    case 2: function(true, 2, __VA_ARGS__); break;                 \
    case 3: function(true, 3, __VA_ARGS__); break;                 \
    case BUNCH: function(true, BUNCH, __VA_ARGS__); break;         \
    case -1: function(false, 1, __VA_ARGS__); break;               \
    case -2: function(false, 2, __VA_ARGS__); break;               \
    case -3: function(false, 3, __VA_ARGS__); break;               \
    default: function(false, BUNCH, __VA_ARGS__);                  \
  }

// Converts a run of a token's mask, and says whether the token sees any of its keys.
static bool read_mask(float *biases, const uint16_t *mask, uint32_t present) {
  v128_t all_hidden = wasm_i32x4_const_splat(-1);
  UNROLLED for (int i = 0; i < RUN; i += 4) {
    v128_t bits = mask ? wasm_u32x4_load16x4(mask + i) : wasm_i32x4_const_splat(0);
    v128_t absent = (wasm_u32x4_splat(present >> i) & wasm_u32x4_const(1, 2, 4, 8)) == 0;
    v128_t hidden = absent | (bits == WORDS(F16_MINUS_INFINITY));
    Floats bias = from_upper_halves(wasm_i32x4_shl(bits, 16)) * FLOATS(LOG2_E);
    wasm_v128_store(biases + i,
                    wasm_v128_bitselect((v128_t)FLOATS(-__builtin_inff()), (v128_t)bias, hidden));
    all_hidden &= hidden;
  }
  return !wasm_i32x4_all_true(all_hidden);
}

// Lists the runs of a slice that some token sees, with each token's mask for them.
static void find_keys(Pass *pass, size_t slice, float biases[][SLICE]) {
  const Attention *a = pass->a;
  size_t tokens = a->queries / a->sharing;
  const uint16_t *masks[MOST_QUERIES];
  for (size_t t = 0; t < tokens; t++) masks[t] = query_at(a, pass->first_head, t * a->sharing).mask;
  for (size_t key = slice * SLICE; key < smaller((slice + 1) * SLICE, a->keys); key += RUN) {
    uint32_t present = find_rows(a, pass->first_head, key, RUN, pass->rows + pass->keys);
    bool seen = false;
    for (size_t t = 0; t < tokens && present; t++)
      seen |= read_mask(biases[t] + pass->keys, masks[t] ? masks[t] + key : NULL, present);
    if (seen) pass->keys += RUN;
  }
}

// Turns scores into weights, which also make up for any shrinkage of the values.
static Softmax weigh(const Attention *a, Floats *scores, const Floats *biases, size_t keys) {
  Floats largest = splat(LOWEST_SCORE), total = {}, factor = splat(key_factor(a));
  Floats hidden = FLOATS(-__builtin_inff());
  for (size_t i = 0; a->cap && i < keys / 4; i++) scores[i] = capped(scores[i] * factor, a->cap);
  if (a->cap) factor = splat(1);
  for (size_t i = 0; i < keys / 4; i++) {
    v128_t score = (v128_t)(scores[i] * factor + biases[i]);
    scores[i] = (Floats)wasm_v128_bitselect((v128_t)hidden, score, biases[i] == hidden);
    largest = maximum(largest, scores[i]);
  }
  largest = splat(largest_lane(largest));
  factor = splat(a->v->type == TYPE_F16 ? HALF_SHRINKAGE : 1);
  for (size_t i = 0; i < keys / 4; i++) {
    Floats weights = power_of_two(scores[i] - largest);
    total += weights;
    scores[i] = weights * factor;
  }
  return (Softmax){largest, splat(sum_lanes(total))};
}

static void attend_unit(const Job *job, size_t slice, size_t batch, size_t group) {
  const Attention *a = job->attention;
  size_t batch_heads = a->k->ne[2], skipped = group * job->group;
  float scores[GROUP_QUERIES][SLICE], biases[MOST_QUERIES][SLICE];
  Pass pass = {a, batch * batch_heads + skipped, smaller(job->group, batch_heads - skipped)};
  pass.scores = scores;
  find_keys(&pass, slice, biases);

  size_t first_query = pass.first_head * a->queries;
  size_t first_partial = slice * a->key_heads * a->queries + first_query;
  Eight *sums = job->sums + first_partial * (a->value_size / 8);
  __builtin_memset(sums, 0, pass.heads * a->queries * a->value_size * sizeof(float));
  for (size_t bunch = 0; bunch < a->queries; bunch += BUNCH) {
    size_t count = smaller(BUNCH, a->queries - bunch);
    const Eight *queries = job->queries + (first_query + bunch) * (a->key_size / 8);
    SPECIALISE(score_keys, a->k->type, count, &pass, queries)
    for (size_t head = 0; head < pass.heads; head++)
      for (size_t query = bunch; query < bunch + count; query++)
        job->softmaxes[first_partial + head * a->queries + query] =
            weigh(a, (Floats *)scores[head * count + query - bunch],
                  (const Floats *)biases[query / a->sharing], pass.keys);
    SPECIALISE(add_values, a->v->type, count, &pass, sums + bunch * (a->value_size / 8))
  }
}

static void attend_units(const void *given, size_t first, size_t end) {
  const Job *job = given;
  for (size_t unit = first; unit < end; unit++) {
    size_t part = unit / job->groups;
    attend_unit(job, part % job->slices, part / job->slices, unit % job->groups);
  }
}

// Where a query's Eights start among those of its key head, and how far apart they lie.
typedef struct {
  size_t start, stride;
} Place;

static Place place_of(const Attention *a, size_t key_head, size_t query, size_t size) {
  size_t bunch = query / BUNCH * BUNCH;
  return (Place){(key_head * a->queries + bunch) * (size / 8) + query % BUNCH,
                 smaller(BUNCH, a->queries - bunch)};
}

static void prepare(const Job *job, size_t key_head, size_t query) {
  const Attention *a = job->attention;
  const float *vector = query_at(a, key_head, query).vector;
  Place place = place_of(a, key_head, query, a->key_size);
  float factor = key_factor(a);
  for (size_t d = 0; d < a->key_size / 8; d++) {
    Eight given = load_eight(TYPE_F32, vector, d);
    job->queries[place.start + d * place.stride] =
        (Eight){given.even * a->scale * factor, given.odd * a->scale * factor};
  }
}

static void merge(const Job *job, size_t key_head, size_t index) {
  const Attention *a = job->attention;
  Query query = query_at(a, key_head, index);
  Softmax whole = {splat(query.largest), splat(query.total)};
  Place place = place_of(a, key_head, index, a->value_size);
  size_t eighths = a->value_size / 8, all_queries = a->key_heads * a->queries;
  Eight *out = (Eight *)query.out;
  __builtin_memset(out, 0, eighths * sizeof(Eight));
  for (size_t slice = 0; slice < job->slices; slice++) {
    size_t partial = slice * all_queries;
    Blend blend = add_slice(&whole, job->softmaxes[partial + key_head * a->queries + index]);
    const Eight *added = job->sums + partial * eighths + place.start;
    for (size_t d = 0; d < eighths; d++, added += place.stride)
      out[d] = (Eight){blended(blend, out[d].even, added->even),
                       blended(blend, out[d].odd, added->odd)};
  }
  Floats factor = normaliser(whole);
  for (size_t d = 0; d < eighths; d++) {
    Floats even = out[d].even * factor, odd = out[d].odd * factor;
    out[d] = (Eight){__builtin_shufflevector(even, odd, 0, 4, 1, 5),
                     __builtin_shufflevector(even, odd, 2, 6, 3, 7)};
  }
}

bool attend_in_slices(const Attention *a) {
  if (a->queries > MOST_QUERIES || a->keys % RUN) return false;
  Job job = {a, divide_up(a->keys, SLICE)};
  size_t batch_heads = a->k->ne[2], batches = a->key_heads / batch_heads;
  size_t widest = GROUP_QUERIES / smaller(a->queries, BUNCH);
  job.group = larger(1, smaller(widest, batch_heads * job.slices / ENOUGH_UNITS));
  job.groups = divide_up(batch_heads, job.group);

  size_t queries = a->key_heads * a->queries, partials = queries * job.slices;
  size_t eights = (queries * a->key_size + partials * a->value_size) / 8;
  job.queries = engine_malloc(eights * sizeof(Eight) + partials * sizeof(Softmax));
  if (!job.queries) return false;
  job.sums = job.queries + queries * a->key_size / 8;
  job.softmaxes = (Softmax *)(job.queries + eights);

  for (size_t i = 0; i < queries; i++) prepare(&job, i / a->queries, i % a->queries);
  team_share(attend_units, &job, batches * job.slices * job.groups);
  for (size_t i = 0; i < queries; i++) merge(&job, i / a->queries, i % a->queries);
  engine_free(job.queries);
  return true;
}
