// Runs a batch of narrow products on windows, as in a convolution with a few channels in each
// group, as one sum whose vectors span several groups.
//
// By itself each product would leave most of a vector empty. But the groups lie side by side, so
// the batch and the last axis of the columns make one long axis of channels. Along it the right
// operand is contiguous, and each element of the left one repeats for its group, which a shuffle
// does (runtime/core/vector/repeat.h). Block-diagonal weights would need no shuffle, but would
// multiply zeros most of the time, and let a NaN into other groups.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"

// The last axis of the columns, if the node is such a product and whole groups fill a vector.
// Otherwise 0.
static int64_t group_width(const Target *target, const Node *node) {
  if (node->op != &op_contract || node->results[0]->type.element != SNUG_F32) {
    return 0;
  }
  ContractShape shape = contract_shape(node);
  if (shape.batch.rank != 1 || shape.columns.rank == 0 || shape.depth.rank == 0 ||
      node->results[0]->type.shape.rank + shape.depth.rank > MAX_RANK ||
      !(value_has_windows(node->inputs[0]) || value_has_windows(node->inputs[1]))) {
    return 0;
  }
  const Dim *width = shape.columns.dims[shape.columns.rank - 1];
  bool fills = dim_is_constant(width) && width->constant > 0 && width->constant < target->lanes &&
               target->lanes % width->constant == 0;
  return fills ? width->constant : 0;
}

// The operand with its groups at most `width` apart, for which a planar image is copied. Null if
// that does not bring them so near.
static Value *with_groups_near(Builder *builder, Value *operand, int64_t width) {
  if (windows_stored_stride(builder->module, operand, 1) > width && value_has_windows(operand)) {
    operand = build_windows_of_copy(builder, operand);
  }
  return windows_stored_stride(builder->module, operand, 1) <= width ? operand : NULL;
}

// The operand with its batch last. A last axis of the depth that lies in one piece goes first, so
// that the terms which neighbouring windows share follow each other.
static Value *in_order_of_terms(Builder *builder, Value *operand, int depth_axis, int depth_rank,
                                bool has_channels_first) {
  if (has_channels_first) {
    operand = build_move_axis(builder, operand, depth_axis + depth_rank - 1, depth_axis);
  }
  return build_move_axis(builder, operand, 0, operand->type.shape.rank - 1);
}

// Makes one axis of the last two.
static Value *with_groups_joined(Builder *builder, Value *x) {
  Shape shape = x->type.shape;
  const Dim *channels = shape_count(builder->dims, shape_part(shape, shape.rank - 2, shape.rank));
  return build_reshape(builder, x,
                       shape_with(shape_part(shape, 0, shape.rank - 1), shape.rank - 2, channels));
}

// The terms are [rows..., other columns..., depth..., channels].
static Value *sum_across_groups(Builder *builder, const Node *node, Value *left, Value *right) {
  DimTable *dims = builder->dims;
  ContractShape shape = contract_shape(node);
  int rows = shape.rows.rank;
  int others = shape.columns.rank - 1;
  int depth = shape.depth.rank;
  bool has_channels = windows_stored_stride(builder->module, left, 1U << (rows + depth)) == 1;
  bool has_windows = value_has_windows(right);
  left = in_order_of_terms(builder, left, 1 + rows, depth, has_channels);
  right = in_order_of_terms(builder, right, 1, depth, has_channels);
  right = build_move_axis(builder, right, depth + others, depth + others + 1);
  for (int i = 0; i < others; i++) {
    right = build_move_axis(builder, right, depth + i, i);
  }
  Shape apart = shape_join(dims, shape.rows, right->type.shape);
  left = build_spread(builder, left, apart, axes_from(rows, others) | 1U << (apart.rank - 1));
  left = with_groups_joined(builder, left);
  right = with_groups_joined(builder, right);
  right = has_windows ? right : build_unary(builder, &op_copy, right);
  Value *terms =
      build_binary(builder, &op_multiply, left, build_broadcast(builder, right, left->type.shape));
  Value *sums = build_reduce(builder, terms, axes_from(rows + others, depth), COMBINE_SUM);
  Shape result = shape_join(dims, shape_part(apart, 0, rows + others),
                            shape_part(apart, apart.rank - 2, apart.rank));
  return build_move_axis(builder, build_reshape(builder, sums, result), rows + others, 0);
}

static void span_node(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  int64_t width = group_width(rewriter->data, node);
  Value *left =
      width ? with_groups_near(builder, rewrite_get(rewriter, node->inputs[0]), width) : NULL;
  Value *right = left ? rewrite_get(rewriter, node->inputs[1]) : NULL;
  right = right && value_has_windows(right) ? with_groups_near(builder, right, width) : right;
  if (right) {
    rewrite_set(rewriter, node->results[0], sum_across_groups(builder, node, left, right));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_groups_in_lanes(Module *module, const Target *target, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (target->kind == TARGET_CPU && group_width(target, node) > 0) {
      Rewriter hooks = {.data = (void *)target, .node = span_node};
      return function_with_transposes_sunk(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
