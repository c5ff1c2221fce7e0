// The commands of an executable. Each prints its results to standard output.
#ifndef SNUG_RUNNER_COMMANDS_H
#define SNUG_RUNNER_COMMANDS_H

#include "runner/arguments.h"
#include "runtime/core/model.h"

bool snug_command_run(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error);
bool snug_command_bench(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error);
bool snug_command_train(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error);
bool snug_command_info(const SnugModel *model, const SnugArguments *arguments, SnugIoError *error);

// What `run` does with --data.
bool snug_run_on_data(const SnugModel *model, const SnugEntryInfo *entry,
                      const SnugArguments *arguments, SnugIoError *error);

#endif
