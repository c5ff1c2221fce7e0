// Tells Make or Ninja what an output was made from.
#ifndef CODEGEN_TOOLCHAIN_DEPFILE_H
#define CODEGEN_TOOLCHAIN_DEPFILE_H

#include "codegen/toolchain/cleanup.h"
#include "codegen/toolchain/files.h"

// Writes the rule that the outputs depend on the inputs. It replaces none of those files.
void depfile_write(Cleanups *cleanups, const char *path, Strings outputs, Strings inputs);

#endif
