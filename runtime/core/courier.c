// The back end of a CPU model that offloads: the CPU's own, and a thread that carries bytes between
// the arena and the depot, in order. Only such a model names it, so no other links it.
//
// Copies are numbered as they start, and a ticket remembers its copy's number, so a wait is for a
// count. A copy holds its ticket until it is waited for, which bounds the queue.
#include "runtime/core/context.h"

#include "runtime/core/depot.h"
#include "runtime/core/host.h"

#include <stdlib.h>
#include <string.h>

typedef struct Berth {
  SnugCopy copy;  // An item of the queue, which is a ring.
  int64_t number; // How many copies must have ended for the ticket of this index.
} Berth;

typedef struct SnugCourier {
  SnugDepot depot;
  pthread_t thread;
  bool has_thread;
  pthread_mutex_t lock;   // Guards all that follows.
  pthread_cond_t changed; // Only the thread and the caller wait, and never both.
  bool is_stopping;
  int64_t started;
  int64_t ended;
  int failure; // The error number of the call's first copy that failed. Later ones are skipped.
  SnugCopy failed;
  int berth_count;
  Berth berths[];
} SnugCourier;

static void *carry(void *data) {
  SnugCourier *courier = data;
  pthread_mutex_lock(&courier->lock);
  while (!courier->is_stopping) {
    if (courier->ended == courier->started) {
      pthread_cond_wait(&courier->changed, &courier->lock);
      continue;
    }
    if (courier->failure == 0) {
      SnugCopy copy = courier->berths[courier->ended % courier->berth_count].copy;
      pthread_mutex_unlock(&courier->lock);
      int failure = snug_depot_copy(&courier->depot, copy);
      pthread_mutex_lock(&courier->lock);
      courier->failure = failure;
      courier->failed = copy;
    }
    courier->ended++;
    pthread_cond_broadcast(&courier->changed);
  }
  pthread_mutex_unlock(&courier->lock);
  return NULL;
}

static SnugStatus start_courier(SnugContext *context, const char *folder) {
  int count = context->model->plan.ticket_count;
  SnugCourier *courier = calloc(1, sizeof *courier + (size_t)count * sizeof(Berth));
  if (courier == NULL) {
    return snug_refuse(context, SNUG_NO_MEMORY, "not enough memory for a context");
  }
  *courier = (SnugCourier){
      .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .berth_count = count};
  context->courier = courier;
  SnugStatus status = snug_depot_open(context, folder, &courier->depot);
  if (status != SNUG_OK) {
    return status;
  }
  int failure = snug_start_thread(&courier->thread, carry, courier);
  courier->has_thread = failure == 0;
  return failure == 0 ? SNUG_OK
                      : snug_refuse(context, SNUG_NO_MEMORY,
                                    "cannot start the thread that offloads: %s", strerror(failure));
}

static void stop_courier(SnugContext *context) {
  SnugCourier *courier = context->courier;
  if (courier->has_thread) {
    pthread_mutex_lock(&courier->lock);
    courier->is_stopping = true;
    pthread_cond_broadcast(&courier->changed);
    pthread_mutex_unlock(&courier->lock);
    pthread_join(courier->thread, NULL);
  }
  snug_depot_close(&courier->depot);
  pthread_cond_destroy(&courier->changed);
  pthread_mutex_destroy(&courier->lock);
  free(courier);
}

static void start_copy(SnugContext *context, int ticket, SnugCopy copy) {
  SnugCourier *courier = context->courier;
  pthread_mutex_lock(&courier->lock);
  courier->berths[courier->started % courier->berth_count].copy = copy;
  courier->berths[ticket].number = ++courier->started;
  pthread_mutex_unlock(&courier->lock);
  pthread_cond_broadcast(&courier->changed);
}

// Returns whether all copies so far have succeeded.
static bool wait_for(SnugContext *context, int64_t number) {
  SnugCourier *courier = context->courier;
  pthread_mutex_lock(&courier->lock);
  while (courier->ended < number) {
    int64_t start = snug_nanoseconds();
    pthread_cond_wait(&courier->changed, &courier->lock);
    context->traffic.stalled_nanoseconds += snug_nanoseconds() - start;
  }
  bool ok = courier->failure == 0;
  pthread_mutex_unlock(&courier->lock);
  return ok;
}

static void await_copy(SnugContext *context, int ticket) {
  if (!wait_for(context, context->courier->berths[ticket].number)) {
    atomic_store(&context->has_failed, true);
  }
}

static SnugStatus report(SnugContext *context, SnugCopy copy, int failure) {
  return failure == 0
             ? SNUG_OK
             : snug_refuse(context, SNUG_FILE_ERROR, "cannot %s the offload file in %s: %s",
                           copy.is_store ? "write" : "read", context->courier->depot.folder,
                           strerror(failure));
}

// Waits for what a failed routine has left in flight, and reports a copy that failed. The thread is
// idle once all copies have ended, so its fields need no lock.
static SnugStatus finish_copies(SnugContext *context) {
  SnugCourier *courier = context->courier;
  wait_for(context, courier->started);
  int failure = courier->failure;
  courier->failure = 0;
  return report(context, courier->failed, failure);
}

static SnugStatus copy_now(SnugContext *context, SnugCopy copy) {
  return report(context, copy, snug_depot_copy(&context->courier->depot, copy));
}

static SnugStatus start(SnugContext *context, const SnugOptions *options) {
  SnugStatus status = snug_cpu_backend.start(context, options);
  return status != SNUG_OK ? status : start_courier(context, options->offload_folder);
}

static void stop(SnugContext *context) {
  if (context->courier != NULL) {
    stop_courier(context);
  }
  snug_cpu_backend.stop(context);
}

static SnugStatus run(SnugContext *context, SnugRequest *request) {
  SnugStatus computed = snug_cpu_backend.run(context, request);
  SnugStatus copied = finish_copies(context);
  return copied != SNUG_OK ? copied : computed;
}

const SnugBackend snug_offloading_backend = {
    .target = "cpu",
    .alignment = SNUG_CPU_ALIGNMENT,
    .start = start,
    .stop = stop,
    .run = run,
    .read = snug_cpu_read,
    .write = snug_cpu_write,
    .start_copy = start_copy,
    .await_copy = await_copy,
    .copy_now = copy_now,
};
