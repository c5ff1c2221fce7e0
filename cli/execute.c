// `snug run`, `bench` and `train`: find or build the model's executable in the cache, and become
// it.
#include <string.h>
#include <unistd.h>

#include "cli/cached.h"
#include "cli/commands.h"
#include "codegen/toolchain/output.h"

// `--dim` is not passed on: it has fixed the dimension, so the executable has nothing to choose.
static Strings executable_words(Context *context, const char *command, const Arguments *arguments) {
  Strings words = {0};
  PUSH(context, words, "snug");
  PUSH(context, words, command);
  words_append(context, &words, arguments->forwarded);
  // Training calls several entries, so a list of them says only what to compile.
  int count = arguments->entries.count;
  if (count == 1 || (count > 1 && strcmp(command, "train") != 0)) {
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
