// Selection, comparison and arithmetic on vectors.
#ifndef SNUG_CORE_VECTOR_ARITHMETIC_H
#define SNUG_CORE_VECTOR_ARITHMETIC_H

#include "runtime/core/vector/real.h"
#include "runtime/core/vector/resize.h"

// `BITS` is an integer type of the same size.
#define SNUG_VECTOR_WHERE(T, BITS)                                                                 \
  SNUG_INLINE snug_v##T snug_where_v##T(snug_vbool condition, snug_v##T a, snug_v##T b) {          \
    snug_v##BITS difference = (snug_v##BITS)a ^ (snug_v##BITS)b;                                   \
    return (snug_v##T)((snug_v##BITS)b ^ (difference & snug_cast_vi32_v##BITS(condition)));        \
  }
SNUG_VECTOR_WHERE(f64, u64)
SNUG_VECTOR_WHERE(f16, u16)
SNUG_VECTOR_WHERE(bf16, u16)
SNUG_VECTOR_WHERE(i8, u8)
SNUG_VECTOR_WHERE(i16, u16)
SNUG_VECTOR_WHERE(i64, u64)
SNUG_VECTOR_WHERE(u8, u8)
SNUG_VECTOR_WHERE(u16, u16)
SNUG_VECTOR_WHERE(u32, u32)
SNUG_VECTOR_WHERE(u64, u64)
SNUG_VECTOR_WHERE(bool, i32)

// Comparisons, by the size of the elements.

#define SNUG_COMPARE_WORDS(name, T, relation) SNUG_BINARY(snug_vbool, name, snug_v##T, a relation b)
#define SNUG_COMPARE_WIDENED(name, T, relation)                                                    \
  SNUG_BINARY(snug_vbool, name, snug_v##T,                                                         \
              snug_cast_v##T##_vi32(a) relation snug_cast_v##T##_vi32(b))
#define SNUG_COMPARE_HALVES(name, T, relation)                                                     \
  SNUG_INLINE snug_vbool name(snug_v##T a, snug_v##T b) {                                          \
    snug_halves_v##T left = {a};                                                                   \
    snug_halves_v##T right = {b};                                                                  \
    return SNUG_LOW_WORDS(left.half[0] relation right.half[0],                                     \
                          left.half[1] relation right.half[1]);                                    \
  }
#define SNUG_COMPARISONS(T, COMPARE)                                                               \
  COMPARE(snug_equal_v##T, T, ==)                                                                  \
  COMPARE(snug_not_equal_v##T, T, !=)                                                              \
  COMPARE(snug_less_v##T, T, <)                                                                    \
  COMPARE(snug_less_equal_v##T, T, <=)
SNUG_COMPARISONS(f32, SNUG_COMPARE_WORDS)
SNUG_COMPARISONS(f64, SNUG_COMPARE_HALVES)
SNUG_COMPARISONS(i8, SNUG_COMPARE_WIDENED)
SNUG_COMPARISONS(i16, SNUG_COMPARE_WIDENED)
SNUG_COMPARISONS(i32, SNUG_COMPARE_WORDS)
SNUG_COMPARISONS(i64, SNUG_COMPARE_HALVES)
SNUG_COMPARISONS(u8, SNUG_COMPARE_WIDENED)
SNUG_COMPARISONS(u16, SNUG_COMPARE_WIDENED)
SNUG_COMPARISONS(u32, SNUG_COMPARE_WORDS)
SNUG_COMPARISONS(u64, SNUG_COMPARE_HALVES)

// Integers and bool.

#define SNUG_VECTOR_BITWISE(T)                                                                     \
  SNUG_BINARY(snug_v##T, snug_and_v##T, snug_v##T, (a & b))                                        \
  SNUG_BINARY(snug_v##T, snug_or_v##T, snug_v##T, a | b)                                           \
  SNUG_BINARY(snug_v##T, snug_xor_v##T, snug_v##T, a ^ b)                                          \
  SNUG_UNARY(snug_v##T, snug_not_v##T, snug_v##T, ~x)
SNUG_EACH_INTEGER(SNUG_VECTOR_BITWISE)
SNUG_VECTOR_BITWISE(bool)

SNUG_BINARY(snug_vbool, snug_equal_vbool, snug_vbool, ~(a ^ b))
SNUG_BINARY(snug_vbool, snug_not_equal_vbool, snug_vbool, a ^ b)
SNUG_BINARY(snug_vbool, snug_less_vbool, snug_vbool, (~a & b))
SNUG_BINARY(snug_vbool, snug_less_equal_vbool, snug_vbool, ~a | b)
SNUG_BINARY(snug_vbool, snug_maximum_vbool, snug_vbool, a | b)
SNUG_BINARY(snug_vbool, snug_minimum_vbool, snug_vbool, (a & b))

// Narrow lanes are compared as they are, and not through a mask of 32-bit lanes.
#define SNUG_IF_LESS(T, x, y, then, otherwise)                                                     \
  (sizeof(snug_##T) < sizeof(int32_t)                                                              \
       ? (otherwise) ^ (((then) ^ (otherwise)) & (snug_v##T)((x) < (y)))                           \
       : snug_where_v##T(snug_less_v##T(x, y), then, otherwise))

#define SNUG_EXTREMES_BY_SELECTION(T, suffix)                                                      \
  SNUG_BINARY(snug_v##T, snug_maximum_v##T, snug_v##T, SNUG_IF_LESS(T, a, b, b, a))                \
  SNUG_BINARY(snug_v##T, snug_minimum_v##T, snug_v##T, SNUG_IF_LESS(T, b, a, b, a))

// GCC does not find x86's instruction in the selection, for which a running extreme waits long.
#define SNUG_EXTREME_BY_INSTRUCTION(T, name, mnemonic)                                             \
  SNUG_INLINE snug_v##T name(snug_v##T a, snug_v##T b) {                                           \
    snug_v##T result;                                                                              \
    __asm__(mnemonic " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));                               \
    return result;                                                                                 \
  }
#if SNUG_LANES > 4
#define SNUG_EXTREMES(T, suffix)                                                                   \
  SNUG_EXTREME_BY_INSTRUCTION(T, snug_maximum_v##T, "vpmax" suffix)                                \
  SNUG_EXTREME_BY_INSTRUCTION(T, snug_minimum_v##T, "vpmin" suffix)
#else
#define SNUG_EXTREMES SNUG_EXTREMES_BY_SELECTION
#endif
#if SNUG_LANES == 16
#define SNUG_BYTE_EXTREMES SNUG_EXTREMES
#else
#define SNUG_BYTE_EXTREMES SNUG_EXTREMES_BY_SELECTION
#endif
SNUG_BYTE_EXTREMES(i8, "sb")
SNUG_BYTE_EXTREMES(u8, "ub")
SNUG_EXTREMES(i16, "sw")
SNUG_EXTREMES(u16, "uw")
SNUG_EXTREMES(i32, "sd")
SNUG_EXTREMES(u32, "ud")

#if SNUG_LANES == 16
#define SNUG_HALF_EXTREME(result, a, b, relation, mnemonic)                                        \
  __asm__(mnemonic " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b))
#else
#define SNUG_HALF_EXTREME(result, a, b, relation, mnemonic)                                        \
  (result) = (b) ^ (((a) ^ (b)) & (__typeof__(a))((a)relation(b)))
#endif
#define SNUG_WIDE_EXTREME(T, name, relation, mnemonic)                                             \
  SNUG_INLINE snug_v##T name(snug_v##T a, snug_v##T b) {                                           \
    snug_pair_v##T left = snug_split_v##T(a);                                                      \
    snug_pair_v##T right = snug_split_v##T(b);                                                     \
    snug_pair_v##T result;                                                                         \
    SNUG_HALF_EXTREME(result.low, left.low, right.low, relation, mnemonic);                        \
    SNUG_HALF_EXTREME(result.high, left.high, right.high, relation, mnemonic);                     \
    return snug_join_v##T(result);                                                                 \
  }
SNUG_WIDE_EXTREME(i64, snug_maximum_vi64, >, "vpmaxsq")
SNUG_WIDE_EXTREME(i64, snug_minimum_vi64, <, "vpminsq")
SNUG_WIDE_EXTREME(u64, snug_maximum_vu64, >, "vpmaxuq")
SNUG_WIDE_EXTREME(u64, snug_minimum_vu64, <, "vpminuq")

// `U` is the unsigned type of the same size, which wraps.
#define SNUG_VECTOR_INTEGER(T, U)                                                                  \
  SNUG_BINARY(snug_v##T, snug_add_v##T, snug_v##T, (snug_v##U)a + (snug_v##U)b)                    \
  SNUG_BINARY(snug_v##T, snug_subtract_v##T, snug_v##T, (snug_v##U)a - (snug_v##U)b)               \
  SNUG_BINARY(snug_v##T, snug_multiply_v##T, snug_v##T, ((snug_v##U)a) * ((snug_v##U)b))           \
  SNUG_UNARY(snug_v##T, snug_negative_v##T, snug_v##T, -(snug_v##U)x)                              \
  SNUG_BINARY(snug_v##T, snug_shift_left_v##T, snug_v##T,                                          \
              ((snug_v##U)a << ((snug_v##U)b & SNUG_TOP_BIT(U))) &                                 \
                  snug_shift_keeps_v##U((snug_v##U)b))

#define SNUG_TOP_BIT(U) ((snug_##U)(8 * sizeof(snug_##U) - 1))

// A shift keeps any bits only if the amount has no excess over the top bit's number. The test is
// arithmetic so that it folds away for a constant amount, whatever the size of the elements.
#define SNUG_VECTOR_INTEGERS(S, U)                                                                 \
  SNUG_INLINE snug_v##U snug_shift_keeps_v##U(snug_v##U amount) {                                  \
    snug_v##U excess = amount & (snug_##U) ~SNUG_TOP_BIT(U);                                       \
    return ((excess | -excess) >> SNUG_TOP_BIT(U)) - 1;                                            \
  }                                                                                                \
  SNUG_VECTOR_INTEGER(S, U)                                                                        \
  SNUG_VECTOR_INTEGER(U, U)                                                                        \
  SNUG_BINARY(snug_v##U, snug_shift_right_v##U, snug_v##U,                                         \
              (a >> (b & SNUG_TOP_BIT(U))) & snug_shift_keeps_v##U(b))                             \
  SNUG_BINARY(                                                                                     \
      snug_v##S, snug_shift_right_v##S, snug_v##S,                                                 \
      a >> (snug_v##S)(((snug_v##U)b | ~snug_shift_keeps_v##U((snug_v##U)b)) & SNUG_TOP_BIT(U)))   \
  SNUG_UNARY(snug_v##U, snug_abs_v##U, snug_v##U, x)                                               \
  SNUG_UNARY(snug_v##S, snug_abs_v##S, snug_v##S,                                                  \
             snug_subtract_v##S(x ^ (x >> SNUG_TOP_BIT(U)), x >> SNUG_TOP_BIT(U)))                 \
  SNUG_UNARY(snug_v##U, snug_sign_v##U, snug_v##U, (x | -x) >> SNUG_TOP_BIT(U))                    \
  SNUG_UNARY(snug_v##S, snug_sign_v##S, snug_v##S,                                                 \
             (x >> SNUG_TOP_BIT(U)) | (snug_v##S)snug_sign_v##U((snug_v##U)x))
SNUG_VECTOR_INTEGERS(i8, u8)
SNUG_VECTOR_INTEGERS(i16, u16)
SNUG_VECTOR_INTEGERS(i32, u32)
SNUG_VECTOR_INTEGERS(i64, u64)

SNUG_INLINE snug_vu64 snug_hash_vu64(snug_vu64 a, snug_vu64 b) {
  snug_vu64 mixed = a + (b + 1) * SNUG_HASH_STEP;
  mixed = (mixed ^ mixed >> 30) * SNUG_HASH_FIRST;
  mixed = (mixed ^ mixed >> 27) * SNUG_HASH_SECOND;
  return mixed ^ mixed >> 31;
}

// Floats.

SNUG_ROUNDED_PRODUCT(vf32)

SNUG_INLINE snug_vf64 snug_rounded_product_vf64(snug_vf64 a, snug_vf64 b) {
  snug_halves_vf64 product = {a * b};
  SNUG_OPAQUE(product.half[0]);
  SNUG_OPAQUE(product.half[1]);
  return product.whole;
}

// `S` is the signed type of the same size.
#define SNUG_VECTOR_FLOAT(T, S)                                                                    \
  SNUG_BINARY(snug_v##T, snug_add_v##T, snug_v##T, a + b)                                          \
  SNUG_BINARY(snug_v##T, snug_subtract_v##T, snug_v##T, a - b)                                     \
  SNUG_BINARY(snug_v##T, snug_multiply_v##T, snug_v##T, snug_rounded_product_v##T(a, b))           \
  SNUG_BINARY(snug_v##T, snug_divide_v##T, snug_v##T, a / b)                                       \
  SNUG_UNARY(snug_v##T, snug_negative_v##T, snug_v##T, -x)                                         \
  SNUG_UNARY(snug_v##T, snug_abs_v##T, snug_v##T, ((snug_v##S)x) & SNUG_HIGHEST(S))                \
  SNUG_UNARY(snug_vbool, snug_is_nan_v##T, snug_v##T, snug_not_equal_v##T(x, x))
SNUG_VECTOR_FLOAT(f32, i32)
SNUG_VECTOR_FLOAT(f64, i64)

// Makes a function of a register into one of a vector that fills two.
#define SNUG_UNARY_BY_HALVES(T, name, function)                                                    \
  SNUG_INLINE snug_v##T name(snug_v##T x) {                                                        \
    snug_halves_v##T both = {x};                                                                   \
    return (snug_halves_v##T){.half = {function(both.half[0]), function(both.half[1])}}.whole;     \
  }
#define SNUG_BINARY_BY_HALVES(T, name, function)                                                   \
  SNUG_INLINE snug_v##T name(snug_v##T a, snug_v##T b) {                                           \
    snug_halves_v##T left = {a};                                                                   \
    snug_halves_v##T right = {b};                                                                  \
    left.half[0] = function(left.half[0], right.half[0]);                                          \
    left.half[1] = function(left.half[1], right.half[1]);                                          \
    return left.whole;                                                                             \
  }

SNUG_UNARY(snug_vf32, snug_sign_vf32, snug_vf32, snug_sign(x))
SNUG_BINARY(snug_vf32, snug_maximum_vf32, snug_vf32, snug_maximum(a, b))
SNUG_BINARY(snug_vf32, snug_minimum_vf32, snug_vf32, snug_minimum(a, b))
SNUG_UNARY_BY_HALVES(f64, snug_sign_vf64, snug_double_sign)
SNUG_BINARY_BY_HALVES(f64, snug_maximum_vf64, snug_double_maximum)
SNUG_BINARY_BY_HALVES(f64, snug_minimum_vf64, snug_double_minimum)

#endif
