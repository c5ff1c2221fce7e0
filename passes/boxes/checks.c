// Makes large tensors of indices fit for boxes.
//
// A bad index fails a call whether or not its element is used, so no box is ever taken of a check.
// Indices that are computed from far fewer numbers, such as the distances of all pairs of
// positions, are therefore checked by their least and greatest. The rest is elementwise.
#include "passes/analysis/inspect.h"
#include "passes/boxes/rules.h"
#include "support/sizes.h"

enum { DEEPEST_SEARCH = 8 };

// The elements of the largest value that views and maps make this one of.
static int64_t largest_source(const Value *value, int depth) {
  const Node *node = value->node;
  int64_t own = shape_bound(value->type.shape);
  if (!node || depth == 0 || !(node_is_view(node) || node->op->class == CLASS_ELEMENTWISE)) {
    return own;
  }
  int64_t largest = 0;
  for (int i = 0; i < node->operand_count; i++) {
    largest = size_max(largest, largest_source(node->inputs[i], depth - 1));
  }
  return size_min(largest, own);
}

static bool is_large_check(const Node *node, int64_t least_bytes) {
  return node->op == &op_check_index && value_bytes(node->results[0]) > least_bytes &&
         largest_source(node->inputs[0], DEEPEST_SEARCH) <=
             shape_bound(node->results[0]->type.shape) / 2;
}

// True, once the extremes have passed the check. Without indices there are none.
static Value *extremes_pass(Builder *builder, const Node *check, Value *indices) {
  Shape shape = indices->type.shape;
  const Dim *zero = dim_constant(builder->dims, 0);
  const Dim *count = dim_min(shape_count(builder->dims, shape), dim_offset(zero, 1));
  Value *extremes[2];
  for (int i = 0; i < 2; i++) {
    Value *extreme =
        build_reduce(builder, indices, axes_from(0, shape.rank), i ? COMBINE_MAX : COMBINE_MIN);
    extremes[i] = build_broadcast(builder, extreme, shape_new(builder->dims, &count, 1));
  }
  Value *both = build_concat(builder, extremes, 2, 0);
  Value *checked = builder_add_like(builder, check, &both, NULL)->results[0];
  return build_binary(builder, &op_less_equal, build_index(builder, zero),
                      build_reduce(builder, checked, 1, COMBINE_MIN));
}

static void rewrite_check(Rewriter *rewriter, const Node *node) {
  if (!is_large_check(node, *(const int64_t *)rewriter->data)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value *given = rewrite_get(rewriter, node->inputs[0]);
  Value *zero = build_scalar(builder, SNUG_I64, (Scalar){0});
  Value *indices = build_cast(builder, given, SNUG_I64);
  if (node->attributes->wraps) {
    Value *wrapped =
        build_binary(builder, &op_add, indices, build_index(builder, node->attributes->dim));
    indices =
        build_where(builder, build_binary(builder, &op_less, indices, zero), wrapped, indices);
  }
  rewrite_set(rewriter, node->results[0],
              build_where(builder, extremes_pass(builder, node, given), indices, zero));
}

Function *function_with_extremes_checked(Module *module, Function *function, int64_t least_bytes) {
  bool has_any = false;
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    has_any |= is_large_check(node, least_bytes);
  }
  Rewriter hooks = {.data = &least_bytes, .node = rewrite_check};
  return has_any ? rewrite_function(module, function, hooks) : function;
}
