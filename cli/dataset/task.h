// What encoding and decoding share: the options, the files that they name, and the outputs, of
// which none appears until all are complete.
#ifndef CLI_DATASET_TASK_H
#define CLI_DATASET_TASK_H

#include "cli/dataset/vocabulary.h"
#include "codegen/toolchain/output.h"
#include "compiler/tokenizer/build.h"
#include "io/options/parse.h"

// A word of the form [NAME=]FILE.
typedef struct NamedFile {
  const char *name; // Null if there is none.
  const char *path;
} NamedFile;

typedef Vector(NamedFile) NamedFiles;

typedef struct DatasetTask {
  Context *context;
  Cleanups *cleanups;
  const SnugArguments *given;
  const char *name; // From --name, or null.
  NamedFiles operands;
  NamedFiles sound_lists; // From --audio.
  NamedFiles vocabularies;
  const TokenizerTables *tokenizer; // From --tokenizer, or null.
  Strings inputs;
  Claims *claims; // Made once the inputs are known.
  Vector(Output *) outputs;
} DatasetTask;

// A word that is the path of a file is taken as that, even with "=" in it.
NamedFiles named_files(Context *context, Strings words);

// The same, for files that will be read.
NamedFiles task_add_inputs(DatasetTask *task, Strings words);

// The last of the files that has this name, which may be null. Null if there is none.
const char *named_path(NamedFiles files, const char *name);

// The same, or else the last that has no name.
const char *named_path_or_common(NamedFiles files, const char *name);

// The name of the array that an operand becomes.
const char *task_text_name(const DatasetTask *task, NamedFile text);

// A usage error.
void task_refuse_if(const DatasetTask *task, bool is_wrong, const char *message);

// The path has been claimed.
const Output *task_begin_output(DatasetTask *task, const char *path);

// The one in that file, if the options agree with it.
Vocabulary *task_read_vocabulary(const DatasetTask *task, const char *path);

// An open one, with the special tokens of the options.
Vocabulary *task_new_vocabulary(const DatasetTask *task);

#endif
