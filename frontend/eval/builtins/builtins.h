// The functions that are written in C. The rest of the standard library is Snug code on top of
// them. A name that starts with `_` is meant for that library alone.
#ifndef FRONTEND_EVAL_BUILTINS_BUILTINS_H
#define FRONTEND_EVAL_BUILTINS_BUILTINS_H

#include "frontend/eval/evaluator.h"

enum { MAX_BUILTIN_PARAMETERS = 5 };

typedef struct Builtin {
  const char *name;
  // Gets an argument for each parameter; an optional one that was left out is none.
  Object (*call)(Evaluator *evaluator, const Object *arguments);
  int required_count;
  const char *parameters[MAX_BUILTIN_PARAMETERS];
  const Op *op; // Of an elementwise primitive, which has no `call`.
} Builtin;

// Each table ends with a row that has no name.
extern const Builtin object_builtins[];
extern const Builtin tensor_builtins[];
extern const Builtin random_builtins[];
extern const Builtin gradient_builtins[];
extern const Builtin primitive_builtins[];
extern const Builtin compilation_builtins[];

// Declares them all, with the element types, the constants and `prim`, in the current scope.
void builtins_declare(Evaluator *evaluator);

Object builtin_cast(Evaluator *evaluator, const Object *arguments);

// "sum", "product", "max", "min" or "logsumexp".
Combiner unwrap_combiner(Evaluator *evaluator, Object name);

#endif
