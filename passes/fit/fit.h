// The search for a plan that fits a budget (fit.c), and the trial plans that it compares (trial.c).
#ifndef PASSES_FIT_FIT_H
#define PASSES_FIT_FIT_H

#include "passes/pipeline.h"

// How to make a plan: `run` takes `start` through the passes that read the dials, at these levels.
typedef struct PlanMaker {
  Compilation (*run)(const Compilation *start, Levels levels);
  const Compilation *start;
} PlanMaker;

// Raises the dials from the levels in the options. Gives the first plan that is within the budget,
// or else the smallest that was tried. Each smaller plan on the way is added to `steps`.
Compilation fit(PlanMaker maker, FitSteps *steps);

// The levels of a trial plan, and what is kept of that plan.
typedef struct TrialPlan {
  Levels levels;
  bool is_pending; // It has still to be made, and the fields below are not set.
  MemoryPlan plan;
  bool is_spent[DIAL_COUNT];
} TrialPlan;

TrialPlan trial_of(const Compilation *compilation);

// Makes the trials that are pending. The context is left as it was, so making one of those plans
// again afterwards gives exactly what its trial did.
void trials_run(PlanMaker maker, TrialPlan trials[DIAL_COUNT]);

#endif
