// Makes the nodes of the syntax tree.
#include "frontend/syntax/syntax.h"

Syntax *syntax_new(Context *context, SyntaxKind kind, Location location, Syntax *first,
                   Syntax *second, Syntax *third) {
  Syntax *syntax = NEW(context, Syntax);
  syntax->kind = kind;
  syntax->location = location;
  syntax->first = first;
  syntax->second = second;
  syntax->third = third;
  return syntax;
}

Syntax *syntax_append(Context *context, Syntax *parent, Syntax *item) {
  PUSH(context, parent->items, item);
  return parent;
}
