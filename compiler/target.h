// Chooses the target that the options ask for.
#ifndef COMPILER_TARGET_H
#define COMPILER_TARGET_H

#include "compiler/options.h"

// An option that is for another target is a usage error. A native target asks for instructions for
// bf16 only if it has a use for them, which the module tells once it is not null.
Target target_choose(Context *context, const CompileOptions *options, const Module *module);

#endif
