// Folds a constant scale of a product's result into the product's weights, as for a batch norm
// after a convolution. `hoist` then does the work at compile time.
//
// The scale goes back through biases and views, as a tensor of the same rank that is 1 long where
// it does not vary. Everything on the way must have no other use, or it would be computed twice and
// the weights stored twice.
#include "ir/rewrite.h"
#include "passes/inspect.h"
#include "passes/layout/layout.h"

enum { LONGEST_WAY = 8 };

typedef struct Folder {
  Rewriter *rewriter;
  Builder *builder;
  const bool *is_constant; // By the old value's id, as is the next.
  int *use_count;
  const Op *scaling; // Multiply or divide.
  bool has_folded;
} Folder;

// The new value of what a constant repeats, with the constant's rank.
static Value *unbroadcast(const Folder *folder, const Value *constant) {
  Value *small = rewrite_get(folder->rewriter, value_under(constant, &op_broadcast));
  return build_reshape(
      folder->builder, small,
      shape_with_rank(folder->builder->dims, small->type.shape, constant->type.shape.rank));
}

// Null if the scale varies where the constant does not, since the constant would grow.
static Value *scaled_constant(const Folder *folder, const Value *constant, Value *scale) {
  Builder *builder = folder->builder;
  Shape shape = constant->type.shape;
  Value *small = shape.rank > 0 ? unbroadcast(folder, constant) : NULL;
  for (int i = 0; small && i < shape.rank; i++) {
    const Dim *length = scale->type.shape.dims[i];
    small = dim_is(length, 1) || length == small->type.shape.dims[i] ? small : NULL;
  }
  if (!small) {
    return NULL;
  }
  scale = build_broadcast(builder, scale, small->type.shape);
  return build_broadcast(builder, build_binary(builder, folder->scaling, small, scale), shape);
}

// A narrow weight would have to be stored wide.
static bool is_own_weight(const Folder *folder, const Value *value) {
  if (!folder->is_constant[value->id] || value_narrow_element(value) != value->type.element) {
    return false;
  }
  for (; value_is_view(value); value = value->node->inputs[0]) {
    if (folder->use_count[value->id] > 1) {
      return false;
    }
  }
  return folder->use_count[value->id] == 1;
}

// The node with one operand replaced. Null if that is.
static Value *rebuilt(const Folder *folder, const Node *node, int operand, Value *value) {
  if (!value) {
    return NULL;
  }
  Value *operands[] = {rewrite_get(folder->rewriter, node->inputs[0]),
                       rewrite_get(folder->rewriter, node->inputs[node->operand_count - 1])};
  operands[operand] = value;
  return builder_add_like(folder->builder, node, operands, NULL)->results[0];
}

// Each of the next functions gives the scaled result of a node, or null if it cannot.
static Value *scaled(const Folder *folder, const Value *value, Value *scale, int depth);

static Value *scaled_contract(const Folder *folder, const Node *node, Value *scale) {
  DimTable *dims = folder->builder->dims;
  ContractShape parts = contract_shape(node);
  Shape shape = scale->type.shape;
  int first_column = parts.batch.rank + parts.rows.rank;
  if (shape_bound(shape_part(shape, parts.batch.rank, first_column)) != 1 ||
      !is_own_weight(folder, node->inputs[1])) {
    return NULL;
  }
  Shape columns = shape_with_rank(dims, shape_part(shape, first_column, shape.rank),
                                  parts.depth.rank + parts.columns.rank);
  scale = build_reshape(folder->builder, scale,
                        shape_join(dims, shape_part(shape, 0, parts.batch.rank), columns));
  return rebuilt(folder, node, 1, scaled_constant(folder, node->inputs[1], scale));
}

// A sum of products, as in a depthwise convolution.
static Value *scaled_sum(const Folder *folder, const Node *node, Value *scale) {
  const Value *terms = node->inputs[0];
  if (node->attributes->combiner != COMBINE_SUM || !value_is(terms, &op_multiply) ||
      folder->use_count[terms->id] > 1 || !is_own_weight(folder, terms->node->inputs[1])) {
    return NULL;
  }
  const Dim *dims[MAX_RANK];
  for (int axis = 0, next = 0; axis < terms->type.shape.rank; axis++) {
    bool is_reduced = node->attributes->axes >> axis & 1;
    dims[axis] =
        is_reduced ? dim_constant(folder->builder->dims, 1) : scale->type.shape.dims[next++];
  }
  scale = build_reshape(folder->builder, scale,
                        shape_new(folder->builder->dims, dims, terms->type.shape.rank));
  Value *weights = scaled_constant(folder, terms->node->inputs[1], scale);
  return rebuilt(folder, node, 0, rebuilt(folder, terms->node, 1, weights));
}

// Only a scale along the last axis goes through, where that is made of whole axes of the operand.
static Value *scaled_reshape(const Folder *folder, const Node *node, Value *scale, int depth) {
  DimTable *dims = folder->builder->dims;
  Shape from = node->inputs[0]->type.shape;
  Shape to = node->results[0]->type.shape;
  if (to.rank == 0 || shape_count(dims, scale->type.shape) != to.dims[to.rank - 1] ||
      scale->type.shape.dims[to.rank - 1] != to.dims[to.rank - 1]) {
    return NULL;
  }
  int leading = shape_leading_rank(from, shape_count(dims, shape_part(to, 0, to.rank - 1)));
  if (leading < 0 ||
      shape_count(dims, shape_part(from, leading, from.rank)) != to.dims[to.rank - 1]) {
    return NULL;
  }
  scale = build_reshape(folder->builder, scale,
                        shape_with_rank(dims, shape_part(from, leading, from.rank), from.rank));
  return rebuilt(folder, node, 0, scaled(folder, node->inputs[0], scale, depth));
}

static Value *scaled_transpose(const Folder *folder, const Node *node, Value *scale, int depth) {
  int inverse[MAX_RANK];
  permutation_invert(node->attributes->permutation, scale->type.shape.rank, inverse);
  scale = build_transpose(folder->builder, scale, inverse);
  return rebuilt(folder, node, 0, scaled(folder, node->inputs[0], scale, depth));
}

static Value *scaled_bias(const Folder *folder, const Node *node, Value *scale, int depth) {
  int bias = folder->is_constant[node->inputs[1]->id];
  if (!folder->is_constant[node->inputs[bias]->id]) {
    return NULL;
  }
  Value *operands[2];
  operands[!bias] = scaled(folder, node->inputs[!bias], scale, depth);
  operands[bias] = operands[!bias] ? scaled_constant(folder, node->inputs[bias], scale) : NULL;
  return operands[bias] ? builder_add_like(folder->builder, node, operands, NULL)->results[0]
                        : NULL;
}

static Value *scaled(const Folder *folder, const Value *value, Value *scale, int depth) {
  const Node *node = value->node;
  if (!node || folder->use_count[value->id] > 1 || folder->is_constant[value->id] ||
      value->type.shape.rank != scale->type.shape.rank ||
      rewrite_get(folder->rewriter, value)->block != folder->builder->block ||
      depth++ > LONGEST_WAY) {
    return NULL;
  }
  if (node->op == &op_contract || node->op == &op_reduce) {
    return (node->op == &op_contract ? scaled_contract : scaled_sum)(folder, node, scale);
  }
  if (node->op == &op_reshape || node->op == &op_transpose) {
    return (node->op == &op_reshape ? scaled_reshape : scaled_transpose)(folder, node, scale,
                                                                         depth);
  }
  bool adds = node->op == &op_add || node->op == &op_subtract;
  return adds ? scaled_bias(folder, node, scale, depth) : NULL;
}

// The operand that is a constant scale, or -1. A 16-bit weight would lose too much by rounding, and
// a scalar costs an epilogue nothing.
static int scale_operand(const Folder *folder, const Node *node) {
  if (node->op != &op_multiply && node->op != &op_divide) {
    return -1;
  }
  int at = node->op == &op_divide || folder->is_constant[node->inputs[1]->id];
  Element element = node->results[0]->type.element;
  const Value *scale = node->inputs[at];
  bool is_scale = folder->is_constant[scale->id] && scale->type.shape.rank > 0 &&
                  (element == SNUG_F32 || element == SNUG_F64);
  return is_scale ? at : -1;
}

static void fold_node(Rewriter *rewriter, const Node *node) {
  Folder *folder = rewriter->data;
  folder->rewriter = rewriter;
  folder->builder = rewriter->builder;
  folder->scaling = node->op;
  int at = scale_operand(folder, node);
  Value *result =
      at < 0 ? NULL : scaled(folder, node->inputs[!at], unbroadcast(folder, node->inputs[at]), 0);
  if (result) {
    rewrite_set(rewriter, node->results[0], result);
    folder->has_folded = true;
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_scales_folded(Module *module, Function *function) {
  bool *is_constant = function_constants(module->context, function);
  Folder folder = {.is_constant = is_constant,
                   .use_count = function_use_counts(module->context, function)};
  bool has_scale = false;
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    // Here a constant stays one when it is repeated to a size that is known only at run time.
    if (node->op == &op_broadcast) {
      is_constant[node->results[0]->id] = is_constant[node->inputs[0]->id];
    }
    has_scale |= scale_operand(&folder, node) >= 0;
  }
  if (!has_scale) {
    return function;
  }
  Function *folded =
      rewrite_function(module, function, (Rewriter){.data = &folder, .node = fold_node});
  return folder.has_folded ? function_without_dead_code(module, folded) : function;
}
