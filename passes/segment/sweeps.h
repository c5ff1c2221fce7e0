// Plans the sweeps of a block. A sweep is a loop over segments of the block's long loops, and holds
// whatever else has the axis of their rounds. sweeps.c plans them, and segment.c builds them.
#ifndef PASSES_SEGMENT_SWEEPS_H
#define PASSES_SEGMENT_SWEEPS_H

#include "passes/analysis/tiling.h"

// Sweeps are numbered in the order in which they run. The odd ones go backward. A deadline is the
// sweep before which something must exist whole.
enum { MOST_SWEEPS = 60, AFTER_SWEEPS = MOST_SWEEPS + 1, NO_DEADLINE };

typedef uint64_t SweepSet; // A bit for each sweep.

// Where a node runs. It may run both in segments and whole.
typedef struct SweepRole {
  TiledNode member;
  bool follows_loop; // It is one of the loops, or reads in segments what such a node makes.
  int earliest;      // The earliest sweep that could hold it.
  SweepSet sweeps;   // The sweeps that hold it.
  int deadline;      // It runs whole before this sweep.
} SweepRole;

// How a value is read.
typedef struct SweepNeed {
  int axis;        // Along which it is read in segments, or NO_AXIS.
  SweepSet sweeps; // The sweeps that read it so.
  int deadline;    // It is read whole before this sweep.
  bool is_stacked; // The first sweep that makes it also stacks its segments into a whole.
} SweepNeed;

typedef struct SweepPlan {
  Module *module;
  const Block *block;
  const Dim *extent; // The count of the loops.
  SweepRole *roles;  // By the node's id.
  SweepNeed *needs;  // By the value's id.
} SweepPlan;

// Whether the node is a loop of the source, with a count that is known when it starts.
bool node_is_scan(const Node *node);

// Fills in `roles` and `needs` for the block's own nodes.
void sweeps_plan(SweepPlan *plan);

static inline int first_sweep(SweepSet sweeps) {
  return __builtin_ctzll(sweeps);
}

static inline bool has_sweep(SweepSet sweeps, int sweep) {
  return sweeps >> sweep & 1;
}

static inline bool role_is_scan(const SweepRole *role) {
  return role->follows_loop && tiled_kind(&role->member) == FACTOR_SEQUENTIAL;
}

#endif
