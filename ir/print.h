// Dumps of the graph.
#ifndef IR_PRINT_H
#define IR_PRINT_H

#include "ir/graph.h"

// As Snug, with types and source lines in comments. A module that has only been simplified gives a
// valid program with the same results, random draws included.
void print_module(Text *text, Module *module);

void print_module_dot(Text *text, Module *module);
void print_module_json(Text *text, Module *module);

// A distinct identifier for each value of the function, by its id: the names that dumps use.
const char **function_value_names(Module *module, const Function *function);

#endif
