// A context's threads. The thread that makes a call is the first of them, and the others help it.
#ifndef SNUG_CORE_POOL_H
#define SNUG_CORE_POOL_H

#include "runtime/core/launch.h"

#include <pthread.h>

typedef struct SnugPool SnugPool;

typedef struct SnugPoolPlan {
  SnugContext *context;
  int threads;
  char *scratch; // That of each thread, one after another.
  int64_t scratch_bytes;
  bool keep_subnormals;
} SnugPoolPlan;

// Returns 0 and sets `*pool`, or else an error number.
int snug_pool_start(const SnugPoolPlan *plan, SnugPool **pool);
void snug_pool_stop(SnugPool *pool);

// The calling thread's worker.
SnugWorker *snug_pool_caller(SnugPool *pool);

// Shares the tasks among all threads, the caller too, and returns when they are done.
void snug_pool_run(SnugPool *pool, SnugTask task, const void *arguments, int64_t count);

// From within a task: how many threads can be working on its job.
int snug_pool_sharers(const SnugPool *pool);

// Starts a thread with a small stack, which leaves signals to the program's own threads. Returns 0
// or an error number.
int snug_start_thread(pthread_t *thread, void *(*function)(void *), void *data);

#endif
