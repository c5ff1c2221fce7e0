// Arithmetic on 64-bit sizes. The saturating forms stop at the ends of the range, where a later
// check sees them; nothing wraps.
#ifndef SUPPORT_SIZES_H
#define SUPPORT_SIZES_H

#include <stdint.h>

// No tensor may take more bytes, which leaves room to add offsets without overflow.
#define MAX_TENSOR_BYTES ((int64_t)1 << 60)

static inline int64_t size_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t size_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

// -1, 0 or 1, as `qsort` wants.
static inline int size_compare(int64_t a, int64_t b) {
  return (a > b) - (a < b);
}

static inline int64_t size_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? -INT64_MAX : INT64_MAX) : sum;
}

static inline int64_t size_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    return (a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX;
  }
  return product;
}

static inline int64_t size_abs(int64_t a) {
  return a < 0 ? size_multiply(a, -1) : a;
}

// Rounds toward minus infinity. Division by zero gives 0.
static inline int64_t size_floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) {
    return size_multiply(a, b);
  }
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// For a and b that are not negative. Division by zero gives 0.
static inline int64_t size_ceil_divide(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b + (a % b != 0);
}

// The greatest. It is not negative.
static inline int64_t size_common_divisor(int64_t a, int64_t b) {
  return b == 0 ? size_abs(a) : size_common_divisor(b, a % b);
}

static inline int64_t size_round_up(int64_t a, int64_t multiple) {
  return size_multiply(size_ceil_divide(a, multiple), multiple);
}

// The least, of positive numbers.
static inline int64_t size_common_multiple(int64_t a, int64_t b) {
  return size_multiply(a / size_common_divisor(a, b), b);
}

#endif
