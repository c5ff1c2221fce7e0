// Prints the GFLOP/s that so many threads reach on nothing but multiply-adds of f32 vectors.
// Compile with -O2 -march=native -ffp-contract=fast -pthread.
#include "peak.h"

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));

static void *spin(void *result) {
  volatile float unknown = 0.5F;
  Floats factor = (Floats){0} + unknown;
  Floats sums[CHAINS];
  for (int i = 0; i < CHAINS; i++) {
    sums[i] = (Floats){0} + unknown;
  }
  for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) {
      sums[i] = sums[i] * factor + factor;
    }
  }
  for (int i = 0; i < CHAINS; i++) {
    for (int lane = 0; lane < LANES; lane++) {
      *(float *)result += sums[i][lane];
    }
  }
  return NULL;
}

int main(int count, char **words) {
  return print_peak(count, words, spin, LANES);
}
