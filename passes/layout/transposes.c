// Sinks transposes toward their uses, where they meet their inverses or become index arithmetic.
//
// A convolution is written channels-last, between two transposes if its caller is channels-first.
// Whatever follows it is done on the value as it was made and transposed afterwards, so the next
// convolution's transpose cancels, and a whole network is channels-last without being told.
//
// A reshape that joins axes which lie apart, as a group norm's does, is sunk along with its
// transpose, until it meets the reshape that splits them again.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "runtime/core/gemm.h"

static Shape permuted(DimTable *dims, Shape shape, const int *permutation) {
  const Dim *moved[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    moved[i] = shape.dims[permutation[i]];
  }
  return shape_new(dims, moved, shape.rank);
}

static bool moves_only_ones(Shape shape, const int *permutation) {
  int last = -1;
  for (int i = 0; i < shape.rank; i++) {
    if (!dim_is(shape.dims[permutation[i]], 1)) {
      if (permutation[i] < last) {
        return false;
      }
      last = permutation[i];
    }
  }
  return true;
}

// Joins transposes, and keeps a broadcast outermost, where fusion can see what it repeats.
static Value *transposed(Builder *builder, Value *x, const int *permutation) {
  int rank = x->type.shape.rank;
  if (value_is(x, &op_transpose)) {
    int joined[MAX_RANK];
    for (int i = 0; i < rank; i++) {
      joined[i] = x->node->attributes->permutation[permutation[i]];
    }
    return build_transpose(builder, x->node->inputs[0], joined);
  }
  if (!value_is(x, &op_broadcast)) {
    return rank > 0 ? build_transpose(builder, x, permutation) : x;
  }
  Value *small = x->node->inputs[0];
  if (small->type.shape.rank > 0) {
    Shape shape = shape_with_rank(builder->dims, small->type.shape, rank);
    small = build_reshape(builder, small, shape);
    small = moves_only_ones(shape, permutation)
                ? build_reshape(builder, small, permuted(builder->dims, shape, permutation))
                : transposed(builder, small, permutation);
  }
  return build_broadcast(builder, small, permuted(builder->dims, x->type.shape, permutation));
}

// An input, a weight and a set of windows have no order that would be worth keeping.
static bool has_own_order(const Value *value) {
  while (value_is_view(value) && !value_is(value, &op_unfold)) {
    value = value->node->inputs[0];
  }
  return value->node && value->node->op->class != CLASS_SOURCE && !value_is_view(value);
}

// The transpose that all operands have in common, those aside that are broadcast. Null if there is
// none.
static const int *common_permutation(Value *const *operands, int count) {
  const int *common = NULL;
  for (int i = 0; i < count; i++) {
    const Value *operand = operands[i];
    int rank = operand->type.shape.rank;
    if (rank == 0 || value_is(operand, &op_broadcast)) {
      continue;
    }
    if (!value_is(operand, &op_transpose) || !has_own_order(operand)) {
      return NULL;
    }
    const int *permutation = operand->node->attributes->permutation;
    for (int axis = 0; common && axis < rank; axis++) {
      if (common[axis] != permutation[axis]) {
        return NULL;
      }
    }
    common = permutation;
  }
  return common;
}

// Changes a node's attributes to suit operands that are not yet transposed, and gives the
// permutation that its result then needs.
static const int *follow_axes(Builder *builder, const Op *op, int rank, const int *permutation,
                              Attributes *with) {
  Context *context = builder->context;
  int inverse[MAX_RANK];
  permutation_invert(permutation, rank, inverse);
  int *after = NEW_ARRAY(context, int, rank);
  if (op == &op_reduce) {
    uint32_t axes = with->axes;
    with->axes = 0;
    for (int axis = 0; axis < rank; axis++) {
      with->axes |= (axes >> axis & 1) << permutation[axis];
    }
    for (int axis = 0, next = 0; axis < rank; axis++) {
      if (!(axes >> axis & 1)) {
        uint32_t dropped_before = with->axes & ((1U << permutation[axis]) - 1);
        after[next++] = permutation[axis] - __builtin_popcount(dropped_before);
      }
    }
    return after;
  }
  if (op == &op_slice) {
    int64_t *steps = NEW_ARRAY(context, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
      steps[axis] = with->steps[inverse[axis]];
    }
    with->steps = steps;
    with->starts = permuted(builder->dims, (Shape){rank, with->starts}, inverse).dims;
    with->shape = permuted(builder->dims, with->shape, inverse);
  } else {
    with->axis = permutation[with->axis];
  }
  return permutation;
}

Value *build_reduce_before_transpose(Builder *builder, const Node *reduce, Value *x,
                                     const int *permutation) {
  Attributes with = *reduce->attributes;
  const int *after = follow_axes(builder, &op_reduce, x->type.shape.rank, permutation, &with);
  return transposed(builder, build_reduce(builder, x, with.axes, with.combiner), after);
}

// Whether the transpose just exchanges the rows and the columns of a product that has no other use.
static bool swaps_product(const Node *transpose, const int *use_count) {
  const Value *product = transpose->inputs[0];
  if (!value_is(product, &op_contract) || use_count[product->id] > 1) {
    return false;
  }
  ContractShape shape = contract_shape(product->node);
  int batch = shape.batch.rank;
  int moved = shape.rows.rank + shape.columns.rank;
  for (int i = 0; i < batch + moved; i++) {
    int source = i < batch ? i : batch + (i - batch + shape.rows.rank) % moved;
    if (transpose->attributes->permutation[i] != source) {
      return false;
    }
  }
  return true;
}

// The gradient of a weight that is used transposed is then made in the weight's own order.
static Value *swapped_product(Rewriter *rewriter, const Node *product) {
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(product);
  int batch = shape.batch.rank;
  Value *left = build_swap_groups(builder, rewrite_get(rewriter, product->inputs[1]), batch,
                                  shape.depth.rank);
  Value *right =
      build_swap_groups(builder, rewrite_get(rewriter, product->inputs[0]), batch, shape.rows.rank);
  return build_contract(builder, left, right, batch, shape.depth.rank);
}

static bool lets_transposes_through(const Node *node) {
  const Op *op = node->op;
  return (op->class == CLASS_ELEMENTWISE && op != &op_copy) || op == &op_concat ||
         (op == &op_reduce && !node_keeps_order(node)) || op == &op_slice || op == &op_require;
}

static bool is_pointwise(const Op *op) {
  return op->class == CLASS_ELEMENTWISE || op == &op_require;
}

// The node's operation, done before the transpose that its operands have in common. Null if they
// have none.
static Value *before_transpose(Builder *builder, const Node *node, Value **operands,
                               Attributes with) {
  const int *permutation = common_permutation(operands, node->operand_count);
  if (!permutation) {
    return NULL;
  }
  int rank = 0;
  for (int i = 0; i < node->operand_count; i++) {
    rank = operands[i]->type.shape.rank > rank ? operands[i]->type.shape.rank : rank;
  }
  int inverse[MAX_RANK];
  permutation_invert(permutation, rank, inverse);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = transposed(builder, operands[i], inverse);
  }
  if (!is_pointwise(node->op)) {
    permutation = follow_axes(builder, node->op, rank, permutation, &with);
  }
  Value *result = builder_add(builder, node->op, operands, node->operand_count, &with)->results[0];
  result->name = node->results[0]->name;
  return transposed(builder, result, permutation);
}

// The transpose under a reshape, if kernels that read through the two would go lane by lane.
static Value *transpose_under_reshape(const Value *value) {
  Value *under = value_under(value, &op_reshape);
  return value_is(under, &op_transpose) && node_moves_last_axis(under->node) &&
                 has_own_order(under) && shape_bound(under->type.shape) > 0
             ? under
             : NULL;
}

// The same, if the reshape is more than a change in the axes of length 1.
static Value *transpose_under_join(const Value *value) {
  Value *under = transpose_under_reshape(value);
  return under && !shapes_differ_only_by_ones(under->type.shape, value->type.shape) ? under : NULL;
}

// A broadcast in another shape of its elements. Along an axis that it only partly repeats, the
// repeats are stored. Null if that is not small.
static Value *reshaped_broadcast(Builder *builder, const Value *broadcast, Shape shape) {
  enum { SMALL_SHARE = 8 };
  DimTable *dims = builder->dims;
  Value *small = broadcast->node->inputs[0];
  Shape whole = broadcast->type.shape;
  if (small->type.shape.rank == 0) {
    return build_broadcast(builder, small, shape);
  }
  Shape own = shape_with_rank(dims, small->type.shape, whole.rank);
  uint32_t repeated = 0;
  for (int axis = 0; axis < whole.rank; axis++) {
    repeated |= (uint32_t)dim_is(own.dims[axis], 1) << axis;
  }
  Covered covered = reshape_covered(dims, shape, whole, repeated);
  if (shape_bound(covered.rest) > shape_bound(whole) / SMALL_SHARE) {
    return NULL;
  }
  if (!shape_equal(covered.rest, own)) {
    small = build_reshape(builder, build_broadcast(builder, small, covered.rest),
                          shape_with_ones(shape, covered.axes));
    small = build_unary(builder, &op_copy, small);
  }
  return build_spread(builder, small, shape, covered.axes);
}

static Value *pointwise_before_join(Builder *builder, const Node *node, Value *const *operands) {
  const Value *first = NULL;
  for (int i = 0; !first && i < node->operand_count; i++) {
    first = transpose_under_join(operands[i]);
  }
  Value **moved = COPY_ARRAY(builder->context, Value *, operands, node->operand_count);
  for (int i = 0; first && i < node->operand_count; i++) {
    if (operands[i]->type.shape.rank == 0) {
      continue;
    }
    moved[i] = value_is(operands[i], &op_broadcast)
                   ? reshaped_broadcast(builder, operands[i], first->type.shape)
                   : transpose_under_join(operands[i]);
    if (!moved[i] || !shape_equal(moved[i]->type.shape, first->type.shape)) {
      return NULL;
    }
  }
  Value *result = first ? before_transpose(builder, node, moved, *node->attributes) : NULL;
  return result ? build_reshape(builder, result, node->results[0]->type.shape) : NULL;
}

// Reduces whole axes where they lie, and then the little that is left.
static Value *reduction_before_join(Builder *builder, const Node *node, const Value *operand) {
  Value *under = transpose_under_join(operand);
  if (!under) {
    return NULL;
  }
  const Attributes *with = node->attributes;
  Covered covered =
      reshape_covered(builder->dims, under->type.shape, operand->type.shape, with->axes);
  if (covered.axes == 0) {
    return NULL;
  }
  Attributes first = *with;
  first.axes = covered.axes;
  Value *partial = before_transpose(builder, node, &under, first);
  Shape result = node->results[0]->type.shape;
  return shapes_differ_only_by_ones(covered.rest, result)
             ? build_reshape(builder, partial, result)
             : build_reduce(builder, build_reshape(builder, partial, covered.rest), with->axes,
                            with->combiner);
}

// The windows of a few planar channels have no runs that a product could read in place, and the
// image is far quicker to copy than they are. Bytes are left to taps.c.
static bool windows_need_copy(const Node *unfold, const Value *image) {
  enum { FEW_CHANNELS = 4 };
  Shape shape = image->type.shape;
  return image->node && node_moves_last_axis(image->node) && !value_is_widened(image) &&
         snug_element_is_float(image->type.element) && unfold->attributes->axis < shape.rank - 1 &&
         unfold->attributes->dim->low > 1 && shape.dims[shape.rank - 1]->low > 1 &&
         shape.dims[shape.rank - 1]->high <= FEW_CHANNELS;
}

// A transpose ends at a gather or at windows, and is stored there if they would read it slowly.
static Value *read_from_copy(Rewriter *rewriter, const Node *node) {
  Value **operands = rewrite_operands(rewriter, node);
  if (!(node->op == &op_gather ? gather_needs_copy : windows_need_copy)(node, operands[0])) {
    return NULL;
  }
  // In the operand's own block, or each round of a loop would copy it.
  Builder *builder = rewriter->builder;
  Block *block = builder->block;
  builder->block = operands[0]->block;
  operands[0] = build_unary(builder, &op_copy, operands[0]);
  builder->block = block;
  return builder_add_copy(builder, node, operands)->results[0];
}

// A few rows can read their right operand by its columns. So an input that is transposed and then
// scaled, as exported attention does with a cache of keys, is scaled in the order in which it lies.
static Value *product_with_columns_kept(Rewriter *rewriter, const Node *node) {
  const Value *right = node->inputs[1];
  const int *use_counts = rewriter->data;
  if (!value_is(right, &op_multiply) || use_counts[right->id] > 1 ||
      right->block != node->results[0]->block ||
      shape_bound(contract_shape(node).rows) > SNUG_DOT_ROWS) {
    return NULL;
  }
  Value **factors = rewrite_operands(rewriter, right->node);
  int tensor = factors[0]->type.shape.rank == 0;
  const Node *transpose = factors[tensor]->node;
  if (factors[!tensor]->type.shape.rank > 0 || !transpose || !node_moves_last_axis(transpose) ||
      value_under_views(factors[tensor])->node) {
    return NULL;
  }
  Builder *builder = rewriter->builder;
  factors[tensor] = transpose->inputs[0];
  Value **operands = rewrite_operands(rewriter, node);
  operands[1] = transposed(builder, build_binary(builder, &op_multiply, factors[0], factors[1]),
                           transpose->attributes->permutation);
  return builder_add_copy(builder, node, operands)->results[0];
}

// The node's result with transposes sunk through it, or null if it stays as it is.
static Value *sunk_result(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  if (node->op == &op_transpose) {
    return swaps_product(node, rewriter->data)
               ? swapped_product(rewriter, node->inputs[0]->node)
               : transposed(builder, rewrite_get(rewriter, node->inputs[0]),
                            node->attributes->permutation);
  }
  if (node->op == &op_contract) {
    return product_with_columns_kept(rewriter, node);
  }
  if (node_regroups(node)) {
    const Value *under = transpose_under_reshape(rewrite_get(rewriter, node->inputs[0]));
    return under ? build_reshape_under_transpose(builder, under->node, node->attributes->shape)
                 : NULL;
  }
  if (!lets_transposes_through(node)) {
    return node->op == &op_gather || node->op == &op_unfold ? read_from_copy(rewriter, node) : NULL;
  }
  Value **operands = rewrite_operands(rewriter, node);
  Value *result = before_transpose(builder, node, operands, *node->attributes);
  if (!result && is_pointwise(node->op)) {
    return pointwise_before_join(builder, node, operands);
  }
  return !result && node->op == &op_reduce ? reduction_before_join(builder, node, operands[0])
                                           : result;
}

static void sink_node(Rewriter *rewriter, const Node *node) {
  Value *result = sunk_result(rewriter, node);
  if (result) {
    rewrite_set(rewriter, node->results[0], result);
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_transposes_sunk(Module *module, const Function *function) {
  Function *sunk = rewrite_function(
      module, function,
      (Rewriter){.data = function_use_counts(module->context, function), .node = sink_node});
  return function_without_dead_code(module, sunk);
}
