// Suggests the name that was meant when one is not found.
#ifndef SNUG_IO_SUGGEST_H
#define SNUG_IO_SUGGEST_H

#include <stddef.h>

#include "io/error.h"

// The search for the name that a misspelt one was meant to be. Start with only `wanted` set.
typedef struct SnugSuggestion {
  const char *wanted;
  const char *best; // Null until a candidate comes close.
  size_t distance;
} SnugSuggestion;

// Of equally good candidates the first wins. One that begins with `_` is private, and is only
// suggested for a word that does too.
void snug_suggestion_consider(SnugSuggestion *suggestion, const char *candidate);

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
