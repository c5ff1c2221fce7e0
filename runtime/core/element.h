// The element types of tensors. `bool` takes one byte, which is 0 or 1.
#ifndef SNUG_CORE_ELEMENT_H
#define SNUG_CORE_ELEMENT_H

#include "runtime/core/dialect.h"

typedef float snug_f32;
typedef double snug_f64;
typedef uint16_t snug_f16;
typedef uint16_t snug_bf16;
typedef int8_t snug_i8;
typedef int16_t snug_i16;
typedef int32_t snug_i32;
typedef int64_t snug_i64;
typedef uint8_t snug_u8;
typedef uint16_t snug_u16;
typedef uint32_t snug_u32;
typedef uint64_t snug_u64;
typedef uint8_t snug_bool;

typedef enum SnugElement {
  SNUG_F32,
  SNUG_F64,
  SNUG_F16,
  SNUG_BF16,
  SNUG_I8,
  SNUG_I16,
  SNUG_I32,
  SNUG_I64,
  SNUG_U8,
  SNUG_U16,
  SNUG_U32,
  SNUG_U64,
  SNUG_BOOL,
} SnugElement;

enum { SNUG_ELEMENT_COUNT = SNUG_BOOL + 1, SNUG_MAX_RANK = 16 };

SNUG_FUNCTION const char *snug_element_name(SnugElement element) {
  static const char *const names[SNUG_ELEMENT_COUNT] = {
      "f32", "f64", "f16", "bf16", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool"};
  return names[element];
}

SNUG_FUNCTION int64_t snug_element_bytes(SnugElement element) {
  static const int64_t bytes[SNUG_ELEMENT_COUNT] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return bytes[element];
}

SNUG_FUNCTION bool snug_element_is_float(SnugElement element) {
  return element <= SNUG_BF16;
}

SNUG_FUNCTION bool snug_element_is_half(SnugElement element) {
  return element == SNUG_F16 || element == SNUG_BF16;
}

SNUG_FUNCTION bool snug_element_is_signed(SnugElement element) {
  return element >= SNUG_I8 && element <= SNUG_I64;
}

SNUG_FUNCTION bool snug_element_is_integer(SnugElement element) {
  return element >= SNUG_I8 && element <= SNUG_U64;
}

#endif
