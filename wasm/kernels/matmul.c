// Cuts a matrix product into jobs. The arithmetic is the Method's.
#include "kernels.h"
#include "product.h"
#include "team.h"

enum {
  PANEL_ROWS = 16,          // a unit of work: one cache line of each output column
  STREAM_BYTES = 16 << 10,  // a unit in decode; after less, fetching ahead has hardly begun
  MOST_STREAMED = 3,        // more columns than this repay unpacking the weights
  STRIP_BYTES = 384 << 10,  // prepared columns that stay in a core's second-level cache
  FEWEST_STRIP_TILES = 8,   // or unpacking would take over
  MAX_DEPTH = 32768,        // an unpacked panel then takes 2 MB of a thread's 5 MB stack
  HINT = 1,                 // the parameter that marks a product as a Hadamard transform
};

// Work for all threads. With one of them gone, it lasts as long as Python needs to get ready.
static const double NOTICE_MS = 0.17;

typedef struct {
  const float *input;
  float *output;
} Column;

// One matrix of weights, and the columns that are multiplied with it.
typedef struct {
  const Method *method;
  const uint8_t *weights;
  size_t weight_stride, depth, rows, columns;
  Column *list;
  uint8_t *prepared;
} Product;

static size_t line_bytes(const Product *p) {
  return divide_up(p->depth, 32) * p->method->block_bytes;
}

static size_t unit_rows(const Product *p) {
  return PANEL_ROWS * divide_up(STREAM_BYTES, PANEL_ROWS * larger(p->weight_stride, 1));
}

static void stream_units(const void *job, size_t first, size_t end) {
  const Product *p = job;
  size_t end_row = smaller(end * unit_rows(p), p->rows);
  // Further columns must find the rows still in the cache.
  size_t run = p->columns == 1 ? p->rows : PANEL_ROWS;
  for (size_t row = first * unit_rows(p); row < end_row; row += run)
    for (size_t column = 0; column < p->columns; column++)
      p->method->stream_rows(p->list[column].output + row, p->weights + row * p->weight_stride,
                             p->weight_stride, smaller(run, end_row - row),
                             p->prepared + column * column_bytes(p->depth), p->depth);
}

// For the logits, when Python awaits them. Its thread gets ready while the last rows are computed.
static void stream_with_notice(const Product *p, size_t units) {
  size_t half = units / 2;
  double start = milliseconds();
  team_stream(stream_units, p, 0, half);
  double half_ms = milliseconds() - start;
  size_t tail = half_ms > NOTICE_MS ? (size_t)(half * NOTICE_MS / half_ms) : half;
  team_stream(stream_units, p, half, units - tail);
  logits_near();
  team_stream(stream_units, p, units - tail, units);
}

// A tile at the edge repeats the last row or column; store_tile drops the repeats.
static void prepare_tiles(const void *job, size_t first, size_t end) {
  const Product *p = job;
  for (size_t column = first * TILE_COLUMNS; column < end * TILE_COLUMNS; column += TILE_COLUMNS) {
    const float *columns[TILE_COLUMNS];
    for (size_t i = 0; i < TILE_COLUMNS; i++)
      columns[i] = p->list[smaller(column + i, p->columns - 1)].input;
    p->method->prepare_columns(p->prepared + column * line_bytes(p), columns, p->depth);
  }
}

static void unpack_tile(const Product *p, uint8_t *unpacked, size_t row) {
  const uint8_t *rows[TILE_ROWS];
  for (size_t i = 0; i < TILE_ROWS; i++)
    rows[i] = p->weights + smaller(row + i, p->rows - 1) * p->weight_stride;
  p->method->unpack_rows(unpacked, rows, p->depth);
}

static void store_tile(const Product *p, Tile tile, size_t row, size_t column) {
  if (row + TILE_ROWS > p->rows || column + TILE_COLUMNS > p->columns) {
    for (size_t c = 0; c < smaller(TILE_COLUMNS, p->columns - column); c++)
      for (size_t r = 0; r < smaller(TILE_ROWS, p->rows - row); r++)
        p->list[column + c].output[row + r] = ((const float *)tile[r])[c];
    return;
  }
  UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
    v128_t lines[4];
    UNROLLED for (int r = 0; r < 4; r++) lines[r] = (v128_t)tile[r][v];
    transpose(lines);
    UNROLLED for (int c = 0; c < 4; c++)
      wasm_v128_store(p->list[column + 4 * v + c].output + row, lines[c]);
  }
}

static void multiply_panels(const void *job, size_t first, size_t end) {
  const Product *p = job;
  size_t line = line_bytes(p);
  uint8_t *panel = __builtin_alloca_with_align(PANEL_ROWS * line, 8 * 64);
  for (size_t top = first * PANEL_ROWS; top < end * PANEL_ROWS; top += PANEL_ROWS) {
    size_t rows = smaller(PANEL_ROWS, p->rows - top);
    for (size_t r = 0; r < rows; r += TILE_ROWS) unpack_tile(p, panel + r * line, top + r);
    for (size_t column = 0; column < p->columns; column += TILE_COLUMNS)
      for (size_t r = 0; r < rows; r += TILE_ROWS) {
        Tile tile;
        p->method->multiply_tile(tile, panel + r * line, p->prepared + column * line, p->depth);
        store_tile(p, tile, top + r, column);
      }
  }
}

static size_t strip_columns(const Product *p) {
  return TILE_COLUMNS * larger(FEWEST_STRIP_TILES, STRIP_BYTES / (TILE_COLUMNS * line_bytes(p)));
}

static void multiply(const Product *p) {
  if (p->columns <= MOST_STREAMED) {
    for (size_t column = 0; column < p->columns; column++)
      p->method->prepare_column(p->prepared + column * column_bytes(p->depth),
                                p->list[column].input, p->depth);
    size_t units = divide_up(p->rows, unit_rows(p));
    if (p->rows == awaited_logits()) stream_with_notice(p, units);
    else team_stream(stream_units, p, 0, units);
    return;
  }
  for (size_t column = 0; column < p->columns; column += strip_columns(p)) {
    Product strip = *p;
    strip.list += column;
    strip.columns = smaller(strip_columns(p), p->columns - column);
    team_share(prepare_tiles, &strip, divide_up(strip.columns, TILE_COLUMNS));
    team_share(multiply_panels, &strip, divide_up(p->rows, PANEL_ROWS));
  }
}

// Chooses the method and allocates `list`, which the caller frees, unless it returns false.
static bool begin(Product *p, const Tensor *node) {
  const Tensor *weights = node->src[0], *input = node->src[1];
  size_t depth = weights->ne[0], columns = element_count(node) / node->ne[0];
  const Method *method = quantized_method(weights->type, depth);
  if (!method) method = float_method(weights->type, depth);
  if (!method || depth == 0 || depth > MAX_DEPTH || weights->extra || node->params.integers[HINT] ||
      input->type != TYPE_F32 || input->nb[0] != sizeof(float) || node->type != TYPE_F32)
    return false;
  *p = (Product){method, NULL, weights->nb[1], depth, weights->ne[1]};
  size_t streamed = smaller(columns, MOST_STREAMED) * column_bytes(depth);
  size_t tiled = smaller(columns + TILE_COLUMNS, strip_columns(p)) * line_bytes(p);
  p->list = engine_malloc(columns * sizeof(Column) + larger(streamed, tiled) + 63);
  p->prepared = __builtin_align_up((uint8_t *)p->list + columns * sizeof(Column), 64);
  return p->list != NULL;
}

static void add_column(Product *p, const uint8_t *input, uint8_t *output) {
  p->list[p->columns++] = (Column){(const float *)input, (float *)output};
}

bool multiply_matrices(const Tensor *node) {
  const Tensor *weights = node->src[0], *input = node->src[1];
  Product p;
  if (!begin(&p, node)) return false;
  size_t sharing = node->ne[2] / weights->ne[2];  // input matrices for each matrix of weights
  for (size_t i3 = 0; i3 < (size_t)node->ne[3]; i3++)
    for (size_t matrix = 0; matrix < (size_t)weights->ne[2]; matrix++) {
      p.weights = row_at(weights, 0, matrix, i3 / (node->ne[3] / weights->ne[3]));
      p.columns = 0;
      for (size_t i2 = matrix * sharing; i2 < (matrix + 1) * sharing; i2++)
        for (size_t i1 = 0; i1 < (size_t)node->ne[1]; i1++)
          add_column(&p, row_at(input, i1, i2, i3), row_at(node, i1, i2, i3));
      multiply(&p);
    }
  engine_free(p.list);
  return true;
}

// A mixture of experts: each token names a few of the weight matrices, or -1 for none.
bool multiply_experts(const Tensor *node) {
  const Tensor *experts = node->src[0], *input = node->src[1], *choices = node->src[2];
  Product p;
  if (choices->nb[0] != sizeof(int32_t) || !begin(&p, node)) return false;
  for (int32_t expert = -1; expert < experts->ne[2]; expert++) {
    p.columns = 0;
    for (size_t token = 0; token < (size_t)choices->ne[1]; token++)
      for (size_t i = 0; i < (size_t)choices->ne[0]; i++)
        if (((const int32_t *)row_at(choices, token, 0, 0))[i] == expert)
          add_column(&p, row_at(input, i % input->ne[1], token, 0), row_at(node, i, token, 0));
    if (expert < 0) {
      for (size_t i = 0; i < p.columns; i++)
        __builtin_memset(p.list[i].output, 0, p.rows * sizeof(float));
    } else if (p.columns) {
      p.weights = row_at(experts, 0, expert, 0);
      multiply(&p);
    }
  }
  engine_free(p.list);
  return true;
}
