// Writes part of some columns as training data: a ragged row for each line, or windows of one
// length.
#ifndef CLI_DATASET_EXAMPLES_H
#define CLI_DATASET_EXAMPLES_H

#include "cli/dataset/column.h"

typedef struct Examples {
  Columns columns; // Their vocabularies are closed. Windows are cut from only one.
  int64_t window;  // 0 for lines.
  int64_t stride;
  int64_t first; // These two count lines, or for windows tokens.
  int64_t length;
} Examples;

// Writes to the output's draft, and returns a line for the report. `path` is the user's name for
// the output, whose extension gives the format.
const char *examples_write(const Examples *examples, const Output *output, const char *path);

#endif
