// Turns the graph's two kinds of product into matrices and lists of columns.
#include "floats.h"
#include "kernels.h"
#include "panels.h"
#include "product.h"

enum {
  MAX_DEPTH = 32768,  // unpacked rows then take at most 2 MB of a thread's 5 MB stack
  HINT = 1,           // the parameter that marks a product as a Hadamard transform
};

// Work for all threads. With one of them gone, it lasts as long as Python needs to get ready.
static const double NOTICE_MS = 0.17;

// When Python awaits the logits, its thread gets ready while their last rows are computed.
void stream_product(Work work, const Product *p) {
  size_t units = divide_up(p->rows, streamed_unit_rows(p)), half = units / 2;
  if (p->rows != awaited_logits()) {
    team_stream(work, p, 0, units);
    return;
  }
  double start = milliseconds();
  team_stream(work, p, 0, half);
  double half_ms = milliseconds() - start;
  size_t tail = half_ms > NOTICE_MS ? (size_t)(half * NOTICE_MS / half_ms) : half;
  team_stream(work, p, half, units - tail);
  logits_near();
  team_stream(work, p, units - tail, units);
}

static const Family *family_of(const Tensor *weights) {
  if (quantized_kernels(weights->type)) return &QUANTIZED_PRODUCTS;
  return is_float(weights->type) && weights->ne[0] % 8 == 0 ? &FLOAT_PRODUCTS : NULL;
}

// Allocates `list`, which the caller frees. Gives NULL for a product that we cannot compute.
static const Family *begin(Product *p, const Tensor *node) {
  Tensor *weights = node->src[0], *input = node->src[1];
  size_t depth = weights->ne[0], columns = element_count(node) / node->ne[0];
  const Family *family = family_of(weights);
  if (!family || depth == 0 || depth > MAX_DEPTH || weights->extra || node->params.integers[HINT] ||
      input->type != TYPE_F32 || input->nb[0] != sizeof(float) || node->type != TYPE_F32)
    return NULL;
  *p = (Product){weights->type, .weight_stride = weights->nb[1], .rows = weights->ne[1],
                 .columns = columns, .depth = depth};
  p->list = engine_malloc(columns * sizeof(Column) + family->prepared_bytes(p) + 63);
  if (!p->list) return NULL;
  p->prepared = __builtin_align_up((uint8_t *)(p->list + columns), 64);
  p->is_repacked = family == &QUANTIZED_PRODUCTS && repack(weights);
  return family;
}

void prepare_product(const Tensor *node) {
  Product p;
  if (begin(&p, node)) engine_free(p.list);
}

static void add_column(Product *p, const uint8_t *input, uint8_t *output) {
  p->list[p->columns++] = (Column){(const float *)input, (float *)output};
}

bool multiply_matrices(const Tensor *node) {
  const Tensor *weights = node->src[0], *input = node->src[1];
  Product p;
  const Family *family = begin(&p, node);
  if (!family) return false;
  size_t sharing = node->ne[2] / weights->ne[2];  // input matrices for each matrix of weights
  for (size_t i3 = 0; i3 < (size_t)node->ne[3]; i3++)
    for (size_t matrix = 0; matrix < (size_t)weights->ne[2]; matrix++) {
      p.weights = row_at(weights, 0, matrix, i3 / (node->ne[3] / weights->ne[3]));
      p.columns = 0;
      for (size_t i2 = matrix * sharing; i2 < (matrix + 1) * sharing; i2++)
        for (size_t i1 = 0; i1 < (size_t)node->ne[1]; i1++)
          add_column(&p, row_at(input, i1, i2, i3), row_at(node, i1, i2, i3));
      family->multiply(&p);
    }
  engine_free(p.list);
  return true;
}

// A mixture of experts: each token names a few of the weight matrices, or -1 for none.
bool multiply_experts(const Tensor *node) {
  const Tensor *experts = node->src[0], *input = node->src[1], *choices = node->src[2];
  Product p;
  const Family *family = choices->nb[0] == sizeof(int32_t) ? begin(&p, node) : NULL;
  if (!family) return false;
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
      family->multiply(&p);
    }
  }
  engine_free(p.list);
  return true;
}
