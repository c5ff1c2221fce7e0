// The identifiers that dumps use. They come from the source where they can, and never hide one
// another or a word that the dump needs.
#ifndef IR_PRINT_NAMES_H
#define IR_PRINT_NAMES_H

#include "ir/graph.h"

typedef struct NameScope {
  Context *context;
  const struct NameScope *outer;
  Map taken;   // From an identifier to the last number that was put after it.
  Map symbols; // From a symbol to its identifier.
} NameScope;

// The leaves of one `weight` or `state`.
typedef struct DeclaredTree {
  const char *name;
  Globals leaves;
} DeclaredTree;

typedef struct ModuleNames {
  NameScope scope;
  Symbols sizes; // The input symbols, in the order in which they were declared.
  Vector(DeclaredTree *) declarations;
  Map declaration_of; // From a global.
  // The built-in words that a name of the module hides, and for each another name for it.
  Vector(const char *) hidden;
  Map aliases;
} ModuleNames;

typedef struct FunctionNames {
  const ModuleNames *module;
  NameScope scope;
  const char **values; // By id.
  Map written;         // The globals that the function writes.
} FunctionNames;

ModuleNames *names_of_module(const Module *module);

// `function` may be null, for what stands outside every function.
FunctionNames *names_of_function(const ModuleNames *module, const Function *function);

// An unused identifier that resembles `wish` as closely as possible.
const char *names_fresh(NameScope *scope, const char *wish);

const char *names_symbol(const FunctionNames *names, const Symbol *symbol);

// How the dump reaches a built-in function.
const char *names_builtin(const ModuleNames *names, const char *word);

// A global's path below its declaration, or null if it is the whole of it.
const char *global_key(const Global *global);

// What stands before the first dot of a leaf's path.
const char *path_root(Context *context, const char *path);

// Whether the text is an identifier and not a keyword.
bool is_identifier(const char *text);

#endif
