// Values that lie side by side in one tensor, so that their concat is a view of it.
#ifndef PASSES_ANALYSIS_ADJACENT_H
#define PASSES_ANALYSIS_ADJACENT_H

#include "ir/build.h"

// A slice under transposes and widening casts. `axis` is the one that becomes the value's own.
typedef struct SlicedPart {
  const Node *slice; // Null if there is none, or if it has no constant range on that axis.
  int axis;
  int64_t start;
  int64_t length;
} SlicedPart;

SlicedPart value_as_sliced_part(const Value *value, int axis);

// Whether each value starts, along the axis, where the one before it ends.
bool values_are_adjacent(Value *const *values, int count, int axis);

// The concat of old values that are adjacent, as a view of `whole`, the new form of their tensor.
Value *build_adjacent(Builder *builder, Value *const *values, int count, int axis, Value *whole);

#endif
