// Casts between vectors of all element types. Most go through i32 or f32, where that loses nothing,
// and vector/resize.h has those to and from i32.
#ifndef SNUG_CORE_VECTOR_CAST_H
#define SNUG_CORE_VECTOR_CAST_H

#include "runtime/core/vector/arithmetic.h"

#define SNUG_THROUGH(FROM, MIDDLE, TO)                                                             \
  SNUG_UNARY(snug_v##TO, snug_cast_v##FROM##_v##TO, snug_v##FROM,                                  \
             snug_cast_v##MIDDLE##_v##TO(snug_cast_v##FROM##_v##MIDDLE(x)))
#define SNUG_THROUGH_I32(FROM, TO) SNUG_THROUGH(FROM, i32, TO)
#define SNUG_THROUGH_F32(FROM, TO) SNUG_THROUGH(FROM, f32, TO)
#define SNUG_THROUGH_F64(FROM, TO) SNUG_THROUGH(FROM, f64, TO)

// clang-format off
#define SNUG_TO_EACH_NARROW(X, FROM) X(FROM, i8) X(FROM, i16) X(FROM, u8) X(FROM, u16)
#define SNUG_TO_EACH_WIDE(X, FROM) X(FROM, i64) X(FROM, u64)
// clang-format on

// Between floats.

SNUG_CONVERT(f32, f64)
SNUG_CONVERT(f64, f32)
SNUG_UNARY(snug_vf32, snug_cast_vbf16_vf32, snug_vbf16, (snug_vu32)snug_cast_vu16_vi32(x) << 16)

// A program that may use the instruction flushes subnormals, as it does.
#if SNUG_LANES == 16 && defined(__AVX512BF16__)
SNUG_INSTRUCTION(snug_vbf16, snug_cast_vf32_vbf16, snug_vf32, "vcvtneps2bf16")
#else
SNUG_INLINE snug_vbf16 snug_cast_vf32_vbf16(snug_vf32 x) {
  snug_vu32 bits = (snug_vu32)x;
  snug_vu32 rounded = bits + 0x7FFF + (bits >> 16 & 1);
  rounded = snug_where_vu32(snug_is_nan_vf32(x), bits | 0x00400000, rounded);
  return snug_cast_vi32_vu16((snug_vi32)(rounded >> 16));
}
#endif

// Keeps 13 significant bits, and sets the last if any that follows it was set. An f32 holds that
// exactly, and it rounds to 16 bits as the f64 would.
SNUG_INLINE snug_vf32 snug_round_to_odd(snug_vf64 x) {
  const uint64_t dropped = (UINT64_C(1) << 40) - 1;
  snug_vu64 bits = (snug_vu64)x;
  return snug_cast_vf64_vf32((snug_vf64)((bits | ((bits & dropped) + dropped)) & ~dropped));
}
SNUG_UNARY(snug_vf16, snug_cast_vf64_vf16, snug_vf64, snug_cast_vf32_vf16(snug_round_to_odd(x)))
SNUG_UNARY(snug_vbf16, snug_cast_vf64_vbf16, snug_vf64, snug_cast_vf32_vbf16(snug_round_to_odd(x)))

// From floats to integers. What is converted is always in range.

SNUG_INLINE snug_vi32 snug_truncate_within(snug_vf32 x, float lowest, float highest) {
  snug_vf32 clamped =
      snug_at_most(snug_at_least(x, snug_splat_vf32(lowest)), snug_splat_vf32(highest));
  return __builtin_convertvector(snug_where_vf32(snug_is_nan_vf32(x), snug_splat_vf32(0), clamped),
                                 snug_vi32);
}

SNUG_INLINE snug_vi32 snug_cast_vf32_vi32(snug_vf32 x) {
  snug_vi32 truncated = snug_truncate_within(x, -0x1p31F, 0x1.fffffep30F);
  return snug_where_vi32(x >= 0x1p31F, snug_splat_vi32(INT32_MAX), truncated);
}

// The same for those who keep only the low 16 bits. x86 makes INT32_MIN of NaN, in which they are
// 0.
SNUG_INLINE snug_vi32 snug_truncate_to_narrow(snug_vf32 x, float lowest, float highest) {
#if SNUG_LANES > 4
  snug_vi32 result;
  x = snug_at_most(snug_at_least(x, snug_splat_vf32(lowest)), snug_splat_vf32(highest));
  __asm__("vcvttps2dq %1, %0" : "=v"(result) : "v"(x));
  return result;
#else
  return snug_truncate_within(x, lowest, highest);
#endif
}

#define SNUG_CAST_CLAMPED(FROM, TO)                                                                \
  SNUG_UNARY(snug_v##TO, snug_cast_v##FROM##_v##TO, snug_v##FROM,                                  \
             snug_cast_vi32_v##TO(snug_truncate_to_narrow(x, SNUG_LOWEST(TO), SNUG_HIGHEST(TO))))
SNUG_TO_EACH_NARROW(SNUG_CAST_CLAMPED, f32)

// NaN becomes 0.
SNUG_INLINE snug_half_vf64 snug_double_saturate(snug_half_vf64 x, double lowest, double highest) {
  return snug_double_where(snug_double_is_nan(x), (snug_half_vf64){0},
                           snug_double_within(x, lowest, highest));
}

#define SNUG_CAST_F64_BY(TO, WORD)                                                                 \
  SNUG_INLINE snug_v##TO snug_cast_vf64_v##TO(snug_vf64 x) {                                       \
    snug_halves_vf64 both = {x};                                                                   \
    both.half[0] = snug_double_saturate(both.half[0], SNUG_LOWEST(TO), SNUG_HIGHEST(TO));          \
    both.half[1] = snug_double_saturate(both.half[1], SNUG_LOWEST(TO), SNUG_HIGHEST(TO));          \
    return snug_cast_vi32_v##TO((snug_vi32) __builtin_convertvector(both.whole, snug_v##WORD));    \
  }
SNUG_CAST_F64_BY(i8, i32)
SNUG_CAST_F64_BY(i16, i32)
SNUG_CAST_F64_BY(i32, i32)
SNUG_CAST_F64_BY(u8, i32)
SNUG_CAST_F64_BY(u16, i32)
SNUG_CAST_F64_BY(u32, u32)

// No f64 is the highest 64-bit integer, which rounds up to `end`.
#define SNUG_CAST_TO_WIDE(FROM, TO)                                                                \
  SNUG_INLINE snug_half_v##TO snug_saturate_to_##TO(snug_half_vf64 x) {                            \
    const double end = (double)SNUG_HIGHEST(TO);                                                   \
    snug_half_vf64 within = snug_double_saturate(x, SNUG_LOWEST(TO), end * (1 - 0x1p-53));         \
    return __builtin_convertvector(within, snug_half_v##TO) |                                      \
           ((snug_half_v##TO)(x >= end) & SNUG_HIGHEST(TO));                                       \
  }                                                                                                \
  SNUG_INLINE snug_v##TO snug_cast_vf64_v##TO(snug_vf64 x) {                                       \
    snug_halves_vf64 both = {x};                                                                   \
    snug_halves_v##TO result = {                                                                   \
        .half = {snug_saturate_to_##TO(both.half[0]), snug_saturate_to_##TO(both.half[1])}};       \
    return result.whole;                                                                           \
  }
SNUG_TO_EACH_WIDE(SNUG_CAST_TO_WIDE, f64)
SNUG_TO_EACH_WIDE(SNUG_THROUGH_F64, f32)
SNUG_THROUGH_F64(f32, u32)

#define SNUG_VECTOR_CASTS_FROM_HALF(T)                                                             \
  SNUG_TO_EACH_INTEGER(SNUG_THROUGH_F32, T)                                                        \
  SNUG_TO_EACH_HALF(SNUG_THROUGH_F32, T)                                                           \
  SNUG_THROUGH_F32(T, f64)
SNUG_EACH_HALF(SNUG_VECTOR_CASTS_FROM_HALF)

// From integers.

SNUG_TO_EACH_HALF(SNUG_THROUGH_F64, i32)

#define SNUG_VECTOR_CASTS_FROM_NARROW(T)                                                           \
  SNUG_TO_EACH_NARROW(SNUG_THROUGH_I32, T)                                                         \
  SNUG_THROUGH_I32(T, u32)                                                                         \
  SNUG_TO_EACH_WIDE(SNUG_THROUGH_I32, T)                                                           \
  SNUG_TO_EACH_FLOAT(SNUG_THROUGH_I32, T)                                                          \
  SNUG_TO_EACH_HALF(SNUG_THROUGH_F32, T)
SNUG_VECTOR_CASTS_FROM_NARROW(i8)
SNUG_VECTOR_CASTS_FROM_NARROW(i16)
SNUG_VECTOR_CASTS_FROM_NARROW(u8)
SNUG_VECTOR_CASTS_FROM_NARROW(u16)

SNUG_TO_EACH_NARROW(SNUG_THROUGH_I32, u32)
SNUG_TO_EACH_WIDE(SNUG_CONVERT, u32)
SNUG_TO_EACH_FLOAT(SNUG_CONVERT, u32)
SNUG_TO_EACH_HALF(SNUG_THROUGH_F64, u32)

#if SNUG_LANES == 8
// Each word becomes the fraction of a float, with the upper one made unsigned. Only the last
// addition rounds.
SNUG_INLINE snug_vf64 snug_words_to_vf64(snug_vu64 x, uint32_t bias) {
  snug_vf64 upper = (snug_vf64)(x >> 32 ^ (snug_bits_of_f64(0x1p84) | bias));
  snug_vf64 lower = (snug_vf64)((x & UINT32_MAX) | snug_bits_of_f64(0x1p52));
  return (upper - (0x1p84 + bias * 0x1p32 + 0x1p52)) + lower;
}
#define SNUG_WIDE_TO_F64(T)                                                                        \
  SNUG_UNARY(snug_vf64, snug_cast_v##T##_vf64, snug_v##T,                                          \
             snug_words_to_vf64((snug_vu64)x, (uint32_t)SNUG_IS_SIGNED(T) << 31))
#else
#define SNUG_WIDE_TO_F64(T) SNUG_CONVERT(T, f64)
#endif

// Only AVX-512 converts 64-bit integers, but positions and random bits usually fit in 31.
#define SNUG_VECTOR_CASTS_FROM_WIDE(T)                                                             \
  SNUG_TO_EACH_NARROW(SNUG_THROUGH_I32, T)                                                         \
  SNUG_THROUGH_I32(T, u32)                                                                         \
  SNUG_TO_EACH_WIDE(SNUG_REINTERPRET, T)                                                           \
  SNUG_WIDE_TO_F64(T)                                                                              \
  SNUG_TO_EACH_HALF(SNUG_THROUGH_F64, T)                                                           \
  SNUG_INLINE snug_vf32 snug_cast_v##T##_vf32(snug_v##T x) {                                       \
    snug_halves_vu64 both = {(snug_vu64)x};                                                        \
    snug_vi32 excess = (snug_vi32)((both.half[0] | both.half[1]) >> 31);                           \
    if (SNUG_LANES == 8 && snug_true_lanes(excess != 0) == 0) {                                    \
      return snug_cast_vi32_vf32(snug_cast_v##T##_vi32(x));                                        \
    }                                                                                              \
    return __builtin_convertvector(x, snug_vf32);                                                  \
  }
SNUG_VECTOR_CASTS_FROM_WIDE(i64)
SNUG_VECTOR_CASTS_FROM_WIDE(u64)

// To and from bool.

#define SNUG_VECTOR_CASTS_OF_BOOL(T)                                                               \
  SNUG_UNARY(snug_vbool, snug_cast_v##T##_vbool, snug_v##T,                                        \
             snug_not_equal_v##T(x, (snug_v##T){0}))                                               \
  SNUG_UNARY(snug_v##T, snug_cast_vbool_v##T, snug_vbool,                                          \
             snug_where_v##T(x, snug_splat_v##T(1), (snug_v##T){0}))
SNUG_EACH_NUMBER(SNUG_VECTOR_CASTS_OF_BOOL)

#define SNUG_VECTOR_HALF_CASTS_OF_BOOL(T)                                                          \
  SNUG_UNARY(snug_vbool, snug_cast_v##T##_vbool, snug_v##T, snug_cast_v##T##_vf32(x) != 0)         \
  SNUG_UNARY(snug_v##T, snug_cast_vbool_v##T, snug_vbool,                                          \
             snug_cast_vi32_vu16(x) & snug_f32_to_##T(1))
SNUG_EACH_HALF(SNUG_VECTOR_HALF_CASTS_OF_BOOL)

#define SNUG_VECTOR_BITCAST(FROM, TO, value)                                                       \
  SNUG_UNARY(snug_v##TO, snug_bitcast_v##FROM##_v##TO, snug_v##FROM, x)
SNUG_EACH_BITCAST(SNUG_VECTOR_BITCAST)

#endif
