// The command line of a compiled executable, whose commands arguments.c lists.
#ifndef SNUG_RUNNER_RUNNER_H
#define SNUG_RUNNER_RUNNER_H

#include "runtime/core/model.h"

// Does what the arguments of `main` ask, and returns the exit status: 0 done, 1 bad data, 2 bad
// usage, 3 does not fit. Results go to standard output and errors to standard error.
int snug_runner_main(const SnugModel *model, int argc, char **argv);

#endif
