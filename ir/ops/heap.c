// A heap is a doubly linked list of pieces from `calloc`.
#include "ir/ops/heap.h"

#include <stdlib.h>
#include <unistd.h>

#include "support/sizes.h"
#include "support/text.h"

// Below this many bytes it is not worth asking the system how much memory there is.
enum { SURELY_AVAILABLE = 1 << 28 };

typedef struct Piece {
  Heap *heap;
  struct Piece *previous;
  struct Piece *next;
  int64_t bytes;
  max_align_t memory[];
} Piece;

static Piece *piece_of(void *memory) {
  return (Piece *)((char *)memory - offsetof(Piece, memory));
}

static void attach(Heap *heap, Piece *piece) {
  piece->heap = heap;
  piece->previous = NULL;
  piece->next = heap->pieces;
  if (piece->next) {
    piece->next->previous = piece;
  }
  heap->pieces = piece;
  heap->bytes += piece->bytes;
}

static void detach(Piece *piece) {
  *(piece->previous ? &piece->previous->next : &piece->heap->pieces) = piece->next;
  if (piece->next) {
    piece->next->previous = piece->previous;
  }
  piece->heap->bytes -= piece->bytes;
}

// `calloc` alone would not tell: the system promises memory that it lacks, and kills us later.
static bool machine_has(int64_t bytes) {
  return bytes < SURELY_AVAILABLE ||
         bytes < size_multiply(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
}

void *heap_allocate(Heap *heap, int64_t count, int64_t size) {
  int64_t bytes = size_multiply(count, size);
  Piece *piece =
      machine_has(size_add(heap->bytes, bytes)) ? calloc(1, sizeof(Piece) + (size_t)bytes) : NULL;
  if (!piece) {
    fail_with(heap->context, STATUS_DOES_NOT_FIT,
              "a tensor of %s (%s) is too large for the interpreter to hold in memory; make the "
              "model smaller with --max-dim or -D",
              string_of_bytes(heap->context, bytes),
              location_brief(heap->context, heap->context->location));
  }
  piece->bytes = bytes;
  attach(heap, piece);
  return piece->memory;
}

void heap_free(void *memory) {
  if (memory) {
    detach(piece_of(memory));
    free(piece_of(memory));
  }
}

void heap_adopt(Heap *heap, void *memory) {
  detach(piece_of(memory));
  attach(heap, piece_of(memory));
}

void heap_clear(Heap *heap) {
  for (Piece *piece = heap->pieces, *next = NULL; piece; piece = next) {
    next = piece->next;
    free(piece);
  }
  *heap = (Heap){.context = heap->context};
}
