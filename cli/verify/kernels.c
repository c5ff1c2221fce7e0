// Finds the faulty kernel when the graph is right after every pass but the compiled program is not.
//
// It makes every kernel's results outputs of the entry. They are stored anyway, so the kernels do
// not change. The first kernel with a wrong result had right operands, and so is at fault.
#include "cli/verify/trial.h"

#include <string.h>

#include "compiler/memory.h"
#include "ir/fusion.h"
#include "ir/print.h"
#include "ir/rewrite.h"

typedef Vector(const Group *) Makers;

// The entry, with the results of its groups before its outputs. `makers` gets the group of each.
static Function *with_probes(Module *module, const Function *function, Makers *makers) {
  Context *context = module->context;
  const char **names = function_value_names(module, function);
  Block body = *function->body;
  Function probed = *function;
  probed.body = &body;
  body.results = (Values){0};
  memset(&probed.output_names, 0, sizeof probed.output_names);
  FOR_EACH (group, function->body->groups) {
    FOR_EACH (value, group->results) {
      if (value_layout(value).width == 0) {
        PUSH(context, body.results, value);
        PUSH(context, probed.output_names, names[value->id]);
        PUSH(context, *makers, group);
      }
    }
  }
  for (int i = 0; i < function->body->results.count; i++) {
    PUSH(context, body.results, function->body->results.items[i]);
    if (i < function->output_names.count) {
      PUSH(context, probed.output_names,
           string_format(context, "output %s", function->output_names.items[i]));
    }
  }
  return rewrite_function(module, &probed, (Rewriter){0});
}

// The passes that change the graph have done their work, and must not do more.
static Program *lower_again(const Session *session, const Module *module) {
  PipelineOptions options = {.target = session->pipeline.target};
  FOR_EACH (name, session->pipeline.disabled) {
    PUSH(session->context, options.disabled, name);
  }
  for (const Pass *pass = all_passes; pass != pass_named(session->context, "fuse"); pass++) {
    if (pass->skip) {
      PUSH(session->context, options.disabled, pass->name);
    }
  }
  return pipeline_run(module, &options).program;
}

static const char *describe_group(Context *context, const Group *group) {
  static const char *const shapes[] = {[GROUP_MAP] = "map kernel",
                                       [GROUP_ROW] = "row kernel",
                                       [GROUP_PRODUCT] = "product kernel",
                                       [GROUP_OTHER] = "step"};
  const Node *last = LAST(group->nodes);
  const char *place = location_text(context, last->location);
  if (last->block_count > 0) {
    return string_format(context, "inside the %s at %s", last->op->name, place);
  }
  return string_format(context, "the %s that ends with %s at %s", shapes[group->kind],
                       last->op->name, place);
}

const char *trial_find_kernel(const TrialCall *trial, const Module *last) {
  Session *session = trial->session;
  Context *context = session->context;
  Module *module = module_copy(last);
  Makers makers = {0};
  Function *probed = with_probes(module, entry_named(module, trial->entry), &makers);
  module->functions = (Functions){0};
  PUSH(context, module->functions, probed);

  const Library *library = program_load(session, lower_again(session, module), "probed");
  CallOutcome expected = trial_interpret(trial, module);
  CallOutcome found = trial_execute(trial, library, 0);
  Comparison comparison = trial_compare(trial, module, &expected, &found);
  if (comparison.result < 0 || comparison.result >= makers.count) {
    return "No kernel differs once every result is kept. Suspect the checks, or the reuse of "
           "memory.";
  }
  return string_format(context, "The first kernel that differs is %s: %s",
                       describe_group(context, makers.items[comparison.result]),
                       comparison.difference);
}
