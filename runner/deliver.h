// What `run` does with its outputs, be they those of one call or of a whole file.
#ifndef SNUG_RUNNER_DELIVER_H
#define SNUG_RUNNER_DELIVER_H

#include "io/writer.h"
#include "runner/caller.h"

// Whether delivering is likely to succeed, for asking before any work is done.
bool snug_check_delivery(const SnugEntryInfo *entry, const SnugArguments *arguments,
                         SnugIoError *error);

// Saves or prints the outputs, and saves the state, as the arguments say.
bool snug_deliver(const SnugCaller *caller, const SnugContents *outputs,
                  const SnugArguments *arguments, SnugIoError *error);

#endif
