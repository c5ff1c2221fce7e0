// Follows the operand of a product back to the weight that it is made from.
#include "passes/analysis/inspect.h"
#include "passes/precision/precision.h"

// The distance in a row-major tensor from one index of an axis to the next.
static int64_t stride_of(Shape shape, int axis) {
  return shape_bound(shape_part(shape, axis + 1, shape.rank));
}

// Maps a set of axes of a reshape's result to the axes of its operand that they overlap.
static uint32_t axes_before_reshape(Shape before, Shape after, uint32_t axes) {
  uint32_t moved = 0;
  for (int i = 0; i < before.rank; i++) {
    for (int j = 0; j < after.rank; j++) {
      bool is_apart = stride_of(after, j) % stride_of(before, i - 1) == 0 ||
                      stride_of(before, i) % stride_of(after, j - 1) == 0;
      moved |= (uint32_t)(axes >> j & 1 && !is_apart) << i;
    }
  }
  return moved;
}

uint32_t node_axes_before(const Node *node, uint32_t axes) {
  if (!node_passes_weight_on(node) || node->op == &op_broadcast || node->op == &op_unfold) {
    return 0;
  }
  Shape before = node->inputs[0]->type.shape;
  Shape after = node->results[0]->type.shape;
  if (node->op == &op_reshape) {
    bool is_fixed = shape_is_constant(before) && shape_is_constant(after) && shape_bound(after) > 0;
    return is_fixed ? axes_before_reshape(before, after, axes) : 0;
  }
  if (node->op == &op_gather) {
    uint32_t batch = axes_from(0, node->attributes->batch_rank);
    return (axes & batch) | (axes & ~batch) << (before.rank - after.rank);
  }
  uint32_t moved = 0;
  for (int i = 0; i < after.rank; i++) {
    moved |= (axes >> i & 1) << (node->op == &op_transpose ? node->attributes->permutation[i] : i);
  }
  return moved;
}
