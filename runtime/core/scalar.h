// What code for the CPU does with single values: the elementwise operations, and the arithmetic of
// sizes and indices.
#ifndef SNUG_CORE_SCALAR_H
#define SNUG_CORE_SCALAR_H

#include "runtime/core/elementwise.h"
#include "runtime/core/launch.h"

SNUG_BINARY(int64_t, snug_size_divide, int64_t, snug_floor_divide_i64(a, b))

// For a >= 0 and b > 0, where it costs less.
SNUG_BINARY(int64_t, snug_size_quotient, int64_t, (uint64_t)a / (uint64_t)b)

// For a from 0 to 2^48 and b >= 0, where b stays the same while a changes. The C compiler takes the
// reciprocal out of the loops. The half keeps the product further from a whole number than its
// rounding can move it.
SNUG_BINARY(int64_t, snug_size_quotient_in_loop, int64_t,
            (int64_t)(((double)a + 0.5) * ((double)(b > 0) / (double)(b + (b == 0)))))

SNUG_BINARY(int64_t, snug_size_min, int64_t, a < b ? a : b)
SNUG_BINARY(int64_t, snug_size_max, int64_t, a > b ? a : b)

// With `wraps` a negative index counts from the end. One out of range fails the call and gives 0.
SNUG_INLINE int64_t snug_check_index(SnugWorker *worker, int64_t index, int64_t extent,
                                     bool wraps) {
  int64_t wrapped = wraps && index < 0 ? index + extent : index;
  if (__builtin_expect((uint64_t)wrapped >= (uint64_t)extent, 0)) {
    snug_fail_index(worker, index, extent);
    return 0;
  }
  return wrapped;
}

#endif
