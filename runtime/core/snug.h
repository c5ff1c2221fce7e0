// The runtime's interface for programs that use a compiled model.
//
// A context holds a model's state, its arena and its threads, all reserved when it is made. No call
// allocates. Contexts are independent and share constant weights; each serves one call at a time.
#ifndef SNUG_CORE_SNUG_H
#define SNUG_CORE_SNUG_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SnugModel SnugModel;
typedef struct SnugContext SnugContext;

typedef enum SnugStatus {
  SNUG_OK,
  SNUG_BAD_DATA,  // A size beyond its bound, an index out of range, or a spoilt context.
  SNUG_BAD_USAGE, // A wrong option or argument.
  SNUG_NO_MEMORY,
  SNUG_WRONG_MACHINE, // The CPU lacks instructions that the model was compiled for.
} SnugStatus;

// A zeroed record gives the defaults.
typedef struct SnugOptions {
  int threads; // 0 for one per available core. Never more than the model's `max_threads` are used.
  uint64_t seed;
  void *memory; // To supply the memory: `snug_context_bytes` of it, aligned to 64.
  int64_t memory_bytes;
} SnugOptions;

enum { SNUG_ERROR_BYTES = 512 };

// The state, the arena and every thread's scratch.
int64_t snug_context_bytes(const SnugModel *model);

// On failure, leaves `*context` null and writes the reason to `error`, unless that is null.
SnugStatus snug_create(const SnugModel *model, const SnugOptions *options, SnugContext **context,
                       char error[SNUG_ERROR_BYTES]);
void snug_destroy(SnugContext *context);

// Why the last call failed.
const char *snug_error(const SnugContext *context);

// Calls an entry. Tensors are dense, row-major and at their actual size; outputs must not overlap
// inputs or each other. `output_shapes` may be null.
SnugStatus snug_call(SnugContext *context, int entry, const int64_t *sizes,
                     const void *const *inputs, void *const *outputs, int64_t *output_shapes);

// The storage of a weight or state that the program can change, or null if there is no such name.
void *snug_state(SnugContext *context, const char *name, int64_t *bytes);

// The number of an entry's successful calls, which random draws depend on. It may be written.
uint64_t *snug_call_count(SnugContext *context, int entry);

// A call that fails after it began to change state spoils the context, which then refuses calls.
// Either reset it to its first values, or write every state and say so.
SnugStatus snug_reset(SnugContext *context);
void snug_mark_reloaded(SnugContext *context);

// The number of threads in use.
int snug_thread_count(const SnugContext *context);

// What one launch site has cost. Inside a loop that threads share, time is summed over threads and
// divided by their number, so that all sites add up to about the time of the calls.
typedef struct SnugSiteCost {
  int64_t launches;
  int64_t nanoseconds;
} SnugSiteCost;

// Later calls add to `costs`, which has an item for each of the model's sites. Null stops that.
void snug_profile(SnugContext *context, SnugSiteCost *costs);

#ifdef __cplusplus
}
#endif

#endif
