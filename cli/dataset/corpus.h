// A text as a column of tokens. The text is read once, and its tokens wait on disk until the
// vocabulary has given out its ids, so memory grows only with the vocabulary.
#ifndef CLI_DATASET_CORPUS_H
#define CLI_DATASET_CORPUS_H

#include "cli/dataset/column.h"

typedef enum RowLayout {
  LAYOUT_LINES,   // A row for each line that has a token.
  LAYOUT_ALIGNED, // A row for every line, since its number says what it belongs with.
  LAYOUT_RUNNING, // For windows. Characters keep their line ends, unless a mark stands for them.
} RowLayout;

typedef struct Corpus {
  Column *column;
  RowLayout layout;
  int64_t blank_count;    // Lines that had no token.
  int64_t unknown_count;  // Of tokens that a closed vocabulary lacked.
  Vector(int64_t) counts; // Of each token, by index. The vocabulary's may cover other texts too.
} Corpus;

// Puts the vocabulary's marks around each row.
Corpus corpus_read(Cleanups *cleanups, const char *name, const char *path, Vocabulary *vocabulary,
                   RowLayout layout, const Output *output);

// A line for the report, once the vocabulary is closed.
const char *corpus_describe(const Corpus *corpus);

#endif
