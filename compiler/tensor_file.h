// Tensor files as the commands open them: a failure is an error, and the cleanups close them.
#ifndef COMPILER_TENSOR_FILE_H
#define COMPILER_TENSOR_FILE_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/files.h"
#include "io/reader.h"

const SnugFile *tensor_file_open(Cleanups *cleanups, const char *path);

// Adds the file's path, and those of its other parts if it is split.
void tensor_file_add_paths(Context *context, const SnugFile *file, Strings *paths);

_Noreturn void fail_with_io(Context *context, const SnugIoError *error);

#endif
