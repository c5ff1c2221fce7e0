// Follows the operand of a product back to the weight that it is made from.
#include "passes/analysis/inspect.h"
#include "passes/precision/precision.h"

// Whether the node picks one whole matrix from a stack, as stack[i] does. A lookup of rows in an
// embedding does not count.
static bool picks_matrix(const Node *node) {
  bool picks = node->op == &op_gather && node->results[0]->type.shape.rank >= 2;
  for (int i = 1; picks && i < node->operand_count; i++) {
    picks = node->inputs[i]->type.shape.rank == node->attributes->batch_rank &&
            value_under(node->inputs[i], &op_broadcast)->type.shape.rank == 0;
  }
  return picks;
}

bool node_passes_weight_on(const Node *node) {
  return node_is_view(node) || picks_matrix(node) ||
         (node->op == &op_cast && snug_element_is_float(node->inputs[0]->type.element) &&
          snug_element_is_float(node->results[0]->type.element));
}

const Value *value_weight_under(const Value *value) {
  while (value->node && node_passes_weight_on(value->node)) {
    value = value->node->inputs[0];
  }
  return value;
}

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

uint32_t product_depth_axes(const Node *node, int operand) {
  ContractShape shape = contract_shape(node);
  return axes_from(shape.batch.rank + (operand == 0 ? shape.rows.rank : 0), shape.depth.rank);
}
