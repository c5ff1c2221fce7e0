// `snug run`, `bench` and `train`: find or build the model's executable in the cache, and become
// it.
#include <unistd.h>

#include "cli/commands.h"
#include "codegen/toolchain/output.h"

// Otherwise one executable serves every seed.
static bool constants_need_seed(const Session *session) {
  FOR_EACH (global, session->model.module->globals) {
    if (!global->is_supplied && global->initializer) {
      return true;
    }
  }
  return session->arguments.random_weights;
}

// Covers everything that the executable is made from. The front end has already run, since only it
// knows which files a model imports.
static Digest executable_key(Session *session) {
  Context *context = session->context;
  const Target *target = &session->pipeline.target;
  Digest key = session_compiler(session)->identity;
  digest_file(context, &key, "/proc/self/exe");
  digest_strings(&key, session->arguments.recipe);
  digest_string(&key, target->cpu);
  digest_bytes(&key, &target->max_threads, sizeof target->max_threads);
  if (session->nvrtc) {
    Digest identity = nvrtc_identity(session->nvrtc);
    digest_bytes(&key, &identity, sizeof identity);
  }
  FOR_EACH (entry, session->model.module->functions) {
    digest_string(&key, entry->name);
  }
  if (constants_need_seed(session)) {
    digest_bytes(&key, &session->arguments.seed, sizeof(uint64_t));
  }
  FOR_EACH (source, session->model.sources) {
    digest_string(&key, source->path);
    digest_bytes(&key, source->text, source->length);
  }
  FOR_EACH (path, session->data_files) {
    digest_file(context, &key, path);
  }
  return key;
}

static const char *cached_executable(Session *session) {
  Context *context = session->context;
  const Compiler *compiler = session_compiler(session);
  const char *name = model_prefix(context, path_stem(context, session->arguments.model));
  const char *path = cache_path(compiler->cache, name, executable_key(session), "");
  if (!cache_has(path)) {
    Package package =
        session_package(session, session_plan(session, &session->pipeline), name,
                        session->arguments.recipe, cache_draft(compiler->cache, "constants.bin"));
    const char *draft = cache_draft(compiler->cache, "executable");
    package_executable(compiler, &package, draft);
    cache_store(compiler->cache, draft, path);
  }
  return path;
}

// `--dim` is not passed on: it has fixed the dimension, so the executable has nothing to choose.
static Strings executable_words(Context *context, const char *command, const Arguments *arguments) {
  Strings words = {0};
  PUSH(context, words, "snug");
  PUSH(context, words, command);
  words_append(context, &words, arguments->forwarded);
  if (arguments->entries.count > 0) {
    PUSH(context, words, "--entry");
    PUSH(context, words, LAST(arguments->entries));
  }
  words_append(context, &words, arguments->inputs);
  return words;
}

void command_execute(Session *session) {
  Context *context = session->context;
  Strings words = executable_words(context, session->command, &session->arguments);
  session_load(session, true);
  const char *outputs[] = {session->arguments.output, session->arguments.save};
  for (int i = 0; i < COUNT_OF(outputs); i++) {
    if (outputs[i]) {
      output_spare_inputs(context, outputs[i], session_input_files(session));
    }
  }
  const char *path = cached_executable(session);
  char *const *argv = words_as_arguments(context, words);
  cleanups_run(session->cleanups, 0);
  execv(path, argv);
  fail_on_file(context, "run", path);
}
