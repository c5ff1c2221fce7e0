// Memory for the values of tensors. Unlike the arena it can be given back piece by piece, and
// unlike `malloc` it remembers its pieces, so that a failure leaks none. A heap with only its
// context set is empty.
#ifndef IR_OPS_HEAP_H
#define IR_OPS_HEAP_H

#include "support/context.h"

typedef struct Heap {
  Context *context;
  struct Piece *pieces;
  int64_t bytes;
} Heap;

// Returns zeroed memory. More than the machine has is the user's error, at the context's location.
__attribute__((returns_nonnull)) void *heap_allocate(Heap *heap, int64_t count, int64_t size);

// Frees a piece of any heap. `memory` may be null.
void heap_free(void *memory);

// Makes a piece of another heap this one's.
void heap_adopt(Heap *heap, void *memory);

void heap_clear(Heap *heap);

#endif
