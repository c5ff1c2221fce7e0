// Executes statements, and the control that is decided at compile time.
#include "frontend/eval/control.h"
#include "frontend/eval/evaluate.h"

static Completion ended(Flow flow, const Syntax *syntax, Object value) {
  return (Completion){flow, syntax, value};
}

static const char *flow_word(Flow flow) {
  return flow == FLOW_RETURN ? "return" : flow == FLOW_BREAK ? "break" : "continue";
}

Object outcome_inside(Evaluator *evaluator, Completion outcome, const char *place) {
  if (outcome.flow != FLOW_NEXT) {
    evaluator_locate(evaluator, outcome.last);
    FAIL(evaluator, "`%s` cannot be used inside %s", flow_word(outcome.flow), place);
  }
  return outcome.value;
}

Object outcome_of_function(Evaluator *evaluator, Completion outcome) {
  if (outcome.flow == FLOW_BREAK || outcome.flow == FLOW_CONTINUE) {
    evaluator_locate(evaluator, outcome.last);
    FAIL(evaluator, "`%s` is not inside a `for`", flow_word(outcome.flow));
  }
  return outcome.value;
}

Completion execute_statements(Evaluator *evaluator, const Syntax *block, bool wants_value) {
  Completion outcome = {0};
  for (int i = 0; i < block->items.count && outcome.flow == FLOW_NEXT; i++) {
    bool is_last = i == block->items.count - 1;
    outcome = execute_statement(evaluator, block->items.items[i], wants_value && is_last);
  }
  return outcome;
}

Completion execute_block(Evaluator *evaluator, const Syntax *block, bool wants_value) {
  Scope *outer = scope_open(evaluator, evaluator->scope);
  Completion outcome = execute_statements(evaluator, block, wants_value);
  scope_close(evaluator, outer);
  return outcome;
}

Completion execute_if(Evaluator *evaluator, const Syntax *syntax, bool wants_value) {
  Object condition = evaluate_condition(evaluator, syntax->first);
  if (condition.kind == OBJECT_TENSOR) {
    return ended(FLOW_NEXT, syntax, evaluate_branch(evaluator, syntax, condition, wants_value));
  }
  const Syntax *block = condition.integer ? syntax->second : syntax->third;
  return block ? execute_block(evaluator, block, wants_value) : (Completion){0};
}

static Completion execute_for(Evaluator *evaluator, const Syntax *syntax) {
  Object list = evaluate(evaluator, syntax->second);
  evaluator_locate(evaluator, syntax->second);
  list = iterable_of(evaluator, list);
  Completion outcome = {0};
  for (int i = 0; i < count_of(list) && outcome.flow != FLOW_BREAK; i++) {
    budget_spend(evaluator->budget, 1);
    Scope *outer = scope_open(evaluator, evaluator->scope);
    declare_pattern(evaluator, syntax->first, item_at(list, i));
    outcome = execute_statements(evaluator, syntax->third, false);
    scope_close(evaluator, outer);
    if (outcome.flow == FLOW_RETURN) {
      return outcome;
    }
  }
  return (Completion){0};
}

// An assertion of the library is reported at the user's call, with only its own message.
static void execute_assert(Evaluator *evaluator, const Syntax *syntax) {
  Object condition = evaluate_condition(evaluator, syntax->first);
  if (condition.kind == OBJECT_TENSOR) {
    evaluator_locate(evaluator, syntax);
    FAIL(evaluator,
         "`assert` needs a condition that is known at compile time, but this one depends "
         "on a tensor or on the value of a dimension");
  }
  if (condition.integer) {
    return;
  }
  const char *message =
      syntax->second ? object_text(evaluator->budget, evaluate(evaluator, syntax->second)) : NULL;
  evaluator_locate(evaluator, syntax);
  if (!message) {
    FAIL(evaluator, "assertion failed");
  }
  FAIL(evaluator, "%s%s", syntax->location.source->is_library ? "" : "assertion failed: ", message);
}

static void execute_declaration(Evaluator *evaluator, const Syntax *syntax) {
  if (syntax->kind == SYNTAX_LET) {
    declare_pattern(evaluator, syntax->first, evaluate(evaluator, syntax->second));
    return;
  }
  Object value = syntax->kind == SYNTAX_CONST ? evaluate(evaluator, syntax->first)
                                              : closure_new(evaluator, syntax);
  evaluator_locate(evaluator, syntax);
  scope_declare(evaluator, syntax->text, value, VARIABLE_CONSTANT);
}

static Completion execute_expression(Evaluator *evaluator, const Syntax *syntax, bool wants_value) {
  if (!wants_value && syntax->kind != SYNTAX_CALL && syntax->kind != SYNTAX_SCAN) {
    evaluator_locate(evaluator, syntax);
    FAIL(evaluator, "the value of this expression is not used (to continue a line, end it with the "
                    "operator)");
  }
  return ended(FLOW_NEXT, syntax, evaluate(evaluator, syntax));
}

static Completion dispatch(Evaluator *evaluator, const Syntax *syntax, bool wants_value) {
  switch (syntax->kind) {
  case SYNTAX_IF:
    return execute_if(evaluator, syntax, wants_value);
  case SYNTAX_FOR:
    return execute_for(evaluator, syntax);
  case SYNTAX_RETURN:
    return ended(FLOW_RETURN, syntax,
                 syntax->first ? evaluate(evaluator, syntax->first) : object_none());
  case SYNTAX_BREAK:
    return ended(FLOW_BREAK, syntax, object_none());
  case SYNTAX_CONTINUE:
    return ended(FLOW_CONTINUE, syntax, object_none());
  case SYNTAX_FUNCTION:
    if (!syntax->text) {
      return execute_expression(evaluator, syntax, wants_value);
    }
    execute_declaration(evaluator, syntax);
    break;
  case SYNTAX_LET:
  case SYNTAX_CONST:
    execute_declaration(evaluator, syntax);
    break;
  case SYNTAX_ASSIGN:
    execute_assign(evaluator, syntax);
    break;
  case SYNTAX_ASSERT:
    execute_assert(evaluator, syntax);
    break;
  case SYNTAX_YIELD:
    execute_yield(evaluator, syntax);
    break;
  case SYNTAX_WHILE:
    execute_while(evaluator, syntax);
    break;
  case SYNTAX_DIM:
  case SYNTAX_WEIGHT:
  case SYNTAX_STATE:
  case SYNTAX_ENTRY:
  case SYNTAX_IMPORT:
    evaluator_locate(evaluator, syntax);
    FAIL(evaluator, "dimensions, weights, state, entries and imports are declared only at the top "
                    "level of a file");
  case SYNTAX_INTEGER:
  case SYNTAX_FLOAT:
  case SYNTAX_STRING:
  case SYNTAX_NAME:
  case SYNTAX_ELLIPSIS:
  case SYNTAX_LIST:
  case SYNTAX_RECORD:
  case SYNTAX_COMPREHENSION:
  case SYNTAX_UNARY:
  case SYNTAX_BINARY:
  case SYNTAX_FIELD:
  case SYNTAX_INDEX:
  case SYNTAX_SLICE:
  case SYNTAX_CALL:
  case SYNTAX_SCAN:
  case SYNTAX_SPREAD:
  case SYNTAX_PAIR:
  case SYNTAX_LABEL:
  case SYNTAX_CLAUSE:
  case SYNTAX_BLOCK:
    return execute_expression(evaluator, syntax, wants_value);
  }
  return (Completion){0};
}

Completion execute_statement(Evaluator *evaluator, const Syntax *syntax, bool wants_value) {
  evaluator_descend(evaluator, syntax);
  Completion outcome = dispatch(evaluator, syntax, wants_value);
  evaluator_ascend(evaluator);
  return outcome;
}
