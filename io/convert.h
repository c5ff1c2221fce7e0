// Reads, writes and converts single elements of any type. Data is aligned to its element's size.
#ifndef SNUG_IO_CONVERT_H
#define SNUG_IO_CONVERT_H

#include "runtime/core/element.h"

// Holds every value of every integer type.
typedef struct SnugInteger {
  bool negative;
  uint64_t magnitude;
} SnugInteger;

// These two take only float types. Storing rounds to nearest.
double snug_load_float(SnugElement element, const void *data, int64_t offset);
void snug_store_float(SnugElement element, void *data, int64_t offset, double value);

// Takes integer types and `bool`, for which any byte but 0 is 1.
SnugInteger snug_load_integer(SnugElement element, const void *data, int64_t offset);

// Takes any type. Fails if that is an integer type or `bool` and cannot hold the value.
bool snug_store_integer(SnugElement element, void *data, int64_t offset, SnugInteger value);

// The largest value of an integer type or `bool`.
uint64_t snug_largest_integer(SnugElement element);

// Converts elements until one does not fit, and returns how many it converted. Floats convert only
// to floats.
int64_t snug_convert(SnugElement from, const void *source, SnugElement to, void *destination,
                     int64_t count);

#endif
