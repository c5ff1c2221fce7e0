// Outputs that appear whole or not at all. They are written to a draft beside their destination,
// and renamed once nothing else can fail.
#ifndef CODEGEN_TOOLCHAIN_OUTPUT_H
#define CODEGEN_TOOLCHAIN_OUTPUT_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/files.h"

typedef struct Output {
  Context *context;
  const char *path;
  const char *draft;    // Write the file here, or the files into this folder.
  const char *workshop; // A temporary folder around the draft.
  bool is_folder;
  Strings inputs;
} Output;

// Fails if the path leads to one of the files in `inputs`.
void output_spare_inputs(Context *context, const char *path, Strings inputs);

// Fails now if the path cannot take the output. No file among `inputs` will be replaced.
Output output_begin(Cleanups *cleanups, const char *path, bool is_folder, Strings inputs);

// A folder that exists already gets the new files and keeps its others.
void output_finish(const Output *output);

#endif
