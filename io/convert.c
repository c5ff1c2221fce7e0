// Conversions between element types. Each rounds at most once, and no integer passes through a
// float on its way to another integer.
#include "io/convert.h"

#include <string.h>

#include "io/convert_runs.h"
#include "runtime/core/half.h"

double snug_load_float(SnugElement element, const void *data, int64_t offset) {
  if (element == SNUG_F32) {
    return ((const float *)data)[offset];
  }
  if (element == SNUG_F64) {
    return ((const double *)data)[offset];
  }
  uint16_t bits = ((const uint16_t *)data)[offset];
  return element == SNUG_F16 ? snug_f16_to_f32(bits) : snug_bf16_to_f32(bits);
}

void snug_store_float(SnugElement element, void *data, int64_t offset, double value) {
  if (element == SNUG_F32) {
    ((float *)data)[offset] = (float)value;
  } else if (element == SNUG_F64) {
    ((double *)data)[offset] = value;
  } else if (element == SNUG_F16) {
    ((uint16_t *)data)[offset] = snug_f64_to_f16(value);
  } else {
    ((uint16_t *)data)[offset] = snug_f64_to_bf16(value);
  }
}

static uint64_t load_bits(int64_t bytes, const void *data, int64_t offset) {
  switch (bytes) {
  case 1:
    return ((const uint8_t *)data)[offset];
  case 2:
    return ((const uint16_t *)data)[offset];
  case 4:
    return ((const uint32_t *)data)[offset];
  default:
    return ((const uint64_t *)data)[offset];
  }
}

static void store_bits(int64_t bytes, void *data, int64_t offset, uint64_t bits) {
  switch (bytes) {
  case 1:
    ((uint8_t *)data)[offset] = (uint8_t)bits;
    break;
  case 2:
    ((uint16_t *)data)[offset] = (uint16_t)bits;
    break;
  case 4:
    ((uint32_t *)data)[offset] = (uint32_t)bits;
    break;
  default:
    ((uint64_t *)data)[offset] = bits;
  }
}

uint64_t snug_largest_integer(SnugElement element) {
  if (element == SNUG_BOOL) {
    return 1;
  }
  return UINT64_MAX >> (64 - 8 * snug_element_bytes(element) + snug_element_is_signed(element));
}

SnugInteger snug_load_integer(SnugElement element, const void *data, int64_t offset) {
  uint64_t bits = load_bits(snug_element_bytes(element), data, offset);
  if (element == SNUG_BOOL) {
    return (SnugInteger){false, bits != 0};
  }
  uint64_t largest = snug_largest_integer(element);
  if (bits > largest) {
    return (SnugInteger){true, (~bits & largest) + 1};
  }
  return (SnugInteger){false, bits};
}

// A double that rounds to any narrower float just as the integer itself would: the low bits that it
// has no room for leave a trace in the lowest bit that it keeps.
static double round_to_odd(uint64_t magnitude) {
  const uint64_t low_bits = 0x7FF;
  if (magnitude >> 53 != 0 && (magnitude & low_bits) != 0) {
    magnitude = (magnitude & ~low_bits) | (low_bits + 1);
  }
  return (double)magnitude;
}

bool snug_store_integer(SnugElement element, void *data, int64_t offset, SnugInteger value) {
  if (snug_element_is_float(element)) {
    double size = element == SNUG_F64 ? (double)value.magnitude : round_to_odd(value.magnitude);
    snug_store_float(element, data, offset, value.negative ? -size : size);
    return true;
  }
  uint64_t limit = snug_largest_integer(element);
  if (value.negative) {
    limit = snug_element_is_signed(element) ? limit + 1 : 0;
  }
  if (value.magnitude > limit) {
    return false;
  }
  uint64_t bits = value.negative ? 0 - value.magnitude : value.magnitude;
  store_bits(snug_element_bytes(element), data, offset, bits);
  return true;
}

static int64_t convert_each(SnugElement from, const void *source, SnugElement to, void *destination,
                            int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (snug_element_is_float(from)) {
      snug_store_float(to, destination, i, snug_load_float(from, source, i));
    } else if (!snug_store_integer(to, destination, i, snug_load_integer(from, source, i))) {
      return i;
    }
  }
  return count;
}

// Fewer elements than a run are filled up to one, unless they are very few.
static bool convert_as_run(SnugElement from, const void *source, SnugElement to, void *destination,
                           int64_t count) {
  enum { FEWEST = 8 };
  if (count == SNUG_RUN || count < FEWEST) {
    return count == SNUG_RUN && snug_convert_run(from, source, to, destination);
  }
  uint64_t padded[SNUG_RUN];
  uint64_t converted[SNUG_RUN];
  memset(padded, 0, (size_t)(SNUG_RUN * snug_element_bytes(from)));
  memcpy(padded, source, (size_t)(count * snug_element_bytes(from)));
  return snug_convert_run(from, padded, to, converted) &&
         memcpy(destination, converted, (size_t)(count * snug_element_bytes(to)));
}

int64_t snug_convert(SnugElement from, const void *source, SnugElement to, void *destination,
                     int64_t count) {
  if (from == to && from != SNUG_BOOL) {
    memcpy(destination, source, (size_t)(count * snug_element_bytes(to)));
    return count;
  }
  for (int64_t first = 0; first < count; first += SNUG_RUN) {
    const void *run = (const char *)source + first * snug_element_bytes(from);
    void *target = (char *)destination + first * snug_element_bytes(to);
    int64_t length = count - first < SNUG_RUN ? count - first : SNUG_RUN;
    int64_t done = convert_as_run(from, run, to, target, length)
                       ? length
                       : convert_each(from, run, to, target, length);
    if (done < length) {
      return first + done;
    }
  }
  return count;
}
