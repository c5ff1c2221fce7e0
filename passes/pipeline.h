// Takes a module through the passes to a planned program.
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "ir/program.h"

typedef struct Pass Pass;

typedef struct PipelineOptions {
  Target target;
  bool has_budget;
  int64_t budget_bytes;
  Vector(const char *) disabled; // Names of passes. One that cannot be left out is a usage error.
  const char *last_pass;         // Stop after this one, if it is not null.
  int64_t forced_tile; // If positive, stream whatever can be streamed, in tiles of this length.
  // Sees the result of each pass, along the way to the plan that is returned. `program` is null
  // until the graph has been lowered.
  void (*observe)(void *data, const Pass *pass, Module *module, const Program *program);
  void *observer_data;
} PipelineOptions;

typedef struct PipelineResult {
  Module *module;
  Program *program; // Null if the pipeline stopped before lowering.
  bool fits;        // If false, `program` has the smallest plan that the compiler can make.
} PipelineResult;

// What a pass works on.
typedef struct Compilation {
  const PipelineOptions *options;
  Module *module;
  Program *program;
  int pressure; // 0 streams for speed alone; each step up gives more time for less memory.
} Compilation;

struct Pass {
  const char *name;
  const char *description;
  void (*run)(Compilation *compilation);
  // Stands in when the pass is disabled; null if it cannot be.
  void (*skip)(Compilation *compilation);
};

// In order, ended by one without a name.
extern const Pass all_passes[];

// The pass of that name, or a usage error.
const Pass *pass_named(Context *context, const char *name);

// Leaves `module` as it was. Set `is_supplied` on its globals first, where weights are at hand.
// The constants that `hoist` prepares are new globals of the result, each with an initializer.
PipelineResult pipeline_run(const Module *module, const PipelineOptions *options);

// The buffers in the arena and in thread space that are live at the peak of each, largest first.
Buffers plan_peak_buffers(const Program *program);

// The fusion groups of a fused module, as comments for its dump.
void print_groups(Text *text, Module *module);

#endif
