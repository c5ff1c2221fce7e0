// Sums over ranks that compute on CPUs.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/core/context.h"
#include "runtime/core/scalar.h"
#include "runtime/distributed/job.h"

// MPI may take a buffer as large as a message, so messages are short. They then stay in the cache.
enum { MESSAGE_BYTES = 1 << 20 };

typedef struct AllReduceCall {
  char *data;
  int64_t count;
  SnugElement element;
} AllReduceCall;

// A communicator of its own keeps a context's messages apart from the program's.
static SnugStatus start(SnugContext *context) {
  MPI_Comm *communicator = malloc(sizeof(MPI_Comm));
  if (communicator == NULL) {
    return snug_refuse(context, SNUG_NO_MEMORY, "not enough memory for a context");
  }
  MPI_Comm_dup(MPI_COMM_WORLD, communicator);
  MPI_Comm_set_errhandler(*communicator, MPI_ERRORS_RETURN);
  context->communicator = communicator;
  return SNUG_OK;
}

static void stop(SnugContext *context) {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  if (context->communicator != NULL && !has_ended && snug_job_check_thread() == NULL) {
    MPI_Comm_free(context->communicator);
  }
  free(context->communicator);
}

// Integers wrap, so they are all added as unsigned ones.
static MPI_Datatype type_of(SnugElement element) {
  bool is_wide = snug_element_bytes(element) == sizeof(int64_t);
  if (snug_element_is_float(element)) {
    return is_wide ? MPI_DOUBLE : MPI_FLOAT;
  }
  return is_wide ? MPI_UINT64_T : MPI_UINT32_T;
}

static void fail(SnugWorker *worker, int result) {
  char reason[MPI_MAX_ERROR_STRING] = "";
  char message[SNUG_ERROR_BYTES];
  int length = 0;
  MPI_Error_string(result, reason, &length);
  snprintf(message, sizeof message, "MPI_Allreduce failed: %.400s", reason);
  snug_fail(worker, message, 0, 0);
}

static void add_up(SnugWorker *worker, const void *arguments, int64_t task) {
  (void)task;
  const AllReduceCall *sum = arguments;
  const MPI_Comm *communicator = worker->context->communicator;
  int64_t width = snug_element_bytes(sum->element);
  int64_t most = MESSAGE_BYTES / width;
  for (int64_t done = 0; done < sum->count && !snug_failed(worker); done += most) {
    int result = MPI_Allreduce(MPI_IN_PLACE, sum->data + done * width,
                               (int)snug_size_min(sum->count - done, most), type_of(sum->element),
                               MPI_SUM, *communicator);
    if (result != MPI_SUCCESS) {
      fail(worker, result);
    }
  }
}

// A single task stays on the calling thread, and is timed like any other.
static void sum(SnugWorker *worker, int site, void *data, int64_t count, SnugElement element) {
  const char *objection = snug_job_check_thread();
  if (objection != NULL) {
    snug_fail(worker, objection, 0, 0);
    return;
  }
  snug_launch(worker, site, add_up, &(AllReduceCall){data, count, element}, 1);
}

const SnugExchange snug_mpi_exchange = {
    .join = snug_job_join,
    .agree = snug_job_agree,
    .abort = snug_job_abort,
    .start = start,
    .stop = stop,
    .sum = sum,
};
