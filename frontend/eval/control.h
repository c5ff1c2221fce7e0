// Control that the running program decides: loops and branches of the graph. Their bodies assign
// outer variables like any other code, and the leaves that change become the node's results.
#ifndef FRONTEND_EVAL_CONTROL_H
#define FRONTEND_EVAL_CONTROL_H

#include "frontend/eval/evaluator.h"

// loop.c

Object evaluate_scan(Evaluator *evaluator, const Syntax *syntax);
void execute_yield(Evaluator *evaluator, const Syntax *syntax);
void execute_while(Evaluator *evaluator, const Syntax *syntax);

// Stacks for yields that have a leading axis of 1.
const Stack *stacks_of_rounds(Evaluator *evaluator, const Dim *rounds, int count);

// branch.c

Object evaluate_branch(Evaluator *evaluator, const Syntax *syntax, Object condition,
                       bool wants_value);

// A tensor that is to leave a region, where sizes that the region computes are not known.
Value *leaving_region(Evaluator *evaluator, const ControlRegion *region, Value *value,
                      const char *name);

#endif
