/* The grammar. Its actions only build the nodes of frontend/syntax/syntax.h, and tokens.c has already
   dropped every newline that ends no statement. */

%require "3.6"
%define api.pure full
%define api.prefix {grammar_}
%define api.token.prefix {TOKEN_}
%define api.value.type {Syntax *}
%define api.location.type {Location}
%define parse.error custom
%define parse.lac full
%define parse.lac.es-capacity-initial {4000}
%locations
%param {Parser *parser}
%expect 0

%code requires {
#include "frontend/syntax/tokens.h"
}

%code {
// The stacks start at their full size and never use the heap, as an error leaves by a long jump.
#define YYMAXDEPTH 4000
#define YYINITDEPTH YYMAXDEPTH
#define YYLLOC_DEFAULT(whole, parts, count) ((whole) = YYRHSLOC(parts, (count) ? 1 : 0))

#define NODE(kind, at, first, second, third)                                                       \
  syntax_new(parser->context, SYNTAX_##kind, at, first, second, third)
#define EMPTY(kind, at) NODE(kind, at, NULL, NULL, NULL)
#define APPEND(parent, item) syntax_append(parser->context, parent, item)
#define SINGLE(kind, at, item) APPEND(EMPTY(kind, at), item)
#define UNARY(name, at, operand) operate(NODE(UNARY, at, operand, NULL, NULL), OPERATION_##name)
#define BINARY(name, at, left, right) operate(NODE(BINARY, at, left, right, NULL), OPERATION_##name)

static Syntax *operate(Syntax *node, Operation operation) {
  node->operation = operation;
  return node;
}

static Syntax *named(Syntax *node, const Syntax *name) {
  node->text = name->text;
  return node;
}

static Syntax *with_items(Syntax *node, const Syntax *list) {
  node->items = list->items;
  return node;
}

static int grammar_lex(Syntax **value, Location *location, Parser *parser) {
  return tokens_next(parser, value, location);
}

// Syntax errors take another way, so this is reached only when the stack is full.
static void grammar_error(const Location *location, Parser *parser, const char *message) {
  (void)message;
  fail_at(parser->context, location, "this expression is nested too deeply");
}
}

%token END 0 "end"
%token START_FILE START_EXPRESSION
%token NAME "name" INTEGER "integer" FLOAT "float" STRING "string"
%token NEWLINE "newline" SEMICOLON ";"
%token AND "and" AS "as" ASSERT "assert" BREAK "break" CONST "const" CONTINUE "continue" DIM "dim"
%token ELSE "else" ENTRY "entry" FN "fn" FOR "for" FROM "from" IF "if" IMPORT "import" IN "in"
%token LET "let" LIMIT "limit" NOT "not" NOT_IN "not in" OR "or" RETURN "return" SCAN "scan"
%token STATE "state" WEIGHT "weight" WHILE "while" YIELD "yield"
%token COMPOUND "+=" FLOOR_DIVIDE "//" POWER "**" SHIFT_LEFT "<<" SHIFT_RIGHT ">>" ARROW "->"
%token EQUAL "==" NOT_EQUAL "!=" LESS_EQUAL "<=" GREATER_EQUAL ">=" ELLIPSIS "..."

%precedence WITHOUT_ELSE
%precedence "else"
%left "or"
%left "and"
%precedence "not"
%nonassoc "==" "!=" '<' "<=" '>' ">=" "in" "not in"
%left '|'
%left '^'
%left '&'
%left "<<" ">>"
%left '+' '-'
%left '*' '/' "//" '%' '@'
%precedence SIGN
%right "**"

%%

source
  : START_FILE statements                  { parser->result = $2; }
  | START_EXPRESSION expression            { parser->result = $2; }
  ;

/* Statements */

statements
  : %empty                                 { $$ = EMPTY(BLOCK, @$); }
  | lines
  ;

lines
  : statement                              { $$ = SINGLE(BLOCK, @1, $1); }
  | lines NEWLINE statement                { $$ = APPEND($1, $3); }
  ;

block
  : gap '{' statements '}'                 { $$ = $3; $$->location = @2; }
  ;

gap
  : %empty                                 { $$ = NULL; }
  | NEWLINE
  ;

statement
  : expression
  | declaration
  | "let" patterns '=' expressions         { $$ = NODE(LET, @1, $2, $4, NULL); }
  | expressions '=' expressions            { $$ = NODE(ASSIGN, @2, $1, $3, NULL); }
  | expression "+=" expression             { $$ = $2; $$->first = $1; $$->second = $3; }
  | "return"                               { $$ = EMPTY(RETURN, @1); }
  | "return" expressions                   { $$ = NODE(RETURN, @1, $2, NULL, NULL); }
  | "yield" expressions                    { $$ = NODE(YIELD, @1, $2, NULL, NULL); }
  | "break"                                { $$ = EMPTY(BREAK, @1); }
  | "continue"                             { $$ = EMPTY(CONTINUE, @1); }
  | "assert" expression                    { $$ = NODE(ASSERT, @1, $2, NULL, NULL); }
  | "assert" expression ',' expression     { $$ = NODE(ASSERT, @1, $2, $4, NULL); }
  | "for" patterns "in" expression block   { $$ = NODE(FOR, @1, $2, $4, $5); }
  | "while" expression "limit" expression block
                                           { $$ = NODE(WHILE, @1, $2, $4, $5); }
  | "fn" NAME '(' parameters ')' block
      { $$ = named(with_items(NODE(FUNCTION, @2, NULL, NULL, $6), $4), $2); }
  ;

patterns
  : pattern
  | pattern_list
  ;

pattern_list
  : pattern ',' pattern                    { $$ = APPEND(SINGLE(LIST, @1, $1), $3); }
  | pattern_list ',' pattern               { $$ = APPEND($1, $3); }
  ;

pattern
  : NAME
  | '(' patterns ')'                       { $$ = $2; }
  | '[' pattern ']'                        { $$ = SINGLE(LIST, @1, $2); }
  | '[' pattern_list ']'                   { $$ = $2; }
  ;

parameters
  : %empty                                 { $$ = EMPTY(LIST, @$); }
  | parameter_list comma
  ;

parameter_list
  : parameter                              { $$ = SINGLE(LIST, @1, $1); }
  | parameter_list ',' parameter           { $$ = APPEND($1, $3); }
  ;

parameter
  : NAME                                   { $$ = named(EMPTY(LABEL, @1), $1); }
  | NAME '=' expression                    { $$ = named(NODE(LABEL, @1, $3, NULL, NULL), $1); }
  | '*' NAME                               { $$ = NODE(SPREAD, @1, $2, NULL, NULL); }
  ;

comma
  : %empty                                 { $$ = NULL; }
  | ','
  ;

/* Declarations */

declaration
  : "const" NAME '=' expression            { $$ = named(NODE(CONST, @2, $4, NULL, NULL), $2); }
  | "dim" factors "<=" expression          { $$ = with_items(NODE(DIM, @2, NULL, $4, NULL), $2); }
  | "dim" INTEGER "<=" NAME "<=" expression
                                           { $$ = APPEND(NODE(DIM, @4, $2, $6, NULL), $4); }
  | "weight" persistent                    { $$ = $2; }
  | "state" persistent                     { $$ = $2; $$->kind = SYNTAX_STATE; }
  | "entry" NAME family '(' ports ')' outputs block
      { $$ = named(with_items(NODE(ENTRY, @2, $3, $7, $8), $5), $2); }
  | "entry" NAME family '(' ports ')' outputs "if" expression block
      { $$ = named(with_items(NODE(ENTRY, @2, $3 ? $3 : EMPTY(CLAUSE, @9), $7, $10), $5), $2);
        $$->first->third = $9; }
  | "import" imported                      { $$ = NODE(IMPORT, @2, $2, NULL, NULL); }
  | "import" imported "as" NAME            { $$ = named(NODE(IMPORT, @2, $2, NULL, NULL), $4); }
  ;

factors
  : NAME                                   { $$ = SINGLE(LIST, @1, $1); }
  | factors '*' NAME                       { $$ = APPEND($1, $3); }
  ;

persistent
  : NAME ':' expression origin             { $$ = named(NODE(WEIGHT, @1, $3, NULL, $4), $1); }
  | NAME '=' expression origin             { $$ = named(NODE(WEIGHT, @1, NULL, $3, $4), $1); }
  | NAME ':' expression '=' expression origin
                                           { $$ = named(NODE(WEIGHT, @1, $3, $5, $6), $1); }
  ;

origin
  : %empty                                 { $$ = NULL; }
  | "from" expression                      { $$ = $2; }
  ;

family
  : %empty                                 { $$ = NULL; }
  | '[' NAME "in" expression ']'           { $$ = NODE(CLAUSE, @4, $2, $4, NULL); }
  ;

outputs
  : %empty                                 { $$ = EMPTY(LIST, @$); }
  | "->" '(' results ')'                   { $$ = $3; }
  ;

ports
  : %empty                                 { $$ = EMPTY(LIST, @$); }
  | port_list comma
  ;

port_list
  : port                                   { $$ = SINGLE(LIST, @1, $1); }
  | port_list ',' port                     { $$ = APPEND($1, $3); }
  ;

port
  : NAME ':' expression alias              { $$ = named(NODE(LABEL, @1, $3, $4, NULL), $1); }
  ;

results
  : %empty                                 { $$ = EMPTY(LIST, @$); }
  | result_list comma
  ;

result_list
  : result                                 { $$ = SINGLE(LIST, @1, $1); }
  | result_list ',' result                 { $$ = APPEND($1, $3); }
  ;

result
  : port
  | NAME alias                             { $$ = named(NODE(LABEL, @1, NULL, $2, NULL), $1); }
  ;

alias
  : %empty                                 { $$ = NULL; }
  | "as" STRING                            { $$ = $2; }
  ;

imported
  : NAME
  | STRING
  ;

/* Expressions */

expressions
  : expression
  | expression_list
  ;

expression_list
  : expression ',' expression              { $$ = APPEND(SINGLE(LIST, @1, $1), $3); }
  | expression_list ',' expression         { $$ = APPEND($1, $3); }
  ;

expression
  : operation
  | operation "if" operation "else" expression
      { $$ = NODE(IF, @2, $3, SINGLE(BLOCK, @1, $1), SINGLE(BLOCK, @5, $5)); }
  ;

operation
  : postfix
  | operation "or" operation               { $$ = BINARY(OR, @2, $1, $3); }
  | operation "and" operation              { $$ = BINARY(AND, @2, $1, $3); }
  | "not" operation                        { $$ = UNARY(NOT, @1, $2); }
  | operation "==" operation               { $$ = BINARY(EQUAL, @2, $1, $3); }
  | operation "!=" operation               { $$ = BINARY(NOT_EQUAL, @2, $1, $3); }
  | operation '<' operation                { $$ = BINARY(LESS, @2, $1, $3); }
  | operation "<=" operation               { $$ = BINARY(LESS_EQUAL, @2, $1, $3); }
  | operation '>' operation                { $$ = BINARY(GREATER, @2, $1, $3); }
  | operation ">=" operation               { $$ = BINARY(GREATER_EQUAL, @2, $1, $3); }
  | operation "in" operation               { $$ = BINARY(IN, @2, $1, $3); }
  | operation "not in" operation           { $$ = BINARY(NOT_IN, @2, $1, $3); }
  | operation '|' operation                { $$ = BINARY(BIT_OR, @2, $1, $3); }
  | operation '^' operation                { $$ = BINARY(BIT_XOR, @2, $1, $3); }
  | operation '&' operation                { $$ = BINARY(BIT_AND, @2, $1, $3); }
  | operation "<<" operation               { $$ = BINARY(SHIFT_LEFT, @2, $1, $3); }
  | operation ">>" operation               { $$ = BINARY(SHIFT_RIGHT, @2, $1, $3); }
  | operation '+' operation                { $$ = BINARY(ADD, @2, $1, $3); }
  | operation '-' operation                { $$ = BINARY(SUBTRACT, @2, $1, $3); }
  | operation '*' operation                { $$ = BINARY(MULTIPLY, @2, $1, $3); }
  | operation '/' operation                { $$ = BINARY(DIVIDE, @2, $1, $3); }
  | operation "//" operation               { $$ = BINARY(FLOOR_DIVIDE, @2, $1, $3); }
  | operation '%' operation                { $$ = BINARY(MODULO, @2, $1, $3); }
  | operation '@' operation                { $$ = BINARY(MATMUL, @2, $1, $3); }
  | '-' operation %prec SIGN               { $$ = UNARY(NEGATIVE, @1, $2); }
  | '+' operation %prec SIGN               { $$ = UNARY(POSITIVE, @1, $2); }
  | '~' operation %prec SIGN               { $$ = UNARY(INVERT, @1, $2); }
  | operation "**" operation               { $$ = BINARY(POWER, @2, $1, $3); }
  ;

postfix
  : primary
  | postfix '.' NAME                       { $$ = named(NODE(FIELD, @3, $1, NULL, NULL), $3); }
  | postfix '(' ')'                        { $$ = NODE(CALL, @1, $1, NULL, NULL); }
  | postfix '(' arguments comma ')'        { $$ = with_items(NODE(CALL, @1, $1, NULL, NULL), $3); }
  | postfix '[' ']'                        { $$ = NODE(INDEX, @2, $1, NULL, NULL); }
  | postfix '[' subscripts comma ']'       { $$ = with_items(NODE(INDEX, @2, $1, NULL, NULL), $3); }
  ;

primary
  : NAME
  | INTEGER
  | FLOAT
  | STRING
  | "..."                                  { $$ = EMPTY(ELLIPSIS, @1); }
  | '(' expression ')'                     { $$ = $2; }
  | '(' ')'                                { $$ = EMPTY(LIST, @1); }
  | '(' item ',' ')'                       { $$ = SINGLE(LIST, @1, $2); }
  | '(' several_items comma ')'            { $$ = $2; }
  | '[' ']'                                { $$ = EMPTY(LIST, @1); }
  | '[' item comma ']'                     { $$ = SINGLE(LIST, @1, $2); }
  | '[' several_items comma ']'            { $$ = $2; $$->location = @1; }
  | '[' item clauses ']'
      { $$ = with_items(NODE(COMPREHENSION, @1, SINGLE(LIST, @1, $2), NULL, NULL), $3); }
  | '{' '}'                                { $$ = EMPTY(RECORD, @1); }
  | '{' fields comma '}'                   { $$ = $2; }
  | '{' fields clauses '}'
      { $$ = with_items(NODE(COMPREHENSION, @1, $2, NULL, NULL), $3); }
  | "fn" '(' parameters ')' block
      { $$ = with_items(NODE(FUNCTION, @1, NULL, NULL, $5), $3); }
  | "scan" patterns "in" expressions block { $$ = NODE(SCAN, @1, $2, $4, $5); }
  | conditional
  ;

conditional
  : "if" operation block %prec WITHOUT_ELSE
                                           { $$ = NODE(IF, @1, $2, $3, NULL); }
  | "if" operation block "else" block      { $$ = NODE(IF, @1, $2, $3, $5); }
  | "if" operation block "else" conditional
                                           { $$ = NODE(IF, @1, $2, $3, SINGLE(BLOCK, @5, $5)); }
  ;

item
  : expression
  | '*' operation                          { $$ = NODE(SPREAD, @1, $2, NULL, NULL); }
  ;

several_items
  : item ',' item                          { $$ = APPEND(SINGLE(LIST, @1, $1), $3); }
  | several_items ',' item                 { $$ = APPEND($1, $3); }
  ;

fields
  : field                                  { $$ = SINGLE(RECORD, @1, $1); }
  | fields ',' field                       { $$ = APPEND($1, $3); }
  | fields NEWLINE field                   { $$ = APPEND($1, $3); }
  ;

field
  : key ':' expression                     { $$ = NODE(PAIR, @1, $1, $3, NULL); }
  | '*' operation                          { $$ = NODE(SPREAD, @1, $2, NULL, NULL); }
  | "**" operation                         { $$ = NODE(SPREAD, @1, $2, NULL, NULL); }
  ;

key
  : NAME                                   { $$ = named(EMPTY(STRING, @1), $1); }
  | STRING
  | '[' expression ']'                     { $$ = $2; }
  ;

clauses
  : for_clause                             { $$ = SINGLE(LIST, @1, $1); }
  | clauses for_clause                     { $$ = APPEND($1, $2); }
  | clauses gap "if" operation             { $$ = APPEND($1, NODE(CLAUSE, @3, NULL, $4, NULL)); }
  ;

for_clause
  : gap "for" patterns "in" operation      { $$ = NODE(CLAUSE, @2, $3, $5, NULL); }
  ;

arguments
  : argument                               { $$ = SINGLE(LIST, @1, $1); }
  | arguments ',' argument                 { $$ = APPEND($1, $3); }
  ;

argument
  : item
  | NAME '=' expression                    { $$ = named(NODE(LABEL, @1, $3, NULL, NULL), $1); }
  ;

subscripts
  : subscript                              { $$ = SINGLE(LIST, @1, $1); }
  | subscripts ',' subscript               { $$ = APPEND($1, $3); }
  ;

subscript
  : item
  | bound ':' bound                        { $$ = NODE(SLICE, @2, $1, $3, NULL); }
  | bound ':' bound ':' bound              { $$ = NODE(SLICE, @2, $1, $3, $5); }
  ;

bound
  : %empty                                 { $$ = NULL; }
  | expression
  ;

%%

// Bison names a token of one character in single quotes.
static const char *spelling_of(Parser *parser, yysymbol_kind_t symbol) {
  const char *name = yysymbol_name(symbol);
  if (name[0] != '\'') {
    return name;
  }
  return COPY_ARRAY(parser->context, char, ((char[]){name[1], '\0'}), 2);
}

static int yyreport_syntax_error(const yypcontext_t *state, Parser *parser) {
  yysymbol_kind_t symbols[YYNTOKENS];
  const char *expected[YYNTOKENS];
  int count = yypcontext_expected_tokens(state, symbols, YYNTOKENS);
  bool takes_newline = parser->bracket_count == 0 ||
                       parser->brackets[parser->bracket_count - 1].kind == '{';
  int kept = 0;
  for (int i = 0; i < count; i++) {
    if (symbols[i] != YYSYMBOL_NEWLINE || takes_newline) {
      expected[kept++] = spelling_of(parser, symbols[i]);
    }
  }
  tokens_fail(parser, expected, kept);
}

static const Syntax *parse(Context *context, const Source *source, int start) {
  Parser *parser = NEW(context, Parser);
  parser->context = context;
  parser->source = source;
  parser->start = start;
  lexer_open(parser);
  grammar_parse(parser);
  return parser->result;
}

const Syntax *parse_file(Context *context, const Source *source) {
  return parse(context, source, TOKEN_START_FILE);
}

const Syntax *parse_expression(Context *context, const Source *source) {
  return parse(context, source, TOKEN_START_EXPRESSION);
}
