// Offload on a GPU: pinned host memory, and a second stream that copies while the first computes.
//
// A copy waits for the work that was queued before it, through one event, and later work waits for
// the copy through its ticket's. A wait takes an event as it was last recorded when the wait is
// queued, so events are reused at once.
#include "runtime/cuda/session.h"

#include "runtime/core/pages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool pin(SnugSession *session) {
  const SnugModel *model = session->context->model;
  int64_t bytes = model->plan.offloaded_bytes;
  void *pinned = NULL;
  SnugCuResult result = bytes <= snug_pages_available()
                            ? session->driver.cuMemHostAlloc(&pinned, (size_t)bytes, 0)
                            : SNUG_CUDA_ERROR_OUT_OF_MEMORY;
  if (result == SNUG_CUDA_ERROR_OUT_OF_MEMORY) {
    return snug_cuda_fail(session, SNUG_NO_MEMORY,
                          "not enough pinned host memory: the model offloads %" PRId64 " bytes",
                          bytes);
  }
  if (!snug_cuda_succeeded(session, "cuMemHostAlloc", result) || pinned == NULL) {
    return false;
  }
  session->offload.pinned = pinned;
  int64_t constant_bytes = model->plan.offloaded_weight_bytes;
  if (constant_bytes > 0) {
    const char *constants = session->context->constants + model->plan.weight_bytes;
    snug_pages_copy(pinned, constants, 0, constant_bytes,
                    snug_pages_are_linked(constants, constant_bytes) ? constant_bytes : 0);
  }
  memset(session->offload.pinned + constant_bytes, 0, (size_t)(bytes - constant_bytes));
  return true;
}

bool snug_cuda_start_offload(SnugSession *session) {
  const SnugPlanInfo *plan = &session->context->model->plan;
  SnugOffload *offload = &session->offload;
  if (plan->offloaded_bytes == 0) {
    return true;
  }
  offload->ends = snug_cuda_allocate_table(session, plan->ticket_count, sizeof(SnugCuEvent));
  bool ok = offload->ends != NULL &&
            SNUG_CU(session, cuStreamCreate, &offload->stream, SNUG_CU_STREAM_NON_BLOCKING) &&
            SNUG_CU(session, cuEventCreate, &offload->turn, SNUG_CU_EVENT_DISABLE_TIMING);
  for (int i = 0; ok && i < plan->ticket_count; i++) {
    ok = SNUG_CU(session, cuEventCreate, &offload->ends[i], SNUG_CU_EVENT_DISABLE_TIMING);
  }
  return ok && pin(session);
}

void snug_cuda_stop_offload(SnugSession *session) {
  SnugOffload *offload = &session->offload;
  if (offload->stream != NULL) {
    SNUG_CU(session, cuStreamSynchronize, offload->stream);
    SNUG_CU(session, cuStreamDestroy_v2, offload->stream);
  }
  if (offload->ends != NULL) {
    snug_cuda_destroy_events(session, offload->ends, session->context->model->plan.ticket_count);
    snug_cuda_destroy_events(session, &offload->turn, 1);
    free(offload->ends);
  }
  if (offload->pinned != NULL) {
    SNUG_CU(session, cuMemFreeHost, offload->pinned);
  }
}

static bool follow(SnugSession *session, SnugCuStream later, SnugCuStream earlier) {
  return SNUG_CU(session, cuEventRecord, session->offload.turn, earlier) &&
         SNUG_CU(session, cuStreamWaitEvent, later, session->offload.turn, 0);
}

static bool queue_copy(SnugSession *session, SnugCopy copy) {
  char *home = session->offload.pinned + copy.home;
  SnugCuAddress address = snug_cuda_address(copy.memory);
  SnugCuStream stream = session->offload.stream;
  return copy.is_store
             ? SNUG_CU(session, cuMemcpyDtoHAsync_v2, home, address, (size_t)copy.bytes, stream)
             : SNUG_CU(session, cuMemcpyHtoDAsync_v2, address, home, (size_t)copy.bytes, stream);
}

void snug_cuda_start_copy(SnugContext *context, int ticket, SnugCopy copy) {
  SnugSession *session = context->device;
  SnugOffload *offload = &session->offload;
  if (follow(session, offload->stream, session->stream)) {
    offload->in_flight++;
    if (copy.bytes == 0 || queue_copy(session, copy)) {
      SNUG_CU(session, cuEventRecord, offload->ends[ticket], offload->stream);
    }
  }
}

void snug_cuda_await_copy(SnugContext *context, int ticket) {
  SnugSession *session = context->device;
  if (snug_cuda_begin_timing(session, SNUG_STALL_SITE) &&
      SNUG_CU(session, cuStreamWaitEvent, session->stream, session->offload.ends[ticket], 0)) {
    session->offload.in_flight--;
    snug_cuda_end_timing(session);
  }
}

void snug_cuda_join_copies(SnugSession *session) {
  SnugOffload *offload = &session->offload;
  if (offload->in_flight > 0 && !follow(session, session->stream, offload->stream)) {
    SNUG_CU(session, cuStreamSynchronize, offload->stream);
  }
  offload->in_flight = 0;
}

// A call on a caller's stream may still be copying.
SnugStatus snug_cuda_copy_now(SnugContext *context, SnugCopy copy) {
  SnugSession *session = context->device;
  if (!snug_cuda_enter(session)) {
    return snug_cuda_status(session);
  }
  if (snug_cuda_use_stream(session, session->own_stream) && snug_cuda_wait(session)) {
    char *home = session->offload.pinned + copy.home;
    memcpy(copy.is_store ? home : copy.memory, copy.is_store ? copy.memory : home,
           (size_t)copy.bytes);
  }
  return snug_cuda_leave(session);
}
