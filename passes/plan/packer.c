// Two greedy packers. One walks through time with a list of holes, and scales to any program. If it
// misses the lower bound, the other places the largest items first, which is quadratic but tighter.
#include "passes/plan/packer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/sizes.h"

enum { MOST_FOR_QUADRATIC = 8192 };

static int order(int64_t a, int64_t b) {
  return (a > b) - (a < b);
}

// Items come from one array, so their addresses break ties as their numbers would.
static int by_size(const void *first, const void *second) {
  const PackItem *a = *(PackItem *const *)first;
  const PackItem *b = *(PackItem *const *)second;
  return a->bytes != b->bytes ? order(b->bytes, a->bytes) : order(a - b, 0);
}

static int by_first(const void *first, const void *second) {
  int start = order((*(PackItem *const *)first)->first, (*(PackItem *const *)second)->first);
  return start ? start : by_size(first, second);
}

static int by_last(const void *first, const void *second) {
  int end = order((*(PackItem *const *)first)->last, (*(PackItem *const *)second)->last);
  return end ? end : by_size(first, second);
}

static PackItem **sorted(Context *context, PackItem *items, int count,
                         int (*compare)(const void *, const void *)) {
  PackItem **list = NEW_ARRAY(context, PackItem *, count);
  for (int i = 0; i < count; i++) {
    list[i] = &items[i];
  }
  qsort(list, (size_t)count, sizeof(PackItem *), compare);
  return list;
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

static int64_t pack_in_time(Context *context, PackItem *items, int count) {
  PackItem **starting = sorted(context, items, count, by_first);
  PackItem **ending = sorted(context, items, count, by_last);
  Holes holes = {NEW_ARRAY(context, Hole, count + 1), 1};
  holes.items[0] = (Hole){0, INT64_MAX};
  int64_t top = 0;
  for (int i = 0; i < count; i++) {
    for (; (*ending)->last < starting[i]->first; ending++) {
      release(&holes, (Hole){(*ending)->offset, size_add((*ending)->offset, (*ending)->bytes)});
    }
    starting[i]->offset = take_best_hole(&holes, starting[i]->bytes);
    top = size_max(top, size_add(starting[i]->offset, starting[i]->bytes));
  }
  return top;
}

static int64_t pack_by_size(Context *context, PackItem *items, int count) {
  PackItem **largest = sorted(context, items, count, by_size);
  PackItem **placed = NEW_ARRAY(context, PackItem *, count); // By offset.
  int64_t top = 0;
  for (int i = 0; i < count; i++) {
    PackItem *item = largest[i];
    item->offset = 0;
    for (int j = 0; j < i && placed[j]->offset < size_add(item->offset, item->bytes); j++) {
      if (placed[j]->first <= item->last && item->first <= placed[j]->last) {
        item->offset = size_max(item->offset, size_add(placed[j]->offset, placed[j]->bytes));
      }
    }
    int at = i;
    for (; at > 0 && placed[at - 1]->offset > item->offset; at--) {
      placed[at] = placed[at - 1];
    }
    placed[at] = item;
    top = size_max(top, size_add(item->offset, item->bytes));
  }
  return top;
}

Packing pack_items(Context *context, PackItem *items, int count, int step_count) {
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
  packing.bytes = pack_in_time(context, items, count);
  if (packing.bytes > packing.lower_bound && count <= MOST_FOR_QUADRATIC) {
    PackItem *other = COPY_ARRAY(context, PackItem, items, count);
    int64_t bytes = pack_by_size(context, other, count);
    if (bytes < packing.bytes) {
      memcpy(items, other, (size_t)count * sizeof(PackItem));
      packing.bytes = bytes;
    }
  }
  return packing;
}
