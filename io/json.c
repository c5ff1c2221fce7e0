// Validates UTF-8 and escapes strings for JSON.
#include "io/json.h"

#include <stdint.h>

int snug_utf8_length(const char *text) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  uint8_t lead = (uint8_t)text[0];
  if (lead < 0x80) {
    return 1;
  }
  if (lead < 0xC0 || lead >= 0xF8) {
    return 0;
  }
  int bytes = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  uint32_t code = lead & (0x7FU >> bytes);
  for (int i = 1; i < bytes; i++) {
    if (((uint8_t)text[i] & 0xC0) != 0x80) {
      return 0;
    }
    code = code << 6 | ((uint8_t)text[i] & 0x3F);
  }
  bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= smallest[bytes] && code <= 0x10FFFF && !surrogate ? bytes : 0;
}

bool snug_is_utf8(const char *text) {
  while (*text != '\0') {
    int bytes = snug_utf8_length(text);
    if (bytes == 0) {
      return false;
    }
    text += bytes;
  }
  return true;
}

void snug_print_json_string(FILE *stream, const char *text) {
  fputc('"', stream);
  while (*text != '\0') {
    unsigned byte = (uint8_t)*text;
    int bytes = snug_utf8_length(text);
    if (bytes == 0 || byte < ' ') {
      fprintf(stream, "\\u%04x", bytes == 0 ? 0xDC00 + byte : byte);
    } else if (byte == '"' || byte == '\\') {
      fprintf(stream, "\\%c", *text);
    } else {
      fwrite(text, 1, (size_t)bytes, stream);
    }
    text += bytes > 0 ? bytes : 1;
  }
  fputc('"', stream);
}
