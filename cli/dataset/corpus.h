// A text as tokens. The text is read once, and its tokens wait on disk until the vocabulary has
// given out its ids, so memory grows only with the vocabulary.
#ifndef CLI_DATASET_CORPUS_H
#define CLI_DATASET_CORPUS_H

#include <stdio.h>

#include "cli/dataset/vocabulary.h"
#include "codegen/toolchain/output.h"

typedef struct Corpus {
  const char *path;
  Vocabulary *vocabulary;
  FILE *tokens;  // The index of each, as an i32.
  FILE *offsets; // An i64 for the start of each line that has tokens, and one for the end.
  int64_t token_count;
  int64_t line_count;
  int64_t blank_count; // Lines that left no token.
  int64_t unknown_count;
  int64_t longest_line;
} Corpus;

// Puts the vocabulary's marks around each line. A running text of characters keeps its line ends as
// tokens, unless a mark stands for them. The tokens wait beside the draft of `output`.
Corpus corpus_read(Cleanups *cleanups, const char *path, Vocabulary *vocabulary, bool is_running,
                   const Output *output);

#endif
