// The kinds of value that an option of table.h can have, and the type of the field that holds each.
// The field of an option that was not given is zero.
#ifndef SNUG_IO_OPTIONS_KINDS_H
#define SNUG_IO_OPTIONS_KINDS_H

#include <stdbool.h>
#include <stdint.h>

// It has the members of a Vector, so that the compiler can treat it as one.
typedef struct SnugWords {
  const char **items;
  int count;
  int capacity;
} SnugWords;

typedef enum SnugOptionKind {
  SNUG_OPTION_FLAG,
  SNUG_OPTION_TEXT,
  SNUG_OPTION_CHOICE, // One of the words in the form of its value, such as "cpu|cuda".
  SNUG_OPTION_ENUM,   // The same, held as the word's position.
  SNUG_OPTION_NUMBER, // A whole number from 0.
  SNUG_OPTION_COUNT,  // A whole number from 1.
  SNUG_OPTION_SECONDS,
  SNUG_OPTION_REAL,        // A finite number from 0.
  SNUG_OPTION_LIST,        // A text that may be repeated.
  SNUG_OPTION_ASSIGNMENTS, // A list whose items are NAME=VALUE.
} SnugOptionKind;

#define SNUG_FIELD_FLAG bool
#define SNUG_FIELD_TEXT const char *
#define SNUG_FIELD_CHOICE const char *
#define SNUG_FIELD_ENUM int
#define SNUG_FIELD_NUMBER uint64_t
#define SNUG_FIELD_COUNT uint64_t
#define SNUG_FIELD_SECONDS double
#define SNUG_FIELD_REAL double
#define SNUG_FIELD_LIST SnugWords
#define SNUG_FIELD_ASSIGNMENTS SnugWords

#endif
