// Matrix products with F16, BF16 and F32 weights. The input stays f32.
#include "floats.h"
#include "product.h"

enum {
  MOST_STREAMED = 3,        // more columns than this repay converting the weights first
  STRIP_BYTES = 384 << 10,  // prepared columns that stay in a core's second-level cache
  FEWEST_STRIP_TILES = 8,   // or converting would take over
};

static size_t line_bytes(const Product *p) { return p->depth * sizeof(float); }

static size_t strip_columns(const Product *p) {
  return TILE_COLUMNS * larger(FEWEST_STRIP_TILES, STRIP_BYTES / (TILE_COLUMNS * line_bytes(p)));
}

static void split_column(void *prepared, const float *column, size_t depth) {
  for (size_t i = 0; i < depth / 8; i++) ((Eight *)prepared)[i] = load_eight(TYPE_F32, column, i);
}

// Four rows at a time, so that no addition waits for the one before.
INLINE void stream_rows(Type type, float *out, const uint8_t *weights, size_t stride, size_t rows,
                        const Eight *column, size_t depth) {
  size_t length = divide_up(rows, 4);
  ROLLED for (size_t r = 0; r < length; r++) {
    size_t row[4];
    UNROLLED for (int s = 0; s < 4; s++) row[s] = smaller(r + s * length, rows - 1);
    Floats sums[4] = {};
    ROLLED for (size_t i = 0; i < depth / 8; i++) {
      Eight input = column[i];
      UNROLLED for (int s = 0; s < 4; s++) {
        Eight values = load_eight(type, weights + row[s] * stride, i);
        sums[s] =
            add_in_order(values.odd, input.odd, multiply_add(values.even, input.even, sums[s]));
      }
    }
    UNROLLED for (int s = 0; s < 4; s++) out[row[s]] = sum_lanes(sums[s]);
  }
}

static void stream_units(const void *job, size_t first, size_t end) {
  const Product *p = job;
  size_t end_row = smaller(end * streamed_unit_rows(p), p->rows);
  // Further columns must find the rows still in the cache.
  size_t run = p->columns == 1 ? p->rows : UNIT_ROWS, stride = p->weight_stride;
  for (size_t row = first * streamed_unit_rows(p); row < end_row; row += run)
    for (size_t column = 0; column < p->columns; column++) {
      float *out = p->list[column].output + row;
      const uint8_t *weights = p->weights + row * stride;
      const Eight *input = (const Eight *)(p->prepared + column * line_bytes(p));
      size_t rows = smaller(run, end_row - row);
      switch (p->type) {
        case TYPE_F16: stream_rows(TYPE_F16, out, weights, stride, rows, input, p->depth); break;
        case TYPE_BF16: stream_rows(TYPE_BF16, out, weights, stride, rows, input, p->depth); break;
        default: stream_rows(TYPE_F32, out, weights, stride, rows, input, p->depth);
      }
    }
}

// A tile at the edge repeats the last row or column; store_tile drops the repeats.
static void prepare_tiles(const void *job, size_t first, size_t end) {
  const Product *p = job;
  for (size_t column = first * TILE_COLUMNS; column < end * TILE_COLUMNS; column += TILE_COLUMNS) {
    const float *columns[TILE_COLUMNS];
    for (size_t i = 0; i < TILE_COLUMNS; i++)
      columns[i] = p->list[smaller(column + i, p->columns - 1)].input;
    interleave_columns(p->prepared + column * line_bytes(p), columns, p->depth);
  }
}

static void unpack_tile(const Product *p, uint8_t *unpacked, size_t row) {
  const uint8_t *rows[TILE_ROWS];
  for (size_t i = 0; i < TILE_ROWS; i++)
    rows[i] = p->weights + smaller(row + i, p->rows - 1) * p->weight_stride;
  interleave(p->type, (Floats *)unpacked, 1, rows, p->depth);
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

static void multiply_units(const void *job, size_t first, size_t end) {
  const Product *p = job;
  size_t line = line_bytes(p);
  uint8_t *unpacked = __builtin_alloca_with_align(UNIT_ROWS * line, 8 * 64);
  for (size_t top = first * UNIT_ROWS; top < end * UNIT_ROWS; top += UNIT_ROWS) {
    size_t rows = smaller(UNIT_ROWS, p->rows - top);
    for (size_t r = 0; r < rows; r += TILE_ROWS) unpack_tile(p, unpacked + r * line, top + r);
    for (size_t column = 0; column < p->columns; column += TILE_COLUMNS)
      for (size_t r = 0; r < rows; r += TILE_ROWS) {
        Tile tile;
        multiply_float_tile(tile, unpacked + r * line, p->prepared + column * line, p->depth);
        store_tile(p, tile, top + r, column);
      }
  }
}

static void multiply(const Product *p) {
  if (p->columns <= MOST_STREAMED) {
    for (size_t column = 0; column < p->columns; column++)
      split_column(p->prepared + column * line_bytes(p), p->list[column].input, p->depth);
    stream_product(stream_units, p);
    return;
  }
  size_t most = strip_columns(p);
  for (size_t column = 0; column < p->columns; column += most) {
    Product strip = *p;
    strip.list += column;
    strip.columns = smaller(most, p->columns - column);
    team_share(prepare_tiles, &strip, divide_up(strip.columns, TILE_COLUMNS));
    team_share(multiply_units, &strip, divide_up(p->rows, UNIT_ROWS));
  }
}

static size_t prepared_bytes(const Product *p) {
  return smaller(p->columns + TILE_COLUMNS, strip_columns(p)) * line_bytes(p);
}

const Family FLOAT_PRODUCTS = {prepared_bytes, multiply};
