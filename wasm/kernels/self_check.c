// Compares each kernel with the stock code on small random tensors, before any model is loaded.
#include "floats.h"
#include "kernels.h"
#include "panels.h"

enum { CONTEXT_BYTES = 512 << 10, DEPTH = 256, ROWS = 11, HEAD_SIZE = 32, KEYS = 48 };

// The two sides round the input differently; a wrong layout is off by far more.
static const float TOLERANCE = 0.03f;

static uint32_t random_state = 1;

static uint32_t random_bits(void) {
  random_state = random_state * 1664525 + 1013904223;
  return random_state >> 16;
}

// Random bytes, with the exponent's top bit clear wherever a float could lie, so all are finite.
static Tensor *random_tensor(Context *context, Type type, int ne0, int ne1, int ne2) {
  Tensor *tensor = ggml_new_tensor_4d(context, type, ne0, ne1, ne2, 1);
  for (size_t i = 0; i < tensor->nb[3] / 2; i++)
    ((uint16_t *)tensor->data)[i] = (random_bits() & 0xBFFF) | 0x3800;
  if (type == TYPE_F32)
    for (size_t i = 0; i < tensor->nb[3] / 4; i++)
      ((float *)tensor->data)[i] = random_bits() / 32768.0f - 1;
  if (type == TYPE_MXFP4)  // each span starts with a power of two, which is 1 at 127
    for (size_t i = 0; i < tensor->nb[3]; i += tensor->nb[0]) tensor->data[i] = 126 + i % 3;
  return tensor;
}

// Indices below `limit`, and some of -1.
static Tensor *random_indices(Context *context, int ne0, int ne1, int limit) {
  Tensor *tensor = ggml_new_tensor_4d(context, TYPE_I32, ne0, ne1, 1, 1);
  for (int i = 0; i < ne0 * ne1; i++)
    ((int32_t *)tensor->data)[i] = i % 7 == 3 ? -1 : (int32_t)(random_bits() % limit);
  return tensor;
}

static Graph *graph_of(Context *context, Tensor *result) {
  Graph *graph = ggml_new_graph(context, 16, false);
  ggml_build_forward_expand(graph, result);
  return graph;
}

static Plan plan_for(const Graph *graph, int n_threads) {
  Plan plan;
  ggml_graph_plan(&plan, graph, n_threads, NULL);
  plan.work_data = engine_malloc(plan.work_size + 1);
  return plan;
}

// Computes a result through the engine, so with our kernels once they are installed.
EXPORT(evaluate) void evaluate(Context *context, Tensor *result, int n_threads) {
  Graph *graph = graph_of(context, result);
  Plan plan = plan_for(graph, n_threads);
  ggml_graph_compute(graph, &plan);
  engine_free(plan.work_data);
}

EXPORT(tensor_data) void *tensor_data(const Tensor *tensor) { return tensor->data; }

static bool are_close(const float *actual, const float *expected, size_t count) {
  float error = 0, size = 0;
  for (size_t i = 0; i < count; i++) {
    error += __builtin_fabsf(actual[i] - expected[i]);
    size += __builtin_fabsf(expected[i]);
  }
  return error < TOLERANCE * size;
}

// Runs before the hooks are installed, so `evaluate` is the stock code. Our side goes through the
// graph runner on a pool of our own making.
static bool agrees(Context *context, Tensor *result) {
  size_t count = element_count(result);
  float expected[count], *actual = (float *)result->data;
  evaluate(context, result, 1);
  __builtin_memcpy(expected, actual, sizeof expected);
  __builtin_memset(actual, 0, sizeof expected);
  if (result->op == OP_GET_ROWS) repack(result->src[0]);

  Graph *graph = graph_of(context, result);
  Plan plan = plan_for(graph, 1);
  Pool pool = {.graph = graph, .plan = &plan, .graph_stamp = 1};
  unsigned taken = nodes_taken;
  compute_thread(&(Worker){.pool = &pool});
  engine_free(plan.work_data);

  return nodes_taken == taken + 1 && are_close(actual, expected, count);
}

static Context *new_context(void) { return ggml_init(&(ContextParams){.size = CONTEXT_BYTES}); }

// Reads back what the engine's constructors wrote, before anything is written through our structs.
EXPORT(check_layout) bool check_layout(void) {
  Context *context = new_context();
  Tensor *weights = ggml_new_tensor_4d(context, TYPE_Q8_0, 64, 3, 1, 1);
  Tensor *input = ggml_new_tensor_4d(context, TYPE_F32, 64, 2, 1, 1);
  Tensor *product = ggml_mul_mat(context, weights, input);
  const Graph *graph = graph_of(context, product);
  size_t header = weights->data - (uint8_t *)weights;
  bool matches = weights->type == TYPE_Q8_0 && weights->ne[1] == 3 && weights->nb[1] == 68 &&
                 header >= sizeof(Tensor) && header <= sizeof(Tensor) + 16 &&
                 product->op == OP_MUL_MAT && product->src[1] == input &&
                 product->flags == FLAG_COMPUTE && graph->n_nodes == 1 &&
                 (void *)graph->nodes == graph + 1 && graph->nodes[0] == product;
  ggml_free(context);
  return matches;
}

// Between them, these numbers of columns reach every tile.
EXPORT(check_product) bool check_product(Type type) {
  Context *context = new_context();
  bool passed = true;
  const int columns[] = {14, 33};
  for (int i = 0; i < 2; i++) {
    Tensor *weights = random_tensor(context, type, DEPTH, ROWS, 1);
    mark_as_weights(weights);
    Tensor *input = random_tensor(context, TYPE_F32, DEPTH, columns[i], 1);
    passed &= agrees(context, ggml_mul_mat(context, weights, input));
  }
  ggml_free(context);
  return passed;
}

EXPORT(check_experts) bool check_experts(void) {
  Context *context = new_context();
  Tensor *experts = random_tensor(context, TYPE_Q8_0, DEPTH, ROWS, 3);
  Tensor *input = random_tensor(context, TYPE_F32, DEPTH, 1, 4);
  Tensor *choices = random_indices(context, 1, 4, 3);
  bool passed = agrees(context, ggml_mul_mat_id(context, experts, input, choices));
  ggml_free(context);
  return passed;
}

EXPORT(check_get_rows) bool check_get_rows(void) {
  Context *context = new_context();
  Tensor *table = random_tensor(context, TYPE_Q8_0, DEPTH, ROWS, 1);
  mark_as_weights(table);
  bool passed = agrees(context, ggml_get_rows(context, table, random_indices(context, 3, 1, ROWS)));
  ggml_free(context);
  return passed;
}

EXPORT(check_swiglu) bool check_swiglu(void) {
  const float gate[] = {-3, -0.5f, 0, 1, 4}, up[] = {9, 2, 3, -1, 0.5f};
  float actual[5], expected[5];
  swiglu(5, actual, gate, up);
  stock_swiglu(5, expected, gate, up);
  return are_close(actual, expected, 5);
}

EXPORT(check_activations) bool check_activations(void) {
  Context *context = new_context();
  Tensor *x = random_tensor(context, TYPE_F32, 7, 2, 1);
  Tensor *up = random_tensor(context, TYPE_F32, 7, 2, 1);
  bool passed = agrees(context, ggml_gelu(context, x)) && agrees(context, ggml_silu(context, x)) &&
                agrees(context, ggml_tanh(context, x)) &&
                agrees(context, ggml_sigmoid(context, x)) &&
                agrees(context, ggml_glu(context, x, up, GLU_GELU));
  ggml_free(context);
  return passed;
}

// The engine's constructor, with the sinks among its arguments. The tests call it too.
EXPORT(attention_node)
Tensor *attention_node(Context *context, Tensor *q, Tensor *k, Tensor *v, Tensor *mask,
                       Tensor *key_rows, Tensor *sinks, float scale, float max_bias, float cap) {
  Tensor *node = ggml_flash_attention(context, q, k, v, mask, key_rows, scale, max_bias, cap);
  ggml_add_sinks(node, sinks);
  return node;
}

// One token takes the decode path, and five the prefill path.
EXPORT(check_attention) bool check_attention(void) {
  Context *context = new_context();
  Tensor *rows = random_indices(context, KEYS, 1, KEYS);
  bool passed = true;
  for (int i = 0; i < 4; i++) {
    int tokens = i % 2 ? 5 : 1;
    bool is_plain = i < 2;
    Tensor *k = random_tensor(context, is_plain ? TYPE_F16 : TYPE_Q4_0, HEAD_SIZE, KEYS, 1);
    Tensor *v = random_tensor(context, is_plain ? TYPE_F16 : TYPE_Q8_0, HEAD_SIZE, KEYS, 1);
    Tensor *q = random_tensor(context, TYPE_F32, HEAD_SIZE, tokens, 2);
    Tensor *mask = random_tensor(context, TYPE_F16, KEYS, tokens, 1);
    Tensor *sinks = is_plain ? NULL : random_tensor(context, TYPE_F32, 2, 1, 1);
    for (int head = 0; sinks && head < 2; head++) ((float *)sinks->data)[head] += 4;
    passed &= agrees(context,
                     attention_node(context, q, k, v, mask, rows, sinks, 0.1f, 0, is_plain ? 0 : 1));
  }
  ggml_free(context);
  return passed;
}

EXPORT(check_recurrent) bool check_recurrent(void) {
  enum { SIZE = 8, HEADS = 4, TOKENS = 3 };
  Context *context = new_context();
  Tensor *q = random_tensor(context, TYPE_F32, SIZE, HEADS / 2, TOKENS);
  Tensor *k = random_tensor(context, TYPE_F32, SIZE, HEADS / 2, TOKENS);
  Tensor *v = random_tensor(context, TYPE_F32, SIZE, HEADS, TOKENS);
  Tensor *gates = random_tensor(context, TYPE_F32, 1, HEADS, TOKENS);
  Tensor *strengths = random_tensor(context, TYPE_F32, 1, HEADS, TOKENS);
  Tensor *state = random_tensor(context, TYPE_F32, SIZE, SIZE, HEADS);
  Tensor *taps = random_tensor(context, TYPE_F32, 4, HEADS, 1);
  bool passed = agrees(context, ggml_delta_net(context, q, k, v, gates, strengths, state, 2)) &&
                agrees(context, ggml_ssm_conv(context, v, taps));
  ggml_free(context);
  return passed;
}
