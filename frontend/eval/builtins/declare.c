// Fills the outermost scope. The elementwise builtins come from the descriptors, so a new
// elementwise primitive needs nothing here.
#include <math.h>

#include "frontend/eval/builtins/builtins.h"

static void declare(Evaluator *evaluator, const char *name, Object value) {
  scope_declare(evaluator, name, value, VARIABLE_CONSTANT);
}

static void declare_table(Evaluator *evaluator, const Builtin *table) {
  for (; table->name; table++) {
    declare(evaluator, table->name, (Object){.kind = OBJECT_BUILTIN, .builtin = table});
  }
}

static void declare_elementwise(Evaluator *evaluator, bool is_in_prim) {
  static const Builtin by_arity[] = {
      [1] = {.required_count = 1, .parameters = {"x"}},
      [2] = {.required_count = 2, .parameters = {"a", "b"}},
      [3] = {.required_count = 3, .parameters = {"condition", "a", "b"}},
  };
  for (const Op *const *op = all_ops; *op; op++) {
    // The library's `power` is the operator, which multiplies where it can.
    bool is_hidden = !is_in_prim && (*op == &op_power || *op == &op_hash);
    if ((*op)->class == CLASS_ELEMENTWISE && *op != &op_cast && !is_hidden) {
      Builtin *builtin = COPY_ARRAY(evaluator->context, Builtin, &by_arity[(*op)->arity], 1);
      builtin->name = (*op)->name;
      builtin->op = *op;
      declare(evaluator, builtin->name, (Object){.kind = OBJECT_BUILTIN, .builtin = builtin});
    }
  }
}

static Object primitives(Evaluator *evaluator) {
  Scope *outer = scope_open(evaluator, NULL);
  Scope *module = evaluator->scope;
  module->name = "prim";
  scope_capture(module);
  declare_table(evaluator, primitive_builtins);
  declare_table(evaluator, compilation_builtins);
  declare_elementwise(evaluator, true);
  scope_close(evaluator, outer);
  return (Object){.kind = OBJECT_MODULE, .module = module};
}

void builtins_declare(Evaluator *evaluator) {
  declare(evaluator, "none", object_none());
  declare(evaluator, "true", object_bool(true));
  declare(evaluator, "false", object_bool(false));
  declare(evaluator, "inf", object_float(INFINITY));
  declare(evaluator, "nan", object_float(NAN));
  for (int element = 0; element < SNUG_ELEMENT_COUNT; element++) {
    declare(evaluator, snug_element_name((Element)element), object_element((Element)element));
  }
  declare_table(evaluator, object_builtins);
  declare_table(evaluator, tensor_builtins);
  declare_table(evaluator, random_builtins);
  declare_table(evaluator, gradient_builtins);
  declare_elementwise(evaluator, false);
  declare(evaluator, "prim", primitives(evaluator));
}
