// The way from a model to C, and what keeps an input quick and inside its folder.
#include "tests/fuzz/common/compiler.h"

#include <string.h>

#include "codegen/c/emit.h"
#include "codegen/toolchain/files.h"
#include "frontend/eval/budget.h"
#include "frontend/syntax/parse.h"
#include "passes/pipeline.h"
#include "support/map.h"

enum {
  STEP_COST = 500, // So that an endless program reaches the evaluator's limit in a moment.
  MOST_PLANNED_NODES = 600,
};

typedef struct Trial {
  Context context;
  Load load;
  const char *path;
  size_t variant;
} Trial;

static const char *const variants[] = {
    "--cpu x86-64-v3",
    "--target cuda",
    "--cpu x86-64-v4 --tile 2",
    "--cpu generic --offload, and each --dial at 1",
    "--cpu aarch64 --precision bf16 --quantize int8",
};

void spend(Budget *budget, int64_t steps) ORIGINAL(budget_spend);
void spend_more(Budget *budget, int64_t steps) WRAPPER_OF(budget_spend);

void spend_more(Budget *budget, int64_t steps) {
  spend(budget, steps < MAX_STEPS ? steps * STEP_COST : steps);
}

const Source *read_any(Context *context, const char *path, const Location *wanted_at)
    ORIGINAL(source_read);
const Source *read_own(Context *context, const char *path, const Location *wanted_at)
    WRAPPER_OF(source_read);

// An import may name any path, and the fuzzer is not to open the machine's files.
const Source *read_own(Context *context, const char *path, const Location *wanted_at) {
  if (!string_starts_with(path, fuzz_path("").text) || strstr(path, "..")) {
    fail_at(context, wanted_at, "%s is outside the fuzzer's folder", path);
  }
  return read_any(context, path, wanted_at);
}

const Syntax *parse(Context *context, const Source *source) ORIGINAL(parse_file);
const Syntax *parse_once(Context *context, const Source *source) WRAPPER_OF(parse_file);

// Parsing the standard library would be most of the work for a small input.
const Syntax *parse_once(Context *context, const Source *source) {
  static Context library;
  static Map trees;
  if (!source->is_library) {
    return parse(context, source);
  }
  const Syntax *tree = map_get(&trees, source->text);
  if (!tree) {
    Source *lasting = COPY_ARRAY(&library, Source, source, 1);
    lasting->path = string_format(&library, "%s", source->path);
    tree = parse(&library, lasting);
    map_put(&library, &trees, source->text, (void *)tree);
  }
  return tree;
}

static PipelineOptions options_of(Context *context, size_t variant) {
  static const char *const cpus[] = {"x86-64-v3", NULL, "x86-64-v4", "generic", "aarch64"};
  PipelineOptions options = {
      .target = cpus[variant] ? target_for_cpu(context, cpus[variant]) : target_for_cuda(),
      .allows_winograd = true,
      .forced_tile = variant == 2 ? 2 : 0,
      .offloads = variant == 3,
      .rounds_products = variant == 4,
      .rounds_activations = variant == 2,
      .weight_bits = variant == 4 ? 8 : (variant == 2 ? 4 : 0),
  };
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    options.levels.of[dial] = variant == 3;
  }
  options.target.max_threads = cpus[variant] ? 2 : 1;
  return options;
}

static void compile(void *data) {
  Trial *trial = data;
  Module *module = trial->load(&trial->context, trial->path).module;
  int64_t nodes = 0;
  FOR_EACH (function, module->functions) {
    nodes += function->node_count;
  }
  FOR_EACH (global, module->globals) {
    global->is_supplied = !global->initializer;
    nodes += global->initializer ? global->initializer->node_count : 0;
  }
  if (module->functions.count > 0 && nodes <= MOST_PLANNED_NODES) {
    PipelineOptions options = options_of(&trial->context, trial->variant);
    emit_c(pipeline_run(module, &options).program, &(EmitOptions){.name = "model", .built = ""});
  }
}

void fuzz_compile(Load load, const char *path, size_t size) {
  Trial trial = {.load = load, .path = path, .variant = size % COUNT_OF(variants)};
  if (!context_try(&trial.context, compile, &trial) &&
      string_starts_with(trial.context.message, "internal error")) {
    fuzz_fail("with %s: %s", variants[trial.variant], trial.context.message);
  }
  context_destroy(&trial.context);
}
