// Chooses when each buffer is offloaded.
//
// A buffer can be evicted before a use, which means from the previous use in the same list of
// steps. Or it can be evicted during a use that is a loop, a branch or the whole program, whose
// bodies then fetch it each time that they run. Evictions are ranked by how much of the footprint
// above the limit they remove for each byte that they move, and one is taken if some of that excess
// is still there at its turn.

#include "passes/offload/offload.h"
#include "support/sizes.h"

typedef struct Eviction {
  LiveRange *range;
  int use;
  bool is_during;
  double worth;
  int number; // Breaks ties.
} Eviction;

typedef struct EvictionChooser {
  FootprintTree *footprint;
  int64_t limit;
  double *excess; // Prefix sums, over the moments, of the footprint above the limit.
} EvictionChooser;

static StepSlot range_span(const LiveRange *range) {
  return (StepSlot){.first = use_slot(range, 0).first,
                    .last = use_slot(range, range->uses.count - 1).last};
}

static StepSlot gap_before(const LiveRange *range, int use) {
  return (StepSlot){.first = use_slot(range, use - 1).last + 1,
                    .last = use_slot(range, use).first - 1};
}

static void add_over(FootprintTree *footprint, StepSlot span, int64_t bytes) {
  footprint_add(footprint, span.first, span.last, bytes);
}

static FootprintTree footprint_of_buffers(const UseTimeline *timeline, int64_t below_bytes) {
  FootprintTree footprint = footprint_new(timeline->context, timeline->moment_count);
  for (int id = 0; id < timeline->buffer_count; id++) {
    const LiveRange *range = timeline->buffers[id].range;
    if (range && range->slice.bytes < below_bytes) {
      add_over(&footprint, range_span(range), range->slice.bytes);
    }
  }
  return footprint;
}

FootprintTree footprint_at_most(const UseTimeline *timeline) {
  return footprint_of_buffers(timeline, INT64_MAX);
}

// Whether copies can serve this range. They cannot inside a direct use, which holds the buffer for
// all of its bodies.
static bool is_reachable(const LiveRange *range) {
  return !range->outer ||
         (!range->outer->uses.items[range->outer_at].is_direct && is_reachable(range->outer));
}

FootprintTree footprint_at_least(const UseTimeline *timeline) {
  FootprintTree footprint = footprint_of_buffers(timeline, timeline->least_bytes);
  FOR_EACH (range, timeline->ranges) {
    FOR_EACH (use, range->uses) {
      if (use.is_direct && is_reachable(range)) {
        add_over(&footprint, use_slot(range, use_at), range->slice.bytes);
      }
    }
  }
  return footprint;
}

// Taking evictions

static void evict_before(FootprintTree *footprint, LiveRange *range, int use) {
  if (use > 0 && use < range->uses.count && !range->uses.items[use].is_evicted_before) {
    range->uses.items[use].is_evicted_before = range->is_evicted = true;
    add_over(footprint, gap_before(range, use), -range->slice.bytes);
  }
}

static void evict_during(FootprintTree *footprint, LiveRange *range, int at) {
  if (!range || range->uses.items[at].is_evicted_during) {
    return;
  }
  SlotUse *use = &range->uses.items[at];
  use->is_evicted_during = range->is_evicted = true;
  evict_during(footprint, range->outer, range->outer_at);
  evict_before(footprint, range, at);
  evict_before(footprint, range, at + 1);
  add_over(footprint, use_slot(range, at), -range->slice.bytes);
  FOR_EACH (inner, use->inner) {
    add_over(footprint, range_span(inner), inner->slice.bytes);
  }
}

static bool is_over(const EvictionChooser *chooser, int first, int last) {
  return footprint_peak(chooser->footprint, first, last) > chooser->limit;
}

static bool helps_during(const EvictionChooser *chooser, const LiveRange *range, int at) {
  StepSlot slot = use_slot(range, at);
  FOR_EACH (inner, range->uses.items[at].inner) {
    if (inner->slice.bytes == range->slice.bytes) {
      if (is_over(chooser, slot.first, range_span(inner).first - 1)) {
        return true;
      }
      slot.first = range_span(inner).last + 1;
    }
  }
  return is_over(chooser, slot.first, slot.last);
}

static void take_if_it_helps(const EvictionChooser *chooser, Eviction eviction) {
  LiveRange *range = eviction.range;
  if (eviction.is_during) {
    if (helps_during(chooser, range, eviction.use)) {
      evict_during(chooser->footprint, range, eviction.use);
    }
    return;
  }
  StepSlot gap = gap_before(range, eviction.use);
  if (is_over(chooser, gap.first, gap.last)) {
    evict_during(chooser->footprint, range->outer, range->outer_at);
    evict_before(chooser->footprint, range, eviction.use);
  }
}

// Ranking them

static double relief(const EvictionChooser *chooser, const LiveRange *range, StepSlot span) {
  return (double)range->slice.bytes *
         (chooser->excess[span.last + 1] - chooser->excess[span.first]);
}

// The bytes that one more residency in the range moves in a call.
static double residency_traffic(const LiveRange *range) {
  return (double)range->slice.bytes * range->list->runs * (1 + range->is_written);
}

// The bytes that must move in a call for the buffer to be offloaded around this inner range.
static double entry_traffic(const LiveRange *range) {
  return range->outer ? residency_traffic(range) + entry_traffic(range->outer) : 0;
}

static double worth_before(const EvictionChooser *chooser, const LiveRange *range, int at) {
  return relief(chooser, range, gap_before(range, at)) /
         (1 + residency_traffic(range) + entry_traffic(range));
}

static double worth_during(const EvictionChooser *chooser, const LiveRange *range, int at) {
  double gain = relief(chooser, range, use_slot(range, at));
  double traffic = 1 + entry_traffic(range);
  FOR_EACH (inner, range->uses.items[at].inner) {
    gain -= relief(chooser, inner, range_span(inner));
    traffic += residency_traffic(inner);
  }
  return gain / traffic;
}

static int worthiest_first(const void *first, const void *second) {
  const Eviction *a = first;
  const Eviction *b = second;
  return a->worth != b->worth ? (a->worth < b->worth ? 1 : -1) : a->number - b->number;
}

void choose_evictions(const UseTimeline *timeline, FootprintTree *footprint, int64_t limit) {
  Context *context = timeline->context;
  EvictionChooser chooser = {footprint, limit, NEW_ARRAY(context, double, footprint->count + 1)};
  for (int moment = 0; moment < footprint->count; moment++) {
    chooser.excess[moment + 1] =
        chooser.excess[moment] +
        (double)size_max(footprint_peak(footprint, moment, moment) - limit, 0);
  }
  Vector(Eviction) evictions = {0};
  FOR_EACH (range, timeline->ranges) {
    for (int at = 0; at < range->uses.count && is_reachable(range); at++) {
      if (at > 0 && gap_before(range, at).first <= gap_before(range, at).last) {
        PUSH(context, evictions,
             (Eviction){range, at, false, worth_before(&chooser, range, at), evictions.count});
      }
      if (!range->uses.items[at].is_direct) {
        PUSH(context, evictions,
             (Eviction){range, at, true, worth_during(&chooser, range, at), evictions.count});
      }
    }
  }
  SORT(evictions, worthiest_first);
  FOR_EACH (eviction, evictions) {
    take_if_it_helps(&chooser, eviction);
  }
}
