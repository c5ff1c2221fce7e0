// Moves the lanes of a vector up, which is all that a running total along them needs: it combines
// each lane with the one 1 below, then 2 below, 4 and 8.
#ifndef SNUG_CORE_VECTOR_SCAN_H
#define SNUG_CORE_VECTOR_SCAN_H

#include "runtime/core/vector/types.h"

#define SNUG_RAISE_CASE(distance)                                                                  \
  case distance:                                                                                   \
    return SNUG_SHUFFLE(below, x, SNUG_LANE_PLUS, (SNUG_LANES - (distance)) & (SNUG_LANES - 1));

// By a constant power of 2. The highest lanes of `below` fill the gap.
SNUG_INLINE snug_vi32 snug_raise_words(snug_vi32 x, int distance, snug_vi32 below) {
  switch (distance < SNUG_LANES ? distance : 0) {
    SNUG_RAISE_CASE(1)
    SNUG_RAISE_CASE(2)
    SNUG_RAISE_CASE(4)
    SNUG_RAISE_CASE(8)
  default:
    return below;
  }
}

#define SNUG_RAISE_WORDS(T)                                                                        \
  SNUG_INLINE snug_v##T snug_raise_v##T(snug_v##T x, int distance, snug_##T filler) {              \
    return (snug_v##T)snug_raise_words((snug_vi32)x, distance,                                     \
                                       (snug_vi32)snug_splat_v##T(filler));                        \
  }                                                                                                \
  SNUG_UNARY(snug_##T, snug_last_v##T, snug_v##T, x[SNUG_LANES - 1])
SNUG_RAISE_WORDS(f32)
SNUG_RAISE_WORDS(i32)
SNUG_RAISE_WORDS(u32)

#define SNUG_RAISE_HALVES(T)                                                                       \
  SNUG_INLINE snug_v##T snug_raise_v##T(snug_v##T x, int distance, snug_##T filler) {              \
    snug_halves_v##T old = {x};                                                                    \
    snug_halves_v##T raised = {snug_splat_v##T(filler)};                                           \
    snug_vi32 low = (snug_vi32)old.half[0];                                                        \
    raised.half[1] = (snug_half_v##T)snug_raise_words((snug_vi32)old.half[1], 2 * distance, low);  \
    raised.half[0] =                                                                               \
        (snug_half_v##T)snug_raise_words(low, 2 * distance, (snug_vi32)raised.half[0]);            \
    return raised.whole;                                                                           \
  }                                                                                                \
  SNUG_UNARY(snug_##T, snug_last_v##T, snug_v##T, snug_split_v##T(x).high[SNUG_LANES / 2 - 1])
SNUG_RAISE_HALVES(f64)
SNUG_RAISE_HALVES(i64)
SNUG_RAISE_HALVES(u64)

#endif
