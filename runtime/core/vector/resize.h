// Moves between lanes of 32 bits and those of other sizes. Casts, comparisons and selections of the
// other sizes are built on these, so only these need care to become single instructions.
#ifndef SNUG_CORE_VECTOR_RESIZE_H
#define SNUG_CORE_VECTOR_RESIZE_H

#include "runtime/core/vector/machine.h"

#define SNUG_CONVERT(FROM, TO)                                                                     \
  SNUG_UNARY(snug_v##TO, snug_cast_v##FROM##_v##TO, snug_v##FROM,                                  \
             __builtin_convertvector(x, snug_v##TO))
#define SNUG_REINTERPRET(FROM, TO)                                                                 \
  SNUG_UNARY(snug_v##TO, snug_cast_v##FROM##_v##TO, snug_v##FROM, x)

#if SNUG_LANES == 16

// GCC converts bytes in several steps. Its builtins can take in the load, which assembly would not.
#ifdef __clang__
SNUG_CONVERT(i8, i32)
SNUG_CONVERT(u8, i32)
#else
typedef char snug_chars128 __attribute__((vector_size(16)));
SNUG_UNARY(snug_vi32, snug_cast_vi8_vi32, snug_vi8,
           __builtin_ia32_pmovsxbd512_mask((snug_chars128)x, (snug_vi32){0}, 0xFFFF))
SNUG_UNARY(snug_vi32, snug_cast_vu8_vi32, snug_vu8,
           __builtin_ia32_pmovzxbd512_mask((snug_chars128)x, (snug_vi32){0}, 0xFFFF))
#endif
SNUG_INSTRUCTION(snug_vu8, snug_cast_vi32_vu8, snug_vi32, "vpmovdb")
SNUG_INSTRUCTION(snug_vu16, snug_cast_vi32_vu16, snug_vi32, "vpmovdw")

#elif SNUG_LANES == 8

// Eight bytes are half of the smallest register.
typedef uint64_t snug_register128 __attribute__((vector_size(16)));
SNUG_INSTRUCTION(snug_vi32, snug_widen_signed_bytes, snug_register128, "vpmovsxbd")
SNUG_INSTRUCTION(snug_vi32, snug_widen_unsigned_bytes, snug_register128, "vpmovzxbd")

SNUG_INLINE snug_vi32 snug_cast_vi8_vi32(snug_vi8 x) {
  return snug_widen_signed_bytes((snug_register128){(uint64_t)x, 0});
}

SNUG_INLINE snug_vi32 snug_cast_vu8_vi32(snug_vu8 x) {
  return snug_widen_unsigned_bytes((snug_register128){(uint64_t)x, 0});
}

SNUG_CONVERT(i32, u16)

SNUG_INLINE snug_vu8 snug_cast_vi32_vu8(snug_vi32 x) {
  snug_vu16 low_bytes = snug_cast_vi32_vu16(x) & 0xFF;
  snug_register128 packed;
  __asm__("vpackuswb %1, %1, %0" : "=v"(packed) : "v"(low_bytes));
  return (snug_vu8)packed[0];
}

#elif !defined(__aarch64__)

SNUG_CONVERT(i8, i32)
SNUG_CONVERT(u8, i32)
SNUG_CONVERT(i32, u8)
SNUG_CONVERT(i32, u16)

#endif

#if SNUG_LANES > 4
SNUG_INSTRUCTION(snug_vi32, snug_cast_vi16_vi32, snug_vi16, "vpmovsxwd")
SNUG_INSTRUCTION(snug_vi32, snug_cast_vu16_vi32, snug_vu16, "vpmovzxwd")
#elif !defined(__aarch64__)
SNUG_CONVERT(i16, i32)
SNUG_CONVERT(u16, i32)
#endif

// The low word of each element of two halves.
#define SNUG_LOW_WORDS(first, second)                                                              \
  SNUG_SHUFFLE((snug_vi32)(first), (snug_vi32)(second), SNUG_LANE_EVERY_OTHER, 0)

SNUG_INLINE snug_vi32 snug_cast_vu64_vi32(snug_vu64 x) {
  snug_halves_vu64 both = {x};
  return SNUG_LOW_WORDS(both.half[0], both.half[1]);
}

SNUG_UNARY(snug_vi32, snug_cast_vi64_vi32, snug_vi64, snug_cast_vu64_vi32((snug_vu64)x))
SNUG_UNARY(snug_vi8, snug_cast_vi32_vi8, snug_vi32, snug_cast_vi32_vu8(x))
SNUG_UNARY(snug_vi16, snug_cast_vi32_vi16, snug_vi32, snug_cast_vi32_vu16(x))
SNUG_CONVERT(i32, i64)
SNUG_CONVERT(i32, u64)

// Without its optimiser, GCC 12 fails on this conversion if the operand is in memory.
SNUG_INLINE snug_vf64 snug_cast_vi32_vf64(snug_vi32 x) {
  register snug_vi32 held = x;
  return __builtin_convertvector(held, snug_vf64);
}

SNUG_CONVERT(i32, f32)
SNUG_REINTERPRET(i32, i32)
SNUG_REINTERPRET(i32, u32)
SNUG_REINTERPRET(u32, i32)

#endif
