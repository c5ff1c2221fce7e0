// Streams. Work runs as late as it may: only when the host waits for it, or for work that depends
// on it. So a missing wait gives a wrong result every time.
#include "tests/emulator/driver/driver.h"

#include <stdlib.h>
#include <string.h>

// A real queue also makes the host wait when it is full, and much sooner.
enum { MOST_PENDING = 1 << 16 };

// CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. Both stand for the legacy stream here, as NULL does.
enum { LAST_DEFAULT_HANDLE = 2 };

static Stream *streams;

void queue_add(Queue *queue, WorkFunction function, const void *data, size_t bytes) {
  Work *work = zeroed(sizeof *work + bytes);
  work->function = function;
  work->bytes = bytes;
  memcpy(work->data, data, bytes);
  *(queue->first ? &queue->last->next : &queue->first) = work;
  queue->last = work;
}

static void queue_drop_first(Queue *queue) {
  Work *work = queue->first;
  queue->first = work->next;
  free(work);
}

void queue_clear(Queue *queue) {
  while (queue->first) {
    queue_drop_first(queue);
  }
}

// Running

static Mark end_of(Stream *stream) {
  return (Mark){stream, stream->submitted};
}

static void advance(Mark mark) {
  Stream *stream = mark.stream;
  for (; stream->context && stream->completed < mark.position; stream->completed++) {
    const Work *work = stream->queue.first;
    if (!stream->context->fault) {
      stream->context->fault = work->function(stream->context, work->data);
    }
    queue_drop_first(&stream->queue);
  }
}

static Result run_wait(Context *context, const void *data) {
  advance(*(const Mark *)data);
  return context->fault;
}

Result stream_run_to(Mark mark) {
  advance(mark);
  memory_set_open(false);
  return mark.stream->context ? mark.stream->context->fault : CUDA_SUCCESS;
}

Result stream_run_all(Context *context) {
  for (Stream *stream = streams; stream; stream = stream->next) {
    if (stream->context == context) {
      stream_run_to(end_of(stream));
    }
  }
  return context->fault;
}

// Submitting

Stream *stream_first(void) {
  return streams;
}

static Stream *create(bool is_legacy, bool is_blocking) {
  Stream *stream = zeroed(sizeof *stream);
  *stream = (Stream){.next = streams,
                     .context = context_current(),
                     .is_legacy = is_legacy,
                     .is_blocking = is_blocking};
  streams = stream;
  return stream;
}

Result stream_find(SnugCuStream handle, Stream **stream) {
  bool is_default = (uintptr_t)handle <= LAST_DEFAULT_HANDLE;
  for (*stream = streams; *stream; *stream = (*stream)->next) {
    if ((*stream)->context == context_current() &&
        (is_default ? (*stream)->is_legacy : *stream == handle)) {
      break;
    }
  }
  if (!*stream && !is_default) {
    call_refuse(CUDA_ERROR_INVALID_HANDLE, "that is not a stream of the current context");
    return CUDA_ERROR_INVALID_HANDLE;
  }
  *stream = *stream ? *stream : create(true, false);
  return CUDA_SUCCESS;
}

Result stream_resolve(SnugCuStream handle, Stream **stream) {
  TRY(stream_find(handle, stream));
  return capture_check_use(*stream);
}

static void enqueue(Stream *stream, WorkFunction function, const void *data, size_t bytes) {
  queue_add(&stream->queue, function, data, bytes);
  stream->submitted++;
}

static void wait_for_implicit_streams(Stream *stream) {
  for (Stream *other = streams; other; other = other->next) {
    bool is_tied = stream->is_legacy ? other->is_blocking : stream->is_blocking && other->is_legacy;
    if (is_tied && other->context == stream->context && other->queue.first) {
      Mark mark = end_of(other);
      enqueue(stream, run_wait, &mark, sizeof mark);
    }
  }
}

Result stream_submit(SnugCuStream handle, WorkFunction function, const void *data, size_t bytes) {
  Stream *stream = NULL;
  TRY(stream_resolve(handle, &stream));
  if (stream->capture) {
    if (stream->capture->is_invalid) {
      return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    queue_add(&stream->capture->queue, function, data, bytes);
    stream->captured++;
    return CUDA_SUCCESS;
  }
  wait_for_implicit_streams(stream);
  enqueue(stream, function, data, bytes);
  bool is_full = stream->submitted - stream->completed > MOST_PENDING;
  return is_full ? stream_run_to(end_of(stream)) : CUDA_SUCCESS;
}

Result stream_submit_wait(Stream *stream, Mark mark) {
  return stream_submit(stream, run_wait, &mark, sizeof mark);
}

static void destroy(Stream *stream) {
  if (stream->capture) {
    stream->capture->is_invalid = true;
    stream->capture->origin = stream->capture->origin == stream ? NULL : stream->capture->origin;
  }
  queue_clear(&stream->queue);
  *stream = (Stream){.next = stream->next, .completed = UINT64_MAX};
}

void stream_release(const Context *context) {
  for (Stream *stream = streams; stream; stream = stream->next) {
    if (stream->context == context) {
      destroy(stream);
    }
  }
}

// The interface

Result cuStreamCreate(SnugCuStream *stream, unsigned flags) {
  ENTER(NEED_CONTEXT);
  REQUIRE(stream != NULL && flags <= SNUG_CU_STREAM_NON_BLOCKING);
  *stream = create(false, flags != SNUG_CU_STREAM_NON_BLOCKING);
  return CUDA_SUCCESS;
}

// Work that is pending still gets done.
Result cuStreamDestroy_v2(SnugCuStream stream) {
  ENTER(NEED_CONTEXT);
  TRY(stream_resolve(stream, &stream));
  REQUIRE(!stream->is_legacy);
  stream_run_to(end_of(stream));
  destroy(stream);
  return CUDA_SUCCESS;
}

static Result check_not_captured(const Stream *stream) {
  return stream->capture ? capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                          "it waits for a stream that is being captured")
                         : CUDA_SUCCESS;
}

Result cuStreamSynchronize(SnugCuStream stream) {
  ENTER(NEED_NO_CAPTURE);
  TRY(stream_resolve(stream, &stream));
  TRY(check_not_captured(stream));
  if (stream->is_legacy) {
    wait_for_implicit_streams(stream);
  }
  return stream_run_to(end_of(stream));
}

Result stream_wait_for_device(Context *context) {
  Result refusal = CUDA_SUCCESS;
  for (const Stream *stream = streams; stream; stream = stream->next) {
    if (stream->context == context && stream->capture) {
      refusal = check_not_captured(stream);
    }
  }
  return refusal ? refusal : stream_run_all(context);
}

Result cuCtxSynchronize(void) {
  ENTER(NEED_NO_CAPTURE);
  return stream_wait_for_device(context_current());
}
