#include "panels.h"

#include "team.h"

// Our own bits in a tensor's flags, far above the engine's.
enum { FLAG_WEIGHTS = 1 << 28, FLAG_REPACKED = 1 << 29, FLAG_KEPT = 1 << 30 };

static double repacked_bytes;

EXPORT(count_repacked) double count_repacked(void) { return repacked_bytes; }

EXPORT(mark_as_weights) void mark_as_weights(Tensor *tensor) { tensor->flags |= FLAG_WEIGHTS; }

// A stored span is whole words and at most one shorter field: the scale at the start of a plain
// type, or the factor at the end of a K type.
static size_t odd_bytes_of(const Format *f) { return f->bytes % 4; }
static size_t first_word(const Format *f) { return f->weights == BLOCK ? odd_bytes_of(f) : 0; }
static size_t odd_offset(const Format *f) { return first_word(f) ? 0 : f->bytes - odd_bytes_of(f); }

// Where a row's odd field lies among the eight. Two rows' f16 share a word: see `lone_half`.
static size_t odd_place(const Format *f, size_t row) {
  return PANEL_ROWS * odd_offset(f) + (odd_bytes_of(f) == 2 ? row % 4 * 4 + row / 4 * 2 : row);
}

static void reorder_panel(const Format *f, uint8_t *panel, size_t depth, bool back_to_stored) {
  if (!f->reorder) return;
  for (size_t span = 0; span < row_bytes(f, depth); span += f->bytes)
    f->reorder(panel + PANEL_ROWS * span, back_to_stored);
}

void interleave_panel(const Format *f, uint8_t *panel, const uint8_t *row, size_t stride,
                      size_t count, size_t depth) {
  size_t bytes = f->bytes, odd = odd_bytes_of(f), odd_at = odd_offset(f);
  size_t first = first_word(f), last = first + bytes - odd - 16, end = row_bytes(f, depth);
  for (size_t half = 0; half < PANEL_VECTORS; half++) {
    const uint8_t *rows[4];
    UNROLLED for (size_t r = 0; r < 4; r++)
      rows[r] = row + smaller(4 * half + r, count - 1) * stride;
    for (size_t span = 0; span < end; span += bytes) {
      uint8_t *out = panel + PANEL_ROWS * span;
      // Four words at a time. The last four may overlap those before.
      for (size_t next = first; next < last + 16; next += 16) {
        size_t at = smaller(next, last);
        v128_t words[4];
        UNROLLED for (int r = 0; r < 4; r++) words[r] = wasm_v128_load(rows[r] + span + at);
        transpose(words);
        UNROLLED for (int w = 0; w < 4; w++)
          wasm_v128_store(out + PANEL_ROWS * (at + 4 * w) + 16 * half, words[w]);
      }
      UNROLLED for (size_t r = 0; r < 4; r++) {
        uint8_t *place = out + odd_place(f, 4 * half + r);
        if (odd == 2) __builtin_memcpy(place, rows[r] + span + odd_at, 2);
        if (odd == 1) *place = rows[r][span + odd_at];
      }
    }
  }
  reorder_panel(f, panel, depth, false);
}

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
  uint8_t stored[PANEL_ROWS * t->nb[1]];
  for (size_t index = first; index < end; index++) {
    __builtin_memcpy(stored, panel_at(t, index), sizeof stored);
    interleave_panel(quantized_kernels(t->type)->format, panel_at(t, index), stored, t->nb[1],
                     PANEL_ROWS, t->ne[0]);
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
    reorder_panel(f, panel, t->ne[0], true);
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
