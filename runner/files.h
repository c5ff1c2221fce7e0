// The files that a command line reads and writes, under the rule of io/claims.h.
#ifndef SNUG_RUNNER_FILES_H
#define SNUG_RUNNER_FILES_H

#include "io/claims.h"
#include "runner/arguments.h"
#include "runtime/core/model.h"

// `entry` is the one that takes the arguments' inputs, if there are any. The claims are to be freed
// whether or not this succeeds.
bool snug_claim_arguments(SnugClaims *claims, const SnugEntryInfo *entry,
                          const SnugArguments *arguments, SnugIoError *error);

#endif
