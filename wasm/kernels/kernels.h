// What the graph runner can hand to our own code.
#pragma once

#include "ggml.h"

// Each returns false, having written nothing, for a node that the stock code must compute.
bool multiply_matrices(const Tensor *node);
bool multiply_experts(const Tensor *node);
bool get_rows(const Tensor *node);
bool attend(const Tensor *node);
bool run_delta_net(const Tensor *node);
bool convolve(const Tensor *node);

// Does only what a product does at its first use: it puts the weights in panels.
void prepare_product(const Tensor *node);

bool is_activation(const Tensor *node);  // of a node whose op is OP_UNARY or OP_GLU
bool activate(const Tensor *node);

// These replace engine functions of the same signature.
void compute_thread(Worker *worker);
void swiglu(int count, float *out, const float *gate, const float *up);

// How many nodes our kernels have computed. It tells our results from the stock code's.
extern unsigned nodes_taken;
