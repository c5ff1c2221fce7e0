// Selection and sorting of the candidates for a large top-k: in place, with no allocation, and in
// O(n log n) time at worst.
#ifndef SNUG_CORE_SELECT_H
#define SNUG_CORE_SELECT_H

#include <stdint.h>

// An element of a row. Of two, the better has the larger key, or else the lower index.
typedef struct SnugCandidate {
  uint64_t key;
  int64_t place;
} SnugCandidate;

// `indices` gives the index of each place. If it is null, the places are in the order of the
// indices.

// Moves the k best to the front, the worst of them last. k is from 1 to `count`.
void snug_select_best(SnugCandidate *candidates, int64_t count, int64_t k, const int64_t *indices);

// Best first.
void snug_sort_best(SnugCandidate *candidates, int64_t count, const int64_t *indices);

#endif
