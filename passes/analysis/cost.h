// Estimates of time, from the target's rates. They rank the planner's moves, and are no promise.
#ifndef PASSES_ANALYSIS_COST_H
#define PASSES_ANALYSIS_COST_H

#include "ir/program.h"

// The arithmetic of one run of a node, with its blocks, for the largest call that the bounds allow.
// `fused_operations` is for the producers that are computed inside it, for each of its elements.
double node_seconds(const Target *target, const Node *node, double fused_operations);

// What one element of the node costs, in units of `Op.cost` on f32.
double node_operations(const Node *node);

// How often one run of the node runs its blocks: a loop's iterations, or else 1.
double node_repeats(const Node *node);

// The rates are for f32. A vector holds half as many 64-bit elements, and narrow ones are widened.
double element_slowdown(Element element);

// For so many of those units, on all threads.
double seconds_to_compute(const Target *target, double operations);

// For a kernel of fused attention.
double seconds_to_attend(const Target *target, const Node *node, double scores);

// Under `B * T <= N` no call has both at their bounds. Time is estimated for one that can happen:
// T is at its bound, and B is as large as that allows.
const Dim *within_joint_bounds(const Dim *dim);

// For moving bytes to or from a tensor of this size, which is cheap if the cache holds it.
double seconds_to_move(const Target *target, double bytes, int64_t tensor_bytes);

// For a copy between resident memory and what is offloaded.
double seconds_to_offload(const Target *target, double bytes);

// One run of a step, with its bodies, at the bounds.
double step_seconds(const Program *program, const Step *step);

// The size of the whole tensor that a step exchanges, and the time until the exchange has ended.
int64_t exchange_bytes(const Step *step);
double exchange_seconds(const Program *program, const Step *step);

// Whether one thread runs it in a few microseconds.
bool routine_is_brief(const Program *program, const Routine *routine);

// One call of the slowest entry.
double program_seconds(const Program *program);

#endif
