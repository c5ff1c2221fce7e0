// The commands of an executable, and its help. The options are in io/options/table.h.
#ifndef SNUG_RUNNER_ARGUMENTS_H
#define SNUG_RUNNER_ARGUMENTS_H

#include "io/options/parse.h"
#include "runner/text/record.h"

// What becomes of an example that does not fit the bounds, in the order of `--overlong`'s choices.
typedef enum SnugOverlong {
  SNUG_OVERLONG_ERROR,
  SNUG_OVERLONG_SPLIT,
  SNUG_OVERLONG_CUT,
  SNUG_OVERLONG_DROP,
} SnugOverlong;

extern const char *const snug_overlong_names[SNUG_OVERLONG_DROP + 1];

typedef bool SnugCommandFunction(const SnugModel *model, const SnugArguments *arguments,
                                 SnugIoError *error);

// Fails, with the cause, if the command of that name takes text and this record cannot serve it.
bool snug_check_command(const char *name, const SnugTextRecord *text, SnugIoError *error);

// Checks and runs the command that the arguments were parsed for.
SnugCommandFunction snug_run_command;

// Finds the command among the words, and parses them for it. With --help there may be none, and
// `command` is then SNUG_EXECUTABLE_COMMANDS. The arguments are to be freed even if this fails.
bool snug_parse_command(const char *program, SnugWords words, SnugArguments *arguments,
                        SnugIoError *error);

// Describes each command of the set; of several, those that the model can serve.
void snug_print_help(const SnugModel *model, const char *program, unsigned shown);

#endif
