// Quicksort and quickselect. No two candidates are equal, since their places differ, so repeated
// values need no care. A range that has been split badly too often is finished by heapsort.
#include "runtime/core/select.h"

#include <stdbool.h>

enum { SHORT_RANGE = 12 };

static inline bool is_better(SnugCandidate a, SnugCandidate b, const int64_t *indices) {
  if (indices && a.key == b.key && indices[a.place] != indices[b.place]) {
    return indices[a.place] < indices[b.place];
  }
  return (a.key > b.key) | ((a.key == b.key) & (a.place < b.place));
}

static inline void swap(SnugCandidate *a, SnugCandidate *b) {
  SnugCandidate held = *a;
  *a = *b;
  *b = held;
}

static void insertion_sort(SnugCandidate *items, int64_t count, const int64_t *indices) {
  for (int64_t i = 1; i < count; i++) {
    SnugCandidate item = items[i];
    int64_t hole = i;
    for (; hole > 0 && is_better(item, items[hole - 1], indices); hole--) {
      items[hole] = items[hole - 1];
    }
    items[hole] = item;
  }
}

// The heap has the worst at its root.
static void sift_down(SnugCandidate *items, int64_t count, int64_t parent, const int64_t *indices) {
  for (int64_t child = 2 * parent + 1; child < count; parent = child, child = 2 * parent + 1) {
    child += child + 1 < count && is_better(items[child], items[child + 1], indices);
    if (!is_better(items[parent], items[child], indices)) {
      return;
    }
    swap(&items[parent], &items[child]);
  }
}

static void heap_sort(SnugCandidate *items, int64_t count, const int64_t *indices) {
  for (int64_t parent = count / 2 - 1; parent >= 0; parent--) {
    sift_down(items, count, parent, indices);
  }
  for (int64_t last = count - 1; last > 0; last--) {
    swap(&items[0], &items[last]);
    sift_down(items, last, 0, indices);
  }
}

// Puts a pivot, the median of three, in its final position and returns that. The loop swaps
// whatever the comparison says, because a branch on it would be mispredicted half the time.
static int64_t partition(SnugCandidate *items, int64_t count, const int64_t *indices) {
  SnugCandidate samples[3] = {items[count / 4], items[count / 2], items[count - count / 4]};
  bool first = is_better(samples[0], samples[1], indices);
  bool second = is_better(samples[1], samples[2], indices);
  bool ends = is_better(samples[0], samples[2], indices);
  int64_t median = first == second ? count / 2 : first == ends ? count - count / 4 : count / 4;
  swap(&items[median], &items[count - 1]);
  SnugCandidate pivot = items[count - 1];
  int64_t better = 0;
  for (int64_t i = 0; i < count - 1; i++) {
    SnugCandidate item = items[i];
    items[i] = items[better];
    items[better] = item;
    better += is_better(item, pivot, indices);
  }
  swap(&items[better], &items[count - 1]);
  return better;
}

static int split_budget(int64_t count) {
  return 2 * (64 - __builtin_clzll((uint64_t)count | 1));
}

static void finish(SnugCandidate *items, int64_t count, const int64_t *indices) {
  if (count <= SHORT_RANGE) {
    insertion_sort(items, count, indices);
  } else {
    heap_sort(items, count, indices);
  }
}

// The budget also bounds the depth of the recursion.
static void sort_within(SnugCandidate *items, int64_t count, int budget, const int64_t *indices) {
  while (count > SHORT_RANGE && budget-- > 0) {
    int64_t pivot = partition(items, count, indices);
    sort_within(items + pivot + 1, count - pivot - 1, budget, indices);
    count = pivot;
  }
  finish(items, count, indices);
}

void snug_sort_best(SnugCandidate *candidates, int64_t count, const int64_t *indices) {
  sort_within(candidates, count, split_budget(count), indices);
}

void snug_select_best(SnugCandidate *candidates, int64_t count, int64_t k, const int64_t *indices) {
  int64_t start = 0;
  int64_t end = count;
  for (int budget = split_budget(count); end - start > SHORT_RANGE && budget > 0; budget--) {
    int64_t pivot = start + partition(candidates + start, end - start, indices);
    if (pivot == k - 1) {
      return;
    }
    if (pivot < k) {
      start = pivot + 1;
    } else {
      end = pivot;
    }
  }
  finish(candidates + start, end - start, indices);
}
