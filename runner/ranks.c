// Joins a job, and keeps all its ranks but the first quiet.
#include "runner/ranks.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runner/status.h"
#include "runtime/core/exchange.h"

// If all ranks have the same error, only the first should print it. The others wait this long for
// it to do so and end the job.
enum { FIRST_RANK_SECONDS = 2 };

// The descriptors stay as they are, for this rank's own error and for those of MPI.
static bool silence_rank(SnugArguments *arguments, SnugIoError *error) {
  FILE *nowhere = fopen("/dev/null", "w");
  if (nowhere == NULL) {
    return snug_io_fail(error, "cannot open /dev/null: %s", strerror(errno));
  }
  stdout = stderr = nowhere;
  arguments->save = arguments->log = NULL;
  return true;
}

bool snug_join_ranks(const SnugModel *model, SnugArguments *arguments, SnugIoError *error) {
  SnugRanks ranks = {.count = 1};
  char reason[SNUG_ERROR_BYTES] = "";
  if (model->exchange != NULL &&
      !snug_succeeded(model->exchange->join(&ranks, reason), reason, error)) {
    return false;
  }
  arguments->rank = ranks.own;
  arguments->rank_count = ranks.count;
  return ranks.own == 0 || silence_rank(arguments, error);
}

int64_t snug_most_of_ranks(const SnugModel *model, int64_t number) {
  if (model->exchange != NULL) {
    model->exchange->agree(&number, 1);
  }
  return number;
}

bool snug_ranks_agree(const SnugModel *model, uint32_t number) {
  int64_t most = snug_most_of_ranks(model, number);
  return most == -snug_most_of_ranks(model, -(int64_t)number);
}

void snug_fail_ranks(const SnugModel *model, const SnugArguments *arguments, const char *message,
                     int status) {
  if (arguments->rank > 0) {
    sleep(FIRST_RANK_SECONDS);
  }
  dprintf(STDERR_FILENO, "error: rank %d: %s\n", arguments->rank, message);
  model->exchange->abort(status);
}
