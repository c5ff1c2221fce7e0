// Chooses the target that the options ask for.
#ifndef COMPILER_TARGET_H
#define COMPILER_TARGET_H

#include "compiler/options.h"

// An option that is for another target is a usage error.
Target target_choose(Context *context, const CompileOptions *options);

#endif
