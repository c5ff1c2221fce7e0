// An option that sets a limit, such as a budget, has its effect even where the model stays within
// it. One that asks for something has none if the model has nothing that it applies to.
#include "cli/idle.h"

#include <string.h>

#include "passes/analysis/inspect.h"

// What the entries contain.
typedef struct Contents {
  bool has_floats;
  bool has_float_products;
  bool has_f32_products;
} Contents;

static void note_if(Text *notes, bool is_idle, const char *option, const char *reason) {
  if (is_idle) {
    text_format(notes, "note: %s has no effect: %s\n", option, reason);
  }
}

static void add_contents(void *data, Node *node) {
  Contents *contents = data;
  for (int i = 0; i < node->operand_count; i++) {
    Element element = node->inputs[i]->type.element;
    bool is_product = node->op == &op_contract;
    contents->has_floats |= snug_element_is_float(element);
    contents->has_float_products |= is_product && snug_element_is_float(element);
    contents->has_f32_products |= is_product && element == SNUG_F32;
  }
}

static bool first_value_draws(Context *context, const Global *global, Map *random) {
  bool draws = !global->is_supplied && function_draws(global->initializer);
  Globals reads = global->is_supplied ? (Globals){0} : function_reads(context, global->initializer);
  FOR_EACH (read, reads) {
    draws |= map_get(random, read) != NULL;
  }
  map_put(context, random, global, draws ? global : NULL);
  return draws;
}

// The other commands draw their inputs or the order of their data.
static void note_seed(Text *notes, const Session *session, uint64_t given_seed) {
  const Arguments *arguments = &session->arguments;
  const char *command = session->command;
  bool is_given = false;
  FOR_EACH (word, arguments->forwarded) {
    is_given |= strcmp(word, "--seed") == 0;
  }
  if (!is_given || strcmp(command, "train") == 0 || strcmp(command, "bench") == 0 ||
      strcmp(command, "verify") == 0) {
    return;
  }
  bool draws_now = weights_are_invented(session->weights);
  bool draws_later = false;
  Map random = {0};
  FOR_EACH (global, session->model.module->globals) {
    bool is_later = global->is_mutable && !global->is_precomputed;
    *(is_later ? &draws_later : &draws_now) |= first_value_draws(session->context, global, &random);
  }
  FOR_EACH (entry, session->model.module->functions) {
    draws_later |= function_draws(entry);
  }
  bool runs = strcmp(command, "run") == 0 || arguments->cached;
  note_if(notes, !(draws_now && given_seed == arguments->seed) && !(draws_later && runs), "--seed",
          draws_later ? "the compiled program takes a seed of its own when it runs"
          : draws_now ? "the frozen weights take the seed that their checkpoint records"
                      : "nothing that is compiled is random");
}

const char *idle_for_model(const Session *session, uint64_t given_seed) {
  const Arguments *arguments = &session->arguments;
  Text notes = text_new(session->context);
  FOR_EACH (setting, session->model.idle_settings) {
    note_if(&notes, true, setting, "nothing that is compiled reads it");
  }
  note_if(&notes, arguments->random_weights && !weights_are_invented(session->weights),
          "--random-weights", "every weight has a value");
  note_seed(&notes, session, given_seed);
  Contents contents = {0};
  FOR_EACH (entry, session->model.module->functions) {
    block_walk(entry->body, add_contents, &contents);
  }
  note_if(&notes, arguments->gemm && !contents.has_float_products, "--gemm",
          "there is no product of floats");
  note_if(&notes, arguments->tf32 && !contents.has_f32_products && !session->pipeline.quantizes,
          "--tf32", "there is no product of f32");
  note_if(&notes, arguments->keep_subnormals && !contents.has_floats, "--keep-subnormals",
          "nothing computes with floats");
  return text_string(&notes);
}

static bool suits_winograd(const Session *session) {
  PipelineOptions options = session->pipeline;
  options.allows_winograd = true;
  options.has_budget = false;
  options.last_pass = "layout";
  options.observe = NULL;
  return pipeline_run(session->model.module, &options).effects.has_grown_weights;
}

const char *idle_for_plan(const Session *session, const PipelineResult *result) {
  const Arguments *arguments = &session->arguments;
  const PipelineOptions *options = &session->pipeline;
  Text notes = text_new(session->context);
  note_if(&notes, options->quantizes && !result->effects.has_quantized, "--quantize",
          "no product reads a constant matrix of f32, f16 or bf16 with 1,024 elements or more");
  note_if(&notes, options->rounds_products && !result->effects.has_rounded, "--precision",
          "there is no product of f32");
  note_if(&notes, arguments->no_winograd && !suits_winograd(session), "--no-winograd",
          "no convolution would use that method");
  note_if(&notes, options->offloads && result->program->plan.offloaded_bytes == 0, "--offload",
          options->has_budget ? "the budget is met without it" : "there is no --memory-budget");
  bool is_shared = false;
  FOR_EACH (function, result->module->functions) {
    is_shared |= function->share != NULL;
  }
  note_if(&notes, options->target.fewest_ranks > 0 && !is_shared, "--distributed",
          "no entry has a batch to share, so every rank does all the work");
  return text_string(&notes);
}
