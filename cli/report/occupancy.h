// How full a space is in each step of a routine, for the charts of a plan.
#ifndef CLI_REPORT_OCCUPANCY_H
#define CLI_REPORT_OCCUPANCY_H

#include "passes/pipeline.h"

typedef struct Occupancy {
  const Routine *routine;
  int step_count;
  int64_t *live_bytes; // In each step, from 1, and as aligned.
  int peak;            // The first step in which the most is live.
  int64_t extent;      // Where the highest buffer ends. 0 if the space has none.
} Occupancy;

Occupancy occupancy_of(const Program *program, const Routine *routine, Space space);

// That of the routine which needs the most of the space.
Occupancy occupancy_of_fullest(const Program *program, Space space);

#endif
