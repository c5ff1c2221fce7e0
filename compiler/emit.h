// Makes a Package of a planned program: its C, and a writer of the literals among its constants.
// That is all for a program without weights or state; constants.h adds the rest for others.
#ifndef COMPILER_EMIT_H
#define COMPILER_EMIT_H

#include "codegen/toolchain/constants.h"
#include "compiler/session.h"

// `recipe` is how the program says that it was built. `weights_path` is as in Package, and the
// program will look for a file of that name.
Package package_emit(const Session *session, const Program *program, const char *name,
                     Strings recipe, const char *weights_path);

void program_write_literals(const Program *program, ConstantsFile *file);

// A prefix for a model's C names that resembles the text, and is not the runtime's or the system's.
const char *model_prefix(Context *context, const char *text);

#endif
