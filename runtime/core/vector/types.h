// The vector types, and the ways to fill, take apart and rearrange them.
#ifndef SNUG_CORE_VECTOR_TYPES_H
#define SNUG_CORE_VECTOR_TYPES_H

#include "runtime/core/scalar.h"
#include "runtime/core/width.h"

// No function with external linkage takes a vector, so their calling convention does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"

#define SNUG_VECTOR_TYPE(T)                                                                        \
  typedef snug_##T snug_v##T __attribute__((vector_size(SNUG_LANES * sizeof(snug_##T))));
SNUG_EACH_NUMBER(SNUG_VECTOR_TYPE)
SNUG_EACH_HALF(SNUG_VECTOR_TYPE)

// Each lane is 0 or -1.
typedef snug_vi32 snug_vbool;

// The list F(0, x), F(1, x), ... with an item for each lane.
#define SNUG_FOUR_LANES(F, x, first)                                                               \
  F(first, x), F((first) + 1, x), F((first) + 2, x), F((first) + 3, x)
#define SNUG_EIGHT_LANES(F, x, first)                                                              \
  SNUG_FOUR_LANES(F, x, first), SNUG_FOUR_LANES(F, x, (first) + 4)
#if SNUG_LANES == 16
#define SNUG_LANE_LIST(F, x) SNUG_EIGHT_LANES(F, x, 0), SNUG_EIGHT_LANES(F, x, 8)
#elif SNUG_LANES == 8
#define SNUG_LANE_LIST(F, x) SNUG_EIGHT_LANES(F, x, 0)
#else
#define SNUG_LANE_LIST(F, x) SNUG_FOUR_LANES(F, x, 0)
#endif

#define SNUG_LANE_SAME(lane, x) (x)
#define SNUG_LANE_PLUS(lane, x) ((lane) + (x))
#define SNUG_LANE_PARTNER(lane, distance) ((lane) ^ (distance))
#define SNUG_LANE_EVERY_OTHER(lane, first) (2 * (lane) + (first))

// Before a short loop. Given a count, Clang would unroll before inlining has made its length
// constant.
#ifdef __clang__
#define SNUG_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define SNUG_UNROLLED _Pragma("GCC unroll 16")
#endif

// For 32-bit elements: lane i of the result is lane F(i, x) of `a` and `b` laid end to end.
#ifdef __clang__
#define SNUG_SHUFFLE(a, b, F, x) __builtin_shufflevector(a, b, SNUG_LANE_LIST(F, x))
#else
#define SNUG_SHUFFLE(a, b, F, x) __builtin_shuffle(a, b, (snug_vi32){SNUG_LANE_LIST(F, x)})
#endif

// A vector of 64-bit elements fills two registers. GCC splits arithmetic on it well, but compares
// it lane by lane, so comparisons go through its halves. What a loop carries is a pair of them.
#define SNUG_HALVES(T)                                                                             \
  typedef snug_##T snug_half_v##T __attribute__((vector_size(SNUG_LANES * 4)));                    \
  typedef union {                                                                                  \
    snug_v##T whole;                                                                               \
    snug_half_v##T half[2];                                                                        \
  } snug_halves_v##T;                                                                              \
  typedef struct {                                                                                 \
    snug_half_v##T low;                                                                            \
    snug_half_v##T high;                                                                           \
  } snug_pair_v##T;                                                                                \
  SNUG_INLINE snug_pair_v##T snug_split_v##T(snug_v##T x) {                                        \
    snug_halves_v##T both = {x};                                                                   \
    return (snug_pair_v##T){both.half[0], both.half[1]};                                           \
  }                                                                                                \
  SNUG_INLINE snug_v##T snug_join_v##T(snug_pair_v##T pair) {                                      \
    return (snug_halves_v##T){.half = {pair.low, pair.high}}.whole;                                \
  }
SNUG_HALVES(f64)
SNUG_HALVES(i64)
SNUG_HALVES(u64)

// GCC would fill a vector of two registers in memory, lane by lane, so it gets one register twice.
#define SNUG_LANE_ACCESS(T)                                                                        \
  SNUG_INLINE snug_v##T snug_splat_v##T(snug_##T x) {                                              \
    if (sizeof x == sizeof(uint64_t) && !__builtin_constant_p(x)) {                                \
      union {                                                                                      \
        snug_##T element;                                                                          \
        uint64_t bits;                                                                             \
      } word = {x};                                                                                \
      snug_half_vu64 half = word.bits + (snug_half_vu64){0};                                       \
      union {                                                                                      \
        snug_half_vu64 halves[2];                                                                  \
        snug_v##T whole;                                                                           \
      } both = {{half, half}};                                                                     \
      return both.whole;                                                                           \
    }                                                                                              \
    return (snug_v##T){SNUG_LANE_LIST(SNUG_LANE_SAME, x)};                                         \
  }                                                                                                \
  SNUG_INLINE snug_##T snug_get_v##T(snug_v##T vector, int lane) {                                 \
    return vector[lane];                                                                           \
  }                                                                                                \
  SNUG_INLINE void snug_set_v##T(snug_v##T *vector, int lane, snug_##T x) {                        \
    (*vector)[lane] = x;                                                                           \
  }
SNUG_EACH_NUMBER(SNUG_LANE_ACCESS)
SNUG_EACH_HALF(SNUG_LANE_ACCESS)

SNUG_INLINE snug_vbool snug_splat_vbool(snug_bool x) {
  return snug_splat_vi32(-(x != 0));
}

SNUG_INLINE snug_bool snug_get_vbool(snug_vbool vector, int lane) {
  return vector[lane] != 0;
}

SNUG_INLINE void snug_set_vbool(snug_vbool *vector, int lane, snug_bool x) {
  (*vector)[lane] = -(x != 0);
}

// start, start + 1, ...
SNUG_INLINE snug_vi32 snug_iota_vi32(int32_t start) {
  return (snug_vi32)((snug_vu32){SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)} + (uint32_t)start);
}

SNUG_INLINE snug_vi64 snug_iota_vi64(int64_t start) {
  return (snug_vi64)((snug_vu64){SNUG_LANE_LIST(SNUG_LANE_PLUS, 0)} + (uint64_t)start);
}

SNUG_INLINE snug_vbool snug_first_lanes(int lanes) {
  return snug_iota_vi32(0) < lanes;
}

// Functions that call a scalar function for each lane, where speed matters little. They are inlined
// since GCC 12 can misalign the stack of a function that takes a vector of two registers.
#define SNUG_UNARY_BY_LANE(Result, name, Operand, scalar)                                          \
  SNUG_INLINE Result name(Operand x) {                                                             \
    Result result = {0};                                                                           \
    for (int lane = 0; lane < SNUG_LANES; lane++) {                                                \
      result[lane] = scalar(x[lane]);                                                              \
    }                                                                                              \
    return result;                                                                                 \
  }

#define SNUG_BINARY_BY_LANE(Vector, name, scalar)                                                  \
  static inline Vector name(Vector a, Vector b) {                                                  \
    Vector result = {0};                                                                           \
    for (int lane = 0; lane < SNUG_LANES; lane++) {                                                \
      result[lane] = scalar(a[lane], b[lane]);                                                     \
    }                                                                                              \
    return result;                                                                                 \
  }

#define SNUG_LIFT_UNARY(operation, T)                                                              \
  SNUG_UNARY_BY_LANE(snug_v##T, snug_##operation##_v##T, snug_v##T, snug_##operation##_##T)
#define SNUG_LIFT_BINARY(operation, T)                                                             \
  SNUG_BINARY_BY_LANE(snug_v##T, snug_##operation##_v##T, snug_##operation##_##T)

#endif
