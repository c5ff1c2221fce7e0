// Strings that grow in the arena.
#ifndef SUPPORT_TEXT_H
#define SUPPORT_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "support/context.h"

typedef struct Text {
  Context *context;
  char *bytes;
  size_t length;
  size_t capacity;
} Text;

Text text_new(Context *context);
void text_append(Text *text, const char *string);
void text_append_bytes(Text *text, const void *bytes, size_t length);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_format_list(Text *text, const char *format, va_list arguments);

// An unbuffered stream that appends to the text, for the caller to close.
FILE *text_stream(Text *text);

// The text so far, ended by a zero byte. Appending more may change it.
char *text_string(Text *text);

char *string_format(Context *context, const char *format, ...) PRINTF_LIKE(2);

bool string_is_among(const char *string, const char *const *list, int count);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

// NAME=VALUE, in quotes if a shell needs them.
const char *shell_assignment(Context *context, const char *name, const char *value);

// A size for people, such as "127.1 MiB".
char *string_of_bytes(Context *context, int64_t bytes);

// Such as "models/a.snug:12", for the place that the user wrote; empty if there is none. The brief
// form leaves out the folders. Either is one line, whatever the file is called.
const char *location_text(Context *context, const Location *location);
const char *location_brief(Context *context, const Location *location);

#endif
