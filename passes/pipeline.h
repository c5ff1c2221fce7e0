// The pipeline: takes a module through the passes to a program with a memory plan.
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "ir/program.h"
#include "passes/dials.h"

typedef struct Pass Pass;

typedef struct PipelineOptions {
  Target target;
  bool has_budget;
  int64_t budget_bytes;
  int64_t text_bytes;    // What a program that takes text holds for that, or 0.
  bool lists_every_stop; // Of those on the way to the budget, also the ones that a search can skip.
  bool offloads;
  bool allows_winograd;
  bool rounds_products;    // Their operands, to bf16.
  bool rounds_activations; // Those that meet quantised weights, to i8.
  int weight_bits;         // To which the weights of products are quantised: 4 or 8. Otherwise 0.
  Levels levels;           // Where the dials start. Without a budget they stay there.
  Vector(const char *) disabled; // Names of passes. One that cannot be left out is a usage error.
  const char *last_pass;         // Stop after this one, if it is not null.
  int64_t forced_tile; // If positive, stream whatever can be streamed, in tiles of this length.
  // Sees the result of each pass, along the way to the plan that is returned. `program` is null
  // until the graph has been lowered.
  void (*observe)(void *data, const Pass *pass, Module *module, const Program *program);
  void *observer_data;
} PipelineOptions;

// One of the plans that the search for a budget went through.
typedef struct FitStep {
  int64_t total_bytes;
  double seconds;
  const char *move; // What was done for it, such as the `move` of a dial. Null for the first.
} FitStep;

typedef Vector(FitStep) FitSteps;

// Some options only allow a change. This says which of those changes the passes did make.
typedef struct Effects {
  bool has_quantized; // Each of these two also counts an embedding that became bf16.
  bool has_rounded;
  bool has_winograd;
  bool has_webs;            // Some large values are made again for their readers.
  bool has_padded_weights;  // By enough that a budget would rather not.
  bool has_joined_operands; // Those of products lie side by side for longer than each would live.
} Effects;

enum { MOST_QUICK_SLOWDOWN = 2 };

typedef struct PipelineResult {
  Module *module;
  Program *program; // Null if the pipeline stopped before lowering.
  bool fits;        // If false, `program` has the smallest plan that the compiler can make.
  FitSteps stops;   // Under a budget: the plans on the way, each smaller than the last.
  Effects effects;
  // Under a budget: the plan's estimated time over that without one, and the total of the last plan
  // on the way for which that is at most MOST_QUICK_SLOWDOWN.
  double slowdown;
  int64_t quick_budget_bytes;
} PipelineResult;

// What a pass works on.
typedef struct Compilation {
  const PipelineOptions *options;
  Module *module;
  Program *program;
  bool may_spend_memory;    // On Winograd's method, to fill panels, and to join products.
  bool stores_webs;         // None is made again for its readers, unless a dial asks for that.
  int64_t checkpoint_bytes; // The mean of those that `recompute` has chosen, or 0.
  Effects effects;
  Levels levels;
  Limits limits; // What those levels mean.
  // Whether no higher level of each dial could save more in this program. All start as true, and a
  // pass clears that of its own dial. The search for a budget does not try a spent dial again.
  bool is_spent[DIAL_COUNT];
  Moves moves;
} Compilation;

struct Pass {
  const char *name;
  const char *description;
  void (*run)(Compilation *compilation);
  // Runs instead when the pass is disabled. Null if it cannot be disabled.
  void (*skip)(Compilation *compilation);
};

// In order, ended by one without a name.
extern const Pass all_passes[];

// The pass of that name, or a usage error.
const Pass *pass_named(Context *context, const char *name);

// Leaves `module` as it was. Set `is_supplied` on its globals first, where weights are at hand.
// The constants that `hoist` prepares are new globals of the result, each with an initializer.
PipelineResult pipeline_run(const Module *module, const PipelineOptions *options);

// The fusion groups of a fused module, as comments for its dump.
void print_groups(Text *text, Module *module);

#endif
