// Results of loops and branches whose sizes differ from round to round, or from arm to arm.
//
// The graph's loops and branches have one type for each result. So such a tensor crosses their
// boundary in the corner of a buffer that has room for its largest shape, beside its lengths as
// scalars. On the other side the lengths are bound again, and the corner is a slice.
#ifndef FRONTEND_EVAL_RAGGED_H
#define FRONTEND_EVAL_RAGGED_H

#include "frontend/eval/evaluator.h"

// Whether the dimension mentions a symbol that is bound inside the region.
bool is_inner_dim(const ControlRegion *region, const Dim *dim);

// An upper bound of the dimension that has only symbols with ids below this one, or null.
const Dim *bound_before_symbol(const Dim *dim, int first_symbol);

// An upper bound of the dimension that is known outside the region, and is not negative.
const Dim *outer_bound(const ControlRegion *region, const Dim *dim);

// The axis of x[i:i + c] is c where it meets c. Any other dimension stays as it is.
const Dim *dim_meeting(Evaluator *evaluator, const Dim *dim, const Dim *other);

// `buffer` with `x` in its corner or, if `start` is not null, so far along the axis.
Value *placed_in(Evaluator *evaluator, Value *buffer, Value *x, int axis, const Dim *start);

// `x` in the corner of zeros.
Value *padded_to(Evaluator *evaluator, Value *x, Shape room);

Value *corner_of(Evaluator *evaluator, Value *buffer, Shape shape);

// Binds a length that has crossed the boundary, and is known to be from `least` to `room`.
const Dim *bind_length(Evaluator *evaluator, Value *length, const char *name, int64_t least,
                       const Dim *room);

#endif
