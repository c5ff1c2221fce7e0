// Lets a convolution of bytes read an image whose channels lie in planes, as those of a network's
// input do, without copying it window by window.
//
// A kernel takes four neighbouring bytes at a time, and here those are the taps of one row of a
// window. With few channels they become the last axis of the depth, and are filled up to whole
// groups with taps whose weights are 0. With many, it is cheaper to transpose the image once.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

enum { MANY_CHANNELS = 8 };

// The axis of a view's operand that this axis of its result walks, or -1 if making the one longer
// does not make the other so. Windows must leave no gaps.
static int source_axis(const Node *view, int axis) {
  const Attributes *with = view->attributes;
  if (view->op == &op_transpose) {
    return with->permutation[axis];
  }
  if (view->op == &op_unfold && axis == view->inputs[0]->type.shape.rank) {
    return with->dilation == 1 ? with->axis : -1;
  }
  return view->op == &op_require || (view->op == &op_unfold && axis != with->axis) ? axis : -1;
}

// Whether the axis counts taps that lie side by side in what is under the views.
static bool has_adjacent_taps(const Value *value, int axis) {
  int rank = value->type.shape.rank;
  for (; axis >= 0 && value_is_view(value); value = value->node->inputs[0]) {
    axis = source_axis(value->node, axis);
  }
  return axis == value->type.shape.rank - 1 && value->type.shape.rank < rank;
}

static Value *with_zeros_after(Builder *builder, Value *value, int axis, int64_t count) {
  Shape shape = shape_with(value->type.shape, axis, dim_constant(builder->dims, count));
  Value *parts[] = {value, build_filled(builder, (Type){value->type.element, shape}, (Scalar){0})};
  return count > 0 ? build_concat(builder, parts, 2, axis) : value;
}

// The same windows with more taps, for which the image's rows grow.
static Value *with_more_taps(Builder *builder, Value *value, int axis, int64_t count) {
  if (!value_is_view(value)) {
    return with_zeros_after(builder, value, axis, count);
  }
  const Node *view = value->node;
  Value *operand = with_more_taps(builder, view->inputs[0], source_axis(view, axis), count);
  Attributes with = *view->attributes;
  if (axis == operand->type.shape.rank) {
    with.dim = dim_offset(with.dim, count);
  }
  return builder_add(builder, view->op, &operand, 1, &with)->results[0];
}

// The bytes that an operand of an integer product is a cast of, or null.
static Value *bytes_of(const Value *operand) {
  bool is_cast = operand->type.element == SNUG_I32 && value_is(operand, &op_cast);
  Value *bytes = is_cast ? operand->node->inputs[0] : NULL;
  return bytes && snug_element_bytes(bytes->type.element) == 1 ? bytes : NULL;
}

// Which axis of the product's depth, other than its last, counts such taps. Otherwise -1.
static int adjacent_taps(const Node *node) {
  const Value *left = node->op == &op_contract ? bytes_of(node->inputs[0]) : NULL;
  if (!left || !bytes_of(node->inputs[1])) {
    return -1;
  }
  Shape depth = contract_shape(node).depth;
  for (int at = 0; at < depth.rank - 1 && shape_is_constant(depth); at++) {
    int64_t taps = depth.dims[at]->constant;
    if (taps > 1 && has_adjacent_taps(left, left->type.shape.rank - depth.rank + at)) {
      return at;
    }
  }
  return -1;
}

static void regroup_node(Rewriter *rewriter, const Node *node) {
  int at = adjacent_taps(node);
  if (at < 0) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int64_t taps = shape.depth.dims[at]->constant;
  int64_t more = size_round_up(taps, *(const int *)rewriter->data) - taps;
  int first_axes[] = {shape.batch.rank + shape.rows.rank, shape.batch.rank};
  Value *operands[2];
  for (int i = 0; i < 2; i++) {
    Value *bytes = rewrite_get(rewriter, bytes_of(node->inputs[i]));
    int axis = first_axes[i] + at;
    if (shape.depth.dims[shape.depth.rank - 1]->constant < MANY_CHANNELS) {
      bytes = (i == 0 ? with_more_taps : with_zeros_after)(builder, bytes, axis, more);
      bytes = build_move_axis(builder, bytes, axis, first_axes[i] + shape.depth.rank - 1);
    } else if (i == 0) {
      bytes = build_windows_of_copy(builder, bytes);
    }
    operands[i] = build_cast(builder, bytes, SNUG_I32);
  }
  rewrite_set(rewriter, node->results[0],
              builder_add_like(builder, node, operands, NULL)->results[0]);
}

Function *function_with_taps_in_groups(Module *module, const Target *target, Function *function) {
  int group = 0;
  for (const ProductKernel *kernel = target_product_kernels(target); kernel->name; kernel++) {
    group = (int)size_max(kernel->packed_group, group);
  }
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (group > 1 && adjacent_taps(node) >= 0) {
      Rewriter hooks = {.data = &group, .node = regroup_node};
      return function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
