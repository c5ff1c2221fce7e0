// Bitonic sorting networks, for as many words as up to 16 registers hold.
//
// The word in lane l of vector v has the position l * vectors + v. So the commonest steps, between
// near positions, compare whole vectors and shuffle nothing. A transposition ends the sort.
#ifndef SNUG_CORE_KERNELS_SORT_NETWORK_H
#define SNUG_CORE_KERNELS_SORT_NETWORK_H

#include "runtime/core/kernels/sort/words.h"

enum { MOST_VECTORS = 16, MOST_NETWORK_WORDS = MOST_VECTORS * LANES };

// Puts each position and its partner, position ^ `flips`, in order.
SNUG_INLINE void exchange(Words *vectors, int count, int flips) {
  int lane_flips = flips / count;
  int highest_flip = 1 << (31 - __builtin_clz((unsigned)lane_flips | 1));
  snug_vi32 is_later = (snug_iota_vi32(0) & (lane_flips ? highest_flip * PARTS : 0)) != 0;
  snug_vi32 picks = snug_iota_vi32(0) + (is_later & SNUG_LANES);
  SNUG_UNROLLED
  for (int own = 0; own < count; own++) {
    int partner = own ^ (flips % count);
    if (own <= partner) {
      Words others = flip_lanes(vectors[partner], lane_flips);
      Words lesser = lesser_words(vectors[own], others);
      Words greater = greater_words(vectors[own], others);
      vectors[partner] = flip_lanes(shuffle_words(greater, lesser, picks), lane_flips);
      vectors[own] = shuffle_words(lesser, greater, picks);
    }
  }
}

#define EXCHANGE(flips, run)                                                                       \
  if ((flips) < (run) && (run) <= (count)*LANES) {                                                 \
    exchange(vectors, count, flips);                                                               \
  }

// Merges pairs of sorted runs into runs of this length. These are macros so that the compiler
// drops the steps that a network lacks before it expands them.
#define HALVE(distance, run) EXCHANGE(distance, 4 * (distance) <= (run) ? (run) : 0)
// clang-format off
#define MERGE(run)                                                                                 \
  EXCHANGE((run) - 1, run)                                                                         \
  HALVE(64, run) HALVE(32, run) HALVE(16, run) HALVE(8, run) HALVE(4, run) HALVE(2, run)           \
  HALVE(1, run)

// Leaves the words in the order of their positions.
SNUG_INLINE void sort_positions(Words *vectors, int count) {
  MERGE(2) MERGE(4) MERGE(8) MERGE(16) MERGE(32) MERGE(64) MERGE(128) MERGE(256)
}
// clang-format on

// A perfect shuffle of all the words, which moves one bit of a position from the vector's number to
// the lane's.
SNUG_INLINE void interleave(Words *vectors, int count) {
  snug_vi32 lane = snug_iota_vi32(0) / PARTS;
  snug_vi32 picks = (lane / 2 + lane % 2 * LANES) * PARTS + snug_iota_vi32(0) % PARTS;
  Words mixed[MOST_VECTORS];
  SNUG_UNROLLED
  for (int i = 0; i < count; i++) {
    mixed[i] =
        shuffle_words(vectors[i / 2], vectors[(i + count) / 2], picks + i % 2 * (SNUG_LANES / 2));
  }
  SNUG_UNROLLED
  for (int i = 0; i < count; i++) {
    vectors[i] = mixed[i];
  }
}

SNUG_INLINE void sort_vectors(Word *words, int count) {
  Words vectors[MOST_VECTORS];
  SNUG_UNROLLED
  for (int i = 0; i < count; i++) {
    vectors[i] = load_words(words + (int64_t)i * LANES);
  }
  sort_positions(vectors, count);
  SNUG_UNROLLED
  for (int round = 0; round < __builtin_ctz((unsigned)count); round++) {
    interleave(vectors, count);
  }
  SNUG_UNROLLED
  for (int i = 0; i < count; i++) {
    store_words(words + (int64_t)i * LANES, vectors[i]);
  }
}

// The size of the smallest network that takes so many words.
SNUG_INLINE int64_t network_size(int64_t count) {
  return count > MOST_NETWORK_WORDS / 2   ? MOST_NETWORK_WORDS
         : count > MOST_NETWORK_WORDS / 4 ? MOST_NETWORK_WORDS / 2
                                          : MOST_NETWORK_WORDS / 4;
}

static __attribute__((noinline)) void run_network(Word *words, int64_t size) {
  if (size == MOST_NETWORK_WORDS) {
    sort_vectors(words, MOST_VECTORS);
  } else if (size == MOST_NETWORK_WORDS / 2) {
    sort_vectors(words, MOST_VECTORS / 2);
  } else {
    sort_vectors(words, MOST_VECTORS / 4);
  }
}

#endif
