// What generated code tells the runtime about a model. All of it is constant data.
#ifndef SNUG_CORE_MODEL_H
#define SNUG_CORE_MODEL_H

#include "runtime/core/element.h"

typedef struct SnugWorker SnugWorker;
typedef struct SnugBackend SnugBackend;
typedef struct SnugExchange SnugExchange;

// A dimension that the caller chooses at each call.
typedef struct SnugSizeInfo {
  const char *name;
  int64_t low;
  int64_t high;
} SnugSizeInfo;

// A bound on the product of some of an entry's sizes.
typedef struct SnugJointInfo {
  const char *text; // Such as "B * T".
  int size_count;
  const int *sizes;
  int64_t bound;
} SnugJointInfo;

// Saturates at INT64_MAX.
static inline int64_t snug_joint_product(const SnugJointInfo *joint, const int64_t *sizes) {
  int64_t product = 1;
  for (int i = 0; i < joint->size_count; i++) {
    if (__builtin_mul_overflow(product, sizes[joint->sizes[i]], &product)) {
      product = INT64_MAX;
    }
  }
  return product;
}

// If `size` is not negative, the axis is `scale * sizes[size] + offset` long. Each size of an entry
// can be read off at least one axis of an input in this way.
typedef struct SnugAxisInfo {
  const char *text;
  int64_t bound;
  int size;
  int64_t scale;
  int64_t offset;
} SnugAxisInfo;

typedef struct SnugTensorInfo {
  const char *name;
  SnugElement element;
  int rank;
  const SnugAxisInfo *axes;
  int64_t bytes;       // At the bounds.
  int64_t index_limit; // For an input used as an index: values from 0 to below it are valid. Or 0.
} SnugTensorInfo;

// A weight or a state that the program can change.
typedef struct SnugStateInfo {
  SnugTensorInfo tensor;
  int64_t offset;         // In the context's state.
  int64_t initial_offset; // Of its first value in `constants`, or -1 if `initialize` computes it.
  const char *file_name;  // Its name in a saved file. Null for a `state` without `from`.
  bool is_offloaded;      // Then `offset` is among the offloaded bytes.
  // If this is not 0, the state is divided: it is cut into so many equal units, which the ranks
  // share as they do a batch. `tensor` is still the whole, and `offset` is that of the rank's part.
  int64_t units;
} SnugStateInfo;

// One place in the program that launches a kernel; the unit of a profile.
typedef struct SnugSiteInfo {
  const char *kernel; // Its name in the IR and the source.
  const char *description;
  const char *place; // File and line.
} SnugSiteInfo;

// Everything that one call of an entry can reach.
typedef struct SnugCall {
  const int64_t *sizes;
  const void *const *inputs;
  void *const *outputs;
  int64_t *output_shapes; // Receives the outputs' axes, one output after another. May be null.
  const char *constants;
  char *state;
  char *arena;
  uint64_t key; // snug_hash_u64(seed, the number of this entry's earlier successful calls).
} SnugCall;

typedef struct SnugEntryInfo {
  const char *name;
  int size_count;
  const SnugSizeInfo *sizes;
  int joint_count;
  const SnugJointInfo *joints;
  int input_count;
  const SnugTensorInfo *inputs;
  int output_count;
  const SnugTensorInfo *outputs;
  bool writes_state;
  bool is_brief; // By the plan's estimate, no call takes more than a few microseconds.
  // Writes the axes that these sizes give the inputs, one input after another.
  void (*input_shapes)(const int64_t *sizes, int64_t *shapes);
  // Likewise for the outputs, with -1 for an axis that only the call can tell.
  void (*output_shapes)(const int64_t *sizes, int64_t *shapes);
  void (*run)(SnugWorker *worker, const SnugCall *call);
} SnugEntryInfo;

// The memory plan. `total` is the sum of the next six, with `thread` counted `max_threads` times.
typedef struct SnugPlanInfo {
  int64_t total_bytes;
  int64_t weight_bytes; // The start of `constants`; initial values follow, from a multiple of 64.
  int64_t state_bytes;  // This and the next two are multiples of 64.
  int64_t arena_bytes;
  int64_t thread_bytes;
  int64_t port_bytes; // The largest entry's inputs and outputs, each aligned to 64 (256 on CUDA).
  int64_t text_bytes; // `text`, and the memory of its commands. 0 on CUDA, whose plan is the GPU's.
  int max_threads;
  // Beside the total, in a file or in pinned host memory: constants, and then state and values. The
  // constants are linked between the weights and the initial values, and a CPU reads them there.
  int64_t offloaded_bytes;
  int64_t offloaded_weight_bytes;
  int ticket_count; // The most copies in flight.
} SnugPlanInfo;

typedef struct SnugModel {
  const char *name;
  const char *cpu;   // A name that `--cpu` takes, or "x86-64-v4-bf16".
  const char *gemm;  // "builtin", "openblas" or "cublas".
  const char *built; // The compiler's version and options, for people.
  bool keep_subnormals;
  SnugPlanInfo plan;
  const char *constants; // Read-only linked data, aligned to 64. Null if there is a `weights_file`.
  int64_t constant_bytes;
  int entry_count;
  const SnugEntryInfo *entries;
  int state_count;
  const SnugStateInfo *states;
  // What saved state records of the constant weights, as strings that follow each other: the seed
  // that made any of them; for each, its name, its name in a saved file and its fingerprint; and an
  // empty one. It is linked with the constants, so that new weights need no new code. May be null.
  const char *frozen;
  bool ignores_seed; // It draws no random number as it runs.
  int site_count;
  const SnugSiteInfo *sites;
  // Computes the first values of the states that have none linked. Its key has a call count of 0.
  void (*initialize)(SnugWorker *worker, const SnugCall *call);
  // How contexts are made and called, and a device's own record of the model. Both are null for a
  // CPU model that does not offload.
  const SnugBackend *backend;
  const void *device;
  const SnugExchange *exchange; // Null unless the model is distributed.
  int fewest_ranks;             // That its plan allows for.
  const char *fingerprint;      // A hash of the entries' kernels, which ties a profile to a plan.
  struct SnugWeightsFile *weights_file; // Null unless the constants are in a file of their own.
  const struct SnugTextRecord *text;    // Null unless it takes text. See runner/text/record.h.
} SnugModel;

#endif
