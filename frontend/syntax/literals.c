// Turns the text of a name, a number or a string into its node. Numbers are read exactly.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/parser.tab.h"
#include "frontend/syntax/tokens.h"

static char *copy_text(Context *context, Token token) {
  char *text = NEW_ARRAY(context, char, token.length + 1);
  return memcpy(text, token.start, (size_t)token.length);
}

static char *without_underscores(Context *context, Token token) {
  char *digits = NEW_ARRAY(context, char, token.length + 1);
  for (int from = 0, to = 0; from < token.length; from++) {
    if (token.start[from] != '_') {
      digits[to++] = token.start[from];
    }
  }
  return digits;
}

static uint64_t read_integer(Context *context, Token token) {
  const char *digits = without_underscores(context, token);
  errno = 0;
  uint64_t value = strtoull(digits, NULL, tolower(digits[1]) == 'x' ? 16 : 10);
  if (errno) {
    fail_at(context, &token.location, "this integer does not fit in 64 bits");
  }
  return value;
}

static double read_float(Context *context, Token token) {
  double value = strtod(without_underscores(context, token), NULL);
  if (isinf(value)) {
    fail_at(context, &token.location, "this number does not fit in f64; infinity is `inf`");
  }
  return value;
}

// Reads the escape whose backslash is at `*at`, and leaves `*at` on its last byte.
static char read_escape(Context *context, Token token, int *at) {
  static const char letters[] = "nrt\\\"'";
  static const char meanings[] = "\n\r\t\\\"'";
  const char *escape = token.start + *at + 1;
  const char *letter = strchr(letters, *escape);
  if (letter) {
    *at += 1;
    return meanings[letter - letters];
  }
  if (*escape == 'x' && isxdigit((unsigned char)escape[1]) && isxdigit((unsigned char)escape[2])) {
    long byte = strtol((char[]){escape[1], escape[2], '\0'}, NULL, 16);
    if (byte != 0) {
      *at += 3;
      return (char)byte;
    }
  }
  token.location.column += *at;
  fail_at(context, &token.location,
          "unknown escape; a string may hold \\n, \\r, \\t, \\\\, \\\", \\' and \\x01 to \\xff");
}

static const char *read_string(Context *context, Token token) {
  char *text = NEW_ARRAY(context, char, token.length);
  for (int from = 1, to = 0; from < token.length - 1; from++, to++) {
    text[to] = token.start[from];
    if (text[to] == '\\') {
      text[to] = read_escape(context, token, &from);
    }
  }
  return text;
}

// The operation of an assignment like `+=`.
static Operation read_compound(Token token) {
  static const char *const spellings[] = {
      [OPERATION_ADD] = "+=",           [OPERATION_SUBTRACT] = "-=",
      [OPERATION_MULTIPLY] = "*=",      [OPERATION_DIVIDE] = "/=",
      [OPERATION_FLOOR_DIVIDE] = "//=", [OPERATION_MODULO] = "%=",
      [OPERATION_POWER] = "**=",        [OPERATION_MATMUL] = "@=",
      [OPERATION_BIT_AND] = "&=",       [OPERATION_BIT_OR] = "|=",
      [OPERATION_BIT_XOR] = "^=",       [OPERATION_SHIFT_LEFT] = "<<=",
      [OPERATION_SHIFT_RIGHT] = ">>=",
  };
  for (int i = OPERATION_ADD; i < COUNT_OF(spellings); i++) {
    if (strncmp(spellings[i], token.start, (size_t)token.length) == 0) {
      return (Operation)i;
    }
  }
  return OPERATION_NONE;
}

static Syntax *leaf(Context *context, SyntaxKind kind, Token token) {
  return syntax_new(context, kind, token.location, NULL, NULL, NULL);
}

Syntax *literal_of(Context *context, Token token) {
  Syntax *syntax = NULL;
  if (token.kind == TOKEN_NAME) {
    syntax = leaf(context, SYNTAX_NAME, token);
    syntax->text = copy_text(context, token);
  } else if (token.kind == TOKEN_INTEGER) {
    syntax = leaf(context, SYNTAX_INTEGER, token);
    syntax->integer = read_integer(context, token);
  } else if (token.kind == TOKEN_FLOAT) {
    syntax = leaf(context, SYNTAX_FLOAT, token);
    syntax->real = read_float(context, token);
  } else if (token.kind == TOKEN_STRING) {
    syntax = leaf(context, SYNTAX_STRING, token);
    syntax->text = read_string(context, token);
  } else if (token.kind == TOKEN_COMPOUND) {
    syntax = leaf(context, SYNTAX_ASSIGN, token);
    syntax->operation = read_compound(token);
  }
  return syntax;
}
