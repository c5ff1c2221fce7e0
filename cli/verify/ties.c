// Measures how far a result can move where `round` meets a near tie.
//
// A sum that is reordered changes its last bits. Where the sum is then rounded to a whole number,
// as a quantised network's are, those bits can decide between two codes, and neither is wrong. So
// the graph is interpreted twice more, with all near ties going up and with all going down.
#include "cli/verify/trial.h"

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"

// A tie is near within this share of the value, or of 1 if that is more.
#define NEAR 4e-6

static void push_ties(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  if (node->op != &op_round) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *x = rewrite_get(rewriter, node->inputs[0]);
  Element element = x->type.element;
  Value *size = build_binary(builder, &op_maximum, build_unary(builder, &op_abs, x),
                             build_scalar(builder, element, (Scalar){.real = 1}));
  // For a large value, that share would reach far from the tie.
  size = build_binary(builder, &op_minimum, size,
                      build_scalar(builder, element, (Scalar){.real = 0x1p12}));
  Value *share = build_scalar(builder, element, (Scalar){.real = *(double *)rewriter->data});
  x = build_binary(builder, &op_add, x, build_binary(builder, &op_multiply, size, share));
  rewrite_set(rewriter, node->results[0], build_unary(builder, &op_round, x));
}

static void measure_ties(const TrialCall *trial, const Module *module, CallOutcome *expected) {
  for (int sign = -1; sign <= 1; sign += 2) {
    Module *pushed = module_copy(module);
    Function *entry =
        rewrite_function(pushed, entry_named(pushed, trial->entry),
                         (Rewriter){.data = &(double){sign * NEAR}, .node = push_ties});
    pushed->functions = (Functions){0};
    PUSH(pushed->context, pushed->functions, entry);
    CallOutcome moved = trial_interpret(trial, pushed);
    for (int i = 0; !moved.failure && i < expected->results.count; i++) {
      CallResult *result = &expected->results.items[i];
      result->slack += result_distance(result, &moved.results.items[i]);
    }
  }
  expected->has_slack = true;
}

Comparison trial_compare(const TrialCall *trial, const Module *module, CallOutcome *expected,
                         const CallOutcome *found) {
  Context *context = trial->session->context;
  const Function *function = entry_named(module, trial->entry);
  Comparison comparison = outcomes_compare(context, function, expected, found);
  if (comparison.result < 0 || expected->has_slack || !function_has(function, &op_round)) {
    return comparison;
  }
  measure_ties(trial, module, expected);
  return outcomes_compare(context, function, expected, found);
}
