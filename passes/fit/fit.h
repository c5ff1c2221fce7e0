// The search for a plan that fits a budget.
#ifndef PASSES_FIT_FIT_H
#define PASSES_FIT_FIT_H

#include "passes/fit/trial.h"

// The first plan of the sequence from `first` that is within `budget_bytes`, or else the smallest.
// Each plan on the way is added to `stops`.
Compilation fit(Context *context, Attempt attempt, Levels first, int64_t budget_bytes,
                Stops *stops);

#endif
