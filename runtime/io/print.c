// Prints numbers as Python does, and tensors as nested lists that are valid literals.
#include "runtime/io/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "runtime/io/convert.h"

enum { LARGEST_IN_FULL = 1000, EDGE_ITEMS = 3 };

// The number `digits` times ten to the `exponent`.
typedef struct Decimal {
  uint64_t digits;
  int exponent;
} Decimal;

static Decimal round_to_digits(double value, int count) {
  char text[40];
  snprintf(text, sizeof text, "%.*e", count - 1, value);
  Decimal decimal = {0};
  const char *at = text;
  for (; *at != 'e'; at++) {
    if (*at != '.') {
      decimal.digits = 10 * decimal.digits + (uint64_t)(*at - '0');
    }
  }
  decimal.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
  return decimal;
}

static double read_back(SnugElement element, Decimal decimal) {
  char text[40];
  union {
    double f64;
    float f32;
    uint16_t half;
  } stored = {0};
  snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
  snug_store_float(element, &stored, 0, strtod(text, NULL));
  return snug_load_float(element, &stored, 0);
}

// Floats are further apart above a power of two than below it, so where the nearest decimal falls
// short of the value, the next one up may still stand for it.
static bool find_decimal(SnugElement element, double value, int count, Decimal *found) {
  Decimal decimal = round_to_digits(value, count);
  double back = read_back(element, decimal);
  if (back < value) {
    decimal.digits++;
    back = read_back(element, decimal);
  }
  if (back == value) {
    *found = decimal;
  }
  return back == value;
}

// The value is finite and not negative.
static Decimal shortest_decimal(SnugElement element, double value) {
  int enough = element == SNUG_F64 ? 17 : 9;
  Decimal best = round_to_digits(value, enough);
  for (int too_few = 0; too_few + 1 < enough;) {
    int count = (too_few + enough) / 2;
    if (find_decimal(element, value, count, &best)) {
      enough = count;
    } else {
      too_few = count;
    }
  }
  while (best.digits != 0 && best.digits % 10 == 0) {
    best = (Decimal){best.digits / 10, best.exponent + 1};
  }
  return best;
}

static SnugShortText decimal_text(const char *sign, Decimal decimal) {
  static const char zeros[] = "0000000000000000";
  SnugShortText result;
  char digits[24];
  int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
  int point = count + decimal.exponent; // The number of digits before the decimal point.
  if (point > 16 || point < -3) {
    snprintf(result.text, sizeof result.text, "%s%c%s%se%+03d", sign, digits[0],
             count > 1 ? "." : "", digits + 1, point - 1);
  } else if (point <= 0) {
    snprintf(result.text, sizeof result.text, "%s0.%.*s%s", sign, -point, zeros, digits);
  } else if (point >= count) {
    snprintf(result.text, sizeof result.text, "%s%s%.*s.0", sign, digits, point - count, zeros);
  } else {
    snprintf(result.text, sizeof result.text, "%s%.*s.%s", sign, point, digits, digits + point);
  }
  return result;
}

static SnugShortText float_text(SnugElement element, double value) {
  if (isnan(value)) {
    return (SnugShortText){"nan"};
  }
  if (isinf(value)) {
    return value < 0 ? (SnugShortText){"-inf"} : (SnugShortText){"inf"};
  }
  bool negative = signbit(value);
  return decimal_text(negative ? "-" : "", shortest_decimal(element, negative ? -value : value));
}

SnugShortText snug_element_text(SnugElement element, const void *data, int64_t offset) {
  if (snug_element_is_float(element)) {
    return float_text(element, snug_load_float(element, data, offset));
  }
  SnugInteger value = snug_load_integer(element, data, offset);
  if (element == SNUG_BOOL) {
    return value.magnitude != 0 ? (SnugShortText){"true"} : (SnugShortText){"false"};
  }
  SnugShortText result;
  snprintf(result.text, sizeof result.text, "%s%" PRIu64, value.negative ? "-" : "",
           value.magnitude);
  return result;
}

static void print_element(FILE *stream, const SnugTensor *tensor, SnugPrintStyle style,
                          int64_t offset) {
  bool quoted = style == SNUG_PRINT_JSON && snug_element_is_float(tensor->element) &&
                !isfinite(snug_load_float(tensor->element, tensor->data, offset));
  fprintf(stream, quoted ? "\"%s\"" : "%s",
          snug_element_text(tensor->element, tensor->data, offset).text);
}

// `row` counts the sub-tensors that begin at this axis.
static void print_axis(FILE *stream, const SnugTensor *tensor, SnugPrintStyle style, int axis,
                       int64_t row) {
  if (axis == tensor->shape.rank) {
    print_element(stream, tensor, style, row);
    return;
  }
  int64_t length = tensor->shape.axes[axis];
  fputc('[', stream);
  for (int64_t i = 0; i < length && ferror(stream) == 0; i++) {
    fputs(i > 0 ? ", " : "", stream);
    if (style == SNUG_PRINT_BRIEF && i == EDGE_ITEMS && length - EDGE_ITEMS > i) {
      fputs("..., ", stream);
      i = length - EDGE_ITEMS;
    }
    print_axis(stream, tensor, style, axis + 1, row * length + i);
  }
  fputc(']', stream);
}

void snug_print_values(FILE *stream, const SnugTensor *tensor, SnugPrintStyle style) {
  // An empty tensor prints a pair of brackets for each of its rows, which may be many.
  SnugShape printed = tensor->shape;
  printed.rank = 0;
  while (printed.rank < tensor->shape.rank && printed.axes[printed.rank] > 0) {
    printed.rank++;
  }
  if (style == SNUG_PRINT_BRIEF && snug_shape_count(&printed) <= LARGEST_IN_FULL) {
    style = SNUG_PRINT_FULL;
  }
  print_axis(stream, tensor, style, 0, 0);
}

SnugShortText snug_bytes_text(int64_t bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024; unit++) {
    amount /= 1024;
  }
  SnugShortText result;
  snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, amount, units[unit]);
  return result;
}
