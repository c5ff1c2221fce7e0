// Top-k of short rows, one row in each lane. An element's rank is the number of those that beat it,
// and comparing all pairs gives that with no branch and no tie to break.
#ifndef SNUG_CORE_KERNELS_SORT_RANKS_H
#define SNUG_CORE_KERNELS_SORT_RANKS_H

#include "runtime/core/kernels/sort/keys.h"

enum { TASK_ROWS = 2048 };

// Of keys or of places: a vector for each column.
typedef Word Columns[SNUG_TOPK_SHORT_ROW][LANES];

SNUG_INLINE void load_columns(const SnugTopK *problem, int64_t size, const char *input,
                              int64_t rows, Columns bits) {
  int64_t stride = problem->input_stride * size;
  for (int64_t column = 0, length = problem->length; column < length; column++) {
    const char *element = input + column * size;
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < rows; lane++, element += stride) {
      bits[column][lane] = element_bits(size, element);
    }
  }
}

// Replaces the elements of each row by the places that have the wanted ranks.
static void find_places(const SnugTopK *problem, Keying keying, Columns columns) {
  int64_t length = problem->length;
  Words keys[SNUG_TOPK_SHORT_ROW];
  Words ranks[SNUG_TOPK_SHORT_ROW];
  for (int64_t column = 0; column < length; column++) {
    Words key = keys[column] = keys_of_bits(keying, load_words(columns[column]));
    Words rank = splat_word((Word)column);
    for (int64_t earlier = 0; earlier < column; earlier++) {
      Words is_beaten = key < keys[earlier];
      ranks[earlier] -= is_beaten;
      rank += is_beaten;
    }
    ranks[column] = rank;
  }
  for (int64_t rank = problem->first_rank; rank < problem->end_rank; rank++) {
    Words places = {0};
    for (int64_t column = 1; column < length; column++) {
      places |= (ranks[column] == (Word)rank) & (Word)column;
    }
    store_words(columns[rank], places);
  }
}

SNUG_INLINE void store_columns(const SnugTopK *problem, int64_t size, const char *input,
                               int64_t first_row, int64_t rows, Columns places) {
  const SnugTopK own = *problem; // Stores of bytes could change the original.
  for (int64_t rank = own.first_rank; rank < own.end_rank; rank++) {
    int64_t slot = first_row * own.k + rank;
    for (int64_t lane = 0; own.values && lane < rows; lane++) {
      __builtin_memcpy((char *)own.values + (slot + lane * own.k) * size,
                       input + (lane * own.input_stride + places[rank][lane]) * size, size);
    }
    for (int64_t lane = 0; own.indices && lane < rows; lane++) {
      own.indices[slot + lane * own.k] = places[rank][lane];
    }
  }
}

static void rank_some_rows(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  const SnugTopK *problem = arguments;
  Keying keying = keying_of(problem);
  Columns columns;
  __builtin_memset(columns, 0, (uint64_t)problem->length * sizeof columns[0]);
  int64_t end = snug_size_min((task + 1) * TASK_ROWS, problem->rows);
  for (int64_t first = task * TASK_ROWS; first < end; first += LANES) {
    int64_t rows = snug_size_min(end - first, LANES);
    const char *input = (const char *)problem->input + first * problem->input_stride * keying.bytes;
    WITH_ELEMENT_SIZE(keying.bytes, load_columns(problem, size, input, rows, columns))
    find_places(problem, keying, columns);
    WITH_ELEMENT_SIZE(keying.bytes, store_columns(problem, size, input, first, rows, columns))
  }
}

static void rank_rows(SnugWorker *worker, int site, const SnugTopK *problem) {
  snug_launch(worker, site, rank_some_rows, problem, (problem->rows + TASK_ROWS - 1) / TASK_ROWS);
}

#endif
