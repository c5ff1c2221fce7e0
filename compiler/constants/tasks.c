// Runs the tasks that make constants. Each thread has buffers for one piece and a context of the
// library that computes, so memory depends on neither the number of the weights nor their size.
//
// A thread may not fail through the compiler's context. It records its failure, which ends the
// run, and the caller reports that of the first task.
#include "compiler/constants/tasks.h"

#include <stdatomic.h>
#include <string.h>

#include "runtime/core/host.h"
#include "support/sizes.h"
#include "support/threads.h"

// What all threads' buffers and contexts may take together, unless those of one take more.
enum { WORKING_BYTES = 128 << 20, ALIGNMENT = 64 };

typedef enum TaskKind { TASK_COPY, TASK_COMPUTE, TASK_FINGERPRINT } TaskKind;

typedef struct Task {
  TaskKind kind;
  const PendingGlobal *pending;
  int64_t piece;
} Task;

typedef struct Worker {
  SnugContext *context;
  char *buffer; // For a task's result, and then its inputs.
  size_t buffer_bytes;
  const void **inputs;
  const Task *failed; // Null unless there is an error, which is one of the next two.
  SnugIoError error;
  int write_failure;
} Worker;

struct TaskList {
  Session *session;
  const Library *library;
  ConstantsFile *file;
  Vector(Task) tasks;
  atomic_int next;
  int most_inputs; // That each worker has room for.
  int worker_count;
  Worker workers[MOST_THREADS];
};

static void release_list(void *resource) {
  const TaskList *list = resource;
  for (int i = 0; i < list->worker_count; i++) {
    free(list->workers[i].buffer);
  }
}

// The cores that are left over when workers are few go to their contexts.
TaskList *tasks_new(Session *session, const Library *library, int64_t port_bytes,
                    ConstantsFile *file) {
  Context *context = session->context;
  SnugPlanInfo plan = library ? library->model->plan : (SnugPlanInfo){0};
  int64_t each = size_max(plan.arena_bytes + plan.thread_bytes + port_bytes, PIECE_BYTES);
  int cores = session->options.threads > 0 ? session->options.threads : snug_host_cores();
  int count = (int)size_max(size_min(size_min(cores, MOST_THREADS), WORKING_BYTES / each), 1);
  TaskList *list = NEW(context, TaskList);
  list->session = session;
  list->library = library;
  list->file = file;
  list->worker_count = count;
  cleanups_add(session->cleanups, release_list, list);
  for (int i = 0; i < count; i++) {
    list->workers[i].context = library ? library_context(session, library, cores / count) : NULL;
  }
  return list;
}

static void make_room_for_inputs(TaskList *list, int count) {
  for (int i = 0; i < list->worker_count && count > list->most_inputs; i++) {
    list->workers[i].inputs = NEW_ARRAY(list->session->context, const void *, count);
  }
  list->most_inputs = (int)size_max(list->most_inputs, count);
}

void tasks_add(TaskList *list, const PendingGlobal *pending) {
  Context *context = list->session->context;
  make_room_for_inputs(list, pending->reads.count);
  bool is_copy = pending->global->is_supplied;
  if (!pending->data && frozen_is_wanted(list->session->frozen, pending->global)) {
    PUSH(context, list->tasks, (Task){TASK_FINGERPRINT, pending, 0});
  }
  int64_t count = !is_copy ? size_ceil_divide(pending->cut.extent, pending->cut.step)
                  : pending->buffers.count > 0 ? size_ceil_divide(pending->bytes, PIECE_BYTES)
                                               : 0;
  for (int64_t piece = 0; piece < count; piece++) {
    PUSH(context, list->tasks, (Task){is_copy ? TASK_COPY : TASK_COMPUTE, pending, piece});
  }
}

static bool reserve(Worker *worker, int64_t bytes) {
  if (!worker->buffer || (size_t)bytes > worker->buffer_bytes) {
    free(worker->buffer);
    worker->buffer_bytes = (size_t)size_round_up(bytes + 1, ALIGNMENT);
    worker->buffer = aligned_alloc(ALIGNMENT, worker->buffer_bytes);
  }
  return worker->buffer || snug_io_no_memory(&worker->error);
}

static bool read_stretch(const TaskList *list, Worker *worker, const PendingGlobal *source,
                         int64_t offset, int64_t bytes, char *destination) {
  if (source->data) {
    memcpy(destination, source->data + offset, (size_t)bytes);
    return true;
  }
  int64_t width = snug_element_bytes(source->global->type.element);
  return weights_read_range(list->session->weights, source->global, offset / width, bytes / width,
                            destination, &worker->error);
}

static bool write_stretch(const TaskList *list, Worker *worker, const PendingGlobal *pending,
                          int64_t offset, int64_t bytes, const char *data) {
  for (int i = 0; i < pending->buffers.count && worker->write_failure == 0; i++) {
    worker->write_failure =
        constants_write(list->file, pending->buffers.items[i]->offset + offset, data, bytes);
  }
  return worker->write_failure == 0;
}

static bool copy_piece(const TaskList *list, Worker *worker, const PendingGlobal *pending,
                       int64_t piece) {
  int64_t offset = piece * PIECE_BYTES;
  int64_t bytes = size_min(PIECE_BYTES, pending->bytes - offset);
  return reserve(worker, bytes) &&
         read_stretch(list, worker, pending, offset, bytes, worker->buffer) &&
         write_stretch(list, worker, pending, offset, bytes, worker->buffer);
}

// The part of a row-major value that a piece reads: one stretch for each index of the axes before
// the one that is cut.
typedef struct Stretches {
  int64_t count;
  int64_t stride;
  int64_t offset;
  int64_t bytes;
} Stretches;

static Stretches stretches_of(const PendingGlobal *pending, int read, int64_t piece) {
  const Value *value = pending->read_values.items[read];
  Cut cut = pending->cut;
  int64_t bytes = pending->reads.items[read]->bytes;
  if (cut.axes[value->id] == NO_AXIS) {
    return (Stretches){1, bytes, 0, bytes};
  }
  int64_t count = 1;
  for (int axis = 0; axis < cut.axes[value->id]; axis++) {
    count *= value->type.shape.dims[axis]->constant;
  }
  int64_t unit = bytes / count / cut.extent;
  int64_t first = piece * cut.step;
  return (Stretches){count, bytes / count, first * unit,
                     size_min(cut.step, cut.extent - first) * unit};
}

static bool is_read_in_place(const PendingGlobal *source, Stretches stretches) {
  return source->data && stretches.count == 1;
}

// Puts the inputs into the worker's buffer, from `start` on.
static bool gather_inputs(const TaskList *list, Worker *worker, const PendingGlobal *pending,
                          int64_t piece, int64_t start) {
  int64_t end = start;
  FOR_EACH (source, pending->reads) {
    Stretches all = stretches_of(pending, source_at, piece);
    end += is_read_in_place(source, all) ? 0 : size_round_up(all.count * all.bytes, ALIGNMENT);
  }
  bool ok = reserve(worker, end);
  for (int i = 0; ok && i < pending->reads.count; i++) {
    const PendingGlobal *source = pending->reads.items[i];
    Stretches all = stretches_of(pending, i, piece);
    if (is_read_in_place(source, all)) {
      worker->inputs[i] = source->data + all.offset;
      continue;
    }
    worker->inputs[i] = worker->buffer + start;
    for (int64_t at = 0; ok && at < all.count; at++) {
      ok = read_stretch(list, worker, source, all.offset + at * all.stride, all.bytes,
                        worker->buffer + start + at * all.bytes);
    }
    start += size_round_up(all.count * all.bytes, ALIGNMENT);
  }
  return ok;
}

static bool compute_piece(const TaskList *list, Worker *worker, const PendingGlobal *pending,
                          int64_t piece) {
  const Library *library = list->library;
  int64_t offset = piece * pending->piece_bytes;
  int64_t bytes = size_min(pending->piece_bytes, pending->bytes - offset);
  if (!gather_inputs(list, worker, pending, piece,
                     pending->data ? 0 : size_round_up(bytes, ALIGNMENT))) {
    return false;
  }
  void *result = pending->data ? pending->data + offset : worker->buffer;
  memset(result, 0, (size_t)bytes); // For any padding.
  PieceMaker maker = pending->makers[(piece + 1) * pending->cut.step >= pending->cut.extent];
  if (maker.rearrangement) {
    rearrangement_run(maker.rearrangement, worker->inputs, result);
  } else if (library->call(worker->context, maker.entry, NULL, worker->inputs, &result, NULL) !=
             SNUG_OK) {
    return snug_io_fail(&worker->error, "cannot compute '%s': %s", pending->global->name,
                        library->error(worker->context));
  }
  return write_stretch(list, worker, pending, offset, bytes, result);
}

static bool run_task(const TaskList *list, Worker *worker, const Task *task) {
  switch (task->kind) {
  case TASK_COPY:
    return copy_piece(list, worker, task->pending, task->piece);
  case TASK_COMPUTE:
    return compute_piece(list, worker, task->pending, task->piece);
  case TASK_FINGERPRINT:
    break;
  }
  return frozen_take_stored(list->session->frozen, task->pending->global, &worker->error);
}

static void work(void *data, int thread) {
  TaskList *list = data;
  Worker *worker = &list->workers[thread];
  for (int at = list->next++; at < list->tasks.count; at = list->next++) {
    if (!run_task(list, worker, &list->tasks.items[at])) {
      worker->failed = &list->tasks.items[at];
      list->next = list->tasks.count;
    }
  }
}

static void report_first_failure(const TaskList *list) {
  Context *context = list->session->context;
  const Worker *first = NULL;
  for (const Worker *worker = list->workers; worker < list->workers + list->worker_count;
       worker++) {
    first = worker->failed && (!first || worker->failed < first->failed) ? worker : first;
  }
  if (!first) {
    return;
  }
  const Global *global = first->failed->pending->global;
  if (first->write_failure != 0) {
    constants_fail(list->file, first->write_failure);
  }
  if (first->error.status == SNUG_NO_MEMORY) {
    fail_with(context, STATUS_DOES_NOT_FIT, "there is no memory to prepare '%s'", global->name);
  }
  fail_at(context, global->location, "%s", first->error.message);
}

void tasks_run(TaskList *list) {
  list->next = 0;
  threads_run((int)size_min(list->worker_count, list->tasks.count), work, list);
  report_first_failure(list);
  list->tasks.count = 0;
}
