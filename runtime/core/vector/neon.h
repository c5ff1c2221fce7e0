// The instructions of aarch64 that the vector extensions cannot say, or that GCC does not find.
// They are inline assembly because arm_neon.h would take longer to parse than a kernel takes to
// compile.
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

SNUG_NEON_INSTRUCTION(snug_vf32, snug_cast_vf16_vf32, snug_vf16, "fcvtl %0.4s, %1.4h")
SNUG_NEON_INSTRUCTION(snug_vf16, snug_cast_vf32_vf16, snug_vf32, "fcvtn %0.4h, %1.4s")
SNUG_NEON_INSTRUCTION(uint32_t, snug_neon_add_lanes, snug_vi32, "addv %s0, %1.4s")

// For vector/resize.h. No register is as small as four bytes, so they travel as one word.
SNUG_NEON_INSTRUCTION(snug_vi32, snug_cast_vi16_vi32, snug_vi16, "sxtl %0.4s, %1.4h")
SNUG_NEON_INSTRUCTION(snug_vi32, snug_cast_vu16_vi32, snug_vu16, "uxtl %0.4s, %1.4h")
SNUG_NEON_INSTRUCTION(snug_vu16, snug_cast_vi32_vu16, snug_vi32, "xtn %0.4h, %1.4s")
SNUG_NEON_INSTRUCTION(snug_vi32, snug_neon_widen_signed, uint32_t,
                      "sxtl %0.8h, %1.8b\n\tsxtl %0.4s, %0.4h")
SNUG_NEON_INSTRUCTION(snug_vi32, snug_neon_widen_unsigned, uint32_t,
                      "uxtl %0.8h, %1.8b\n\tuxtl %0.4s, %0.4h")
SNUG_NEON_INSTRUCTION(uint32_t, snug_neon_narrow, snug_vi32, "xtn %0.4h, %1.4s\n\txtn %0.8b, %0.8h")
SNUG_UNARY(snug_vi32, snug_cast_vi8_vi32, snug_vi8, snug_neon_widen_signed((uint32_t)x))
SNUG_UNARY(snug_vi32, snug_cast_vu8_vi32, snug_vu8, snug_neon_widen_unsigned((uint32_t)x))
SNUG_UNARY(snug_vu8, snug_cast_vi32_vu8, snug_vi32, snug_neon_narrow(x))

#endif
