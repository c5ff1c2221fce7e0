// Reductions across the lanes of a vector, in an order that depends only on the width.
#ifndef SNUG_CORE_VECTOR_FOLD_H
#define SNUG_CORE_VECTOR_FOLD_H

#include "runtime/core/vector/arithmetic.h"

#define SNUG_FOLD_STEP(combine, x, distance)                                                       \
  if ((distance) < SNUG_LANES) {                                                                   \
    (x) = combine(x, SNUG_SHUFFLE(x, x, SNUG_LANE_PARTNER, (distance) % SNUG_LANES));              \
  }

// For 32-bit elements: each step halves the number of distinct lanes.
#define SNUG_FOLD_BY_TREE(operation, T)                                                            \
  SNUG_INLINE snug_##T snug_fold_##operation##_v##T(snug_v##T x) {                                 \
    SNUG_FOLD_STEP(snug_##operation##_v##T, x, 8)                                                  \
    SNUG_FOLD_STEP(snug_##operation##_v##T, x, 4)                                                  \
    SNUG_FOLD_STEP(snug_##operation##_v##T, x, 2)                                                  \
    SNUG_FOLD_STEP(snug_##operation##_v##T, x, 1)                                                  \
    return x[0];                                                                                   \
  }

#define SNUG_FOLD_BY_LANE(operation, T)                                                            \
  SNUG_INLINE snug_##T snug_fold_##operation##_v##T(snug_v##T x) {                                 \
    snug_##T result = x[0];                                                                        \
    for (int lane = 1; lane < SNUG_LANES; lane++) {                                                \
      result = snug_##operation##_##T(result, x[lane]);                                            \
    }                                                                                              \
    return result;                                                                                 \
  }

#define SNUG_FOLDS(T, FOLD) FOLD(add, T) FOLD(multiply, T) FOLD(maximum, T) FOLD(minimum, T)
SNUG_FOLDS(f32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(f64, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(i8, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(i16, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(i32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(i64, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(u8, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(u16, SNUG_FOLD_BY_LANE)
SNUG_FOLDS(u32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(u64, SNUG_FOLD_BY_LANE)

SNUG_UNARY(snug_bool, snug_fold_maximum_vbool, snug_vbool, snug_true_lanes(x) != 0)
SNUG_UNARY(snug_bool, snug_fold_minimum_vbool, snug_vbool, snug_true_lanes(~x) == 0)

#endif
