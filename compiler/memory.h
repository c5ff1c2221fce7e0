// Attributes a plan's memory to buffers and source lines, for reports and for the error when a
// budget cannot be met.
#ifndef COMPILER_MEMORY_H
#define COMPILER_MEMORY_H

#include "passes/pipeline.h"

// The constants and the state, largest first.
Buffers persistent_buffers(const Program *program);

// The inputs and outputs of the entry whose are largest, and what is live at the peaks of the arena
// and the threads' scratch; largest first.
Buffers working_buffers(const Program *program);

// What the buffer adds to the total: for scratch, that of every thread.
int64_t buffer_share(const Program *program, const Buffer *buffer);

const char *buffer_role(const Buffer *buffer);

// Such as "score: f32[B, <=256]": an axis that takes long to spell, as a tile's does, shows its
// bound.
const char *buffer_label(Context *context, const Buffer *buffer);

// The weight or state that the buffer holds, or null. For a constant that was prepared from
// weights, that is the largest of them.
const Global *buffer_weight(const Program *program, const Buffer *buffer);

// Where the buffer comes from: for a prepared constant, where its weight is declared.
const Location *buffer_origin(const Program *program, const Buffer *buffer);

// What the buffers that come from one source line hold together.
typedef struct LineUsage {
  const Location *origin;
  const char *place;
  const Buffer *largest;
  int buffer_count;
  int64_t bytes;
} LineUsage;

typedef Vector(LineUsage *) LineUsages;

// Of the persistent and the working buffers, largest first.
LineUsages usage_by_line(const Program *program);

// If the plan takes over MOST_QUICK_SLOWDOWN times as long as without a budget, a sentence that
// says so of `subject`, and one that names the nearest budget which does not. Otherwise null.
const char *slowdown_text(const PipelineResult *result, const char *subject);

// For a result that does not fit.
_Noreturn void fail_over_budget(const PipelineResult *result, int64_t budget_bytes);

#endif
