// Takes MPI's flags from its compiler wrapper, so that the user's own C compiler stays in use. Open
// MPI and MPICH both answer `-show` with a command line.
#include "codegen/toolchain/mpi.h"

#include <stdlib.h>
#include <string.h>

#include "support/text.h"

MpiFlags mpi_flags(Cache *cache) {
  Context *context = cache->context;
  const char *named = getenv("MPICC");
  Job question = {0};
  PUSH(context, question.words, named && *named ? named : "mpicc");
  PUSH(context, question.words, "-show");
  if (jobs_run(cache, &question, 1)) {
    fail_with(
        context, STATUS_BAD_INPUT,
        "--distributed needs MPI, but '%s -show' failed: %s\nInstall it (on Debian or Ubuntu: "
        "sudo apt install libopenmpi-dev openmpi-bin), or name its mpicc in $MPICC.",
        question.words.items[0],
        question.start_error ? strerror(question.start_error) : question.output);
  }
  Strings words = {0};
  words_split(context, &words,
              string_format(context, "%.*s", (int)strcspn(question.output, "\n"), question.output));
  MpiFlags flags = {0};
  FOR_EACH (word, words) {
    bool is_for_headers = string_starts_with(word, "-I") || string_starts_with(word, "-D");
    Strings *list = is_for_headers ? &flags.compile : &flags.link;
    if (word_at > 0) {
      PUSH(context, *list, word);
    }
    // The same path may later lead to another MPI, so its header is part of the identity.
    if (string_starts_with(word, "-I") && word[2]) {
      const char *header = path_join(context, word + 2, "mpi.h");
      if (path_is_file(header)) {
        digest_file(context, &flags.identity, header);
      }
    }
  }
  PUSH(context, flags.link, "-ldl");
  digest_strings(&flags.identity, words);
  return flags;
}
