// Source files and places in them.
#ifndef SUPPORT_SOURCE_H
#define SUPPORT_SOURCE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Source {
  const char *path;
  const char *text; // Ends with a zero byte; holds no byte-order mark.
  size_t length;
  bool is_library; // Part of the standard library, which users do not read.
} Source;

typedef struct Location {
  const Source *source;
  int line;                      // From 1.
  int column;                    // From 1, in bytes.
  const struct Location *caller; // The call that was being inlined, or null.
} Location;

// The innermost place that the user wrote, or the outermost one if all are in the library.
const Location *location_for_user(const Location *location);

// The text of the location's line, without its line ending.
const char *location_line(const Location *location, int *length);

#endif
