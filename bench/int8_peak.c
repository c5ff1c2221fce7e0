// Prints the GOP/s that so many threads reach on nothing but exact products of bytes: by the dot
// product, or without one by pairs of 16 bits. Compile with -O2 -march=native -pthread -I ROOT.
#include "peak.h"

#include "runtime/core/vector/dot.h"

enum { STEPS = SNUG_HAS_DOT ? 4 : 2 };

static void *spin(void *result) {
  volatile int32_t unknown = 3;
  snug_vi32 factor = snug_splat_vi32(unknown);
  snug_vi32 sums[CHAINS];
  for (int i = 0; i < CHAINS; i++) {
    sums[i] = snug_splat_vi32(unknown);
  }
  for (int round = 0; round < ROUNDS; round++) {
    SNUG_UNROLLED for (int i = 0; i < CHAINS; i++) {
#if SNUG_HAS_DOT
      sums[i] = snug_add_dot(sums[i], factor, factor);
#else
      sums[i] = snug_add_short_dot(sums[i], factor, factor);
#endif
    }
  }
  SNUG_UNROLLED for (int i = 0; i < CHAINS; i++) {
    *(float *)result += (float)sums[i][0];
  }
  return NULL;
}

int main(int count, char **words) {
  return print_peak(count, words, spin, SNUG_LANES * STEPS);
}
