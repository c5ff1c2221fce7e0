// What the vector extensions cannot say: single x86 instructions, each with a portable twin.
// Those of aarch64 are in neon.h, and those that both f32 and f64 have in real/instructions.h.
//
// Inline assembly spells an instruction once for both widths and both compilers, whose built-in
// functions for them differ in name and change between versions.
#ifndef SNUG_CORE_VECTOR_MACHINE_H
#define SNUG_CORE_VECTOR_MACHINE_H

#include "runtime/core/vector/types.h"

SNUG_INLINE snug_vi32 snug_where_vi32(snug_vbool condition, snug_vi32 a, snug_vi32 b) {
  return b ^ ((a ^ b) & condition);
}

SNUG_INLINE snug_vf32 snug_where_vf32(snug_vbool condition, snug_vf32 a, snug_vf32 b) {
  return (snug_vf32)snug_where_vi32(condition, (snug_vi32)a, (snug_vi32)b);
}

#ifdef __aarch64__
#include "runtime/core/vector/neon.h"
#endif

#if SNUG_LANES > 4

#define SNUG_INSTRUCTION(Result, name, Operand, mnemonic)                                          \
  SNUG_INLINE Result name(Operand x) {                                                             \
    Result result;                                                                                 \
    __asm__(mnemonic " %1, %0" : "=v"(result) : "v"(x));                                           \
    return result;                                                                                 \
  }

#if SNUG_LANES == 16
#define SNUG_ROUNDING "vrndscale"
#else
#define SNUG_ROUNDING "vround"
#endif

#endif

// Whether the machine has a fused multiply-add.
#if SNUG_LANES > 4 || defined(__aarch64__)
#define SNUG_FUSES 1
#else
#define SNUG_FUSES 0
#endif

#if SNUG_LANES == 16 || (SNUG_LANES == 8 && defined(__F16C__)) || defined(__aarch64__)
#define SNUG_CONVERTS_F16 1
#else
#define SNUG_CONVERTS_F16 0
#endif

#if SNUG_CONVERTS_F16 && !defined(__aarch64__)
SNUG_INSTRUCTION(snug_vf32, snug_cast_vf16_vf32, snug_vf16, "vcvtph2ps")
SNUG_INSTRUCTION(snug_vf16, snug_cast_vf32_vf16, snug_vf32, "vcvtps2ph $8,")
#elif !SNUG_CONVERTS_F16
SNUG_UNARY_BY_LANE(snug_vf32, snug_cast_vf16_vf32, snug_vf16, snug_f16_to_f32)
SNUG_UNARY_BY_LANE(snug_vf16, snug_cast_vf32_vf16, snug_vf32, snug_f32_to_f16)
#endif

// sum + a * b, fused if the machine can. Whether GCC fuses such a chain depends on its tuning.
SNUG_INLINE snug_vf32 snug_add_product(snug_vf32 sum, snug_vf32 a, snug_vf32 b) {
#if SNUG_LANES > 4 && !defined(__clang__)
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return sum + a * b;
#endif
}

// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold.
#define SNUG_ROUNDER 0x1.8p23F

#if SNUG_LANES == 16
// The lanes of the table that the lowest four bits of `places` name.
SNUG_INLINE snug_vf32 snug_look_up(snug_vf32 table, snug_vf32 places) {
  snug_vf32 result;
  __asm__("vpermps %2, %1, %0" : "=v"(result) : "v"(places), "v"(table));
  return result;
}
#endif

// Bit i is set if lane i is true.
SNUG_INLINE uint32_t snug_true_lanes(snug_vbool mask) {
#if SNUG_LANES == 16
  return (uint16_t)__builtin_ia32_cvtd2mask512(mask);
#elif SNUG_LANES == 8
  return (uint32_t)__builtin_ia32_movmskps256((snug_vf32)mask);
#elif defined(__aarch64__)
  return snug_neon_add_lanes(mask & (snug_vi32){1, 2, 4, 8});
#else
  return (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
}

#endif
