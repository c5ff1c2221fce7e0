// Searches for the largest bound that fits. A large model takes seconds to plan, so the search
// follows the smallest budget of each bound that it tries, which lies nearly on a line.
#include "compiler/largest.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/suggest.h"
#include "support/sizes.h"

// The bytes of a bound that the model refuses, by an `assert` or by sizes that overflow.
#define REFUSED INT64_MAX

typedef struct BoundProbe {
  int64_t bound; // -1 if there is none yet.
  int64_t bytes; // The smallest budget.
} BoundProbe;

typedef struct BoundSearch {
  int64_t budget_bytes;
  int64_t least;
  int64_t most;
  BoundProbe fitting; // The largest that fits,
  BoundProbe failing; // and the smallest that does not.
  BoundProbe previous;
  BoundProbe latest;
  int slow_probes; // In a row, that have not halved what is left.
} BoundSearch;

static void set_bound(Session *session, const char *dim, int64_t bound) {
  Context *context = session->context;
  Strings max_dims = {0};
  words_append(context, &max_dims, session->options.max_dims);
  PUSH(context, max_dims, string_format(context, "%s=%" PRId64, dim, bound));
  session->options.max_dims = max_dims;
}

typedef struct ProbeRun {
  Session session;
  const char *dim;
  BoundProbe probe;
} ProbeRun;

static void run_probe(void *data) {
  ProbeRun *run = data;
  Session *session = &run->session;
  set_bound(session, run->dim, run->probe.bound);
  session_load(session, LOAD_TO_PLAN);
  session->pipeline.budget_bytes = 0;
  PipelineResult result = pipeline_run(session->model.module, &session->pipeline);
  run->probe.bytes = result.program->plan.total_bytes;
}

// Each has an arena of its own, so that the search takes no more memory than one plan.
static BoundProbe probe_at(const Session *session, const char *dim, int64_t bound) {
  Context context = {.available_bytes = session->context->available_bytes,
                     .listener = session->context->listener};
  context.listener.note = NULL;
  Cleanups cleanups = {.context = &context};
  ProbeRun run = {{&context, &cleanups, session->options, .is_quiet = true}, dim, {bound, REFUSED}};
  bool is_short = !context_try(&context, run_probe, &run) && context.status == STATUS_DOES_NOT_FIT;
  cleanups_run(&cleanups, 0);
  context_destroy(&context);
  if (is_short) {
    fail_out_of_memory(session->context);
  }
  return run.probe;
}

static int64_t lowest_open(const BoundSearch *search) {
  return size_max(search->fitting.bound + 1, search->least);
}

static int64_t highest_open(const BoundSearch *search) {
  return search->failing.bound < 0 ? search->most : search->failing.bound - 1;
}

static void record(BoundSearch *search, BoundProbe probe) {
  int64_t left = highest_open(search) - lowest_open(search);
  *(probe.bytes <= search->budget_bytes ? &search->fitting : &search->failing) = probe;
  bool is_slow = 2 * (highest_open(search) - lowest_open(search)) > left;
  search->slow_probes = is_slow ? search->slow_probes + 1 : 0;
  search->previous = search->latest;
  search->latest = probe;
}

// Where the line through the last two probes meets the budget, or NaN if it does not rise.
static double crossing(const BoundSearch *search) {
  BoundProbe a = search->previous;
  BoundProbe b = search->latest;
  double slope = (double)(b.bytes - a.bytes) / (double)(b.bound - a.bound);
  bool is_line = a.bound >= 0 && a.bytes != REFUSED && b.bytes != REFUSED && slope > 0;
  return is_line ? (double)b.bound + (double)(search->budget_bytes - b.bytes) / slope : NAN;
}

// Where the line does not help, this doubles until a bound fails, and then bisects.
static int64_t next_bound(const BoundSearch *search) {
  enum { PATIENCE = 3 };
  int64_t low = lowest_open(search);
  int64_t high = highest_open(search);
  double guess = crossing(search);
  if (isnan(guess) || search->slow_probes >= PATIENCE) {
    return search->failing.bound < 0 ? size_min(2 * low, high) : low + (high - low) / 2;
  }
  return size_min(size_max((int64_t)fmax(fmin(guess, (double)high), 0), low), high);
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
  // An ONNX model has no bounds of its own to start from.
  if (string_ends_with(session->options.model, ".onnx")) {
    set_bound(session, dim, 2);
  }
  session_load(session, LOAD_TO_PLAN);
  const DimTable *table = session->model.module->dims;
  const Symbol *symbol = symbol_named(context, table, dim);
  BoundSearch search = {.budget_bytes = session->pipeline.budget_bytes,
                        .least = symbol->low,
                        .most = most_under_joint_bounds(table, symbol)};
  search.fitting = search.failing = search.latest = (BoundProbe){.bound = -1};
  record(&search, probe_at(session, dim, size_min(symbol->high, search.most)));
  while (lowest_open(&search) <= highest_open(&search)) {
    record(&search, probe_at(session, dim, next_bound(&search)));
  }
  LargestBound largest = {size_max(search.fitting.bound, search.least), "the model"};
  if (search.failing.bound >= 0 && search.failing.bytes != REFUSED) {
    largest.limit = "the budget";
  } else if (search.failing.bound < 0 && search.most < MAX_TENSOR_BYTES) {
    largest.limit = "a joint bound";
  }
  set_bound(session, dim, largest.bound);
  session_load(session, LOAD_TO_PLAN);
  return largest;
}
