// Fit: turns the dials, one level at a time, until the plan is within the budget.
//
// Each move is the turn that saves the most bytes for the time that it is estimated to cost, judged
// on finished plans. The budget decides only where the sequence of moves stops, never what is in
// it. So the smallest plan of the sequence is a budget that compiles, and so is any larger one.
#include "passes/fit/fit.h"

#include <math.h>

// What the search knows of one dial.
typedef struct Prospect {
  int level; // The next to try.
  int nap;   // A dial that gained nothing is left alone for this many moves,
  int wakes; // which is until this move.
  bool is_spent;
} Prospect;

typedef struct Search {
  Context *context;
  Attempt attempt;
  Figures current;
  Figures smallest;   // Of all that were tried,
  Dial smallest_dial; // and the turn that led to it.
  Prospect prospects[DIAL_COUNT];
  int move;
} Search;

// Bytes for each second, or 0 if the plan is no better. Where two peaks are equally high, lowering
// one leaves the total as it is, so a less crowded arena counts for something too.
static double worth(const MemoryPlan *before, const MemoryPlan *after) {
  enum { SLIGHT = 200, CROWDING_SHARE = 10 };
  double working = (double)(before->total_bytes - before->weight_bytes - before->state_bytes);
  double saved = (double)(before->total_bytes - after->total_bytes);
  if (saved >= 0) {
    saved += fmax(before->crowding_bytes - after->crowding_bytes, 0) / CROWDING_SHARE;
  }
  double cost = fmax(after->seconds - before->seconds, before->seconds / SLIGHT);
  return saved > working / SLIGHT ? saved / fmax(cost, 1e-12) : 0;
}

static bool is_open(const Search *search, Dial dial) {
  const Prospect *prospect = &search->prospects[dial];
  return !prospect->is_spent && prospect->level <= all_dials[dial].last_level;
}

// Tries each dial that is awake. Returns the best, with its plan in `best`, or -1 if none gains.
static int best_turn(Search *search, Figures *best) {
  Figures trials[DIAL_COUNT];
  Dial dials[DIAL_COUNT];
  int count = 0;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    if (is_open(search, dial) && search->prospects[dial].wakes <= search->move) {
      trials[count] = search->current;
      trials[count].levels.of[dial] = search->prospects[dial].level;
      dials[count++] = dial;
    }
  }
  trials_run(search->context, search->attempt, trials, count);
  int chosen = -1;
  double most = 0;
  for (int i = 0; i < count; i++) {
    Prospect *prospect = &search->prospects[dials[i]];
    double value = worth(&search->current.plan, &trials[i].plan);
    prospect->is_spent = value == 0 && trials[i].is_spent[dials[i]];
    prospect->nap = value > 0 ? 0 : 2 * prospect->nap + 1;
    prospect->wakes = search->move + 1 + prospect->nap;
    if (value > most) {
      most = value;
      chosen = (int)dials[i];
      *best = trials[i];
    }
    if (trials[i].plan.total_bytes < search->smallest.plan.total_bytes) {
      search->smallest = trials[i];
      search->smallest_dial = dials[i];
    }
  }
  return chosen;
}

// When no dial gains, those that slept are woken, and those that were just tried go a level
// further. Returns false if there is nothing left to try.
static bool look_further(Search *search) {
  bool has_sleepers = false;
  bool has_open = false;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    const Prospect *prospect = &search->prospects[dial];
    has_sleepers |= is_open(search, dial) && prospect->wakes != search->move + 1 + prospect->nap;
  }
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    Prospect *prospect = &search->prospects[dial];
    bool was_tried = prospect->wakes == search->move + 1 + prospect->nap;
    if (!has_sleepers || !was_tried) {
      prospect->level += !has_sleepers;
      prospect->wakes = prospect->nap = 0;
    }
    has_open |= is_open(search, dial);
  }
  return has_open;
}

static void add_stop(Context *context, Stops *stops, const MemoryPlan *plan, const char *move) {
  if (stops->count == 0 || plan->total_bytes < LAST(*stops).total_bytes) {
    PUSH(context, *stops, (Stop){plan->total_bytes, plan->seconds, move});
  }
}

static Levels levels_that_fit(Search *search, int64_t budget_bytes, Stops *stops) {
  while (search->current.plan.total_bytes > budget_bytes) {
    Figures best;
    int dial = best_turn(search, &best);
    if (dial >= 0) {
      search->current = best;
      search->prospects[dial].level++;
      search->move++;
      add_stop(search->context, stops, &best.plan, all_dials[dial].move);
    } else if (!look_further(search)) {
      add_stop(search->context, stops, &search->smallest.plan,
               all_dials[search->smallest_dial].move);
      return search->smallest.levels;
    }
  }
  return search->current.levels;
}

Compilation fit(Context *context, Attempt attempt, Levels first, int64_t budget_bytes,
                Stops *stops) {
  Compilation start = attempt.run(attempt.data, first);
  add_stop(context, stops, &start.program->plan, NULL);
  if (start.program->plan.total_bytes <= budget_bytes) {
    return start;
  }
  Search search = {.context = context, .attempt = attempt};
  search.current = search.smallest = figures_of(&start);
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    search.prospects[dial] =
        (Prospect){.level = first.of[dial] + 1, .is_spent = start.is_spent[dial]};
  }
  return attempt.run(attempt.data, levels_that_fit(&search, budget_bytes, stops));
}
