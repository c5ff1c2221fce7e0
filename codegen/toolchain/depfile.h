// Tells Make or Ninja what an output was made from.
#ifndef CODEGEN_TOOLCHAIN_DEPFILE_H
#define CODEGEN_TOOLCHAIN_DEPFILE_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/files.h"

// Writes the rule that the outputs depend on the inputs. The path has been claimed.
void depfile_write(Cleanups *cleanups, const char *path, Strings outputs, Strings inputs);

#endif
