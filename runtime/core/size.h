// The arithmetic of sizes and indices on the CPU. It is all that a model's steps compute, and much
// quicker to parse than the elementwise operations.
#ifndef SNUG_CORE_SIZE_H
#define SNUG_CORE_SIZE_H

#include "runtime/core/dialect.h"

// Rounds down, and gives 0 for b = 0.
SNUG_INLINE int64_t snug_size_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
  }
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// For a >= 0 and b > 0, where it costs less.
SNUG_INLINE int64_t snug_size_quotient(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a / (uint64_t)b);
}

// For a from 0 to 2^48 and b >= 0, where b stays the same while a changes. The C compiler takes the
// reciprocal out of the loops. The half keeps the product further from a whole number than its
// rounding can move it.
SNUG_INLINE int64_t snug_size_quotient_in_loop(int64_t a, int64_t b) {
  return (int64_t)(((double)a + 0.5) * ((double)(b > 0) / (double)(b + (b == 0))));
}

SNUG_INLINE int64_t snug_size_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

SNUG_INLINE int64_t snug_size_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

#endif
