// The stand-in for NCCL. A sum is work on a stream of the stand-in driver, which MPI carries out,
// so it works only among the processes of one MPI job.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/distributed/nccl_api.h"
#include "tests/emulator/driver/driver.h"

enum { CUDA_FAILED = 1, INVALID_ARGUMENT = 4, MOST_RANKS = 64 };

typedef struct ncclComm {
  MPI_Comm ranks;
  Context *context;
} Communicator;

typedef struct Sum {
  MPI_Comm ranks;
  void *data;
  size_t count;
  unsigned type;
} Sum;

const char *ncclGetErrorString(SnugNcclResult result) {
  return result == SNUG_ncclInvalidUsage ? "invalid usage" : "another error";
}

SnugNcclResult ncclGetUniqueId(SnugNcclId *id) {
  memset(id, 'a' + getpid() % 26, sizeof *id);
  return SNUG_ncclSuccess;
}

// Whether another rank has this one's device, or another id.
static bool clashes(int rank, int count, int device, SnugNcclId id) {
  int own[] = {device, id.bytes[sizeof id - 1]};
  int all[MOST_RANKS][2];
  MPI_Allgather(own, 2, MPI_INT, all, 2, MPI_INT, MPI_COMM_WORLD);
  bool clash = own[1] == 0;
  for (int other = 0; other < count; other++) {
    clash |= other != rank && (all[other][0] == own[0] || all[other][1] != own[1]);
  }
  return clash;
}

SnugNcclResult ncclCommInitRank(SnugNcclCommunicator *communicator, int count, SnugNcclId id,
                                int rank) {
  LOCK(NEED_NO_CAPTURE);
  if (entered != CUDA_SUCCESS || count > MOST_RANKS) {
    return CUDA_FAILED;
  }
  if (clashes(rank, count, context_ordinal(context_current()), id)) {
    return call_refuse(SNUG_ncclInvalidUsage, "two ranks have one device, or different ids");
  }
  *communicator = zeroed(sizeof **communicator);
  (*communicator)->context = context_current();
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*communicator)->ranks);
  return SNUG_ncclSuccess;
}

SnugNcclResult ncclCommDestroy(SnugNcclCommunicator communicator) {
  MPI_Comm_free(&communicator->ranks);
  free(communicator);
  return SNUG_ncclSuccess;
}

static Result run_sum(Context *context, const void *data) {
  const Sum *sum = data;
  MPI_Datatype types[] = {[SNUG_ncclUint32] = MPI_UINT32_T,
                          [SNUG_ncclUint64] = MPI_UINT64_T,
                          [SNUG_ncclFloat32] = MPI_FLOAT,
                          [SNUG_ncclFloat64] = MPI_DOUBLE};
  int width = 0;
  MPI_Type_size(types[sum->type], &width);
  if (memory_find(context, (uintptr_t)sum->data, sum->count * (size_t)width).bytes == 0) {
    return call_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a sum lies outside the device's memory");
  }
  memory_set_open(true);
  MPI_Allreduce(MPI_IN_PLACE, sum->data, (int)sum->count, types[sum->type], MPI_SUM, sum->ranks);
  return CUDA_SUCCESS;
}

SnugNcclResult ncclAllReduce(const void *from, void *to, size_t count, unsigned type,
                             unsigned operation, SnugNcclCommunicator communicator,
                             SnugCuStream stream) {
  LOCK(NEED_CONTEXT);
  if (entered != CUDA_SUCCESS || communicator->context != context_current()) {
    return call_refuse(CUDA_FAILED, "the communicator's device is not current");
  }
  bool is_known = type == SNUG_ncclUint32 || type == SNUG_ncclUint64 || type == SNUG_ncclFloat32 ||
                  type == SNUG_ncclFloat64;
  if (from != to || operation != SNUG_ncclSum || !is_known) {
    return call_refuse(INVALID_ARGUMENT, "only sums in place, of wide types, are emulated");
  }
  Sum sum = {communicator->ranks, to, count, type};
  return stream_submit(stream, run_sum, &sum, sizeof sum) == CUDA_SUCCESS ? SNUG_ncclSuccess
                                                                          : CUDA_FAILED;
}
