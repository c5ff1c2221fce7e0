// Prints numbers as Python does, and tensors as nested lists that are valid literals.
#include "io/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "io/convert.h"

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
  return snug_short_text("%s%" PRIu64, value.negative ? "-" : "", value.magnitude);
}

typedef struct TensorPrinter {
  FILE *stream;
  const SnugContents *contents;
  const SnugTensor *tensor;
  SnugPrintStyle style;
  SnugIoError *error;
  const void *piece; // The elements from `first` up to `end`.
  int64_t first;
  int64_t end;
} TensorPrinter;

static bool fetch_from(TensorPrinter *printer, int64_t offset) {
  const SnugTensor *tensor = printer->tensor;
  int64_t width = snug_element_bytes(tensor->element);
  int64_t left = snug_shape_count(&tensor->shape) - offset;
  int64_t count = left < SNUG_PIECE_BYTES / width ? left : SNUG_PIECE_BYTES / width;
  printer->first = offset;
  printer->end = offset + count;
  printer->piece = printer->contents->fetch(printer->contents->owner, tensor, offset * width,
                                            count * width, printer->error);
  return printer->piece != NULL;
}

static bool print_element(TensorPrinter *printer, int64_t offset) {
  if (printer->contents->fetch != NULL && offset >= printer->end && !fetch_from(printer, offset)) {
    return false;
  }
  SnugElement element = printer->tensor->element;
  int64_t place = offset - printer->first;
  bool quoted = printer->style == SNUG_PRINT_JSON && snug_element_is_float(element) &&
                !isfinite(snug_load_float(element, printer->piece, place));
  fprintf(printer->stream, quoted ? "\"%s\"" : "%s",
          snug_element_text(element, printer->piece, place).text);
  return true;
}

// `row` counts the sub-tensors that begin at this axis.
static bool print_axis(TensorPrinter *printer, int axis, int64_t row) {
  if (axis == printer->tensor->shape.rank) {
    return print_element(printer, row);
  }
  FILE *stream = printer->stream;
  int64_t length = printer->tensor->shape.axes[axis];
  fputc('[', stream);
  for (int64_t i = 0; i < length && ferror(stream) == 0; i++) {
    fputs(i > 0 ? ", " : "", stream);
    if (printer->style == SNUG_PRINT_BRIEF && i == EDGE_ITEMS && length - EDGE_ITEMS > i) {
      fputs("..., ", stream);
      i = length - EDGE_ITEMS;
    }
    if (!print_axis(printer, axis + 1, row * length + i)) {
      return false;
    }
  }
  fputc(']', stream);
  return true;
}

bool snug_print_stored(FILE *stream, const SnugContents *contents, const SnugTensor *tensor,
                       SnugPrintStyle style, SnugIoError *error) {
  // An empty tensor prints a pair of brackets for each of its rows, which may be many.
  SnugShape printed = tensor->shape;
  printed.rank = 0;
  while (printed.rank < tensor->shape.rank && printed.axes[printed.rank] > 0) {
    printed.rank++;
  }
  if (style == SNUG_PRINT_BRIEF && snug_shape_count(&printed) <= LARGEST_IN_FULL) {
    style = SNUG_PRINT_FULL;
  }
  TensorPrinter printer = {stream, contents, tensor, style, error, .piece = tensor->data};
  return print_axis(&printer, 0, 0);
}

void snug_print_values(FILE *stream, const SnugTensor *tensor, SnugPrintStyle style) {
  snug_print_stored(stream, &(SnugContents){.tensors = tensor, .tensor_count = 1}, tensor, style,
                    NULL);
}

SnugShortText snug_bytes_text(int64_t bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024; unit++) {
    amount /= 1024;
  }
  return snug_short_text("%.*f %s", unit > 0, amount, units[unit]);
}
