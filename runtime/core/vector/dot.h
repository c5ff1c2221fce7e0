// Products of bytes, summed into the 32-bit lanes that hold them: single instructions, each with a
// portable twin.
//
// Vectors are passed as snug_vi32 whatever their lanes hold. Where SNUG_HAS_DOT is 0, a kernel gets
// more from the two steps of `snug_pair_sums` and `snug_widened_pair_sums`, since it can add up
// several results of the first before it needs the second.
#ifndef SNUG_CORE_VECTOR_DOT_H
#define SNUG_CORE_VECTOR_DOT_H

#include "runtime/core/vector/types.h"

// Whether the machine has a four-way dot product, and whether its first operand is signed.
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && SNUG_LANES == 8)
#define SNUG_HAS_DOT 1
#define SNUG_DOT_IS_SIGNED 0
#elif defined(__ARM_FEATURE_DOTPROD)
#define SNUG_HAS_DOT 1
#define SNUG_DOT_IS_SIGNED 1
#else
#define SNUG_HAS_DOT 0
#define SNUG_DOT_IS_SIGNED 0
#endif

// The same register as bytes, and as 16-bit integers.
typedef uint8_t snug_bytes __attribute__((vector_size(SNUG_LANES * 4)));
typedef int16_t snug_shorts __attribute__((vector_size(SNUG_LANES * 4)));
typedef uint16_t snug_unsigned_shorts __attribute__((vector_size(SNUG_LANES * 4)));

#define SNUG_BINARY_INSTRUCTION(name, mnemonic)                                                    \
  SNUG_INLINE snug_vi32 name(snug_vi32 a, snug_vi32 b) {                                           \
    snug_vi32 result;                                                                              \
    __asm__(mnemonic " %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b));                              \
    return result;                                                                                 \
  }

// `snug_pair_sums` multiplies the unsigned bytes of `a` by the signed ones of `b`, and adds each
// two neighbours in 16 bits. The caller sees to it that the sums fit, as the instruction saturates.
// `snug_widened_pair_sums` does the same for signed 16-bit integers, in 32 bits.
// `snug_look_up_bytes` gives the bytes of `a`, which repeats every 16, at the places `b`, below 16.
#if SNUG_LANES > 4

SNUG_BINARY_INSTRUCTION(snug_pair_sums, "vpmaddubsw")
SNUG_BINARY_INSTRUCTION(snug_widened_pair_sums, "vpmaddwd")
SNUG_BINARY_INSTRUCTION(snug_look_up_bytes, "vpshufb")

#else

SNUG_INLINE snug_vi32 snug_pair_sums(snug_vi32 a, snug_vi32 b) {
  snug_unsigned_shorts x = (snug_unsigned_shorts)a;
  snug_unsigned_shorts even =
      (snug_unsigned_shorts)((snug_shorts)((snug_unsigned_shorts)b << 8) >> 8);
  snug_unsigned_shorts odd = (snug_unsigned_shorts)((snug_shorts)b >> 8);
  return (snug_vi32)((x & 0xFF) * even + (x >> 8) * odd);
}

SNUG_INLINE snug_vi32 snug_widened_pair_sums(snug_vi32 a, snug_vi32 b) {
#if defined(__SSE2__)
  return (snug_vi32)__builtin_ia32_pmaddwd128((snug_shorts)a, (snug_shorts)b);
#elif defined(__aarch64__)
  snug_vi32 low;
  snug_vi32 high;
  __asm__("smull %0.4s, %2.4h, %3.4h\n\tsmull2 %1.4s, %2.8h, %3.8h\n\taddp %0.4s, %0.4s, %1.4s"
          : "=&w"(low), "=&w"(high)
          : "w"(a), "w"(b));
  return low;
#else
  snug_vi32 even =
      ((snug_vi32)((snug_vu32)a << 16) >> 16) * ((snug_vi32)((snug_vu32)b << 16) >> 16);
  return (snug_vi32)((snug_vu32)even + (snug_vu32)((a >> 16) * (b >> 16)));
#endif
}

SNUG_INLINE snug_vi32 snug_look_up_bytes(snug_vi32 a, snug_vi32 b) {
  snug_bytes result = {0};
#ifdef __aarch64__
  __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(result) : "w"(a), "w"(b));
#else
  for (int i = 0; i < (int)sizeof result; i++) {
    result[i] = ((snug_bytes)a)[((snug_bytes)b)[i]];
  }
#endif
  return (snug_vi32)result;
}

#endif

// The lanes of `table` at these places, which count modulo the number of lanes.
SNUG_INLINE snug_vf32 snug_look_up_lanes(snug_vf32 table, snug_vu32 places) {
  snug_vf32 result = {0};
#if SNUG_LANES > 4
  __asm__("vpermps %2, %1, %0" : "=v"(result) : "v"(places), "v"(table));
#else
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    result[lane] = table[places[lane] % SNUG_LANES];
  }
#endif
  return result;
}

// Adds the 16-bit lanes. They wrap.
SNUG_INLINE snug_vi32 snug_add_shorts(snug_vi32 a, snug_vi32 b) {
  return (snug_vi32)((snug_unsigned_shorts)a + (snug_unsigned_shorts)b);
}

// Adds to each lane the two products of its signed 16-bit integers in `a` and `b`. It wraps.
SNUG_INLINE snug_vi32 snug_add_short_dot(snug_vi32 sums, snug_vi32 a, snug_vi32 b) {
#if SNUG_LANES > 4
  snug_vi32 products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sums), "=&v"(products)
          : "v"(a), "v"(b));
  return sums;
#else
  return (snug_vi32)((snug_vu32)sums + (snug_vu32)snug_widened_pair_sums(a, b));
#endif
}

#if SNUG_HAS_DOT
// Adds to each lane the four products of its bytes in `a` and its signed bytes in `b`. It wraps.
SNUG_INLINE snug_vi32 snug_add_dot(snug_vi32 sums, snug_vi32 a, snug_vi32 b) {
#if defined(__aarch64__)
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#elif defined(__AVX512VNNI__)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
  return sums;
}
#endif

#endif
