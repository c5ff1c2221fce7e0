// The memory footprint: how many bytes are resident at each moment of a program.
#ifndef PASSES_OFFLOAD_FOOTPRINT_H
#define PASSES_OFFLOAD_FOOTPRINT_H

#include "support/context.h"

typedef struct Footprint {
  int count;
  struct FootprintNode *nodes;
} Footprint;

// A footprint of 0 bytes at each of so many moments.
Footprint footprint_new(Context *context, int count);

// Both take logarithmic time. The range from `first` to `last` may be empty, and its peak is then
// 0.
void footprint_add(Footprint *footprint, int first, int last, int64_t bytes);
int64_t footprint_peak(const Footprint *footprint, int first, int last);

#endif
