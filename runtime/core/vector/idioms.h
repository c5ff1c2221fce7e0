// What the emitter calls in place of a few operations in a row; see codegen/c/idioms.c.
#ifndef SNUG_CORE_VECTOR_IDIOMS_H
#define SNUG_CORE_VECTOR_IDIOMS_H

#include "runtime/core/vector/cast.h"

// For both kinds of 16-bit float.
SNUG_UNARY(snug_vu16, snug_abs_of_half, snug_vu16, x & 0x7FFF)
SNUG_UNARY(snug_vu16, snug_negative_of_half, snug_vu16, x ^ 0x8000)

// Logic on bools that stay bytes. As when they are loaded, any but 0 is true.
SNUG_BINARY(snug_vu8, snug_and_of_bytes, snug_vu8, ~((a == 0) | (b == 0)) & 1)
SNUG_BINARY(snug_vu8, snug_or_of_bytes, snug_vu8, ((a | b) != 0) & 1)
SNUG_BINARY(snug_vu8, snug_xor_of_bytes, snug_vu8, ((a == 0) ^ (b == 0)) & 1)
SNUG_UNARY(snug_vu8, snug_not_of_bytes, snug_vu8, (x == 0) & 1)

// sum + a * b, where the factors fit in 16 bits. The instructions add the product of the lanes'
// upper halves too, so those of `b` are cleared.
SNUG_INLINE snug_vi32 snug_add_short_product(snug_vi32 sum, snug_vi32 a, snug_vi32 b) {
#if SNUG_LANES == 16 && defined(__AVX512VNNI__)
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b & 0xFFFF));
  return sum;
#elif SNUG_LANES > 4
  snug_vi32 product;
  __asm__("vpmaddwd %2, %1, %0" : "=v"(product) : "v"(a), "v"(b & 0xFFFF));
  return snug_add_vi32(sum, product);
#else
  return snug_add_vi32(sum, a * b);
#endif
}

// cast(round(x) + zero, u8), for a `zero` that is whole and from 0 to 255. NaN gives 0.
SNUG_INLINE snug_vu8 snug_round_and_add_to_vu8(snug_vf32 x, snug_vf32 zero) {
  snug_vf32 clamped = snug_at_most(snug_at_least(-zero, x), UINT8_MAX - zero);
  snug_vi32 steps = (snug_vi32)(clamped + SNUG_ROUNDER);
  return snug_cast_vi32_vu8(steps + __builtin_convertvector(zero, snug_vi32));
}

SNUG_INLINE snug_vu8 snug_round_to_vu8(snug_vf32 x) {
#if SNUG_LANES == 16
  snug_vu32 steps;
  snug_vu8 codes;
  __asm__("vcvtps2udq %{rn-sae%}, %1, %0"
          : "=v"(steps)
          : "v"(snug_at_least(snug_splat_vf32(0), x)));
  __asm__("vpmovusdb %1, %0" : "=v"(codes) : "v"(steps));
  return codes;
#else
  return snug_round_and_add_to_vu8(x, snug_splat_vf32(0));
#endif
}

#endif
