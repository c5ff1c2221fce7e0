// Completes a package with the data that is linked with the program: its constants, and the
// supplied first values of its state.
#ifndef COMPILER_CONSTANTS_CONSTANTS_H
#define COMPILER_CONSTANTS_CONSTANTS_H

#include "compiler/emit.h"

// Like `package_emit`, with all of the data. Needs a C compiler only if a constant has to be
// computed.
Package session_package(Session *session, const Program *program, const char *name, Strings recipe,
                        const char *weights_path);

// Makes only the weights that saved state among the `--weights` records, and checks them.
void constants_check_frozen(Session *session);

#endif
