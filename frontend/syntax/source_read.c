// Reads a source file, and refuses one that is not text before the lexer gives a confusing error.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "frontend/syntax/parse.h"
#include "io/formats.h"
#include "support/text.h"

// Returns 0 or the system's error number. Stops soon after the limit, so an endless file ends.
static int read_all(const char *path, Text *text) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    return errno;
  }
  char buffer[1 << 14];
  size_t count = sizeof buffer;
  while (count == sizeof buffer && text->length <= MAX_SOURCE_BYTES) {
    count = fread(buffer, 1, sizeof buffer, file);
    text_append_bytes(text, buffer, count);
  }
  int error = ferror(file) ? errno : 0;
  fclose(file);
  return error;
}

static bool starts_with(const Text *text, const char *mark) {
  return text->length >= strlen(mark) && memcmp(text->bytes, mark, strlen(mark)) == 0;
}

const Source *source_read(Context *context, const char *path, const Location *wanted_at) {
  Text text = text_new(context);
  int error = read_all(path, &text);
  if (error) {
    fail_at(context, wanted_at, "cannot read %s: %s", path, strerror(error));
  }
  const char *bytes = text_string(&text);
  if (starts_with(&text, "\xFF\xFE") || starts_with(&text, "\xFE\xFF")) {
    fail_at(context, wanted_at, "%s is UTF-16 text; save it as UTF-8", path);
  }
  if (strlen(bytes) < text.length && starts_with(&text, SNUG_GGUF_MAGIC)) {
    fail_at(context, wanted_at,
            "%s is a GGUF file, which is given with --weights to a model written in Snug", path);
  }
  if (strlen(bytes) < text.length) {
    fail_at(context, wanted_at, "%s is not UTF-8 text: it has a zero byte at offset %zu", path,
            strlen(bytes));
  }
  if (text.length > MAX_SOURCE_BYTES) {
    fail_at(context, wanted_at, "%s is larger than %s, the limit for a source file", path,
            string_of_bytes(context, MAX_SOURCE_BYTES));
  }
  size_t mark = starts_with(&text, "\xEF\xBB\xBF") ? 3 : 0;
  Source *source = NEW(context, Source);
  source->path = string_format(context, "%s", path);
  source->text = bytes + mark;
  source->length = text.length - mark;
  return source;
}
