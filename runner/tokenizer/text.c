// Checks UTF-8, and knows the classes of characters that several steps need.
#include "runner/tokenizer/text.h"

#include <utf8proc.h>

int snug_spelled_byte(int32_t character) {
  int32_t byte = character < 0x100   ? character
                 : character < 0x121 ? character - 0x100
                 : character < 0x143 ? character - 0x121 + 0x7F
                                     : 0xAD;
  return snug_byte_spelling((uint8_t)byte) == character ? byte : -1;
}

bool snug_is_white_space(int32_t character) {
  if (character < 0xA0) {
    return character == ' ' || (character >= '\t' && character <= '\r') || character == 0x85;
  }
  utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool snug_is_mark(int32_t character) {
  utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

size_t snug_skip_white_space(SnugString text, size_t at) {
  while (at < text.length && snug_is_white_space(snug_character(text.bytes + at))) {
    at += snug_character_bytes(text.bytes[at]);
  }
  return at;
}

size_t snug_skip_white_space_backward(SnugString text, size_t at, size_t least) {
  while (at > least) {
    const char *previous = snug_character_start(text.bytes + at - 1);
    if (!snug_is_white_space(snug_character(previous))) {
      break;
    }
    at = (size_t)(previous - text.bytes);
  }
  return at;
}

// The range of the second byte rules out long forms, surrogates, and what lies past U+10FFFF.
size_t snug_plausible_bytes(SnugString text) {
  const uint8_t *bytes = (const uint8_t *)text.bytes;
  if (bytes[0] < 0xC2 || bytes[0] > 0xF4) {
    return bytes[0] < 0x80;
  }
  uint8_t least = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
  uint8_t most = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
  size_t wanted = snug_character_bytes(text.bytes[0]);
  size_t count = 1;
  while (count < wanted && count < text.length && bytes[count] >= least && bytes[count] <= most) {
    least = 0x80;
    most = 0xBF;
    count++;
  }
  return count;
}

size_t snug_valid_bytes(SnugString text) {
  size_t at = 0;
  while (at < text.length) {
    if ((uint8_t)text.bytes[at] < 0x80) {
      at++;
      continue;
    }
    size_t length = snug_character_bytes(text.bytes[at]);
    if (snug_plausible_bytes(snug_slice(text, at, text.length)) != length) {
      break;
    }
    at += length;
  }
  return at;
}
