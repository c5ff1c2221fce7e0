// Scalars: how each element type is stored, converted and written out.
#include "ir/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/sizes.h"

// The two 16-bit formats differ only in where the exponent ends and the fraction begins.
enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, HALF_SIGN = 0x8000 };

static int half_bias(int fraction_bits) {
  return (1 << (14 - fraction_bits)) - 1;
}

static int half_infinity(int fraction_bits) {
  return HALF_SIGN - (1 << fraction_bits);
}

static double half_decode(uint16_t bits, int fraction_bits) {
  int magnitude = bits & (HALF_SIGN - 1);
  double sign = bits & HALF_SIGN ? -1 : 1;
  if (magnitude >= half_infinity(fraction_bits)) {
    return copysign(magnitude == half_infinity(fraction_bits) ? INFINITY : NAN, sign);
  }
  int exponent = (int)size_max(magnitude >> fraction_bits, 1);
  int units = magnitude - ((exponent - 1) << fraction_bits);
  return sign * ldexp(units, exponent - half_bias(fraction_bits) - fraction_bits);
}

// Counts the value in units of its last place. A count that rounds up to the next power of two
// carries into the exponent by itself.
static uint16_t half_encode(double value, int fraction_bits) {
  int sign = signbit(value) ? HALF_SIGN : 0;
  int infinity = half_infinity(fraction_bits);
  if (!isfinite(value)) {
    return (uint16_t)(sign | infinity | (isnan(value) ? 1 << (fraction_bits - 1) : 0));
  }
  int lowest = 1 - half_bias(fraction_bits);
  int exponent = value == 0 ? lowest : (int)size_max(ilogb(value), lowest);
  int units = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
  return (uint16_t)(sign | size_min(((exponent - lowest) << fraction_bits) + units, infinity));
}

// One element of any type. Going through it lets tensors lie at any alignment.
typedef union StoredElement {
  float f32;
  double f64;
  uint8_t u8;
  uint16_t u16;
  uint32_t u32;
  uint64_t u64;
} StoredElement;

// Each size is spelt out, so that the copy is one instruction and not a call.
static void copy_element(Element element, void *to, const void *from) {
  int64_t bytes = snug_element_bytes(element);
  if (bytes == 4) {
    memcpy(to, from, 4);
  } else if (bytes == 8) {
    memcpy(to, from, 8);
  } else if (bytes == 2) {
    memcpy(to, from, 2);
  } else {
    memcpy(to, from, 1);
  }
}

static Scalar decode(Element element, StoredElement stored) {
  switch (element) {
  case SNUG_F32:
    return (Scalar){.real = stored.f32};
  case SNUG_F64:
    return (Scalar){.real = stored.f64};
  case SNUG_F16:
    return (Scalar){.real = half_decode(stored.u16, F16_FRACTION_BITS)};
  case SNUG_BF16:
    return (Scalar){.real = half_decode(stored.u16, BF16_FRACTION_BITS)};
  case SNUG_I8:
    return (Scalar){.integer = (int8_t)stored.u8};
  case SNUG_I16:
    return (Scalar){.integer = (int16_t)stored.u16};
  case SNUG_I32:
    return (Scalar){.integer = (int32_t)stored.u32};
  case SNUG_U8:
    return (Scalar){.integer = stored.u8};
  case SNUG_U16:
    return (Scalar){.integer = stored.u16};
  case SNUG_U32:
    return (Scalar){.integer = stored.u32};
  case SNUG_BOOL:
    return (Scalar){.integer = stored.u8 != 0};
  case SNUG_I64:
  case SNUG_U64:
    break;
  }
  return (Scalar){.integer = (int64_t)stored.u64};
}

static StoredElement encode(Element element, Scalar value) {
  switch (element) {
  case SNUG_F32:
    return (StoredElement){.f32 = (float)value.real};
  case SNUG_F64:
    return (StoredElement){.f64 = value.real};
  case SNUG_F16:
    return (StoredElement){.u16 = half_encode(value.real, F16_FRACTION_BITS)};
  case SNUG_BF16:
    return (StoredElement){.u16 = half_encode(value.real, BF16_FRACTION_BITS)};
  case SNUG_I8:
  case SNUG_U8:
    return (StoredElement){.u8 = (uint8_t)value.integer};
  case SNUG_I16:
  case SNUG_U16:
    return (StoredElement){.u16 = (uint16_t)value.integer};
  case SNUG_I32:
  case SNUG_U32:
    return (StoredElement){.u32 = (uint32_t)value.integer};
  case SNUG_BOOL:
    return (StoredElement){.u8 = value.integer != 0};
  case SNUG_I64:
  case SNUG_U64:
    break;
  }
  return (StoredElement){.u64 = (uint64_t)value.integer};
}

Scalar scalar_load(Element element, const void *data, int64_t position) {
  StoredElement stored = {.u64 = 0};
  copy_element(element, &stored, (const char *)data + position * snug_element_bytes(element));
  return decode(element, stored);
}

void scalar_store(Element element, void *data, int64_t position, Scalar value) {
  StoredElement stored = encode(element, value);
  copy_element(element, (char *)data + position * snug_element_bytes(element), &stored);
}

static Scalar nearest(Element element, Scalar value) {
  return decode(element, encode(element, value));
}

// Converts to a double with a sticky bit for the digits that do not fit (rounding to odd), so that
// a later rounding to a narrower float is not a double rounding.
static double integer_to_real(Element from, Element to, int64_t value) {
  const uint64_t cut_off = (1U << 11) - 1;
  bool is_negative = from != SNUG_U64 && value < 0;
  uint64_t magnitude = is_negative ? -(uint64_t)value : (uint64_t)value;
  if (to != SNUG_F64 && magnitude >> 53 && magnitude & cut_off) {
    magnitude = (magnitude & ~cut_off) | (cut_off + 1);
  }
  return is_negative ? -(double)magnitude : (double)magnitude;
}

static Scalar real_to_integer(Element to, double value) {
  if (to == SNUG_BOOL) {
    return (Scalar){.integer = value != 0};
  }
  if (isnan(value)) {
    return (Scalar){.integer = 0};
  }
  if (value <= (double)scalar_lowest(to).integer) {
    return scalar_lowest(to);
  }
  if (value >= (double)(uint64_t)scalar_highest(to).integer) {
    return scalar_highest(to);
  }
  return (Scalar){.integer = value < 0 ? (int64_t)value : (int64_t)(uint64_t)value};
}

Scalar scalar_cast(Element from, Element to, Scalar value) {
  if (snug_element_is_float(from) == snug_element_is_float(to)) {
    return nearest(to, value);
  }
  if (snug_element_is_float(from)) {
    return real_to_integer(to, value.real);
  }
  return nearest(to, (Scalar){.real = integer_to_real(from, to, value.integer)});
}

bool tensor_has_tiny(const Tensor *tensor, double bound) {
  for (int64_t i = 0; snug_element_is_float(tensor->element) && i < tensor->count; i++) {
    double value = scalar_load(tensor->element, tensor->data, i).real;
    if (value != 0 && fabs(value) < bound) {
      return true;
    }
  }
  return false;
}

Scalar scalar_lowest(Element element) {
  if (snug_element_is_float(element)) {
    return (Scalar){.real = -INFINITY};
  }
  return (Scalar){.integer =
                      snug_element_is_signed(element) ? ~scalar_highest(element).integer : 0};
}

Scalar scalar_highest(Element element) {
  if (snug_element_is_float(element)) {
    return (Scalar){.real = INFINITY};
  }
  if (element == SNUG_BOOL) {
    return (Scalar){.integer = 1};
  }
  int64_t bits = 8 * snug_element_bytes(element) - snug_element_is_signed(element);
  return (Scalar){.integer = (int64_t)(UINT64_MAX >> (64 - bits))};
}

// The fewest digits that read back as the same value, written so that it cannot be taken for an
// integer.
static const char *real_text(Context *context, Element element, double value) {
  enum { MOST_DIGITS = 17 };
  if (!isfinite(value)) {
    return isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
  }
  if (value == trunc(value) && fabs(value) < 1e9) {
    return string_format(context, "%.1f", value);
  }
  char digits[32];
  for (int count = 1; count <= MOST_DIGITS; count++) {
    (void)snprintf(digits, sizeof digits, "%.*g", count, value);
    if (nearest(element, (Scalar){.real = strtod(digits, NULL)}).real == value) {
      break;
    }
  }
  return string_format(context, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

const char *scalar_text(Context *context, Element element, Scalar value) {
  if (snug_element_is_float(element)) {
    return real_text(context, element, nearest(element, value).real);
  }
  if (element == SNUG_BOOL) {
    return value.integer ? "true" : "false";
  }
  return element == SNUG_U64 ? string_format(context, "%" PRIu64, (uint64_t)value.integer)
                             : string_format(context, "%" PRId64, value.integer);
}
