// How io reports a failure: a function returns false or null and fills in this record.
#ifndef SNUG_IO_ERROR_H
#define SNUG_IO_ERROR_H

#include <stdbool.h>

#include "runtime/core/snug.h"

#define SNUG_PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { SNUG_IO_ERROR_BYTES = 2048 };

typedef struct SnugIoError {
  SnugStatus status;                 // SNUG_BAD_DATA, SNUG_BAD_USAGE or SNUG_NO_MEMORY.
  char message[SNUG_IO_ERROR_BYTES]; // One line without a full stop. It names the file.
} SnugIoError;

// Each of these returns false, so that a caller can return its result.
bool snug_io_fail(SnugIoError *error, const char *format, ...) SNUG_PRINTF_LIKE(2);
bool snug_io_misuse(SnugIoError *error, const char *format, ...) SNUG_PRINTF_LIKE(2);
bool snug_io_no_memory(SnugIoError *error);

// Puts a place and a colon before the message.
bool snug_io_locate(SnugIoError *error, const char *format, ...) SNUG_PRINTF_LIKE(2);

// Adds to the end of the message.
bool snug_io_append(SnugIoError *error, const char *format, ...) SNUG_PRINTF_LIKE(2);

#endif
