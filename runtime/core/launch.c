// What generated code calls while it runs: launches, their profile, copies, ranks, and failure.
#include "runtime/core/context.h"

#include "runtime/core/host.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void snug_parallel(SnugWorker *worker, SnugTask task, const void *arguments, int64_t count) {
  if (count > 1 && !worker->is_sharing) {
    snug_pool_run(worker->context->pool, task, arguments, count);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    task(worker, arguments, i);
  }
}

void snug_rounds(SnugWorker *worker, SnugTask round, const void *arguments, int64_t count,
                 double last) {
  enum { EVEN_ROUNDS = 16 }; // With so many for each thread, those left over hardly count.
  int threads = worker->context->threads;
  int64_t left_over = count > 0 && count / EVEN_ROUNDS < threads ? (count - 1) % threads + 1 : 0;
  double work = (double)left_over - (count > threads ? 1 - last : 0);
  left_over = 4 * work > 3 * threads ? 0 : left_over;
  snug_parallel(worker, round, arguments, count - left_over);
  for (int64_t i = count - left_over; i < count; i++) {
    round(worker, arguments, i);
  }
}

void snug_launch(SnugWorker *worker, int site, SnugTask task, const void *arguments,
                 int64_t count) {
  SnugContext *context = worker->context;
  worker->site = site;
  if (context->costs == NULL) {
    snug_parallel(worker, task, arguments, count);
    return;
  }
  int64_t start = snug_nanoseconds();
  snug_parallel(worker, task, arguments, count);
  int64_t elapsed = snug_nanoseconds() - start;
  int sharers = worker->is_sharing ? snug_pool_sharers(context->pool) : 1;
  __atomic_fetch_add(&context->costs[site].launches, 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&context->costs[site].nanoseconds, elapsed / sharers, __ATOMIC_RELAXED);
}

// A worker that is sharing has run them in order already. It must not take a failure back either,
// since the other workers go on meanwhile, and one of them may be about to look for its own.
void snug_launch_check(SnugWorker *worker, int site, SnugTask task, const void *arguments,
                       int64_t count) {
  bool had_failed = snug_failed(worker);
  snug_launch(worker, site, task, arguments, count);
  if (had_failed || !snug_failed(worker) || count < 2 || worker->is_sharing) {
    return;
  }
  atomic_store(&worker->context->has_failed, false);
  for (int64_t i = 0; i < count && !snug_failed(worker); i++) {
    task(worker, arguments, i);
  }
  atomic_store(&worker->context->has_failed, true); // A copy may have failed instead.
}

static void start_copy(SnugWorker *worker, int ticket, SnugCopy copy) {
  SnugContext *context = worker->context;
  if (!snug_failed(worker)) {
    copy.bytes = copy.bytes > 0 ? copy.bytes : 0;
    *(copy.is_store ? &context->traffic.stored_bytes : &context->traffic.fetched_bytes) +=
        copy.bytes;
    context->backend->start_copy(context, ticket, copy);
  }
}

void snug_fetch(SnugWorker *worker, int ticket, void *to, int64_t home, int64_t bytes) {
  start_copy(worker, ticket, (SnugCopy){to, home, bytes, false});
}

void snug_store(SnugWorker *worker, int ticket, const void *from, int64_t home, int64_t bytes) {
  start_copy(worker, ticket, (SnugCopy){(char *)from, home, bytes, true});
}

void snug_await(SnugWorker *worker, int ticket) {
  if (!snug_failed(worker)) {
    worker->context->backend->await_copy(worker->context, ticket);
  }
}

SnugShare snug_share_of_rank(const SnugContext *context, int rank, int64_t units, int64_t whole) {
  int64_t least = units / context->ranks.count;
  int64_t longer = units % context->ranks.count;
  int64_t unit = units > 0 ? whole / units : 0;
  return (SnugShare){rank, (rank * least + (rank < longer ? rank : longer)) * unit,
                     (least + (rank < longer)) * unit};
}

SnugShare snug_share(const SnugWorker *worker, int64_t batch) {
  return snug_share_of_rank(worker->context, worker->context->ranks.own, batch, batch);
}

void snug_start_exchange(SnugWorker *worker, SnugCollective call) {
  SnugContext *context = worker->context;
  if (!snug_failed(worker)) {
    context->model->exchange->begin(worker, context->started_exchanges, call);
    context->started_exchanges += !snug_failed(worker);
  }
}

void snug_await_exchange(SnugWorker *worker, int site) {
  SnugContext *context = worker->context;
  if (context->awaited_exchanges < context->started_exchanges) {
    context->model->exchange->await(worker, context->awaited_exchanges++, site);
  }
}

void snug_finish_exchanges(SnugWorker *worker) {
  while (worker->context->awaited_exchanges < worker->context->started_exchanges) {
    snug_await_exchange(worker, 0);
  }
}

void snug_fail(SnugWorker *worker, const char *message, int64_t first, int64_t second) {
  SnugContext *context = worker->context;
  if (snug_failed(worker) || atomic_exchange(&context->has_failed, true)) {
    return;
  }
  int length = 0;
  while (*message != '\0' && length < SNUG_ERROR_BYTES - 1) {
    if (strncmp(message, "{0}", 3) == 0 || strncmp(message, "{1}", 3) == 0) {
      length += snprintf(context->error + length, (size_t)(SNUG_ERROR_BYTES - length), "%" PRId64,
                         message[1] == '0' ? first : second);
      message += 3;
    } else {
      context->error[length++] = *message++;
    }
  }
  context->error[length < SNUG_ERROR_BYTES ? length : SNUG_ERROR_BYTES - 1] = '\0';
}

void snug_fail_index(SnugWorker *worker, int64_t index, int64_t extent) {
  const SnugModel *model = worker->context->model;
  const char *place = worker->site < model->site_count ? model->sites[worker->site].place : "";
  char message[SNUG_ERROR_BYTES];
  snprintf(message, sizeof message, "%s%sindex {0} is out of range for an axis of length {1}",
           place, *place ? ": " : "");
  snug_fail(worker, message, index, extent);
}

bool snug_failed(const SnugWorker *worker) {
  return atomic_load_explicit(&worker->context->has_failed, memory_order_relaxed);
}

void snug_begin_writes(SnugWorker *worker) {
  atomic_store_explicit(&worker->context->has_written, true, memory_order_relaxed);
}
