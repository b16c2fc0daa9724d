// The compiled kernels of each quantised type.
#pragma once

#include "ggml.h"
#include "quantized_input.h"

// The results of a panel for each of a tile's columns.
typedef Floats PanelResults[MOST_COLUMNS][PANEL_VECTORS];

// Multiplies panels with a prepared tile. Four columns take one panel, and fewer take two.
typedef void (*TileKernel)(PanelResults *out, const uint8_t *const panels[], const uint32_t *input,
                           size_t depth);

typedef struct {
  const Format *format;
  Dot dot;
  void (*unpack)(void *unpacked, const uint8_t *const two_panels[], size_t depth);
  TileKernel one, two, four, four_unpacked;
} Quantized;

// Gives NULL for a type that has no kernels.
const Quantized *quantized_kernels(Type type);
