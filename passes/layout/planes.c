// Pools an image in the order in which it lies.
//
// Pooling is written channels-last, which suits it between convolutions. Where a transpose is still
// under its windows once all have been sunk, the image lies in planes, and turning it round and
// back takes longer than the pooling. So the lanes go along its rows instead.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"

enum { SHORTEST_ROW = 8 }; // Of the result.

// An old value as the transpose of a new one.
typedef struct Planar {
  Value *value;
  int permutation[MAX_RANK];
} Planar;

// The next value on the way from windows down to their image, or null. A gradient would read the
// old padding too, and so store a second one.
static const Value *way_down(const Function *function, const Value *value) {
  bool is_passed = value_is(value, &op_transpose) || value_is(value, &op_unfold) ||
                   value_is(value, &op_require) || value_is(value, &op_cast) ||
                   (value_is(value, &op_concat) && !function->has_gradients);
  return is_passed ? value_shown_operand(value) : NULL;
}

// The transpose under the windows that the node reduces, if pooling is better done without it.
static const Value *transpose_to_undo(const Function *function, const Node *node) {
  const Value *transpose = NULL;
  bool has_windows = false;
  for (const Value *value = node->op == &op_reduce ? node->inputs[0] : NULL; value;
       value = way_down(function, value)) {
    has_windows |= value_is(value, &op_unfold);
    transpose = value_is(value, &op_unfold)                     ? NULL
                : has_windows && value_is(value, &op_transpose) ? value
                                                                : transpose;
  }
  if (!transpose || !node_moves_last_axis(transpose->node)) {
    return NULL;
  }
  int rank = transpose->type.shape.rank;
  int inverse[MAX_RANK];
  permutation_invert(transpose->node->attributes->permutation, rank, inverse);
  Shape pooled = node->results[0]->type.shape;
  return pooled.rank == rank && pooled.dims[inverse[rank - 1]]->high >= SHORTEST_ROW ? transpose
                                                                                     : NULL;
}

static Planar planar_form(Rewriter *rewriter, const Value *value, const Value *bottom) {
  const Node *node = value->node;
  const Value *below = value_shown_operand(value);
  int rank = below->type.shape.rank;
  Planar inner = {.value = rewrite_get(rewriter, below)};
  for (int axis = 0; axis < MAX_RANK; axis++) {
    inner.permutation[axis] = axis;
  }
  inner = value == bottom ? inner : planar_form(rewriter, below, bottom);
  Planar planar = inner;
  if (node->op == &op_transpose) {
    for (int axis = 0; axis < rank; axis++) {
      planar.permutation[axis] = inner.permutation[node->attributes->permutation[axis]];
    }
    return planar;
  }
  int inverse[MAX_RANK];
  permutation_invert(inner.permutation, rank, inverse);
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = node->inputs[i] == below
                      ? inner.value
                      : build_transpose(rewriter->builder, operands[i], inverse);
  }
  Attributes with = *node->attributes;
  bool has_axis = node->op == &op_unfold || node->op == &op_concat;
  with.axis = has_axis ? inner.permutation[with.axis] : with.axis;
  planar.value =
      builder_add(rewriter->builder, node->op, operands, node->operand_count, &with)->results[0];
  return planar;
}

static void pool_node(Rewriter *rewriter, const Node *node) {
  const Value *bottom = transpose_to_undo(rewriter->data, node);
  if (!bottom) {
    rewrite_copy(rewriter, node);
    return;
  }
  Planar windows = planar_form(rewriter, node->inputs[0], bottom);
  rewrite_set(
      rewriter, node->results[0],
      build_reduce_before_transpose(rewriter->builder, node, windows.value, windows.permutation));
}

Function *function_with_planes_pooled(Module *module, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (transpose_to_undo(function, node)) {
      Rewriter hooks = {.data = function, .node = pool_node};
      return function_with_transposes_sunk(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
