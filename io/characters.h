// Reads a UTF-8 text one character at a time, from a file or a pipe. A byte-order mark before a
// line is skipped, and CR LF or a lone CR reads as LF. What is not UTF-8 is an error with its
// place.
#ifndef SNUG_IO_CHARACTERS_H
#define SNUG_IO_CHARACTERS_H

#include <stdio.h>

#include "io/error.h"

// Start with `path` and `file` set, and with `line` 1.
typedef struct SnugCharacters {
  const char *path;
  FILE *file;
  char current[5]; // With a zero byte after it. Empty before the first and at the end.
  int64_t line;    // Of the current character, from 1.
  int64_t column;
  // Set this where a stray CR must not shift the lines that follow. A lone CR then ends lines only
  // in a file without LF, and is elsewhere a character.
  bool keeps_line_numbers;
  bool has_ended_with_feed;
  bool has_ended_with_return;
} SnugCharacters;

// Moves to the next character. The end is no failure.
bool snug_characters_next(SnugCharacters *characters, SnugIoError *error);

#endif
