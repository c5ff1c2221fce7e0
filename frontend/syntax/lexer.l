/* Cuts a source into tokens. What a newline or a word like `weight` means depends on the tokens
   around it, which is left to tokens.c. */

%top{
#include <string.h>

#include "frontend/parser.tab.h"
#include "frontend/syntax/tokens.h"
}

%option reentrant prefix="lexer_" extra-type="Parser *" 8bit never-interactive
%option nodefault noyywrap noinput nounput noyyalloc noyyrealloc noyyfree warn

%{
#define YY_DECL static int scan(yyscan_t yyscanner)
#define YY_USER_ACTION advance(yyextra, yyleng);
#define YY_FATAL_ERROR(message) fail_internal(yyget_extra(yyscanner)->context, "%s", message)
#define REFUSE(...) fail_at(yyextra->context, &yyextra->scanned.location, __VA_ARGS__)

// Moves past the last match, to one of this length.
static void advance(Parser *parser, int length) {
  Token *token = &parser->scanned;
  token->start += token->length;
  token->location.column += token->length;
  if (token->length > 0 && (token->start[-1] == '\n' || token->start[-1] == '\r')) {
    token->location.line++;
    token->location.column = 1;
  }
  token->length = length;
}
%}

newline   \r\n|\n|\r
digits    [0-9]+(_[0-9]+)*
exponent  [eE][+-]?[0-9]+
float     ({digits}\.{digits}?|\.{digits}){exponent}?|{digits}{exponent}
integer   {digits}|0[xX][0-9a-fA-F]+(_[0-9a-fA-F]+)*
word      [A-Za-z_][A-Za-z0-9_]*
escape    \\[^\r\n]
compound  [-+*/%@&|^]|"//"|"**"|"<<"|">>"

%%

([ \t\f]|\xC2\xA0)+|#[^\r\n]*|\\{newline}  {}
{newline}  { return TOKEN_NEWLINE; }
";"        { return TOKEN_SEMICOLON; }

"and"      { return TOKEN_AND; }
"assert"   { return TOKEN_ASSERT; }
"break"    { return TOKEN_BREAK; }
"continue" { return TOKEN_CONTINUE; }
"else"     { return TOKEN_ELSE; }
"fn"       { return TOKEN_FN; }
"for"      { return TOKEN_FOR; }
"if"       { return TOKEN_IF; }
"import"   { return TOKEN_IMPORT; }
"in"       { return TOKEN_IN; }
"let"      { return TOKEN_LET; }
"not"      { return TOKEN_NOT; }
"or"       { return TOKEN_OR; }
"return"   { return TOKEN_RETURN; }
"scan"     { return TOKEN_SCAN; }
"while"    { return TOKEN_WHILE; }
"yield"    { return TOKEN_YIELD; }
{word}     { return TOKEN_NAME; }

{integer}                  { return TOKEN_INTEGER; }
{float}                    { return TOKEN_FLOAT; }
({integer}|{float}){word}  { REFUSE("`%.40s` is not a number", yytext); }

\"([^"\\\r\n]|{escape})*\" { return TOKEN_STRING; }
'([^'\\\r\n]|{escape})*'   { return TOKEN_STRING; }
["']                       { REFUSE("this string is not closed before the end of its line"); }

{compound}"=" { return TOKEN_COMPOUND; }
"//"       { return TOKEN_FLOOR_DIVIDE; }
"**"       { return TOKEN_POWER; }
"<<"       { return TOKEN_SHIFT_LEFT; }
">>"       { return TOKEN_SHIFT_RIGHT; }
"=="       { return TOKEN_EQUAL; }
"!="       { return TOKEN_NOT_EQUAL; }
"<="       { return TOKEN_LESS_EQUAL; }
">="       { return TOKEN_GREATER_EQUAL; }
"->"       { return TOKEN_ARROW; }
"..."      { return TOKEN_ELLIPSIS; }
[-+*/%@&|^~<>=.,:()\[\]{}]  { return yytext[0]; }

"&&"|"||"|"!"  { REFUSE("`%s` is not an operator; use `and`, `or` and `not`", yytext); }
[!-~]|[\xC2-\xF4][\x80-\xBF]{1,3}  { REFUSE("unexpected character `%s`", yytext); }
.          { REFUSE("unexpected byte 0x%02X; is this UTF-8 text?", (unsigned char)yytext[0]); }

<<EOF>>    { advance(yyextra, 0); return TOKEN_END; }

%%

void *lexer_alloc(yy_size_t size, yyscan_t scanner) {
  return context_allocate(yyget_extra(scanner)->context, 1, size);
}

// Only the stack of buffers and a buffer that reads a stream grow, and there is neither.
void *lexer_realloc(void *memory, yy_size_t size, yyscan_t scanner) {
  fail_internal(yyget_extra(scanner)->context, "the lexer asked to grow %p to %zu bytes", memory,
                size);
}

void lexer_free(void *memory, yyscan_t scanner) {
  (void)memory;
  (void)scanner;
}

void lexer_open(Parser *parser) {
  const Source *source = parser->source;
  parser->scanned = (Token){.location = {source, 1, 1, NULL}, .start = source->text};
  yylex_init_extra(parser, &parser->scanner);
  yy_scan_bytes(source->text, (int)source->length, parser->scanner);
}

Token lexer_next(Parser *parser) {
  parser->scanned.kind = scan(parser->scanner);
  return parser->scanned;
}
