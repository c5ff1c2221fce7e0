// The interpreter's allocator. A heap is a doubly linked list of allocations from `calloc`.
#include "ir/ops/heap.h"

#include <stdlib.h>
#include <unistd.h>

#include "support/sizes.h"
#include "support/text.h"

// Below this many bytes it is not worth asking the system how much memory there is.
enum { SURELY_AVAILABLE = 1 << 28 };

typedef struct Allocation {
  Heap *heap;
  struct Allocation *previous;
  struct Allocation *next;
  int64_t bytes;
  max_align_t memory[];
} Allocation;

static Allocation *allocation_of(void *memory) {
  return (Allocation *)((char *)memory - offsetof(Allocation, memory));
}

static void attach(Heap *heap, Allocation *allocation) {
  allocation->heap = heap;
  allocation->previous = NULL;
  allocation->next = heap->allocations;
  if (allocation->next) {
    allocation->next->previous = allocation;
  }
  heap->allocations = allocation;
  heap->bytes += allocation->bytes;
}

static void detach(Allocation *allocation) {
  *(allocation->previous ? &allocation->previous->next : &allocation->heap->allocations) =
      allocation->next;
  if (allocation->next) {
    allocation->next->previous = allocation->previous;
  }
  allocation->heap->bytes -= allocation->bytes;
}

// Compares with the machine's memory. Linux overcommits, so `calloc` could succeed and the process
// be killed later.
static bool machine_has(int64_t bytes) {
  return bytes < SURELY_AVAILABLE ||
         bytes < size_multiply(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
}

void *heap_allocate(Heap *heap, int64_t count, int64_t size) {
  int64_t bytes = size_multiply(count, size);
  Allocation *allocation = machine_has(size_add(heap->bytes, bytes))
                               ? calloc(1, sizeof(Allocation) + (size_t)bytes)
                               : NULL;
  if (!allocation && size_add(heap->bytes, bytes) < SURELY_AVAILABLE) {
    fail_out_of_memory(heap->context);
  }
  if (!allocation) {
    fail_with(heap->context, STATUS_DOES_NOT_FIT,
              "a tensor of %s (%s) is too large for the interpreter to hold in memory; make the "
              "model smaller with --max-dim or -D",
              string_of_bytes(heap->context, bytes),
              location_brief(heap->context, heap->context->location));
  }
  allocation->bytes = bytes;
  attach(heap, allocation);
  return allocation->memory;
}

void heap_free(void *memory) {
  if (memory) {
    detach(allocation_of(memory));
    free(allocation_of(memory));
  }
}

void heap_adopt(Heap *heap, void *memory) {
  detach(allocation_of(memory));
  attach(heap, allocation_of(memory));
}

void heap_clear(Heap *heap) {
  for (Allocation *allocation = heap->allocations, *next = NULL; allocation; allocation = next) {
    next = allocation->next;
    free(allocation);
  }
  *heap = (Heap){.context = heap->context};
}
