// Runs a ggml graph: our kernels where they apply, the stock code for everything else.
#include "kernels.h"
#include "panels.h"
#include "team.h"

// Below this many elements, meeting the other threads costs more than their help saves.
enum { WORTH_SHARING = 32768 };

unsigned nodes_taken;

EXPORT(count_nodes_taken) unsigned count_nodes_taken(void) { return nodes_taken; }

typedef struct {
  Pool *pool;     // the engine's own
  int first;      // the first node that is still to be computed
  bool is_large;  // whether the stock nodes from `first` on are worth sharing
} Backlog;

static void run_stock_unit(const void *pool, size_t index, size_t end) {
  (void)end;
  Worker worker;  // the stock code reads only these two fields
  worker.pool = (Pool *)pool;
  worker.index = (int)index;
  stock_compute_thread(&worker);
}

// Gives the nodes before `end` to the stock code, as a graph of their own on a private pool.
static void flush(Backlog *backlog, int end) {
  Pool *engine_pool = backlog->pool;
  if (backlog->first < end) {
    Graph part = *engine_pool->graph;
    part.nodes += backlog->first;
    part.n_nodes = end - backlog->first;
    Pool pool;
    pool.graph = &part;
    pool.plan = engine_pool->plan;
    atomic_init(&pool.graph_stamp, backlog->is_large ? thread_count(engine_pool) : 1);
    atomic_init(&pool.barrier_arrived, 0);
    atomic_init(&pool.barrier_round, 0);
    atomic_init(&pool.current_chunk, 0);
    pool.abort_at_node = -1;
    pool.status = 0;
    if (backlog->is_large) team_gather(run_stock_unit, &pool);
    else run_stock_unit(&pool, 0, 1);
    if (pool.status) engine_pool->status = pool.status;
  }
  backlog->first = end;
  backlog->is_large = false;
}

static bool is_large(const Tensor *node) {
  // These two touch a few rows of a large table.
  if (node->op == OP_GET_ROWS) return element_count(node) >= WORTH_SHARING;
  if (node->op == OP_SET_ROWS) return element_count(node->src[0]) >= WORTH_SHARING;
  for (int i = 0; i < MAX_SOURCES; i++)
    if (node->src[i] && element_count(node->src[i]) >= WORTH_SHARING) return true;
  return element_count(node) >= WORTH_SHARING;
}

static bool needs_computing(const Tensor *node) {
  bool is_view = node->op == OP_NONE || (node->op >= OP_RESHAPE && node->op <= OP_TRANSPOSE);
  return !is_view && (node->flags & FLAG_COMPUTE) && element_count(node) > 0;
}

typedef bool (*Kernel)(const Tensor *node);

static Kernel kernel_for(const Tensor *node) {
  switch (node->op) {
    case OP_GET_ROWS: return is_repacked(node->src[0]) ? get_rows : NULL;
    case OP_MUL_MAT: return multiply_matrices;
    case OP_MUL_MAT_ID: return multiply_experts;
    case OP_FLASH_ATTENTION: return attend;
    case OP_GATED_DELTA_NET: return run_delta_net;
    case OP_SSM_CONV: return convolve;
    case OP_UNARY:
    case OP_GLU: return is_activation(node) ? activate : NULL;
    default: return NULL;
  }
}

// Only the first source of a product or a look-up may be in panels, and then no view of it.
static void restore_sources(const Tensor *node) {
  Op op = node->op;
  bool reads_panels = op == OP_MUL_MAT || op == OP_MUL_MAT_ID || op == OP_GET_ROWS;
  for (int i = 0; i < MAX_SOURCES; i++)
    if (node->src[i] && (i > 0 || !reads_panels || node->src[i]->view_src))
      keep_as_stored(node->src[i]);
}

static void lead(Pool *pool) {
  const Graph *graph = pool->graph;
  Backlog backlog = {.pool = pool};
  for (int i = 0; i < graph->n_nodes && !pool->status; i++) {
    const Tensor *node = graph->nodes[i];
    bool done = !needs_computing(node);
    if (!done) restore_sources(node);
    Kernel kernel = done ? NULL : kernel_for(node);
    if (kernel) {
      flush(&backlog, i);
      done = kernel(node);
      nodes_taken += done;
      if (!done) keep_as_stored(node->src[0]);
    }
    if (!done) backlog.is_large |= is_large(node);
    else if (backlog.first == i) backlog.first++;
  }
  if (!pool->status) flush(&backlog, graph->n_nodes);
}

static bool is_only_repacking;

// While this is on, a graph computes nothing: it is for a trial whose result nobody reads.
EXPORT(only_repack) void only_repack(bool on) { is_only_repacking = on; }

static void repack_weights(const Graph *graph) {
  for (int i = 0; i < graph->n_nodes; i++) {
    const Tensor *node = graph->nodes[i];
    bool is_product = node->op == OP_MUL_MAT || node->op == OP_MUL_MAT_ID;
    if (is_product && needs_computing(node)) prepare_product(node);
  }
}

// One token's logits, and not some other tensor of their size.
static bool is_awaited(const Tensor *node) {
  static const char NAME[] = "result_output";
  for (size_t i = 0; i < sizeof NAME; i++)
    if (node->name[i] != NAME[i]) return false;
  return node->type == TYPE_F32 && node->ne[0] == awaited_logits() &&
         element_count(node) == node->ne[0];
}

// Replaces ggml_graph_compute_thread, which every thread enters once for each graph.
EXPORT(compute_thread) void compute_thread(Worker *worker) {
  if (worker->index != 0) {
    team_help(worker->pool, worker->index);
    return;
  }
  team_open(worker->pool);
  const Graph *graph = worker->pool->graph;
  if (is_only_repacking) repack_weights(graph);
  else lead(worker->pool);
  team_close(worker->pool);
  if (worker->pool->status || !graph->n_nodes) return;
  const Tensor *last = graph->nodes[graph->n_nodes - 1];
  if (is_awaited(last)) logits_ready(last->data);
}
