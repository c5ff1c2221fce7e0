// Prints the nodes of a block as statements of the language.
#ifndef IR_PRINT_STATEMENTS_H
#define IR_PRINT_STATEMENTS_H

#include "ir/print/spell.h"

typedef struct SourcePrinter {
  Context *context;
  Text *text;
  ModuleNames *module;
  FunctionNames *names; // Those of the function that is being printed.
  int depth;
  Map initializers; // From a global to its initializer among the functions that passes rewrite.
} SourcePrinter;

// Prints an indented line, which may run on over newlines of its own. `comment` may be null.
void print_line(SourcePrinter *printer, const char *comment, const char *format, ...)
    PRINTF_LIKE(3);

void print_nodes(SourcePrinter *printer, const Block *block);

#endif
