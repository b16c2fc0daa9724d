// Cuts a matrix product into jobs. The arithmetic is the Method's.
#include "kernels.h"
#include "product.h"
#include "team.h"

enum {
  PANEL_ROWS = 16,          // a unit of work: one cache line of each output column
  MOST_STREAMED = 3,        // more columns than this repay unpacking the weights
  STRIP_BYTES = 384 << 10,  // prepared columns that stay in a core's second-level cache
  FEWEST_STRIP_TILES = 8,   // or unpacking would take over
  MAX_DEPTH = 32768,        // an unpacked panel then takes 2 MB of a thread's 5 MB stack
  HINT = 1,                 // the parameter that marks a product as a Hadamard transform
};

typedef struct {
  const Method *method;
  const uint8_t *weights, *input;
  uint8_t *output, *prepared;
  size_t weight_stride, input_stride, output_stride;
  size_t depth, rows, columns;
} Product;

static const float *input_column(const Product *p, size_t column) {
  return (const float *)(p->input + column * p->input_stride);
}

static float *output_column(const Product *p, size_t column) {
  return (float *)(p->output + column * p->output_stride);
}

static size_t line_bytes(const Product *p) {
  return divide_up(p->depth, 32) * p->method->block_bytes;
}

static void stream_panels(const void *job, size_t first, size_t end) {
  const Product *p = job;
  for (size_t row = first * PANEL_ROWS; row < end * PANEL_ROWS; row += PANEL_ROWS)
    for (size_t column = 0; column < p->columns; column++)
      p->method->stream_rows(output_column(p, column) + row, p->weights + row * p->weight_stride,
                             p->weight_stride, smaller(PANEL_ROWS, p->rows - row),
                             p->prepared + column * column_bytes(p->depth), p->depth);
}

// A tile at the edge repeats the last row or column; store_tile drops the repeats.
static void prepare_tiles(const void *job, size_t first, size_t end) {
  const Product *p = job;
  for (size_t column = first * TILE_COLUMNS; column < end * TILE_COLUMNS; column += TILE_COLUMNS) {
    const float *columns[TILE_COLUMNS];
    for (size_t i = 0; i < TILE_COLUMNS; i++)
      columns[i] = input_column(p, smaller(column + i, p->columns - 1));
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
        output_column(p, column + c)[row + r] = ((const float *)tile[r])[c];
    return;
  }
  UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
    v128_t lines[4];
    UNROLLED for (int r = 0; r < 4; r++) lines[r] = (v128_t)tile[r][v];
    transpose(lines);
    UNROLLED for (int c = 0; c < 4; c++)
      wasm_v128_store(output_column(p, column + 4 * v + c) + row, lines[c]);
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

static size_t prepared_bytes(const Product *p) {
  if (p->columns <= MOST_STREAMED) return p->columns * column_bytes(p->depth);
  return smaller(strip_columns(p), p->columns + TILE_COLUMNS) * line_bytes(p);
}

static void multiply(const Product *p) {
  size_t panels = divide_up(p->rows, PANEL_ROWS);
  if (p->columns <= MOST_STREAMED) {
    for (size_t column = 0; column < p->columns; column++)
      p->method->prepare_column(p->prepared + column * column_bytes(p->depth),
                                input_column(p, column), p->depth);
    team_share(stream_panels, p, panels);
    return;
  }
  for (size_t column = 0; column < p->columns; column += strip_columns(p)) {
    Product strip = *p;
    strip.input += column * p->input_stride;
    strip.output += column * p->output_stride;
    strip.columns = smaller(strip_columns(p), p->columns - column);
    team_share(prepare_tiles, &strip, divide_up(strip.columns, TILE_COLUMNS));
    team_share(multiply_panels, &strip, panels);
  }
}

bool multiply_matrices(const Tensor *node) {
  const Tensor *weights = node->src[0], *input = node->src[1];
  size_t depth = weights->ne[0];
  const Method *method = quantized_method(weights->type);
  if (!method) method = float_method(weights->type, depth);
  if (!method || depth == 0 || depth > MAX_DEPTH || weights->extra || node->params.integers[HINT] ||
      input->type != TYPE_F32 || input->nb[0] != sizeof(float) || node->type != TYPE_F32)
    return false;
  Product product = {
      .method = method,
      .weight_stride = weights->nb[1],
      .input_stride = input->nb[1],
      .output_stride = node->nb[1],
      .depth = depth,
      .rows = weights->ne[1],
      .columns = input->ne[1],
  };
  void *memory = engine_malloc(prepared_bytes(&product) + 63);
  if (!memory) return false;
  product.prepared = __builtin_align_up((uint8_t *)memory, 64);
  for (size_t i3 = 0; i3 < (size_t)node->ne[3]; i3++)
    for (size_t i2 = 0; i2 < (size_t)node->ne[2]; i2++) {
      // Several input matrices may share one matrix of weights.
      product.weights = row_at(weights, 0, i2 / (node->ne[2] / weights->ne[2]),
                               i3 / (node->ne[3] / weights->ne[3]));
      product.input = row_at(input, 0, i2, i3);
      product.output = row_at(node, 0, i2, i3);
      multiply(&product);
    }
  engine_free(memory);
  return true;
}
