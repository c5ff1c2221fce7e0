// Follows an operand down through its windows and padding to the tensor that they show.
#include "passes/analysis/windows.h"

#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "support/sizes.h"

enum { MOST_PADDING_PARTS = 3 };

static bool is_fill(const Value *part) {
  return value_is_literal(value_under_views(part));
}

Value *padding_interior(const Value *value) {
  const Node *node = value->node;
  if (!value_is(value, &op_concat) || node->operand_count > MOST_PADDING_PARTS) {
    return NULL;
  }
  Value *interior = NULL;
  for (int i = 0; i < node->operand_count; i++) {
    if (!is_fill(node->inputs[i])) {
      if (interior) {
        return NULL;
      }
      interior = node->inputs[i];
    }
  }
  return interior && shape_bound(interior->type.shape) > 0 ? interior : NULL;
}

const Dim *padding_start(const Value *padding) {
  int axis = padding->node->attributes->axis;
  const Dim *start = dim_constant(padding->type.shape.dims[axis]->table, 0);
  for (Value *const *part = padding->node->inputs; is_fill(*part); part++) {
    start = dim_add(start, (*part)->type.shape.dims[axis]);
  }
  return start;
}

Value *value_shown_operand(const Value *value) {
  bool is_widening = value_is(value, &op_cast) && value_is_widened(value);
  return value_is_view(value) || is_widening ? value->node->inputs[0] : padding_interior(value);
}

bool value_has_windows(const Value *value) {
  for (; value; value = value_shown_operand(value)) {
    if (value_is(value, &op_unfold) || padding_interior(value)) {
      return true;
    }
  }
  return false;
}

bool value_multiplies_windows(const Value *value) {
  return value_is(value, &op_multiply) &&
         (value_has_windows(value->node->inputs[0]) || value_has_windows(value->node->inputs[1]));
}

Value *value_under_windows(const Value *value) {
  while (value_shown_operand(value)) {
    value = value_shown_operand(value);
  }
  return (Value *)value;
}

int shape_last_long_axis(Shape shape, uint32_t axes) {
  int axis = shape.rank - 1;
  while (axis >= 0 && (!(axes >> axis & 1) || dim_is(shape.dims[axis], 1))) {
    axis--;
  }
  return axis;
}

// A padding only shifts the index, which changes no stride.
static int64_t stride_in_source(Module *module, const Value *value, uint32_t axes,
                                bool is_padding_stored) {
  int axis = shape_last_long_axis(value->type.shape, axes);
  Shape index = matrix_any_index(module->dims, value->type.shape);
  const Symbol *symbol = axis < 0 ? NULL : dim_symbol(index.dims[axis]);
  if (!symbol) {
    return INT64_MAX;
  }
  for (; value_shown_operand(value) && !(is_padding_stored && padding_interior(value));
       value = value_shown_operand(value)) {
    if (value_is_view(value)) {
      index = value->node->op->source_index(module, value->node, index);
    }
  }
  const Dim *stride = dim_coefficient(
      layout_position(module->dims, value_layout(value), value->type.shape, index), symbol);
  return stride ? size_max(stride->high, -stride->low) : INT64_MAX;
}

int64_t windows_stride(Module *module, const Value *value, uint32_t axes) {
  return stride_in_source(module, value, axes, false);
}

int64_t windows_stored_stride(Module *module, const Value *value, uint32_t axes) {
  return stride_in_source(module, value, axes, true);
}

static bool is_unfolded(const Value *value) {
  while (value_shown_operand(value) && !padding_interior(value) && !value_is(value, &op_unfold)) {
    value = value_shown_operand(value);
  }
  return value_is(value, &op_unfold);
}

Value *build_windows_of_copy(Builder *builder, Value *value) {
  if (!is_unfolded(value)) {
    return build_unary(builder, &op_copy, value);
  }
  Value *operand = build_windows_of_copy(builder, value->node->inputs[0]);
  return builder_add_like(builder, value->node, &operand, NULL)->results[0];
}
