// A small generator for made-up inputs and for sampling. A model's own draws do not come from here.
#ifndef SNUG_IO_RANDOM_H
#define SNUG_IO_RANDOM_H

#include <stdint.h>

static inline void snug_skip_random(uint64_t *state, uint64_t draws) {
  *state += draws * UINT64_C(0x9E3779B97F4A7C15);
}

// SplitMix64. Any state is a good seed.
static inline uint64_t snug_next_random(uint64_t *state) {
  snug_skip_random(state, 1);
  uint64_t bits = *state;
  bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
  return bits ^ bits >> 31;
}

#endif
