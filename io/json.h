// Strings for JSON that is printed as it is made. Outputs and profiles can be far larger than the
// memory that a tree of them may take.
#ifndef SNUG_IO_JSON_H
#define SNUG_IO_JSON_H

#include <stdbool.h>
#include <stdio.h>

// The length of the character that the text begins with, or 0 if it is not valid UTF-8.
int snug_utf8_length(const char *text);

bool snug_is_utf8(const char *text);

// Prints the text in quotes. A byte that is not part of valid UTF-8 becomes the lone surrogate that
// Python's "surrogateescape" gives it, so that distinct names stay distinct.
void snug_print_json_string(FILE *stream, const char *text);

#endif
