// Chooses what to recompute by simulating a block's run with a limit on memory. It works like a
// register allocator whose spills are replaced by recomputation.
//
// When a result does not fit, a resident value is evicted: the one that is cheapest to recompute,
// for its bytes and for the time until its next use. A reader that misses a value has it computed
// again, with whatever else is missing on the way, and those stay for their own later readers. The
// eviction cost includes the evicted values before and after it in the graph, so what is kept ends
// up evenly spaced along a chain, like checkpoints.
//
// What is cheap when it is evicted may turn out costly, once its own inputs have gone too. So the
// block is simulated several times, each value carries a penalty for what its eviction cost in the
// end, and the best run is kept.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/recompute/recompute.h"
#include "support/sizes.h"

enum {
  SLIGHT_SHARE = 4096,   // A value below 1/4096 of the peak is not worth a kernel.
  SHORTEST_IDLE = 3,     // A value that is needed within so many events is not evicted.
  MOST_RECOMPUTED = 256, // The events that one eviction may cause to run again.
  MOST_GROWTH = 3,       // Times the block's events. This and the last keep the pass near-linear.
  SIMULATIONS = 8,
};

typedef struct Simulation {
  Timeline *timeline;
  EvictionPolicy policy;
  int now;
  StoredValues resident;
  int64_t weight;
  int64_t limit;
  int64_t peak; // With the large values streamed and nothing evicted.
  int64_t highest;
  int recomputed;
  double seconds; // Of the recomputed events.
  Events chain;   // The result of the last `find_chain`.
  int mark;
  bool has_more;
} Simulation;

static bool has_uses_left(const StoredValue *stored) {
  return stored->state.next < stored->uses.count;
}

static bool will_be_there(const StoredValue *stored, int time) {
  return stored_is_kept(stored) ||
         (stored->state.is_resident && stored->uses.count && LAST(stored->uses) >= time);
}

// Lists the event, and those that would have to run again at this time to give it its inputs.
// Returns their seconds, or infinity as soon as that is more than `most`.
static double find_chain(Simulation *simulation, Event *event, int time, double most) {
  double seconds = 0;
  simulation->chain.count = 0;
  event->mark = ++simulation->mark;
  PUSH(simulation->timeline->context, simulation->chain, event);
  for (int i = 0; i < simulation->chain.count; i++) {
    const Event *link = simulation->chain.items[i];
    seconds += event_seconds(simulation->timeline, link);
    if (seconds > most || (i > MOST_RECOMPUTED && isfinite(most))) {
      return INFINITY;
    }
    FOR_EACH (read, link->reads) {
      if (!will_be_there(read, time) && read->producer->mark != simulation->mark) {
        read->producer->mark = simulation->mark;
        PUSH(simulation->timeline->context, simulation->chain, read->producer);
      }
    }
  }
  return seconds;
}

static double cost_to_recompute(Simulation *simulation, const StoredValue *stored, double most) {
  return find_chain(simulation, stored->producer, stored->uses.items[stored->state.next], most);
}

// The most time that the policy would pay for the value's bytes.
static double seconds_worth(const Simulation *simulation, const StoredValue *stored, int64_t peak) {
  return simulation->policy.price * simulation->timeline->seconds * (double)stored->bytes /
         (double)peak;
}

static void release(Simulation *simulation, StoredValue *stored) {
  if (stored->state.is_resident) {
    stored->state.is_resident = false;
    simulation->weight -= stored_weight(stored);
  }
}

static void evict(Simulation *simulation, StoredValue *stored) {
  int time = stored->uses.items[stored->state.next];
  double seconds =
      stored->state.dependent_seconds + cost_to_recompute(simulation, stored, INFINITY);
  FOR_EACH (link, simulation->chain) {
    // A value that was evicted in its own right has been charged already.
    const StoredValue *made = link->results.items[0];
    if (link == stored->producer || !has_uses_left(made) || made->state.is_resident) {
      stored->state.recompute_seconds += event_seconds(simulation->timeline, link);
    }
    FOR_EACH (read, link->reads) {
      read->state.dependent_seconds = will_be_there(read, time)
                                          ? fmax(read->state.dependent_seconds, seconds)
                                          : read->state.dependent_seconds;
    }
  }
  release(simulation, stored);
}

static StoredValue *choose_victim(Simulation *simulation) {
  StoredValue *victim = NULL;
  double best = INFINITY;
  int count = 0;
  FOR_EACH (stored, simulation->resident) {
    if (!stored->state.is_resident) {
      stored->state.is_listed = false;
      continue;
    }
    simulation->resident.items[count++] = stored;
    if (stored->state.pins > 0 || stored_weight(stored) <= simulation->peak / SLIGHT_SHARE ||
        stored->uses.items[stored->state.next] - simulation->now < SHORTEST_IDLE) {
      continue;
    }
    double gain =
        (double)stored->bytes * (stored->uses.items[stored->state.next] - simulation->now);
    double known = stored->state.dependent_seconds + stored->penalty;
    double most =
        fmin(seconds_worth(simulation, stored, simulation->peak) + stored->penalty, best * gain);
    double seconds = known + cost_to_recompute(simulation, stored, most - known);
    if (seconds < most) {
      victim = stored;
      best = seconds / gain;
    }
  }
  simulation->resident.count = count;
  return victim;
}

// If nothing can be evicted the limit rises, since the peak is then higher anyway.
static void make_room(Simulation *simulation) {
  while (simulation->weight > simulation->limit) {
    bool may_grow = simulation->recomputed < MOST_GROWTH * simulation->timeline->events.count;
    StoredValue *victim = may_grow ? choose_victim(simulation) : NULL;
    if (victim) {
      evict(simulation, victim);
    } else {
      simulation->limit = simulation->weight;
    }
  }
  simulation->highest = size_max(simulation->highest, simulation->weight);
}

static void unpin(Simulation *simulation, StoredValue *stored) {
  if (--stored->state.pins == 0 && !has_uses_left(stored)) {
    release(simulation, stored);
  }
}

static void run(Simulation *simulation, const Event *event) {
  FOR_EACH (stored, event->results) {
    simulation->weight =
        size_add(simulation->weight, stored->state.is_resident ? 0 : stored_weight(stored));
    if (!stored->state.is_listed) {
      PUSH(simulation->timeline->context, simulation->resident, stored);
    }
    stored->state.is_resident = stored->state.is_listed = true;
    stored->state.dependent_seconds = 0;
    stored->state.pins++;
  }
  make_room(simulation);
  FOR_EACH (stored, event->reads) {
    stored->state.next += event->time == simulation->now;
    stored->state.dependent_seconds =
        event->time == simulation->now ? stored->state.dependent_seconds : 0;
    unpin(simulation, stored);
  }
  FOR_EACH (stored, event->results) {
    unpin(simulation, stored);
  }
}

static int compare_times(const void *first, const void *second) {
  return (*(Event *const *)first)->time - (*(Event *const *)second)->time;
}

// Charges each recomputed value with the recomputations that led to it, which keeping it would have
// spared.
static void note_penalties(Simulation *simulation, const Event *event) {
  FOR_EACH (link, event->recomputed) {
    double before = 0;
    FOR_EACH (read, link->reads) {
      before = will_be_there(read, simulation->now) ? before
                                                    : fmax(before, read->producer->path_seconds);
    }
    double seconds = event_seconds(simulation->timeline, link);
    link->path_seconds = before + seconds;
    simulation->seconds += seconds;
    FOR_EACH (stored, link->results) {
      stored->state.penalty += before;
    }
  }
}

static void run_with_missing_inputs(Simulation *simulation, Event *event) {
  find_chain(simulation, event, simulation->now, INFINITY);
  event->recomputed.count = 0;
  FOR_EACH (link, simulation->chain) {
    if (link != event) {
      PUSH(simulation->timeline->context, event->recomputed, link);
    }
    FOR_EACH (read, link->reads) {
      read->state.pins++;
    }
  }
  SORT(event->recomputed, compare_times);
  simulation->recomputed += event->recomputed.count;
  note_penalties(simulation, event);
  FOR_EACH (link, event->recomputed) {
    run(simulation, link);
  }
  run(simulation, event);
}

// Splits the live range of a large value by evicting it. That is free, under any policy, if
// computing it again takes no longer than writing it to memory and reading it back.
static void consider_split(Simulation *simulation, StoredValue *large) {
  const Timeline *timeline = simulation->timeline;
  if (!large->state.is_resident) {
    return;
  }
  double free = seconds_to_move(timeline->storage->target, 2 * (double)large->bytes, large->bytes);
  int64_t peak = size_min(timeline->peak_bytes, size_add(simulation->peak, 2 * large->bytes));
  if (isfinite(
          cost_to_recompute(simulation, large, free + seconds_worth(simulation, large, peak)))) {
    evict(simulation, large);
    return;
  }
  simulation->weight = size_add(simulation->weight, large->is_streamed ? large->bytes : 0);
  large->is_streamed = false;
  simulation->has_more = true;
}

// Whether some value lies unused for long enough to be evicted.
static bool has_idle_value(const Simulation *simulation) {
  FOR_EACH (stored, simulation->timeline->values) {
    int last = stored->producer->time;
    FOR_EACH (use, stored->uses) {
      if (use - last > SHORTEST_IDLE && stored_weight(stored) > simulation->peak / SLIGHT_SHARE) {
        return true;
      }
      last = use;
    }
  }
  return false;
}

static void simulate(Simulation *simulation, int64_t limit) {
  Timeline *timeline = simulation->timeline;
  simulation->resident.count = simulation->recomputed = 0;
  simulation->weight = simulation->highest = 0;
  simulation->seconds = 0;
  simulation->limit = limit;
  FOR_EACH (stored, timeline->values) {
    stored->state = (SimulatedState){0};
  }
  FOR_EACH (event, timeline->events) {
    simulation->now = event->time;
    run_with_missing_inputs(simulation, event);
    FOR_EACH (large, event->splits) {
      consider_split(simulation, large);
    }
  }
}

// Lower is better: the share of time that a simulation adds, plus the price of the share of the
// peak that remains.
static double score(const Simulation *simulation, int64_t aim) {
  return simulation->seconds / simulation->timeline->seconds +
         simulation->policy.price * (double)size_max(simulation->highest, aim) /
             (double)simulation->peak;
}

// Leaves the best simulation's choices in the timeline. A limit that is missed is raised for the
// next run.
static void simulate_best(Simulation *simulation, int64_t aim) {
  StoredValues values = simulation->timeline->values;
  double *best_penalties = NEW_ARRAY(simulation->timeline->context, double, values.count);
  double best = INFINITY;
  int64_t best_limit = aim;
  int64_t limit = aim;
  for (int round = 0; round < SIMULATIONS; round++) {
    simulate(simulation, limit);
    if (simulation->recomputed == 0 && round == 0) {
      return;
    }
    bool is_best = score(simulation, aim) < best;
    best = fmin(best, score(simulation, aim));
    best_limit = is_best ? limit : best_limit;
    FOR_EACH (stored, values) {
      best_penalties[stored_at] = is_best ? stored->penalty : best_penalties[stored_at];
      stored->penalty += stored->state.penalty / 2;
    }
    limit += size_min(size_max(simulation->highest - limit, 0), limit / 8);
  }
  FOR_EACH (stored, values) {
    stored->penalty = best_penalties[stored_at];
  }
  simulate(simulation, best_limit);
}

bool timeline_simulate(Timeline *timeline, EvictionPolicy policy) {
  Simulation simulation = {.timeline = timeline, .policy = policy, .peak = timeline_peak(timeline)};
  int64_t aim = (int64_t)(policy.share * (double)simulation.peak);
  if (policy.share < 1 && simulation.peak > 0) {
    simulate_best(&simulation, aim);
  } else {
    simulate(&simulation, INT64_MAX);
  }
  // Where the aim is missed by far, a higher level finds nothing new.
  return simulation.has_more || (simulation.highest / 2 < aim && has_idle_value(&simulation));
}
