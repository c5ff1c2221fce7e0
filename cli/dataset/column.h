// One array of the data, with a row for each line of its file. The rows wait on disk, beside the
// output's draft, so memory does not grow with them. A reader of text or of any other kind of file
// fills a column; all that follows treats every kind alike.
#ifndef CLI_DATASET_COLUMN_H
#define CLI_DATASET_COLUMN_H

#include <stdio.h>

#include "cli/dataset/vocabulary.h"
#include "codegen/toolchain/output.h"
#include "runtime/core/element.h"

typedef struct Column {
  const char *name;
  const char *path; // What messages call its file.
  SnugElement element;
  const Vocabulary *vocabulary; // If not null, a value is a token's index, and is saved as its id.
  const Output *output;
  FILE *values;
  char *pending; // The latest values, which come a few at a time and are written together.
  int64_t pending_bytes;
  FILE *offsets; // An i64 for the start of each row, and one for the end.
  int64_t value_count;
  int64_t row_start;
  int64_t row_count;
  int64_t longest_row;
} Column;

typedef Vector(Column *) Columns;

Column *column_begin(Cleanups *cleanups, const char *name, const char *path, SnugElement element,
                     const Output *output);

// Adds values to the row that has not yet ended.
void column_append(Column *column, const void *values, int64_t count);
void column_end_row(Column *column);

// After the last row. Fails unless all have the same number of rows.
void columns_finish(Columns columns);

#endif
