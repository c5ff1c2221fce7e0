// Prints the GB/s at which so many threads read a buffer that is far larger than the caches. It is
// the best of several ways to read, all in huge pages if the kernel gives them.
// Compile with -O2 -march=native -pthread.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../clock.h"
#include "../pinned.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__AVX512F__)
enum { VECTOR = 64 };
#elif defined(__AVX2__)
enum { VECTOR = 32 };
#else
enum { VECTOR = 16 };
#endif

enum { LINE = 64, HUGE_PAGE = 2 << 20, MOST_THREADS = 1024, MOST_STREAMS = 16 };
enum { LEAST_BYTES = 1 << 30, LEAST_THREAD_BYTES = 64 << 20, PREFETCH_BYTES = 2048 };

// Streams that lay a power of two apart would compete for the same sets of the cache.
enum { STAGGER_LINES = 69 };

typedef uint64_t Words __attribute__((vector_size(VECTOR)));

typedef struct Stretch {
  const char *start;
  size_t stream_bytes;
  size_t streams; // Places that are read side by side, each of which a prefetcher can follow.
  size_t ahead;   // How far to prefetch by instruction, or 0.
  volatile uint64_t sum;
} Stretch;

static void *read_stretch(void *argument) {
  Stretch *stretch = argument;
  const Stretch way = *stretch;
  Words sum = {0};
  for (size_t offset = 0; offset < way.stream_bytes; offset += LINE) {
    for (size_t stream = 0; stream < way.streams; stream++) {
      const char *line = way.start + stream * way.stream_bytes + offset;
      if (way.ahead > 0) {
        __builtin_prefetch(line + way.ahead);
      }
      for (int part = 0; part < LINE; part += VECTOR) {
        sum += *(const Words *)(line + part);
      }
    }
  }
  for (size_t lane = 0; lane < VECTOR / sizeof(uint64_t); lane++) {
    stretch->sum += sum[lane];
  }
  return NULL;
}

// Bytes a second, for one pass over the buffer.
static double read_all(const char *buffer, size_t thread_bytes, size_t threads, size_t streams,
                       size_t ahead) {
  static pthread_t workers[MOST_THREADS];
  static Stretch stretches[MOST_THREADS];
  size_t stream_bytes = thread_bytes / streams - (size_t)STAGGER_LINES * LINE;
  double start = seconds();
  for (size_t i = 0; i < threads; i++) {
    stretches[i] = (Stretch){buffer + i * thread_bytes, stream_bytes, streams, ahead, 0};
    workers[i] = start_pinned((int)i, read_stretch, &stretches[i]);
  }
  for (size_t i = 0; i < threads; i++) {
    pthread_join(workers[i], NULL);
  }
  return (double)(stream_bytes * streams * threads) / (seconds() - start);
}

int main(int count, char **words) {
  size_t threads = count == 2 ? strtoul(words[1], NULL, 10) : 0;
  if (threads < 1 || threads > MOST_THREADS) {
    fprintf(stderr, "usage: bandwidth THREADS\n");
    return 2;
  }
  size_t thread_bytes = LEAST_BYTES / threads / HUGE_PAGE * HUGE_PAGE;
  if (thread_bytes < LEAST_THREAD_BYTES) {
    thread_bytes = LEAST_THREAD_BYTES;
  }
  size_t bytes = thread_bytes * threads;
  char *buffer = aligned_alloc(HUGE_PAGE, bytes);
  if (buffer == NULL) {
    fprintf(stderr, "cannot allocate %zu bytes\n", bytes);
    return 1;
  }
  madvise(buffer, bytes, MADV_HUGEPAGE);
  memset(buffer, 1, bytes); // Pages that were never written are all one page of zeros.
  double best = 0;
  for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
    for (size_t ahead = 0; ahead <= PREFETCH_BYTES; ahead += PREFETCH_BYTES) {
      double rate = read_all(buffer, thread_bytes, threads, streams, ahead);
      best = rate > best ? rate : best;
    }
  }
  printf("%.2f\n", best / 1e9);
  free(buffer);
  return 0;
}
