// The parts of the pass `group`. regions.c tells what it does.
#ifndef PASSES_GROUP_GROUP_H
#define PASSES_GROUP_GROUP_H

#include "ir/rewrite.h"

// For each axis of a gather's indices, the axis of a value that runs along it. It is NO_AXIS if the
// value has none, and for an axis of length 1.
typedef struct PickAxes {
  int of[MAX_RANK];
} PickAxes;

// A node that is computed pick by pick.
typedef struct PickedNode {
  const Node *node;
  PickAxes result;
  PickAxes *operands;
  int weight; // In a product, the operand that is picked from a stack. Otherwise -1.
} PickedNode;

// What one loop computes. Its first node is the root, which alone is read outside, and which sums
// over the picks' axes that its result lacks. Each later node comes earlier in the function.
typedef struct PickRegion {
  const Node *gather; // One of those that pick the matrices. All have the same indices.
  Vector(PickedNode) nodes;
} PickRegion;

uint32_t pick_axes_set(PickAxes axes);

// regions.c: the gather that a picked weight comes from, and the weight's axes. Null if it is none.
const Node *weight_gather(Module *module, const Value *weight, PickAxes *axes);

// loop.c: the root's result.
Value *build_grouped(Rewriter *rewriter, const PickRegion *region);

#endif
