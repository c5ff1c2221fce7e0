// Sizes that depend on values: integer scalars of the running program that become dimensions.
//
// Each is a symbol that a `bind` node sets and checks. Its bound comes from the operation, from
// interval arithmetic, or else from `--max-size`. A scalar that is a size already, however it has
// been moved or reshaped since, gives the same dimension again, and so does arithmetic on such.
#ifndef FRONTEND_TENSORS_VALUE_SIZES_H
#define FRONTEND_TENSORS_VALUE_SIZES_H

#include "frontend/eval/evaluator.h"

// What an operation itself says of its sizes.
typedef struct SizeLimits {
  const Dim *each; // None of them is larger, or null.
  int64_t product; // Nor is any product of them, or 0.
  int64_t unit;    // The elements of the result for each unit of that product, or 0 for 1.
} SizeLimits;

bool is_integer_scalar(Object object);

// `items` are up to MAX_RANK integers, dimensions and integer scalars. `what` names one of them in
// an error.
Shape sizes_of_values(Evaluator *evaluator, const Object *items, int count, SizeLimits limits,
                      const char *what);

// The number or dimension that a scalar is known to equal by now, or none. It binds nothing.
Object known_scalar(Evaluator *evaluator, Value *scalar);

// Names for `--max-size NAME=N`: a variable's path as one word, and the nearest name that the
// program has given to the value or to one that it comes from.
const char *size_name_of(Evaluator *evaluator, const char *path);
const char *size_name_for(Evaluator *evaluator, const Value *value);

#endif
