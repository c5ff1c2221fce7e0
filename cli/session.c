// Turns a command line into the options of the front end and the pipeline, and runs those.
#include "cli/session.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "cli/constants.h"
#include "cli/idle.h"
#include "cli/onnx.h"
#include "cli/report/memory.h"
#include "cli/target.h"
#include "io/suggest.h"
#include "passes/analysis/subnormals.h"

const char *model_prefix(Context *context, const char *text) {
  const char *name = c_identifier(context, text);
  const char *create = string_format(context, "%s_create", name);
  bool is_taken = string_starts_with(create, "snug_") || dlsym(RTLD_DEFAULT, create);
  return is_taken ? string_format(context, "model_%s", name) : name;
}

static Definition split_assignment(Context *context, const char *text) {
  int length = (int)strcspn(text, "=");
  return (Definition){string_format(context, "%.*s", length, text), text + length + 1};
}

static Dial dial_named(Context *context, const char *name) {
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    if (strcmp(all_dials[dial].name, name) == 0) {
      return dial;
    }
  }
  SnugIoError advice = {0};
  snug_io_suggest(&advice, name, SNUG_NAMES(all_dials, DIAL_COUNT), "dials");
  fail_with(context, STATUS_BAD_USAGE, "there is no dial '%s'%s", name, advice.message);
}

static Levels dial_levels(Context *context, const Arguments *arguments) {
  Levels levels = {0};
  FOR_EACH (setting, arguments->dials) {
    Definition parts = split_assignment(context, setting);
    Dial dial = dial_named(context, parts.name);
    levels.of[dial] = (int)parse_number(context, string_format(context, "--dial %s", parts.name),
                                        parts.value, 0, (uint64_t)all_dials[dial].last_level);
  }
  if (levels.of[DIAL_OFFLOAD] > 0 && !arguments->offload) {
    fail_with(context, STATUS_BAD_USAGE, "--dial offload needs --offload");
  }
  return levels;
}

static PipelineOptions pipeline_options(Context *context, const Arguments *arguments) {
  PipelineOptions options = {
      .target = target_choose(context, arguments),
      .has_budget = arguments->budget != NULL,
      .budget_bytes = arguments->budget ? parse_size(context, arguments->budget) : 0,
      .offloads = arguments->offload,
      .allows_winograd = !arguments->no_winograd,
      .rounds_products = arguments_ask_bf16(arguments),
      .quantizes = arguments->quantize && strcmp(arguments->quantize, "int8") == 0,
      .levels = dial_levels(context, arguments),
      .forced_tile = (int64_t)arguments->tile,
  };
  FOR_EACH (name, arguments->disabled) {
    PUSH(context, options.disabled, pass_named(context, name)->name);
  }
  return options;
}

static void add_dims(Context *context, DimSettings *dims, Strings settings, bool is_fixed) {
  FOR_EACH (setting, settings) {
    Definition parts = split_assignment(context, setting);
    const char *option =
        string_format(context, "%s %s", is_fixed ? "--dim" : "--max-dim", parts.name);
    int64_t value = (int64_t)parse_number(context, option, parts.value, 0, INT64_MAX);
    PUSH(context, *dims, (DimSetting){parts.name, value, is_fixed});
  }
}

DimSettings session_dims(const Session *session) {
  DimSettings dims = {0};
  add_dims(session->context, &dims, session->arguments.max_dims, false);
  add_dims(session->context, &dims, session->arguments.dims, true);
  return dims;
}

static FixedInput read_fixed_input(Session *session, Definition setting) {
  Context *context = session->context;
  const SnugFile *file = tensor_file_open(session->cleanups, setting.value);
  SnugIoError error;
  const SnugFileTensor *stored = snug_file_choose(file, setting.name, &error);
  if (!stored) {
    fail_with_io(context, &error);
  }
  Tensor tensor = {.element = stored->element,
                   .rank = stored->shape.rank,
                   .count = snug_shape_count(&stored->shape)};
  memcpy(tensor.shape, stored->shape.axes, sizeof tensor.shape);
  tensor.data = NEW_ARRAY(context, char, snug_shape_bytes(&stored->shape, stored->element));
  if (!snug_file_read(file, stored, tensor.element, tensor.data, &error)) {
    fail_with_io(context, &error);
  }
  PUSH(context, session->data_files, setting.value);
  return (FixedInput){setting.name, tensor};
}

static FrontendOptions frontend_options(Session *session) {
  Context *context = session->context;
  const Arguments *arguments = &session->arguments;
  FrontendOptions options = {0};
  FOR_EACH (definition, arguments->definitions) {
    PUSH(context, options.definitions, split_assignment(context, definition));
  }
  // Saved state is the whole program's. Without the other entries, what they assign would be
  // constant. Training calls several entries.
  if (!arguments->load && !arguments->save && strcmp(session->command, "train") != 0) {
    FOR_EACH (entry, arguments->entries) {
      PUSH(context, options.entries, entry);
    }
  }
  return options;
}

static Model load_source(Session *session) {
  Context *context = session->context;
  const Arguments *arguments = &session->arguments;
  if (arguments->shapes.count > 0) {
    fail_with(context, STATUS_BAD_USAGE, "--shape is for ONNX models; a source has its shapes");
  }
  if (arguments->opset) {
    fprintf(stderr, "note: --opset has no effect, since '%s' is not an ONNX model\n",
            arguments->model);
  }
  FrontendOptions options = frontend_options(session);
  options.dims = session_dims(session);
  FOR_EACH (setting, arguments->fixed_inputs) {
    PUSH(context, options.fixed_inputs,
         read_fixed_input(session, split_assignment(context, setting)));
  }
  return frontend_load(context, arguments->model, &options);
}

// An ONNX model asks for it while it is translated. A fault of the model's file comes first.
static Checkpoint *open_checkpoint(Session *session) {
  if (!session->checkpoint) {
    session->checkpoint = checkpoint_open(session->cleanups, session->arguments.weights);
  }
  return session->checkpoint;
}

static const void *replacement_of(void *owner, const SnugTensor *constant) {
  Session *session = owner;
  return weights_for_literal(session->context, open_checkpoint(session), constant);
}

static Model load_onnx(Session *session, bool needs_weights) {
  OnnxOptions translation = {
      .dims = session_dims(session), .replacement = replacement_of, .owner = session};
  const Source *source = session_translate(session, &translation);
  if (needs_weights) {
    session_locate_weights(session);
  }
  FrontendOptions options = frontend_options(session);
  return frontend_evaluate(session->context, source, &options);
}

static void load_weights(Session *session, bool needs_values) {
  Context *context = session->context;
  const Arguments *arguments = &session->arguments;
  frozen_adopt_seed(context, open_checkpoint(session), &session->arguments.seed);
  WeightOptions weights = {
      .checkpoint = session->checkpoint,
      .onnx = session->onnx,
      .invents = arguments->random_weights,
      .may_be_absent = !needs_values && arguments->weights.count == 0,
      .seed = arguments->seed,
  };
  Module *module = session->model.module;
  session->weights = weights_match(module, weights);
  session->frozen = frozen_find(module, session->checkpoint, session->weights, arguments->seed);
  words_append(context, &session->data_files, session->checkpoint->paths);
}

void session_load(Session *session, bool needs_values) {
  Context *context = session->context;
  const Arguments *arguments = &session->arguments;
  bool is_check = strcmp(session->command, "check") == 0;
  clock_gettime(CLOCK_REALTIME, &session->started);
  session->pipeline = pipeline_options(context, arguments);
  session->checkpoint = NULL;
  session->model = string_ends_with(arguments->model, ".onnx")
                       ? load_onnx(session, needs_values || is_check)
                       : load_source(session);
  // A file of functions alone can be checked, and imported.
  if (session->model.module->functions.count == 0 && !is_check) {
    fail_with(context, STATUS_BAD_INPUT, "'%s' has no `entry`, so there is nothing to compile",
              arguments->model);
  }
  if (!is_check && module_has_subnormal_constant(session->model.module)) {
    session->arguments.keep_subnormals = true;
    session->pipeline = pipeline_options(context, arguments);
  }
  uint64_t given_seed = arguments->seed;
  load_weights(session, needs_values);
  if (!session->is_quiet) {
    fputs(idle_for_model(session, given_seed), stderr);
  }
  session->is_quiet = true;
}

Strings session_input_files(const Session *session) {
  Strings files = {0};
  words_append(session->context, &files, session->data_files);
  FOR_EACH (source, session->model.sources) {
    if (!source->is_library) {
      PUSH(session->context, files, source->path);
    }
  }
  return files;
}

Strings session_spared_files(const Session *session) {
  Context *context = session->context;
  Strings files = session_input_files(session);
  words_append(context, &files, session->arguments.profiles);
  OnnxPaths external = session->onnx ? onnx_data_files(session->onnx) : (OnnxPaths){0};
  FOR_EACH (path, external) {
    PUSH(context, files, path);
  }
  return files;
}

Claims *session_claims(const Session *session) {
  return claims_new(session->cleanups, session_spared_files(session));
}

static void trim_cache(void *cache) {
  cache_trim(cache);
}

const Compiler *session_any_compiler(Session *session) {
  if (!session->compiler) {
    Cache *cache = cache_open(session->cleanups);
    cleanups_add(session->cleanups, trim_cache, cache);
    session->compiler = compiler_find(cache, session->arguments.cc);
  }
  return session->compiler;
}

const Compiler *session_compiler(Session *session) {
  const Compiler *compiler = session_any_compiler(session);
  const Target *target = &session->pipeline.target;
  compiler_check_target(compiler, target);
  if (target->kind == TARGET_CUDA && !session->nvrtc) {
    session->nvrtc = nvrtc_load(session->context);
    nvrtc_check_target(session->nvrtc, target);
  }
  return compiler;
}

Program *session_plan(Session *session, const PipelineOptions *options) {
  PipelineResult result = pipeline_run(session->model.module, options);
  if (!result.fits) {
    fail_over_budget(result.program, options->budget_bytes);
  }
  session->plan_notes = idle_for_plan(session, &result);
  fputs(session->plan_notes, stderr);
  return result.program;
}

Package session_package(Session *session, const Program *program, const char *name, Strings recipe,
                        const char *constants_path) {
  Text built = text_new(session->context);
  text_append(&built, "snug " SNUG_VERSION);
  FOR_EACH (word, recipe) {
    text_format(&built, strchr(word, ' ') ? " '%s'" : " %s", word);
  }
  EmitOptions options = {.name = name, .built = text_string(&built)};
  Package package = {name, program->target, emit_c(program, &options), constants_path,
                     session->nvrtc};
  constants_write(session, program, constants_path);
  return package;
}
