// The k best elements of each row, best first. NaN is the largest value, -0 equals 0, and of equal
// values the one with the lower index is better.
#ifndef SNUG_CORE_TOPK_H
#define SNUG_CORE_TOPK_H

#include "runtime/core/launch.h"
#include "runtime/core/width.h"

// Up to this k, a row streams past a sorted list of its best elements and needs no workspace.
enum { SNUG_TOPK_SMALL = 64 };

enum { SNUG_TOPK_SHORT_ROW = 32 };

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
  // The rest is not for `snug_topk`. Only the places from `first_rank` to before `end_rank` of each
  // list need be right.
  int64_t first_rank;
  int64_t end_rank;
  bool is_in_place; // A sort works in the indices, or else in the values, and has no workspace.
} SnugTopK;

// The bytes that one thread needs. It never shrinks as `length` or `k` grows, and it is O(k).
static inline int64_t snug_topk_workspace(int64_t length, int64_t k) {
  int64_t candidates = length < 2 * k ? length : 2 * k;
  return k <= SNUG_TOPK_SMALL ? 0 : candidates * 16;
}

// Shares the rows among the threads.
#define snug_topk SNUG_FOR_WIDTH(snug_topk)
void snug_topk(SnugWorker *worker, int site, const SnugTopK *problem);

// The following take neither `merge`, `input_indices` nor `first_index`. One of `values` and
// `indices` may be null. Elements have at most the bits in a function's name.

// For any k. Each takes a workspace of one such word for each element of a row, and shares a long
// row among the threads. Only the second gives indices.
#define snug_sort_32 SNUG_FOR_WIDTH(snug_sort_32)
#define snug_sort_64 SNUG_FOR_WIDTH(snug_sort_64)
void snug_sort_32(SnugWorker *worker, int site, const SnugTopK *problem);
void snug_sort_64(SnugWorker *worker, int site, const SnugTopK *problem);

// For rows of at most SNUG_TOPK_SHORT_ROW elements. They need no workspace.
#define snug_rank_32 SNUG_FOR_WIDTH(snug_rank_32)
#define snug_rank_64 SNUG_FOR_WIDTH(snug_rank_64)
void snug_rank_32(SnugWorker *worker, int site, const SnugTopK *problem);
void snug_rank_64(SnugWorker *worker, int site, const SnugTopK *problem);

// It needs no workspace, but always gives indices.
#define snug_sort_bools SNUG_FOR_WIDTH(snug_sort_bools)
void snug_sort_bools(SnugWorker *worker, int site, const SnugTopK *problem);

#endif
