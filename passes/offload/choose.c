// Chooses when each buffer is away.
//
// There are two kinds of absence. A cut sends a buffer away between two visits of a track. Entering
// a visit sends it away during a loop, a branch or the whole program, whose bodies then fetch it
// each time that they run. Absences are ranked by how much of the load above the line they remove
// for each byte that they move, and one is taken if some of that is still there at its turn.

#include "passes/offload/offload.h"
#include "support/sizes.h"

typedef struct Absence {
  Stay *stay;
  int visit;
  bool enters;
  double worth;
  int number; // Breaks ties.
} Absence;

typedef struct Chooser {
  Load *load;
  int64_t line;
  double *excess; // For each moment: the sum, over those before it, of the load above the line.
} Chooser;

static Slot stay_span(const Stay *stay) {
  return (Slot){.first = visit_slot(stay, 0).first,
                .last = visit_slot(stay, stay->visits.count - 1).last};
}

static Slot gap_before(const Stay *stay, int visit) {
  return (Slot){.first = visit_slot(stay, visit - 1).last + 1,
                .last = visit_slot(stay, visit).first - 1};
}

static void add_over(Load *load, Slot span, int64_t bytes) {
  load_add(load, span.first, span.last, bytes);
}

static Load load_of_tenants(const Timeline *timeline, int64_t below_bytes) {
  Load load = load_new(timeline->context, timeline->moment_count);
  for (int id = 0; id < timeline->tenant_count; id++) {
    const Stay *stay = timeline->tenants[id].stay;
    if (stay && stay->piece.bytes < below_bytes) {
      add_over(&load, stay_span(stay), stay->piece.bytes);
    }
  }
  return load;
}

Load load_at_most(const Timeline *timeline) {
  return load_of_tenants(timeline, INT64_MAX);
}

// A direct visit holds the buffer for all of its bodies.
static bool is_reachable(const Stay *stay) {
  return !stay->outer ||
         (!stay->outer->visits.items[stay->outer_at].is_direct && is_reachable(stay->outer));
}

Load load_at_least(const Timeline *timeline) {
  Load load = load_of_tenants(timeline, timeline->least_bytes);
  FOR_EACH (stay, timeline->stays) {
    FOR_EACH (visit, stay->visits) {
      if (visit.is_direct && is_reachable(stay)) {
        add_over(&load, visit_slot(stay, visit_at), stay->piece.bytes);
      }
    }
  }
  return load;
}

// Taking absences

static void cut(Load *load, Stay *stay, int visit) {
  if (visit > 0 && visit < stay->visits.count && !stay->visits.items[visit].is_cut) {
    stay->visits.items[visit].is_cut = true;
    add_over(load, gap_before(stay, visit), -stay->piece.bytes);
  }
}

static void enter(Load *load, Stay *stay, int at) {
  if (!stay || stay->visits.items[at].is_entered) {
    return;
  }
  Visit *visit = &stay->visits.items[at];
  visit->is_entered = true;
  enter(load, stay->outer, stay->outer_at);
  cut(load, stay, at);
  cut(load, stay, at + 1);
  add_over(load, visit_slot(stay, at), -stay->piece.bytes);
  FOR_EACH (inner, visit->inner) {
    add_over(load, stay_span(inner), inner->piece.bytes);
  }
}

static bool is_over(const Chooser *chooser, int first, int last) {
  return load_peak(chooser->load, first, last) > chooser->line;
}

static bool entering_helps(const Chooser *chooser, const Stay *stay, int at) {
  Slot slot = visit_slot(stay, at);
  FOR_EACH (inner, stay->visits.items[at].inner) {
    if (inner->piece.bytes == stay->piece.bytes) {
      if (is_over(chooser, slot.first, stay_span(inner).first - 1)) {
        return true;
      }
      slot.first = stay_span(inner).last + 1;
    }
  }
  return is_over(chooser, slot.first, slot.last);
}

static void take_if_it_helps(const Chooser *chooser, Absence absence) {
  Stay *stay = absence.stay;
  if (absence.enters) {
    if (entering_helps(chooser, stay, absence.visit)) {
      enter(chooser->load, stay, absence.visit);
    }
    return;
  }
  Slot gap = gap_before(stay, absence.visit);
  if (is_over(chooser, gap.first, gap.last)) {
    enter(chooser->load, stay->outer, stay->outer_at);
    cut(chooser->load, stay, absence.visit);
  }
}

// Ranking them

static double relief(const Chooser *chooser, const Stay *stay, Slot span) {
  return (double)stay->piece.bytes * (chooser->excess[span.last + 1] - chooser->excess[span.first]);
}

// The bytes that one more window of the stay moves in a call.
static double window_traffic(const Stay *stay) {
  return (double)stay->piece.bytes * stay->track->runs * (1 + stay->is_written);
}

// What it takes to get a buffer as far as this stay.
static double entry_traffic(const Stay *stay) {
  return stay->outer ? window_traffic(stay) + entry_traffic(stay->outer) : 0;
}

static double cut_worth(const Chooser *chooser, const Stay *stay, int at) {
  return relief(chooser, stay, gap_before(stay, at)) /
         (1 + window_traffic(stay) + entry_traffic(stay));
}

static double entering_worth(const Chooser *chooser, const Stay *stay, int at) {
  double gain = relief(chooser, stay, visit_slot(stay, at));
  double traffic = 1 + entry_traffic(stay);
  FOR_EACH (inner, stay->visits.items[at].inner) {
    gain -= relief(chooser, inner, stay_span(inner));
    traffic += window_traffic(inner);
  }
  return gain / traffic;
}

static int worthiest_first(const void *first, const void *second) {
  const Absence *a = first;
  const Absence *b = second;
  return a->worth != b->worth ? (a->worth < b->worth ? 1 : -1) : a->number - b->number;
}

void choose_absences(const Timeline *timeline, Load *load, int64_t line) {
  Context *context = timeline->context;
  Chooser chooser = {load, line, NEW_ARRAY(context, double, load->count + 1)};
  for (int moment = 0; moment < load->count; moment++) {
    chooser.excess[moment + 1] =
        chooser.excess[moment] + (double)size_max(load_peak(load, moment, moment) - line, 0);
  }
  Vector(Absence) absences = {0};
  FOR_EACH (stay, timeline->stays) {
    for (int at = 0; at < stay->visits.count && is_reachable(stay); at++) {
      if (at > 0 && gap_before(stay, at).first <= gap_before(stay, at).last) {
        PUSH(context, absences,
             (Absence){stay, at, false, cut_worth(&chooser, stay, at), absences.count});
      }
      if (!stay->visits.items[at].is_direct) {
        PUSH(context, absences,
             (Absence){stay, at, true, entering_worth(&chooser, stay, at), absences.count});
      }
    }
  }
  SORT(absences, worthiest_first);
  FOR_EACH (absence, absences) {
    take_if_it_helps(&chooser, absence);
  }
}
