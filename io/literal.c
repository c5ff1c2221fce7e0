// Parses tensor literals by recursive descent. The first list to close at each depth sets the
// length of that axis, and the first element sets the rank. Integers never pass through a float.
#include "io/literal.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/convert.h"

#define BLANKS " \t\r\n"

enum { UNKNOWN = -1 };

typedef struct LiteralParser {
  const char *text;
  const char *at;
  SnugElement element;
  void *destination;
  int64_t capacity; // In elements.
  int64_t count;
  SnugShape shape;
  SnugIoError *error;
} LiteralParser;

// A stretch of the text between brackets, commas and blanks.
typedef struct LiteralToken {
  const char *text;
  int length;
} LiteralToken;

static LiteralToken word_at(const char *text) {
  return (LiteralToken){text, (int)strcspn(text, "[]," BLANKS)};
}

static bool word_is(LiteralToken word, const char *text) {
  return strlen(text) == (size_t)word.length && memcmp(word.text, text, strlen(text)) == 0;
}

static bool read_boolean(LiteralToken word, SnugInteger *value) {
  *value = (SnugInteger){false, word_is(word, "true") || word_is(word, "True")};
  return value->magnitude == 1 || word_is(word, "false") || word_is(word, "False");
}

// Sets `errno` to ERANGE if the number is beyond a double's range, at either end.
static bool read_float(LiteralToken word, double *value) {
  char *end = NULL;
  errno = 0;
  *value = strtod(word.text, &end);
  return word.length > 0 && end == word.text + word.length;
}

// Sets `errno` to ERANGE if the number is beyond 64 bits.
static bool read_integer(LiteralToken word, SnugInteger *value) {
  const char *digits = word.text + (word.text[0] == '-' || word.text[0] == '+');
  char *end = NULL;
  errno = 0;
  *value = (SnugInteger){word.text[0] == '-', strtoull(digits, &end, 10)};
  return isdigit((unsigned char)*digits) && end == word.text + word.length;
}

bool snug_parse_unsigned(const char *text, uint64_t *number) {
  SnugInteger value = {0};
  bool ok = isdigit((unsigned char)*text) &&
            read_integer((LiteralToken){text, (int)strlen(text)}, &value) && errno == 0;
  *number = value.magnitude;
  return ok;
}

bool snug_is_literal(const char *text) {
  text += strspn(text, BLANKS);
  LiteralToken word = {text, (int)strlen(text)};
  SnugInteger boolean;
  double number = 0;
  return *text == '[' || read_boolean(word, &boolean) || read_float(word, &number);
}

static bool expected(const LiteralParser *parser, const char *what) {
  if (*parser->at == '\0') {
    return snug_io_fail(parser->error,
                        "expected %s, but the literal ends (put it in quotes if it "
                        "has spaces)",
                        what);
  }
  return snug_io_fail(parser->error, "expected %s at character %td of the literal, \"%.20s\"", what,
                      parser->at - parser->text + 1, parser->at);
}

static bool ragged(const LiteralParser *parser) {
  return snug_io_fail(parser->error,
                      "the literal is ragged at character %td: the lists at one "
                      "depth must have the same shape",
                      parser->at - parser->text);
}

static bool accept(LiteralParser *parser, char token) {
  parser->at += strspn(parser->at, BLANKS);
  if (*parser->at != token) {
    return false;
  }
  parser->at++;
  return true;
}

static bool convert_word(const LiteralParser *parser, LiteralToken word, void *slot) {
  SnugElement element = parser->element;
  SnugInteger integer;
  double number = 0;
  bool fits = true;
  if (read_boolean(word, &integer)) {
    snug_store_integer(element, slot, 0, integer);
  } else if (read_integer(word, &integer) && !snug_element_is_float(element)) {
    fits = errno == 0 && snug_store_integer(element, slot, 0, integer);
  } else if (!read_float(word, &number)) {
    return expected(parser, "a number");
  } else if (snug_element_is_float(element)) {
    bool infinite = isinf(number) && errno == 0;
    snug_store_float(element, slot, 0, number);
    fits = infinite || !isinf(snug_load_float(element, slot, 0));
  } else {
    return snug_io_fail(parser->error, "%.*s is not an integer, which %s needs", word.length,
                        word.text, snug_element_name(element));
  }
  return fits || snug_io_fail(parser->error, "the value %.*s does not fit in %s", word.length,
                              word.text, snug_element_name(element));
}

static bool parse_element(LiteralParser *parser) {
  LiteralToken word = word_at(parser->at);
  union {
    uint64_t integer;
    double number;
  } spare;
  void *slot = &spare;
  if (parser->count < parser->capacity) {
    slot = (char *)parser->destination + parser->count * snug_element_bytes(parser->element);
  }
  if (!convert_word(parser, word, slot)) {
    return false;
  }
  parser->at += word.length;
  parser->count++;
  return true;
}

static bool settle(LiteralParser *parser, int rank) {
  if (parser->shape.rank == UNKNOWN) {
    parser->shape.rank = rank;
  }
  return parser->shape.rank == rank || ragged(parser);
}

static bool parse_value(LiteralParser *parser, int depth) {
  if (!accept(parser, '[')) {
    return parse_element(parser) && settle(parser, depth);
  }
  if (depth == SNUG_MAX_RANK) {
    return snug_io_fail(parser->error, "the literal has more than %d axes", SNUG_MAX_RANK);
  }
  int64_t length = 0;
  for (bool more = true; !accept(parser, ']'); more = accept(parser, ',')) {
    if (!more) {
      return expected(parser, "',' or ']'");
    }
    if (!parse_value(parser, depth + 1)) {
      return false;
    }
    length++;
  }
  int64_t *axis = &parser->shape.axes[depth];
  if (*axis == UNKNOWN) {
    *axis = length;
  }
  return (*axis == length || ragged(parser)) && (length > 0 || settle(parser, depth + 1));
}

bool snug_parse_literal(const char *text, SnugElement element, void *destination, int64_t capacity,
                        SnugShape *shape, SnugIoError *error) {
  LiteralParser parser = {
      .text = text,
      .at = text,
      .element = element,
      .destination = destination,
      .capacity = capacity / snug_element_bytes(element),
      .shape.rank = UNKNOWN,
      .error = error,
  };
  for (int axis = 0; axis < SNUG_MAX_RANK; axis++) {
    parser.shape.axes[axis] = UNKNOWN;
  }
  if (!parse_value(&parser, 0) || !(accept(&parser, '\0') || expected(&parser, "nothing more"))) {
    return false;
  }
  *shape = snug_shape_of(parser.shape.rank, parser.shape.axes);
  return true;
}
