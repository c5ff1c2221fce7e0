// Two greedy packers. One walks through time with a list of holes, and scales to any program. The
// other takes the items in a given order; with the largest first, it is slower but tighter.
#include "passes/plan/greedy.h"

#include <string.h>

#include "support/sizes.h"
#include "support/vector.h"

// Items come from one array, so their addresses break ties as their numbers would.
static int by_size(const void *first, const void *second) {
  const PackItem *a = *(PackItem *const *)first;
  const PackItem *b = *(PackItem *const *)second;
  return a->bytes != b->bytes ? size_compare(b->bytes, a->bytes) : size_compare(a - b, 0);
}

static int by_first(const void *first, const void *second) {
  int start = size_compare((*(PackItem *const *)first)->first, (*(PackItem *const *)second)->first);
  return start ? start : by_size(first, second);
}

static int by_last(const void *first, const void *second) {
  int end = size_compare((*(PackItem *const *)first)->last, (*(PackItem *const *)second)->last);
  return end ? end : by_size(first, second);
}

static int by_first_and_last(const void *first, const void *second) {
  int start = size_compare((*(PackItem *const *)first)->first, (*(PackItem *const *)second)->first);
  return start ? start : by_last(first, second);
}

static PackList sorted(Context *context, PackList list,
                       int (*compare)(const void *, const void *)) {
  list.items = COPY_ARRAY(context, PackItem *, list.items, list.count);
  SORT(list, compare);
  return list;
}

PackList pack_list(Context *context, PackItem *items, int count) {
  PackList list = {NEW_ARRAY(context, PackItem *, count), count};
  for (int i = 0; i < count; i++) {
    list.items[i] = &items[i];
  }
  return list;
}

PackList pack_list_by_size(Context *context, PackList list) {
  return sorted(context, list, by_size);
}

PackList pack_list_by_time(Context *context, PackList list) {
  return sorted(context, list, by_first_and_last);
}

typedef struct Hole {
  int64_t start;
  int64_t end;
} Hole;

// Sorted. The last is all the memory above the live items.
typedef struct Holes {
  Hole *items;
  int count;
} Holes;

static void remove_hole(Holes *holes, int at) {
  holes->count--;
  memmove(holes->items + at, holes->items + at + 1, (size_t)(holes->count - at) * sizeof(Hole));
}

static int64_t take_best_hole(Holes *holes, int64_t bytes) {
  Hole *items = holes->items;
  int best = holes->count - 1;
  for (int i = 0; i < holes->count - 1 && items[best].end - items[best].start != bytes; i++) {
    int64_t size = items[i].end - items[i].start;
    best = size >= bytes && size < items[best].end - items[best].start ? i : best;
  }
  int64_t offset = items[best].start;
  items[best].start = size_add(offset, bytes);
  if (items[best].start == items[best].end && best < holes->count - 1) {
    remove_hole(holes, best);
  }
  return offset;
}

static void release(Holes *holes, Hole hole) {
  int at = 0;
  for (int end = holes->count - 1; at < end;) {
    int middle = at + (end - at) / 2;
    at = holes->items[middle].start < hole.start ? middle + 1 : at;
    end = holes->items[middle].start < hole.start ? end : middle;
  }
  if (holes->items[at].start == hole.end) {
    holes->items[at].start = hole.start;
  } else {
    memmove(holes->items + at + 1, holes->items + at, (size_t)(holes->count++ - at) * sizeof(Hole));
    holes->items[at] = hole;
  }
  if (at > 0 && holes->items[at - 1].end == hole.start) {
    holes->items[at].start = holes->items[at - 1].start;
    remove_hole(holes, at - 1);
  }
}

int64_t greedy_in_time(Context *context, PackList list, int64_t floor) {
  PackItem **starting = sorted(context, list, by_first).items;
  PackItem **ending = sorted(context, list, by_last).items;
  Holes holes = {NEW_ARRAY(context, Hole, list.count + 1), 1};
  holes.items[0] = (Hole){floor, INT64_MAX};
  int64_t top = floor;
  for (int i = 0; i < list.count; i++) {
    for (; (*ending)->last < starting[i]->first; ending++) {
      release(&holes, (Hole){(*ending)->offset, size_add((*ending)->offset, (*ending)->bytes)});
    }
    starting[i]->offset = take_best_hole(&holes, starting[i]->bytes);
    top = size_max(top, size_add(starting[i]->offset, starting[i]->bytes));
  }
  return top;
}

// `placed` is sorted by offset.
static int64_t lowest_free_offset(const PackItem *placed, int count, const PackItem *item) {
  int64_t offset = 0;
  for (int i = 0; i < count && placed[i].offset < size_add(offset, item->bytes); i++) {
    if (placed[i].first <= item->last && item->first <= placed[i].last) {
      offset = size_max(offset, size_add(placed[i].offset, placed[i].bytes));
    }
  }
  return offset;
}

int64_t greedy_in_order(Context *context, PackList list, int fixed) {
  PackItem *placed = NEW_ARRAY(context, PackItem, list.count);
  int64_t top = 0;
  for (int i = 0; i < list.count; i++) {
    PackItem *item = list.items[i];
    if (i >= fixed) {
      item->offset = lowest_free_offset(placed, i, item);
    }
    int at = i;
    for (; at > 0 && placed[at - 1].offset > item->offset; at--) {
      placed[at] = placed[at - 1];
    }
    placed[at] = *item;
    top = size_max(top, size_add(item->offset, item->bytes));
  }
  return top;
}
