// The engine's structures and functions, as laid out in the pinned wllama build.
// self_check.c compares these layouts with what the engine's own constructors produce.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(#name)))
#define ENGINE(name) __attribute__((import_module("engine"), import_name(#name)))

typedef enum {
  TYPE_F32 = 0,
  TYPE_F16 = 1,
  TYPE_Q4_0 = 2,
  TYPE_Q4_1 = 3,
  TYPE_Q5_0 = 6,
  TYPE_Q5_1 = 7,
  TYPE_Q8_0 = 8,
  TYPE_Q2_K = 10,
  TYPE_Q3_K = 11,
  TYPE_Q4_K = 12,
  TYPE_Q5_K = 13,
  TYPE_Q6_K = 14,
  TYPE_IQ4_NL = 20,
  TYPE_IQ4_XS = 23,
  TYPE_I32 = 26,
  TYPE_BF16 = 30,
  TYPE_MXFP4 = 39,
} Type;

typedef enum {
  OP_NONE = 0,
  OP_MUL_MAT = 29,
  OP_MUL_MAT_ID = 30,
  OP_RESHAPE = 36,
  OP_VIEW = 37,
  OP_PERMUTE = 38,
  OP_TRANSPOSE = 39,
  OP_GET_ROWS = 40,
  OP_SET_ROWS = 42,
  OP_ROPE = 48,
  OP_FLASH_ATTENTION = 74,
  OP_SSM_CONV = 76,
  OP_GATED_DELTA_NET = 86,
  OP_UNARY = 92,
  OP_GLU = 101,
} Op;

enum { FLAG_COMPUTE = 16, MAX_SOURCES = 10, USAGE_WEIGHTS = 1, GLU_GELU = 1 };

typedef struct Tensor {
  Type type;
  void *buffer;
  int64_t ne[4];  // elements in each dimension
  size_t nb[4];   // strides in bytes
  Op op;
  union {
    int32_t integers[16];
    float floats[16];
  } params;
  int32_t flags;
  struct Tensor *src[MAX_SOURCES];
  struct Tensor *view_src;
  size_t view_offset;
  uint8_t *data;
  char name[64];
  void *extra;  // set when a backend has rearranged the data
} Tensor;

typedef struct {
  int size, n_nodes, n_leafs;
  Tensor **nodes;
  void *unused[7];
  int order;
  uint64_t uid;
} Graph;

typedef struct Pool Pool;

typedef struct {
  size_t work_size;
  uint8_t *work_data;
  int n_threads;
  Pool *pool;
  void *abort_callback, *abort_data;
  bool use_reference;
} Plan;

struct Pool {
  uint8_t mutex_and_condition[sizeof(void *) == 8 ? 88 : 72];
  Graph *graph;
  Plan *plan;
  atomic_uint graph_stamp;  // graphs started << 16 | threads on the current one
  _Alignas(64) atomic_uint barrier_arrived;
  _Alignas(64) atomic_uint barrier_round;
  _Alignas(64) atomic_int current_chunk;
  bool stop, pause;
  int abort_at_node;
  struct Worker *workers;
  int n_threads, priority;
  uint32_t poll;  // how long an idle thread spins before it sleeps
  int status;
};

typedef struct Worker {
  void *thread;
  int last_graph;
  bool pending, cpu_mask[512];
  Pool *pool;
  int index;
} Worker;

typedef struct Context Context;

typedef struct {
  size_t size;
  void *buffer;
  bool no_alloc;
} ContextParams;

// From plugin.js.
ENGINE(milliseconds) double milliseconds(void);
ENGINE(lends_a_core) bool lends_a_core(void);
ENGINE(awaited_logits) unsigned awaited_logits(void);
ENGINE(logits_near) void logits_near(void);
ENGINE(logits_ready) void logits_ready(const void *logits);

ENGINE(malloc) void *engine_malloc(size_t size);
ENGINE(free) void engine_free(void *pointer);
ENGINE(compute_thread) void stock_compute_thread(Worker *worker);
ENGINE(swiglu) void stock_swiglu(int count, float *out, const float *gate, const float *up);
ENGINE(read_tensor)
void stock_read_tensor(void *buffer, const Tensor *, void *out, size_t offset, size_t size);

ENGINE(ggml_backend_buffer_get_usage) int ggml_backend_buffer_get_usage(void *buffer);
ENGINE(ggml_init) Context *ggml_init(const ContextParams *params);
ENGINE(ggml_free) void ggml_free(Context *context);
ENGINE(ggml_new_tensor_4d)
Tensor *ggml_new_tensor_4d(Context *, Type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3);
ENGINE(ggml_get_rows) Tensor *ggml_get_rows(Context *, Tensor *table, Tensor *indices);
ENGINE(ggml_mul_mat) Tensor *ggml_mul_mat(Context *, Tensor *weights, Tensor *input);
ENGINE(ggml_mul_mat_id)
Tensor *ggml_mul_mat_id(Context *, Tensor *experts, Tensor *input, Tensor *choices);
ENGINE(ggml_flash_attention)
Tensor *ggml_flash_attention(Context *, Tensor *q, Tensor *k, Tensor *v, Tensor *mask,
                             Tensor *key_rows, float scale, float max_bias, float softcap);
ENGINE(ggml_add_sinks) void ggml_add_sinks(Tensor *attention, Tensor *sinks);
ENGINE(ggml_delta_net)
Tensor *ggml_delta_net(Context *, Tensor *q, Tensor *k, Tensor *v, Tensor *gates, Tensor *strengths,
                       Tensor *state, int64_t snapshots);
ENGINE(ggml_ssm_conv) Tensor *ggml_ssm_conv(Context *, Tensor *inputs, Tensor *weights);
ENGINE(ggml_glu) Tensor *ggml_glu(Context *, Tensor *gate, Tensor *up, int function);
ENGINE(ggml_gelu) Tensor *ggml_gelu(Context *, Tensor *input);
ENGINE(ggml_sigmoid) Tensor *ggml_sigmoid(Context *, Tensor *input);
ENGINE(ggml_silu) Tensor *ggml_silu(Context *, Tensor *input);
ENGINE(ggml_tanh) Tensor *ggml_tanh(Context *, Tensor *input);
ENGINE(ggml_new_graph) Graph *ggml_new_graph(Context *, size_t size, bool gradients);
ENGINE(ggml_build_forward_expand) void ggml_build_forward_expand(Graph *, Tensor *result);
ENGINE(ggml_graph_plan) void ggml_graph_plan(Plan *out, const Graph *, int n_threads, Pool *);
ENGINE(ggml_graph_compute) int ggml_graph_compute(Graph *, Plan *);

static inline int64_t element_count(const Tensor *t) {
  return t->ne[0] * t->ne[1] * t->ne[2] * t->ne[3];
}

static inline bool has_float_rows(const Tensor *t) {
  return t->type == TYPE_F32 && t->nb[0] == sizeof(float);
}

static inline uint8_t *row_at(const Tensor *t, size_t i1, size_t i2, size_t i3) {
  return t->data + i1 * t->nb[1] + i2 * t->nb[2] + i3 * t->nb[3];
}
