// The files that a command line reads and writes, under the rule of runtime/io/claims.h.
#ifndef SNUG_DRIVER_FILES_H
#define SNUG_DRIVER_FILES_H

#include "runtime/core/model.h"
#include "runtime/driver/arguments.h"
#include "runtime/io/claims.h"

// `entry` is the one that takes the arguments' inputs, if there are any. The claims are to be freed
// whether or not this succeeds.
bool snug_claim_arguments(SnugClaims *claims, const SnugEntryInfo *entry,
                          const SnugArguments *arguments, SnugIoError *error);

#endif
