// The compiled kernels of each quantised type.
#pragma once

#include "ggml.h"
#include "quantized_input.h"

// The results of a panel for each of a tile's columns.
typedef Floats PanelResults[MOST_COLUMNS][PANEL_VECTORS];

// Multiplies two panels with a tile of one or two columns, or one panel with one or two tiles of
// four columns. There are results for each panel or tile.
typedef void (*TileKernel)(PanelResults *out, const uint8_t *const panels[], const uint32_t *input,
                           size_t depth);

typedef struct {
  const Format *format, *unpacked;
  Dot dot;
  // Makes a panel of `count` rows, repeating the last one if they are fewer than eight.
  void (*interleave)(uint8_t *panel, const uint8_t *row, size_t stride, size_t count, size_t depth);
  void (*unpack)(void *unpacked, const uint8_t *const two_panels[], size_t depth);
  TileKernel one, two, four, eight, four_unpacked;
} Quantized;

// Both give NULL for a type that has no kernels. The second takes the dot that suits the processor.
const Quantized *kernels_with(Type type, Dot dot);
const Quantized *quantized_kernels(Type type);
