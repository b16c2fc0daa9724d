// Looks up rows of a repacked table. Many models use one tensor for token embeddings and logits.
#include "kernels.h"
#include "panels.h"
#include "team.h"

static void dequantize_row(const Format *f, float *out, const uint8_t *unpacked, size_t row,
                           size_t depth) {
  for (size_t at = 0; at < depth; unpacked += PANEL_ROWS * (UNPACKED_HEADER + f->group)) {
    Span span = {unpacked, row / 4};
    Scales scales = unpacked_scales(span);
    float scale = scales.scale[row % 4], offset = f->has_offset ? scales.offset[row % 4] : 0;
    for (int step = 0; step < f->group / 4; step++, at += 4) {
      v128_t bytes = wasm_i32x4_splat(word(span, UNPACKED_HEADER + 4 * step)[row % 4]);
      v128_t quants = wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(bytes));
      *(Floats *)(out + at) = to_floats(quants - (f->has_offset ? 0 : f->centre)) * scale - offset;
    }
  }
}

static void look_up(const void *job, size_t first, size_t end) {
  const Tensor *node = job, *table = node->src[0], *indices = node->src[1];
  const Quantized *kernels = kernels_with(table->type, PAIRS);  // which unpacks to whole bytes
  size_t depth = table->ne[0], rows = table->ne[1];
  uint8_t spare[PANEL_ROWS * table->nb[1]];
  uint8_t unpacked[2 * panel_bytes(kernels->unpacked, depth)];
  for (size_t i = first; i < end; i++) {
    size_t row = ((const int32_t *)indices->data)[i], top = row - row % PANEL_ROWS;
    const uint8_t *panel = row_at(table, top, 0, 0);
    if (top + PANEL_ROWS > rows) {
      kernels->interleave(spare, panel, table->nb[1], rows - top, depth);
      panel = spare;
    }
    kernels->unpack(unpacked, (const uint8_t *[]){panel, panel}, depth);
    dequantize_row(kernels->format, (float *)row_at(node, i, 0, 0), unpacked, row - top, depth);
  }
}

bool get_rows(const Tensor *node) {
  const Tensor *table = node->src[0], *indices = node->src[1];
  if (!is_repacked(table) || node->type != TYPE_F32 || indices->nb[0] != sizeof(int32_t) ||
      element_count(indices) != indices->ne[0])
    return false;
  // The stock code has the message for an index out of range.
  for (int64_t i = 0; i < indices->ne[0]; i++)
    if (((const uint32_t *)indices->data)[i] >= table->ne[1]) return false;
  team_share(look_up, node, indices->ne[0]);
  return true;
}
