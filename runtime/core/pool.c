// The thread pool, with work stealing. A job is a function and a count of tasks. Each thread owns a
// range of the tasks, the same part of every job, so it mostly reads what it wrote in the job
// before. When its own are done it steals from the others.
//
// Threads claim tasks by counting a range's `unclaimed` down, and report them by counting
// `unfinished` down. A thread that holds an unreported task keeps the job alive, so only such a
// thread reads the job. The caller therefore waits for tasks and never for threads: a helper that
// is asleep or descheduled delays nothing.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/core/pool.h"

#include "runtime/core/host.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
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
typedef struct WaitQueue {
  pthread_mutex_t mutex;
  pthread_cond_t woken;
  atomic_bool has_sleepers;
} WaitQueue;

typedef struct PoolThread {
  alignas(CACHE_LINE) _Atomic int64_t unclaimed; // Negative once threads have asked for too many.
  int64_t end;                                   // Of its range of tasks.
  alignas(CACHE_LINE) SnugWorker worker;
  SnugPool *pool;
  pthread_t thread;
  uint64_t last_job; // The latest that it has looked at.
} PoolThread;

typedef bool (*Condition)(const PoolThread *member);

struct SnugPool {
  _Atomic uint64_t job; // Counts them.
  SnugTask task;
  const void *arguments;
  int64_t count;
  atomic_bool is_stopping;
  alignas(CACHE_LINE) _Atomic int64_t unfinished;
  alignas(CACHE_LINE) WaitQueue work;
  WaitQueue done;
  bool keep_subnormals;
  // There are more threads than cores, so what one awaits may need its core. Otherwise yielding
  // would only hand the core to another process.
  bool is_oversubscribed;
  int member_count;
  int started_count;
  PoolThread members[];
};

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

static bool spin_until(const PoolThread *member, Condition condition) {
  int64_t start = 0;
  for (int spins = 1; !condition(member); spins++) {
    relax();
    if (spins % SPINS_PER_CLOCK_READING != 0) {
      continue;
    }
    int64_t now = snug_nanoseconds();
    start = spins == SPINS_PER_CLOCK_READING ? now : start;
    if (now - start > SPIN_NANOSECONDS) {
      return false;
    }
    if (member->pool->is_oversubscribed) {
      sched_yield();
    }
  }
  return true;
}

// A thread that wakes too late for one job spins again, and so is ready for the next.
static void queue_wait(WaitQueue *queue, const PoolThread *member, Condition condition) {
  while (!spin_until(member, condition)) {
    pthread_mutex_lock(&queue->mutex);
    atomic_store(&queue->has_sleepers, true);
    if (!condition(member)) {
      pthread_cond_wait(&queue->woken, &queue->mutex);
    }
    pthread_mutex_unlock(&queue->mutex);
  }
}

// Call this after making the condition true. Either the sleeper sees that, or this sees it.
static void queue_wake(WaitQueue *queue) {
  if (atomic_load(&queue->has_sleepers)) {
    pthread_mutex_lock(&queue->mutex);
    atomic_store(&queue->has_sleepers, false);
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->woken);
  }
}

static void queue_destroy(WaitQueue *queue) {
  pthread_mutex_destroy(&queue->mutex);
  pthread_cond_destroy(&queue->woken);
}

static bool has_new_job(const PoolThread *member) {
  const SnugPool *pool = member->pool;
  return atomic_load(&pool->job) != member->last_job || atomic_load(&pool->is_stopping);
}

static bool is_done(const PoolThread *member) {
  return atomic_load(&member->pool->unfinished) == 0;
}

// Runs the owner's unclaimed tasks, and returns how many there were.
static int64_t take_range(PoolThread *member, PoolThread *owner) {
  const SnugPool *pool = member->pool;
  int64_t taken = 0;
  for (int64_t left = 0; atomic_load_explicit(&owner->unclaimed, memory_order_relaxed) > 0 &&
                         (left = atomic_fetch_sub(&owner->unclaimed, 1)) > 0;
       taken++) {
    pool->task(&member->worker, pool->arguments, owner->end - left);
  }
  return taken;
}

// Returns whether this thread finished the job.
static bool take_tasks(PoolThread *member) {
  SnugPool *pool = member->pool;
  int64_t taken = 0;
  for (int i = 0; i < pool->member_count; i++) {
    taken += take_range(member, &pool->members[(member - pool->members + i) % pool->member_count]);
  }
  return taken > 0 && atomic_fetch_sub(&pool->unfinished, taken) == taken;
}

static void *help(void *argument) {
  PoolThread *member = argument;
  SnugPool *pool = member->pool;
  snug_set_float_mode(pool->keep_subnormals);
  while (!atomic_load(&pool->is_stopping)) {
    member->last_job = atomic_load(&pool->job);
    if (take_tasks(member)) {
      queue_wake(&pool->done);
    }
    queue_wait(&pool->work, member, has_new_job);
  }
  return NULL;
}

static void deal_tasks(SnugPool *pool) {
  int64_t share = pool->count / pool->member_count;
  int64_t extra = pool->count % pool->member_count;
  atomic_store_explicit(&pool->unfinished, pool->count, memory_order_relaxed);
  for (int64_t i = 0, end = 0; i < pool->member_count; i++) {
    pool->members[i].end = end += share + (i < extra);
    atomic_store_explicit(&pool->members[i].unclaimed, share + (i < extra), memory_order_release);
  }
  atomic_fetch_add(&pool->job, 1);
}

void snug_pool_run(SnugPool *pool, SnugTask task, const void *arguments, int64_t count) {
  PoolThread *caller = &pool->members[0];
  pool->task = task;
  pool->arguments = arguments;
  pool->count = count;
  caller->worker.is_sharing = true;
  if (pool->member_count == 1) {
    for (int64_t i = 0; i < count; i++) {
      task(&caller->worker, arguments, i);
    }
  } else {
    deal_tasks(pool);
    queue_wake(&pool->work);
    take_tasks(caller);
    queue_wait(&pool->done, caller, is_done);
  }
  caller->worker.is_sharing = false;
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

static int start_helpers(SnugPool *pool) {
  int failure = 0;
  while (failure == 0 && pool->started_count < pool->member_count) {
    PoolThread *member = &pool->members[pool->started_count];
    failure = snug_start_thread(&member->thread, help, member);
    pool->started_count += failure == 0;
  }
  return failure;
}

int snug_pool_start(const SnugPoolPlan *plan, SnugPool **pool) {
  size_t bytes = sizeof(SnugPool) + (size_t)plan->threads * sizeof(PoolThread);
  SnugPool *made = aligned_alloc(CACHE_LINE, (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
  if (made == NULL) {
    return ENOMEM;
  }
  *made = (SnugPool){
      .work = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
      .done = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false},
      .keep_subnormals = plan->keep_subnormals,
      .is_oversubscribed = plan->threads > snug_host_cores(),
      .member_count = plan->threads,
      .started_count = 1,
  };
  for (int i = 0; i < plan->threads; i++) {
    SnugWorker worker = {plan->context, plan->scratch + i * plan->scratch_bytes, i > 0, 0};
    made->members[i] = (PoolThread){.worker = worker, .pool = made};
  }
  int failure = start_helpers(made);
  if (failure != 0) {
    snug_pool_stop(made);
    return failure;
  }
  *pool = made;
  return 0;
}

void snug_pool_stop(SnugPool *pool) {
  atomic_store(&pool->is_stopping, true);
  queue_wake(&pool->work);
  for (int i = 1; i < pool->started_count; i++) {
    pthread_join(pool->members[i].thread, NULL);
  }
  queue_destroy(&pool->work);
  queue_destroy(&pool->done);
  free(pool);
}
