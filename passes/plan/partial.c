// Keeps the state of the exact search, and prunes the branches that cannot fit.
#include "passes/plan/partial.h"

#include <stdlib.h>

#include "support/sizes.h"

static int floor_log2(int number) {
  return 31 - __builtin_clz((unsigned)number);
}

static void add_unplaced(PartialPacking *partial, const PackBox *box, int64_t bytes) {
  for (int at = box->first; at <= box->last; at++) {
    partial->sections[at].unplaced += bytes;
  }
}

// A new section opens at the first start after any end.
static void find_sections(PartialPacking *partial) {
  int *starts = NEW_ARRAY(partial->context, int, partial->all.end - partial->all.begin);
  for (PackBox *box = partial->all.begin; box < partial->all.end; box++) {
    int count = partial->section_count;
    bool is_new = count == 0;
    for (const PackBox *other = partial->all.begin; other < box && !is_new; other++) {
      is_new = starts[count - 1] <= other->item->last && other->item->last < box->item->first;
    }
    if (is_new) {
      starts[partial->section_count++] = box->item->first;
    }
    box->first = box->last = partial->section_count - 1;
  }
  for (PackBox *box = partial->all.begin; box < partial->all.end; box++) {
    while (box->last + 1 < partial->section_count && starts[box->last + 1] <= box->item->last) {
      box->last++;
    }
  }
}

static bool have_same_range(const PackBox *a, const PackBox *b) {
  return a->first == b->first && a->last == b->last;
}

// Live ranges that differ in steps may be the same in sections, which makes more boxes equal.
static int by_range_and_size(const void *first, const void *second) {
  const PackBox *a = first;
  const PackBox *b = second;
  if (!have_same_range(a, b)) {
    return a->first != b->first ? a->first - b->first : a->last - b->last;
  }
  return a->bytes != b->bytes ? size_compare(b->bytes, a->bytes) : (int)(a->item - b->item);
}

PartialPacking partial_new(Context *context, PackList list, int64_t capacity, int64_t effort) {
  PackBox *boxes = NEW_ARRAY(context, PackBox, list.count);
  PartialPacking partial = {context, capacity, effort, .all = {boxes, boxes + list.count}};
  for (int i = 0; i < list.count; i++) {
    boxes[i] = (PackBox){.item = list.items[i], .bytes = list.items[i]->bytes};
  }
  find_sections(&partial);
  qsort(boxes, (size_t)list.count, sizeof(PackBox), by_range_and_size);
  int count = partial.section_count;
  partial.sections = NEW_ARRAY(context, TimeSection, count);
  partial.floors = NEW_ARRAY(context, int64_t, (floor_log2(count + 1) + 1) * count);
  partial.open.items = NEW_ARRAY(context, PackBox *, list.count);
  for (PackBox *box = boxes; box < partial.all.end; box++) {
    box->follows_twin = box > boxes && have_same_range(box, box - 1) && box->bytes == box[-1].bytes;
    add_unplaced(&partial, box, box->bytes);
  }
  return partial;
}

PackBox *partial_focus(PartialPacking *partial, BoxRange part) {
  PackBox *split = NULL;
  int count = 0;
  int last = -1;
  for (PackBox *box = part.begin; box < part.end; box++) {
    if (box->status != BOX_PLACED) {
      split = !split && count > 0 && box->first > last ? box : split;
      last = box->last > last ? box->last : last;
      partial->open.items[count++] = box;
    }
  }
  partial->open.count = count;
  partial->first = count > 0 ? partial->open.items[0]->first : 0;
  partial->last = last;
  partial->effort -= part.end - part.begin;
  return split;
}

// A refused box must lie on one that is still unplaced, which raises its `lowest`. Returns false if
// none can carry it, or if it would fit beneath them all: then the branch in which it was placed
// has the better packings.
static bool raise_refused(PartialPacking *partial, PackBox *box, int64_t level) {
  int64_t ceiling = INT64_MAX;
  int64_t support = INT64_MAX;
  int i = 0;
  for (; i < partial->open.count && partial->open.items[i]->first <= box->last; i++) {
    const PackBox *other = partial->open.items[i];
    if (other != box && other->last >= box->first) {
      int64_t bottom = size_max(other->lowest, level);
      ceiling = size_min(ceiling, bottom);
      support = size_min(support, bottom + other->bytes);
    }
  }
  partial->effort -= i / 4;
  box->lowest = size_max(box->rest, support);
  return ceiling < box->rest + box->bytes && support <= partial->capacity - box->bytes;
}

static void lower(int64_t *floor, int64_t to) {
  *floor = size_min(*floor, to);
}

// The least `lowest` in each section, by a sparse table. Entry s of row r stands for the 2^r
// sections from s on, so any live range is two entries. Each row is then merged into the one below.
static const int64_t *find_floors(PartialPacking *partial) {
  int width = partial->last - partial->first + 1;
  int rows = 0;
  int span = 1;
  ptrdiff_t stride = partial->section_count;
  for (; span <= width; rows++, span *= 2) {
    for (int at = partial->first; at + span - 1 <= partial->last; at++) {
      partial->floors[rows * stride + at] = INT64_MAX;
    }
  }
  FOR_EACH (box, partial->open) {
    int row = floor_log2(box->last - box->first + 1);
    lower(&partial->floors[row * stride + box->first], box->lowest);
    lower(&partial->floors[row * stride + box->last + 1 - (1 << row)], box->lowest);
  }
  for (int row = rows - 1; row > 0; row--) {
    int64_t *below = partial->floors + (row - 1) * stride;
    span /= 2;
    for (int at = partial->first; at + span - 1 <= partial->last; at++) {
      lower(&below[at], below[stride + at]);
      lower(&below[at + span / 2], below[stride + at]);
    }
  }
  partial->effort -= width * rows / 4;
  return partial->floors;
}

static bool sections_have_room(PartialPacking *partial) {
  const int64_t *floors = find_floors(partial);
  bool have_room = true;
  for (int at = partial->first; at <= partial->last; at++) {
    if (floors[at] > partial->capacity - partial->sections[at].unplaced &&
        floors[at] != INT64_MAX) {
      partial->sections[at].conflicts++;
      have_room = false;
    }
  }
  return have_room;
}

int64_t partial_next_level(PartialPacking *partial) {
  int64_t level = INT64_MAX;
  FOR_EACH (box, partial->open) {
    if (box->rest + box->bytes > partial->capacity) {
      return -1;
    }
    box->lowest = box->rest;
    level = box_is_ready(box) ? size_min(level, box->rest) : level;
  }
  if (level == INT64_MAX) {
    return -1;
  }
  FOR_EACH (box, partial->open) {
    if (box->status == BOX_REFUSED && !raise_refused(partial, box, level)) {
      return -1;
    }
    if (box->follows_twin && box[-1].status != BOX_PLACED) {
      box->lowest = size_max(box->lowest, box[-1].lowest);
    }
  }
  return sections_have_room(partial) ? level : -1;
}

static void change(PartialPacking *partial, PackBox *box, int64_t rest, BoxStatus status) {
  PUSH(partial->context, partial->trail, (TrailEntry){box, box->rest, box->status});
  box->rest = rest;
  box->status = status;
}

// Boxes with one live range that touch can trade places, so only one order is tried: the larger is
// never put right on the smaller.
void partial_place(PartialPacking *partial, PackBox *box) {
  int64_t top = box->rest + box->bytes;
  FOR_EACH (other, partial->open) {
    if (other != box && other->first <= box->last && box->first <= other->last &&
        other->rest < top) {
      bool is_out_of_order = have_same_range(other, box) && other->bytes > box->bytes;
      change(partial, other, top, is_out_of_order ? BOX_REFUSED : BOX_FREE);
    }
  }
  change(partial, box, box->rest, BOX_PLACED);
  add_unplaced(partial, box, -box->bytes);
}

void partial_refuse(PartialPacking *partial, PackBox *box) {
  change(partial, box, box->rest, BOX_REFUSED);
}

void partial_undo(PartialPacking *partial, int length) {
  while (partial->trail.count > length) {
    TrailEntry undone = partial->trail.items[--partial->trail.count];
    if (undone.box->status == BOX_PLACED) {
      add_unplaced(partial, undone.box, undone.box->bytes);
    }
    undone.box->rest = undone.rest;
    undone.box->status = undone.status;
  }
}
