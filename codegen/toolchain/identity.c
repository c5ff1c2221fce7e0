// Gathers the parts of the cache's keys that come from the machine.
#include "codegen/toolchain/identity.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/toolchain/mpi.h"
#include "codegen/toolchain/sources.h"
#include "support/text.h"

static void digest_variables(Context *context, Digest *digest, const char *list) {
  Strings names = {0};
  words_split(context, &names, list);
  FOR_EACH (name, names) {
    const char *value = getenv(name);
    digest_string(digest, value ? value : "");
  }
}

// If the word names a file, such as a wrapper script, a header or a file of flags, its content
// counts too.
static void digest_word(Context *context, Digest *digest, const char *word) {
  digest_string(digest, word);
  const char *path = word + (word[0] == '@');
  if (path_is_file(path)) {
    digest_file(context, digest, path);
  }
}

// -march=native means different things on machines that share a cache, so the compiler's predefined
// macros are part of the key.
static void digest_macros(const CCompiler *compiler, Digest *digest) {
  Job question = compiler_job(compiler, "-E -dM -x c /dev/null");
  compiler_run(compiler, &question, 1);
  digest_file(compiler->cache->context, digest, question.log_path);
}

Digest identity_of_compiler(const CCompiler *compiler, const char *version) {
  Context *context = compiler->cache->context;
  Digest identity = {0};
  FOR_EACH (word, compiler->program) {
    digest_word(context, &identity, program_find(context, word));
  }
  FOR_EACH (flag, compiler->flags) {
    digest_word(context, &identity, flag);
    if (string_ends_with(flag, "=native")) {
      digest_macros(compiler, &identity);
    }
  }
  digest_string(&identity, compiler->machine);
  digest_string(&identity, version);
  digest_variables(context, &identity,
                   "CPATH C_INCLUDE_PATH COMPILER_PATH GCC_EXEC_PREFIX CCC_OVERRIDE_OPTIONS");
  return identity;
}

Digest identity_of_libraries(const CCompiler *compiler, const Target *target) {
  Digest identity = compiler->identity;
  digest_string(&identity, SHARED_FLAGS);
  digest_string(&identity, model_libraries(target));
  digest_variables(compiler->cache->context, &identity, "LIBRARY_PATH LD_RUN_PATH");
  if (target->fewest_ranks > 0) {
    Digest mpi = mpi_flags(compiler->cache).identity;
    digest_bytes(&identity, &mpi, sizeof mpi);
  }
  return identity;
}

Digest identity_of_executables(const CCompiler *compiler, const Target *target, TextBlock text) {
  Context *context = compiler->cache->context;
  Digest identity = identity_of_libraries(compiler, target);
  Strings libraries = {0};
  words_split(context, &libraries, runner_libraries(text));
  Vector(Job) questions = {0};
  FOR_EACH (flag, libraries) {
    const char *question = string_format(context, "-w -print-file-name=%s", flag + strlen("-l:"));
    PUSH(context, questions, compiler_job(compiler, question));
  }
  compiler_run(compiler, questions.items, questions.count);
  FOR_EACH (question, questions) {
    int length = (int)strcspn(question.output, "\n");
    digest_word(context, &identity, string_format(context, "%.*s", length, question.output));
  }
  return identity;
}
