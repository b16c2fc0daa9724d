// One matrix product, and the two families of weight types that compute it.
#pragma once

#include "ggml.h"
#include "simd.h"
#include "team.h"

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

enum {
  UNIT_ROWS = 16,           // a unit of work is a multiple: one cache line of each output column
  STREAM_BYTES = 16 << 10,  // a unit in decode; after less, fetching ahead has hardly begun
};

INLINE size_t streamed_unit_rows(const Product *p) {
  return UNIT_ROWS * divide_up(STREAM_BYTES, UNIT_ROWS * larger(p->weight_stride, 1));
}

// Shares out a product that is limited by reading its weights, in units of `streamed_unit_rows`.
void stream_product(Work work, const Product *p);
