// The target that a command line asks for.
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "cli/arguments.h"
#include "ir/target.h"

// An option that is for another target is a usage error.
Target target_choose(Context *context, const Arguments *arguments);

bool arguments_ask_bf16(const Arguments *arguments);

#endif
