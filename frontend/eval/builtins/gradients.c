// `grad`, and the way for a function to give its own gradient.
#include "frontend/eval/builtins/builtins.h"
#include "frontend/eval/evaluate.h"
#include "frontend/tensors/excess.h"
#include "frontend/tensors/tensors.h"
#include "ir/gradient.h"

static Values leaf_values(Evaluator *evaluator, Object tree, const char *what) {
  Objects leaves = tree_leaves(evaluator->budget, tree);
  Names paths = tree_paths(evaluator->budget, tree, "");
  Values values = {0};
  FOR_EACH (leaf, leaves) {
    if (leaf.kind != OBJECT_TENSOR) {
      const char *path = paths.items[leaf_at];
      FAIL(evaluator, "%s must be tensors, but %s%s%s is %s", what, *path ? "the leaf `" : "this",
           path, *path ? "`" : "", describe(evaluator, leaf));
    }
    PUSH(evaluator->context, values, tensor_of(evaluator, leaf));
  }
  return values;
}

static Object builtin_grad(Evaluator *evaluator, const Object *arguments) {
  Value *loss = arguments[0].kind == OBJECT_TENSOR ? tensor_of(evaluator, arguments[0]) : NULL;
  if (!loss || loss->type.shape.rank > 0 || !snug_element_is_float(loss->type.element)) {
    FAIL(evaluator, "`grad` needs a loss that is a scalar tensor of floats, not %s%s",
         describe(evaluator, arguments[0]),
         loss && loss->type.shape.rank > 0 ? "; take its `sum` or `mean`" : "");
  }
  Values leaves = leaf_values(evaluator, arguments[1], "the leaves for `grad`");
  Value **gradients = NEW_ARRAY(evaluator->context, Value *, leaves.count);
  // In a dry run, loops are replaced by placeholders, so the loss may seem to depend on no leaf.
  if (!build_gradients(evaluator->builder, loss, leaves.items, leaves.count, gradients) &&
      !evaluator->is_dry_run) {
    FAIL(evaluator, "the loss depends on no leaf of this tree; pass the values that it was "
                    "computed from, before they are assigned again");
  }
  Object *objects = NEW_ARRAY(evaluator->context, Object, leaves.count);
  for (int i = 0; i < leaves.count; i++) {
    objects[i] = object_tensor(gradients[i]);
  }
  return tree_rebuild(evaluator->budget, arguments[1], objects);
}

// The library's own gradients of 16-bit floats take and give f32.
static Value *as_computed(Evaluator *evaluator, Value *value) {
  return evaluator->excess ? excess_widened(evaluator, value) : value;
}

static Block *backward_block(Evaluator *evaluator, Value *value, Object tree, Values inputs,
                             Object function) {
  Builder *builder = evaluator->builder;
  Type computed = as_computed(evaluator, value)->type;
  builder_open(builder);
  const ControlRegion *region = region_enter(evaluator, NULL);
  Value *parameter = builder_parameter(builder, computed, NULL);
  Object gradient = object_tensor(excess_cast(evaluator, parameter, value->type.element));
  evaluator->is_in_backward = true;
  Object result = call_function(evaluator, function, &gradient, 1);
  evaluator->is_in_backward = false;
  region_leave(evaluator);
  if (region->changes.count > 0) {
    FAIL(evaluator, "the function that gives a gradient cannot assign `%s`",
         region->changes.items[0]->variable->name);
  }
  Objects leaves = tree_leaves_like(evaluator->budget, tree, result, "the gradient",
                                    "like the inputs of `with_gradient`");
  Value **results = NEW_ARRAY(evaluator->context, Value *, inputs.count);
  FOR_EACH (input, inputs) {
    results[input_at] =
        as_computed(evaluator, conform(evaluator, leaves.items[input_at], input->type,
                                       "the gradient", " like its input"));
  }
  return builder_close(builder, results, inputs.count);
}

// A function may call itself in its own gradient. To end that recursion, `with_gradient` inside a
// gradient function does not evaluate its own gradient function.
static Object builtin_with_gradient(Evaluator *evaluator, const Object *arguments) {
  Value *value = arguments[0].kind == OBJECT_TENSOR ? tensor_of(evaluator, arguments[0]) : NULL;
  if (!value) {
    FAIL(evaluator, "`with_gradient` needs one tensor, not %s", describe(evaluator, arguments[0]));
  }
  Values inputs = leaf_values(evaluator, arguments[1], "the inputs of `with_gradient`");
  if (!snug_element_is_float(value->type.element) ||
      (evaluator->is_in_backward && inputs.count > 0)) {
    return arguments[0];
  }
  Block *backward = inputs.count > 0
                        ? backward_block(evaluator, value, arguments[1], inputs, arguments[2])
                        : NULL;
  evaluator->has_customs = true;
  FOR_EACH (input, inputs) {
    inputs.items[input_at] = as_computed(evaluator, input);
  }
  Value *source = backward || has_excess(evaluator, value) ? as_computed(evaluator, value) : value;
  Value *custom = build_custom(evaluator->builder, source, inputs.items, inputs.count, backward);
  return object_tensor(excess_cast(evaluator, custom, value->type.element));
}

const Builtin gradient_builtins[] = {
    {"grad", builtin_grad, 2, {"loss", "tree"}, NULL},
    {"with_gradient", builtin_with_gradient, 3, {"value", "inputs", "backward"}, NULL},
    {0},
};
