// Writes JSON's punctuation, numbers and escaped strings. Jansson decides what is valid UTF-8.
#include "io/json.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

// The length of the character that the text begins with, or 0 if it is not valid UTF-8.
static size_t character_length(const char *text) {
  uint8_t lead = (uint8_t)*text;
  if (lead < 0x80) {
    return 1;
  }
  json_t *character = json_stringn(text, strnlen(text, 2U + (lead >= 0xE0) + (lead >= 0xF0)));
  size_t length = json_string_length(character);
  json_decref(character);
  return length;
}

bool snug_is_utf8(const char *text) {
  for (size_t length = 1; *text != '\0' && length > 0; text += length) {
    length = character_length(text);
  }
  return *text == '\0';
}

void snug_json_escape(const SnugJson *json, const char *text, size_t count) {
  for (const char *end = text + count; text < end;) {
    unsigned byte = (uint8_t)*text;
    size_t length = character_length(text);
    if (length == 0 && json->is_lossy) {
      fputc('?', json->stream);
    } else if (length == 0 || byte < ' ') {
      fprintf(json->stream, "\\u%04x", length == 0 ? 0xDC00 + byte : byte);
    } else if (byte == '"' || byte == '\\') {
      fprintf(json->stream, "\\%c", *text);
    } else {
      fwrite(text, 1, length, json->stream);
    }
    text += length > 0 ? length : 1;
  }
}

static void write_quoted(const SnugJson *json, const char *text, size_t count) {
  fputc('"', json->stream);
  snug_json_escape(json, text, count);
  fputc('"', json->stream);
}

static void start_line(const SnugJson *json) {
  fprintf(json->stream, "\n%*s", 2 * __builtin_popcountll(json->multiline), "");
}

FILE *snug_json_value(SnugJson *json, const char *key) {
  bool is_multiline = json->multiline & 1;
  if (json->needs_comma) {
    fputs(is_multiline || json->is_compact ? "," : ", ", json->stream);
  }
  if (is_multiline) {
    start_line(json);
  }
  if (key != NULL) {
    write_quoted(json, key, strlen(key));
    fputs(json->is_compact ? ":" : ": ", json->stream);
  }
  json->needs_comma = true;
  return json->stream;
}

void snug_json_open(SnugJson *json, const char *key, const char *bracket) {
  fputc(bracket[0], snug_json_value(json, key));
  json->multiline = json->multiline << 1 | (bracket[1] == '\n');
  json->needs_comma = false;
}

void snug_json_close(SnugJson *json, const char *bracket) {
  bool has_lines = (json->multiline & 1) && json->needs_comma;
  json->multiline >>= 1;
  if (has_lines) {
    start_line(json);
  }
  fputs(bracket, json->stream);
  json->needs_comma = true;
}

void snug_json_bytes(SnugJson *json, const char *key, const char *text, size_t length) {
  snug_json_value(json, key);
  write_quoted(json, text, length);
}

void snug_json_string(SnugJson *json, const char *key, const char *text) {
  if (text != NULL) {
    snug_json_bytes(json, key, text, strlen(text));
  } else {
    fputs("null", snug_json_value(json, key));
  }
}

void snug_json_integer(SnugJson *json, const char *key, int64_t number) {
  fprintf(snug_json_value(json, key), "%" PRId64, number);
}

void snug_json_real(SnugJson *json, const char *key, double number) {
  fprintf(snug_json_value(json, key), isfinite(number) ? "%.6g" : "null", number);
}

void snug_json_bool(SnugJson *json, const char *key, bool truth) {
  fputs(truth ? "true" : "false", snug_json_value(json, key));
}
