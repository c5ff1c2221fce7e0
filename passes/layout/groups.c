// Runs a batch of narrow products on windows, as in a convolution with a few channels in each
// group, as one sum whose vectors span several groups.
//
// By itself each product would leave most of a vector empty. But the groups lie side by side, so
// the batch and the last axis of the columns make one long axis of channels. Along it the right
// operand is contiguous, and each element of the left one repeats for its group, which a shuffle
// does (runtime/core/vector/repeat.h). Block-diagonal weights would need no shuffle, but would
// multiply zeros most of the time, and let a NaN into other groups.
//
// The gradient of a few filters is a sum too, however wide its groups are. The GEMM would copy each
// element once for every tap, to use it for a few rows, where the sum reads it in place.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

static bool is_product_of_windows(const Node *node) {
  if (node->op != &op_contract || node->results[0]->type.element != SNUG_F32) {
    return false;
  }
  ContractShape shape = contract_shape(node);
  return shape.columns.rank > 0 && shape.depth.rank > 0 &&
         node->results[0]->type.shape.rank + shape.depth.rank <= MAX_RANK &&
         (value_has_windows(node->inputs[0]) || value_has_windows(node->inputs[1]));
}

// The last axis of the columns, if whole groups of that width fill a vector. Otherwise 0.
static int64_t group_width(const Target *target, const Node *node) {
  if (!is_product_of_windows(node) || node->attributes->batch_rank != 1) {
    return 0;
  }
  ContractShape shape = contract_shape(node);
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

// Whether the product is the gradient of filters: [rows..., positions...] by windows of
// [positions..., taps..., channels].
static bool sums_over_windows(const Node *node) {
  enum { LONG_DEPTH = 128 };
  if (!is_product_of_windows(node) || !value_has_windows(node->inputs[1])) {
    return false;
  }
  ContractShape shape = contract_shape(node);
  return shape.rows.rank > 0 && shape_is_constant(shape.rows) && shape_is_constant(shape.columns) &&
         shape_bound(shape_part(shape.columns, 0, shape.columns.rank - 1)) > 1 &&
         shape_bound(shape.depth) >= LONG_DEPTH;
}

static bool fills_vectors(const Target *target, Shape shape) {
  int64_t length = shape.dims[shape.rank - 1]->high;
  return 2 * length >= size_round_up(size_max(length, 1), target->lanes);
}

static bool lies_along_last_axis(Module *module, const Value *value) {
  return windows_stored_stride(module, value, 1U << (value->type.shape.rank - 1)) == 1;
}

// Where the vectors of such a sum lie.
typedef enum Lanes { LANES_NOWHERE, LANES_ON_CHANNELS, LANES_ON_FILTERS } Lanes;

// Windows of a few channels are packed lane by lane, which takes more filters to repay. Those of 16
// bits stay with the GEMM, for which they are stored narrow.
static Lanes lanes_of_gradient(Module *module, const Target *target, const Node *node,
                               const Value *windows) {
  enum { FEW_FILTERS = 32, FILTERS_OF_FEW_CHANNELS = 128 };
  if (!sums_over_windows(node) || value_is_widened(windows)) {
    return LANES_NOWHERE;
  }
  ContractShape shape = contract_shape(node);
  int64_t filters = shape_bound(shape.rows);
  if (fills_vectors(target, shape.columns)) {
    return filters <= FEW_FILTERS && lies_along_last_axis(module, windows) ? LANES_ON_CHANNELS
                                                                           : LANES_NOWHERE;
  }
  return filters <= FILTERS_OF_FEW_CHANNELS && fills_vectors(target, shape.rows) ? LANES_ON_FILTERS
                                                                                 : LANES_NOWHERE;
}

// The product with its vectors along its last axis. The terms are [batch..., rows..., other
// columns..., depth..., last].
static Value *sum_along_columns(Builder *builder, Value *left, Value *right, int batch, int depth) {
  int outer = left->type.shape.rank - depth;
  int others = right->type.shape.rank - batch - depth - 1;
  right =
      lies_along_last_axis(builder->module, right) ? right : build_unary(builder, &op_copy, right);
  for (int i = 0; i < others; i++) {
    right = build_move_axis(builder, right, batch + depth + i, batch + i);
  }
  Shape terms = shape_join(builder->dims, shape_part(left->type.shape, 0, outer),
                           shape_part(right->type.shape, batch, right->type.shape.rank));
  left = build_spread(builder, left, terms, axes_from(outer, others) | 1U << (terms.rank - 1));
  right = build_spread(builder, right, terms, axes_from(batch, outer - batch));
  return build_reduce(builder, build_binary(builder, &op_multiply, left, right),
                      axes_from(outer + others, depth), COMBINE_SUM);
}

static Value *sum_for_gradient(Builder *builder, const Node *node, Value **operands, Lanes lanes) {
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  int depth = shape.depth.rank;
  if (lanes == LANES_ON_CHANNELS) {
    return sum_along_columns(builder, operands[0], operands[1], batch, depth);
  }
  Value *sums = sum_along_columns(builder, build_swap_groups(builder, operands[1], batch, depth),
                                  build_swap_groups(builder, operands[0], batch, shape.rows.rank),
                                  batch, depth);
  return build_swap_groups(builder, sums, batch, shape.columns.rank);
}

// Whether the windows of such a gradient are of a planar image, which is quicker to turn round once
// than for each tap.
static bool needs_image_turned(Module *module, const Target *target, const Node *node,
                               const Value *windows) {
  return sums_over_windows(node) && fills_vectors(target, contract_shape(node).columns) &&
         !lies_along_last_axis(module, windows);
}

static Value *with_image_turned(Builder *builder, Value *windows) {
  Value *narrow = value_before_cast(builder, windows, value_source_element(windows));
  Value *turned = build_cast(builder, build_windows_of_copy(builder, narrow), SNUG_F32);
  return lies_along_last_axis(builder->module, turned) ? turned : windows;
}

static Value *product_in_lanes(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  int64_t width = group_width(rewriter->data, node);
  Value *left = width ? with_groups_near(builder, operands[0], width) : NULL;
  Value *right = left && value_has_windows(operands[1])
                     ? with_groups_near(builder, operands[1], width)
                     : operands[1];
  if (left && right) {
    return sum_across_groups(builder, node, left, right);
  }
  if (needs_image_turned(builder->module, rewriter->data, node, operands[1])) {
    operands[1] = with_image_turned(builder, operands[1]);
  }
  Lanes lanes = lanes_of_gradient(builder->module, rewriter->data, node, operands[1]);
  return lanes == LANES_NOWHERE ? builder_add_copy(builder, node, operands)->results[0]
                                : sum_for_gradient(builder, node, operands, lanes);
}

static void span_node(Rewriter *rewriter, const Node *node) {
  if (is_product_of_windows(node)) {
    rewrite_set(rewriter, node->results[0], product_in_lanes(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_groups_in_lanes(Module *module, const Target *target, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (target->kind == TARGET_CPU && (group_width(target, node) > 0 || sums_over_windows(node))) {
      Rewriter hooks = {.data = (void *)target, .node = span_node};
      return function_with_transposes_sunk(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
