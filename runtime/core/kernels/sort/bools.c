// Top-k of bools, which is how a mask gives its positions: one pass lists the places of the better
// value, and a second, if k is not yet reached, those of the other.
#define WORD_BITS 64
#include "runtime/core/kernels/sort/words.h"
#include "runtime/core/topk.h"

enum { CHUNK = 64, TASK_ELEMENTS = 1 << 16 };

// Bit i is set if bool i of a chunk is true.
SNUG_INLINE uint64_t chunk_bits(const uint8_t *bools) {
  uint64_t bits = 0;
#if SNUG_LANES == 16
  Words bytes = load_words((const Word *)bools);
  __asm__("vptestmb %1, %1, %0" : "=k"(bits) : "v"(bytes));
#else
  SNUG_UNROLLED
  for (int i = 0; i < CHUNK; i += 8) {
    uint64_t eight;
    __builtin_memcpy(&eight, bools + i, sizeof eight);
    bits |= eight * 0x0102040810204080U >> 56 << i;
  }
#endif
  return bits;
}

// Appends places of the value to a list, until that is `end` long. Gives its length.
static int64_t list_places(const uint8_t *bools, int64_t length, bool value, int64_t *list,
                           int64_t count, int64_t end) {
  int64_t at = 0;
  for (; at + CHUNK <= length && count < end; at += CHUNK) {
    uint64_t bits = chunk_bits(bools + at) ^ (value ? 0 : UINT64_MAX);
    if (count + CHUNK > end || (bits & (bits - 1)) == 0) {
      for (; bits != 0 && count < end; bits &= bits - 1) {
        list[count++] = at + __builtin_ctzll(bits);
      }
      continue;
    }
#pragma GCC unroll 8
    for (int i = 0; i < CHUNK; i += LANES) {
      unsigned chosen = bits >> i & ((1U << LANES) - 1);
      store_chosen(lane_numbers() + (at + i), chosen, list + count);
      count += count_lanes(chosen);
    }
  }
  for (; at < length && count < end; at++) {
    list[count] = at;
    count += bools[at] == value;
  }
  return count;
}

static int64_t rows_per_task(const SnugTopK *problem) {
  return TASK_ELEMENTS / (problem->length + 1) + 1;
}

static void list_some_rows(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)worker;
  const SnugTopK *problem = arguments;
  int64_t end = snug_size_min((task + 1) * rows_per_task(problem), problem->rows);
  for (int64_t row = task * rows_per_task(problem); row < end; row++) {
    const uint8_t *bools = (const uint8_t *)problem->input + row * problem->input_stride;
    int64_t *list = problem->indices + row * problem->k;
    int64_t better =
        list_places(bools, problem->length, problem->largest, list, 0, problem->end_rank);
    list_places(bools, problem->length, !problem->largest, list, better, problem->end_rank);
    for (int64_t rank = 0; problem->values && rank < problem->end_rank; rank++) {
      ((uint8_t *)problem->values)[row * problem->k + rank] = (rank < better) == problem->largest;
    }
  }
}

void snug_sort_bools(SnugWorker *worker, int site, const SnugTopK *problem) {
  int64_t share = rows_per_task(problem);
  snug_launch(worker, site, list_some_rows, problem, (problem->rows + share - 1) / share);
}
