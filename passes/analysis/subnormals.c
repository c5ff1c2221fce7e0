// Looks for subnormal constants, which flushing would take out of the program.
//
// One is usually a guard, as in log(x + 1e-45), and what is computed from it is subnormal too, in
// any number of kernels and perhaps in state. So a program that has one flushes nowhere.
//
// The constants are found by interpreting every node that depends on nothing else. That is done on
// a simplified copy, in which a scalar is not repeated before it has to be, and dead code is gone.
#include "passes/analysis/subnormals.h"

#include <float.h>

#include "ir/ops/evaluation.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

// Constants such as masks can be huge, so the work is limited. A value of up to SHORT_ELEMENTS is
// always computed. One of up to LONGEST_ELEMENTS is computed while the total stays within
// ALL_ELEMENTS.
enum { SHORT_ELEMENTS = 256, LONGEST_ELEMENTS = 1 << 16, ALL_ELEMENTS = 1 << 20 };

typedef struct SubnormalSearch {
  Module *module;
  Heap heap;
  Map first_values; // From a global that never changes to its data, if that is known.
  int64_t spent_elements;
  bool has_found;
} SubnormalSearch;

static bool can_afford(SubnormalSearch *search, const Node *node) {
  int64_t count = shape_bound(node->results[0]->type.shape);
  if (count <= SHORT_ELEMENTS || node->op->class == CLASS_SOURCE) {
    return true;
  }
  bool is_within = count <= LONGEST_ELEMENTS && search->spent_elements + count <= ALL_ELEMENTS;
  search->spent_elements += is_within ? count : 0;
  return is_within;
}

static bool has_inputs(const SubnormalSearch *search, const Node *node, const bool *is_known) {
  for (int i = 0; i < node->input_count; i++) {
    if (!is_known[node->inputs[i]->id]) {
      return false;
    }
  }
  return node->op != &op_global || map_get(&search->first_values, node->attributes->global);
}

static void search_function(SubnormalSearch *search, const Function *function) {
  Context *context = search->module->context;
  const bool *is_constant = function_constants(context, function);
  bool *is_known = NEW_ARRAY(context, bool, function->value_count);
  Evaluation evaluation = evaluation_new(search->module, function, &search->heap);
  evaluation.keep_subnormals = true;
  evaluation.globals = &search->first_values;
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    if (node->result_count == 0 || !is_constant[node->results[0]->id] ||
        !has_inputs(search, node, is_known) || !can_afford(search, node)) {
      continue;
    }
    node->op->evaluate(&evaluation, node);
    for (int i = 0; i < node->result_count; i++) {
      is_known[node->results[i]->id] = true;
      // The bound of f32 serves for f64 too, which may be narrowed later.
      search->has_found |=
          tensor_has_tiny(evaluation_value(&evaluation, node->results[i]), FLT_MIN);
    }
  }
  Values results = function->body->results;
  if (function->kind == FUNCTION_INITIALIZER && results.count > 0 &&
      is_known[results.items[0]->id]) {
    map_put(context, &search->first_values, function->writes.items[0],
            evaluation_value(&evaluation, results.items[0])->data);
  }
}

static void search_module(void *data) {
  SubnormalSearch *search = data;
  FOR_EACH (function, search->module->functions) {
    search_function(search, function);
  }
}

bool module_has_subnormal_constant(const Module *module) {
  Context *context = module->context;
  SubnormalSearch search = {.module = module_copy(module), .heap = {.context = context}};
  Functions *functions = &search.module->functions;
  functions->count = 0;
  FOR_EACH (global, module->globals) {
    if (global->initializer) {
      PUSH(context, *functions, global->initializer);
    }
  }
  FOR_EACH (entry, module->functions) {
    PUSH(context, *functions, entry);
  }
  Functions drafts = {0};
  search.module->drafts = &drafts;
  pass_simplify(&(Compilation){.module = search.module});
  context->location = NULL;
  bool is_done = context_try(context, search_module, &search);
  heap_clear(&search.heap);
  functions->count = 0;
  module_release_drafts(search.module, NULL);
  if (!is_done) {
    context_rethrow(context);
  }
  return search.has_found;
}
