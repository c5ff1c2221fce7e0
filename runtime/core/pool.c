// A job is a function and a count. Threads claim its tasks by counting `unclaimed` down, and report
// them by counting `unfinished` down. A thread that holds an unreported task keeps the job alive,
// so only such a thread reads the job. The caller therefore waits for tasks and never for threads:
// a helper that is asleep or descheduled delays nothing.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/pool.h"

#include "runtime/core/host.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
  STACK_BYTES = 256 << 10,
  CACHE_LINE = 64,
  SPIN_NANOSECONDS = 100000, // Several times what it costs to sleep and be woken.
  SPINS_PER_CLOCK_READING = 64,
};

// Where threads sleep until a condition on the pool's atomics holds.
typedef struct Gate {
  pthread_mutex_t mutex;
  pthread_cond_t opened;
  atomic_bool has_sleepers;
} Gate;

typedef bool (*Condition)(SnugPool *pool);

typedef struct Member {
  SnugWorker worker;
  SnugPool *pool;
  pthread_t thread;
} Member;

struct SnugPool {
  _Atomic int64_t unclaimed; // Negative once threads have asked for more than there is.
  SnugTask task;
  const void *arguments;
  int64_t count;
  atomic_bool is_stopping;
  alignas(CACHE_LINE) _Atomic int64_t unfinished;
  alignas(CACHE_LINE) Gate work;
  Gate done;
  bool keep_subnormals;
  int member_count;
  Member members[];
};

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

static bool spin_until(SnugPool *pool, Condition condition) {
  int64_t deadline = 0;
  for (int spins = 1; !condition(pool); spins++) {
    relax();
    if (spins == SPINS_PER_CLOCK_READING) {
      deadline = snug_nanoseconds() + SPIN_NANOSECONDS;
    } else if (spins % SPINS_PER_CLOCK_READING == 0 && snug_nanoseconds() > deadline) {
      return false;
    }
  }
  return true;
}

// A thread that wakes too late for one job spins again, and so is ready for the next.
static void gate_wait(Gate *gate, SnugPool *pool, Condition condition) {
  while (!spin_until(pool, condition)) {
    pthread_mutex_lock(&gate->mutex);
    atomic_store(&gate->has_sleepers, true);
    if (!condition(pool)) {
      pthread_cond_wait(&gate->opened, &gate->mutex);
    }
    pthread_mutex_unlock(&gate->mutex);
  }
}

// Call this after making the condition true. Either the sleeper sees that, or this sees it.
static void gate_open(Gate *gate) {
  if (atomic_load(&gate->has_sleepers)) {
    pthread_mutex_lock(&gate->mutex);
    atomic_store(&gate->has_sleepers, false);
    pthread_mutex_unlock(&gate->mutex);
    pthread_cond_broadcast(&gate->opened);
  }
}

static void gate_destroy(Gate *gate) {
  pthread_mutex_destroy(&gate->mutex);
  pthread_cond_destroy(&gate->opened);
}

static bool has_news(SnugPool *pool) {
  return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->is_stopping);
}

static bool is_done(SnugPool *pool) {
  return atomic_load(&pool->unfinished) == 0;
}

// Returns whether this thread finished the job.
static bool take_tasks(SnugPool *pool, SnugWorker *worker) {
  int64_t taken = 0;
  for (int64_t left = 0; (left = atomic_fetch_sub(&pool->unclaimed, 1)) > 0; taken++) {
    pool->task(worker, pool->arguments, pool->count - left);
  }
  return taken > 0 && atomic_fetch_sub(&pool->unfinished, taken) == taken;
}

static void *help(void *argument) {
  Member *member = argument;
  SnugPool *pool = member->pool;
  snug_set_float_mode(pool->keep_subnormals);
  while (!atomic_load(&pool->is_stopping)) {
    if (take_tasks(pool, &member->worker)) {
      gate_open(&pool->done);
    }
    gate_wait(&pool->work, pool, has_news);
  }
  return NULL;
}

void snug_pool_run(SnugPool *pool, SnugTask task, const void *arguments, int64_t count) {
  SnugWorker *caller = snug_pool_caller(pool);
  pool->task = task;
  pool->arguments = arguments;
  pool->count = count;
  caller->is_sharing = true;
  if (pool->member_count == 1) {
    for (int64_t i = 0; i < count; i++) {
      task(caller, arguments, i);
    }
  } else {
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    atomic_store(&pool->unclaimed, count);
    gate_open(&pool->work);
    take_tasks(pool, caller);
    gate_wait(&pool->done, pool, is_done);
  }
  caller->is_sharing = false;
}

SnugWorker *snug_pool_caller(SnugPool *pool) {
  return &pool->members[0].worker;
}

int snug_pool_sharers(const SnugPool *pool) {
  return pool->count < pool->member_count ? (int)pool->count : pool->member_count;
}

// The thread inherits a full signal mask.
int snug_start_thread(pthread_t *thread, void *(*function)(void *), void *data) {
  pthread_attr_t attributes;
  int failure = pthread_attr_init(&attributes);
  if (failure != 0) {
    return failure;
  }
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGPROF);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  failure = pthread_create(thread, &attributes, function, data);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  return failure;
}

static int start_helpers(SnugPool *pool, int threads) {
  int failure = 0;
  while (failure == 0 && pool->member_count < threads) {
    Member *member = &pool->members[pool->member_count];
    failure = snug_start_thread(&member->thread, help, member);
    pool->member_count += failure == 0;
  }
  return failure;
}

int snug_pool_start(const SnugPoolPlan *plan, SnugPool **pool) {
  size_t bytes = sizeof(SnugPool) + (size_t)plan->threads * sizeof(Member);
  SnugPool *made = aligned_alloc(CACHE_LINE, (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
  if (made == NULL) {
    return ENOMEM;
  }
  *made = (SnugPool){
      .work = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
      .done = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
      .keep_subnormals = plan->keep_subnormals,
      .member_count = 1,
  };
  for (int i = 0; i < plan->threads; i++) {
    SnugWorker worker = {plan->context, plan->scratch + i * plan->scratch_bytes, i > 0, 0};
    made->members[i] = (Member){.worker = worker, .pool = made};
  }
  int failure = start_helpers(made, plan->threads);
  if (failure != 0) {
    snug_pool_stop(made);
    return failure;
  }
  *pool = made;
  return 0;
}

void snug_pool_stop(SnugPool *pool) {
  atomic_store(&pool->is_stopping, true);
  gate_open(&pool->work);
  for (int i = 1; i < pool->member_count; i++) {
    pthread_join(pool->members[i].thread, NULL);
  }
  gate_destroy(&pool->work);
  gate_destroy(&pool->done);
  free(pool);
}
