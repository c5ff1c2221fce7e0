// Floored division of integers. No machine divides vectors of them, so it goes through floats.
#ifndef SNUG_CORE_VECTOR_DIVISION_H
#define SNUG_CORE_VECTOR_DIVISION_H

#include "runtime/core/vector/cast.h"

// A quotient of floats that hold the integers with some bits to spare truncates to the true one.
#define SNUG_FLOOR_DIVIDE_IN(FLOAT)                                                                \
  SNUG_INLINE snug_vi32 snug_floor_divide_in_##FLOAT(snug_vi32 a, snug_vi32 b) {                   \
    snug_vbool is_product = (b == 0) | (b == -1);                                                  \
    snug_vi32 divisor = snug_where_vi32(is_product, snug_splat_vi32(1), b);                        \
    snug_vi32 quotient = __builtin_convertvector(                                                  \
        snug_cast_vi32_v##FLOAT(a) / snug_cast_vi32_v##FLOAT(divisor), snug_vi32);                 \
    quotient += (quotient * divisor != a) & ((a ^ divisor) < 0);                                   \
    return snug_where_vi32(is_product, snug_multiply_vi32(a, b), quotient);                        \
  }
SNUG_EACH_FLOAT(SNUG_FLOOR_DIVIDE_IN)

#define SNUG_DIVISION_THROUGH(T, FLOAT)                                                            \
  SNUG_BINARY(snug_v##T, snug_floor_divide_v##T, snug_v##T,                                        \
              snug_cast_vi32_v##T(snug_floor_divide_in_##FLOAT(snug_cast_v##T##_vi32(a),           \
                                                               snug_cast_v##T##_vi32(b))))         \
  SNUG_BINARY(snug_v##T, snug_modulo_v##T, snug_v##T,                                              \
              snug_subtract_v##T(a, snug_multiply_v##T(snug_floor_divide_v##T(a, b), b)) &         \
                  (snug_v##T)(b != 0))
SNUG_DIVISION_THROUGH(i8, f32)
SNUG_DIVISION_THROUGH(i16, f32)
SNUG_DIVISION_THROUGH(u8, f32)
SNUG_DIVISION_THROUGH(u16, f32)
SNUG_DIVISION_THROUGH(i32, f64)

// Only AVX-512 converts and multiplies vectors of 64-bit integers.
#if SNUG_LANES == 16

// Falls short of a / b by at most 1, and by 2^-49 of it.
SNUG_INLINE snug_half_vu64 snug_low_quotient(snug_half_vu64 a, snug_half_vu64 b) {
  snug_half_vf64 inverse = (1 - 0x1p-50) / __builtin_convertvector(b, snug_half_vf64);
  return __builtin_convertvector(__builtin_convertvector(a, snug_half_vf64) * inverse,
                                 snug_half_vu64);
}

// A divisor of 0 gives 0. One that is the same throughout a loop is inverted before it.
SNUG_INLINE snug_half_vu64 snug_unsigned_quotient(snug_half_vu64 a, snug_half_vu64 b) {
  snug_half_vu64 is_zero = (snug_half_vu64)(b == 0);
  b -= is_zero;
  snug_half_vu64 quotient = snug_low_quotient(a, b);
  quotient += snug_low_quotient(a - quotient * b, b);
  return (quotient - (snug_half_vu64)(a - quotient * b >= b)) & ~is_zero;
}

SNUG_INLINE snug_half_vu64 snug_unsigned_rest(snug_half_vu64 a, snug_half_vu64 b) {
  return (a - snug_unsigned_quotient(a, b) * b) & (snug_half_vu64)(b != 0);
}

// With both operands negated if `b` is negative, a negative `a` gives the complement of ~a / b.
SNUG_INLINE snug_half_vi64 snug_signed_quotient(snug_half_vi64 a, snug_half_vi64 b) {
  snug_half_vu64 flip = (snug_half_vu64)(b >> 63);
  snug_half_vu64 is_below = (snug_half_vu64)(((a < 0) & (b > 0)) | ((a > 0) & (b < 0)));
  snug_half_vu64 dividend = (((snug_half_vu64)a ^ flip) - flip) ^ is_below;
  snug_half_vu64 divisor = ((snug_half_vu64)b ^ flip) - flip;
  return (snug_half_vi64)(snug_unsigned_quotient(dividend, divisor) ^ is_below);
}

SNUG_INLINE snug_half_vi64 snug_signed_rest(snug_half_vi64 a, snug_half_vi64 b) {
  snug_half_vu64 product = (snug_half_vu64)snug_signed_quotient(a, b) * (snug_half_vu64)b;
  return (snug_half_vi64)((snug_half_vu64)a - product) & (b != 0);
}

SNUG_BINARY_BY_HALVES(u64, snug_floor_divide_vu64, snug_unsigned_quotient)
SNUG_BINARY_BY_HALVES(u64, snug_modulo_vu64, snug_unsigned_rest)
SNUG_BINARY_BY_HALVES(i64, snug_floor_divide_vi64, snug_signed_quotient)
SNUG_BINARY_BY_HALVES(i64, snug_modulo_vi64, snug_signed_rest)

#define SNUG_THROUGH_U64(operation, T)                                                             \
  SNUG_BINARY(snug_v##T, snug_##operation##_v##T, snug_v##T,                                       \
              snug_cast_vu64_v##T(                                                                 \
                  snug_##operation##_vu64(snug_cast_v##T##_vu64(a), snug_cast_v##T##_vu64(b))))
SNUG_THROUGH_U64(floor_divide, u32)
SNUG_THROUGH_U64(modulo, u32)

#else

// But most are positions or counts, which fit in 31 bits.
#define SNUG_NARROWED_IF_SMALL(operation, T)                                                       \
  SNUG_BINARY_BY_LANE(snug_v##T, snug_##operation##_by_lane_##T, snug_##operation##_##T)           \
  SNUG_INLINE snug_v##T snug_##operation##_v##T(snug_v##T a, snug_v##T b) {                        \
    snug_v##T zero = {0};                                                                          \
    if (snug_true_lanes(snug_not_equal_v##T((a | b) >> 31, zero))) {                               \
      return snug_##operation##_by_lane_##T(a, b);                                                 \
    }                                                                                              \
    return snug_cast_vi32_v##T(                                                                    \
        snug_##operation##_vi32(snug_cast_v##T##_vi32(a), snug_cast_v##T##_vi32(b)));              \
  }
#define SNUG_WIDE_DIVISION(T)                                                                      \
  SNUG_NARROWED_IF_SMALL(floor_divide, T) SNUG_NARROWED_IF_SMALL(modulo, T)
SNUG_WIDE_DIVISION(u32)
SNUG_WIDE_DIVISION(u64)
SNUG_WIDE_DIVISION(i64)

#endif

#endif
