// The front end from end to end: parse the model, run its top level, and evaluate its entries.
#include "frontend/frontend.h"

#include "frontend/eval/declarations.h"
#include "frontend/eval/size_bounds.h"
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
  evaluator->size_bounds = size_bounds_new(context);
  evaluator->node_keys[0] = evaluator->node_keys[1] = text_new(context);
  stack_push(evaluator, object_none()); // So that even no arguments have an address.
  evaluator->builder =
      builder_new(evaluator->model.module, FUNCTION_INITIALIZER, "top level", NULL);
  return evaluator;
}

Model frontend_load(Context *context, const char *path, const FrontendOptions *options) {
  return frontend_evaluate(context, source_read(context, path, NULL), options);
}

typedef struct ModelEvaluation {
  Evaluator *evaluator;
  const Source *source;
  const Syntax *tree;
} ModelEvaluation;

static void evaluate_model(void *data) {
  const ModelEvaluation *evaluation = data;
  load_model(evaluation->evaluator, evaluation->source, evaluation->tree);
  check_settings_used(evaluation->evaluator);
  compile_entries(evaluation->evaluator);
}

// Sizes without bounds are reported before any other error, which their stand-ins may have caused.
Model frontend_evaluate(Context *context, const Source *source, const FrontendOptions *options) {
  const Location *outer = context->location;
  const Syntax *tree = parse_file(context, source);
  Evaluator *evaluator = evaluator_new(context, options);
  load_prelude(evaluator);
  bool is_done = context_try(context, evaluate_model, &(ModelEvaluation){evaluator, source, tree});
  if (is_done) {
    check_size_settings_used(evaluator);
  }
  check_sizes_bounded(evaluator);
  if (!is_done) {
    context_rethrow(context);
  }
  check_fixed_inputs_used(evaluator);
  list_idle_settings(evaluator);
  if (evaluator->has_customs) {
    module_drop_customs(evaluator->model.module);
  }
  context->location = outer;
  return evaluator->model;
}
