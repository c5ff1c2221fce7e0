// The filter between the lexer and the parser. With one token of look-ahead it drops the newlines
// that end no statement, and tells keywords from names, which keeps the grammar free of both
// matters.
#include "frontend/syntax/tokens.h"

#include <ctype.h>
#include <string.h>

#include "frontend/parser.tab.h"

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

// Updates the stack of open brackets for a token that the parser has accepted. A closing bracket
// that it accepted must match the last open one.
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
