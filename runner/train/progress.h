// Tells a person how training goes, on standard error. A terminal gets one line that is redrawn;
// anything else gets a new line now and then.
#ifndef SNUG_RUNNER_TRAIN_PROGRESS_H
#define SNUG_RUNNER_TRAIN_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct SnugProgress {
  bool is_terminal;
  bool is_drawn; // The cursor is at the end of the line.
  double started_at;
  double started_done;
  // These cover the steps since the line was last shown.
  double shown_at;
  int64_t steps;
  int64_t items;
  double loss_sum;
} SnugProgress;

// `done` is the part of the whole run, from 0 to 1, that lies behind.
void snug_progress_start(SnugProgress *progress, double done);

// The loss is NaN if there is none.
void snug_progress_step(SnugProgress *progress, uint64_t epoch, uint64_t step, double done,
                        int64_t items, double loss);

// Makes way for a line that stays.
void snug_progress_clear(SnugProgress *progress);

#endif
