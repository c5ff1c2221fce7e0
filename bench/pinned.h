// Starts the threads of a short measurement each on its own core, where a scheduler would take some
// milliseconds to spread them. The file that includes this defines _GNU_SOURCE.
#ifndef BENCH_PINNED_H
#define BENCH_PINNED_H

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_t start_pinned(int number, void *(*function)(void *), void *data) {
  cpu_set_t allowed;
  cpu_set_t own;
  CPU_ZERO(&own);
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int core = 0, left = number % CPU_COUNT(&allowed); CPU_COUNT(&own) == 0; core++) {
    if (CPU_ISSET(core, &allowed) && left-- == 0) {
      CPU_SET(core, &own);
    }
  }
  pthread_attr_t attributes;
  pthread_t thread = 0;
  pthread_attr_init(&attributes);
  pthread_attr_setaffinity_np(&attributes, sizeof own, &own);
  if (pthread_create(&thread, &attributes, function, data) != 0) {
    fprintf(stderr, "cannot start thread %d\n", number);
    exit(1);
  }
  pthread_attr_destroy(&attributes);
  return thread;
}

#endif
