// Copies between the caller's memory and the device, through two pinned buffers of fixed size.
//
// Each copy that the device makes is of one window: a range of device addresses that fits a buffer.
// A large tensor takes many windows, and thousands of small neighbours share one.
#include "runtime/cuda/session.h"

#include <string.h>

enum {
  BUFFER_BYTES = 2 << 20,
  WIDEST_GAP = 16 << 10, // Crossing it costs less than starting another copy.
};

typedef struct StagingWindow {
  const SnugTransfer *first; // The spans that reach into it.
  const SnugTransfer *end;
  SnugCuAddress start;
  SnugCuAddress stop; // The same as `start` once all is done.
  int buffer;
} StagingWindow;

bool snug_cuda_start_staging(SnugSession *session) {
  SnugStaging *staging = &session->staging;
  size_t buffer_bytes = 2 * (size_t)BUFFER_BYTES;
  void *pinned = NULL;
  if (!SNUG_CU(session, cuMemHostAlloc, &pinned, buffer_bytes + sizeof(SnugReadback), 0)) {
    return false;
  }
  staging->buffers = pinned;
  staging->readback = (SnugReadback *)(staging->buffers + buffer_bytes);
  return SNUG_CU(session, cuEventCreate, &staging->copied[0], SNUG_CU_EVENT_DISABLE_TIMING) &&
         SNUG_CU(session, cuEventCreate, &staging->copied[1], SNUG_CU_EVENT_DISABLE_TIMING);
}

void snug_cuda_stop_staging(SnugSession *session) {
  SnugStaging *staging = &session->staging;
  snug_cuda_destroy_events(session, staging->copied, 2);
  if (staging->buffers != NULL) {
    SNUG_CU(session, cuMemFreeHost, staging->buffers);
  }
}

static SnugCuAddress end_of(const SnugTransfer *span) {
  return span->device + (SnugCuAddress)span->bytes;
}

static SnugCuAddress lower(SnugCuAddress left, SnugCuAddress right) {
  return left < right ? left : right;
}

static SnugCuAddress higher(SnugCuAddress left, SnugCuAddress right) {
  return left > right ? left : right;
}

// The first window at or above the address `from`.
static StagingWindow next_window(SnugStaging *staging, const SnugTransfer *span,
                                 const SnugTransfer *end, SnugCuAddress from) {
  while (span < end && (span->bytes == 0 || end_of(span) <= from)) {
    span++;
  }
  if (span == end) {
    return (StagingWindow){0};
  }
  SnugCuAddress start = higher(span->device, from);
  SnugCuAddress limit = start + BUFFER_BYTES;
  StagingWindow window = {.first = span, .start = start, .stop = start, .buffer = staging->next};
  for (; span < end && span->device < lower(window.stop + WIDEST_GAP, limit); span++) {
    window.stop = lower(end_of(span), limit);
  }
  window.end = span;
  staging->next = 1 - staging->next;
  return window;
}

static char *buffer_of(const SnugSession *session, const StagingWindow *window) {
  return session->staging.buffers + (size_t)window->buffer * BUFFER_BYTES;
}

// Moves a window's bytes from the spans to its buffer, or back.
static void exchange(const SnugSession *session, const StagingWindow *window, bool is_upload) {
  for (const SnugTransfer *span = window->first; span < window->end; span++) {
    SnugCuAddress start = higher(span->device, window->start);
    size_t bytes = lower(end_of(span), window->stop) - start;
    if (bytes > 0) {
      char *staged = buffer_of(session, window) + (start - window->start);
      char *host = span->host + (start - span->device);
      memcpy(is_upload ? staged : host, is_upload ? host : staged, bytes);
    }
  }
}

bool snug_cuda_upload(SnugSession *session, const SnugTransfer *spans, int count) {
  SnugStaging *staging = &session->staging;
  for (StagingWindow window = next_window(staging, spans, spans + count, 0);
       window.stop > window.start;
       window = next_window(staging, window.first, spans + count, window.stop)) {
    SnugCuEvent copied = staging->copied[window.buffer];
    if (!SNUG_CU(session, cuEventSynchronize, copied)) {
      return false;
    }
    exchange(session, &window, true);
    if (!SNUG_CU(session, cuMemcpyHtoDAsync_v2, window.start, buffer_of(session, &window),
                 window.stop - window.start, session->stream) ||
        !SNUG_CU(session, cuEventRecord, copied, session->stream)) {
      return false;
    }
  }
  return true;
}

static bool fetch(SnugSession *session, const StagingWindow *window) {
  return window->stop == window->start ||
         (SNUG_CU(session, cuMemcpyDtoHAsync_v2, buffer_of(session, window), window->start,
                  window->stop - window->start, session->stream) &&
          SNUG_CU(session, cuEventRecord, session->staging.copied[window->buffer],
                  session->stream));
}

bool snug_cuda_download(SnugSession *session, const SnugTransfer *spans, int count) {
  SnugStaging *staging = &session->staging;
  StagingWindow window = next_window(staging, spans, spans + count, 0);
  if (!fetch(session, &window)) {
    return false;
  }
  while (window.stop > window.start) {
    StagingWindow following = next_window(staging, window.first, spans + count, window.stop);
    if (!fetch(session, &following) ||
        !SNUG_CU(session, cuEventSynchronize, staging->copied[window.buffer])) {
      return false;
    }
    exchange(session, &window, false);
    window = following;
  }
  return true;
}
