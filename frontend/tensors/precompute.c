// Tables that the library wants made at compile time, such as the factors of a Fourier transform.
// `hoist` would leave them to each call, since they take the place of no weight.
#include "frontend/tensors/tensors.h"
#include "ir/interpret.h"

// The interpreter is slow, and a table may be made from a user's tensor, such as a window.
enum { LARGEST_TABLE = 512 << 10, LARGEST_STEP = 8 * LARGEST_TABLE, MOST_STEPS = 1000 };

// Whether a few small steps make the value from literals.
static bool is_made_of_literals(Evaluator *evaluator, const Value *value, Map *seen) {
  const Node *node = value->node;
  if (!node || node->block_count > 0 || node_mentions(node, NULL) || seen->count > MOST_STEPS ||
      type_bytes(evaluator->dims, value->type) > LARGEST_STEP ||
      (node->op->class == CLASS_SOURCE && node->op != &op_constant)) {
    return false;
  }
  bool is_made = true;
  if (!map_get(seen, node)) {
    map_put(evaluator->context, seen, node, seen);
    for (int i = 0; is_made && i < node->input_count; i++) {
      is_made = is_made_of_literals(evaluator, node->inputs[i], seen);
    }
  }
  return is_made;
}

Value *precomputed(Evaluator *evaluator, Value *value) {
  Context *context = evaluator->context;
  Module *module = evaluator->builder->module;
  int64_t bytes = type_bytes(evaluator->dims, value->type);
  if (bytes > LARGEST_TABLE || !is_made_of_literals(evaluator, value, &(Map){0})) {
    return value;
  }
  budget_reserve(evaluator->budget, (size_t)bytes);
  Builder *builder = builder_new(module, FUNCTION_ENTRY, "table", context->location);
  Value *result = builder_import(builder, value);
  Function *function = builder_finish(builder, &result, 1);
  PUSH(context, function->output_names, "table");
  Interpreter *interpreter = interpreter_new(module, 0, true);
  const Tensor *table = interpreter_call(interpreter, function, NULL, NULL);
  Value *constant = build_constant(evaluator->builder, value->type, table->data);
  interpreter_destroy(interpreter);
  return constant;
}
