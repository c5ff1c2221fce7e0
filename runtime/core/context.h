// The inside of a context, for the files of the core.
#ifndef SNUG_CORE_CONTEXT_H
#define SNUG_CORE_CONTEXT_H

#include "runtime/core/pool.h"

#include <stdatomic.h>

struct SnugContext {
  const SnugModel *model;
  SnugPool *pool;
  int threads;
  uint64_t seed;
  uint64_t *call_counts; // For each entry.
  int64_t *input_shapes; // Room for the axes of any entry's inputs.
  SnugSiteCost *costs;   // Null unless a profile is being taken.

  // One block holds the state, the arena and the threads' scratch, in that order.
  char *memory;
  int64_t memory_bytes;
  bool owns_memory;
  bool poisons; // For tests: every call starts with NaN in the arena and the scratch.

  atomic_bool has_failed; // These two are of the current call.
  atomic_bool has_written;
  bool is_spoilt;
  char error[SNUG_ERROR_BYTES];
};

// Leaves a message for `snug_error`, and returns `status`.
__attribute__((format(printf, 3, 4))) SnugStatus
snug_refuse(SnugContext *context, SnugStatus status, const char *format, ...);

// Runs generated code. `call` comes with its tensors and key, and receives the memory.
SnugStatus snug_execute(SnugContext *context, void (*run)(SnugWorker *worker, const SnugCall *call),
                        SnugCall *call);

#endif
