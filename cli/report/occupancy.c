// Adds up the buffers that are live in each step.
#include "cli/report/occupancy.h"

#include "support/sizes.h"

static void count_step(void *count, Step *step) {
  (void)step;
  ++*(int *)count;
}

Occupancy occupancy_of(const Program *program, const Routine *routine, Space space) {
  Occupancy occupancy = {.routine = routine};
  steps_walk(routine->steps, count_step, &occupancy.step_count);
  // It first holds each step's change in live bytes, and then the running sum of those.
  int64_t *live = NEW_ARRAY(program->module->context, int64_t, occupancy.step_count + 2);
  live[1] = space == SPACE_ARENA ? program->target.control_bytes : 0;
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == space && buffer->first_step > 0 && buffer->bytes > 0) {
      int64_t bytes = size_round_up(buffer->bytes, program->target.alignment);
      live[buffer->first_step] += bytes;
      live[buffer->last_step + 1] -= bytes;
      occupancy.extent = size_max(occupancy.extent, buffer->offset + bytes);
    }
  }
  for (int step = 1; step <= occupancy.step_count; step++) {
    live[step] += live[step - 1];
    occupancy.peak = live[step] > live[occupancy.peak] ? step : occupancy.peak;
  }
  occupancy.live_bytes = live;
  return occupancy;
}

Occupancy occupancy_of_fullest(const Program *program, Space space) {
  Occupancy fullest = {0};
  FOR_EACH (routine, program->routines) {
    Occupancy occupancy = occupancy_of(program, routine, space);
    fullest = occupancy.extent > fullest.extent ? occupancy : fullest;
  }
  return fullest;
}
