// From ids back to text.
#ifndef CLI_DATASET_DECODE_H
#define CLI_DATASET_DECODE_H

#include <stdio.h>

#include "cli/dataset/vocabulary.h"

// Prints the tensor of that name in a file, or else its only one. The name may be null.
//
// Rows with lengths, from NAME.offsets or NAME_len, are examples: each gives exactly one line,
// which stops at an end mark. Other rows are running text, in which marks break the lines.
void decode_file(Cleanups *cleanups, const char *path, const char *name,
                 const Vocabulary *vocabulary, FILE *stream);

#endif
