// `custom`: a value that brings its own gradient. It is a view of its first operand, and lives only
// while a function is built, so it has no rules for the passes.
#include "ir/gradient/backward.h"
#include "ir/rewrite.h"

static void infer_custom(Module *module, Node *node, Type *results) {
  (void)module;
  results[0] = operand_type(node, 0);
}

static void gradient_custom(Backward *backward, const Node *node) {
  if (node->block_count == 0) {
    return;
  }
  const Block *block = node->blocks[0];
  NodeCopier copier = backward_copier(backward);
  map_put(backward->builder->context, &copier.copies, block->parameters.items[0],
          backward_gradient(backward, node->results[0]));
  copier_copy(&copier, block->nodes);
  FOR_EACH (result, block->results) {
    backward_add(backward, node->inputs[1 + result_at], copier_get(&copier, result));
  }
}

const Op op_custom = {.name = "custom",
                      .class = CLASS_VIEW,
                      .infer = infer_custom,
                      .gradient = gradient_custom,
                      .source_index = index_same};

Value *build_custom(Builder *builder, Value *value, Value *const *inputs, int count,
                    Block *backward) {
  static const Attributes none;
  Value **operands = NEW_ARRAY(builder->context, Value *, count + 1);
  operands[0] = value;
  for (int i = 0; i < count; i++) {
    operands[1 + i] = inputs[i];
  }
  Node model = {.op = &op_custom,
                .attributes = &none,
                .operand_count = count + 1,
                .block_count = backward != NULL,
                .location = builder->context->location};
  return builder_add_like(builder, &model, operands, &backward)->results[0];
}

static void drop_custom(Rewriter *rewriter, const Node *node) {
  if (node->op != &op_custom) {
    rewrite_copy(rewriter, node);
    return;
  }
  // The user's name for the result is better than the library's.
  Value *value = rewrite_get(rewriter, node->inputs[0]);
  value->name = value->node && node->results[0]->name && value->node->op->class != CLASS_SOURCE
                    ? node->results[0]->name
                    : value->name;
  rewrite_set(rewriter, node->results[0], value);
}

void module_drop_customs(Module *module) {
  Rewriter hooks = {.node = drop_custom};
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] = rewrite_function(module, function, hooks);
  }
  FOR_EACH (global, module->globals) {
    if (global->initializer) {
      global->initializer = rewrite_function(module, global->initializer, hooks);
    }
  }
}
