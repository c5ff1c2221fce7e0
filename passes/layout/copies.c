// Copies weights that change from call to call side by side, so that their products can be one.
//
// The pieces share a launch (see join.c). Where the weights are rounded anyway, the roundings write
// the pieces, and the copy costs nothing. Nor does it count before a loop, for all of its rounds.
//
// The gradient's products read the copy too, so that they can be joined as well (depths.c). It is
// kept for them if it is rounded or small, and otherwise made again.
#include <string.h>

#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

enum {
  MANY_ROWS = 1024, // Their product takes some twenty times as long as a copy of its weight.
  LARGEST_PIECE = 16 << 20, // In bytes. A larger one would have a launch of its own.
  KEPT_SHARE = 16,          // Of the product's other tensors, which a gradient keeps as well.
};

bool value_only_rearranges(const Value *value) {
  return value_is(value, &op_cast) || value_is(value, &op_reshape) ||
         value_is(value, &op_transpose);
}

const Value *value_before_rearranging(const Value *value) {
  while (value_only_rearranges(value)) {
    value = value->node->inputs[0];
  }
  return value;
}

bool value_is_at_hand(const Value *value) {
  value = value_before_rearranging(value);
  return !value->node || value_is(value, &op_global);
}

static bool is_rounded(const Value *value) {
  while (value_only_rearranges(value) && !node_narrows_float(value->node)) {
    value = value->node->inputs[0];
  }
  return value_only_rearranges(value);
}

// The bounds of the joined product, as if its weights were on the right.
typedef struct JoinedSize {
  int64_t rows, depth, columns;
  int64_t bytes;       // Of its result.
  int64_t piece_bytes; // Of its largest weight.
  bool is_rounded;
  bool is_invariant; // The weights are from outside the products' block.
} JoinedSize;

static JoinedSize joined_size(Values products, Side side) {
  ContractShape shape = contract_shape(products.items[0]->node);
  JoinedSize size = {shape_bound(side == SIDE_RIGHT ? shape.rows : shape.columns),
                     shape_bound(shape.depth), .is_rounded = true, .is_invariant = true};
  FOR_EACH (product, products) {
    const Value *weight = product->node->inputs[side];
    size.columns = size_add(size.columns, weight->type.shape.dims[side_axis(side, weight)]->high);
    size.bytes = size_add(size.bytes, value_bytes(product));
    size.piece_bytes = size_max(size.piece_bytes, value_bytes(weight));
    size.is_rounded &= is_rounded(weight);
    size.is_invariant &= value_before_rearranging(weight)->block != product->block;
  }
  return size;
}

// Narrow weights, such as LoRA's, move fewer bytes than reading the shared operand again would.
bool products_repay_copy(const Target *target, Values products, Side side, bool are_in_loop) {
  JoinedSize size = joined_size(products, side);
  bool is_repeated = are_in_loop && size.is_invariant;
  bool is_trifle = is_repeated || size.rows >= MANY_ROWS ||
                   size_multiply(products.count - 1, size.rows) / 2 >= size.columns;
  return products.count > 1 && size.bytes <= target->large_bytes &&
         (size.is_rounded || (is_trifle && size.piece_bytes <= LARGEST_PIECE));
}

Value *build_narrow_concat(Builder *builder, Value *const *parts, int count, int axis) {
  Element element = parts[0]->type.element;
  Element stored = value_is_widened(parts[0]) ? value_source_element(parts[0]) : element;
  for (int i = 0; i < count; i++) {
    stored = value_source_element(parts[i]) == stored ? stored : element;
  }
  Value **narrow = NEW_ARRAY(builder->context, Value *, count);
  for (int i = 0; i < count; i++) {
    narrow[i] = value_before_cast(builder, parts[i], stored);
  }
  return build_cast(builder, build_concat(builder, narrow, count, axis), element);
}

// The new form of a value at hand, even if the rewriter has not come to it yet.
static Value *fetched(Rewriter *rewriter, const Value *value) {
  if (rewrite_get(rewriter, value)) {
    return rewrite_get(rewriter, value);
  }
  if (value_is(value, &op_global)) {
    return builder_import(rewriter->builder, value);
  }
  Value *operand = fetched(rewriter, value->node->inputs[0]);
  return builder_add_like(rewriter->builder, value->node, &operand, NULL)->results[0];
}

static bool are_transposed_alike(Value *const *parts, int count) {
  for (int i = 0; i < count; i++) {
    if (!value_is(parts[i], &op_transpose) ||
        memcmp(parts[i]->node->attributes->permutation, parts[0]->node->attributes->permutation,
               (size_t)parts[0]->type.shape.rank * sizeof(int)) != 0) {
      return false;
    }
  }
  return true;
}

Value *build_copy_of(Rewriter *rewriter, Value *const *parts, int count, int axis, Value **slices) {
  Builder *builder = rewriter->builder;
  Value **inner = NEW_ARRAY(builder->context, Value *, count);
  bool is_transposed = are_transposed_alike(parts, count);
  for (int i = 0; i < count; i++) {
    inner[i] = is_transposed ? parts[i]->node->inputs[0] : fetched(rewriter, parts[i]);
  }
  if (is_transposed) {
    const int *permutation = parts[0]->node->attributes->permutation;
    return build_transpose(
        builder, build_copy_of(rewriter, inner, count, permutation[axis], slices), permutation);
  }
  // It lies in the outermost block that has all of the parts, and so before any loop that it can.
  Block *block = builder->block;
  builder->block = inner[0]->block;
  for (int i = 1; i < count; i++) {
    builder->block =
        inner[i]->block->depth > builder->block->depth ? inner[i]->block : builder->block;
  }
  Value *copy = build_narrow_concat(builder, inner, count, axis);
  const Dim *start = dim_constant(builder->dims, 0);
  for (int i = 0; slices && i < count; i++) {
    const Dim *length = parts[i]->type.shape.dims[axis];
    if (!value_is_view(parts[i]) && parts[i]->block->depth == builder->block->depth) {
      slices[parts[i]->id] = build_slice_axis(builder, copy, axis, start, length);
    }
    start = dim_add(start, length);
  }
  builder->block = block;
  return copy;
}

// The arrays are by the value's id.
typedef struct Copier {
  const bool *is_constant;
  bool *is_read;
  Value **second_copies;
} Copier;

static bool is_dear_to_keep(const Copier *copier, const Value *copy, const Node *product) {
  const Value *result = product->results[0];
  if (!value_is(copy, &op_concat) || copier->is_constant[copy->id] ||
      copy->block != result->block) {
    return false;
  }
  for (int i = 0; i < copy->node->operand_count; i++) {
    if (!value_is_at_hand(copy->node->inputs[i]) || is_rounded(copy->node->inputs[i])) {
      return false;
    }
  }
  int64_t bytes = size_add(value_bytes(result), size_add(value_bytes(product->inputs[0]),
                                                         value_bytes(product->inputs[1])));
  return value_bytes(copy) > bytes / KEPT_SHARE;
}

static void copy_for_gradient(Rewriter *rewriter, const Node *node) {
  const Copier *copier = rewriter->data;
  if (node->op != &op_contract) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < node->operand_count; i++) {
    const Value *copy = value_under_views(node->inputs[i]);
    if (copier->is_read[copy->id] && is_dear_to_keep(copier, copy, node)) {
      Value **second = &copier->second_copies[copy->id];
      if (!*second) {
        *second = builder_add_copy(builder, copy->node, rewrite_operands(rewriter, copy->node))
                      ->results[0];
      }
      operands[i] = value_with_root(builder, operands[i], *second);
    }
    copier->is_read[copy->id] = true;
  }
  rewrite_set(rewriter, node->results[0], builder_add_copy(builder, node, operands)->results[0]);
}

Function *function_with_copies_apart(Module *module, const Function *function) {
  Copier copier = {function_constants(module->context, function),
                   NEW_ARRAY(module->context, bool, function->value_count),
                   NEW_ARRAY(module->context, Value *, function->value_count)};
  Rewriter hooks = {.data = &copier, .node = copy_for_gradient};
  return function_without_dead_code(module, rewrite_function(module, function, hooks));
}
