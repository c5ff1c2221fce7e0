// The syntax tree: what the parser builds, and all that the evaluator reads.
//
// Every node has one form. Each kind names [in brackets] the fields that it uses; a field marked
// with `?` may be null. A pattern is a name or a list of patterns.
#ifndef FRONTEND_SYNTAX_SYNTAX_H
#define FRONTEND_SYNTAX_SYNTAX_H

#include "support/vector.h"

typedef enum SyntaxKind {
  // Expressions.
  SYNTAX_INTEGER,       // [integer]
  SYNTAX_FLOAT,         // [real]
  SYNTAX_STRING,        // [text]
  SYNTAX_NAME,          // [text]
  SYNTAX_ELLIPSIS,      // ...
  SYNTAX_LIST,          // [items: expressions and spreads]
  SYNTAX_RECORD,        // [items: pairs and spreads]
  SYNTAX_COMPREHENSION, // [first: a list or record for each round, items: clauses]
  SYNTAX_UNARY,         // [operation, first]
  SYNTAX_BINARY,        // [operation, first, second]
  SYNTAX_FIELD,         // [first, text]
  SYNTAX_INDEX,         // [first, items: expressions and spreads]
  SYNTAX_SLICE,         // [first?: start, second?: stop, third?: step]
  SYNTAX_CALL,          // [first, items: expressions, spreads and labels]
  SYNTAX_FUNCTION,      // [text?, items: labels and a spread of a name, third: block]
  SYNTAX_IF,            // [first, second: block, third?: block]
  SYNTAX_SCAN,          // [first: pattern, second, third: block]

  // Parts of other forms.
  SYNTAX_SPREAD, // *first
  SYNTAX_PAIR,   // [first: key, second]
  SYNTAX_LABEL,  // A keyword argument, a parameter or a port [text, first?, second?: port's alias]
  SYNTAX_CLAUSE, // `for first in second`, or `if second` [first?: pattern, second]
  SYNTAX_BLOCK,  // [items: statements and expressions]

  // Statements. A function that has a name is one too.
  SYNTAX_LET,      // [first: pattern, second]
  SYNTAX_ASSIGN,   // [first: a place or a list of them, second, operation: that of `+=`, or none]
  SYNTAX_RETURN,   // [first?]
  SYNTAX_YIELD,    // [first]
  SYNTAX_BREAK,    //
  SYNTAX_CONTINUE, //
  SYNTAX_ASSERT,   // [first, second?: message]
  SYNTAX_FOR,      // [first: pattern, second, third: block]
  SYNTAX_WHILE,    // [first, second: limit, third: block]

  // Declarations.
  SYNTAX_CONST,  // [text, first]
  SYNTAX_DIM,    // [items: a name, or the factors of a joint bound, first?: least, second: bound]
  SYNTAX_WEIGHT, // [text, first?: type, second?: value, third?: name in the file]
  SYNTAX_STATE,  // The same.
  // The clause has a family's pattern and list, if there is one, and as its third the condition.
  SYNTAX_ENTRY,  // [text, first?: clause, items: labels, second: list of labels, third: block]
  SYNTAX_IMPORT, // [first: name or string, text?: alias]
} SyntaxKind;

typedef enum Operation {
  OPERATION_NONE,
  OPERATION_ADD,
  OPERATION_SUBTRACT,
  OPERATION_MULTIPLY,
  OPERATION_DIVIDE,
  OPERATION_FLOOR_DIVIDE,
  OPERATION_MODULO,
  OPERATION_POWER,
  OPERATION_MATMUL,
  OPERATION_BIT_AND,
  OPERATION_BIT_OR,
  OPERATION_BIT_XOR,
  OPERATION_SHIFT_LEFT,
  OPERATION_SHIFT_RIGHT,
  OPERATION_EQUAL,
  OPERATION_NOT_EQUAL,
  OPERATION_LESS,
  OPERATION_LESS_EQUAL,
  OPERATION_GREATER,
  OPERATION_GREATER_EQUAL,
  OPERATION_IN,
  OPERATION_NOT_IN,
  OPERATION_AND,
  OPERATION_OR,
  OPERATION_NOT,
  OPERATION_NEGATIVE,
  OPERATION_POSITIVE,
  OPERATION_INVERT,
} Operation;

typedef struct Syntax Syntax;

struct Syntax {
  SyntaxKind kind;
  Operation operation;
  Location location; // Has no caller.
  union {
    const char *text;
    uint64_t integer;
    double real;
  };
  Syntax *first;
  Syntax *second;
  Syntax *third;
  Vector(Syntax *) items;
};

Syntax *syntax_new(Context *context, SyntaxKind kind, Location location, Syntax *first,
                   Syntax *second, Syntax *third);

// Adds an item, and returns `parent`.
Syntax *syntax_append(Context *context, Syntax *parent, Syntax *item);

#endif
