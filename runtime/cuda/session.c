// What surrounds every use of the device: the current context, the stream, and the first failure.
#include "runtime/cuda/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool snug_cuda_fail(SnugSession *session, SnugStatus status, const char *format, ...) {
  SnugContext *context = session->context;
  if (!atomic_exchange(&context->has_failed, true)) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context->error, sizeof context->error, format, arguments);
    va_end(arguments);
    session->status = status;
  }
  return false;
}

bool snug_cuda_succeeded(SnugSession *session, const char *function, SnugCuResult result) {
  if (result == SNUG_CUDA_SUCCESS) {
    return true;
  }
  SnugStatus status = result == SNUG_CUDA_ERROR_OUT_OF_MEMORY ? SNUG_NO_MEMORY : SNUG_DEVICE_ERROR;
  const char *name = NULL;
  const char *text = NULL;
  if (session->driver.cuGetErrorName(result, &name) != SNUG_CUDA_SUCCESS ||
      session->driver.cuGetErrorString(result, &text) != SNUG_CUDA_SUCCESS) {
    return snug_cuda_fail(session, status, "%s failed with error %u", function, result);
  }
  return snug_cuda_fail(session, status, "%s failed with %s: %s", function, name, text);
}

SnugStatus snug_cuda_status(const SnugSession *session) {
  if (!snug_failed(&session->worker)) {
    return SNUG_OK;
  }
  return session->status != SNUG_OK ? session->status : SNUG_BAD_DATA;
}

void *snug_cuda_allocate_table(SnugSession *session, int64_t count, size_t item_bytes) {
  void *table = calloc((size_t)count + 1, item_bytes);
  if (table == NULL) {
    snug_cuda_fail(session, SNUG_NO_MEMORY, "not enough memory for a context");
  }
  return table;
}

void snug_cuda_forget_failure(SnugSession *session) {
  atomic_store_explicit(&session->context->has_failed, false, memory_order_relaxed);
  session->status = SNUG_OK;
}

static void pop_context(SnugSession *session) {
  SnugCuContext popped = NULL;
  SNUG_CU(session, cuCtxPopCurrent_v2, &popped);
}

// In its default mode, a thread may neither wait nor allocate while any other captures a graph in
// the default way, as PyTorch does. Our work has no part in such a graph.
bool snug_cuda_enter(SnugSession *session) {
  snug_cuda_forget_failure(session);
  session->is_caller_capturing = false;
  session->capture_mode = SNUG_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  if (!SNUG_CU(session, cuCtxPushCurrent_v2, session->primary)) {
    return false;
  }
  if (!SNUG_CU(session, cuThreadExchangeStreamCaptureMode, &session->capture_mode)) {
    pop_context(session);
    return false;
  }
  return true;
}

SnugStatus snug_cuda_leave(SnugSession *session) {
  SNUG_CU(session, cuThreadExchangeStreamCaptureMode, &session->capture_mode);
  pop_context(session);
  return snug_cuda_status(session);
}

// Handles are reused, and one of them stands for a stream of each thread's own, so an equal handle
// does not prove an order. A graph that is being captured cannot wait for work outside it.
bool snug_cuda_use_stream(SnugSession *session, SnugCuStream stream) {
  unsigned capture = SNUG_CU_STREAM_CAPTURE_STATUS_NONE;
  session->stream = stream;
  if (stream != session->own_stream && !SNUG_CU(session, cuStreamIsCapturing, stream, &capture)) {
    return false;
  }
  session->is_caller_capturing = capture != SNUG_CU_STREAM_CAPTURE_STATUS_NONE;
  return !session->is_unfinished || session->is_caller_capturing ||
         SNUG_CU(session, cuStreamWaitEvent, stream, session->finished, 0);
}

bool snug_cuda_wait(SnugSession *session) {
  if (!SNUG_CU(session, cuStreamSynchronize, session->stream)) {
    return false;
  }
  session->is_unfinished = false;
  return true;
}

void snug_cuda_destroy_events(SnugSession *session, const SnugCuEvent *events, int count) {
  for (int i = 0; i < count; i++) {
    if (events[i] != NULL) {
      SNUG_CU(session, cuEventDestroy_v2, events[i]);
    }
  }
}
