// Writes the message of a syntax error from the token that was found and those that the grammar
// expected.
#include <string.h>

#include "frontend/parser.tab.h"
#include "frontend/syntax/tokens.h"
#include "support/text.h"

// Whether the name is one of the words, which have spaces around them.
static bool is_one_of(Context *context, const char *name, const char *words) {
  return strstr(words, string_format(context, " %s ", name)) != NULL;
}

// Lists what was expected, as a person would: without every way to start or extend an expression.
static void append_expected(Text *text, const char *const *expected, int count) {
  Context *context = text->context;
  bool starts = string_is_among("float", expected, count);
  bool extends = string_is_among(".", expected, count);
  bool has_block = string_is_among("{", expected, count) && !starts;
  Vector(const char *) phrases = {0};
  if (starts) {
    PUSH(context, phrases,
         string_is_among("let", expected, count) ? "a statement" : "an expression");
  }
  for (int i = 0; i < count; i++) {
    const char *name = expected[i];
    if (strcmp(name, "name") == 0 || strcmp(name, "string") == 0) {
      if (!starts) {
        PUSH(context, phrases, string_format(context, "a %s", name));
      }
    } else if (strcmp(name, "newline") == 0 && !has_block) {
      PUSH(context, phrases, "the end of the line");
    } else if (is_one_of(context, name, " ) ] } : limit ") ||
               (!starts && is_one_of(context, name, " , { else ")) ||
               (!starts && !extends && is_one_of(context, name, " ( [ = <= -> in as * "))) {
      PUSH(context, phrases, string_format(context, "`%s`", name));
    }
  }
  if (phrases.count == 0) {
    PUSH(context, phrases, "nothing more");
  }
  for (int i = 0; i < phrases.count; i++) {
    text_append(text, i == 0 ? "" : i == phrases.count - 1 ? " or " : ", ");
    text_append(text, phrases.items[i]);
  }
}

static const char *describe(Context *context, Token token) {
  enum { MOST_SHOWN = 40 };
  if (token.kind == TOKEN_END) {
    return "the end of the file";
  }
  if (token.kind == TOKEN_NEWLINE && token.start[0] != ';') {
    return "the end of the line";
  }
  return string_format(context, "`%.*s`", token.length < MOST_SHOWN ? token.length : MOST_SHOWN,
                       token.start);
}

void tokens_fail(Parser *parser, const char *const *expected, int count) {
  Context *context = parser->context;
  Token found = parser->current;
  const Token *open = parser->bracket_count ? &parser->brackets[parser->bracket_count - 1] : NULL;
  if (found.kind == TOKEN_END && open) {
    fail_at(context, &open->location, "this `%c` is never closed", open->kind);
  }
  const char *spelling = string_format(context, "%.*s", found.length, found.start);
  if (string_is_among(".", expected, count) &&
      is_one_of(context, spelling, " == != < <= > >= in ")) {
    fail_at(context, &found.location, "comparisons cannot be chained; join them with `and`");
  }
  Text text = text_new(context);
  append_expected(&text, expected, count);
  text_format(&text, ", but found %s", describe(context, found));
  if (open && open->kind != '{' && open->location.line < found.location.line) {
    text_format(&text, " (the `%c` on line %d is still open)", open->kind, open->location.line);
  }
  fail_at(context, &found.location, "expected %s", text_string(&text));
}
