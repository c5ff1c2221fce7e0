// What the type rules and the axis rules of the descriptors share.
#ifndef IR_OPS_RULES_H
#define IR_OPS_RULES_H

#include "ir/ops/op.h"

static inline Type operand_type(const Node *node, int operand) {
  return node->inputs[operand]->type;
}

static inline Shape operand_shape(const Node *node, int operand) {
  return node->inputs[operand]->type.shape;
}

static inline Shape result_shape(const Node *node) {
  return node->results[0]->type.shape;
}

// Reports that the operation needs what `format` says, and lists the types that it got.
_Noreturn void reject(Module *module, const Node *node, const char *format, ...) PRINTF_LIKE(3);

// Each of these rejects the node unless it is as the name says.
void expect_operands(Module *module, const Node *node, int fewest, int most);
void expect_element(Module *module, const Node *node, int operand, unsigned takes);
void expect_same_element(Module *module, const Node *node, int first, int second);
void expect_scalar(Module *module, const Node *node, int operand, Element element);
void expect_axis(Module *module, const Node *node, int axis);

// Adds a factor that stands nowhere yet.
int16_t rule_add(AxisRule *rule, FactorKind kind);

// Adds a factor on this axis of every result, and of every operand that is not a scalar.
void rule_add_shared(AxisRule *rule, const Node *node, int axis, FactorKind kind);

// Whole rules: nothing can be cut, and every axis is parallel in all tensors.
void axes_whole(Module *module, const Node *node, AxisRule *rule);
void axes_parallel(Module *module, const Node *node, AxisRule *rule);

// The `source_index` of a view that only passes its operand on.
Shape index_same(Module *module, const Node *node, Shape index);

// Whether the starts and steps of a slice or an update take all of an axis, in order.
bool takes_whole_axis(const Node *node, Shape part, int axis);

#endif
