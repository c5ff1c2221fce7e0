// `snug run`, `bench` and `train`: find or build the model's executable in the cache, and become
// it.
#include <string.h>
#include <unistd.h>

#include "cli/cached.h"
#include "cli/commands.h"

// `--dim` is not passed on: it has fixed the dimension, so the executable has nothing to choose.
static Strings executable_words(Context *context, const char *command, const Arguments *arguments,
                                Strings sources) {
  Strings words = {0};
  PUSH(context, words, "snug");
  PUSH(context, words, command);
  words_append(context, &words, arguments->forwarded);
  FOR_EACH (source, sources) {
    PUSH(context, words, string_format(context, "--compiled-from=%s", source));
  }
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
  const Arguments *arguments = &session->arguments;
  session_load(session, true);
  Strings words =
      executable_words(context, session->command, arguments, session_spared_files(session));
  // The executable claims every file again, but this much can be refused before it is compiled.
  Claims *claims = session_claims(session);
  claim_output(claims, "-o", arguments->output);
  claim_output(claims, "--save", arguments->save);
  claim_output(claims, "--log", arguments->log);
  const char *path = cached_executable(session);
  char *const *argv = words_as_arguments(context, words);
  cleanups_run(session->cleanups, 0);
  execv(path, argv);
  fail_on_file(context, "run", path);
}
