// Lists the plans at which a budget can stop the search.
//
// A move may raise a dial by several levels. The plans between are stops too, but they are made
// only when someone needs them. They are found by bisection, and a budget takes one path down the
// tree that a sweep walks in full, so both find the same plan.
#include "passes/fit/fit.h"

int64_t stops_least_bytes(const Stops *stops) {
  return stops->steps.count > 0 ? LAST(stops->steps).total_bytes : INT64_MAX;
}

bool stops_meet_budget(const Stops *stops) {
  return stops->steps.count > 0 && stops_least_bytes(stops) <= stops->options->budget_bytes;
}

void stops_add(Stops *stops, const TrialPlan *trial, const char *move) {
  const MemoryPlan *plan = &trial->plan;
  if (!stops_meet_budget(stops) && plan->total_bytes < stops_least_bytes(stops)) {
    PUSH(stops->context, stops->steps, (FitStep){plan->total_bytes, plan->seconds, move});
    stops->last_levels = trial->levels;
  }
}

// Whether there is a use for the stops between two plans: for the budget, or to name the nearest
// budget that is quick.
static bool are_needed(const Stops *stops, FitStep above, const MemoryPlan *below) {
  int64_t budget = stops->options->budget_bytes;
  double quick = MOST_QUICK_SLOWDOWN * stops->steps.items[0].seconds;
  return above.total_bytes > budget &&
         (stops->options->lists_every_stop || below->total_bytes <= budget ||
          (above.seconds <= quick && below->seconds > quick));
}

// Adds the stops that lie between the last one and `below`, of those with the dial between `low`
// and `high` and the other dials as in `below`.
static void add_between(Stops *stops, Dial dial, int low, int high, const TrialPlan *below) {
  if (high - low < 2 || !are_needed(stops, LAST(stops->steps), &below->plan)) {
    return;
  }
  Levels levels = below->levels;
  int middle = levels.of[dial] = (low + high) / 2;
  TrialPlan trial = trials_get(stops->trials, (LevelsList){&levels, 1, 1});
  if (trial.plan.total_bytes >= stops_least_bytes(stops)) {
    add_between(stops, dial, middle, high, below);
  } else if (trial.plan.total_bytes < below->plan.total_bytes ||
             trial.plan.seconds >= below->plan.seconds) {
    add_between(stops, dial, low, middle, below);
  } else {
    add_between(stops, dial, low, middle, &trial);
    stops_add(stops, &trial, all_dials[dial].move);
    add_between(stops, dial, middle, high, below);
  }
}

void stops_add_before(Stops *stops, const TrialPlan *trial, Dial dial, int from_level) {
  add_between(stops, dial, from_level, trial->levels.of[dial], trial);
}
