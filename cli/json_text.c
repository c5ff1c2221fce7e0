// Jansson refuses a string that is not UTF-8, which would leave its key out without a word.
#include "cli/json_text.h"

#include <stdlib.h>
#include <string.h>

#include "io/json.h"

json_t *json_text(const char *text) {
  if (!text || snug_is_utf8(text)) {
    return text ? json_string_nocheck(text) : json_null();
  }
  char *mended = strdup(text);
  for (char *at = mended; at && *at;) {
    int length = snug_utf8_length(at);
    if (length == 0) {
      *at++ = '?';
    }
    at += length;
  }
  json_t *string = json_string(mended);
  free(mended);
  return string;
}
