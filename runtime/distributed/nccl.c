// Sums over ranks that have a GPU each. MPI introduces them, and NCCL works on the call's stream.
#include "runtime/cuda/session.h"
#include "runtime/distributed/job.h"
#include "runtime/distributed/nccl_api.h"

#define NCCL(session, function, ...) succeeded(session, #function, function(__VA_ARGS__))

static bool succeeded(SnugSession *session, const char *function, SnugNcclResult result) {
  return result == SNUG_ncclSuccess ||
         snug_cuda_fail(
             session, SNUG_DEVICE_ERROR, "%s failed: %s%s", function, ncclGetErrorString(result),
             result == SNUG_ncclInvalidUsage ? "; each rank needs a GPU of its own" : "");
}

static SnugStatus start(SnugContext *context) {
  SnugSession *session = context->device;
  SnugNcclCommunicator communicator = NULL;
  SnugNcclId id = {0};
  if (!snug_cuda_enter(session)) {
    return snug_cuda_status(session);
  }
  if (context->ranks.own > 0 || NCCL(session, ncclGetUniqueId, &id)) {
    snug_job_broadcast(&id, sizeof id);
    if (NCCL(session, ncclCommInitRank, &communicator, context->ranks.count, id,
             context->ranks.own)) {
      context->communicator = communicator;
    }
  }
  return snug_cuda_leave(session);
}

static void stop(SnugContext *context) {
  SnugSession *session = context->device;
  if (context->communicator != NULL && snug_cuda_enter(session)) {
    snug_cuda_use_stream(session, session->own_stream);
    snug_cuda_wait(session);
    NCCL(session, ncclCommDestroy, context->communicator);
    snug_cuda_leave(session);
  }
}

static unsigned type_of(SnugElement element) {
  bool is_wide = snug_element_bytes(element) == sizeof(int64_t);
  if (snug_element_is_float(element)) {
    return is_wide ? SNUG_ncclFloat64 : SNUG_ncclFloat32;
  }
  return is_wide ? SNUG_ncclUint64 : SNUG_ncclUint32;
}

static void sum(SnugWorker *worker, int site, void *data, int64_t count, SnugElement element) {
  SnugSession *session = snug_cuda_session(worker);
  if (snug_cuda_begin_timing(session, site)) {
    NCCL(session, ncclAllReduce, data, data, (size_t)count, type_of(element), SNUG_ncclSum,
         worker->context->communicator, session->stream);
    session->launch_count++;
    snug_cuda_end_timing(session);
  }
}

const SnugExchange snug_nccl_exchange = {
    .join = snug_job_join,
    .agree = snug_job_agree,
    .abort = snug_job_abort,
    .start = start,
    .stop = stop,
    .sum = sum,
};
