// What generated code asks of the runtime during a call: threads, copies, ranks and errors.
#ifndef SNUG_CORE_LAUNCH_H
#define SNUG_CORE_LAUNCH_H

#include "runtime/core/collective.h"
#include "runtime/core/model.h"
#include "runtime/core/snug.h"

// One thread's view of a context.
struct SnugWorker {
  SnugContext *context;
  char *scratch;   // `thread_bytes` of its own, aligned to 64.
  bool is_sharing; // It is running one of several tasks that the threads share.
  int site;        // Of its latest launch.
};

typedef union SnugArgument {
  void *pointer;
  int64_t size;
} SnugArgument;

typedef void (*SnugTask)(SnugWorker *worker, const void *arguments, int64_t task);

// Runs tasks 0 to `count` - 1, each on whichever thread is free, and returns when all are done. A
// worker that is already sharing runs them itself, in order. So does a worker with a single task,
// which does not count as sharing: what that task launches may still use every thread.
void snug_parallel(SnugWorker *worker, SnugTask task, const void *arguments, int64_t count);

// The same for the rounds of a loop. Where the last few would leave threads idle, the worker runs
// those itself, and the threads share their kernels. The last round has the share `last` of
// another's work.
void snug_rounds(SnugWorker *worker, SnugTask round, const void *arguments, int64_t count,
                 double last);

// `snug_parallel`, with the time charged to `site` when a profile is being taken.
void snug_launch(SnugWorker *worker, int site, SnugTask task, const void *arguments, int64_t count);

// For tasks that check indices. If one fails they are run again in order, so that the bad index
// that is reported is always the first.
void snug_launch_check(SnugWorker *worker, int site, SnugTask task, const void *arguments,
                       int64_t count);

// Fails the call; the first failure is kept. In the message, "{0}" and "{1}" stand for the numbers.
void snug_fail(SnugWorker *worker, const char *message, int64_t first, int64_t second);
bool snug_failed(const SnugWorker *worker);

// The same for a bad index, with the place of the kernel that this worker launched.
void snug_fail_index(SnugWorker *worker, int64_t index, int64_t extent);

// Start a copy from or to a place among the model's offloaded bytes, and wait for the copy that has
// the ticket. Copies run in the order in which they start. A wait fails the call if a copy has.
void snug_fetch(SnugWorker *worker, int ticket, void *to, int64_t home, int64_t bytes);
void snug_store(SnugWorker *worker, int ticket, const void *from, int64_t home, int64_t bytes);
void snug_await(SnugWorker *worker, int ticket);

// This rank's part of a batch. The first ranks take one more where it does not divide.
typedef struct SnugShare {
  int64_t rank;
  int64_t start;
  int64_t length;
} SnugShare;

SnugShare snug_share(const SnugWorker *worker, int64_t batch);

// Start an exchange, and wait for the oldest that has not been waited for. Exchanges run in the
// order in which they start. A profile charges the wait to `site`.
void snug_start_exchange(SnugWorker *worker, SnugCollective call);
void snug_await_exchange(SnugWorker *worker, int site);

// Says that state is about to change, so that a later failure spoils the context.
void snug_begin_writes(SnugWorker *worker);

#endif
