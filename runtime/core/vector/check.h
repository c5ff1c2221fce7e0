// The index check of scalar.h, on a vector. The bad index that it reports is the first.
#ifndef SNUG_CORE_VECTOR_CHECK_H
#define SNUG_CORE_VECTOR_CHECK_H

#include "runtime/core/vector/memory.h"

SNUG_INLINE snug_vi64 snug_check_index_vi64(SnugWorker *worker, snug_vi64 indices, int64_t extent,
                                            bool wraps, int lanes) {
  snug_pair_vi64 given = snug_split_vi64(indices);
  snug_pair_vi64 wrapped = given;
  if (wraps) {
    wrapped.low += (given.low < 0) & extent;
    wrapped.high += (given.high < 0) & extent;
  }
  snug_vbool is_bad =
      snug_less_equal_vu64(snug_splat_vu64((uint64_t)extent), (snug_vu64)snug_join_vi64(wrapped));
  const uint32_t bad = snug_true_lanes(is_bad) & ((1U << lanes) - 1);
  if (__builtin_expect(bad != 0, 0)) {
    const int lane = __builtin_ctz(bad);
    const snug_half_vi64 half = lane < SNUG_LANES / 2 ? given.low : given.high;
    snug_fail_index(worker, half[lane % (SNUG_LANES / 2)], extent);
    wrapped = (snug_pair_vi64){{0}, {0}};
  }
  return snug_join_vi64(wrapped);
}

#endif
