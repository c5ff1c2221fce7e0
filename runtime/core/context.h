// The inside of a context, for the files of the core and the back ends.
#ifndef SNUG_CORE_CONTEXT_H
#define SNUG_CORE_CONTEXT_H

#include "runtime/core/backend.h"
#include "runtime/core/exchange.h"
#include "runtime/core/pool.h"

#include <stdatomic.h>

struct SnugContext {
  const SnugModel *model;
  const SnugBackend *backend;
  const char *constants;         // The model's, or those that are mapped from its file of weights.
  SnugPool *pool;                // On the CPU.
  struct SnugCopyThread *copier; // There too, if the model offloads.
  void *device;                  // Elsewhere: the back end's own record.
  void *communicator;            // The exchange's.
  SnugRanks ranks;
  int64_t started_exchanges;
  int64_t awaited_exchanges;
  int threads;
  uint64_t seed;
  uint64_t *call_counts;  // For each entry.
  int64_t *input_shapes;  // Room for the axes of any entry's inputs.
  SnugSiteCost *costs;    // Null unless a profile is being taken.
  SnugDeviceTimes *times; // Null unless calls are being timed.
  SnugTraffic traffic;
  atomic_int last_found_state;

  // One block holds the state, the arena and the threads' scratch, in that order.
  char *memory;
  int64_t memory_bytes;
  bool owns_memory;
  bool poisons; // For tests: every call starts with NaN in the arena and the scratch.

  atomic_bool has_failed; // These two are of the current call.
  atomic_bool has_written;
  bool is_spoilt;
  bool defers_checks;
  char error[SNUG_ERROR_BYTES];
};

// Leaves a message for `snug_error`, and returns `status`.
__attribute__((cold, format(printf, 3, 4))) SnugStatus
snug_refuse(SnugContext *context, SnugStatus status, const char *format, ...);

// Refuses the use of a public function if the model is for the CPU.
SnugStatus snug_require_device(SnugContext *context, const char *function);

// Saturates, so that a plan too large to count is refused like any other that does not fit.
int64_t snug_bytes_for_threads(const SnugPlanInfo *plan, int threads);

// A rank's part of `whole` elements or bytes, which are cut into equal units.
SnugShare snug_share_of_rank(const SnugContext *context, int rank, int64_t units, int64_t whole);

static inline SnugShare snug_collective_part(const SnugContext *context, SnugCollective call,
                                             int rank) {
  return snug_share_of_rank(context, rank, call.units, call.count);
}

// Waits for the exchanges that a failed routine has left in flight.
void snug_finish_exchanges(SnugWorker *worker);

// The bytes of a state that this rank holds, and a copy of some of those, which involves no other
// rank. `offset` counts from the start of the whole.
SnugShare snug_own_bytes(const SnugContext *context, const SnugStateInfo *state);
SnugStatus snug_read_own_bytes(SnugContext *context, const SnugStateInfo *state, int64_t offset,
                               void *data, int64_t bytes);

// Runs generated code, and spoils the context if it fails after it began to write.
SnugStatus snug_execute(SnugContext *context, SnugRequest *request);

#endif
