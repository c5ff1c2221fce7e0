// The memory footprint: how many bytes are resident at each moment of a program.
#ifndef PASSES_OFFLOAD_FOOTPRINT_H
#define PASSES_OFFLOAD_FOOTPRINT_H

#include "support/context.h"

typedef struct FootprintTree {
  int count;
  struct FootprintNode *nodes;
} FootprintTree;

// A footprint of 0 bytes at each of so many moments.
FootprintTree footprint_new(Context *context, int count);

// Both take logarithmic time. The range from `first` to `last` may be empty, and its peak is then
// 0.
void footprint_add(FootprintTree *footprint, int first, int last, int64_t bytes);
int64_t footprint_peak(const FootprintTree *footprint, int first, int last);

#endif
