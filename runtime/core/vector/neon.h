// The instructions of aarch64 that the vector extensions cannot say, for vector/machine.h. They are
// inline assembly because arm_neon.h would take longer to parse than a kernel takes to compile.
#ifndef SNUG_CORE_VECTOR_NEON_H
#define SNUG_CORE_VECTOR_NEON_H

#include "runtime/core/vector/types.h"

// GCC's early scheduler would load all of a step's operands before it used any, and then have too
// few registers for a product's sums. The scheduler that follows register allocation stays on.
#ifndef __clang__
#pragma GCC optimize("no-schedule-insns")
#endif

#define SNUG_NEON_INSTRUCTION(Result, name, Operand, text)                                         \
  SNUG_INLINE Result name(Operand x) {                                                             \
    Result result;                                                                                 \
    __asm__(text : "=w"(result) : "w"(x));                                                         \
    return result;                                                                                 \
  }

SNUG_NEON_INSTRUCTION(snug_vf32, snug_sqrt_vf32, snug_vf32, "fsqrt %0.4s, %1.4s")
SNUG_NEON_INSTRUCTION(snug_vf32, snug_round_vf32, snug_vf32, "frintn %0.4s, %1.4s")
SNUG_NEON_INSTRUCTION(snug_vf32, snug_floor_vf32, snug_vf32, "frintm %0.4s, %1.4s")
SNUG_NEON_INSTRUCTION(snug_vf32, snug_ceil_vf32, snug_vf32, "frintp %0.4s, %1.4s")
SNUG_NEON_INSTRUCTION(snug_vf32, snug_cast_vf16_vf32, snug_vf16, "fcvtl %0.4s, %1.4h")
SNUG_NEON_INSTRUCTION(snug_vf16, snug_cast_vf32_vf16, snug_vf32, "fcvtn %0.4h, %1.4s")
SNUG_NEON_INSTRUCTION(uint32_t, snug_neon_add_lanes, snug_vi32, "addv %s0, %1.4s")

#endif
