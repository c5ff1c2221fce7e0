// The k best elements of each row, best first. NaN is the largest value, -0 equals 0, and of equal
// values the one with the lower index is better.
#ifndef SNUG_CORE_TOPK_H
#define SNUG_CORE_TOPK_H

#include "runtime/core/launch.h"
#include "runtime/core/width.h"

// Up to this k, a row streams past a sorted list of its best elements and needs no workspace.
enum { SNUG_TOPK_SMALL = 64 };

typedef struct SnugTopK {
  SnugElement element;
  bool largest;
  // `values` and `indices` already hold a sorted list, which the row joins. Its unused places have
  // the worst value and the index INT64_MAX. Only for small k; the row may then be shorter than k.
  bool merge;
  int64_t rows;
  int64_t length;
  int64_t k;
  const void *input;
  int64_t input_stride; // From row to row, in elements.
  // Dense, [rows, length], in any order. If null, an element's index is `first_index` + its place.
  const int64_t *input_indices;
  int64_t first_index;
  void *values; // Dense, [rows, k].
  int64_t *indices;
  int64_t workspace; // The offset, in each worker's scratch, of `snug_topk_workspace` bytes.
} SnugTopK;

// The bytes that one thread needs. It never shrinks as `length` or `k` grows, and it is O(k).
static inline int64_t snug_topk_workspace(int64_t length, int64_t k) {
  int64_t candidates = length < 2 * k ? length : 2 * k;
  return k <= SNUG_TOPK_SMALL ? 0 : candidates * 16;
}

// Shares the rows among the threads.
#define snug_topk SNUG_FOR_WIDTH(snug_topk)
void snug_topk(SnugWorker *worker, int site, const SnugTopK *problem);

#endif
