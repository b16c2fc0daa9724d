// Cuts a product with quantised weights into panels of rows and tiles of columns.
#include "panels.h"
#include "product.h"

enum {
  FEWEST_UNPACKED = 32,  // columns that repay unpacking the weights first
  STRIP_COLUMNS = 128,   // prepared at a time, so that they stay in the processor's caches
};

static size_t column_bytes(const Product *p) {
  const Quantized *k = quantized_kernels(p->type);
  return p->depth / k->format->group * group_words(k->format, k->dot) * sizeof(uint32_t);
}

// Tiles are four columns wide, except a last tile of one or two. Three columns repeat the last.
static size_t tile_width(const Product *p, size_t column) {
  size_t left = p->columns - smaller(column, p->columns);
  return left > 2 ? MOST_COLUMNS : left;
}

static void prepare_tiles(const void *job, size_t first, size_t end) {
  const Product *p = job;
  const Quantized *k = quantized_kernels(p->type);
  for (size_t column = first * MOST_COLUMNS; column < end * MOST_COLUMNS; column += MOST_COLUMNS) {
    uint32_t *tile = (uint32_t *)(p->prepared + column * column_bytes(p));
    size_t width = tile_width(p, column);
    for (size_t c = 0; c < width; c++)
      prepare_column(k->format, k->dot, tile + c, width,
                     p->list[smaller(column + c, p->columns - 1)].input, p->depth);
  }
}

// Rows that are not in panels already are interleaved into `spare` for each use.
static const uint8_t *panel_at(const Product *p, const Quantized *k, size_t row, uint8_t *spare) {
  const uint8_t *stored = p->weights + row * p->weight_stride;
  size_t count = smaller(PANEL_ROWS, p->rows - row);
  if (p->is_repacked && count == PANEL_ROWS) return stored;
  k->interleave(spare, stored, p->weight_stride, count, p->depth);
  return spare;
}

INLINE void store_results(const Product *p, PanelResults results, size_t row, size_t column) {
  for (size_t c = 0; c < smaller(MOST_COLUMNS, p->columns - column); c++) {
    float *out = p->list[column + c].output + row;
    if (row + PANEL_ROWS > p->rows)
      __builtin_memcpy(out, results[c], (p->rows - row) * sizeof(float));
    else
      UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) ((Floats *)out)[v] = results[c][v];
  }
}

// Two panels, or one twice, and the rows at which they start.
typedef struct {
  size_t count, rows[2];
  const uint8_t *panels[2];
} Pair;

static void multiply_pair(const Product *p, const Quantized *k, size_t line, Pair pair) {
  size_t depth = p->depth, unpacked_bytes = panel_bytes(k->unpacked, depth);
  uint8_t *unpacked = __builtin_alloca_with_align(2 * unpacked_bytes, 8 * 64);
  bool unpacks = p->columns >= FEWEST_UNPACKED;
  if (unpacks) k->unpack(unpacked, pair.panels, depth);
  PanelResults results[2];
  for (size_t column = 0, tiles; column < p->columns; column += tiles * MOST_COLUMNS) {
    const uint32_t *input = (const uint32_t *)(p->prepared + column * line);
    size_t width = tile_width(p, column);
    if (width < MOST_COLUMNS) {
      (width == 1 ? k->one : k->two)(results, pair.panels, input, depth);
      for (size_t i = 0; i < pair.count; i++) store_results(p, results[i], pair.rows[i], column);
      break;
    }
    tiles = !unpacks && tile_width(p, column + MOST_COLUMNS) == MOST_COLUMNS ? 2 : 1;
    TileKernel kernel = unpacks ? k->four_unpacked : tiles == 2 ? k->eight : k->four;
    for (size_t i = 0; i < pair.count; i++) {
      const uint8_t *panel = unpacks ? unpacked + i * unpacked_bytes : pair.panels[i];
      kernel(results, &panel, input, depth);
      for (size_t t = 0; t < tiles; t++)
        store_results(p, results[t], pair.rows[i], column + t * MOST_COLUMNS);
    }
  }
}

// Goes through the two halves of the rows side by side, a panel of each at a time.
static void multiply_rows(const Product *p, size_t first_row, size_t end_row) {
  const Quantized *k = quantized_kernels(p->type);
  size_t line = column_bytes(p), spare_bytes = panel_bytes(k->format, p->depth);
  uint8_t *spare = __builtin_alloca_with_align(2 * spare_bytes, 8 * 64);
  size_t half = PANEL_ROWS * divide_up(end_row - first_row, 2 * PANEL_ROWS);
  for (size_t row = first_row; row < first_row + half; row += PANEL_ROWS) {
    Pair pair = {row + half < end_row ? 2 : 1, {row, row + half}};
    for (size_t i = 0; i < pair.count; i++)
      pair.panels[i] = panel_at(p, k, pair.rows[i], spare + i * spare_bytes);
    pair.panels[1] = pair.panels[pair.count - 1];
    multiply_pair(p, k, line, pair);
  }
}

static void stream_units(const void *job, size_t first, size_t end) {
  const Product *p = job;
  multiply_rows(p, first * streamed_unit_rows(p), smaller(end * streamed_unit_rows(p), p->rows));
}

static void multiply_units(const void *job, size_t first, size_t end) {
  const Product *p = job;
  multiply_rows(p, first * UNIT_ROWS, smaller(end * UNIT_ROWS, p->rows));
}

static void multiply(const Product *p) {
  for (size_t column = 0; column < p->columns; column += STRIP_COLUMNS) {
    Product strip = *p;
    strip.list += column;
    strip.columns = smaller(STRIP_COLUMNS, p->columns - column);
    team_share(prepare_tiles, &strip, divide_up(strip.columns, MOST_COLUMNS));
    if (p->columns <= MOST_COLUMNS) stream_product(stream_units, &strip);
    else team_share(multiply_units, &strip, divide_up(p->rows, UNIT_ROWS));
  }
}

static size_t prepared_bytes(const Product *p) {
  return smaller(p->columns + 1, STRIP_COLUMNS) * column_bytes(p);
}

const Family QUANTIZED_PRODUCTS = {prepared_bytes, multiply};
