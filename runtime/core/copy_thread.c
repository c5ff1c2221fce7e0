// The back end of a CPU model that offloads: the CPU's own, and a thread that copies between the
// arena and the spill file, in order. Only such a model names it, so no other links it.
//
// Copies are numbered as they start, and a ticket remembers its copy's number. So to wait for a
// ticket is to wait until that many copies have ended. A copy holds its ticket until it is waited
// for, which bounds the queue.
#include "runtime/core/context.h"

#include "runtime/core/host.h"
#include "runtime/core/spill_file.h"

#include <stdlib.h>
#include <string.h>

typedef struct CopySlot {
  SnugCopy copy;  // An item of the queue, which is a ring buffer.
  int64_t number; // For the ticket with this index: how many copies must have ended.
} CopySlot;

typedef struct SnugCopyThread {
  SnugSpillFile spill;
  pthread_t thread;
  bool has_thread;
  pthread_mutex_t lock;   // Guards all that follows.
  pthread_cond_t changed; // Only the thread and the caller wait, and never both.
  bool is_stopping;
  int64_t started;
  int64_t ended;
  int failure; // The error number of the call's first copy that failed. Later ones are skipped.
  SnugCopy failed;
  int slot_count;
  CopySlot slots[];
} SnugCopyThread;

static void *run_copies(void *data) {
  SnugCopyThread *copier = data;
  pthread_mutex_lock(&copier->lock);
  while (!copier->is_stopping) {
    if (copier->ended == copier->started) {
      pthread_cond_wait(&copier->changed, &copier->lock);
      continue;
    }
    if (copier->failure == 0) {
      SnugCopy copy = copier->slots[copier->ended % copier->slot_count].copy;
      pthread_mutex_unlock(&copier->lock);
      int failure = snug_spill_copy(&copier->spill, copy);
      pthread_mutex_lock(&copier->lock);
      copier->failure = failure;
      copier->failed = copy;
    }
    copier->ended++;
    pthread_cond_broadcast(&copier->changed);
  }
  pthread_mutex_unlock(&copier->lock);
  return NULL;
}

static SnugStatus start_copy_thread(SnugContext *context, const char *folder) {
  int count = context->model->plan.ticket_count;
  SnugCopyThread *copier = calloc(1, sizeof *copier + (size_t)count * sizeof(CopySlot));
  if (copier == NULL) {
    return snug_refuse(context, SNUG_NO_MEMORY, "not enough memory for a context");
  }
  *copier = (SnugCopyThread){
      .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .slot_count = count};
  context->copier = copier;
  SnugStatus status = snug_spill_open(context, folder, &copier->spill);
  if (status != SNUG_OK) {
    return status;
  }
  int failure = snug_start_thread(&copier->thread, run_copies, copier);
  copier->has_thread = failure == 0;
  return failure == 0 ? SNUG_OK
                      : snug_refuse(context, SNUG_NO_MEMORY,
                                    "cannot start the thread that offloads: %s", strerror(failure));
}

static void stop_copy_thread(SnugContext *context) {
  SnugCopyThread *copier = context->copier;
  if (copier->has_thread) {
    pthread_mutex_lock(&copier->lock);
    copier->is_stopping = true;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    pthread_join(copier->thread, NULL);
  }
  snug_spill_close(&copier->spill);
  pthread_cond_destroy(&copier->changed);
  pthread_mutex_destroy(&copier->lock);
  free(copier);
}

static void start_copy(SnugContext *context, int ticket, SnugCopy copy) {
  SnugCopyThread *copier = context->copier;
  pthread_mutex_lock(&copier->lock);
  copier->slots[copier->started % copier->slot_count].copy = copy;
  copier->slots[ticket].number = ++copier->started;
  pthread_mutex_unlock(&copier->lock);
  pthread_cond_broadcast(&copier->changed);
}

// Returns whether all copies so far have succeeded.
static bool wait_for(SnugContext *context, int64_t number) {
  SnugCopyThread *copier = context->copier;
  pthread_mutex_lock(&copier->lock);
  while (copier->ended < number) {
    int64_t start = snug_nanoseconds();
    pthread_cond_wait(&copier->changed, &copier->lock);
    context->traffic.stalled_nanoseconds += snug_nanoseconds() - start;
  }
  bool ok = copier->failure == 0;
  pthread_mutex_unlock(&copier->lock);
  return ok;
}

static void await_copy(SnugContext *context, int ticket) {
  if (!wait_for(context, context->copier->slots[ticket].number)) {
    atomic_store(&context->has_failed, true);
  }
}

static SnugStatus report(SnugContext *context, SnugCopy copy, int failure) {
  return failure == 0
             ? SNUG_OK
             : snug_refuse(context, SNUG_FILE_ERROR, "cannot %s the offload file in %s: %s",
                           copy.is_store ? "write" : "read", context->copier->spill.folder,
                           strerror(failure));
}

// Waits for what a failed routine has left in flight, and reports a copy that failed. The thread is
// idle once all copies have ended, so its fields need no lock.
static SnugStatus finish_copies(SnugContext *context) {
  SnugCopyThread *copier = context->copier;
  wait_for(context, copier->started);
  int failure = copier->failure;
  copier->failure = 0;
  return report(context, copier->failed, failure);
}

static SnugStatus copy_now(SnugContext *context, SnugCopy copy) {
  return report(context, copy, snug_spill_copy(&context->copier->spill, copy));
}

static SnugStatus start(SnugContext *context, const SnugOptions *options) {
  SnugStatus status = snug_cpu_backend.start(context, options);
  return status != SNUG_OK ? status : start_copy_thread(context, options->offload_folder);
}

static void stop(SnugContext *context) {
  if (context->copier != NULL) {
    stop_copy_thread(context);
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
