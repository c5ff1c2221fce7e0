// Evaluates expressions and statements. This header declares what the files of that job call in
// each other.
#ifndef FRONTEND_EVAL_EVALUATE_H
#define FRONTEND_EVAL_EVALUATE_H

#include "frontend/eval/evaluator.h"

typedef enum Flow { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE, FLOW_RETURN } Flow;

// How statements ended. With FLOW_NEXT the value is that of the last one, if it is an expression.
typedef struct Completion {
  Flow flow;
  const Syntax *last; // The statement that gave the value or the flow, if any.
  Object value;
} Completion;

// expression.c

Object evaluate(Evaluator *evaluator, const Syntax *syntax);

// These push the value of an expression, or the items of a spread, on the stack.
void evaluate_item(Evaluator *evaluator, const Syntax *item);
void evaluate_items(Evaluator *evaluator, const Syntax *parent);

// What `for`, `*` and patterns go through: a list, a record's keys, or a tensor's rows.
Object iterable_of(Evaluator *evaluator, Object object);

// What a condition comes to: a boolean, or a bool scalar that only the running program knows.
Object condition_of(Evaluator *evaluator, Object object);
Object evaluate_condition(Evaluator *evaluator, const Syntax *syntax);

// statement.c

// In the current scope. An expression whose value nobody wants is an error, unless it may act.
Completion execute_statements(Evaluator *evaluator, const Syntax *block, bool wants_value);
Completion execute_statement(Evaluator *evaluator, const Syntax *syntax, bool wants_value);

// In a scope of its own.
Completion execute_block(Evaluator *evaluator, const Syntax *block, bool wants_value);
Completion execute_if(Evaluator *evaluator, const Syntax *syntax, bool wants_value);

// The value of statements that may not leave `place` by `return`, `break` or `continue`.
Object outcome_inside(Evaluator *evaluator, Completion outcome, const char *place);

// The value of a function's body.
Object outcome_of_function(Evaluator *evaluator, Completion outcome);

// assign.c

void declare_pattern(Evaluator *evaluator, const Syntax *pattern, Object value);
void execute_assign(Evaluator *evaluator, const Syntax *syntax);

// access.c

Object field_of(Evaluator *evaluator, Object object, const char *name);

// `subscripts` is a list.
Object index_into(Evaluator *evaluator, Object object, Object subscripts);
Object index_replace(Evaluator *evaluator, Object object, Object subscripts, Object part);

// call.c

Object evaluate_call(Evaluator *evaluator, const Syntax *syntax);
Object closure_new(Evaluator *evaluator, const Syntax *function);

// From the context's location, which it restores.
Object call_function(Evaluator *evaluator, Object function, const Object *arguments, int count);

// operators.c

Object apply_unary(Evaluator *evaluator, Operation operation, Object operand);

// `and` and `or` come here only if their left operand is decided at run time.
Object apply_binary(Evaluator *evaluator, Operation operation, Object left, Object right);

#endif
