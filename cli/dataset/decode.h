// From ids back to text.
#ifndef CLI_DATASET_DECODE_H
#define CLI_DATASET_DECODE_H

#include <stdio.h>

#include "cli/dataset/vocabulary.h"

// Prints the tensor of that name in a file, or else its only one, with a line for each row, ragged
// or not. A mark that begins a line is left out, and one that ends a line becomes its end.
void decode_file(Cleanups *cleanups, const char *path, const char *name,
                 const Vocabulary *vocabulary, FILE *stream);

#endif
