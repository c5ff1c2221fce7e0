// A random permutation of any size that takes no memory: each position is computed on its own.
#ifndef SNUG_RUNNER_DATA_SHUFFLE_H
#define SNUG_RUNNER_DATA_SHUFFLE_H

#include "io/random.h"

// A key that depends on both, for a shuffle of its own.
static inline uint64_t snug_derive_key(uint64_t key, uint64_t number) {
  uint64_t state = snug_next_random(&key) ^ number;
  return snug_next_random(&state);
}

// What comes at a place from 0 to below `count`. A Feistel network permutes the numbers below a
// power of 4, and is applied again until it gives one below `count`. Halves of fewer than 3 bits
// would mix poorly.
static inline int64_t snug_shuffled(uint64_t key, int64_t count, int64_t place) {
  enum { ROUNDS = 6 };
  int bits = 3;
  while (bits < 32 && (uint64_t)count > UINT64_C(1) << 2 * bits) {
    bits++;
  }
  uint64_t mask = (UINT64_C(1) << bits) - 1;
  uint64_t value = (uint64_t)place;
  do {
    for (uint64_t round = 0; round < ROUNDS; round++) {
      uint64_t low = value & mask;
      uint64_t state = key ^ (low << 3 | round);
      value = low << bits | (value >> bits ^ (snug_next_random(&state) & mask));
    }
  } while (value >= (uint64_t)count);
  return (int64_t)value;
}

#endif
