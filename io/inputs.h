// Gathers the inputs of an entry from a command line: files, literals and random values.
#ifndef SNUG_IO_INPUTS_H
#define SNUG_IO_INPUTS_H

#include "io/error.h"
#include "runtime/core/model.h"

typedef struct SnugInputRequest {
  // Each is `NAME=FILE`, `NAME=LITERAL`, or a file that holds inputs under their names.
  const char *const *arguments;
  int argument_count;
  // Each is `NAME=VALUE` for one of the entry's sizes. Given inputs must agree.
  const char *const *dims;
  int dim_count;
  // Whether an input that is not given is made of random valid values; otherwise it is an error.
  // Sizes that nothing determines are then as large as their bounds allow.
  bool random;
  uint64_t seed;
} SnugInputRequest;

// Fills `buffers[i]`, which has room for `entry->inputs[i].bytes`, with each input at its actual
// size, and `sizes` with the entry's sizes. On success both are valid arguments of `snug_call`, and
// `entry->input_shapes` gives the inputs' shapes.
bool snug_gather_inputs(const SnugEntryInfo *entry, const SnugInputRequest *request,
                        void *const *buffers, int64_t *sizes, SnugIoError *error);

// The file that such an argument reads, or null if it is a literal.
const char *snug_input_file(const SnugEntryInfo *entry, const char *argument);

// The index of the named entry, or of the only one if `name` is null. Fails with -1.
int snug_choose_entry(const SnugModel *model, const char *name, SnugIoError *error);

// The FILE of a word `[NAME=]FILE`. It is the whole word if that is a file's path, even with a `=`.
const char *snug_path_in_word(const char *word);

// The entry that a word `[ENTRY=]FILE` names, or else the one that `otherwise` chooses as above.
int snug_choose_entry_in_word(const SnugModel *model, const char *word, const char *otherwise,
                              SnugIoError *error);

#endif
