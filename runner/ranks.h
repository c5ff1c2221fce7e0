// Runs an executable as one rank of an MPI job. All ranks run the same command and reach the same
// results, but only the first prints and writes files. With one rank, these functions do nothing.
#ifndef SNUG_RUNNER_RANKS_H
#define SNUG_RUNNER_RANKS_H

#include "runner/arguments.h"
#include "runtime/core/model.h"

// Sets the arguments' `rank` and `rank_count`. A later rank loses its standard streams, and the
// options that name files to write.
bool snug_join_ranks(const SnugModel *model, SnugArguments *arguments, SnugIoError *error);

// Every rank has to ask these at the same point. They give the largest number that any has, and
// whether all have the same.
int64_t snug_most_of_ranks(const SnugModel *model, int64_t number);
bool snug_ranks_agree(const SnugModel *model, uint32_t number);

// Reports an error of one of several ranks, and ends them all: the others may be waiting for it.
void snug_fail_ranks(const SnugModel *model, const SnugArguments *arguments, const char *message,
                     int status);

#endif
