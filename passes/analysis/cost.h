// Estimates of time, from the target's rates. They rank the planner's moves, and are no promise.
#ifndef PASSES_ANALYSIS_COST_H
#define PASSES_ANALYSIS_COST_H

#include "ir/program.h"

// For the multiply-adds of a product, for `Op.cost` on so many elements, and for moving bytes to or
// from a tensor of this size, which is cheap if the cache holds it.
double seconds_to_multiply(const Target *target, double multiply_adds);
double seconds_to_compute(const Target *target, double operations);
double seconds_to_move(const Target *target, double bytes, int64_t tensor_bytes);

// For a copy between resident memory and what is offloaded.
double seconds_to_offload(const Target *target, double bytes);

// One run of a step, with its bodies, at the bounds.
double step_seconds(const Program *program, const Step *step);

// One call of the slowest entry.
double program_seconds(const Program *program);

#endif
