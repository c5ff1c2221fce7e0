// The order of top-k, for the CPU and the GPU alike. An element's key, snug_key_<type>, is an
// unsigned number of the element's size. A larger element has a larger key, every NaN has the
// largest, and whatever equals 0 has the key of 0: so has -0, and so have subnormals while they are
// flushed.
#ifndef SNUG_CORE_KEY_H
#define SNUG_CORE_KEY_H

#include "runtime/core/element.h"
#include "runtime/core/elementwise.h"

// Each element type, with the type that it is read as.
// clang-format off
#define SNUG_EACH_ELEMENT(X) \
  X(SNUG_F32, f32) X(SNUG_F64, f64) X(SNUG_F16, f16) X(SNUG_BF16, bf16) \
  X(SNUG_I8, i8) X(SNUG_I16, i16) X(SNUG_I32, i32) X(SNUG_I64, i64) \
  X(SNUG_U8, u8) X(SNUG_U16, u16) X(SNUG_U32, u32) X(SNUG_U64, u64) X(SNUG_BOOL, u8)
// clang-format on

#define SNUG_SIGN_BIT(U) ((snug_##U)(SNUG_HIGHEST(U) / 2 + 1))

// `U` is the unsigned type of the same size. The other arguments are expressions in `x`.
#define SNUG_FLOAT_KEY(T, U, bits_of_x, is_nan, is_zero)                                           \
  SNUG_INLINE snug_##U snug_key_##T(snug_##T x) {                                                  \
    snug_##U bits = bits_of_x;                                                                     \
    snug_##U key = bits ^ (bits & SNUG_SIGN_BIT(U) ? SNUG_HIGHEST(U) : SNUG_SIGN_BIT(U));          \
    return (is_nan) ? SNUG_HIGHEST(U) : (is_zero) ? SNUG_SIGN_BIT(U) : key;                        \
  }
SNUG_FLOAT_KEY(f32, u32, snug_bits_of_f32(x), x != x, x == 0)
SNUG_FLOAT_KEY(f64, u64, snug_bits_of_f64(x), x != x, snug_equal_f64(x, 0))
SNUG_FLOAT_KEY(f16, u16, x, (x & 0x7FFF) > 0x7C00, (x & 0x7FFF) == 0)
SNUG_FLOAT_KEY(bf16, u16, x, (x & 0x7FFF) > 0x7F80, snug_bf16_to_f32(x) == 0)

#define SNUG_INTEGER_KEYS(S, U)                                                                    \
  SNUG_UNARY(snug_##U, snug_key_##S, snug_##S, (snug_##U)x ^ SNUG_SIGN_BIT(U))                     \
  SNUG_UNARY(snug_##U, snug_key_##U, snug_##U, x)
SNUG_INTEGER_KEYS(i8, u8)
SNUG_INTEGER_KEYS(i16, u16)
SNUG_INTEGER_KEYS(i32, u32)
SNUG_INTEGER_KEYS(i64, u64)

#endif
