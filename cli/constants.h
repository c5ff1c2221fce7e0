// The data that is linked with a program: its constants, and the supplied first values of its
// state.
#ifndef CLI_CONSTANTS_H
#define CLI_CONSTANTS_H

#include "cli/session.h"

// Writes the plan's `linked_bytes` to a new file. Needs a C compiler only if a constant has to be
// computed.
void constants_write(Session *session, const Program *program, const char *path);

// Makes only the weights that saved state among the `--weights` records, and checks them.
void constants_check_frozen(Session *session);

#endif
