// Prints the GFLOP/s that so many threads reach on nothing but multiply-adds of f32 vectors, over
// about a tenth of a second. Compile with -O2 -march=native -ffp-contract=fast -pthread.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "clock.h"
#include "pinned.h"

#include <stdio.h>
#include <stdlib.h>

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

// Enough independent chains to hide the latency, and few enough to stay in 16 registers.
enum { CHAINS = 12, ROUNDS = 50000000, MOST_THREADS = 1024 };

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
  long threads = count == 2 ? strtol(words[1], NULL, 10) : 0;
  if (threads < 1 || threads > MOST_THREADS) {
    fprintf(stderr, "usage: fma_peak THREADS\n");
    return 2;
  }
  pthread_t workers[MOST_THREADS];
  float results[MOST_THREADS] = {0};
  double start = seconds();
  for (int i = 0; i < threads; i++) {
    workers[i] = start_pinned(i, spin, &results[i]);
  }
  for (int i = 0; i < threads; i++) {
    pthread_join(workers[i], NULL);
  }
  printf("%.1f\n", 2.0 * LANES * CHAINS * ROUNDS * (double)threads / (seconds() - start) / 1e9);
  return 0;
}
