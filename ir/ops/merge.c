// The two merges: by an elementwise operation, and of sorted lists with their indices.
#include "ir/ops/merge.h"

#include <math.h>

// By the combiner

static Value *combiner_start(Merger merger, int result) {
  Type type = merger.node->results[result]->type;
  return build_filled(merger.builder, type, combiner_identity(merger.combiner, type.element));
}

static void combine_tile(Merger merger, Value **results, Value **operands, const Dim *first) {
  (void)first;
  Value *own = builder_add_like(merger.builder, merger.node, operands, NULL)->results[0];
  results[0] = build_binary(merger.builder, combiner_op(merger.combiner), results[0], own);
}

static Value *on_new_axis(Merger merger, Value *result, const Dim *count, Stack *stack) {
  Builder *builder = merger.builder;
  Shape shape = result->type.shape;
  *stack = (Stack){0, dim_constant(builder->dims, 1), count};
  return build_reshape(builder, result, shape_with_rank(builder->dims, shape, shape.rank + 1));
}

static void combine_stack(Merger merger, Value **stacks) {
  stacks[0] = build_reduce(merger.builder, stacks[0], 1, merger.combiner);
}

const Merge merge_by_combiner = {combiner_start, combine_tile, on_new_axis, combine_stack};

// Of the best values and their indices

static Value *worst_list(Merger merger, int result) {
  Type type = merger.node->results[result]->type;
  Scalar last =
      snug_element_is_float(type.element) ? (Scalar){.real = NAN} : scalar_highest(type.element);
  bool is_lowest = result == 0 && merger.node->attributes->largest;
  return build_filled(merger.builder, type, is_lowest ? scalar_lowest(type.element) : last);
}

static void merge_lists(Merger merger, Value **best, Value *values, Value *indices,
                        const Dim *first) {
  const Node *merge = build_topk_merge(merger.builder, best[0], best[1], values, indices, first,
                                       merger.node->attributes->largest);
  best[0] = merge->results[0];
  best[1] = merge->results[1];
}

static void rank_tile(Merger merger, Value **results, Value **operands, const Dim *first) {
  merge_lists(merger, results, operands[0], NULL, first);
}

static Value *end_to_end(Merger merger, Value *result, const Dim *count, Stack *stack) {
  (void)merger;
  int last = result->type.shape.rank - 1;
  const Dim *k = result->type.shape.dims[last];
  *stack = (Stack){last, k, dim_multiply(k, count)};
  return result;
}

static void rank_stacks(Merger merger, Value **stacks) {
  Value *values = stacks[0];
  Value *indices = stacks[1];
  stacks[0] = worst_list(merger, 0);
  stacks[1] = worst_list(merger, 1);
  merge_lists(merger, stacks, values, indices, dim_constant(merger.builder->dims, 0));
}

const Merge merge_best = {worst_list, rank_tile, end_to_end, rank_stacks};
