// The packer tries its methods from the cheapest on, and stops at the first that meets the goal:
// a walk through time, then the largest first, then an exact search.
//
// Most buffers of a graph are too small to matter, and would only widen the search. So it takes
// the largest few, the others fill the gaps, and only if that fails does it take more.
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

// Items that meet no others. The trials are copies, largest first, on which methods are tried.
typedef struct Group {
  PackList items;
  PackList trials;
  int64_t bytes;
} Group;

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
    packing.crowding += (double)live * (double)live / step_count;
  }
  packing.crowding = sqrt(packing.crowding);
  return packing;
}

static int64_t top_of(PackList list) {
  int64_t top = 0;
  for (int i = 0; i < list.count; i++) {
    top = size_max(top, size_add(list.items[i]->offset, list.items[i]->bytes));
  }
  return top;
}

static Group group_new(Context *context, PackList list) {
  Group group = {.items = pack_list_by_size(context, list), .bytes = top_of(list)};
  group.trials = pack_list(context, NEW_ARRAY(context, PackItem, list.count), list.count);
  for (int i = 0; i < list.count; i++) {
    *group.trials.items[i] = *group.items.items[i];
  }
  return group;
}

// Packs the trials around the first `fixed`, and keeps their offsets if they are the best so far.
static void fill_gaps(Packer *packer, Group *group, int fixed) {
  PackList trials = group->trials;
  PackList rest = {trials.items + fixed, trials.count - fixed};
  int64_t bytes =
      trials.count <= MOST_FOR_QUADRATIC
          ? greedy_in_order(packer->scratch, trials, fixed)
          : greedy_in_time(packer->scratch, rest, top_of((PackList){trials.items, fixed}));
  int64_t looks = size_min(trials.count, MOST_FOR_QUADRATIC);
  packer->effort -= looks * looks / 16;
  if (bytes < group->bytes) {
    group->bytes = bytes;
    for (int i = 0; i < trials.count; i++) {
      group->items.items[i]->offset = trials.items[i]->offset;
    }
  }
}

// Searches with ever more of the items until the group is within `enough`. A search that fails
// ends it, since more items fit no better.
static void search_group(Packer *packer, Group *group, int64_t capacity, int64_t enough,
                         int64_t effort) {
  int64_t reserve = packer->effort - effort;
  int most = (int)size_min(group->trials.count, MOST_FOR_SEARCH);
  for (int large = 0; large < most && group->bytes > enough && packer->effort > reserve;) {
    large = (int)size_min(large ? 4 * large : FEWEST_FOR_SEARCH, most);
    int64_t left = packer->effort - reserve;
    bool fits =
        search_offsets(packer->scratch, (PackList){group->trials.items, large}, capacity, &left);
    packer->effort = reserve + left;
    if (!fits) {
      break;
    }
    fill_gaps(packer, group, large);
  }
}

// With no capacity, the last thousandth is not worth a search, and a goal that is out of reach
// gives way to easier ones.
static void tighten_group(Packer *packer, Group *group, int64_t goal) {
  if (packer->capacity > 0) {
    search_group(packer, group, goal, goal, packer->effort);
    return;
  }
  int64_t slight = goal / 1000;
  search_group(packer, group, goal, goal + slight, packer->effort / 2);
  for (int divisor = 4; divisor >= 2; divisor /= 2) {
    int64_t easier = goal + size_min(group->bytes - goal, goal) / divisor;
    search_group(packer, group, easier, easier + slight, packer->effort * 2 / divisor);
  }
}

// How many items from the first on are linked by their lives. `list` is sorted by time.
static int group_length(PackList list) {
  int length = 1;
  for (int last = list.items[0]->last; length < list.count && list.items[length]->first <= last;) {
    last = (int)size_max(last, list.items[length++]->last);
  }
  return length;
}

// No group needs to be lower than the highest so far.
static void tighten(void *data) {
  Packer *packer = data;
  Context *scratch = packer->scratch;
  PackList rest = pack_list_by_time(scratch, pack_list(scratch, packer->items, packer->count));
  packer->bytes = 0;
  while (rest.count > 0) {
    PackList list = {rest.items, group_length(rest)};
    int64_t goal = size_max(size_max(packer->lower_bound, packer->capacity), packer->bytes);
    if (top_of(list) > goal && (packer->effort > 0 || packer->count <= MOST_FOR_QUADRATIC)) {
      Group group = group_new(scratch, list);
      if (list.count <= MOST_FOR_QUADRATIC) {
        fill_gaps(packer, &group, 0);
      }
      if (goal <= MAX_TENSOR_BYTES) {
        tighten_group(packer, &group, goal);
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
    fail_with(context, STATUS_BAD_INPUT, "the compiler ran out of memory");
  }
  packing.bytes = packer.bytes;
  return packing;
}

Packing pack_items(Context *context, PackItem *items, int count, int step_count) {
  return pack_items_within(context, items, count, step_count, 0, USUAL_EFFORT);
}
