// `snug verify`: interprets the source graph, and compares the graph after each pass and then the
// compiled program with it.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/verify/trial.h"
#include "io/inputs.h"
#include "io/saved.h"
#include "runner/frozen.h"

typedef struct PassSnapshot {
  const char *pass;
  Module *module;
} PassSnapshot;

typedef struct Verification {
  Session *session;
  Vector(PassSnapshot) stages;
  const Program *program;
  const Library *library;
  Map supplied;
  Map saved;
} Verification;

static void keep_stage(void *data, const Pass *pass, Module *module, const Program *program) {
  Verification *verification = data;
  if (!program) {
    PUSH(module->context, verification->stages, (PassSnapshot){pass->name, module_copy(module)});
  }
}

// The compiled program runs in this process, which limits how it may be built.
const Library *program_load(Session *session, const Program *program, const char *name) {
  const CCompiler *compiler = session_compiler(session);
  if (!compiler_is_for_host(compiler)) {
    fail_with(session->context, STATUS_BAD_USAGE, "'snug verify' cannot run code for %s here",
              compiler->machine);
  }
  FOR_EACH (flag, compiler->flags) {
    if (string_starts_with(flag, "-fsanitize=") && strstr(flag, "address") &&
        !dlsym(RTLD_DEFAULT, "__asan_init")) {
      fail_with(session->context, STATUS_BAD_USAGE,
                "'snug verify' can load code built with %s only if snug was built so too", flag);
    }
  }
  // Nobody asks how it was built. Without a recipe, equal programs are one entry of the cache.
  return library_load(session, compiler,
                      session_package(session, program, name, (Strings){0}, NULL));
}

static const SnugFile *read_saved_state(Verification *verification, const char *path) {
  Session *session = verification->session;
  Context *context = session->context;
  char last[PATH_MAX];
  const SnugFile *file = tensor_file_open(session->cleanups, snug_saved_path(path, last));
  SnugIoError error;
  if (!snug_saved_check(file, &error)) {
    fail_with_io(context, &error);
  }
  FOR_EACH (global, session->model.module->globals) {
    if (!global->is_mutable) {
      continue;
    }
    const SnugFileTensor *tensor = snug_saved_find(file, global->name, global->file_name);
    if (!tensor) {
      fail_at(context, global->location, "'%s' has no tensor '%s'", path, global->name);
    }
    tensor_file_check(context, file, tensor, global);
    void *value = NEW_ARRAY(context, char, type_bytes(session->model.module->dims, global->type));
    if (!snug_file_read(file, tensor, global->type.element, value, &error)) {
      fail_with_io(context, &error);
    }
    map_put_string(context, &verification->saved, global->name, value);
  }
  return file;
}

static void print_heading(const TrialCall *trial, const SnugEntryInfo *entry) {
  printf("%s", entry->name);
  for (int i = 0; i < entry->size_count; i++) {
    printf("%s %s = %" PRId64, i > 0 ? "," : " with", entry->sizes[i].name, trial->sizes[i]);
  }
  printf("\n");
  fflush(stdout);
}

static void print_verdict(const char *stage, const CallOutcome *expected, Comparison comparison) {
  if (comparison.difference) {
    printf("  %-10s differs\n", stage);
  } else if (expected->failure) {
    printf("  %-10s agrees: the call fails\n", stage);
  } else {
    printf("  %-10s agrees, largest error %.1e\n", stage, comparison.largest_error);
  }
  fflush(stdout);
}

// The user or the model asked for lower precision, so the error of such a pass is only reported.
// Its results are the reference for the later stages.
static void report_rounding(Context *context, const char *pass, const CallOutcome *exact,
                            const CallOutcome *rounded) {
  printf("  %-10s as asked, with these errors as shares of each result's size:\n", pass);
  for (int i = 0; !exact->failure && !rounded->failure && i < exact->results.count; i++) {
    printf("    %s\n",
           result_error_text(context, &exact->results.items[i], &rounded->results.items[i]));
  }
  fflush(stdout);
}

// Leaves in `source` and `expected` what the compiled program has to agree with.
static void verify_passes(const Verification *verification, const TrialCall *trial,
                          const Module **source, CallOutcome *expected) {
  Context *context = trial->session->context;
  const Function *previous = entry_named(*source, trial->entry);
  Comparison comparison = {0};
  FOR_EACH (stage, verification->stages) {
    const Function *function = entry_named(stage.module, trial->entry);
    if (function != previous) {
      CallOutcome found = trial_interpret(trial, stage.module);
      previous = function;
      if (strcmp(stage.pass, "precision") == 0 || strcmp(stage.pass, "qdq") == 0) {
        report_rounding(context, stage.pass, expected, &found);
        *source = stage.module;
        *expected = found;
        comparison = (Comparison){0};
        continue;
      }
      comparison = trial_compare(trial, *source, expected, &found);
    }
    print_verdict(stage.pass, expected, comparison);
    if (comparison.difference) {
      fail_with(context, STATUS_BAD_INPUT, "in '%s', the first pass that differs is %s: %s",
                trial->entry, stage.pass, comparison.difference);
    }
  }
}

static void verify_entry(Verification *verification, int number) {
  Session *session = verification->session;
  const SnugEntryInfo *entry = &verification->library->model->entries[number];
  const Module *source = session->model.module;
  TrialCall trial = {.session = session,
                     .entry = entry->name,
                     .supplied = &verification->supplied,
                     .saved = &verification->saved};
  trial_choose_inputs(&trial, entry_named(source, entry->name), entry);
  print_heading(&trial, entry);
  CallOutcome expected = trial_interpret(&trial, session->model.module);
  if (expected.failure) {
    fprintf(stderr, "note: no values can be compared on these inputs: %s\n", expected.failure);
  }
  verify_passes(verification, &trial, &source, &expected);

  CallOutcome found = trial_execute(&trial, verification->library, number);
  Comparison comparison = trial_compare(&trial, source, &expected, &found);
  print_verdict("compiled", &expected, comparison);
  if (comparison.difference) {
    fail_with(session->context, STATUS_BAD_INPUT, "in '%s', the compiled program differs: %s\n%s",
              entry->name, comparison.difference,
              trial_find_kernel(&trial, verification->program->module));
  }
}

void command_verify(Session *session, const SnugArguments *arguments) {
  Context *context = session->context;
  Strings named = arguments->entries;
  session_load(session, LOAD_TO_BUILD);
  session_fit_context(session);
  int entry_count = named.count > 0 ? named.count : session->model.module->functions.count;
  if (arguments->inputs.count > 0 && entry_count > 1) {
    fail_with(context, STATUS_BAD_USAGE, "inputs are for one entry; choose it with --entry");
  }

  Verification verification = {.session = session};
  const SnugFile *saved = arguments->load ? read_saved_state(&verification, arguments->load) : NULL;
  PipelineOptions options = session->pipeline;
  options.observe = keep_stage;
  options.observer_data = &verification;
  verification.program = session_plan(session, &options);
  // Under the name that `snug run` gives it, the cache may have its kernels already.
  const char *prefix = model_prefix(context, path_stem(context, arguments->subject));
  verification.library = program_load(session, verification.program, prefix);

  const SnugModel *model = verification.library->model;
  SnugIoError error;
  if (saved && !snug_check_frozen(model, saved, &error)) {
    fail_with_io(context, &error);
  }
  for (int i = 0; i < model->entry_count && named.count == 0; i++) {
    verify_entry(&verification, i);
  }
  FOR_EACH (name, named) {
    int number = snug_choose_entry(model, name, &error);
    if (number < 0) {
      fail_with_io(context, &error);
    }
    verify_entry(&verification, number);
  }
}
