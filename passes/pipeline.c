// The passes in order, and the code that runs them and verifies the result of each.
//
// The passes up to `hoist` run once. The later ones read the dials (dials.h), so under a budget
// fit/fit.c runs them many times.
#include "passes/pipeline.h"

#include <math.h>
#include <string.h>

#include "io/suggest.h"
#include "ir/verify.h"
#include "passes/analysis/inspect.h"
#include "passes/fit/fit.h"
#include "passes/passes.h"
#include "support/sizes.h"

// Estimates of time that differ by less than this share count as equal.
static const double ESTIMATE_ERROR = 0.15;

// Winograd's method makes a network about this many times as fast.
static const double WINOGRAD_WORTH = 1.5;

enum { TRIFLE_SHARE = 32 };

static void do_nothing(Compilation *compilation) {
  (void)compilation;
}

const Pass all_passes[] = {
    {"simplify", "fold, share, and drop dead code", pass_simplify, do_nothing},
    {"append", "grow a tensor in the buffer that it is stored back into", pass_append, do_nothing},
    {"qdq", "compute on integers between dequantising and quantising", pass_qdq, do_nothing},
    {"sparse", "update a table without its dense gradient", pass_sparse, do_nothing},
    {"shard", "give each rank its share of batch and state, if distributed", pass_shard, NULL},
    {"group", "multiply each matrix of a stack with all rows that pick it", pass_group, do_nothing},
    {"precision", "round weights and products as the options ask", pass_precision, do_nothing},
    {"legalize", "give sums the accumulators that they need", pass_legalize, NULL},
    {"narrow", "compute only the parts of values that are read", pass_narrow, do_nothing},
    {"attention", "on a GPU, fuse a softmax with its two products", pass_attention, do_nothing},
    {"associate", "multiply chains of products in the best order", pass_associate, do_nothing},
    {"layout", "choose how each product runs, and pack its operand", pass_layout,
     pass_layout_plainly},
    {"advance", "update each state as soon as its inputs are made", pass_advance, do_nothing},
    {"hoist", "move work on constant weights to compile time", pass_hoist, do_nothing},
    {"restructure", "keep large values from leaving loops and branches", pass_restructure,
     do_nothing},
    {"segment", "run long loops segment by segment", pass_segment, do_nothing},
    {"recompute", "make values again rather than keep them", pass_recompute, do_nothing},
    {"stream", "compute large values tile by tile", pass_stream, do_nothing},
    {"lighten", "on a GPU, take copies and sums out of loops", pass_lighten, do_nothing},
    {"fuse", "choose what is stored, and group nodes into kernels", pass_fuse, pass_fuse_nothing},
    {"schedule", "order the kernels for a low peak and few copies", pass_schedule, do_nothing},
    {"lower", "make buffers, loops and instructions", pass_lower, NULL},
    {"offload", "keep buffers outside while they are not needed", pass_offload, do_nothing},
    {"overlap", "compute while the ranks exchange", pass_overlap, pass_overlap_nothing},
    {"join", "on a GPU, launch small independent kernels together", pass_join, do_nothing},
    {"plan", "give every buffer an offset", pass_plan, NULL},
    {"check-plan", "prove that no live buffers overlap and no copy races", pass_check_plan, NULL},
    {0},
};

const Pass *pass_named(Context *context, const char *name) {
  for (const Pass *pass = all_passes; pass->name; pass++) {
    if (strcmp(pass->name, name) == 0) {
      return pass;
    }
  }
  SnugIoError advice = {0};
  snug_io_suggest(&advice, name, SNUG_NAMES(all_passes, COUNT_OF(all_passes) - 1), "passes");
  fail_with(context, STATUS_BAD_USAGE, "there is no pass '%s'%s\nSee 'snug ir --list-passes'.",
            name, advice.message);
}

static bool is_disabled(const Compilation *compilation, const Pass *pass) {
  Context *context = compilation->module->context;
  FOR_EACH (name, compilation->options->disabled) {
    const Pass *disabled = pass_named(context, name);
    if (!disabled->skip) {
      fail_with(context, STATUS_BAD_USAGE, "the pass '%s' cannot be disabled", name);
    }
    if (disabled == pass) {
      return true;
    }
  }
  return false;
}

// What a run of the passes is for.
typedef enum RunKind {
  RUN_TRIAL,   // Only its figures are kept, so nothing is verified.
  RUN_CHECKED, // Its plan may be the result.
  RUN_SHOWN,   // The observer sees it too.
} RunKind;

static void run_passes(Compilation *compilation, const Pass *first, const Pass *end, RunKind kind) {
  const PipelineOptions *options = compilation->options;
  Context *context = compilation->module->context;
  bool is_observed = kind == RUN_SHOWN && options->observe;
  compilation->module->drafts = is_observed ? NULL : NEW(context, Functions);
  for (const Pass *pass = first; pass < end; pass++) {
    context->location = NULL;
    context_progress(context, string_format(context, "planning: %s", pass->name));
    (is_disabled(compilation, pass) ? pass->skip : pass->run)(compilation);
    module_release_drafts(compilation->module, NULL);
    if (kind == RUN_TRIAL) {
      continue;
    }
    if (!compilation->program) {
      verify_module(compilation->module, pass->name);
    } else if (!compilation->program->is_planned) {
      verify_program(compilation->program, pass->name);
    }
    if (is_observed) {
      context_progress(context, NULL);
      options->observe(options->observer_data, pass, compilation->module, compilation->program);
    }
  }
  compilation->module->drafts = NULL;
}

static const Pass *const passes_end = all_passes + COUNT_OF(all_passes) - 1;

// The first of the passes that read the dials.
static const Pass *first_dialled(Context *context) {
  return pass_named(context, "hoist") + 1;
}

static Compilation run_dialled(Compilation start, Levels levels, const Pass *end, RunKind kind) {
  start.module = module_copy(start.module);
  start.levels = levels;
  start.limits = limits_at(start.module->context, levels);
  memset(start.is_spent, true, sizeof start.is_spent);
  run_passes(&start, first_dialled(start.module->context), end, kind);
  return start;
}

static Compilation plan_at(const Compilation *start, Levels levels) {
  return run_dialled(*start, levels, passes_end, RUN_CHECKED);
}

static Compilation trial_at(const Compilation *start, Levels levels) {
  return run_dialled(*start, levels, pass_named(start->module->context, "plan") + 1, RUN_TRIAL);
}

// What a plan is compared with: the memory that it would take to keep every result of a call.
static int64_t naive_bytes(const Module *module) {
  int64_t most = 0;
  FOR_EACH (function, module->functions) {
    int64_t bytes = 0;
    Nodes nodes = function_nodes(module->context, function);
    FOR_EACH (node, nodes) {
      bool is_computed = node->op->class != CLASS_SOURCE && !node_is_view(node);
      for (int i = 0; is_computed && i < node->result_count; i++) {
        bytes = size_add(bytes, value_bytes(node->results[i]));
      }
    }
    most = size_max(most, bytes);
  }
  return most;
}

// A copy of the module in which the initializers of mutable globals are functions like any other.
// The program runs them when a context is made.
static Module *with_initializers(const Module *source) {
  Module *module = module_copy(source);
  FOR_EACH (global, module->globals) {
    if (global->is_mutable && !global_is_linked(global) && global->initializer) {
      PUSH(module->context, module->functions, global->initializer);
    }
  }
  return module;
}

static bool has_value_above(const Module *module, int64_t bytes) {
  bool has = false;
  FOR_EACH (function, module->functions) {
    has |= function_has_value_above(module->context, function, bytes);
  }
  return has;
}

// With its dial at rest, `stream` makes a large value again for its readers only where it estimates
// that this costs no time. It cannot see how the stored value would have been fused and streamed,
// so the finished plans decide, unless they take long to make. The more memory that saves, the more
// benefit of the doubt it gets.
static bool stores_webs(Compilation start) {
  const PipelineOptions *options = start.options;
  if (options->forced_tile || fit_is_deep(start.module) || options->levels.of[DIAL_BOXES] > 0 ||
      !has_value_above(start.module, free_web_bytes(&options->target))) {
    return false;
  }
  Compilation remade = trial_at(&start, options->levels);
  if (!remade.effects.has_webs) {
    return false;
  }
  start.stores_webs = true;
  const MemoryPlan *stored = &trial_at(&start, options->levels).program->plan;
  const MemoryPlan *plan = &remade.program->plan;
  double halvings = fmax(log2((double)stored->total_bytes / (double)plan->total_bytes), 1);
  return plan->total_bytes >= stored->total_bytes ||
         plan->seconds > stored->seconds * (1 + ESTIMATE_ERROR * halvings);
}

// Winograd's method, padded panels and joined operands buy time with memory, so a budget allows
// them only if the plan then fits with no dial raised. That plan is put in `grown`. Where the
// weights are a trifle beside the images, Winograd also stays through moves that cost little.
static bool affords_growth(Compilation trial, FitStep *grown) {
  const PipelineOptions *options = trial.options;
  trial.stores_webs = stores_webs(trial);
  const MemoryPlan *plan = &trial_at(&trial, options->levels).program->plan;
  *grown = (FitStep){plan->total_bytes, plan->seconds, NULL};
  if (plan->total_bytes <= options->budget_bytes || !trial.effects.has_winograd ||
      plan->weight_bytes > options->budget_bytes / TRIFLE_SHARE) {
    return plan->total_bytes <= options->budget_bytes;
  }
  FitSteps stops = {0};
  fit((PlanMaker){trial_at, trial_at, &trial}, &stops);
  return LAST(stops).total_bytes <= options->budget_bytes &&
         LAST(stops).seconds <= grown->seconds * WINOGRAD_WORTH;
}

static Compilation run_first(const Module *module, const PipelineOptions *options, const Pass *end,
                             bool may_spend_memory, RunKind kind) {
  Compilation start = {.options = options,
                       .module = with_initializers(module),
                       .may_spend_memory = may_spend_memory};
  verify_module(start.module, "the front end");
  run_passes(&start, all_passes, end, kind);
  return start;
}

// Runs the passes that do not read the dials, up to `end`.
static Compilation prepare(const Module *module, const PipelineOptions *options, const Pass *end,
                           FitStep *grown) {
  const Pass *dialled = first_dialled(module->context);
  bool may_grow = true;
  if (options->has_budget) {
    Compilation trial = run_first(module, options, dialled, true, RUN_CHECKED);
    bool has_grown = trial.effects.has_winograd || trial.effects.has_padded_weights ||
                     trial.effects.has_joined_operands;
    may_grow = has_grown && affords_growth(trial, grown);
    if (may_grow == has_grown && !options->observe && end >= dialled) {
      return trial;
    }
  }
  return run_first(module, options, end < dialled ? end : dialled, may_grow, RUN_SHOWN);
}

// `unlimited` is the plan without a budget.
static void weigh_budget(PipelineResult *result, FitStep unlimited) {
  result->slowdown = unlimited.seconds > 0 ? LAST(result->stops).seconds / unlimited.seconds : 1;
  result->quick_budget_bytes = unlimited.total_bytes;
  FOR_EACH (stop, result->stops) {
    if (stop.seconds <= MOST_QUICK_SLOWDOWN * unlimited.seconds) {
      result->quick_budget_bytes = stop.total_bytes;
    }
  }
}

PipelineResult pipeline_run(const Module *module, const PipelineOptions *options) {
  Context *context = module->context;
  const Pass *dialled = first_dialled(context);
  const Pass *end = options->last_pass ? pass_named(context, options->last_pass) + 1 : passes_end;
  FitStep grown = {0};
  Compilation start = prepare(module, options, end, &grown);
  start.stores_webs = end > dialled && stores_webs(start);

  FitSteps stops = {0};
  Compilation (*search)(PlanMaker, FitSteps *) = fit_is_deep(start.module) ? fit_deep : fit;
  Compilation best = options->has_budget && end > dialled
                         ? search((PlanMaker){plan_at, trial_at, &start}, &stops)
                         : (Compilation){.levels = options->levels};
  bool fits = !best.program || best.program->plan.total_bytes <= options->budget_bytes;
  if (!best.program || options->observe || end < passes_end) {
    best = run_dialled(start, best.levels, end, RUN_SHOWN);
  }
  if (best.program) {
    best.program->plan.naive_bytes = naive_bytes(module);
    best.program->moves = best.moves;
  }
  context->location = NULL;
  context_progress(context, NULL);
  PipelineResult result = {best.module, best.program, fits, stops, start.effects, .slowdown = 1};
  if (stops.count > 0) {
    weigh_budget(&result, grown.total_bytes > 0 ? grown : stops.items[0]);
  }
  return result;
}
