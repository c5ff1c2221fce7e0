// Times a loop of nothing but multiply-adds on several threads, over about a tenth of a second.
#ifndef BENCH_PEAK_H
#define BENCH_PEAK_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "clock.h"
#include "pinned.h"

#include <stdio.h>
#include <stdlib.h>

// Enough independent chains to hide the latency, and few enough to stay in 16 registers.
enum { CHAINS = 12, ROUNDS = 50000000, MOST_THREADS = 1024 };

// `spin` adds its sums to the float that it is given. Each of its steps has so many multiply-adds.
static inline int print_peak(int count, char **words, void *(*spin)(void *), int multiply_adds) {
  long threads = count == 2 ? strtol(words[1], NULL, 10) : 0;
  if (threads < 1 || threads > MOST_THREADS) {
    fprintf(stderr, "usage: %s THREADS\n", words[0]);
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
  double operations = 2.0 * multiply_adds * CHAINS * ROUNDS * (double)threads;
  printf("%.1f\n", operations / (seconds() - start) / 1e9);
  return 0;
}

#endif
