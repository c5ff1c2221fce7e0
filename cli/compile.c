// `snug compile`, and `snug check`, which stops before anything is written.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "codegen/toolchain/depfile.h"
#include "codegen/toolchain/provenance.h"
#include "compiler/cached.h"
#include "compiler/constants/constants.h"
#include "runtime/core/weights_file.h"

void command_check(Session *session, const SnugArguments *arguments) {
  (void)arguments;
  session_load(session, LOAD_TO_CHECK);
  weights_check_values(session->weights, session->model.module);
  constants_check_frozen(session);
  session_plan(session, &session->pipeline);
}

// A folder such as "." says nothing, so the model's name stands in for it.
static const char *choose_name(const Session *session, const SnugArguments *arguments,
                               const char *stem) {
  Context *context = session->context;
  const char *given = arguments->name;
  if (given && strcmp(model_prefix(context, given), given) != 0) {
    fail_with(context, STATUS_BAD_USAGE, "--name '%s' cannot be a prefix in C; try '%s'", given,
              model_prefix(context, given));
  }
  if (given) {
    return given;
  }
  return model_prefix(context,
                      stem[strspn(stem, ".")] ? stem : path_stem(context, session->options.model));
}

static void write_depfile(Session *session, const SnugArguments *arguments, const char **outputs,
                          int count) {
  if (arguments->depfile) {
    depfile_write(session->cleanups, arguments->depfile, (Strings){outputs, count, 0},
                  session_input_files(session));
  }
}

// Claims the file of weights that goes with a program or a library, and gives its path. Null if the
// weights are to be linked.
static const char *claim_weights(const Session *session, Claims *claims, const char *stem) {
  Context *context = session->context;
  if (!session->options.external_weights) {
    return NULL;
  }
  const char *path = string_format(context, "%s" SNUG_WEIGHTS_EXTENSION, stem);
  claim_unnamed_output(claims, "--external-weights", path, is_snugs_weights(context, path));
  return path;
}

// The file of weights, if there is one, is drafted in `folder` under its final name.
static const char *weights_draft(Context *context, const char *folder, const char *weights) {
  return weights ? path_join(context, folder, path_name(weights)) : NULL;
}

static Package plan_and_package(Session *session, const char *name, const char *weights_path) {
  const Program *program = session_plan(session, &session->pipeline);
  session_compiler(session); // A package for CUDA needs NVRTC, which this loads.
  return session_package(session, program, name, session->options.recipe, weights_path);
}

static void compile_executable(Session *session, const SnugArguments *arguments, Claims *claims,
                               const char *path) {
  claim_output(claims, "-o", path);
  Output output = output_begin(session->cleanups, path, false);
  const char *weights = claim_weights(session, claims, output.path);
  Output beside = weights ? output_begin(session->cleanups, weights, false) : (Output){0};
  const char *name = choose_name(session, arguments, path_stem(session->context, path));
  beside.draft = weights_draft(session->context, beside.temporary_folder, weights);
  Package package = plan_and_package(session, name, beside.draft);
  package_executable(session_compiler(session), &package, output.draft);
  if (weights) {
    output_finish(&beside);
  }
  output_finish(&output);
  write_depfile(session, arguments, &path, 1);
}

// The user may have named one of the three files.
static void claim_libraries(Context *context, Claims *claims, const char *named, Strings files) {
  FOR_EACH (file, files) {
    bool is_named = named && strcmp(path_name(named), path_name(file)) == 0;
    bool is_header = string_ends_with(file, ".h");
    claim_unnamed_output(claims, "--emit lib", file,
                         is_named ||
                             (is_header ? is_snugs_header : is_snugs_library)(context, file));
  }
}

// The path is the folder, or else one of the libraries, such as "out/libmodel.so".
static void compile_libraries(Session *session, const SnugArguments *arguments, Claims *claims,
                              const char *path) {
  Context *context = session->context;
  const char *stem = path_stem(context, path);
  bool is_library = string_ends_with(path, ".so") || string_ends_with(path, ".a");
  if (is_library && (!string_starts_with(stem, "lib") || !stem[strlen("lib")])) {
    fail_with(context, STATUS_BAD_USAGE, "a library's name is libNAME.so or libNAME.a, not '%s'",
              path_name(path));
  }
  stem += is_library ? strlen("lib") : 0;
  const char *folder = is_library ? path_folder(context, path) : path;
  Output output = output_begin(session->cleanups, folder, true);
  const char *name = choose_name(session, arguments, stem);
  stem = is_library ? stem : name;
  const char *files[] = {string_format(context, "%s/lib%s.a", folder, stem),
                         string_format(context, "%s/lib%s.so", folder, stem),
                         string_format(context, "%s/%s.h", folder, stem)};
  claim_libraries(context, claims, is_library ? path : NULL, (Strings){files, COUNT_OF(files), 0});
  const char *weights = claim_weights(session, claims, path_join(context, folder, stem));
  Package package = plan_and_package(session, name, weights_draft(context, output.draft, weights));
  package_libraries(session_compiler(session), &package, output.draft, stem);
  output_finish(&output);
  write_depfile(session, arguments, files, COUNT_OF(files));
}

// Which files there are depends on the program, so only the Makefile is claimed before it is made.
static void compile_source(Session *session, const SnugArguments *arguments, Claims *claims,
                           const char *folder) {
  Context *context = session->context;
  const char *makefile = path_join(context, folder, "Makefile");
  claim_unnamed_output(claims, "--emit source", makefile, is_snugs_makefile(context, makefile));
  Output output = output_begin(session->cleanups, folder, true);
  const char *name = choose_name(session, arguments, path_stem(context, folder));
  const char *weights = claim_weights(session, claims, path_join(context, folder, name));
  Package package =
      session_package(session, session_plan(session, &session->pipeline), name,
                      session->options.recipe, weights_draft(context, output.draft, weights));
  package_source(context, &package, output.draft);
  Strings files = folder_files(context, output.draft);
  FOR_EACH (file, files) {
    if (strcmp(file, "Makefile") != 0 && !string_ends_with(file, SNUG_WEIGHTS_EXTENSION)) {
      claim_unnamed_output(claims, "--emit source", path_join(context, folder, file),
                           is_snugs_source(context, folder, output.draft, file));
    }
  }
  output_finish(&output);
  write_depfile(session, arguments, &makefile, 1);
}

static const char *without_final_slashes(Context *context, const char *path) {
  int length = (int)strlen(path);
  while (length > 1 && path[length - 1] == '/') {
    length--;
  }
  return string_format(context, "%.*s", length, path);
}

static void print_library(void *session) {
  puts(cached_library(session));
}

static void print_weights_library(void *session) {
  puts(cached_weights_library(session));
}

// For the Python package, which loads the library at the path that this prints. With --list-inputs,
// the files that it must not replace follow, each after a zero byte. If the budget cannot be met,
// this prints instead the smallest one that can, and the nearest that is quick.
static void compile_cached(Session *session, const SnugArguments *arguments) {
  if (arguments->output || arguments->emit || arguments->name || arguments->depfile) {
    fail_with(session->context, STATUS_BAD_USAGE,
              "--cached takes no -o, --emit, --name or --depfile");
  }
  bool is_weights = strcmp(arguments->cached, "weights") == 0;
  session_load(session, is_weights ? LOAD_TO_SHOW_WEIGHTS : LOAD_TO_BUILD);
  if (!context_try(session->context, is_weights ? print_weights_library : print_library, session)) {
    if (session->smallest_budget_bytes > 0) {
      printf("%" PRId64 " %" PRId64 "\n", session->smallest_budget_bytes,
             session->quick_budget_bytes);
    }
    context_rethrow(session->context);
  }
  Strings inputs = arguments->list_inputs ? session_protected_files(session) : (Strings){0};
  FOR_EACH (input, inputs) {
    printf("%c%s", '\0', input);
  }
}

void command_compile(Session *session, const SnugArguments *arguments) {
  if (arguments->cached) {
    compile_cached(session, arguments);
    return;
  }
  const char *path = arguments->output;
  const char *emit = arguments->emit;
  if (!path) {
    fail_with(session->context, STATUS_BAD_USAGE, "'snug compile' needs an output: -o OUT");
  }
  session_load(session, LOAD_TO_BUILD);
  Claims *claims = session_claims(session);
  claim_output(claims, "--depfile", arguments->depfile);
  if (!emit || strcmp(emit, "exe") == 0) {
    compile_executable(session, arguments, claims, path);
  } else if (strcmp(emit, "lib") == 0) {
    compile_libraries(session, arguments, claims, without_final_slashes(session->context, path));
  } else {
    compile_source(session, arguments, claims, without_final_slashes(session->context, path));
  }
}
