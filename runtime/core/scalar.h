// What code for the CPU does with single values: the elementwise operations, and the arithmetic of
// sizes and indices.
#ifndef SNUG_CORE_SCALAR_H
#define SNUG_CORE_SCALAR_H

#include "runtime/core/elementwise.h"
#include "runtime/core/launch.h"
#include "runtime/core/size.h"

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
