// What entries.c asks of ports.c while it builds an entry's function.
#ifndef FRONTEND_EVAL_PORTS_H
#define FRONTEND_EVAL_PORTS_H

#include "frontend/eval/evaluate.h"

// One function of the program. A declaration with a list of strings gives several.
typedef struct PendingEntry {
  const Syntax *syntax;
  const char *name;
  Object member; // Its string in that list.
  Values results;
  Map output_sizes; // From a symbol that no input has to the size that it names.
} PendingEntry;

// The leaves of an input or an output, which is a type or a tree of types.
typedef struct Port {
  Object tree;
  Objects types;
  Names paths;
} Port;

// One for each output that the entry declares.
const Port *output_ports(Evaluator *evaluator, const Syntax *syntax);

// As the function's parameters and sizes, and as variables of the current scope.
void declare_inputs(Evaluator *evaluator, const Syntax *syntax);

// Makes results of what the body returned.
void add_outputs(Evaluator *evaluator, PendingEntry *entry, const Port *ports, Completion outcome);

#endif
