// Interval arithmetic on the values of a graph: bounds that hold for every element, in every call.
// This is where a size that depends on values looks first for its bound.
#ifndef FRONTEND_TENSORS_INTERVALS_H
#define FRONTEND_TENSORS_INTERVALS_H

#include "frontend/eval/evaluator.h"

// An end is infinite if nothing is known of it but the range of a type of 32 bits or more, which is
// of no use for planning memory.
typedef struct ValueInterval {
  double low;
  double high;
} ValueInterval;

ValueInterval value_interval(Evaluator *evaluator, const Value *value);

// That of an elementwise node's result, from one for each operand.
ValueInterval elementwise_interval(const Node *node, const ValueInterval *operands);

#endif
