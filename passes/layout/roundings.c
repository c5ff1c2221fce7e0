// Places roundings so that a GPU seldom needs a kernel that only casts. No bit changes.
//
// Slices that are each rounded, and that cover their tensor, become slices of one rounded tensor.
// That is one kernel, or the epilogue of the product that makes the tensor.
//
// A scatter that adds to one element of each row, as the gradient of a cross entropy does, becomes
// a map that compares each position with the index. A rounding can then be part of that map.
//
// A value that is also read wide is rounded as soon as it is made. Its kernel can then store both
// forms, which it no longer could once another kernel had read the wide one.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

// Of one tensor, by its id.
typedef struct RoundedSlices {
  Element element; // That of the first.
  int count;
  int64_t elements;
  Value *whole; // In the new function.
} RoundedSlices;

// The tensor of which the node rounds a slice, in the same block, or null.
static const Value *sliced_tensor(const Node *node) {
  if (!node_narrows_float(node) || !value_is(node->inputs[0], &op_slice)) {
    return NULL;
  }
  const Value *tensor = node->inputs[0]->node->inputs[0];
  return tensor->block == node->results[0]->block ? tensor : NULL;
}

static void note_slice(void *data, Node *node) {
  const Value *tensor = sliced_tensor(node);
  RoundedSlices *slices = tensor ? (RoundedSlices *)data + tensor->id : NULL;
  if (slices && (slices->count == 0 || slices->element == node->results[0]->type.element)) {
    slices->element = node->results[0]->type.element;
    slices->count++;
    slices->elements = size_add(slices->elements, shape_bound(node->results[0]->type.shape));
  }
}

static void round_whole(Rewriter *rewriter, const Node *node) {
  const Value *tensor = sliced_tensor(node);
  RoundedSlices *slices = tensor ? (RoundedSlices *)rewriter->data + tensor->id : NULL;
  if (!slices || slices->count < 2 || slices->element != node->results[0]->type.element ||
      slices->elements < shape_bound(tensor->type.shape)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  if (!slices->whole) {
    slices->whole = build_cast(builder, rewrite_get(rewriter, tensor), slices->element);
  }
  const Attributes *with = node->inputs[0]->node->attributes;
  rewrite_set(rewriter, node->results[0],
              build_slice(builder, slices->whole, with->shape, with->starts, with->steps));
}

Function *function_with_slices_rounded_whole(Module *module, const Function *function) {
  RoundedSlices *slices = NEW_ARRAY(module->context, RoundedSlices, function->value_count);
  block_walk(function->body, note_slice, slices);
  Rewriter hooks = {.data = slices, .node = round_whole};
  return function_without_dead_code(module, rewrite_function(module, function, hooks));
}

static bool adds_to_one_of_each_row(const Node *node) {
  if (node->op != &op_scatter || node->attributes->combiner != COMBINE_SUM ||
      node->operand_count != 3) {
    return false;
  }
  const Value *base = node->inputs[0];
  Shape picks = node->inputs[2]->type.shape;
  int batch_rank = node->attributes->batch_rank;
  return batch_rank == base->type.shape.rank - 1 && base->node &&
         base->node->op->class == CLASS_ELEMENTWISE &&
         dim_is(shape_count(base->type.shape.dims[batch_rank]->table,
                            shape_part(picks, batch_rank, picks.rank)),
                1);
}

static void add_by_map(Rewriter *rewriter, const Node *node) {
  if (!adds_to_one_of_each_row(node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  Shape shape = operands[0]->type.shape;
  uint32_t last = axes_from(shape.rank - 1, 1);
  Value *positions = build_positions(builder, shape_part(shape, shape.rank - 1, shape.rank));
  Shape rows = shape_part(shape, 0, shape.rank - 1);
  Value *updates = build_spread(builder, build_reshape(builder, operands[1], rows), shape, last);
  Value *indices = build_spread(builder, build_reshape(builder, operands[2], rows), shape, last);
  Value *is_picked =
      build_binary(builder, &op_equal, build_broadcast(builder, positions, shape), indices);
  Value *sum = build_binary(builder, &op_add, operands[0], updates);
  rewrite_set(rewriter, node->results[0], build_where(builder, is_picked, sum, operands[0]));
}

Function *function_with_picks_added_by_maps(Module *module, Function *function) {
  return function_has(function, &op_scatter)
             ? rewrite_function(module, function, (Rewriter){.node = add_by_map})
             : function;
}

// What `recompute` has put late stays there.
static void note_rounding(void *data, Node *node) {
  const Value *wide = node_narrows_float(node) ? node->inputs[0] : NULL;
  if (wide && wide->node && wide->node->op->class == CLASS_ELEMENTWISE &&
      wide->block == node->results[0]->block &&
      node->attributes->is_recomputed == wide->node->attributes->is_recomputed) {
    ((const Node **)data)[wide->id] = node;
  }
}

static void round_early(Rewriter *rewriter, const Node *node) {
  const Node **roundings = rewriter->data;
  if (node->op == &op_cast && roundings[node->inputs[0]->id] == node) {
    return;
  }
  for (; node; node = node->result_count == 1 ? roundings[node->results[0]->id] : NULL) {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_roundings_early(Module *module, const Function *function) {
  const Node **roundings = NEW_ARRAY(function->arena, const Node *, function->value_count);
  block_walk(function->body, note_rounding, roundings);
  return rewrite_function(module, function, (Rewriter){.data = roundings, .node = round_early});
}
