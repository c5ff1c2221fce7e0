// The elementwise operations on single values: snug_<operation>_<type> and snug_cast_<from>_<to>.
// ir/build.h says what they mean. None has undefined behaviour or traps, whatever its operands.
// The 16-bit floats have no arithmetic: generated code computes them in f32. Both the CPU and the
// GPU run these definitions.
//
// Basic arithmetic, comparisons and bit operations have vector forms that are written by hand.
// Every other operation is a row of SNUG_INTEGER_FUNCTIONS or SNUG_FLOAT_FUNCTIONS:
//
//   KIND(T, name, UNARY or BINARY, its value in terms of `x`, or of `a` and `b`)
//
// A row defines the scalar function here, and its vector form on the CPU (vector/elementary.h) and
// on the GPU (runtime/cuda/device/lifted.cuh), which calls the scalar function for each lane. KIND
// is PLAIN, or TUNED if the CPU has a faster form that is written by hand.
//
// `bool` is a macro, so the macros here that take it as a type's name only ever paste it.
#ifndef SNUG_CORE_ELEMENTWISE_H
#define SNUG_CORE_ELEMENTWISE_H

#include "runtime/core/element.h"
#include "runtime/core/half.h"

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

// A CPU has a mode that takes subnormal operands and results for 0. A GPU has one only for f32, so
// its code asks for SNUG_FLUSH_F64, and the functions here do the rest.
#define SNUG_NO_FLUSH(T) SNUG_UNARY(snug_##T, snug_flush_##T, snug_##T, x)
SNUG_EACH_INTEGER(SNUG_NO_FLUSH)
SNUG_NO_FLUSH(bool)
SNUG_NO_FLUSH(f32)
#ifdef SNUG_FLUSH_F64
SNUG_INLINE double snug_flush_f64(double x) {
  uint64_t bits = snug_bits_of_f64(x);
  return snug_f64_bits(bits & UINT64_C(0x7FF) << 52 ? bits : bits & UINT64_C(1) << 63);
}
#else
SNUG_NO_FLUSH(f64)
#endif

// Only NaN differs from itself.
#define SNUG_ORDER(T)                                                                              \
  SNUG_BINARY(snug_bool, snug_equal_##T, snug_##T, snug_flush_##T(a) == snug_flush_##T(b))         \
  SNUG_BINARY(snug_bool, snug_not_equal_##T, snug_##T, snug_flush_##T(a) != snug_flush_##T(b))     \
  SNUG_BINARY(snug_bool, snug_less_##T, snug_##T, snug_flush_##T(a) < snug_flush_##T(b))           \
  SNUG_BINARY(snug_bool, snug_less_equal_##T, snug_##T, snug_flush_##T(a) <= snug_flush_##T(b))    \
  SNUG_BINARY(snug_##T, snug_maximum_##T, snug_##T,                                                \
              snug_less_##T(a, b) || snug_not_equal_##T(b, b) ? b : a)                             \
  SNUG_BINARY(snug_##T, snug_minimum_##T, snug_##T,                                                \
              snug_less_##T(b, a) || snug_not_equal_##T(b, b) ? b : a)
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

// The ends of an integer type's range.
#define SNUG_IS_SIGNED(T) ((snug_##T)UINT64_MAX < 1)
#define SNUG_HIGHEST(T) ((snug_##T)(UINT64_MAX >> (64 - 8 * sizeof(snug_##T) + SNUG_IS_SIGNED(T))))
#define SNUG_LOWEST(T) ((snug_##T)(SNUG_HIGHEST(T) ^ UINT64_MAX))

SNUG_FUNCTION uint64_t snug_wrapping_power(uint64_t base, uint64_t exponent) {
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
  SNUG_BINARY(snug_##T, snug_shift_right_##T, snug_##T, b < 8 * sizeof a ? a >> b : 0)
SNUG_EACH_UNSIGNED(SNUG_UNSIGNED)

#define SNUG_SIGNED(T)                                                                             \
  SNUG_UNARY(snug_##T, snug_abs_##T, snug_##T, x < 0 ? snug_negative_##T(x) : x)                   \
  SNUG_UNARY(snug_##T, snug_sign_##T, snug_##T, (x > 0) - (x < 0))                                 \
  SNUG_BINARY(snug_##T, snug_shift_right_##T, snug_##T,                                            \
              (uint64_t)b < 8 * sizeof a ? a >> b : -(a < 0))
SNUG_EACH_SIGNED(SNUG_SIGNED)

// C's division can trap on the divisors 0 and -1. For both, the quotient here equals the product.
#define SNUG_MAY_TRAP(T, b) ((b) == 0 || (SNUG_IS_SIGNED(T) && (b) == (snug_##T)UINT64_MAX))

// Whether C's quotient, which is rounded toward 0, is one above the floor.
#define SNUG_ROUNDS_UP(T, a, b) ((a) % (b) != 0 && snug_less_##T((snug_##T)((a) ^ (b)), 0))

// clang-format off
#define SNUG_INTEGER_FUNCTIONS(PLAIN, TUNED, T)                                                    \
  TUNED(T, floor_divide, BINARY,                                                                   \
        SNUG_MAY_TRAP(T, b) ? snug_multiply_##T(a, b) : a / b - SNUG_ROUNDS_UP(T, a, b))           \
  TUNED(T, modulo,       BINARY,                                                                   \
        SNUG_MAY_TRAP(T, b) ? 0 : a % b + (SNUG_ROUNDS_UP(T, a, b) ? b : 0))                       \
  PLAIN(T, power,        BINARY,                                                                   \
        snug_less_##T(b, 0) && snug_abs_##T(a) != 1                                                \
            ? 0 : snug_wrapping_power((uint64_t)a, (uint64_t)b))
// clang-format on

#define SNUG_INTEGER_ROW(T, name, ARITY, value)                                                    \
  SNUG_##ARITY(snug_##T, snug_##name##_##T, snug_##T, value)
#define SNUG_INTEGER_ROWS(T) SNUG_INTEGER_FUNCTIONS(SNUG_INTEGER_ROW, SNUG_INTEGER_ROW, T)
SNUG_EACH_INTEGER(SNUG_INTEGER_ROWS)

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

// The C library's powers and logarithms are exact where they can be. A GPU's have to be made so.
#ifndef SNUG_POWER
#define SNUG_POWER(F) SNUG_MATH(pow##F)
#define SNUG_LOGARITHM(rough, base, x) (rough)
#endif

#define SNUG_FLOAT_UNARY(T, name, value)                                                           \
  SNUG_INLINE snug_##T name(snug_##T x) {                                                          \
    x = snug_flush_##T(x);                                                                         \
    return snug_flush_##T(value);                                                                  \
  }
#define SNUG_FLOAT_BINARY(T, name, value)                                                          \
  SNUG_INLINE snug_##T name(snug_##T a, snug_##T b) {                                              \
    a = snug_flush_##T(a);                                                                         \
    b = snug_flush_##T(b);                                                                         \
    return snug_flush_##T(value);                                                                  \
  }

// The C compiler may fuse `a * b` with an addition that reads it, and does so in one place and not
// in the next. These products are rounded wherever they stand.
#ifdef __CUDACC__
SNUG_BINARY(float, snug_rounded_product_f32, float, __fmul_rn(a, b))
SNUG_BINARY(double, snug_rounded_product_f64, double, __dmul_rn(a, b))
#else
#ifdef __aarch64__
#define SNUG_OPAQUE(x) __asm__("" : "+w"(x))
#elif defined(__x86_64__)
#define SNUG_OPAQUE(x) __asm__("" : "+v"(x))
#else
#define SNUG_OPAQUE(x) __asm__("" : "+m"(x))
#endif
#define SNUG_ROUNDED_PRODUCT(T)                                                                    \
  SNUG_INLINE snug_##T snug_rounded_product_##T(snug_##T a, snug_##T b) {                          \
    snug_##T product = a * b;                                                                      \
    SNUG_OPAQUE(product);                                                                          \
    return product;                                                                                \
  }
SNUG_EACH_FLOAT(SNUG_ROUNDED_PRODUCT)
#endif

// clang-format off
#define SNUG_FLOAT_FUNCTIONS(PLAIN, TUNED, T, F)                                                   \
  TUNED(T, floor_divide, BINARY, snug_floored_quotient_##T(a, b))                                  \
  TUNED(T, modulo,       BINARY, snug_floored_remainder_##T(a, b))                                 \
  TUNED(T, power,        BINARY, SNUG_POWER(F)(a, b))                                              \
  TUNED(T, sqrt,         UNARY,  SNUG_MATH(sqrt##F)(x))                                            \
  TUNED(T, exp,          UNARY,  SNUG_MATH(exp##F)(x))                                             \
  TUNED(T, exp2,         UNARY,  SNUG_POWER(F)((snug_##T)2, x))                                    \
  TUNED(T, expm1,        UNARY,  SNUG_MATH(expm1##F)(x))                                           \
  TUNED(T, log,          UNARY,  SNUG_MATH(log##F)(x))                                             \
  TUNED(T, log2,         UNARY,  SNUG_LOGARITHM(SNUG_MATH(log2##F)(x), 2, x))                      \
  TUNED(T, log10,        UNARY,  SNUG_LOGARITHM(SNUG_MATH(log10##F)(x), 10, x))                    \
  TUNED(T, log1p,        UNARY,  SNUG_MATH(log1p##F)(x))                                           \
  TUNED(T, sinh,         UNARY,  SNUG_MATH(sinh##F)(x))                                            \
  TUNED(T, cosh,         UNARY,  SNUG_MATH(cosh##F)(x))                                            \
  TUNED(T, tanh,         UNARY,  SNUG_MATH(tanh##F)(x))                                            \
  TUNED(T, arcsinh,      UNARY,  SNUG_MATH(asinh##F)(x))                                           \
  TUNED(T, arccosh,      UNARY,  SNUG_MATH(acosh##F)(x))                                           \
  TUNED(T, arctanh,      UNARY,  SNUG_MATH(atanh##F)(x))                                           \
  TUNED(T, sigmoid,      UNARY,  snug_logistic_##T(x))                                             \
  TUNED(T, erf,          UNARY,  SNUG_MATH(erf##F)(x))                                             \
  TUNED(T, sin,          UNARY,  SNUG_MATH(sin##F)(x))                                             \
  TUNED(T, cos,          UNARY,  SNUG_MATH(cos##F)(x))                                             \
  TUNED(T, tan,          UNARY,  SNUG_MATH(tan##F)(x))                                             \
  TUNED(T, arcsin,       UNARY,  SNUG_MATH(asin##F)(x))                                            \
  TUNED(T, arccos,       UNARY,  SNUG_MATH(acos##F)(x))                                            \
  TUNED(T, arctan,       UNARY,  SNUG_MATH(atan##F)(x))                                            \
  TUNED(T, atan2,        BINARY, SNUG_MATH(atan2##F)(a, b))                                        \
  TUNED(T, floor,        UNARY,  SNUG_MATH(floor##F)(x))                                           \
  TUNED(T, ceil,         UNARY,  SNUG_MATH(ceil##F)(x))                                            \
  TUNED(T, round,        UNARY,  SNUG_MATH(rint##F)(x))                                            \
  TUNED(T, logaddexp,    BINARY,                                                                   \
        snug_maximum_##T(a, b) + snug_log1p_##T(snug_exp_##T(a == b ? 0 : -snug_abs_##T(a - b))))
// clang-format on

#define SNUG_FLOAT_ROW(T, name, ARITY, value) SNUG_FLOAT_##ARITY(T, snug_##name##_##T, value)

#define SNUG_FLOAT(T, F)                                                                           \
  SNUG_FLOAT_BINARY(T, snug_add_##T, a + b)                                                        \
  SNUG_FLOAT_BINARY(T, snug_subtract_##T, a - b)                                                   \
  SNUG_FLOAT_BINARY(T, snug_multiply_##T, snug_rounded_product_##T(a, b))                          \
  SNUG_FLOAT_BINARY(T, snug_divide_##T, a / b)                                                     \
  SNUG_UNARY(snug_##T, snug_negative_##T, snug_##T, -x)                                            \
  SNUG_UNARY(snug_##T, snug_abs_##T, snug_##T, SNUG_MATH(fabs##F)(x))                              \
  SNUG_FLOAT_UNARY(T, snug_sign_##T, x != x ? x : (snug_##T)((x > 0) - (x < 0)))                   \
  SNUG_FUNCTION snug_##T snug_logistic_##T(snug_##T x) {                                           \
    snug_##T small = SNUG_MATH(exp##F)(-snug_abs_##T(x));                                          \
    return (x < 0 ? small : 1) / (1 + small);                                                      \
  }                                                                                                \
  SNUG_FUNCTION snug_##T snug_floored_remainder_##T(snug_##T a, snug_##T b) {                      \
    snug_##T rest = SNUG_MATH(fmod##F)(a, b);                                                      \
    if (rest == 0) {                                                                               \
      return SNUG_MATH(copysign##F)((snug_##T)0, b);                                               \
    }                                                                                              \
    return (rest < 0) != (b < 0) ? rest + b : rest;                                                \
  }                                                                                                \
  SNUG_FUNCTION snug_##T snug_floored_quotient_##T(snug_##T a, snug_##T b) {                       \
    if (b == 0) {                                                                                  \
      return a / b;                                                                                \
    }                                                                                              \
    snug_##T rest = SNUG_MATH(fmod##F)(a, b);                                                      \
    snug_##T quotient = (a - rest) / b - (snug_##T)(rest != 0 && (rest < 0) != (b < 0));           \
    if (quotient == 0) {                                                                           \
      return SNUG_MATH(copysign##F)((snug_##T)0, a / b);                                           \
    }                                                                                              \
    snug_##T whole = SNUG_MATH(floor##F)(quotient);                                                \
    return quotient - whole > 0.5F ? whole + 1 : whole;                                            \
  }                                                                                                \
  SNUG_FLOAT_FUNCTIONS(SNUG_FLOAT_ROW, SNUG_FLOAT_ROW, T, F)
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

#define SNUG_CAST(FROM, TO, value)                                                                 \
  SNUG_UNARY(snug_##TO, snug_cast_##FROM##_##TO, snug_##FROM, value)
#define SNUG_CAST_PLAIN(FROM, TO) SNUG_CAST(FROM, TO, x)
#define SNUG_CAST_TO_HALF(FROM, TO)                                                                \
  SNUG_CAST(FROM, TO, sizeof x <= 2 ? snug_f32_to_##TO((float)x) : snug_f64_to_##TO((double)x))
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
  SNUG_UNARY(snug_bool, snug_cast_##T##_bool, snug_##T, snug_not_equal_##T(x, 0))                  \
  SNUG_UNARY(snug_##T, snug_cast_bool_##T, snug_bool, snug_cast_u8_##T(x))
SNUG_EACH_NUMBER(SNUG_CASTS_OF_BOOL)

#define SNUG_HALF_CASTS_OF_BOOL(T)                                                                 \
  SNUG_UNARY(snug_bool, snug_cast_##T##_bool, snug_##T, snug_##T##_to_f32(x) != 0)                 \
  SNUG_UNARY(snug_##T, snug_cast_bool_##T, snug_bool, x ? snug_f32_to_##T(1) : 0)
SNUG_EACH_HALF(SNUG_HALF_CASTS_OF_BOOL)

// Bitcasts, with their values on scalars.

// clang-format off
#define SNUG_EACH_BITCAST(X) \
  X(u32, f32, snug_f32_bits(x)) X(f32, u32, snug_bits_of_f32(x)) \
  X(u64, f64, snug_f64_bits(x)) X(f64, u64, snug_bits_of_f64(x)) \
  X(u16, f16, x) X(f16, u16, x) X(u16, bf16, x) X(bf16, u16, x)
// clang-format on
#define SNUG_BITCAST(FROM, TO, value)                                                              \
  SNUG_UNARY(snug_##TO, snug_bitcast_##FROM##_##TO, snug_##FROM, value)
SNUG_EACH_BITCAST(SNUG_BITCAST)

#endif
