// Attention for many queries: two matrix products on the f32 tile, with one query in each lane.
// The softmax between them then needs no sum across lanes.
#include "attention.h"
#include "team.h"

enum {
  KEYS = 32,  // converted and scored at a time
  BLOCKS = SLICE / KEYS,
  UNIT_TILES = 8,  // tiles of queries that share one conversion
  UNIT_QUERIES = UNIT_TILES * TILE_COLUMNS,
};

typedef enum { HIDDEN, VISIBLE, MIXED } Visibility;

typedef struct {
  Query queries[TILE_COLUMNS];
  Softmax whole[TILE_VECTORS];
  // Sums come in eights, even values first, as load_eight gives them.
  Lanes *vectors, *sums, *slice_sums;
  Lanes scores[SLICE];
  bool sees[BLOCKS];  // whether each block of the slice has scores
} QueryTile;

// One unit of work: some tiles of queries with one key head.
typedef struct {
  const Attention *a;
  size_t key_head;
  QueryTile *tiles, *end;
  uint32_t rows[BLOCKS][KEYS];  // of the current slice
} Unit;

static void start(const Unit *unit, QueryTile *tile, size_t first_query) {
  const Attention *a = unit->a;
  const float *vectors[TILE_COLUMNS];
  for (int lane = 0; lane < TILE_COLUMNS; lane++) {
    tile->queries[lane] = query_at(a, unit->key_head, first_query + lane);
    vectors[lane] = tile->queries[lane].vector;
    tile->whole[lane / 4].largest[lane % 4] = tile->queries[lane].largest;
    tile->whole[lane / 4].total[lane % 4] = tile->queries[lane].total;
  }
  interleave_columns(tile->vectors, vectors, a->key_size);
  __builtin_memset(tile->sums, 0, a->value_size * sizeof(Lanes));
  for (int v = 0; v < TILE_VECTORS; v++)
    for (size_t d = 0; d < a->key_size; d++) tile->vectors[d][v] *= a->scale;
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

static void unpack_keys(const Unit *unit, int block, Floats *keys) {
  const Tensor *k = unit->a->k;
  size_t size = k->ne[0];
  const uint8_t *first = first_row(k, unit->key_head), *rows[TILE_ROWS];
  Floats plain[TILE_ROWS][size / 4];
  for (int key = 0; key < KEYS; key += TILE_ROWS, keys += size) {
    for (int r = 0; r < TILE_ROWS; r++) rows[r] = first + unit->rows[block][key + r] * k->nb[1];
    if (is_float(k->type)) {
      interleave(k->type, keys, 1, rows, size);
      continue;
    }
    for (int r = 0; r < TILE_ROWS; r++) read_cache_row(k->type, plain[r], 1, rows[r], size);
    for (size_t d = 0; d < size / 4; d++) {  // the same order as `interleave` gives
      v128_t lines[TILE_ROWS];
      UNROLLED for (int r = 0; r < TILE_ROWS; r++) lines[r] = (v128_t)plain[r][d];
      transpose(lines);
      UNROLLED for (int part = 0; part < PARTIAL_SUMS; part++)
        keys[part * (size / 4) + d] = (Floats)lines[part];
    }
  }
}

static void unpack_values(const Unit *unit, int block, Floats values[][KEYS]) {
  const Tensor *v = unit->a->v;
  const uint8_t *first = first_row(v, unit->key_head);
  for (int key = 0; key < KEYS; key++) {
    const uint8_t *row = first + unit->rows[block][key] * v->nb[1];
    read_cache_row(v->type, &values[0][key], KEYS, row, v->ne[0]);
  }
}

static void score_block(Unit *unit, int block, size_t key) {
  const Attention *a = unit->a;
  uint32_t present = find_rows(a, unit->key_head, key, KEYS, unit->rows[block]);
  Floats keys[KEYS / TILE_ROWS][a->key_size];
  bool unpacked = false;
  for (QueryTile *tile = unit->tiles; tile < unit->end; tile++) {
    Visibility seen = visibility(a, tile, key, present);
    tile->sees[block] = seen != HIDDEN;
    if (seen == HIDDEN) continue;
    if (!unpacked) unpack_keys(unit, block, keys[0]);
    unpacked = true;
    Lanes *scores = tile->scores + block * KEYS;
    for (int i = 0; i < KEYS; i += TILE_ROWS)
      multiply_float_tile(scores + i, keys[i / TILE_ROWS], tile->vectors, a->key_size);
    for (int i = 0; a->cap && i < KEYS; i++)
      UNROLLED for (int v = 0; v < TILE_VECTORS; v++) scores[i][v] = capped(scores[i][v], a->cap);
    if (seen == MIXED) add_mask(tile, key, present, scores);
  }
}

// Turns the slice's scores into weights, for one vector of queries.
static Softmax weigh(QueryTile *tile, int v) {
  Floats largest = splat(LOWEST_SCORE), totals[PARTIAL_SUMS] = {};
  ROLLED for (int key = 0; key < SLICE; key += PARTIAL_SUMS) {
    const Lanes *s = tile->scores + key;
    if (tile->sees[key / KEYS])
      largest = maximum(largest, maximum(maximum(s[0][v], s[1][v]), maximum(s[2][v], s[3][v])));
  }
  ROLLED for (int key = 0; key < SLICE; key += PARTIAL_SUMS) {
    if (!tile->sees[key / KEYS]) continue;
    Lanes *scores = tile->scores + key;
    UNROLLED for (int i = 0; i < PARTIAL_SUMS; i++)
      totals[i] += scores[i][v] = power_of_two(scores[i][v] - largest);
  }
  return (Softmax){largest, (totals[0] + totals[2]) + (totals[1] + totals[3])};
}

static void add_values(const Unit *unit, int block) {
  size_t size = unit->a->value_size;
  Floats values[size / TILE_ROWS][KEYS];
  bool unpacked = false;
  for (QueryTile *tile = unit->tiles; tile < unit->end; tile++) {
    if (!tile->sees[block]) continue;
    if (!unpacked) unpack_values(unit, block, values);
    unpacked = true;
    Lanes *stored = tile->slice_sums;
    ROLLED for (size_t d = 0; d < size; d += TILE_ROWS, stored += TILE_ROWS) {
      Tile sums;
      EACH_SUM(r, v) sums[r][v] = stored[r][v];
      add_steps(sums, values[d / TILE_ROWS], tile->scores + block * KEYS, KEYS);
      EACH_SUM(r, v) stored[r][v] = sums[r][v];
    }
  }
}

static bool sees_slice(const QueryTile *tile) {
  for (int block = 0; block < BLOCKS; block++)
    if (tile->sees[block]) return true;
  return false;
}

static void attend_slice(Unit *unit, size_t first_key) {
  size_t size = unit->a->value_size;
  Blend blends[UNIT_TILES][TILE_VECTORS];
  for (int block = 0; block < BLOCKS; block++) score_block(unit, block, first_key + block * KEYS);
  for (QueryTile *tile = unit->tiles; tile < unit->end; tile++) {
    if (!sees_slice(tile)) continue;
    for (int v = 0; v < TILE_VECTORS; v++)
      blends[tile - unit->tiles][v] = add_slice(&tile->whole[v], weigh(tile, v));
    __builtin_memset(tile->slice_sums, 0, size * sizeof(Lanes));
  }
  for (int block = 0; block < BLOCKS; block++) add_values(unit, block);
  for (QueryTile *tile = unit->tiles; tile < unit->end; tile++)
    for (int v = 0; v < TILE_VECTORS && sees_slice(tile); v++) {
      Blend blend = blends[tile - unit->tiles][v];
      Lanes *sums = tile->sums, *added = tile->slice_sums;
      for (size_t d = 0; d < size; d++) sums[d][v] = blended(blend, sums[d][v], added[d][v]);
    }
}

static void finish(const Attention *a, const QueryTile *tile) {
  UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
    Floats factor = normaliser(tile->whole[v]);
    for (size_t d = 0; d < a->value_size; d += 4) {
      const Lanes *even = tile->sums + d / 8 * 8 + d % 8 / 2;
      v128_t lines[4];
      UNROLLED for (int i = 0; i < 4; i++) lines[i] = (v128_t)(even[i / 2 + i % 2 * 4][v] * factor);
      transpose(lines);
      UNROLLED for (int c = 0; c < 4; c++)
        wasm_v128_store(tile->queries[4 * v + c].out + d, lines[c]);
    }
  }
}

static void attend_unit(const Attention *a, size_t key_head, size_t first_query) {
  size_t count = smaller(UNIT_TILES, divide_up(a->queries - first_query, TILE_COLUMNS));
  QueryTile tiles[UNIT_TILES];
  Lanes vectors[count][a->key_size], sums[count][2][a->value_size];
  Unit unit = {a, key_head, tiles, tiles + count};
  for (size_t t = 0; t < count; t++) {
    tiles[t].vectors = vectors[t];
    tiles[t].sums = sums[t][0];
    tiles[t].slice_sums = sums[t][1];
    start(&unit, &tiles[t], first_query + t * TILE_COLUMNS);
  }
  for (size_t key = 0; key < a->keys; key += SLICE) attend_slice(&unit, key);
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
