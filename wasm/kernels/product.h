// One matrix product, and the two families of weight types that compute it.
#pragma once

#include "ggml.h"
#include "simd.h"
#include "team.h"

enum {
  STREAM_BYTES = 16 << 10,  // a unit in decode; after less, fetching ahead has hardly begun
  STRIP_BYTES = 384 << 10,  // prepared columns that stay in a core's second-level cache
  FEWEST_STRIP_COLUMNS = 64,  // or unpacking the weights would take over
};

typedef struct {
  const float *input;
  float *output;
} Column;

// One matrix of weights, and the columns that are multiplied with it.
typedef struct {
  Type type;
  bool is_repacked;
  const uint8_t *weights;
  size_t weight_stride, rows, columns;
  size_t depth;  // the length of a weight row and of an input column
  Column *list;
  uint8_t *prepared;  // room for the input in the family's own form
} Product;

typedef struct {
  // What `prepared` must hold, for any number of columns up to the product's.
  size_t (*prepared_bytes)(const Product *);
  void (*multiply)(const Product *);
} Family;

extern const Family FLOAT_PRODUCTS, QUANTIZED_PRODUCTS;

// How many columns of this size to prepare at a time: a multiple of eight.
INLINE size_t strip_columns(size_t column_bytes) {
  return larger(FEWEST_STRIP_COLUMNS, STRIP_BYTES / column_bytes / 8 * 8);
}

// A unit of work is a multiple of 16 rows, which is one cache line of each output column.
enum { UNIT_ROWS = 16 };

INLINE size_t streamed_unit_rows(const Product *p) {
  return UNIT_ROWS * divide_up(STREAM_BYTES, UNIT_ROWS * larger(p->weight_stride, 1));
}

// Shares out a product that is limited by reading its weights, in units of `streamed_unit_rows`.
void stream_product(Work work, const Product *p);
