// The log of a training run: a JSON object on each line. It holds no times, so that equal runs have
// equal logs.
#ifndef SNUG_RUNNER_TRAIN_LOG_H
#define SNUG_RUNNER_TRAIN_LOG_H

#include "runner/train/figures.h"

// A zeroed one takes every line and writes none.
typedef struct SnugLog {
  const char *path;
  FILE *stream;
} SnugLog;

// Fails if the path holds a file that is not a log.
bool snug_log_check(const char *path, SnugIoError *error);

// Removes the lines of steps after `step`, and that of its validation unless it `is_validated`.
// Fails instead if a line that no run wrote would go with them.
bool snug_log_open(SnugLog *log, const char *path, uint64_t step, bool is_validated,
                   SnugIoError *error);
void snug_log_close(SnugLog *log);

bool snug_log_step(SnugLog *log, uint64_t step, const SnugCaller *caller, bool names_entry,
                   SnugIoError *error);
bool snug_log_epoch(SnugLog *log, uint64_t step, uint64_t epoch, const SnugFigures *figures,
                    SnugIoError *error);

// `after` has just called the entry `after_valid`, or is null.
bool snug_log_validation(SnugLog *log, uint64_t step, const SnugFigures *figures,
                         const SnugCaller *after, SnugIoError *error);

// Puts the lines on the disk, where they must be before a checkpoint that follows them.
bool snug_log_sync(SnugLog *log, SnugIoError *error);

#endif
