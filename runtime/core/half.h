// Conversions to and from the 16-bit floats, which are held as their bits. Narrowing rounds once,
// to nearest and halves to even. NaN stays NaN. No result depends on whether subnormals are being
// flushed.
#ifndef SNUG_CORE_HALF_H
#define SNUG_CORE_HALF_H

#include "runtime/core/dialect.h"

SNUG_FUNCTION float snug_f32_bits(uint32_t bits) {
  union {
    uint32_t bits;
    float value;
  } both = {bits};
  return both.value;
}

SNUG_FUNCTION double snug_f64_bits(uint64_t bits) {
  union {
    uint64_t bits;
    double value;
  } both = {bits};
  return both.value;
}

SNUG_FUNCTION uint32_t snug_bits_of_f32(float value) {
  union {
    float value;
    uint32_t bits;
  } both = {value};
  return both.bits;
}

SNUG_FUNCTION uint64_t snug_bits_of_f64(double value) {
  union {
    double value;
    uint64_t bits;
  } both = {value};
  return both.bits;
}

SNUG_FUNCTION float snug_f16_to_f32(uint16_t half) {
#if defined(__F16C__) && !defined(__CUDACC__)
  float value;
  __asm__("vmovd %1, %0\n\tvcvtph2ps %0, %0" : "=x"(value) : "r"((uint32_t)half));
  return value;
#else
  uint32_t sign = (uint32_t)(half & 0x8000) << 16;
  uint32_t magnitude = half & 0x7FFF;
  if (magnitude < 0x0400) {
    return snug_f32_bits(sign | snug_bits_of_f32((float)magnitude * 0x1p-24F));
  }
  uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return snug_f32_bits(sign | ((magnitude << 13) + (rebias << 23)));
#endif
}

SNUG_FUNCTION float snug_bf16_to_f32(uint16_t half) {
  return snug_f32_bits((uint32_t)half << 16);
}

// Rounds to the 16-bit format that has this many bits of fraction.
SNUG_FUNCTION uint16_t snug_round_to_half(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
  uint64_t bits = snug_bits_of_f64(value);
  uint64_t sign = bits >> 48 & 0x8000;
  uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
  int exponent = (int)(bits >> 52 & 0x7FF) - 1023;
  if (exponent == 1024 && fraction != 0) {
    return (uint16_t)(sign | infinity | 1U << (fraction_bits - 1));
  }
  if (exponent > bias) {
    return (uint16_t)(sign | infinity);
  }
  if (exponent < -bias - fraction_bits) {
    return (uint16_t)sign;
  }
  // The leading one is added into the exponent's field, and so is any carry from rounding.
  int below_normal = exponent < 1 - bias ? 1 - bias - exponent : 0;
  int dropped = 52 - fraction_bits + below_normal;
  uint64_t significand = fraction | UINT64_C(1) << 52;
  significand += (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
  uint64_t field = (uint64_t)(exponent + below_normal + bias - 1) << fraction_bits;
  return (uint16_t)(sign | (field + (significand >> dropped)));
}

SNUG_FUNCTION uint16_t snug_f64_to_f16(double value) {
  return snug_round_to_half(value, 10);
}

SNUG_FUNCTION uint16_t snug_f64_to_bf16(double value) {
  return snug_round_to_half(value, 7);
}

SNUG_FUNCTION uint16_t snug_f32_to_f16(float value) {
  uint32_t sign = snug_bits_of_f32(value) >> 16 & 0x8000;
  uint32_t magnitude = snug_bits_of_f32(value) & 0x7FFFFFFF;
  // The last bit of a sum with 1/2 is worth the least subnormal f16.
  uint32_t subnormal = snug_bits_of_f32(snug_f32_bits(magnitude) + 0.5F) - snug_bits_of_f32(0.5F);
  uint32_t normal = (magnitude - ((127 - 15) << 23) + 0x0FFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t rounded = magnitude < snug_bits_of_f32(0x1p-14F) ? subnormal : normal;
  uint32_t beyond = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  return (uint16_t)(sign | (rounded < 0x7C00 ? rounded : beyond));
}

SNUG_FUNCTION uint16_t snug_f32_to_bf16(float value) {
  uint32_t bits = snug_bits_of_f32(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) {
    return (uint16_t)(bits >> 16 | 0x0040);
  }
  return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

#endif
