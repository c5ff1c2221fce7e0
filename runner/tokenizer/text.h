// Steps through UTF-8. Only the two functions that check it take text that may be invalid.
#ifndef SNUG_RUNNER_TOKENIZER_TEXT_H
#define SNUG_RUNNER_TOKENIZER_TEXT_H

#include <string.h>

#include "runner/tokenizer/tokenizer.h"

#define SNUG_LITERAL(literal) ((SnugString){literal, sizeof(literal) - 1})

static inline SnugString snug_slice(SnugString text, size_t start, size_t end) {
  return (SnugString){text.bytes + start, end - start};
}

static inline bool snug_has_prefix(SnugString text, SnugString prefix) {
  return text.length >= prefix.length && memcmp(text.bytes, prefix.bytes, prefix.length) == 0;
}

static inline size_t snug_character_bytes(char lead) {
  uint8_t byte = (uint8_t)lead;
  return 1U + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
}

// The start of the character that has this byte.
static inline const char *snug_character_start(const char *byte) {
  while ((*byte & 0xC0) == 0x80) {
    byte--;
  }
  return byte;
}

static inline int32_t snug_character(const char *bytes) {
  if ((uint8_t)*bytes < 0x80) {
    return *bytes;
  }
  size_t length = snug_character_bytes(*bytes);
  int32_t character = *bytes & (0x7F >> length);
  for (size_t i = 1; i < length; i++) {
    character = character << 6 | (bytes[i] & 0x3F);
  }
  return character;
}

// Byte-level vocabularies spell each byte as a visible character: itself, or else one from U+0100.
static inline int32_t snug_byte_spelling(uint8_t byte) {
  if (byte <= ' ') {
    return 0x100 + byte;
  }
  if (byte >= 0x7F && byte <= 0xA0) {
    return 0x121 + byte - 0x7F;
  }
  return byte == 0xAD ? 0x143 : byte;
}

// The byte that a character spells, or -1.
int snug_spelled_byte(int32_t character);

bool snug_is_white_space(int32_t character);
bool snug_is_mark(int32_t character);

// Where the white space that starts at `at` ends, and where that which ends there starts.
size_t snug_skip_white_space(SnugString text, size_t at);
size_t snug_skip_white_space_backward(SnugString text, size_t at, size_t least);

// How many bytes at the start are whole, valid characters.
size_t snug_valid_bytes(SnugString text);

// How many bytes at the start could belong to one valid character. The text is not empty.
size_t snug_plausible_bytes(SnugString text);

#endif
