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

// Narrow integers have the same extremes and the same low bits as words.
#define SNUG_FOLD_AS_WORDS(operation, T)                                                           \
  SNUG_UNARY(snug_##T, snug_fold_##operation##_v##T, snug_v##T,                                    \
             snug_fold_##operation##_vi32(snug_cast_v##T##_vi32(x)))

// For 64-bit elements: the halves are combined, and then only the low one counts.
#define SNUG_FOLD_WIDE_STEP(operation, T, x, distance)                                             \
  if ((distance) < SNUG_LANES) {                                                                   \
    snug_vi32 words = (snug_vi32)snug_split_v##T(x).low;                                           \
    snug_half_v##T other =                                                                         \
        (snug_half_v##T)SNUG_SHUFFLE(words, words, SNUG_LANE_PARTNER, (distance) % SNUG_LANES);    \
    (x) = snug_##operation##_v##T(x, snug_join_v##T((snug_pair_v##T){other, other}));              \
  }
#define SNUG_FOLD_BY_HALVES(operation, T)                                                          \
  SNUG_INLINE snug_##T snug_fold_##operation##_v##T(snug_v##T x) {                                 \
    snug_pair_v##T pair = snug_split_v##T(x);                                                      \
    x = snug_##operation##_v##T(x, snug_join_v##T((snug_pair_v##T){pair.high, pair.high}));        \
    SNUG_FOLD_WIDE_STEP(operation, T, x, 8)                                                        \
    SNUG_FOLD_WIDE_STEP(operation, T, x, 4)                                                        \
    SNUG_FOLD_WIDE_STEP(operation, T, x, 2)                                                        \
    return snug_split_v##T(x).low[0];                                                              \
  }

#define SNUG_FOLDS(T, FOLD) FOLD(add, T) FOLD(multiply, T) FOLD(maximum, T) FOLD(minimum, T)
SNUG_FOLDS(f32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(i32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(u32, SNUG_FOLD_BY_TREE)
SNUG_FOLDS(i8, SNUG_FOLD_AS_WORDS)
SNUG_FOLDS(i16, SNUG_FOLD_AS_WORDS)
SNUG_FOLDS(u8, SNUG_FOLD_AS_WORDS)
SNUG_FOLDS(u16, SNUG_FOLD_AS_WORDS)
SNUG_FOLDS(f64, SNUG_FOLD_BY_HALVES)
SNUG_FOLDS(i64, SNUG_FOLD_BY_HALVES)
SNUG_FOLDS(u64, SNUG_FOLD_BY_HALVES)

SNUG_UNARY(snug_bool, snug_fold_maximum_vbool, snug_vbool, snug_true_lanes(x) != 0)
SNUG_UNARY(snug_bool, snug_fold_minimum_vbool, snug_vbool, snug_true_lanes(~x) == 0)

#endif
