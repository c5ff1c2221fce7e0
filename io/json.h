// Writes JSON to a stream as it is made, since outputs and profiles can be far larger than the
// memory that a tree of them may take. All of Snug's JSON is written here; Jansson only reads it.
//
// Each function writes one member of the open object or, if `key` is null, one item of the open
// array or the whole document. The writer adds the commas and the indentation.
#ifndef SNUG_IO_JSON_H
#define SNUG_IO_JSON_H

#include <stdio.h>

#include "io/error.h"

// Start with `stream` set, and perhaps `is_lossy` or `is_compact`.
typedef struct SnugJson {
  FILE *stream;
  // A byte that is not UTF-8 is written as the lone surrogate that Python's "surrogateescape" gives
  // it, so that distinct names stay distinct. With this set it becomes `?`, which any reader takes.
  bool is_lossy;
  bool is_compact; // No space follows a comma or a colon.
  bool needs_comma;
  uint64_t multiline; // A stack of bits, one for each open bracket; the lowest is the innermost.
} SnugJson;

// The bracket is "{" or "[". If a newline follows it, each item inside gets a line of its own.
void snug_json_open(SnugJson *json, const char *key, const char *bracket);

// The bracket is "}" or "]". A newline may follow it, to end the document.
void snug_json_close(SnugJson *json, const char *bracket);

// The text ends with a whole character, and may hold zero bytes.
void snug_json_bytes(SnugJson *json, const char *key, const char *text, size_t length);

// Writes such a text as it would stand between the quotes, for a string that is made in parts.
void snug_json_escape(const SnugJson *json, const char *text, size_t count);

// A null text gives JSON's null.
void snug_json_string(SnugJson *json, const char *key, const char *text);
void snug_json_integer(SnugJson *json, const char *key, int64_t number);
void snug_json_real(SnugJson *json, const char *key, double number); // To 6 significant digits.
void snug_json_bool(SnugJson *json, const char *key, bool truth);

// Writes all that comes before a value, and returns the stream for the caller to print the value.
FILE *snug_json_value(SnugJson *json, const char *key);

bool snug_is_utf8(const char *text);

#endif
