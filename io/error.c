// Builds error messages. Names come from files and models, so control characters are masked.
#include "io/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_list(SnugIoError *error, const char *format, va_list arguments) {
  size_t length = strlen(error->message);
  vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
  for (char *at = error->message + length; *at != '\0'; at++) {
    if ((unsigned char)*at < ' ') {
      *at = '?';
    }
  }
}

static void begin(SnugIoError *error, SnugStatus status) {
  error->status = status;
  error->message[0] = '\0';
}

bool snug_io_fail(SnugIoError *error, const char *format, ...) {
  begin(error, SNUG_BAD_DATA);
  va_list arguments;
  va_start(arguments, format);
  append_list(error, format, arguments);
  va_end(arguments);
  return false;
}

bool snug_io_misuse(SnugIoError *error, const char *format, ...) {
  begin(error, SNUG_BAD_USAGE);
  va_list arguments;
  va_start(arguments, format);
  append_list(error, format, arguments);
  va_end(arguments);
  return false;
}

bool snug_io_no_memory(SnugIoError *error) {
  begin(error, SNUG_NO_MEMORY);
  return snug_io_append(error, "out of memory");
}

bool snug_io_locate(SnugIoError *error, const char *format, ...) {
  SnugIoError cause = *error;
  begin(error, cause.status);
  va_list arguments;
  va_start(arguments, format);
  append_list(error, format, arguments);
  va_end(arguments);
  // However long the place is, the cause must still have room.
  error->message[SNUG_IO_ERROR_BYTES / 2] = '\0';
  return snug_io_append(error, ": %s", cause.message);
}

bool snug_io_append(SnugIoError *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  append_list(error, format, arguments);
  va_end(arguments);
  return false;
}
