// What the lexer, the parser and the filter between them share.
#ifndef FRONTEND_SYNTAX_TOKENS_H
#define FRONTEND_SYNTAX_TOKENS_H

#include "frontend/syntax/parse.h"

typedef struct Token {
  int kind;
  Location location;
  const char *start; // In the source's text.
  int length;
} Token;

typedef struct Parser {
  Context *context;
  const Source *source;
  void *scanner;
  Token scanned;                     // The lexer's latest match.
  Token ahead;                       // The next token, which the filter has not yet judged.
  Token current;                     // What the parser was last given.
  int start;                         // The token that chooses what to parse, until it is given.
  Token brackets[MAX_BRACKET_DEPTH]; // Those open before `current`.
  int bracket_count;
  Syntax *result;
} Parser;

// In lexer.l. The lexer's memory is the context's, so it needs no closing.
void lexer_open(Parser *parser);
Token lexer_next(Parser *parser);

// The next token for the parser, and its node if it is a name, a literal or an operator like `+=`.
int tokens_next(Parser *parser, Syntax **value, Location *location);

// In syntax_errors.c. Reports that `current` is none of the things that the grammar allows there.
_Noreturn void tokens_fail(Parser *parser, const char *const *expected, int count);

// In literals.c.
Syntax *literal_of(Context *context, Token token);

#endif
