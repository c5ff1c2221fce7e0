// The clock of the benchmarks' C programs.
#ifndef BENCH_CLOCK_H
#define BENCH_CLOCK_H

#include <time.h>

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
