// The front end from end to end: parse the model, run its top level, and evaluate its entries.
#include "frontend/frontend.h"

#include "frontend/eval/declarations.h"
#include "frontend/syntax/parse.h"
#include "ir/gradient.h"

static Evaluator *evaluator_new(Context *context, const FrontendOptions *options) {
  Evaluator *evaluator = NEW(context, Evaluator);
  evaluator->context = context;
  evaluator->budget = NEW(context, Budget);
  evaluator->budget->context = context;
  evaluator->options = options;
  evaluator->model.module = module_new(context);
  evaluator->dims = evaluator->model.module->dims;
  evaluator->loader = NEW(context, Loader);
  evaluator->node_keys[0] = evaluator->node_keys[1] = text_new(context);
  stack_push(evaluator, object_none()); // So that even no arguments have an address.
  evaluator->builder =
      builder_new(evaluator->model.module, FUNCTION_INITIALIZER, "top level", NULL);
  return evaluator;
}

Model frontend_load(Context *context, const char *path, const FrontendOptions *options) {
  return frontend_evaluate(context, source_read(context, path, NULL), options);
}

Model frontend_evaluate(Context *context, const Source *source, const FrontendOptions *options) {
  const Location *outer = context->location;
  const Syntax *tree = parse_file(context, source);
  Evaluator *evaluator = evaluator_new(context, options);
  load_prelude(evaluator);
  load_model(evaluator, source, tree);
  check_settings_used(evaluator);
  compile_entries(evaluator);
  check_fixed_inputs_used(evaluator);
  list_idle_settings(evaluator);
  if (evaluator->has_customs) {
    module_drop_customs(evaluator->model.module);
  }
  context->location = outer;
  return evaluator->model;
}
