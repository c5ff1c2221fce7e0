// Compares values down to their slices, and widens the first one's slice to cover them all.
#include "passes/analysis/adjacent.h"

#include <string.h>

#include "passes/analysis/inspect.h"

SlicedPart value_as_sliced_part(const Value *value, int axis) {
  while (value_is(value, &op_transpose) || (value_is(value, &op_cast) && value_is_widened(value))) {
    axis = value_is(value, &op_transpose) ? value->node->attributes->permutation[axis] : axis;
    value = value->node->inputs[0];
  }
  if (!value_is(value, &op_slice)) {
    return (SlicedPart){0};
  }
  const Attributes *with = value->node->attributes;
  const Dim *length = value->type.shape.dims[axis];
  return with->steps[axis] == 1 && dim_is_constant(with->starts[axis]) && dim_is_constant(length)
             ? (SlicedPart){value->node, axis, with->starts[axis]->constant, length->constant}
             : (SlicedPart){0};
}

// Whether the same nodes lead to both from their slices.
static bool are_made_alike(const Value *a, const Value *b) {
  for (; a->node->op == b->node->op && a->type.element == b->type.element;
       a = a->node->inputs[0], b = b->node->inputs[0]) {
    if (value_is(a, &op_slice)) {
      return true;
    }
    if (value_is(a, &op_transpose) &&
        memcmp(a->node->attributes->permutation, b->node->attributes->permutation,
               (size_t)a->type.shape.rank * sizeof(int)) != 0) {
      return false;
    }
  }
  return false;
}

static bool follows(const Value *value, const Value *before, int along) {
  SlicedPart first = value_as_sliced_part(before, along);
  SlicedPart second = value_as_sliced_part(value, along);
  if (!first.slice || !second.slice || first.slice->inputs[0] != second.slice->inputs[0] ||
      !are_made_alike(value, before) || first.start + first.length != second.start) {
    return false;
  }
  const Attributes *a = first.slice->attributes;
  const Attributes *b = second.slice->attributes;
  for (int axis = 0; axis < a->shape.rank; axis++) {
    if (axis != first.axis &&
        (a->starts[axis] != b->starts[axis] || a->steps[axis] != b->steps[axis] ||
         a->shape.dims[axis] != b->shape.dims[axis])) {
      return false;
    }
  }
  return true;
}

bool values_are_adjacent(Value *const *values, int count, int axis) {
  for (int i = 1; i < count; i++) {
    if (!follows(values[i], values[i - 1], axis)) {
      return false;
    }
  }
  return count > 1;
}

// The value with its slice taken from `whole`, and as long as `all`.
static Value *with_slice(Builder *builder, const Value *value, Value *whole, SlicedPart all) {
  const Attributes *with = value->node->attributes;
  if (value_is(value, &op_slice)) {
    Shape shape = shape_with(with->shape, all.axis, dim_constant(builder->dims, all.length));
    return build_slice(builder, whole, shape, with->starts, with->steps);
  }
  Value *operand = with_slice(builder, value->node->inputs[0], whole, all);
  return value_is(value, &op_cast) ? build_cast(builder, operand, value->type.element)
                                   : build_transpose(builder, operand, with->permutation);
}

Value *build_adjacent(Builder *builder, Value *const *values, int count, int axis, Value *whole) {
  SlicedPart all = value_as_sliced_part(values[0], axis);
  SlicedPart last = value_as_sliced_part(values[count - 1], axis);
  all.length = last.start + last.length - all.start;
  return with_slice(builder, values[0], whole, all);
}
