// Helpers for the descriptors: the checks of their type rules, and the building blocks of their
// axis rules.
#include "ir/ops/rules.h"

void reject(Module *module, const Node *node, const char *format, ...) {
  enum { MOST_SHOWN = 6 };
  Context *context = module->context;
  Text text = text_new(context);
  text_format(&text, "%s needs ", node->op->name);
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  for (int i = 0; i < node->operand_count && node->operand_count <= MOST_SHOWN; i++) {
    const char *separator = i + 1 < node->operand_count ? ", " : " and ";
    text_append(&text, i ? separator : ", but got ");
    text_append(&text, type_text(context, operand_type(node, i)));
  }
  fail_at(context, context->location, "%s", text_string(&text));
}

void expect_operands(Module *module, const Node *node, int fewest, int most) {
  if (node->operand_count < fewest || node->operand_count > most) {
    reject(module, node, "%s%d operand%s", fewest < most ? "at least " : "", fewest,
           fewest == 1 ? "" : "s");
  }
}

static unsigned element_set(Element element) {
  if (snug_element_is_integer(element)) {
    return snug_element_is_signed(element) ? TAKES_SIGNED : TAKES_UNSIGNED;
  }
  return element == SNUG_BOOL ? TAKES_BOOL : TAKES_FLOAT;
}

static const char *element_set_text(unsigned takes) {
  if (takes & TAKES_FLOAT) {
    return takes & TAKES_INTEGER ? "numbers" : "floats";
  }
  if (takes & TAKES_BOOL) {
    return "integers or booleans";
  }
  return takes & TAKES_SIGNED ? "integers" : "unsigned integers";
}

void expect_element(Module *module, const Node *node, int operand, unsigned takes) {
  if (!(element_set(operand_type(node, operand).element) & takes)) {
    reject(module, node, "%s", element_set_text(takes));
  }
}

void expect_same_element(Module *module, const Node *node, int first, int second) {
  if (operand_type(node, first).element != operand_type(node, second).element) {
    reject(module, node, "operands of one element type");
  }
}

void expect_scalar(Module *module, const Node *node, int operand, Element element) {
  if (!type_equal(operand_type(node, operand), (Type){.element = element})) {
    reject(module, node, "a scalar of type %s", snug_element_name(element));
  }
}

void expect_axis(Module *module, const Node *node, int axis) {
  if (axis < 0 || axis >= operand_shape(node, 0).rank) {
    reject(module, node, "a tensor with an axis %d", axis);
  }
}

int16_t rule_add(AxisRule *rule, FactorKind kind) {
  rule->kinds[rule->factor_count] = kind;
  return (int16_t)rule->factor_count++;
}

void rule_add_shared(AxisRule *rule, const Node *node, int axis, FactorKind kind) {
  int16_t factor = rule_add(rule, kind);
  for (int i = 0; i < node->operand_count; i++) {
    if (operand_shape(node, i).rank > 0) {
      rule->operands[i][axis] = factor;
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    rule->results[i][axis] = factor;
  }
}

void axes_whole(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  (void)node;
  (void)rule;
}

void axes_parallel(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
  }
}

Shape index_same(Module *module, const Node *node, Shape index) {
  (void)module;
  (void)node;
  return index;
}

bool takes_whole_axis(const Node *node, Shape part, int axis) {
  return dim_is(node->attributes->starts[axis], 0) && node->attributes->steps[axis] == 1 &&
         part.dims[axis] == operand_shape(node, 0).dims[axis];
}
