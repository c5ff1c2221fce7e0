// The node is done in f32, and its result is cast to the type that it had. So the rounding moves
// down through views and gathers, and is gone where a product or a widening cast reads it.
#include "compiler/unrounded.h"

#include "passes/analysis/inspect.h"

static bool moves_elements(const Node *node) {
  return node_is_view(node) || node->op == &op_gather;
}

// The decoded values that the operand rounds, or null. A cast that the program wrote must stand.
static Value *unrounded(const Rewriter *rewriter, const Value *operand) {
  const Value *source = operand;
  while (source->node && moves_elements(source->node)) {
    source = source->node->inputs[0];
  }
  const Value *value = rewrite_get(rewriter, operand);
  bool is_rounded =
      value_is(source, &op_global) && value_is(value, &op_cast) && node_narrows_float(value->node);
  return is_rounded ? value->node->inputs[0] : NULL;
}

void rewrite_with_exact_weights(Rewriter *rewriter, const Node *node) {
  bool is_product = node->op == &op_contract;
  bool may_be_exact = is_product || moves_elements(node) || node->op == &op_cast;
  if (!may_be_exact || !(unrounded(rewriter, node->inputs[0]) ||
                         (is_product && unrounded(rewriter, node->inputs[1])))) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < (is_product ? 2 : 1); i++) {
    Value *exact = unrounded(rewriter, node->inputs[i]);
    operands[i] = exact ? exact : build_widened(builder, operands[i]);
  }
  Value *result = node->op == &op_cast
                      ? operands[0]
                      : builder_add_like(builder, node, operands, NULL)->results[0];
  rewrite_set(rewriter, node->results[0],
              build_cast(builder, result, node->results[0]->type.element));
}
