// The elementwise operations on single values: snug_<operation>_<type> and snug_cast_<from>_<to>.
// ir/build.h says what they mean. None has undefined behaviour or traps, whatever its operands.
// The 16-bit floats have no arithmetic: generated code computes them in f32.
//
// `bool` is a macro, so the macros here that take it as a type's name only ever paste it.
#ifndef SNUG_CORE_SCALAR_H
#define SNUG_CORE_SCALAR_H

#include "runtime/core/half.h"
#include "runtime/core/launch.h"

// For what is a few instructions, or must see its constant arguments.
#define SNUG_INLINE static inline __attribute__((always_inline))

typedef float snug_f32;
typedef double snug_f64;
typedef uint16_t snug_f16;
typedef uint16_t snug_bf16;
typedef int8_t snug_i8;
typedef int16_t snug_i16;
typedef int32_t snug_i32;
typedef int64_t snug_i64;
typedef uint8_t snug_u8;
typedef uint16_t snug_u16;
typedef uint32_t snug_u32;
typedef uint64_t snug_u64;
typedef uint8_t snug_bool;

// clang-format off
#define SNUG_EACH_FLOAT(X) X(f32) X(f64)
#define SNUG_EACH_HALF(X) X(f16) X(bf16)
#define SNUG_EACH_SIGNED(X) X(i8) X(i16) X(i32) X(i64)
#define SNUG_EACH_UNSIGNED(X) X(u8) X(u16) X(u32) X(u64)
#define SNUG_EACH_INTEGER(X) SNUG_EACH_SIGNED(X) SNUG_EACH_UNSIGNED(X)
#define SNUG_EACH_NUMBER(X) SNUG_EACH_FLOAT(X) SNUG_EACH_INTEGER(X)
#define SNUG_EACH_TYPE(X) SNUG_EACH_NUMBER(X) SNUG_EACH_HALF(X) X(bool)

// Functions whose body is one expression, in `x` or in `a` and `b`.
#define SNUG_UNARY(Result, name, Operand, value) \
  SNUG_INLINE Result name(Operand x) { return (Result)(value); }
#define SNUG_BINARY(Result, name, Operand, value) \
  SNUG_INLINE Result name(Operand a, Operand b) { return (Result)(value); }
// clang-format on

#define SNUG_WHERE(T)                                                                              \
  SNUG_INLINE snug_##T snug_where_##T(snug_bool condition, snug_##T a, snug_##T b) {               \
    return condition ? a : b;                                                                      \
  }
SNUG_EACH_TYPE(SNUG_WHERE)

// Only NaN differs from itself.
#define SNUG_ORDER(T)                                                                              \
  SNUG_BINARY(snug_bool, snug_equal_##T, snug_##T, a == b)                                         \
  SNUG_BINARY(snug_bool, snug_not_equal_##T, snug_##T, a != b)                                     \
  SNUG_BINARY(snug_bool, snug_less_##T, snug_##T, a < b)                                           \
  SNUG_BINARY(snug_bool, snug_less_equal_##T, snug_##T, a <= b)                                    \
  SNUG_BINARY(snug_##T, snug_maximum_##T, snug_##T, b > a || snug_not_equal_##T(b, b) ? b : a)     \
  SNUG_BINARY(snug_##T, snug_minimum_##T, snug_##T, b < a || snug_not_equal_##T(b, b) ? b : a)
SNUG_EACH_NUMBER(SNUG_ORDER)
SNUG_ORDER(bool)

#define SNUG_BITWISE(T)                                                                            \
  SNUG_BINARY(snug_##T, snug_and_##T, snug_##T, (a & b))                                           \
  SNUG_BINARY(snug_##T, snug_or_##T, snug_##T, a | b)                                              \
  SNUG_BINARY(snug_##T, snug_xor_##T, snug_##T, a ^ b)
SNUG_EACH_INTEGER(SNUG_BITWISE)
SNUG_BITWISE(bool)
SNUG_UNARY(snug_bool, snug_not_bool, snug_bool, !x)

// Integers. They are computed in uint64_t, which wraps.

static inline uint64_t snug_wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1) {
    result *= exponent & 1 ? base : 1;
    base *= base;
  }
  return result;
}

#define SNUG_INTEGER(T)                                                                            \
  SNUG_BINARY(snug_##T, snug_add_##T, snug_##T, (uint64_t)a + (uint64_t)b)                         \
  SNUG_BINARY(snug_##T, snug_subtract_##T, snug_##T, (uint64_t)a - (uint64_t)b)                    \
  SNUG_BINARY(snug_##T, snug_multiply_##T, snug_##T, ((uint64_t)a) * ((uint64_t)b))                \
  SNUG_UNARY(snug_##T, snug_negative_##T, snug_##T, -(uint64_t)x)                                  \
  SNUG_UNARY(snug_##T, snug_not_##T, snug_##T, ~x)                                                 \
  SNUG_BINARY(snug_##T, snug_shift_left_##T, snug_##T,                                             \
              (uint64_t)b < 8 * sizeof a ? (uint64_t)a << b : 0)
SNUG_EACH_INTEGER(SNUG_INTEGER)

#define SNUG_UNSIGNED(T)                                                                           \
  SNUG_UNARY(snug_##T, snug_abs_##T, snug_##T, x)                                                  \
  SNUG_UNARY(snug_##T, snug_sign_##T, snug_##T, x != 0)                                            \
  SNUG_BINARY(snug_##T, snug_shift_right_##T, snug_##T, b < 8 * sizeof a ? a >> b : 0)             \
  SNUG_BINARY(snug_##T, snug_floor_divide_##T, snug_##T, b == 0 ? 0 : a / b)                       \
  SNUG_BINARY(snug_##T, snug_modulo_##T, snug_##T, b == 0 ? 0 : a % b)                             \
  SNUG_BINARY(snug_##T, snug_power_##T, snug_##T, snug_wrapping_power(a, b))
SNUG_EACH_UNSIGNED(SNUG_UNSIGNED)

// Dividing by -1 can overflow, and dividing by 0 gives 0: both are a multiplication.
#define SNUG_SIGNED(T)                                                                             \
  SNUG_UNARY(snug_##T, snug_abs_##T, snug_##T, x < 0 ? snug_negative_##T(x) : x)                   \
  SNUG_UNARY(snug_##T, snug_sign_##T, snug_##T, (x > 0) - (x < 0))                                 \
  SNUG_BINARY(snug_##T, snug_shift_right_##T, snug_##T,                                            \
              (uint64_t)b < 8 * sizeof a ? a >> b : -(a < 0))                                      \
  SNUG_BINARY(snug_##T, snug_floor_divide_##T, snug_##T,                                           \
              b == 0 || b == -1 ? snug_multiply_##T(a, b) : a / b - (a % b != 0 && (a ^ b) < 0))   \
  SNUG_BINARY(snug_##T, snug_modulo_##T, snug_##T,                                                 \
              b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a ^ b) < 0 ? b : 0))                 \
  SNUG_BINARY(snug_##T, snug_power_##T, snug_##T,                                                  \
              b >= 0 || a == 1 || a == -1 ? snug_wrapping_power((uint64_t)a, (uint64_t)b) : 0)
SNUG_EACH_SIGNED(SNUG_SIGNED)

#define SNUG_HASH_STEP UINT64_C(0x9E3779B97F4A7C15)
#define SNUG_HASH_FIRST UINT64_C(0xBF58476D1CE4E5B9)
#define SNUG_HASH_SECOND UINT64_C(0x94D049BB133111EB)

SNUG_INLINE uint64_t snug_hash_u64(uint64_t a, uint64_t b) {
  uint64_t mixed = a + (b + 1) * SNUG_HASH_STEP;
  mixed = (mixed ^ mixed >> 30) * SNUG_HASH_FIRST;
  mixed = (mixed ^ mixed >> 27) * SNUG_HASH_SECOND;
  return mixed ^ mixed >> 31;
}

// Floats. `F` is the suffix of the C library's functions.

#define SNUG_FLOAT(T, F)                                                                           \
  SNUG_BINARY(snug_##T, snug_add_##T, snug_##T, a + b)                                             \
  SNUG_BINARY(snug_##T, snug_subtract_##T, snug_##T, a - b)                                        \
  SNUG_BINARY(snug_##T, snug_multiply_##T, snug_##T, (a * b))                                      \
  SNUG_BINARY(snug_##T, snug_divide_##T, snug_##T, a / b)                                          \
  SNUG_BINARY(snug_##T, snug_power_##T, snug_##T, __builtin_pow##F(a, b))                          \
  SNUG_BINARY(snug_##T, snug_atan2_##T, snug_##T, __builtin_atan2##F(a, b))                        \
  SNUG_UNARY(snug_##T, snug_negative_##T, snug_##T, -x)                                            \
  SNUG_UNARY(snug_##T, snug_abs_##T, snug_##T, __builtin_fabs##F(x))                               \
  SNUG_UNARY(snug_##T, snug_sign_##T, snug_##T, x != x ? x : (snug_##T)((x > 0) - (x < 0)))        \
  SNUG_UNARY(snug_##T, snug_sqrt_##T, snug_##T, __builtin_sqrt##F(x))                              \
  SNUG_UNARY(snug_##T, snug_exp_##T, snug_##T, __builtin_exp##F(x))                                \
  SNUG_UNARY(snug_##T, snug_expm1_##T, snug_##T, __builtin_expm1##F(x))                            \
  SNUG_UNARY(snug_##T, snug_log_##T, snug_##T, __builtin_log##F(x))                                \
  SNUG_UNARY(snug_##T, snug_log1p_##T, snug_##T, __builtin_log1p##F(x))                            \
  SNUG_UNARY(snug_##T, snug_tanh_##T, snug_##T, __builtin_tanh##F(x))                              \
  SNUG_UNARY(snug_##T, snug_erf_##T, snug_##T, __builtin_erf##F(x))                                \
  SNUG_UNARY(snug_##T, snug_sin_##T, snug_##T, __builtin_sin##F(x))                                \
  SNUG_UNARY(snug_##T, snug_cos_##T, snug_##T, __builtin_cos##F(x))                                \
  SNUG_UNARY(snug_##T, snug_floor_##T, snug_##T, __builtin_floor##F(x))                            \
  SNUG_UNARY(snug_##T, snug_ceil_##T, snug_##T, __builtin_ceil##F(x))                              \
  SNUG_UNARY(snug_##T, snug_round_##T, snug_##T, __builtin_rint##F(x))                             \
  static inline snug_##T snug_sigmoid_##T(snug_##T x) {                                            \
    snug_##T small = snug_exp_##T(-snug_abs_##T(x));                                               \
    return (x < 0 ? small : 1) / (1 + small);                                                      \
  }                                                                                                \
  static inline snug_##T snug_logaddexp_##T(snug_##T a, snug_##T b) {                              \
    snug_##T gap = a == b ? 0 : snug_abs_##T(a - b);                                               \
    return snug_maximum_##T(a, b) + snug_log1p_##T(snug_exp_##T(-gap));                            \
  }                                                                                                \
  static inline snug_##T snug_modulo_##T(snug_##T a, snug_##T b) {                                 \
    snug_##T rest = __builtin_fmod##F(a, b);                                                       \
    if (rest == 0) {                                                                               \
      return __builtin_copysign##F(0, b);                                                          \
    }                                                                                              \
    return (rest < 0) != (b < 0) ? rest + b : rest;                                                \
  }                                                                                                \
  static inline snug_##T snug_floor_divide_##T(snug_##T a, snug_##T b) {                           \
    if (b == 0) {                                                                                  \
      return a / b;                                                                                \
    }                                                                                              \
    snug_##T rest = __builtin_fmod##F(a, b);                                                       \
    snug_##T quotient = (a - rest) / b - (snug_##T)(rest != 0 && (rest < 0) != (b < 0));           \
    if (quotient == 0) {                                                                           \
      return __builtin_copysign##F(0, a / b);                                                      \
    }                                                                                              \
    snug_##T whole = snug_floor_##T(quotient);                                                     \
    return quotient - whole > 0.5F ? whole + 1 : whole;                                            \
  }
SNUG_FLOAT(f32, f)
SNUG_FLOAT(f64, )

// Casts. The macros that define a whole row of them also define one from a type to itself.

// clang-format off
#define SNUG_TO_EACH_INTEGER(X, FROM) \
  X(FROM, i8) X(FROM, i16) X(FROM, i32) X(FROM, i64) \
  X(FROM, u8) X(FROM, u16) X(FROM, u32) X(FROM, u64)
#define SNUG_TO_EACH_FLOAT(X, FROM) X(FROM, f32) X(FROM, f64)
#define SNUG_TO_EACH_HALF(X, FROM) X(FROM, f16) X(FROM, bf16)
// clang-format on

// The ends of an integer type's range.
#define SNUG_IS_SIGNED(T) ((snug_##T)UINT64_MAX < 1)
#define SNUG_HIGHEST(T) ((snug_##T)(UINT64_MAX >> (64 - 8 * sizeof(snug_##T) + SNUG_IS_SIGNED(T))))
#define SNUG_LOWEST(T) ((snug_##T)(SNUG_HIGHEST(T) ^ UINT64_MAX))

#define SNUG_CAST(FROM, TO, value)                                                                 \
  SNUG_UNARY(snug_##TO, snug_cast_##FROM##_##TO, snug_##FROM, value)
#define SNUG_CAST_PLAIN(FROM, TO) SNUG_CAST(FROM, TO, x)
#define SNUG_CAST_TO_HALF(FROM, TO) SNUG_CAST(FROM, TO, snug_f64_to_##TO((double)x))
#define SNUG_CAST_THROUGH_F32(FROM, TO)                                                            \
  SNUG_CAST(FROM, TO, snug_cast_f32_##TO(snug_##FROM##_to_f32(x)))
#define SNUG_CAST_SATURATING(FROM, TO)                                                             \
  SNUG_CAST(FROM, TO,                                                                              \
            x != x                               ? 0                                               \
            : x <= (snug_##FROM)SNUG_LOWEST(TO)  ? SNUG_LOWEST(TO)                                 \
            : x >= (snug_##FROM)SNUG_HIGHEST(TO) ? SNUG_HIGHEST(TO)                                \
                                                 : (snug_##TO)x)

#define SNUG_CASTS_FROM_INTEGER(T)                                                                 \
  SNUG_TO_EACH_INTEGER(SNUG_CAST_PLAIN, T)                                                         \
  SNUG_TO_EACH_FLOAT(SNUG_CAST_PLAIN, T)                                                           \
  SNUG_TO_EACH_HALF(SNUG_CAST_TO_HALF, T)
SNUG_EACH_INTEGER(SNUG_CASTS_FROM_INTEGER)

#define SNUG_CASTS_FROM_FLOAT(T)                                                                   \
  SNUG_TO_EACH_INTEGER(SNUG_CAST_SATURATING, T)                                                    \
  SNUG_TO_EACH_FLOAT(SNUG_CAST_PLAIN, T)                                                           \
  SNUG_CAST(T, f16, snug_##T##_to_f16(x))                                                          \
  SNUG_CAST(T, bf16, snug_##T##_to_bf16(x))
SNUG_EACH_FLOAT(SNUG_CASTS_FROM_FLOAT)

#define SNUG_CASTS_FROM_HALF(T)                                                                    \
  SNUG_TO_EACH_INTEGER(SNUG_CAST_THROUGH_F32, T)                                                   \
  SNUG_TO_EACH_FLOAT(SNUG_CAST_THROUGH_F32, T)                                                     \
  SNUG_TO_EACH_HALF(SNUG_CAST_THROUGH_F32, T)
SNUG_EACH_HALF(SNUG_CASTS_FROM_HALF)

#define SNUG_CASTS_OF_BOOL(T)                                                                      \
  SNUG_UNARY(snug_bool, snug_cast_##T##_bool, snug_##T, x != 0)                                    \
  SNUG_UNARY(snug_##T, snug_cast_bool_##T, snug_bool, snug_cast_u8_##T(x))
SNUG_EACH_NUMBER(SNUG_CASTS_OF_BOOL)

#define SNUG_HALF_CASTS_OF_BOOL(T)                                                                 \
  SNUG_UNARY(snug_bool, snug_cast_##T##_bool, snug_##T, snug_##T##_to_f32(x) != 0)                 \
  SNUG_UNARY(snug_##T, snug_cast_bool_##T, snug_bool, x ? snug_f32_to_##T(1) : 0)
SNUG_EACH_HALF(SNUG_HALF_CASTS_OF_BOOL)

// Sizes and indices.

SNUG_BINARY(int64_t, snug_size_divide, int64_t, snug_floor_divide_i64(a, b))
SNUG_BINARY(int64_t, snug_size_min, int64_t, a < b ? a : b)
SNUG_BINARY(int64_t, snug_size_max, int64_t, a > b ? a : b)

// Counts a negative index from the end. One out of range fails the call and gives 0.
SNUG_INLINE int64_t snug_check_index(SnugWorker *worker, int64_t index, int64_t extent,
                                     const char *message) {
  int64_t wrapped = index < 0 ? index + extent : index;
  if (__builtin_expect((uint64_t)wrapped >= (uint64_t)extent, 0)) {
    snug_fail(worker, message, index, extent);
    return 0;
  }
  return wrapped;
}

#endif
