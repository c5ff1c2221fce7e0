// Help for a name that was not found, in the words that executables use.
#ifndef COMPILER_SUGGEST_H
#define COMPILER_SUGGEST_H

#include "codegen/toolchain/files.h"

// "; did you mean 'x'?" for the nearest candidate or, if none is near, "; the <plural> are ...".
const char *suggestion(Context *context, const char *name, Strings candidates, const char *plural);

#endif
