// Packs by trying methods from the cheapest on, and stops at the first that meets the goal: best
// fit in order of time, then first fit from the largest down, then an exact search.
//
// Most buffers of a graph are too small to matter, and would only widen the search. So it takes the
// largest few, the others fill the gaps, and only if that fails does it take more.
#include "passes/plan/packer.h"

#include <math.h>

#include "passes/plan/search.h"
#include "support/sizes.h"

enum {
  MOST_FOR_QUADRATIC = 8192,
  FEWEST_FOR_SEARCH = 32,
  // The planner packs dozens of trial plans, each as well as the last, so that a plan's size does
  // not depend on how it was reached.
  USUAL_EFFORT = PACK_EFFORT_OF_A_SECOND / 20,
};

typedef struct Packer {
  Context *scratch; // The search's memory would add up over the trial plans.
  PackItem *items;
  int count;
  int64_t lower_bound;
  int64_t capacity; // 0 if there is none, and any gain counts.
  int64_t effort;
  int64_t bytes;
} Packer;

// Items that overlap no others in time, and so are a problem of their own. `trials` has copies of
// them, largest first, on which methods are tried.
typedef struct PackComponent {
  PackList items;
  PackList trials;
  int64_t bytes;
} PackComponent;

static Packing measure(Context *context, const PackItem *items, int count, int step_count) {
  Packing packing = {0};
  int64_t *change = NEW_ARRAY(context, int64_t, step_count + 1);
  for (int i = 0; i < count; i++) {
    change[items[i].first] = size_add(change[items[i].first], items[i].bytes);
    change[items[i].last + 1] = size_add(change[items[i].last + 1], -items[i].bytes);
  }
  int64_t live = 0;
  for (int step = 0; step < step_count; step++) {
    live = size_add(live, change[step]);
    packing.peak = live > packing.lower_bound ? step : packing.peak;
    packing.lower_bound = size_max(packing.lower_bound, live);
    packing.rms_bytes += (double)live * (double)live / step_count;
  }
  packing.rms_bytes = sqrt(packing.rms_bytes);
  return packing;
}

static int64_t top_of(PackList list) {
  int64_t top = 0;
  for (int i = 0; i < list.count; i++) {
    top = size_max(top, size_add(list.items[i]->offset, list.items[i]->bytes));
  }
  return top;
}

static PackComponent component_new(Context *context, PackList list) {
  PackComponent component = {.items = pack_list_by_size(context, list), .bytes = top_of(list)};
  component.trials = pack_list(context, NEW_ARRAY(context, PackItem, list.count), list.count);
  for (int i = 0; i < list.count; i++) {
    *component.trials.items[i] = *component.items.items[i];
  }
  return component;
}

// Packs the trials around the first `fixed`, and keeps their offsets if they are the best so far.
static void fill_gaps(Packer *packer, PackComponent *component, int fixed) {
  PackList trials = component->trials;
  PackList rest = {trials.items + fixed, trials.count - fixed};
  int64_t bytes =
      trials.count <= MOST_FOR_QUADRATIC
          ? greedy_in_order(packer->scratch, trials, fixed)
          : greedy_in_time(packer->scratch, rest, top_of((PackList){trials.items, fixed}));
  int64_t looks = size_min(trials.count, MOST_FOR_QUADRATIC);
  packer->effort -= looks * looks / 16;
  if (bytes < component->bytes) {
    component->bytes = bytes;
    for (int i = 0; i < trials.count; i++) {
      component->items.items[i]->offset = trials.items[i]->offset;
    }
  }
}

// Searches with ever more of the items until the component is within `enough`. A search that fails
// ends it, since more items fit no better.
static void search_component(Packer *packer, PackComponent *component, int64_t capacity,
                             int64_t enough, int64_t effort) {
  int64_t reserve = packer->effort - effort;
  int most = (int)size_min(component->trials.count, MOST_FOR_SEARCH);
  for (int large = 0; large < most && component->bytes > enough && packer->effort > reserve;) {
    large = (int)size_min(large ? 4 * large : FEWEST_FOR_SEARCH, most);
    int64_t left = packer->effort - reserve;
    bool fits = search_offsets(packer->scratch, (PackList){component->trials.items, large},
                               capacity, &left);
    packer->effort = reserve + left;
    if (!fits) {
      break;
    }
    fill_gaps(packer, component, large);
  }
}

// With no capacity, the last thousandth is not worth a search, and a goal that is out of reach
// gives way to easier ones.
static void tighten_component(Packer *packer, PackComponent *component, int64_t goal) {
  if (packer->capacity > 0) {
    search_component(packer, component, goal, goal, packer->effort);
    return;
  }
  int64_t slight = goal / 1000;
  search_component(packer, component, goal, goal + slight, packer->effort / 2);
  for (int divisor = 4; divisor >= 2; divisor /= 2) {
    int64_t easier = goal + size_min(component->bytes - goal, goal) / divisor;
    search_component(packer, component, easier, easier + slight, packer->effort * 2 / divisor);
  }
}

// How many items from the first on are linked by overlapping live ranges. `list` is sorted by time.
static int component_length(PackList list) {
  int length = 1;
  for (int last = list.items[0]->last; length < list.count && list.items[length]->first <= last;) {
    last = (int)size_max(last, list.items[length++]->last);
  }
  return length;
}

// Repacks each component that is higher than both the goal and the components before it.
static void tighten(void *data) {
  Packer *packer = data;
  Context *scratch = packer->scratch;
  PackList rest = pack_list_by_time(scratch, pack_list(scratch, packer->items, packer->count));
  packer->bytes = 0;
  while (rest.count > 0) {
    PackList list = {rest.items, component_length(rest)};
    int64_t goal = size_max(size_max(packer->lower_bound, packer->capacity), packer->bytes);
    if (top_of(list) > goal && (packer->effort > 0 || packer->count <= MOST_FOR_QUADRATIC)) {
      PackComponent component = component_new(scratch, list);
      if (list.count <= MOST_FOR_QUADRATIC) {
        fill_gaps(packer, &component, 0);
      }
      if (goal <= MAX_TENSOR_BYTES) {
        tighten_component(packer, &component, goal);
      }
    }
    packer->bytes = size_max(packer->bytes, top_of(list));
    rest = (PackList){rest.items + list.count, rest.count - list.count};
  }
}

Packing pack_items_within(Context *context, PackItem *items, int count, int step_count,
                          int64_t capacity, int64_t effort) {
  Packing packing = measure(context, items, count, step_count);
  packing.bytes = greedy_in_time(context, pack_list(context, items, count), 0);
  bool is_hopeless = capacity > 0 && capacity < packing.lower_bound;
  if (is_hopeless || packing.bytes <= size_max(packing.lower_bound, capacity)) {
    return packing;
  }
  Context scratch = {0};
  Packer packer = {&scratch, items, count, packing.lower_bound, capacity, effort, 0};
  bool had_memory = context_try(&scratch, tighten, &packer);
  context_destroy(&scratch);
  if (!had_memory) {
    fail_out_of_memory(context);
  }
  packing.bytes = packer.bytes;
  return packing;
}

Packing pack_items(Context *context, PackItem *items, int count, int step_count) {
  return pack_items_within(context, items, count, step_count, 0, USUAL_EFFORT);
}
