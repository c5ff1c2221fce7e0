// Compresses a text into a form that browsers can undo by themselves.
#include "cli/report/page/packed.h"

#include <string.h>
#include <zlib.h>

enum { LONGEST_PLAIN = 64 << 10 };

static const char *base64(Context *context, const unsigned char *bytes, size_t count) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  char *text = NEW_ARRAY(context, char, (count + 2) / 3 * 4 + 1);
  char *next = text;
  for (size_t at = 0; at < count; at += 3) {
    uint32_t group = 0;
    for (size_t i = 0; i < 3; i++) {
      group = group << 8 | (at + i < count ? bytes[at + i] : 0);
    }
    for (size_t i = 0; i < 4; i++) {
      *next++ = (char)(at + i <= count ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
  }
  return text;
}

void write_packed_text(SnugJson *json, const char *key, Context *context, const char *text) {
  size_t length = text ? strlen(text) : 0;
  uLongf count = compressBound(length);
  unsigned char *bytes = NEW_ARRAY(context, unsigned char, count);
  if (length <= LONGEST_PLAIN || compress(bytes, &count, (const Bytef *)text, length) != Z_OK) {
    snug_json_string(json, key, text);
    return;
  }
  snug_json_open(json, key, "{");
  snug_json_string(json, "deflated", base64(context, bytes, count));
  snug_json_close(json, "}");
}
