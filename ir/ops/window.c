// Strided windows on dense tensors, through which the reference evaluations move data.
#include <inttypes.h>
#include <string.h>

#include "ir/ops/evaluation.h"
#include "support/sizes.h"

TensorWindow window_of(const Tensor *tensor) {
  TensorWindow window = {.tensor = *tensor};
  // An empty tensor is never read, and the products of its other axes may not fit.
  for (int axis = 0; axis < tensor->rank && tensor->count > 0; axis++) {
    window.strides[axis] = tensor_span(tensor, axis + 1, tensor->rank);
  }
  return window;
}

TensorWindow window_transposed(const Tensor *tensor, const int *permutation) {
  TensorWindow dense = window_of(tensor);
  TensorWindow window = dense;
  for (int axis = 0; axis < tensor->rank; axis++) {
    window.tensor.shape[axis] = tensor->shape[permutation[axis]];
    window.strides[axis] = dense.strides[permutation[axis]];
  }
  return window;
}

void window_narrow(const Evaluation *evaluation, TensorWindow *window, int axis, int64_t start,
                   int64_t length, int64_t step) {
  Tensor *tensor = &window->tensor;
  if (length > 0) {
    int64_t last = size_add(start, size_multiply(length - 1, step));
    if (size_min(start, last) < 0 || size_max(start, last) >= tensor->shape[axis]) {
      fail_at(evaluation->context, evaluation->context->location,
              "elements %" PRId64 " to %" PRId64 " are out of range for an axis of length %" PRId64,
              start, last, tensor->shape[axis]);
    }
    window->position += start * window->strides[axis];
  }
  window->strides[axis] *= length > 1 ? step : 0;
  tensor->shape[axis] = length;
  tensor->count = tensor_span(tensor, 0, tensor->rank);
}

TensorWindow window_at_starts(const Evaluation *evaluation, const Node *node, const Tensor *tensor,
                              const Tensor *part) {
  TensorWindow window = window_of(tensor);
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t start = evaluation_dim(evaluation, node->attributes->starts[axis]);
    int64_t length = part->count > 0 ? part->shape[axis] : 0;
    window_narrow(evaluation, &window, axis, start, length, node->attributes->steps[axis]);
  }
  return window;
}

void window_advance(TensorWindow *window) {
  for (int axis = window->tensor.rank - 1; axis >= 0; axis--) {
    if (++window->index[axis] < window->tensor.shape[axis]) {
      window->position += window->strides[axis];
      return;
    }
    window->position -= (window->index[axis] - 1) * window->strides[axis];
    window->index[axis] = 0;
  }
}

void window_copy(TensorWindow to, TensorWindow from) {
  int64_t bytes = snug_element_bytes(to.tensor.element);
  for (int64_t i = 0; i < to.tensor.count; i++) {
    memcpy((char *)to.tensor.data + to.position * bytes,
           (const char *)from.tensor.data + from.position * bytes, (size_t)bytes);
    window_advance(&to);
    window_advance(&from);
  }
}
