// Trial plans, of which only the figures are kept.
#ifndef PASSES_FIT_TRIAL_H
#define PASSES_FIT_TRIAL_H

#include "passes/pipeline.h"

// Runs the passes that depend on the dials, at these levels, to a finished plan.
typedef struct Attempt {
  Compilation (*run)(void *data, Levels levels);
  void *data;
} Attempt;

typedef struct Figures {
  Levels levels;
  MemoryPlan plan;
  bool is_spent[DIAL_COUNT];
} Figures;

Figures figures_of(const Compilation *compilation);

// Replaces each item, of which only the levels are read, by the figures of its plan. The context is
// left as it was, so making one of those plans afterwards gives exactly what its trial did.
void trials_run(Context *context, Attempt attempt, Figures *trials, int count);

#endif
