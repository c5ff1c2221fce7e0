// The state of the exact search: a partial packing, which grows from offset 0 up and can be undone.
// Each item is a box, whose width is its live range and whose height is its size.
//
// If any packing fits, so does a grounded one, in which each box lies at offset 0 or on another
// box. So the lowest box that could be placed next poses one question: does it lie where it would
// come to rest now, or on a box that is yet to come? The search tries both answers, and this module
// tells when the answers so far leave no room.
#ifndef PASSES_PLAN_PARTIAL_H
#define PASSES_PLAN_PARTIAL_H

#include "passes/plan/greedy.h"
#include "support/vector.h"

typedef enum BoxStatus { BOX_FREE, BOX_REFUSED, BOX_PLACED } BoxStatus;

typedef struct PackBox {
  PackItem *item;
  int first; // Time is counted in sections: one for each largest set of items live together.
  int last;
  int64_t bytes;
  // The top of the placed boxes that overlap it in time. Once placed, its offset.
  int64_t rest;
  int64_t lowest;    // It cannot lie lower. This is above `rest` if it was refused there.
  double priority;   // The search's own.
  BoxStatus status;  // A refusal holds until `rest` rises.
  bool follows_twin; // The box before it has the same range and size, and is placed first.
} PackBox;

// Consecutive boxes. All boxes are sorted by time.
typedef struct BoxRange {
  PackBox *begin;
  PackBox *end;
} BoxRange;

typedef struct TimeSection {
  int64_t unplaced; // Bytes.
  double conflicts; // Grows each time that those bytes are found not to fit.
} TimeSection;

typedef struct TrailEntry {
  PackBox *box;
  int64_t rest;
  BoxStatus status;
} TrailEntry;

typedef struct PartialPacking {
  Context *context;
  int64_t capacity;
  int64_t effort; // What is left.
  BoxRange all;
  TimeSection *sections;
  int section_count;
  int64_t *floors;
  Vector(TrailEntry) trail;

  // What `partial_focus` found: the unplaced boxes of a range, and the sections that they span.
  Vector(PackBox *) open;
  int first;
  int last;
} PartialPacking;

// `list` is sorted by time. No sum of four capacities or sizes may overflow.
PartialPacking partial_new(Context *context, PackList list, int64_t capacity, int64_t effort);

// Directs the next functions to the unplaced boxes of a range. Returns the first that overlaps none
// before it in time, which splits the range into two independent problems, or null.
PackBox *partial_focus(PartialPacking *partial, BoxRange part);

// Returns the offset of the next box in focus to be placed, or -1 if they cannot all fit.
int64_t partial_next_level(PartialPacking *partial);

static inline bool box_is_ready(const PackBox *box) {
  return box->status == BOX_FREE && (!box->follows_twin || box[-1].status == BOX_PLACED);
}

// The two answers. A box that is placed must be in focus, ready, and at the next level.
void partial_place(PartialPacking *partial, PackBox *box);
void partial_refuse(PartialPacking *partial, PackBox *box);

// Undoes all changes since the trail had this length.
void partial_undo(PartialPacking *partial, int length);

#endif
