// The filter between the lexer and the parser. With one token of look-ahead it drops the newlines
// that end no statement, and tells keywords from names, which keeps the grammar free of both
// matters. It also words syntax errors.
#include "frontend/tokens.h"

#include <ctype.h>
#include <string.h>

#include "frontend/parser.tab.h"
#include "support/text.h"

static bool is_word(Token token, const char *word) {
  return (size_t)token.length == strlen(word) && memcmp(token.start, word, strlen(word)) == 0;
}

static bool is_separator(int kind) {
  return kind == TOKEN_NEWLINE || kind == TOKEN_SEMICOLON;
}

static bool ends_operand(int kind) {
  return kind == TOKEN_NAME || kind == TOKEN_INTEGER || kind == TOKEN_FLOAT ||
         kind == TOKEN_STRING || kind == TOKEN_ELLIPSIS || kind == ')' || kind == ']' ||
         kind == '}';
}

static bool may_end_statement(int kind) {
  return ends_operand(kind) || kind == TOKEN_RETURN || kind == TOKEN_BREAK ||
         kind == TOKEN_CONTINUE;
}

static bool precedes_statement(int kind) {
  return kind == TOKEN_NEWLINE || kind == '{' || kind == TOKEN_START_FILE;
}

static bool is_among_statements(const Parser *parser) {
  return parser->bracket_count == 0 || parser->brackets[parser->bracket_count - 1].kind == '{';
}

static Token take(Parser *parser) {
  Token token = parser->ahead;
  if (token.kind != TOKEN_END) {
    parser->ahead = lexer_next(parser);
  }
  return token;
}

// The next token, with a run of newlines as one or as none.
static Token take_significant(Parser *parser) {
  if (!is_among_statements(parser)) {
    while (parser->ahead.kind == TOKEN_NEWLINE) {
      take(parser);
    }
    return take(parser);
  }
  Token token = take(parser);
  int previous = parser->current.kind;
  if (!is_separator(token.kind) ||
      (token.kind == TOKEN_SEMICOLON && !may_end_statement(previous))) {
    return token;
  }
  while (is_separator(parser->ahead.kind)) {
    take(parser);
  }
  int next = parser->ahead.kind;
  if (!may_end_statement(previous) || next == '}' || next == TOKEN_ELSE || next == TOKEN_ARROW ||
      next == TOKEN_END) {
    return take(parser);
  }
  token.kind = TOKEN_NEWLINE;
  return token;
}

// No form has two operands side by side, so a name beside another can only be a keyword.
static int classify_name(const Parser *parser, Token token) {
  static const struct {
    const char *word;
    int kind;
    bool starts_statement;
  } keywords[] = {
      {"const", TOKEN_CONST, true},  {"dim", TOKEN_DIM, true},     {"weight", TOKEN_WEIGHT, true},
      {"state", TOKEN_STATE, true},  {"entry", TOKEN_ENTRY, true}, {"from", TOKEN_FROM, false},
      {"limit", TOKEN_LIMIT, false}, {"as", TOKEN_AS, false},
  };
  int next = parser->ahead.kind;
  bool starts =
      precedes_statement(parser->current.kind) && (next == TOKEN_NAME || next == TOKEN_INTEGER);
  bool continues = ends_operand(parser->current.kind);
  for (int i = 0; (starts || continues) && i < COUNT_OF(keywords); i++) {
    if (keywords[i].starts_statement == starts && is_word(token, keywords[i].word)) {
      return keywords[i].kind;
    }
  }
  return TOKEN_NAME;
}

static int classify(Parser *parser, Token token) {
  if (token.length == 0 || !islower((unsigned char)token.start[0])) {
    return token.kind;
  }
  int previous = parser->current.kind;
  bool is_key = parser->ahead.kind == ':' && is_among_statements(parser) &&
                (previous == ',' || precedes_statement(previous));
  if (previous == '.' || is_key) {
    return TOKEN_NAME;
  }
  if (token.kind == TOKEN_NOT && parser->ahead.kind == TOKEN_IN) {
    take(parser);
    return TOKEN_NOT_IN;
  }
  return token.kind == TOKEN_NAME ? classify_name(parser, token) : token.kind;
}

// Notes what the parser has accepted. That it did so shows that closing brackets match.
static void track_brackets(Parser *parser, Token token) {
  if (token.kind == '(' || token.kind == '[' || token.kind == '{') {
    if (parser->bracket_count == MAX_BRACKET_DEPTH) {
      fail_at(parser->context, &token.location, "brackets are nested more than %d deep",
              MAX_BRACKET_DEPTH);
    }
    parser->brackets[parser->bracket_count++] = token;
  } else if (token.kind == ')' || token.kind == ']' || token.kind == '}') {
    parser->bracket_count--;
  }
}

int tokens_next(Parser *parser, Syntax **value, Location *location) {
  Token token = {.kind = parser->start, .location = {parser->source, 1, 1, NULL}};
  if (parser->start) {
    parser->start = 0;
    parser->ahead = lexer_next(parser);
  } else {
    track_brackets(parser, parser->current);
    token = take_significant(parser);
    token.kind = classify(parser, token);
  }
  if (token.kind == TOKEN_END) {
    token.location = parser->current.location;
    token.location.column += parser->current.length;
  }
  parser->current = token;
  *value = literal_of(parser->context, token);
  *location = token.location;
  return token.kind;
}

static bool holds(const char *const *names, int count, const char *name) {
  for (int i = 0; i < count; i++) {
    if (strcmp(names[i], name) == 0) {
      return true;
    }
  }
  return false;
}

// Whether the name is one of the words, which have spaces around them.
static bool is_one_of(Context *context, const char *name, const char *words) {
  return strstr(words, string_format(context, " %s ", name)) != NULL;
}

// Lists what was expected, as a person would: without every way to start or extend an expression.
static void append_expected(Text *text, const char *const *expected, int count) {
  Context *context = text->context;
  bool starts = holds(expected, count, "float");
  bool extends = holds(expected, count, ".");
  bool has_block = holds(expected, count, "{") && !starts;
  Vector(const char *) phrases = {0};
  if (starts) {
    PUSH(context, phrases, holds(expected, count, "let") ? "a statement" : "an expression");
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
  if (holds(expected, count, ".") && is_one_of(context, spelling, " == != < <= > >= in ")) {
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
