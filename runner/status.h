// Turns a status of the runtime into a SnugIoError.
#ifndef SNUG_RUNNER_STATUS_H
#define SNUG_RUNNER_STATUS_H

#include "io/error.h"

// Whether the status is SNUG_OK. If it is not, the error receives it and the reason.
static inline bool snug_succeeded(SnugStatus status, const char *reason, SnugIoError *error) {
  if (status != SNUG_OK) {
    snug_io_fail(error, "%s", reason);
    error->status = status;
  }
  return status == SNUG_OK;
}

#endif
