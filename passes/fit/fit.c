// Fit: raises the dials, one level at a time, until the plan is within the budget.
//
// It is a greedy search. Each step tries the next level of every dial, and takes the one that saves
// the most bytes for the time that it is estimated to cost, judged on finished plans. The budget
// decides only where the sequence of steps stops, never what is in it. So the smallest plan of the
// sequence is a budget that compiles, and so is any larger one.
//
// A trial costs a whole plan, so a dial that gains nothing backs off: it sits out 1, then 3, then 7
// steps. When no dial gains, those that sat out are tried, and after that all go a level further.
#include "passes/fit/fit.h"

#include <math.h>

enum {
  NEGLIGIBLE = 200,    // A change of less than one part in so many counts as none.
  CROWDING_SHARE = 10, // Bytes of crowding count for this fraction of bytes of the total.
};

// What the search knows of one dial.
typedef struct DialState {
  int level;     // The next to try.
  int back_off;  // The number of steps that it sits out after its last trial,
  int next_step; // and so the step at which it is tried again.
  bool is_spent; // No higher level can gain.
} DialState;

typedef struct FitSearch {
  PlanMaker maker;
  TrialPlan current;
  TrialPlan smallest; // Of all that were tried,
  Dial smallest_dial; // and the dial that was raised for it.
  DialState dials[DIAL_COUNT];
  int step;
} FitSearch;

// The bytes saved for each second added, or 0 if the plan is no better. Where two peaks are equally
// high, lowering one leaves the total as it is, so a less crowded arena counts for something too.
static double gain(const MemoryPlan *before, const MemoryPlan *after) {
  double working = (double)(before->total_bytes - before->weight_bytes - before->state_bytes);
  double saved = (double)(before->total_bytes - after->total_bytes);
  if (saved >= 0) {
    saved += fmax(before->rms_arena_bytes - after->rms_arena_bytes, 0) / CROWDING_SHARE;
  }
  double cost = fmax(after->seconds - before->seconds, before->seconds / NEGLIGIBLE);
  return saved > working / NEGLIGIBLE ? saved / fmax(cost, 1e-12) : 0;
}

static bool can_rise(const FitSearch *search, Dial dial) {
  return !search->dials[dial].is_spent && search->dials[dial].level <= all_dials[dial].last_level;
}

static bool is_due(const FitSearch *search, Dial dial) {
  return can_rise(search, dial) && search->dials[dial].next_step <= search->step;
}

// Tries each dial that is due, and takes the step that gains most. Returns its dial, or -1.
static int take_best_step(FitSearch *search) {
  MemoryPlan before = search->current.plan;
  TrialPlan trials[DIAL_COUNT];
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    trials[dial] = (TrialPlan){search->current.levels, .is_pending = is_due(search, dial)};
    trials[dial].levels.of[dial] = search->dials[dial].level;
  }
  trials_run(search->maker, trials);
  int chosen = -1;
  double most = 0;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    if (!is_due(search, dial)) {
      continue;
    }
    DialState *state = &search->dials[dial];
    double value = gain(&before, &trials[dial].plan);
    state->is_spent = value == 0 && trials[dial].is_spent[dial];
    state->back_off = value > 0 ? 0 : 2 * state->back_off + 1;
    state->next_step = search->step + 1 + state->back_off;
    if (value > most) {
      most = value;
      chosen = (int)dial;
      search->current = trials[dial];
    }
    if (trials[dial].plan.total_bytes < search->smallest.plan.total_bytes) {
      search->smallest = trials[dial];
      search->smallest_dial = dial;
    }
  }
  return chosen;
}

static bool was_tried_in_this_step(const FitSearch *search, Dial dial) {
  return search->dials[dial].next_step == search->step + 1 + search->dials[dial].back_off;
}

// For when no dial has gained. Makes those that sat out due, or if there are none, moves every dial
// on to its next level. Returns false if there is nothing left to try.
static bool look_further(FitSearch *search) {
  bool has_untried = false;
  bool has_any = false;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    has_untried |= can_rise(search, dial) && !was_tried_in_this_step(search, dial);
  }
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    DialState *state = &search->dials[dial];
    if (!has_untried || !was_tried_in_this_step(search, dial)) {
      *state = (DialState){.level = state->level + !has_untried, .is_spent = state->is_spent};
    }
    has_any |= can_rise(search, dial);
  }
  return has_any;
}

static void add_step(Context *context, FitSteps *steps, const MemoryPlan *plan, const char *move) {
  if (steps->count == 0 || plan->total_bytes < LAST(*steps).total_bytes) {
    PUSH(context, *steps, (FitStep){plan->total_bytes, plan->seconds, move});
  }
}

Compilation fit(PlanMaker maker, FitSteps *steps) {
  Context *context = maker.start->module->context;
  const PipelineOptions *options = maker.start->options;
  Compilation first = maker.run(maker.start, options->levels);
  FitSearch search = {maker, .current = trial_of(&first), .smallest = trial_of(&first)};
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    search.dials[dial] = (DialState){first.levels.of[dial] + 1, .is_spent = first.is_spent[dial]};
  }
  add_step(context, steps, &search.current.plan, NULL);
  while (search.current.plan.total_bytes > options->budget_bytes) {
    int dial = take_best_step(&search);
    if (dial >= 0) {
      search.dials[dial].level++;
      search.step++;
      add_step(context, steps, &search.current.plan, all_dials[dial].move);
    } else if (!look_further(&search)) {
      add_step(context, steps, &search.smallest.plan, all_dials[search.smallest_dial].move);
      return maker.run(maker.start, search.smallest.levels);
    }
  }
  return search.step == 0 ? first : maker.run(maker.start, search.current.levels);
}
