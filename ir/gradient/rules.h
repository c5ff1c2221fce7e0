// The gradient rules that the descriptors name.
#ifndef IR_GRADIENT_RULES_H
#define IR_GRADIENT_RULES_H

#include "ir/ops/op.h"

typedef void GradientRule(Backward *backward, const Node *node);
typedef Value *PartialRule(const ElementwisePoint *point, int operand);

// For what has no float operand, or is only ever added by a pass.
GradientRule gradient_none;

GradientRule gradient_elementwise;
GradientRule gradient_copy, gradient_broadcast, gradient_transpose, gradient_slice, gradient_unfold;
GradientRule gradient_gather, gradient_scatter, gradient_update, gradient_concat, gradient_topk;
GradientRule gradient_reduce, gradient_cumulative, gradient_contract;
GradientRule gradient_loop, gradient_branch;

#define DECLARE_PARTIAL(name, ...) PartialRule partial_##name;
ELEMENTWISE_TABLE(DECLARE_PARTIAL)
#undef DECLARE_PARTIAL
PartialRule partial_copy, partial_cast, partial_where, partial_hash;

#endif
