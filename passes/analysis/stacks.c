// Recognises a matrix that is picked from a stack, and repeats its views on the whole stack.
#include "passes/analysis/stacks.h"

#include "passes/analysis/inspect.h"

bool node_picks_matrix(const Node *node) {
  bool picks = node->op == &op_gather && node->results[0]->type.shape.rank >= 2;
  for (int i = 1; picks && i < node->operand_count; i++) {
    picks = node->inputs[i]->type.shape.rank == node->attributes->batch_rank &&
            value_under(node->inputs[i], &op_broadcast)->type.shape.rank == 0;
  }
  return picks;
}

bool node_passes_weight_on(const Node *node) {
  return node_is_view(node) || node_picks_matrix(node) ||
         (node->op == &op_cast && snug_element_is_float(node->inputs[0]->type.element) &&
          snug_element_is_float(node->results[0]->type.element));
}

const Value *value_weight_under(const Value *value) {
  while (value->node && node_passes_weight_on(value->node)) {
    value = value->node->inputs[0];
  }
  return value;
}

uint32_t shape_unit_axes(Shape shape) {
  uint32_t axes = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    axes |= (uint32_t)dim_is(shape.dims[axis], 1) << axis;
  }
  return axes;
}

bool node_views_each(const Node *node) {
  return (node->op == &op_transpose || node->op == &op_reshape || node->op == &op_slice) &&
         shape_bound(node->results[0]->type.shape) > 0;
}

static Value *transpose_each(Builder *builder, const Node *view, Value *items, int leading,
                             uint32_t before) {
  int order[MAX_RANK];
  int count = 0;
  for (; count < leading; count++) {
    order[count] = count;
  }
  for (int axis = 0; axis < view->results[0]->type.shape.rank; axis++) {
    int source = view->attributes->permutation[axis];
    if (!(before >> source & 1)) {
      order[count++] = leading + __builtin_popcount(~before & axes_from(0, source));
    }
  }
  return build_transpose(builder, items, order);
}

static Value *slice_each(Builder *builder, const Node *view, Value *items, int leading,
                         uint32_t before) {
  Shape part = view->results[0]->type.shape;
  Shape shape = items->type.shape;
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  int count = 0;
  for (; count < leading; count++) {
    starts[count] = dim_constant(builder->dims, 0);
    steps[count] = 1;
  }
  for (int axis = 0; axis < part.rank; axis++) {
    if (!(before >> axis & 1)) {
      starts[count] = view->attributes->starts[axis];
      steps[count] = view->attributes->steps[axis];
      shape = shape_with(shape, count++, part.dims[axis]);
    }
  }
  return build_slice(builder, items, shape, starts, steps);
}

Value *build_view_of_each(Builder *builder, const Node *view, Value *items, uint32_t before,
                          uint32_t after) {
  Shape item = shape_of_axes(builder->dims, view->inputs[0]->type.shape, ~before);
  Shape leading = shape_part(items->type.shape, 0, items->type.shape.rank - item.rank);
  if (view->op != &op_reshape) {
    items = (view->op == &op_slice ? slice_each : transpose_each)(builder, view, items,
                                                                  leading.rank, before);
  }
  item = shape_of_axes(builder->dims, view->results[0]->type.shape, ~after);
  return build_reshape(builder, items, shape_join(builder->dims, leading, item));
}

Value *build_item(Builder *builder, Value *stack, Shape index) {
  Shape shape = stack->type.shape;
  const Dim *starts[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    starts[axis] = axis < index.rank ? index.dims[axis] : dim_constant(builder->dims, 0);
  }
  Value *item =
      build_slice(builder, stack, shape_with_ones(shape, axes_from(0, index.rank)), starts, NULL);
  return build_reshape(builder, item, shape_part(shape, index.rank, shape.rank));
}
