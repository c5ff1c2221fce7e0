// Plans the sweeps of a block: loops over segments of its long loops, which take along whatever
// else has the axis of their rounds. sweeps.c says how, and segment.c builds them.
#ifndef PASSES_SEGMENT_SWEEPS_H
#define PASSES_SEGMENT_SWEEPS_H

#include "passes/analysis/tiling.h"

// Sweeps are numbered in the order in which they run. The odd ones go backward.
enum { MOST_SWEEPS = 60, AFTER_SWEEPS = MOST_SWEEPS + 1, NEVER_DUE };

typedef uint64_t SweepSet;

// What becomes of a node. It may run both in segments and whole.
typedef struct Role {
  TiledNode member;
  bool follows;    // It is one of the loops, or reads segments of something that follows.
  int stage;       // The earliest sweep that could hold it.
  SweepSet sweeps; // Those that do.
  int due;         // It runs whole before this sweep.
} Role;

// What is asked of a value.
typedef struct Need {
  int axis;        // On which it is in segments, or -1.
  SweepSet sweeps; // Those that read it so.
  int due;         // It is read whole before this sweep.
  bool is_stacked; // By the first sweep that makes it.
} Need;

typedef struct SweepPlan {
  Module *module;
  const Block *block;
  const Dim *extent; // The count of the loops.
  Role *roles;       // By the node's id.
  Need *needs;       // By the value's id.
} SweepPlan;

// Whether the node is a loop that the source has, and that may be cut into segments.
bool node_is_scan(const Node *node);

// Fills the roles and needs of the block's own nodes.
void sweeps_plan(SweepPlan *plan);

static inline int first_sweep(SweepSet sweeps) {
  return __builtin_ctzll(sweeps);
}

static inline bool has_sweep(SweepSet sweeps, int sweep) {
  return sweeps >> sweep & 1;
}

static inline bool role_is_scan(const Role *role) {
  return role->follows && tiled_kind(&role->member) == FACTOR_SEQUENTIAL;
}

#endif
