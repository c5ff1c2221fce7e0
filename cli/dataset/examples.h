// Writes part of a corpus as training data: a ragged row for each line, or windows of one length.
#ifndef CLI_DATASET_EXAMPLES_H
#define CLI_DATASET_EXAMPLES_H

#include "cli/dataset/corpus.h"

typedef struct Examples {
  const Corpus *corpus; // Its vocabulary is closed.
  const char *name;
  int64_t window; // 0 for lines.
  int64_t stride;
  int64_t first; // These two count lines, or for windows tokens.
  int64_t length;
} Examples;

int64_t examples_count(const Examples *examples);

// The tokens after the last window, which are too few for another.
int64_t examples_left_over(const Examples *examples);

// To the output's draft. `path` is the user's name for it, whose extension gives the format.
void examples_write(const Examples *examples, const Output *output, const char *path);

#endif
