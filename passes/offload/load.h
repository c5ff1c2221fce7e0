// The bytes that are resident at each moment of a program.
#ifndef PASSES_OFFLOAD_LOAD_H
#define PASSES_OFFLOAD_LOAD_H

#include "support/context.h"

typedef struct Load {
  int count;
  struct LoadNode *nodes;
} Load;

// Nothing, at so many moments.
Load load_new(Context *context, int count);

// Both take logarithmic time. The moments from `first` to `last` may be none, whose peak is 0.
void load_add(Load *load, int first, int last, int64_t bytes);
int64_t load_peak(const Load *load, int first, int last);

#endif
