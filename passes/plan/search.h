// The exact packer: a backtracking search for offsets within a capacity.
#ifndef PASSES_PLAN_SEARCH_H
#define PASSES_PLAN_SEARCH_H

#include "passes/plan/greedy.h"

// The search recurses once or twice for each item, and its memory may be quadratic.
enum { MOST_FOR_SEARCH = 2048 };

// Looks for offsets that fit in `capacity`, and takes what it spends from `effort`. It finds them
// if they exist and the effort lasts; otherwise it returns false and leaves the items as they were.
// Neither the capacity nor the items' lower bound may pass MAX_TENSOR_BYTES.
bool search_offsets(Context *context, PackList list, int64_t capacity, int64_t *effort);

#endif
