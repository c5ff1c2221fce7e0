// A string builder whose buffer doubles.
#include "support/text.h"

#include <stdio.h>
#include <string.h>

Text text_new(Context *context) {
  return (Text){.context = context};
}

// Makes room for `extra` bytes and the final zero.
static void reserve(Text *text, size_t extra) {
  size_t needed = text->length + extra + 1;
  if (needed <= text->capacity) {
    return;
  }
  text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
  char *bytes = NEW_ARRAY(text->context, char, text->capacity);
  text->bytes = text->length ? memcpy(bytes, text->bytes, text->length) : bytes;
}

void text_append_bytes(Text *text, const void *bytes, size_t length) {
  if (length > 0) {
    reserve(text, length);
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
  }
}

void text_append(Text *text, const char *string) {
  text_append_bytes(text, string, strlen(string));
}

void text_format_list(Text *text, const char *format, va_list arguments) {
  char brief[256];
  va_list again;
  va_copy(again, arguments);
  size_t length = (size_t)vsnprintf(brief, sizeof brief, format, arguments);
  if (length < sizeof brief) {
    text_append_bytes(text, brief, length);
  } else {
    reserve(text, length);
    text->length += (size_t)vsnprintf(text->bytes + text->length, length + 1, format, again);
  }
  va_end(again);
}

void text_format(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_format_list(text, format, arguments);
  va_end(arguments);
}

static ssize_t append_written(void *text, const char *bytes, size_t length) {
  text_append_bytes(text, bytes, length);
  return (ssize_t)length;
}

FILE *text_stream(Text *text) {
  FILE *stream = fopencookie(text, "w", (cookie_io_functions_t){.write = append_written});
  if (!stream) {
    fail_out_of_memory(text->context);
  }
  setvbuf(stream, NULL, _IONBF, 0);
  return stream;
}

char *text_string(Text *text) {
  reserve(text, 0);
  text->bytes[text->length] = '\0';
  return text->bytes;
}

char *string_format(Context *context, const char *format, ...) {
  Text text = text_new(context);
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&text, format, arguments);
  va_end(arguments);
  return text_string(&text);
}

bool string_is_among(const char *string, const char *const *list, int count) {
  for (int i = 0; i < count; i++) {
    if (strcmp(string, list[i]) == 0) {
      return true;
    }
  }
  return false;
}

char *string_of_bytes(Context *context, int64_t bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024; unit++) {
    amount /= 1024;
  }
  return string_format(context, "%.*f %s", unit > 0, amount, units[unit]);
}

const char *location_text(Context *context, const Location *location) {
  const Location *own = location_for_user(location);
  if (!own) {
    return "";
  }
  char *place = string_format(context, "%s:%d", own->source->path, own->line);
  for (char *at = place; *at; at++) {
    if ((unsigned char)*at < ' ') {
      *at = '?';
    }
  }
  return place;
}

const char *location_brief(Context *context, const Location *location) {
  const char *place = location_text(context, location);
  const char *slash = strrchr(place, '/');
  return slash ? slash + 1 : place;
}

const char *shell_assignment(Context *context, const char *name, const char *value) {
  const char *text = string_format(context, "%s=%s", name, value);
  return strpbrk(text, " !#$&()*;<>?[]\\`{|}~\"") ? string_format(context, "'%s'", text) : text;
}

bool string_starts_with(const char *string, const char *prefix) {
  return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix) {
  size_t length = strlen(string);
  return length >= strlen(suffix) && strcmp(string + length - strlen(suffix), suffix) == 0;
}
