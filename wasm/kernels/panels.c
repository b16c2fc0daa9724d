#include "panels.h"

#include "panel_writer.h"
#include "team.h"

// Our own bits in a tensor's flags, far above the engine's.
enum { FLAG_WEIGHTS = 1 << 28, FLAG_REPACKED = 1 << 29, FLAG_KEPT = 1 << 30 };

static double repacked_bytes;

EXPORT(count_repacked) double count_repacked(void) { return repacked_bytes; }

EXPORT(mark_as_weights) void mark_as_weights(Tensor *tensor) { tensor->flags |= FLAG_WEIGHTS; }

static void extract_row(const Format *f, uint8_t *out, const uint8_t *panel, size_t row,
                        size_t depth) {
  for (size_t span = 0; span < row_bytes(f, depth); span += f->bytes) {
    const uint8_t *in = panel + PANEL_ROWS * span;
    for (size_t at = first_word(f); at + 4 <= (size_t)f->bytes; at += 4)
      __builtin_memcpy(out + span + at, in + PANEL_ROWS * at + 4 * row, 4);
    for (size_t i = 0; i < odd_bytes_of(f); i++)
      out[span + odd_offset(f) + i] = in[odd_place(f, row) + i];
  }
}

static size_t matrix_panels(const Tensor *t) { return t->ne[1] / PANEL_ROWS; }
static size_t panel_count(const Tensor *t) { return matrix_panels(t) * t->ne[2] * t->ne[3]; }

static uint8_t *panel_at(const Tensor *t, size_t index) {
  return row_at(t, index % matrix_panels(t) * PANEL_ROWS, index / matrix_panels(t), 0);
}

static void repack_panels(const void *tensor, size_t first, size_t end) {
  const Tensor *t = tensor;
  const Quantized *k = quantized_kernels(t->type);
  uint8_t stored[PANEL_ROWS * t->nb[1]];
  for (size_t index = first; index < end; index++) {
    __builtin_memcpy(stored, panel_at(t, index), sizeof stored);
    k->interleave(panel_at(t, index), stored, t->nb[1], PANEL_ROWS, t->ne[0]);
  }
}

static bool may_repack(const Tensor *t) {
  bool is_weights = t->flags & FLAG_WEIGHTS ||
                    (t->buffer && ggml_backend_buffer_get_usage(t->buffer) == USAGE_WEIGHTS);
  return is_weights && t->op == OP_NONE && !t->view_src && !(t->flags & FLAG_KEPT);
}

bool is_repacked(const Tensor *tensor) { return tensor->flags & FLAG_REPACKED; }

bool repack(Tensor *tensor) {
  if (is_repacked(tensor)) return true;
  if (!may_repack(tensor)) return false;
  team_share(repack_panels, tensor, panel_count(tensor));
  tensor->flags |= FLAG_REPACKED;
  repacked_bytes += tensor->nb[3] * tensor->ne[3];
  return true;
}

void keep_as_stored(Tensor *tensor) {
  Tensor *t = tensor->view_src ? tensor->view_src : tensor;
  if (!is_repacked(t)) return;
  const Format *f = quantized_kernels(t->type)->format;
  uint8_t panel[PANEL_ROWS * t->nb[1]];
  for (size_t index = 0; index < panel_count(t); index++) {
    __builtin_memcpy(panel, panel_at(t, index), sizeof panel);
    for (size_t span = 0; f->reorder && span < sizeof panel; span += PANEL_ROWS * f->bytes)
      f->reorder(panel + span, true);
    for (size_t row = 0; row < PANEL_ROWS; row++)
      extract_row(f, panel_at(t, index) + row * t->nb[1], panel, row, t->ne[0]);
  }
  t->flags = (t->flags & ~FLAG_REPACKED) | FLAG_KEPT;
  repacked_bytes -= t->nb[3] * t->ne[3];
}

// Replaces the function through which the engine reads a tensor outside a graph, as some audio
// models do with the token embeddings.
EXPORT(read_tensor)
void read_tensor(void *buffer, Tensor *tensor, void *out, size_t offset, size_t size) {
  keep_as_stored(tensor);
  stock_read_tensor(buffer, tensor, out, offset, size);
}
