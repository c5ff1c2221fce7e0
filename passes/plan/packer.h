// Packs intervals into memory: gives offsets such that items which are live together do not
// overlap.
#ifndef PASSES_PLAN_PACKER_H
#define PASSES_PLAN_PACKER_H

#include "support/context.h"

typedef struct PackItem {
  int first; // It is live from this step to `last`, both included.
  int last;
  int64_t bytes; // More than 0.
  int64_t offset;
} PackItem;

typedef struct Packing {
  int64_t bytes;
  int64_t lower_bound; // The most that is live at once,
  int peak;            // and the first step at which that is so.
  double rms_bytes;    // The root mean square of what is live.
} Packing;

// Effort counts the items that the packer looks at, and not time, so that builds repeat. This much
// takes about a second.
enum { PACK_EFFORT_OF_A_SECOND = 100000000 };

// Sets the items' offsets, which are sums of sizes and the same on every run. It aims at the lower
// bound, in near-linear time and a small, fixed effort.
Packing pack_items(Context *context, PackItem *items, int count, int step_count);

// The same, but spends `effort` on fitting in `capacity`. If it cannot, `bytes` is more than that.
Packing pack_items_within(Context *context, PackItem *items, int count, int step_count,
                          int64_t capacity, int64_t effort);

#endif
