// Subscripts of tensors, by NumPy's rules.
#ifndef FRONTEND_TENSORS_INDEX_H
#define FRONTEND_TENSORS_INDEX_H

#include "frontend/eval/evaluator.h"

// index.c. `subscripts` is a list.

Value *index_read(Evaluator *evaluator, Value *tensor, Object subscripts);
Value *index_write(Evaluator *evaluator, Value *tensor, Object subscripts, Object part);

// slices.c

// The positions that a slice takes from an axis, all in range.
typedef struct SliceRange {
  const Dim *start;
  const Dim *length;
  int64_t step;
} SliceRange;

int64_t slice_step(Evaluator *evaluator, const Slice *slice);
SliceRange slice_span(Evaluator *evaluator, const Slice *slice, const Dim *extent);

// An index or a limit as a position: `extent` is added to it where it is negative.
const Dim *dim_from_end(const Dim *index, const Dim *extent);

#endif
