// Memory for the values of tensors. Unlike the arena, a heap can free single allocations. Unlike
// `malloc`, it tracks them all, so that a failure leaks none. A heap with only its context set is
// empty.
#ifndef IR_OPS_HEAP_H
#define IR_OPS_HEAP_H

#include "support/context.h"

typedef struct Heap {
  Context *context;
  struct Allocation *allocations;
  int64_t bytes;
} Heap;

// Returns zeroed memory. More than the machine has is the user's error, at the context's location.
__attribute__((returns_nonnull)) void *heap_allocate(Heap *heap, int64_t count, int64_t size);

// Frees an allocation of any heap. `memory` may be null.
void heap_free(void *memory);

// Moves an allocation from another heap to this one.
void heap_adopt(Heap *heap, void *memory);

void heap_clear(Heap *heap);

#endif
