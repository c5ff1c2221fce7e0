// The axis rules of loops and branches, which follow from their blocks.
//
// A loop's first factor is its rounds. That factor appears in the stacked results, and in each
// capture of which a round reads only its own rows. Any other factor is an axis along which every
// inner node can be tiled. It is parallel if all results have it, and reduced if the results that
// lack it are carried sums.
#ifndef IR_OPS_CONTROL_AXES_H
#define IR_OPS_CONTROL_AXES_H

#include "ir/ops/op.h"

enum { ROUNDS_FACTOR = 0 };

void axes_control(Module *module, const Node *node, AxisRule *rule);

// loop_rounds.c: adds ROUNDS_FACTOR to a rule that has no factor yet.
void rule_add_rounds(Context *context, const Node *loop, AxisRule *rule);

// One factor of a node's rule.
typedef struct NodeFactor {
  const AxisRule *rule;
  int factor;
} NodeFactor;

// For a factor other than the rounds: from each node of the blocks that has it to a NodeFactor.
Map control_inner_factors(Module *module, const Node *node, int factor);

#endif
