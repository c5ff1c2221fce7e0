// The commands of an executable, and its help. The options are in io/options/table.h.
#ifndef SNUG_RUNNER_ARGUMENTS_H
#define SNUG_RUNNER_ARGUMENTS_H

#include "io/options/parse.h"

// What becomes of an example that does not fit the bounds, in the order of `--overlong`'s choices.
typedef enum SnugOverlong {
  SNUG_OVERLONG_ERROR,
  SNUG_OVERLONG_SPLIT,
  SNUG_OVERLONG_CUT,
  SNUG_OVERLONG_DROP,
} SnugOverlong;

extern const char *const snug_overlong_names[SNUG_OVERLONG_DROP + 1];

// Finds the command among the words, and parses them for it. With --help there may be none, and
// `command` is then SNUG_EXECUTABLE_COMMANDS. The arguments are to be freed even if this fails.
bool snug_parse_command(const char *program, SnugWords words, SnugArguments *arguments,
                        SnugIoError *error);

// Describes each command of the set.
void snug_print_help(const SnugModel *model, const char *program, unsigned shown);

#endif
