// Packers that never take an offset back. Each returns the top of what it placed.
#ifndef PASSES_PLAN_GREEDY_H
#define PASSES_PLAN_GREEDY_H

#include "passes/plan/packer.h"

// Items of one array, in some order.
typedef struct PackList {
  PackItem **items;
  int count;
} PackList;

PackList pack_list(Context *context, PackItem *items, int count);

// Sorted copies. Of items that start together, the one that ends first leads, and then the largest.
PackList pack_list_by_size(Context *context, PackList list);
PackList pack_list_by_time(Context *context, PackList list);

// Walks through time, and gives each item the tightest hole above `floor`. Near-linear.
int64_t greedy_in_time(Context *context, PackList list, int64_t floor);

// Leaves the first `fixed` items where they are, and gives each other in turn the lowest offset
// that is free. Quadratic.
int64_t greedy_in_order(Context *context, PackList list, int fixed);

#endif
