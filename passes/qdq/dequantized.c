// Recognises a float value as codes with a zero point and a scale.
//
// It adds nodes before it knows whether the caller can use them, and leaves the rest as dead code.
#include <string.h>

#include "passes/analysis/inspect.h"
#include "passes/qdq/qdq.h"

typedef struct FormFinder {
  Builder *builder;
  int steps;
} FormFinder;

static Dequantized form_of(FormFinder *finder, Value *value);

bool value_is_number(const Value *value, double *number) {
  value = value_under_views(value);
  if (value_is(value, &op_cast) && element_is_code(value->node->inputs[0]->type.element) &&
      snug_element_bytes(value->type.element) > 1) {
    value = value_under_views(value->node->inputs[0]);
  }
  if (!value_is(value, &op_constant) || shape_bound(value->type.shape) == 0) {
    return false;
  }
  Element element = value->type.element;
  const char *data = value->node->attributes->data;
  size_t bytes = (size_t)snug_element_bytes(element);
  *number = scalar_cast(element, SNUG_F64, scalar_load(element, data, 0)).real;
  return memcmp(data, data + bytes, (size_t)value_bytes(value) - bytes) == 0;
}

Value *build_like(Builder *builder, const Node *model, Value *first) {
  Value **operands = COPY_ARRAY(builder->context, Value *, model->inputs, model->operand_count);
  operands[0] = first;
  return builder_add_like(builder, model, operands, NULL)->results[0];
}

static bool is_scalar(const Value *parameter) {
  return !parameter || parameter->type.shape.rank == 0;
}

// A scalar, if the parameter repeats just one element.
static Value *as_parameter(Builder *builder, Value *value) {
  Value *root = value_under_views(value);
  bool is_one = shape_is_constant(root->type.shape) && shape_bound(root->type.shape) == 1;
  return is_one ? build_reshape(builder, root, (Shape){0}) : value;
}

static bool is_in_range(const Value *zero, Element codes) {
  double number = 0;
  double lowest = codes == SNUG_I8 ? INT8_MIN : 0;
  return value_is_number(zero, &number)
             ? number >= lowest && number <= lowest + UINT8_MAX && number == (double)(int)number
             : value_source_element(zero) == codes;
}

static Dequantized form_of_difference(FormFinder *finder, const Node *node) {
  Builder *builder = finder->builder;
  Dequantized form = form_of(finder, node->inputs[0]);
  Value *zero = node->inputs[1];
  if (!form.codes || form.zero || form.scale || !is_in_range(zero, form.codes->type.element)) {
    return (Dequantized){0};
  }
  double number = 0;
  if (!value_is_number(zero, &number)) {
    form.zero = build_cast(builder, as_parameter(builder, zero), SNUG_I32);
  } else if (number != 0) {
    form.zero = build_scalar(builder, SNUG_I32, (Scalar){.integer = (int64_t)number});
  }
  return form;
}

// A scale is a scalar or repeats a smaller tensor. Several are joined if they are scalars.
static Dequantized form_of_product(FormFinder *finder, const Node *node) {
  Builder *builder = finder->builder;
  for (int at = 0; at < 2 && node->results[0]->type.element == SNUG_F32; at++) {
    Value *scale = as_parameter(builder, node->inputs[!at]);
    bool repeats = is_scalar(scale) || shape_bound(value_under_views(scale)->type.shape) <
                                           shape_bound(scale->type.shape);
    Dequantized form = repeats ? form_of(finder, node->inputs[at]) : (Dequantized){0};
    if (form.codes && (!form.scale || (is_scalar(form.scale) && is_scalar(scale)))) {
      form.scale = form.scale ? build_binary(builder, &op_multiply, form.scale, scale) : scale;
      return form;
    }
  }
  return (Dequantized){0};
}

static Value *moved_parameter(Builder *builder, const Node *move, Value *parameter) {
  bool stays = is_scalar(parameter) || move->op == &op_copy || move->op == &op_require;
  return stays ? parameter : build_like(builder, move, parameter);
}

static Dequantized form_of_move(FormFinder *finder, const Node *node) {
  Builder *builder = finder->builder;
  Dequantized form = form_of(finder, node->inputs[0]);
  if (!form.codes) {
    return form;
  }
  return (Dequantized){build_like(builder, node, form.codes),
                       moved_parameter(builder, node, form.zero),
                       moved_parameter(builder, node, form.scale)};
}

static bool are_equal_scalars(const Value *a, const Value *b) {
  double first = 0;
  double second = 0;
  return is_scalar(a) && is_scalar(b) &&
         (a == b ||
          (a && b && value_is_number(a, &first) && value_is_number(b, &second) && first == second));
}

bool dequantized_forms_agree(Dequantized a, Dequantized b) {
  return a.codes && b.codes && a.codes->type.element == b.codes->type.element &&
         are_equal_scalars(a.zero, b.zero) && are_equal_scalars(a.scale, b.scale);
}

// The parts have the same parameters, or are padding, whose code is the zero point.
static Dequantized form_of_concat(FormFinder *finder, const Node *node) {
  Builder *builder = finder->builder;
  Value **parts = NEW_ARRAY(builder->context, Value *, node->operand_count);
  Dequantized form = {0};
  for (int i = 0; i < node->operand_count; i++) {
    if (value_is_zeros(node->inputs[i])) {
      continue;
    }
    Dequantized part = form_of(finder, node->inputs[i]);
    form = form.codes ? form : part;
    if (!dequantized_forms_agree(form, part)) {
      return (Dequantized){0};
    }
    parts[i] = part.codes;
  }
  if (!form.codes) {
    return form;
  }
  Value *zero = form.zero ? form.zero : build_scalar(builder, SNUG_I32, (Scalar){0});
  zero = build_cast(builder, zero, form.codes->type.element);
  for (int i = 0; i < node->operand_count; i++) {
    parts[i] = parts[i] ? parts[i] : build_broadcast(builder, zero, node->inputs[i]->type.shape);
  }
  form.codes = build_concat(builder, parts, node->operand_count, node->attributes->axis);
  return form;
}

// Floats of any width hold the difference of two codes. Scaled and rounded to 16 bits, it is taken
// with the excess precision that it had before.
static Dequantized form_of_cast(FormFinder *finder, const Node *node) {
  Value *operand = node->inputs[0];
  Element element = node->results[0]->type.element;
  bool is_float = snug_element_is_float(element);
  if (!is_float && (element != SNUG_I32 || snug_element_is_float(operand->type.element))) {
    return (Dequantized){0};
  }
  return element_is_code(operand->type.element) ? (Dequantized){.codes = operand}
                                                : form_of(finder, operand);
}

static Dequantized form_of(FormFinder *finder, Value *value) {
  const Node *node = value->node;
  if (!node || finder->steps++ > QDQ_MOST_STEPS) {
    return (Dequantized){0};
  }
  if (node_is_view(node) || node->op == &op_copy || node->op == &op_gather) {
    return form_of_move(finder, node);
  }
  if (node->op == &op_cast) {
    return form_of_cast(finder, node);
  }
  if (node->op == &op_concat) {
    return form_of_concat(finder, node);
  }
  Dequantized form = node->op == &op_subtract   ? form_of_difference(finder, node)
                     : node->op == &op_multiply ? form_of_product(finder, node)
                                                : (Dequantized){0};
  // The codes of an elementwise node may have been a scalar operand.
  bool has_shape = form.codes && shape_equal(form.codes->type.shape, value->type.shape);
  return has_shape ? form : (Dequantized){0};
}

Dequantized dequantized_form(Builder *builder, Value *value) {
  return form_of(&(FormFinder){builder, 0}, value);
}
