// Attention for many queries: two matrix products on the f32 tile, with one query in each lane.
// The softmax between them then needs no sum across lanes.
#include "attention.h"
#include "team.h"

enum {
  KEYS = 32,       // converted and scored at a time
  UNIT_TILES = 8,  // tiles of queries that share one conversion
  UNIT_QUERIES = UNIT_TILES * TILE_COLUMNS,
};

// A tile of queries, and its softmax so far.
typedef struct {
  Query queries[TILE_COLUMNS];
  Lanes largest, total;
  Lanes *vectors, *sums;
} QueryTile;

typedef enum { HIDDEN, VISIBLE, MIXED } Visibility;

static void start(const Attention *a, QueryTile *tile, size_t key_head, size_t first_query) {
  const float *vectors[TILE_COLUMNS];
  for (int lane = 0; lane < TILE_COLUMNS; lane++) {
    tile->queries[lane] = query_at(a, key_head, first_query + lane);
    vectors[lane] = tile->queries[lane].vector;
  }
  interleave(tile->vectors, vectors, a->key_size, a->scale);
  __builtin_memset(tile->sums, 0, a->value_size * sizeof(Lanes));
  for (int v = 0; v < TILE_VECTORS; v++) {
    tile->largest[v] = splat(LOWEST_SCORE);
    tile->total[v] = splat(0);
  }
}

static Visibility visibility(const Attention *a, const QueryTile *tile, size_t key,
                             uint32_t present) {
  if (present != UINT32_MAX) return present ? MIXED : HIDDEN;
  if (!a->mask) return VISIBLE;
  v128_t not_zero = {}, not_hidden = {}, hidden = WORDS(F16_MINUS_INFINITY * 0x10001u);
  ROLLED for (int lane = 0; lane < TILE_COLUMNS; lane++)
    UNROLLED for (int i = 0; i < KEYS; i += 8) {
      v128_t biases = wasm_v128_load(tile->queries[lane].mask + key + i);
      not_zero |= biases;
      not_hidden |= biases ^ hidden;
    }
  return !wasm_v128_any_true(not_zero) ? VISIBLE : wasm_v128_any_true(not_hidden) ? MIXED : HIDDEN;
}

static void add_mask(const QueryTile *tile, size_t key, uint32_t present, Lanes *scores) {
  for (int lane = 0; lane < TILE_COLUMNS; lane++) {
    const uint16_t *mask = tile->queries[lane].mask;
    for (size_t i = 0; i < KEYS; i++) {
      uint16_t bias = !(present >> i & 1) ? F16_MINUS_INFINITY : mask ? mask[key + i] : 0;
      float *score = (float *)scores[i] + lane;
      if (bias == F16_MINUS_INFINITY) *score = -__builtin_inff();
      else if (bias) *score += LOG2_E * from_upper_halves(wasm_u16x8_splat(bias))[0];
    }
  }
}

static void unpack_cache(const Tensor *cache, size_t key_head, const uint32_t *cache_rows,
                         Square *squares) {
  size_t size = cache->ne[0];
  const uint8_t *first = first_row(cache, key_head);
  for (size_t i = 0; i < KEYS; i += 4, squares += size / 4) {
    const uint8_t *rows[4];
    for (size_t r = 0; r < 4; r++) rows[r] = first + cache_rows[i + r] * cache->nb[1];
    unpack_squares(cache->type, squares, rows, size);
  }
}

// Turns the scores into weights, and adds the weighted values to the tile's sums.
static void absorb(QueryTile *tile, Lanes *scores, const Square *values, size_t size) {
  Lanes shrink;  // what the sums so far are worth beside the new largest score
  UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
    Floats largest = tile->largest[v];
    UNROLLED for (int key = 0; key < KEYS; key++) largest = maximum(largest, scores[key][v]);
    shrink[v] = power_of_two(tile->largest[v] - largest);
    Floats total = tile->total[v] * shrink[v];
    ROLLED for (int key = 0; key < KEYS; key++)
      total += scores[key][v] = power_of_two(scores[key][v] - largest);
    tile->largest[v] = largest;
    tile->total[v] = total;
  }
  Lanes *stored = tile->sums;
  ROLLED for (size_t d = 0; d < size; d += TILE_ROWS) {
    Tile sums;
    EACH_SUM (r, v) sums[r][v] = stored[d + r][v] * shrink[v];
    multiply_squares(sums, values + d / 4, size / 4, true, scores, KEYS);
    EACH_SUM (r, v) stored[d + r][v] = sums[r][v];
  }
}

static void finish(const Attention *a, const QueryTile *tile) {
  UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
    // The total is at least one, unless the query saw no key at all.
    Floats factor = 1 / maximum(tile->total[v], splat(0.5f));
    for (size_t d = 0; d < a->value_size; d += 4) {
      v128_t lines[4];
      UNROLLED for (int i = 0; i < 4; i++) lines[i] = (v128_t)(tile->sums[d + i][v] * factor);
      transpose(lines);
      UNROLLED for (int c = 0; c < 4; c++)
        wasm_v128_store(tile->queries[4 * v + c].out + d, lines[c]);
    }
  }
}

static void attend_unit(const Attention *a, size_t key_head, size_t first_query) {
  size_t count = smaller(UNIT_TILES, divide_up(a->queries - first_query, TILE_COLUMNS));
  QueryTile tiles[UNIT_TILES];
  Lanes vectors[count][a->key_size], sums[count][a->value_size], scores[KEYS];
  Square keys[KEYS / 4][a->key_size / 4], values[KEYS / 4][a->value_size / 4];
  for (size_t t = 0; t < count; t++) {
    tiles[t].vectors = vectors[t];
    tiles[t].sums = sums[t];
    start(a, &tiles[t], key_head, first_query + t * TILE_COLUMNS);
  }
  for (size_t key = 0; key < a->keys; key += KEYS) {
    uint32_t rows[KEYS], present = find_rows(a, key_head, key, KEYS, rows);
    bool unpacked = false;
    for (QueryTile *tile = tiles; tile < tiles + count; tile++) {
      Visibility seen = visibility(a, tile, key, present);
      if (seen == HIDDEN) continue;
      if (!unpacked) {
        unpack_cache(a->k, key_head, rows, keys[0]);
        unpack_cache(a->v, key_head, rows, values[0]);
        unpacked = true;
      }
      for (int i = 0; i < KEYS; i += TILE_ROWS)
        multiply_float_tile(scores + i, keys[i / 4], tile->vectors, a->key_size);
      if (seen == MIXED) add_mask(tile, key, present, scores);
      absorb(tile, scores, values[0], a->value_size);
    }
  }
  for (size_t t = 0; t < count; t++) finish(a, &tiles[t]);
}

// Late queries see the most keys. They go first, so that the job ends on short units.
static void attend_units(const void *job, size_t first, size_t end) {
  const Attention *a = job;
  size_t last_part = (a->queries - 1) / UNIT_QUERIES;
  for (size_t unit = first; unit < end; unit++)
    attend_unit(a, unit % a->key_heads, (last_part - unit / a->key_heads) * UNIT_QUERIES);
}

void attend_in_tiles(const Attention *a) {
  team_share(attend_units, a, a->key_heads * divide_up(a->queries, UNIT_QUERIES));
}
