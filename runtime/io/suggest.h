// Help for a name that was not found.
#ifndef SNUG_IO_SUGGEST_H
#define SNUG_IO_SUGGEST_H

#include <stddef.h>

#include "runtime/io/error.h"

// An array of records, each of which begins with its name as a `const char *`.
typedef struct SnugNames {
  const void *records;
  size_t stride;
  int64_t count;
} SnugNames;

#define SNUG_NAMES(records, count) ((SnugNames){(records), sizeof *(records), (count)})

// Adds the nearest name to the message or, if none is near, the first several, which it calls by
// `plural`. Returns false.
bool snug_io_suggest(SnugIoError *error, const char *word, SnugNames names, const char *plural);

// Adds only the list.
bool snug_io_list(SnugIoError *error, SnugNames names, const char *plural);

#endif
