// Makes a Package of a planned program: its C, and a file of constants with the literals in place.
// That is all for a program without weights or state; constants.h fills in the rest for others.
#ifndef COMPILER_EMIT_H
#define COMPILER_EMIT_H

#include "compiler/session.h"

// `recipe` is how the program says that it was built. The file at `constants_path` must be new.
Package package_emit(const Session *session, const Program *program, const char *name,
                     Strings recipe, const char *constants_path);

// Writes into the package's file of constants.
void package_write_constant(Context *context, const Package *package, int64_t offset,
                            const char *data, int64_t bytes);

// A prefix for a model's C names that resembles the text, and is not the runtime's or the system's.
const char *model_prefix(Context *context, const char *text);

#endif
