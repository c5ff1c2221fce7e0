// Packs intervals into memory: gives offsets such that items which are live together do not
// overlap.
#ifndef PASSES_PLAN_PACKER_H
#define PASSES_PLAN_PACKER_H

#include "support/context.h"

typedef struct PackItem {
  int first; // It is live from this step to `last`, both included.
  int last;
  int64_t bytes;
  int64_t offset;
} PackItem;

typedef struct Packing {
  int64_t bytes;
  int64_t lower_bound; // The most that is live at once,
  int peak;            // and the first step at which that is so.
  double crowding;     // The root mean square of what is live.
} Packing;

// Sets the items' offsets, which are sums of sizes. Near-linear, and the same on every run.
Packing pack_items(Context *context, PackItem *items, int count, int step_count);

#endif
