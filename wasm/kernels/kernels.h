// What the graph runner can hand to our own code.
#pragma once

#include "ggml.h"

// Each returns false, having written nothing, for a node that the stock code must compute.
bool multiply_matrices(const Tensor *node);
bool attend(const Tensor *node);

void compute_thread(Worker *worker);

// How many nodes our kernels have computed. It tells our results from the stock code's.
extern unsigned nodes_taken;
