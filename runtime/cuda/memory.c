// A context's one allocation on the device: the weights, the state, the arena and the ports, in
// that order. It leaves out the weights if another context has them there, and the state and the
// arena if the caller supplies them.
#include "runtime/cuda/session.h"

#include "runtime/core/pages.h"
#include "runtime/core/scalar.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { UPLOAD_BYTES = 4 << 20 }; // How much of the weights is resident on the host at once.

// One that holds weights lives until the last context that reads them ends.
struct SnugAllocation {
  SnugCuAddress address;
  int users;
  const SnugModel *model; // Whose weights it starts with, once they are there. Or null.
  int ordinal;
  SnugAllocation *next;
};

// Every allocation of the process. The lock is held until new weights are complete.
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;
static SnugAllocation *allocations;

bool snug_cuda_fill(SnugSession *session, SnugCuAddress address, unsigned char byte,
                    int64_t bytes) {
  return bytes == 0 ||
         SNUG_CU(session, cuMemsetD8Async, address, byte, (size_t)bytes, session->stream);
}

static SnugAllocation *find_weights(const SnugSession *session) {
  for (SnugAllocation *allocation = allocations; allocation != NULL;
       allocation = allocation->next) {
    if (allocation->model == session->context->model && allocation->ordinal == session->ordinal) {
      return allocation;
    }
  }
  return NULL;
}

static bool reserve(SnugSession *session, int64_t bytes, SnugCuAddress *address) {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  if (!SNUG_CU(session, cuMemGetInfo_v2, &free_bytes, &total_bytes)) {
    return false;
  }
  session->free_bytes_before = (int64_t)free_bytes;
  session->allocated_bytes = bytes;
  SnugCuResult result =
      bytes > 0 ? session->driver.cuMemAlloc_v2(address, (size_t)bytes) : SNUG_CUDA_SUCCESS;
  if (result == SNUG_CUDA_ERROR_OUT_OF_MEMORY) {
    return snug_cuda_fail(session, SNUG_NO_MEMORY,
                          "not enough memory on device %d (%s): the model needs %" PRId64
                          " bytes%s %zu of %zu are free",
                          session->ordinal, session->device_name, bytes,
                          (size_t)bytes > free_bytes ? ", but only" : ", which were refused though",
                          free_bytes, total_bytes);
  }
  return snug_cuda_succeeded(session, "cuMemAlloc_v2", result);
}

static bool allocate(SnugSession *session, int64_t bytes) {
  SnugAllocation *allocation = snug_cuda_allocate_table(session, 0, sizeof *allocation);
  if (allocation == NULL) {
    return false;
  }
  *allocation = (SnugAllocation){.users = 1, .ordinal = session->ordinal, .next = allocations};
  allocations = allocation;
  session->allocation = allocation;
  return reserve(session, bytes, &allocation->address);
}

// The system maps a page's neighbours along with it, so the piece before is dropped again.
static bool upload_weights(SnugSession *session) {
  const char *constants = session->context->constants;
  int64_t bytes = session->context->model->plan.weight_bytes;
  bool can_drop = bytes > 0 && snug_pages_are_linked(constants, bytes);
  for (int64_t done = 0; done < bytes; done += UPLOAD_BYTES) {
    SnugTransfer piece = {(char *)constants + done, session->constants + (SnugCuAddress)done,
                          snug_size_min(bytes - done, UPLOAD_BYTES)};
    if (!snug_cuda_upload(session, &piece, 1)) {
      return false;
    }
    if (can_drop) {
      int64_t start = snug_size_max(done - UPLOAD_BYTES, 0);
      snug_pages_drop(constants + start, done + piece.bytes - start);
    }
  }
  return true;
}

static bool lay_out(SnugSession *session, void *supplied) {
  SnugContext *context = session->context;
  const SnugPlanInfo *plan = &context->model->plan;
  SnugAllocation *shared = find_weights(session);
  context->memory_bytes = snug_context_bytes(context->model);
  int64_t weight_bytes = shared != NULL ? 0 : plan->weight_bytes;
  int64_t memory_bytes = supplied != NULL ? 0 : context->memory_bytes;
  if (!allocate(session, weight_bytes + memory_bytes + plan->port_bytes)) {
    return false;
  }
  session->weights = shared != NULL ? shared : session->allocation;
  session->weights->users++;
  session->constants = session->weights->address;
  SnugCuAddress memory = session->allocation->address + (SnugCuAddress)weight_bytes;
  context->memory = supplied != NULL ? supplied : snug_cuda_pointer(memory);
  session->control = (SnugControl *)(context->memory + plan->state_bytes);
  session->ports = memory + (SnugCuAddress)memory_bytes;

  bool ok = snug_cuda_fill(session, snug_cuda_address(context->memory), 0, context->memory_bytes) &&
            snug_cuda_fill(session, session->ports, 0xFF, plan->port_bytes) &&
            (shared != NULL || upload_weights(session)) && snug_cuda_wait(session);
  if (ok && weight_bytes > 0) {
    session->allocation->model = context->model;
  }
  return ok;
}

bool snug_cuda_start_memory(SnugSession *session, void *supplied) {
  pthread_mutex_lock(&allocations_lock);
  bool ok = lay_out(session, supplied);
  pthread_mutex_unlock(&allocations_lock);
  return ok;
}

static void release(SnugSession *session, SnugAllocation *allocation) {
  if (allocation == NULL || --allocation->users > 0) {
    return;
  }
  SnugAllocation **link = &allocations;
  while (*link != allocation) {
    link = &(*link)->next;
  }
  *link = allocation->next;
  if (allocation->address != 0) {
    SNUG_CU(session, cuMemFree_v2, allocation->address);
  }
  free(allocation);
}

void snug_cuda_stop_memory(SnugSession *session) {
  pthread_mutex_lock(&allocations_lock);
  release(session, session->weights);
  release(session, session->allocation);
  pthread_mutex_unlock(&allocations_lock);
}
