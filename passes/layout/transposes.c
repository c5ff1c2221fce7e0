// Sinks transposes toward their uses, where they meet their inverses or become index arithmetic.
//
// A convolution is written channels-last, between two transposes if its caller is channels-first.
// Whatever follows it is done on the value as it was made and transposed afterwards, so the next
// convolution's transpose cancels, and a whole network is channels-last without being told.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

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
static const int *follow_axes(Builder *builder, const Node *node, const int *permutation,
                              Attributes *with) {
  Context *context = builder->context;
  int rank = node->inputs[0]->type.shape.rank;
  int inverse[MAX_RANK];
  permutation_invert(permutation, rank, inverse);
  int *after = NEW_ARRAY(context, int, rank);
  if (node->op == &op_reduce) {
    with->axes = 0;
    for (int axis = 0; axis < rank; axis++) {
      with->axes |= (node->attributes->axes >> axis & 1) << permutation[axis];
    }
    for (int axis = 0, next = 0; axis < rank; axis++) {
      if (!(node->attributes->axes >> axis & 1)) {
        uint32_t dropped_before = with->axes & ((1U << permutation[axis]) - 1);
        after[next++] = permutation[axis] - __builtin_popcount(dropped_before);
      }
    }
    return after;
  }
  if (node->op == &op_slice) {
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

static void sink_node(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  if (node->op != &op_transpose && !lets_transposes_through(node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value **operands = rewrite_operands(rewriter, node);
  if (node->op == &op_transpose) {
    bool swaps = swaps_product(node, rewriter->data);
    rewrite_set(rewriter, node->results[0],
                swaps ? swapped_product(rewriter, node->inputs[0]->node)
                      : transposed(builder, operands[0], node->attributes->permutation));
    return;
  }
  const int *permutation = common_permutation(operands, node->operand_count);
  if (!permutation) {
    rewrite_copy(rewriter, node);
    return;
  }
  int rank = (node->op == &op_reduce ? node->inputs : node->results)[0]->type.shape.rank;
  int inverse[MAX_RANK];
  permutation_invert(permutation, rank, inverse);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = transposed(builder, operands[i], inverse);
  }
  Attributes with = *node->attributes;
  if (node->op->class != CLASS_ELEMENTWISE && node->op != &op_require) {
    permutation = follow_axes(builder, node, permutation, &with);
  }
  Value *result = builder_add(builder, node->op, operands, node->operand_count, &with)->results[0];
  result->name = node->results[0]->name;
  rewrite_set(rewriter, node->results[0], transposed(builder, result, permutation));
}

Function *function_with_transposes_sunk(Module *module, const Function *function) {
  Function *sunk = rewrite_function(
      module, function,
      (Rewriter){.data = function_use_counts(module->context, function), .node = sink_node});
  return function_without_dead_code(module, sunk);
}
