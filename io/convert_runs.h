// The fast way of `snug_convert`, for values that need no special care.
#ifndef SNUG_IO_CONVERT_RUNS_H
#define SNUG_IO_CONVERT_RUNS_H

#include "runtime/core/element.h"

enum { SNUG_RUN = 64 };

// Converts so many elements, or gives false and leaves the destination undefined: for a NaN, an
// integer beyond 32 bits or beyond the new type, or where it might round twice.
bool snug_convert_run(SnugElement from, const void *source, SnugElement to, void *destination);

#endif
