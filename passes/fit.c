// Fit: turns the dials, one level at a time, until the plan is within the budget.
//
// Each move is the turn that saves the most bytes for the time that it is estimated to cost, judged
// on finished plans. The budget decides only where the sequence of moves stops, never what is in
// it. So the smallest plan of the sequence is a budget that compiles, and so is any larger one.
#include "passes/fit.h"

#include <math.h>

const DialInfo all_dials[DIAL_COUNT] = {
    [DIAL_TILES] = {"tiles", "smaller tiles", 9},
    [DIAL_REGIONS] = {"regions", "wider regions in more parts", 10},
    [DIAL_RECOMPUTE] = {"recompute", "more recomputation", 10},
    [DIAL_SEGMENTS] = {"segments", "loops in shorter segments", 4},
    [DIAL_OFFLOAD] = {"offload", "more offload", 9},
};

// What the search knows of one dial.
typedef struct Prospect {
  int level; // The next to try.
  int nap;   // A dial that gained nothing is left alone for this many moves,
  int wakes; // which is until this move.
  bool is_spent;
} Prospect;

typedef struct Search {
  Attempt attempt;
  void *data;
  Compilation current;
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
static int best_turn(Search *search, Compilation *best, Compilation *smallest) {
  int chosen = -1;
  double most = 0;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    Prospect *prospect = &search->prospects[dial];
    if (!is_open(search, dial) || prospect->wakes > search->move) {
      continue;
    }
    Levels levels = search->current.levels;
    levels.of[dial] = prospect->level;
    Compilation tried = search->attempt(search->data, levels);
    double value = worth(&search->current.program->plan, &tried.program->plan);
    prospect->is_spent = value == 0 && tried.is_spent[dial];
    prospect->nap = value > 0 ? 0 : 2 * prospect->nap + 1;
    prospect->wakes = search->move + 1 + prospect->nap;
    if (value > most) {
      most = value;
      chosen = (int)dial;
      *best = tried;
    }
    if (tried.program->plan.total_bytes < smallest->program->plan.total_bytes) {
      *smallest = tried;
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

static void add_stop(Context *context, Stops *stops, const Compilation *compilation, Dial dial) {
  const MemoryPlan *plan = &compilation->program->plan;
  if (stops->count == 0 || plan->total_bytes < LAST(*stops).total_bytes) {
    PUSH(context, *stops,
         (Stop){plan->total_bytes, plan->seconds, stops->count ? all_dials[dial].move : NULL});
  }
}

Compilation fit(Context *context, Attempt attempt, void *data, Levels first, int64_t budget_bytes,
                Stops *stops) {
  Search search = {.attempt = attempt, .data = data, .current = attempt(data, first)};
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    search.prospects[dial] =
        (Prospect){.level = first.of[dial] + 1, .is_spent = search.current.is_spent[dial]};
  }
  Compilation smallest = search.current;
  add_stop(context, stops, &search.current, 0);
  while (search.current.program->plan.total_bytes > budget_bytes) {
    Compilation best = {0};
    int dial = best_turn(&search, &best, &smallest);
    if (dial >= 0) {
      search.current = best;
      search.prospects[dial].level++;
      search.move++;
      add_stop(context, stops, &best, (Dial)dial);
    } else if (!look_further(&search)) {
      add_stop(context, stops, &smallest, DIAL_TILES);
      return smallest;
    }
  }
  return search.current;
}
