// Rearranges quantised weights, in place, into the panels that formats.h reads.
//
// A tensor is repacked by the first product that uses it. Rows past its last whole panel stay as
// they were stored. Stock code must never see a repacked tensor, so whatever hands a tensor to
// stock code calls `keep_as_stored` first.
#pragma once

#include "quantized.h"

// Repacks a model's weights, with all threads, if that has not been done. Returns whether the
// tensor is now in panels: views, caches and computed tensors never are.
bool repack(Tensor *tensor);

// For a tensor that has no buffer to say so, as in the self-check and the tests.
void mark_as_weights(Tensor *tensor);

bool is_repacked(const Tensor *tensor);

// Undoes any repacking of the tensor, or of the one that it is a view of, for good.
void keep_as_stored(Tensor *tensor);
