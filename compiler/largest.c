// A bound fits if its smallest budget does.
#include "compiler/largest.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/bound_search.h"
#include "compiler/suggest.h"
#include "support/sizes.h"

static void set_bound(Session *session, const char *dim, int64_t bound) {
  Context *context = session->context;
  Strings max_dims = {0};
  words_append(context, &max_dims, session->options.max_dims);
  PUSH(context, max_dims, string_format(context, "%s=%" PRId64, dim, bound));
  session->options.max_dims = max_dims;
}

static int64_t smallest_budget(Session *session, int64_t bound, const void *dim) {
  set_bound(session, dim, bound);
  session_load(session, LOAD_TO_PLAN);
  session->pipeline.budget_bytes = 0;
  return pipeline_run(session->model.module, &session->pipeline).program->plan.total_bytes;
}

static const Symbol *symbol_named(Context *context, const DimTable *table, const char *name) {
  Strings names = {0};
  FOR_EACH (dim, table->all) {
    const Symbol *symbol = dim->symbols.count == 1 ? dim->symbols.items[0] : NULL;
    if (symbol && symbol->dim == dim && symbol->kind == SYMBOL_INPUT) {
      if (strcmp(symbol->name, name) == 0) {
        return symbol;
      }
      PUSH(context, names, symbol->name);
    }
  }
  fail_with(context, STATUS_BAD_USAGE, "--largest needs a dimension that can vary, not '%s'%s",
            name, suggestion(context, name, names, "dimensions"));
}

static int64_t most_under_joint_bounds(const DimTable *table, const Symbol *symbol) {
  int64_t most = MAX_TENSOR_BYTES;
  FOR_EACH (joint, table->joints) {
    int64_t others = 1;
    bool is_factor = false;
    FOR_EACH (factor, joint.symbols) {
      is_factor |= factor == symbol;
      others = factor == symbol ? others : size_multiply(others, factor->low);
    }
    most = is_factor && others > 0 ? size_min(most, joint.bound / others) : most;
  }
  return most;
}

LargestBound session_load_largest(Session *session, const char *dim) {
  Context *context = session->context;
  if (!session->options.budget) {
    fail_with(context, STATUS_BAD_USAGE, "--largest needs a --memory-budget");
  }
  // An ONNX model has no bounds of its own to start from, and takes none of 0.
  enum { ROOMY_BOUND = 1024 };
  bool is_onnx = string_ends_with(session->options.model, ".onnx");
  if (is_onnx) {
    set_bound(session, dim, ROOMY_BOUND);
  }
  session_load(session, LOAD_TO_PLAN);
  const DimTable *table = session->model.module->dims;
  const Symbol *symbol = symbol_named(context, table, dim);
  int64_t most = most_under_joint_bounds(table, symbol);
  int64_t least = size_max(symbol->low, is_onnx);
  BoundQuestion question = {smallest_budget, dim,  session->pipeline.budget_bytes,
                            least,           most, size_min(symbol->high, most)};
  BoundAnswer answer = bound_search(session, question);
  LargestBound largest = {size_max(answer.fitting.bound, least), "the model"};
  if (answer.failing.bound >= 0 && answer.failing.bytes != BOUND_REFUSED) {
    largest.limit = "the budget";
  } else if (answer.failing.bound < 0 && most < MAX_TENSOR_BYTES) {
    largest.limit = "a joint bound";
  }
  set_bound(session, dim, largest.bound);
  session_load(session, LOAD_TO_PLAN);
  return largest;
}
