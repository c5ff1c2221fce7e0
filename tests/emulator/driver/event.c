// Events: marks in a stream that the host or another stream waits for, and the times between them.
#include "tests/emulator/driver/driver.h"

#include <time.h>

typedef struct CUevent_st {
  struct CUevent_st *next;
  Context *context; // NULL once it is destroyed.
  bool is_timed;
  Mark mark;        // It has no stream until the event is recorded.
  Capture *capture; // In which it was last recorded. The mark then counts captured work.
  double seconds;
} Event;

static Event *events;

static Result check_event(const Event *handle) {
  for (const Event *event = events; event; event = event->next) {
    if (event == handle && event->context) {
      return CUDA_SUCCESS;
    }
  }
  call_refuse(CUDA_ERROR_INVALID_HANDLE, "that is not an event");
  return CUDA_ERROR_INVALID_HANDLE;
}

static Result check_outside_capture(const Event *event) {
  TRY(check_event(event));
  return event->capture ? capture_refuse(event->capture, CUDA_ERROR_CAPTURED_EVENT,
                                         "the event was recorded in a capture")
                        : CUDA_SUCCESS;
}

Result cuEventCreate(SnugCuEvent *event, unsigned flags) {
  ENTER(NEED_CONTEXT);
  REQUIRE(event != NULL && flags < 4);
  *event = zeroed(sizeof **event);
  **event = (Event){.next = events,
                    .context = context_current(),
                    .is_timed = !(flags & SNUG_CU_EVENT_DISABLE_TIMING)};
  events = *event;
  return CUDA_SUCCESS;
}

Result cuEventDestroy_v2(SnugCuEvent event) {
  ENTER(NEED_CONTEXT);
  TRY(check_event(event));
  event->context = NULL;
  return CUDA_SUCCESS;
}

static Result run_record(Context *context, const void *data) {
  (void)context;
  Event *event = *(Event *const *)data;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
  return CUDA_SUCCESS;
}

Result cuEventRecord(SnugCuEvent event, SnugCuStream stream) {
  ENTER(NEED_CONTEXT);
  TRY(check_event(event));
  TRY(stream_resolve(stream, &stream));
  if (event->context != stream->context) {
    return call_refuse(CUDA_ERROR_INVALID_HANDLE, "the event is of another context");
  }
  event->capture = stream->capture;
  if (stream->capture) {
    event->mark = (Mark){stream, stream->captured};
    return stream->capture->is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  }
  TRY(stream_submit(stream, run_record, &event, sizeof event));
  event->mark = (Mark){stream, stream->submitted};
  return CUDA_SUCCESS;
}

Result cuEventSynchronize(SnugCuEvent event) {
  ENTER(NEED_NO_CAPTURE);
  TRY(check_outside_capture(event));
  return event->mark.stream ? stream_run_to(event->mark) : CUDA_SUCCESS;
}

static Result check_time(const Event *event) {
  TRY(check_outside_capture(event));
  if (!event->is_timed || !event->mark.stream) {
    return call_refuse(CUDA_ERROR_INVALID_HANDLE, "an event has recorded no time");
  }
  return event->mark.stream->completed < event->mark.position ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

Result cuEventElapsedTime(float *milliseconds, SnugCuEvent start, SnugCuEvent end) {
  ENTER(NEED_CONTEXT);
  REQUIRE(milliseconds != NULL);
  TRY(check_time(start));
  TRY(check_time(end));
  *milliseconds = (float)(1e3 * (end->seconds - start->seconds));
  return CUDA_SUCCESS;
}

// Waiting for a captured event draws a stream into the capture, or joins one that was drawn in.
static Result wait_in_capture(Stream *stream, const Event *event) {
  if (!event->capture || !event->capture->origin) {
    return capture_refuse(stream->capture ? stream->capture : event->capture,
                          CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                          "the stream and the event are not in the same capture");
  }
  if (stream->is_legacy) {
    return capture_refuse(event->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream cannot be captured");
  }
  if (stream->capture && stream->capture != event->capture) {
    return capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                          "the event is in another capture");
  }
  stream->capture = event->capture;
  Stream *source = event->mark.stream;
  if (source != stream && source->joined < event->mark.position) {
    source->joined = event->mark.position;
  }
  return CUDA_SUCCESS;
}

Result cuStreamWaitEvent(SnugCuStream stream, SnugCuEvent event, unsigned flags) {
  ENTER(NEED_CONTEXT);
  REQUIRE(flags == 0);
  TRY(check_event(event));
  TRY(stream_resolve(stream, &stream));
  static int64_t waits;
  if (++waits == setting_number("LOSE_WAIT", 0, 0) || !event->mark.stream) {
    return CUDA_SUCCESS;
  }
  return stream->capture || event->capture ? wait_in_capture(stream, event)
                                           : stream_submit_wait(stream, event->mark);
}
