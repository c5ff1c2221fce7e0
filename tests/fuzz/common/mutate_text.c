// Mutates text piece by piece. It knows no grammar, only brackets, commas and lines.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/common/mutate.h"

typedef enum Kind { WORD, NUMBER, SIGN, BRACKET, ITEM, LINE, KIND_COUNT } Kind;

enum { KEPT_PIECES = 512, LONGEST_PIECE = 160, TRIES = 200 };

typedef struct Piece {
  size_t start;
  size_t length;
} Piece;

static const char *const edges[] = {
    "0",
    "0",
    "1",
    "1",
    "2",
    "3",
    "-1",
    "-1",
    "-2",
    "5",
    "16",
    "17",
    "65",
    "256",
    "4097",
    "65536",
    "2147483647",
    "2147483648",
    "-2147483649",
    "4294967296",
    "0.5",
    "-0.0",
    "1e38",
    "1e308",
    "1099511627776",
    "1152921504606846976",
    "4611686018427387904",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    NULL,
};

static bool is_among(uint8_t byte, const char *set) {
  return byte != 0 && strchr(set, byte);
}

static bool is_in_word(uint8_t byte) {
  return isalnum(byte) || byte == '_';
}

// Up to the first of `ends` outside any bracket, or to the bracket that closes around `at`.
static size_t end_of_run(const uint8_t *text, size_t size, size_t at, const char *ends) {
  for (int depth = 0; at < size; at++) {
    if (depth == 0 && (is_among(text[at], ends) || is_among(text[at], ")]}"))) {
      break;
    }
    depth += is_among(text[at], "([{") - is_among(text[at], ")]}");
  }
  return at;
}

// The length of the piece of that kind that starts at `at`, or 0 if none does.
static size_t length_at(const uint8_t *text, size_t size, size_t at, Kind kind) {
  uint8_t before = at > 0 ? text[at - 1] : '\n';
  size_t end = at;
  if ((kind == WORD || kind == NUMBER) && !is_in_word(before) &&
      (kind == NUMBER) == (isdigit(text[at]) != 0)) {
    while (end < size && is_in_word(text[end])) {
      end++;
    }
  } else if (kind == SIGN) {
    while (end < size && is_among(text[end], "+-*/%@<>=!&|^~")) {
      end++;
    }
  } else if (kind == BRACKET && is_among(text[at], "([{")) {
    end = end_of_run(text, size, at + 1, "");
    end += end < size;
  } else if (kind == ITEM && is_among(before, "([{,:=")) {
    end = end_of_run(text, size, at, ",\n");
  } else if (kind == LINE && before == '\n') {
    end = end_of_run(text, size, at, "\n");
  }
  return end - at;
}

static Piece find_piece(const uint8_t *text, size_t size, Kind kind, uint64_t *random) {
  Piece piece = {0};
  for (int i = 0; i < TRIES && size > 0 && piece.length == 0; i++) {
    piece.start = fuzz_random(random, size);
    piece.length = length_at(text, size, piece.start, kind);
  }
  return piece;
}

static const char *choose(const char *const *texts, uint64_t *random) {
  size_t count = 1;
  while (texts[count]) {
    count++;
  }
  return texts[fuzz_random(random, count)];
}

// Keeps the piece, and gives one of its kind that was kept before.
static const char *exchange(const uint8_t *text, Piece piece, Kind kind, uint64_t *random) {
  static char kept[KIND_COUNT][KEPT_PIECES][LONGEST_PIECE + 1];
  static size_t counts[KIND_COUNT];
  if (piece.length <= LONGEST_PIECE) {
    char *slot = kept[kind][counts[kind]++ % KEPT_PIECES];
    memcpy(slot, text + piece.start, piece.length);
    slot[piece.length] = '\0';
  }
  size_t count = counts[kind] < KEPT_PIECES ? counts[kind] : KEPT_PIECES;
  return count > 0 ? kept[kind][fuzz_random(random, count)] : "";
}

static size_t replace(uint8_t *text, size_t size, size_t room, Piece old, const void *bytes,
                      size_t length) {
  char copy[4096];
  if (length > sizeof copy || size - old.length + length > room) {
    return size;
  }
  memcpy(copy, bytes, length);
  size_t end = old.start + old.length;
  memmove(text + old.start + length, text + end, size - end);
  memcpy(text + old.start, copy, length);
  return size - old.length + length;
}

// Drops an item or a line with the comma or newline after it, or puts another before it.
static size_t drop_or_add(uint8_t *text, size_t size, size_t room, Piece piece, Kind kind,
                          uint64_t *random) {
  const char *separator = kind == LINE ? "\n" : ",";
  const char *kept = exchange(text, piece, kind, random);
  size_t end = piece.start + piece.length;
  size_t way = fuzz_random(random, 3);
  if (way == 0) {
    piece.length += end < size && is_among(text[end], separator);
    return replace(text, size, room, piece, "", 0);
  }
  Piece gap = {piece.start, 0};
  size_t longer = replace(text, size, room, gap, separator, 1);
  if (longer == size) {
    return size;
  }
  return way == 1 ? replace(text, longer, room, gap, text + piece.start + 1, piece.length)
                  : replace(text, longer, room, gap, kept, strlen(kept));
}

size_t mutate_text(uint8_t *data, size_t size, size_t room, unsigned seed,
                   const char *const *specials) {
  uint64_t random = seed;
  Kind kind = (Kind)fuzz_random(&random, KIND_COUNT);
  Piece piece = find_piece(data, size, kind, &random);
  size_t way = fuzz_random(&random, 10);
  if (piece.length == 0 || way == 0) {
    return LLVMFuzzerMutate(data, size, room);
  }
  if (way <= 3 && (kind == ITEM || kind == LINE)) {
    return drop_or_add(data, size, room, piece, kind, &random);
  }
  if (way >= 8) {
    Piece other = find_piece(data, size, kind, &random);
    return replace(data, size, room, piece, data + other.start, other.length);
  }
  const char *text = exchange(data, piece, kind, &random);
  if (kind == NUMBER || (kind == ITEM && way != 4)) {
    text = choose(way >= 6 ? specials : edges, &random);
  }
  return replace(data, size, room, piece, text, strlen(text));
}

size_t mutate_header(uint8_t *data, size_t size, size_t room, unsigned seed, size_t offset,
                     size_t width) {
  static const char *const specials[] = {
      "[]",      "{}",     "()",          "null",     "True",        "False",  "\"\"",
      "'>f8'",   "'<f2'",  "'|b1'",       "'>i2'",    "'<u8'",       "'<U3'",  "'|O'",
      "(0,)",    "[0, 0]", "\"BF16\"",    "\"BOOL\"", "\"F64\"",     "\"U8\"", "nan",
      "\"I64\"", "\"0\"",  "\"\\u0000\"", "\"-1\"",   "\"F8_E4M3\"", NULL,
  };
  size_t start = offset + width;
  uint64_t length = 0;
  if (size >= start) {
    memcpy(&length, data + offset, width);
  }
  if (length == 0 || length > size - start || size > room || seed % 4 == 0) {
    return LLVMFuzzerMutate(data, size, room);
  }
  size_t rest = size - start - length;
  memmove(data + room - rest, data + size - rest, rest);
  length = mutate_text(data + start, length, room - start - rest, seed / 4, specials);
  memmove(data + start + length, data + room - rest, rest);
  memcpy(data + offset, &length, width);
  return start + length + rest;
}
