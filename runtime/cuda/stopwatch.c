// Times the parts of a call, and the launches of a profile, by events on the device. The events are
// made when they are first needed, and the launches are read in batches so that the host stays
// ahead of the device.
#include "runtime/cuda/session.h"

enum { MARK_COUNT = SNUG_MARK_COPIED_OUT + 1, MOST_LAPS = 256 };

typedef struct Lap {
  int site;
  SnugCuEvent ends[2];
} Lap;

struct SnugStopwatch {
  SnugCuEvent marks[MARK_COUNT];
  Lap laps[MOST_LAPS];
  int lap_count;
};

bool snug_cuda_start_stopwatch(SnugSession *session) {
  session->stopwatch = snug_cuda_allocate_table(session, 0, sizeof(SnugStopwatch));
  return session->stopwatch != NULL;
}

void snug_cuda_stop_stopwatch(SnugSession *session) {
  SnugStopwatch *stopwatch = session->stopwatch;
  if (stopwatch != NULL) {
    snug_cuda_destroy_events(session, stopwatch->marks, MARK_COUNT);
    for (int i = 0; i < MOST_LAPS; i++) {
      snug_cuda_destroy_events(session, stopwatch->laps[i].ends, 2);
    }
  }
}

static bool record(SnugSession *session, SnugCuEvent *event) {
  return (*event != NULL || SNUG_CU(session, cuEventCreate, event, SNUG_CU_EVENT_DEFAULT)) &&
         SNUG_CU(session, cuEventRecord, *event, session->stream);
}

// From `ends[0]` to `ends[1]`, for which it waits.
static bool measure(SnugSession *session, const SnugCuEvent *ends, double *milliseconds) {
  float elapsed = 0;
  bool ok = SNUG_CU(session, cuEventSynchronize, ends[1]) &&
            SNUG_CU(session, cuEventElapsedTime, &elapsed, ends[0], ends[1]);
  *milliseconds = elapsed;
  return ok;
}

bool snug_cuda_mark(SnugSession *session, SnugMark mark) {
  SnugDeviceTimes *times = session->context->times;
  SnugCuEvent *marks = session->stopwatch->marks;
  if (times == NULL) {
    return true;
  }
  if (!record(session, &marks[mark])) {
    return false;
  }
  return mark != SNUG_MARK_COPIED_OUT ||
         (measure(session, &marks[SNUG_MARK_START], &times->copy_in_ms) &&
          measure(session, &marks[SNUG_MARK_COPIED_IN], &times->compute_ms) &&
          measure(session, &marks[SNUG_MARK_COMPUTED], &times->copy_out_ms));
}

static bool is_timed(const SnugSession *session, const Lap *lap) {
  const SnugContext *context = session->context;
  return (lap->site == SNUG_STALL_SITE ? context->times != NULL : context->costs != NULL) &&
         !session->is_caller_capturing;
}

bool snug_cuda_begin_lap(SnugSession *session, int site) {
  Lap *lap = &session->stopwatch->laps[session->stopwatch->lap_count];
  lap->site = site;
  return !is_timed(session, lap) || record(session, &lap->ends[0]);
}

void snug_cuda_end_lap(SnugSession *session) {
  SnugStopwatch *stopwatch = session->stopwatch;
  Lap *lap = &stopwatch->laps[stopwatch->lap_count];
  if (is_timed(session, lap) && record(session, &lap->ends[1]) &&
      ++stopwatch->lap_count == MOST_LAPS) {
    snug_cuda_collect_laps(session);
  }
}

void snug_cuda_collect_laps(SnugSession *session) {
  SnugStopwatch *stopwatch = session->stopwatch;
  for (const Lap *lap = stopwatch->laps; lap < stopwatch->laps + stopwatch->lap_count; lap++) {
    double milliseconds = 0;
    if (!measure(session, lap->ends, &milliseconds)) {
      continue;
    }
    if (lap->site == SNUG_STALL_SITE) {
      session->context->traffic.stalled_nanoseconds += (int64_t)(1e6 * milliseconds);
    } else {
      session->context->costs[lap->site].launches++;
      session->context->costs[lap->site].nanoseconds += (int64_t)(1e6 * milliseconds);
    }
  }
  stopwatch->lap_count = 0;
}
