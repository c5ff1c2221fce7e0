// Fit: raises the dials, one move at a time, until the plan is within the budget.
//
// It is a greedy search. Each step takes the move that saves the most bytes for the time that it is
// estimated to cost, judged on finished plans, and so never one that raises the total. The budget
// decides only where the sequence of steps stops, never what is in it. So the smallest plan of the
// sequence is a budget that compiles, and so is any larger one.
//
// A trial costs a whole plan, so the search is lazy. Each dial is expected to gain what it did last
// time, and only the most promising is tried; it is taken if it still leads. A dial that gains
// nothing backs off: it sits out 2, then 5, then 11 steps. But before a costly move, and when no
// dial gains, those that sat out are tried, and after that all go a level further.
//
// A move is usually the next level of a dial. There are three other kinds:
// - `tiles` rises at the call sites that make the peak (peak.c), and everywhere only when none of
//   them is left to try.
// - A dial with fine levels that keeps winning doubles its stride.
// - A dial that was passed over, and that later moves have left without effect, is raised all the
//   way on the plan where it last gained. That undoes those moves.
#include "passes/fit/fit.h"

#include <math.h>

#include "support/sizes.h"
#include "support/text.h"

enum {
  CROWDING_SHARE = 10,   // Bytes of crowding count for this fraction of bytes of the total.
  LIVE_TOGETHER = 4,     // About so many tiles of a chain of values are.
  COSTLY_SHARE = 16,     // A move that adds less than this fraction of the time is never costly.
  STEEPEST_RISE = 32,    // A move that multiplies the time by more has to halve the total.
  LAST_RESORT_SHARE = 7, // Of the total, which a last resort has to save, whatever its time.
  DOUBLING_SHARE = 100,  // Each doubling of the time must save at least this fraction of the total.
};

typedef enum CandidateKind { NEXT_LEVEL, AT_THE_PEAK, LONG_STRIDE, BACKTRACK } CandidateKind;

// A move of one dial, and its trial.
typedef struct Candidate {
  CandidateKind kind;
  Dial dial;
  int from_level;  // The highest below its own that has been tried.
  PeakSites sites; // For AT_THE_PEAK.
  TrialPlan trial;
} Candidate;

// What the search knows of one dial.
typedef struct DialState {
  int level;         // The next to try.
  double promise;    // The gain of its last trial, or the best case if it is due for a new one.
  int back_off;      // The number of steps that it sits out after a trial without gain,
  int next_step;     // and so the step at which it is due again.
  int wins;          // The steps in a row that it has won.
  bool is_spent;     // No higher level can gain.
  bool was_hopeless; // Its last trial without gain suggested that. It takes two to be sure.
  bool is_fresh;     // Its last trial was made on the current plan.
  Candidate last;
  const Levels *passed_over; // Its last trial that gained, if that was not taken.
} DialState;

typedef struct FitSearch {
  Context *context;
  Trials trials;
  Stops stops;
  SiteHistory history;
  TrialPlan current;
  Candidate smallest; // Of all that were tried, and were worthwhile.
  DialState dials[DIAL_COUNT];
  int step;
  int trial_count;
  bool has_looked_further; // In this step.
} FitSearch;

// Judging a move

// Whether a plan would be worth its time to anyone. Without this the sequence would end in plans
// that are hundreds of times slower for the last kilobytes. Offloading is slow by nature, and was
// asked for, so it only has to save what a last resort must.
static bool is_worthwhile(const MemoryPlan *before, const MemoryPlan *after) {
  double saved = 1 - (double)after->total_bytes / (double)before->total_bytes;
  double enough = after->offloaded_bytes > before->offloaded_bytes ? 1.0 / LAST_RESORT_SHARE : 0.5;
  double most = saved < enough ? fmin(exp2(DOUBLING_SHARE * saved), STEEPEST_RISE) : INFINITY;
  return after->seconds <= before->seconds * fmax(most, 1 + 1.0 / COSTLY_SHARE);
}

// The share of the working memory that is saved, over the share of time that is added, or 0 if the
// plan is no better. Where two peaks are equally high, lowering one leaves the total as it is, so a
// less crowded arena counts for something too.
static double gain(const MemoryPlan *before, const MemoryPlan *after) {
  double saved = (double)(before->total_bytes - after->total_bytes);
  if (saved >= 0) {
    saved += fmax(before->rms_arena_bytes - after->rms_arena_bytes, 0) / CROWDING_SHARE;
  }
  saved /= fmax((double)working_bytes(before), 1);
  double cost = before->seconds > 0 ? after->seconds / before->seconds - 1 : 0;
  bool is_better = saved > 1.0 / NEGLIGIBLE && is_worthwhile(before, after);
  return is_better ? saved / fmax(cost, 1.0 / NEGLIGIBLE) : 0;
}

// Whether the share of time that it adds is over twice the share of the total that it saves.
static bool is_costly(const MemoryPlan *before, const MemoryPlan *after) {
  double saved = 1 - (double)after->total_bytes / (double)before->total_bytes;
  return after->seconds > before->seconds * (1 + fmax(2 * saved, 1.0 / COSTLY_SHARE));
}

// Whether the trial could beat the current plan, if its tiles were smaller still.
static bool may_gain_by_tiles(const MemoryPlan *current, const TrialPlan *trial) {
  MemoryPlan least = trial->plan;
  least.total_bytes -= trial->transient_bytes;
  return least.total_bytes < current->total_bytes - working_bytes(current) / NEGLIGIBLE &&
         is_worthwhile(current, &least);
}

// What a dial that is due for a trial might gain, if its move cost nothing. Tiles can save only
// what is short-lived, and boxes, whose trials are slow, are for a value that is much of the peak.
static double best_case(const TrialPlan *current, Dial dial) {
  int64_t at_sites = current->peak.count > 0 ? current->peak.items[0].bytes : INT64_MAX;
  int64_t tiled = size_min(current->transient_bytes, size_multiply(at_sites, LIVE_TOGETHER));
  int64_t bytes = dial == DIAL_TILES ? tiled : current->largest_bytes;
  double share = (double)(bytes + 1) / (double)(working_bytes(&current->plan) + 1);
  return dial == DIAL_TILES || dial == DIAL_BOXES ? share * NEGLIGIBLE : INFINITY;
}

// Proposing a move

static PeakSites next_sites(const FitSearch *search, Dial dial) {
  const TrialPlan *current = &search->current;
  return dial == DIAL_TILES ? sites_to_shrink(&search->history, &current->levels, current->peak,
                                              working_bytes(&current->plan) / NEGLIGIBLE)
                            : (PeakSites){0};
}

static bool has_level_left(const FitSearch *search, Dial dial) {
  return !search->dials[dial].is_spent && search->dials[dial].level <= all_dials[dial].last_level;
}

static bool can_move(const FitSearch *search, Dial dial) {
  return has_level_left(search, dial) || search->dials[dial].passed_over ||
         next_sites(search, dial).count > 0;
}

// The level to try after so many wins in a row, where `level` is the next.
static int level_after_wins(Dial dial, int level, int wins) {
  int stride = all_dials[dial].has_fine_levels && wins > 1 ? 1 << (wins - 1) : 1;
  return (int)size_min(level + stride - 1, all_dials[dial].last_level);
}

// The dial's next move, with just the levels of its trial.
static Candidate propose(const FitSearch *search, Dial dial) {
  const DialState *state = &search->dials[dial];
  Candidate candidate = {NEXT_LEVEL, dial, state->level - 1, next_sites(search, dial),
                         (TrialPlan){.levels = search->current.levels}};
  Levels *levels = &candidate.trial.levels;
  if (candidate.sites.count > 0) {
    candidate.kind = AT_THE_PEAK;
    *levels = levels_with_sites_raised(&search->history, *levels, candidate.sites);
  } else if (has_level_left(search, dial)) {
    levels->of[dial] = level_after_wins(dial, state->level, state->wins);
    candidate.kind = levels->of[dial] > state->level ? LONG_STRIDE : NEXT_LEVEL;
  } else if (state->passed_over) {
    candidate.kind = BACKTRACK;
    *levels = *state->passed_over;
    candidate.from_level = levels->of[dial];
    levels->of[dial] = all_dials[dial].last_level;
  }
  return candidate;
}

// The candidate's levels, and then those that are likely to be tried after it.
static LevelsList with_guesses(const FitSearch *search, const Candidate *candidate) {
  Dial dial = candidate->dial;
  LevelsList list = {0};
  Levels levels = candidate->trial.levels;
  PUSH(search->context, list, levels);
  for (Dial other = 0; other < DIAL_COUNT; other++) {
    if (other != dial && isinf(search->dials[other].promise) && can_move(search, other)) {
      PUSH(search->context, list, propose(search, other).trial.levels);
    }
  }
  int wins = search->dials[dial].wins;
  while (candidate->kind != AT_THE_PEAK && levels.of[dial] < all_dials[dial].last_level) {
    levels.of[dial] = level_after_wins(dial, levels.of[dial] + 1, ++wins);
    PUSH(search->context, list, levels);
  }
  return list;
}

// Trying a move

static void show_progress(const FitSearch *search) {
  Context *context = search->context;
  int64_t budget = search->stops.options->budget_bytes;
  Text text = text_new(context);
  text_format(&text, "planning: %s at trial %d",
              string_of_bytes(context, search->current.plan.total_bytes), search->trial_count);
  if (budget > 0) {
    text_format(&text, ", for a budget of %s", string_of_bytes(context, budget));
  }
  context_progress(context, text_string(&text));
}

static void note_no_gain(FitSearch *search, const Candidate *candidate) {
  DialState *state = &search->dials[candidate->dial];
  state->back_off = (int)size_max(2 * state->back_off + 1, 2);
  state->next_step = search->step + 1 + state->back_off;
  history_add(&search->history, candidate->sites, candidate->sites);
  if (candidate->kind == NEXT_LEVEL) {
    bool is_hopeless = candidate->dial == DIAL_TILES &&
                       !may_gain_by_tiles(&search->current.plan, &candidate->trial);
    state->is_spent =
        candidate->trial.is_spent[candidate->dial] || (is_hopeless && state->was_hopeless);
    state->was_hopeless = is_hopeless;
  }
}

static void try_dial(FitSearch *search, Dial dial) {
  search->trial_count++;
  show_progress(search);
  DialState *state = &search->dials[dial];
  Candidate candidate = propose(search, dial);
  candidate.trial = trials_get(&search->trials, with_guesses(search, &candidate));
  const MemoryPlan *plan = &candidate.trial.plan;
  if (plan->total_bytes < search->smallest.trial.plan.total_bytes &&
      is_worthwhile(&search->current.plan, plan)) {
    search->smallest = candidate;
  }
  double value = gain(&search->current.plan, plan);
  if (candidate.kind == LONG_STRIDE && value < state->promise / 2) {
    state->wins = 0; // It has overshot, and goes on level by level.
    return;
  }
  state->last = candidate;
  state->is_fresh = true;
  state->promise = value;
  if (value > 0) {
    state->back_off = 0;
  } else {
    note_no_gain(search, &candidate);
  }
  if (candidate.kind == BACKTRACK) {
    state->passed_over = NULL;
  }
}

// Taking a move

static void add_stop(FitSearch *search, const Candidate *candidate) {
  bool is_local = candidate->kind == AT_THE_PEAK;
  if (!is_local) {
    stops_add_before(&search->stops, &candidate->trial, candidate->dial, candidate->from_level);
  }
  stops_add(&search->stops, &candidate->trial,
            is_local ? "smaller tiles at the peak" : all_dials[candidate->dial].move);
}

// A trial that is passed over, since it saves less, still serves a budget that needs no more, if it
// is quicker. This gives the quickest such that is smaller than the last stop, or null.
static const Candidate *stop_on_the_way(const FitSearch *search, const MemoryPlan *goal) {
  const Candidate *best = NULL;
  for (const DialState *state = search->dials; state < search->dials + DIAL_COUNT; state++) {
    const MemoryPlan *plan = &state->last.trial.plan;
    if (state->is_fresh && state->promise > 0 && plan->total_bytes > goal->total_bytes &&
        plan->total_bytes < stops_least_bytes(&search->stops) &&
        plan->seconds < (best ? best->trial.plan.seconds : goal->seconds)) {
      best = &state->last;
    }
  }
  return best;
}

static void start_from(FitSearch *search, const TrialPlan *trial) {
  search->current = *trial;
  search->history.by_site = (Map){0};
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    search->dials[dial] = (DialState){trial->levels.of[dial] + 1, best_case(trial, dial),
                                      .is_spent = trial->is_spent[dial]};
  }
}

static void update_dial(FitSearch *search, Dial dial, const Candidate *taken) {
  DialState *state = &search->dials[dial];
  state->wins = dial == taken->dial ? state->wins + 1 : 0;
  if (dial == taken->dial) {
    state->level = taken->kind == AT_THE_PEAK ? state->level : taken->trial.levels.of[dial] + 1;
    state->passed_over = NULL;
  } else if (state->is_fresh && state->promise > 0 && dial != DIAL_TILES) {
    state->passed_over = COPY_ARRAY(search->context, Levels, &state->last.trial.levels, 1);
  }
  if (state->promise == 0 && state->next_step <= search->step) {
    state->promise = best_case(&search->current, dial);
  }
  state->is_fresh = false;
}

static void take(FitSearch *search, Candidate taken) {
  const Candidate *between = NULL;
  while (!stops_meet_budget(&search->stops) &&
         (between = stop_on_the_way(search, &taken.trial.plan))) {
    add_stop(search, between);
  }
  add_stop(search, &taken);
  search->step++;
  search->has_looked_further = false;
  if (taken.kind == BACKTRACK) {
    start_from(search, &taken.trial);
    return;
  }
  search->current = taken.trial;
  history_add(&search->history, taken.sites, taken.trial.peak);
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    update_dial(search, dial, &taken);
  }
}

// The search

// Makes each dial due that has not been tried on the current plan, or that has gained nothing and
// has a move of another kind. Returns whether there is any.
static bool wake_untried(FitSearch *search) {
  bool has_any = false;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    DialState *state = &search->dials[dial];
    bool has_other = state->last.kind == AT_THE_PEAK || !has_level_left(search, dial);
    if (can_move(search, dial) && (!state->is_fresh || (state->promise == 0 && has_other))) {
      state->promise = INFINITY;
      state->is_fresh = false;
      has_any = true;
    }
  }
  return has_any;
}

// Moves each dial that has gained nothing on to its next level. Returns whether any has one.
static bool look_further(FitSearch *search) {
  for (DialState *state = search->dials; state < search->dials + DIAL_COUNT; state++) {
    if (state->is_fresh && state->promise == 0) {
      state->level++;
      state->is_fresh = false;
    }
  }
  search->has_looked_further = true;
  return wake_untried(search);
}

// Gives DIAL_COUNT if none promises anything.
static Dial most_promising(const FitSearch *search) {
  Dial best = DIAL_COUNT;
  double most = 0;
  for (Dial dial = 0; dial < DIAL_COUNT; dial++) {
    const DialState *state = &search->dials[dial];
    if (state->promise > most && (state->is_fresh || can_move(search, dial))) {
      best = dial;
      most = state->promise;
    }
  }
  return best;
}

// Makes one trial or takes one move. Returns false if there is nothing left to try.
static bool advance(FitSearch *search) {
  Dial dial = most_promising(search);
  if (dial == DIAL_COUNT) {
    return wake_untried(search) || look_further(search);
  }
  const DialState *state = &search->dials[dial];
  if (!state->is_fresh) {
    try_dial(search, dial);
  } else if (!is_costly(&search->current.plan, &state->last.trial.plan) ||
             !(wake_untried(search) || (!search->has_looked_further && look_further(search)))) {
    take(search, state->last);
  }
  return true;
}

// Boxes may gain only in small tiles, small tiles only with boxes, and an earlier move may stand in
// the way of both. So when single moves have run out, these two dials go to their ends at once,
// from these levels. Returns whether that has gained.
static bool take_last_resort(FitSearch *search, Levels from) {
  Candidate candidate = {NEXT_LEVEL, DIAL_TILES, .trial = {.levels = from}};
  Levels *levels = &candidate.trial.levels;
  candidate.from_level = levels->of[DIAL_TILES];
  levels->of[DIAL_TILES] = all_dials[DIAL_TILES].last_level;
  levels->of[DIAL_BOXES] = all_dials[DIAL_BOXES].last_level;
  levels->local = (LocalLevels){0};
  candidate.trial = trials_get(&search->trials, (LevelsList){levels, 1, 1});
  int64_t smallest = search->smallest.trial.plan.total_bytes;
  if (candidate.trial.plan.total_bytes > smallest - smallest / LAST_RESORT_SHARE) {
    return false;
  }
  if (smallest < stops_least_bytes(&search->stops)) {
    add_stop(search, &search->smallest);
  }
  search->smallest = candidate;
  add_stop(search, &candidate);
  start_from(search, &candidate.trial);
  return true;
}

// From the current plan, from the first, and with each dial at its end that divides values too.
static bool try_last_resorts(FitSearch *search, Levels first) {
  static const Dial dividing[] = {DIAL_SEGMENTS, DIAL_REGIONS};
  bool has_gained =
      take_last_resort(search, search->current.levels) || take_last_resort(search, first);
  for (int i = 0; i < COUNT_OF(dividing) && !has_gained; i++) {
    Levels levels = search->current.levels;
    levels.of[dividing[i]] = all_dials[dividing[i]].last_level;
    has_gained = take_last_resort(search, levels);
  }
  return has_gained;
}

Compilation fit(PlanMaker maker, FitSteps *steps) {
  Context *context = maker.start->module->context;
  const PipelineOptions *options = maker.start->options;
  size_t arena_bytes = context->bytes;
  Compilation first = maker.run(maker.start, options->levels);
  FitSearch search = {.context = context,
                      .trials = {maker, .plan_bytes = (int64_t)(context->bytes - arena_bytes)},
                      .stops = {.context = context, .options = options, .trials = &search.trials},
                      .history = {.context = context},
                      .smallest = {.trial = trial_of(&first)}};
  start_from(&search, &search.smallest.trial);
  stops_add(&search.stops, &search.current, NULL);
  while (!stops_meet_budget(&search.stops) &&
         (advance(&search) || try_last_resorts(&search, options->levels))) {
  }
  if (search.smallest.trial.plan.total_bytes < stops_least_bytes(&search.stops)) {
    add_stop(&search, &search.smallest);
  }
  *steps = search.stops.steps;
  return steps->count == 1 ? first : maker.run(maker.start, search.stops.last_levels);
}
