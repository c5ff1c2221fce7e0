// Evaluates expressions. Each form evaluates its parts first, and only then makes its own place the
// context's location, so that errors and new nodes point at it.
#include "frontend/eval/control.h"
#include "frontend/eval/evaluate.h"

Object iterable_of(Evaluator *evaluator, Object object) {
  if (object.kind == OBJECT_LIST) {
    return object;
  }
  int base = evaluator->stack.count;
  if (object.kind == OBJECT_RECORD) {
    for (int i = 0; i < count_of(object); i++) {
      stack_push(evaluator, object_string(key_at(object, i)));
    }
    return stack_pop_list(evaluator, base);
  }
  if (object.kind != OBJECT_TENSOR || object.value->type.shape.rank == 0) {
    FAIL(evaluator, "expected a list, but found %s", describe(evaluator, object));
  }
  const Dim *rows = object.value->type.shape.dims[0];
  if (!dim_is_constant(rows) || rows->constant > MAX_OPERATIONS / 2) {
    FAIL(evaluator, "cannot unroll the %s rows of %s at compile time; use `scan`", dim_text(rows),
         describe(evaluator, object));
  }
  for (int64_t row = 0; row < rows->constant; row++) {
    Object subscript = object_integer(row);
    stack_push(evaluator,
               index_into(evaluator, object, list_new(evaluator->budget, &subscript, 1)));
  }
  return stack_pop_list(evaluator, base);
}

Object condition_of(Evaluator *evaluator, Object object) {
  if (object.kind == OBJECT_TENSOR && object.value->type.shape.rank > 0) {
    FAIL(evaluator,
         "a condition must be a scalar, but this is %s; use `where` to choose element by element, "
         "or `all` or `any`",
         describe(evaluator, object));
  }
  bool is_bool_tensor = object.kind == OBJECT_TENSOR && object.value->type.element == SNUG_BOOL;
  if (object.kind == OBJECT_BOOL || is_bool_tensor) {
    return object;
  }
  if (is_numeric(object)) {
    return apply_binary(evaluator, OPERATION_NOT_EQUAL, object, object_integer(0));
  }
  if (is_collection(object)) {
    return object_bool(count_of(object) > 0);
  }
  return object_bool(object.kind == OBJECT_STRING ? *object.string : object.kind != OBJECT_NONE);
}

// Locating costs memory inside a call, and a boolean needs no place.
Object evaluate_condition(Evaluator *evaluator, const Syntax *syntax) {
  Object condition = evaluate(evaluator, syntax);
  if (condition.kind != OBJECT_BOOL) {
    evaluator_locate(evaluator, syntax);
  }
  return condition_of(evaluator, condition);
}

static Object evaluate_spread(Evaluator *evaluator, const Syntax *spread) {
  Object object = evaluate(evaluator, spread->first);
  evaluator_locate(evaluator, spread);
  return iterable_of(evaluator, object);
}

void evaluate_item(Evaluator *evaluator, const Syntax *item) {
  if (item->kind != SYNTAX_SPREAD) {
    stack_push(evaluator, evaluate(evaluator, item));
    return;
  }
  Object list = evaluate_spread(evaluator, item);
  for (int i = 0; i < count_of(list); i++) {
    stack_push(evaluator, item_at(list, i));
  }
}

static void push_items(Evaluator *evaluator, const Syntax *parent, int from) {
  for (int i = from; i < parent->items.count; i++) {
    evaluate_item(evaluator, parent->items.items[i]);
  }
}

void evaluate_items(Evaluator *evaluator, const Syntax *parent) {
  push_items(evaluator, parent, 0);
}

// [*a, x] extends `a` rather than copying it, so a list that grows in a loop takes linear time.
static Object evaluate_list(Evaluator *evaluator, const Syntax *syntax) {
  int base = evaluator->stack.count;
  if (syntax->items.count == 0 || syntax->items.items[0]->kind != SYNTAX_SPREAD) {
    push_items(evaluator, syntax, 0);
    return stack_pop_list(evaluator, base);
  }
  Object list = evaluate_spread(evaluator, syntax->items.items[0]);
  push_items(evaluator, syntax, 1);
  int added = evaluator->stack.count - base;
  if (count_of(list) > 8 * added) {
    for (int i = 0; i < added; i++) {
      list = list_appended(list, evaluator->stack.items[base + i]);
    }
    evaluator->stack.count = base;
    return list;
  }
  for (int i = 0; i < count_of(list); i++) {
    stack_push(evaluator, item_at(list, i));
  }
  for (int i = 0; i < added; i++) {
    stack_push(evaluator, evaluator->stack.items[base + i]);
  }
  list = stack_pop_list(evaluator, base + added);
  evaluator->stack.count = base;
  return list;
}

static Object add_spread_fields(Evaluator *evaluator, Object record, const Syntax *spread) {
  Object other = evaluate(evaluator, spread->first);
  evaluator_locate(evaluator, spread);
  if (other.kind != OBJECT_RECORD) {
    FAIL(evaluator, "only a record can be spread into a record, not %s",
         describe(evaluator, other));
  }
  if (count_of(record) == 0) {
    return other;
  }
  for (int i = 0; i < count_of(other); i++) {
    record = record_with(record, key_at(other, i), item_at(other, i));
  }
  return record;
}

// A key may replace one that was spread or made in an earlier round, but not one written beside it.
static Object add_fields(Evaluator *evaluator, Object record, const Syntax *syntax) {
  bool may_replace = count_of(record) > 0;
  FOR_EACH (field, syntax->items) {
    if (field->kind == SYNTAX_SPREAD) {
      record = add_spread_fields(evaluator, record, field);
      may_replace = true;
      continue;
    }
    Object key = evaluate(evaluator, field->first);
    Object value = evaluate(evaluator, field->second);
    evaluator_locate(evaluator, field);
    if (key.kind != OBJECT_STRING) {
      FAIL(evaluator, "a record's key must be a string, not %s", describe(evaluator, key));
    }
    if (!may_replace && record_find(record, key.string) >= 0) {
      FAIL(evaluator, "the field `%s` is given twice", key.string);
    }
    record = record_with(record, key.string, value);
  }
  return record;
}

// Runs the clauses from `position` on. A list's items go on the stack, a record's into `*record`.
static void comprehend(Evaluator *evaluator, const Syntax *syntax, int position, Object *record) {
  if (position == syntax->items.count) {
    if (syntax->first->kind == SYNTAX_RECORD) {
      *record = add_fields(evaluator, *record, syntax->first);
    } else {
      push_items(evaluator, syntax->first, 0);
    }
    return;
  }
  const Syntax *clause = syntax->items.items[position];
  evaluator_descend(evaluator, clause);
  Object subject = evaluate(evaluator, clause->second);
  evaluator_locate(evaluator, clause->second);
  subject = clause->first ? iterable_of(evaluator, subject) : condition_of(evaluator, subject);
  if (subject.kind == OBJECT_TENSOR) {
    FAIL(evaluator, "the condition of a comprehension must be known at compile time");
  }
  if (!clause->first && subject.integer) {
    comprehend(evaluator, syntax, position + 1, record);
  }
  for (int i = 0; clause->first && i < count_of(subject); i++) {
    Scope *outer = scope_open(evaluator, evaluator->scope);
    declare_pattern(evaluator, clause->first, item_at(subject, i));
    comprehend(evaluator, syntax, position + 1, record);
    scope_close(evaluator, outer);
  }
  evaluator_ascend(evaluator);
}

static Object evaluate_comprehension(Evaluator *evaluator, const Syntax *syntax) {
  bool is_record = syntax->first->kind == SYNTAX_RECORD;
  int base = evaluator->stack.count;
  Object record = is_record ? record_new(evaluator->budget) : object_none();
  comprehend(evaluator, syntax, 0, &record);
  return is_record ? record : stack_pop_list(evaluator, base);
}

static Object finish_binary(Evaluator *evaluator, const Syntax *syntax, Object left) {
  bool is_logical = syntax->operation == OPERATION_AND || syntax->operation == OPERATION_OR;
  if (is_logical && left.kind != OBJECT_TENSOR) {
    if (left.kind != OBJECT_BOOL) {
      evaluator_locate(evaluator, syntax);
    }
    Object truth = condition_of(evaluator, left);
    if (truth.kind == OBJECT_BOOL) {
      bool is_decided = truth.integer == (syntax->operation == OPERATION_OR);
      return is_decided ? left : evaluate(evaluator, syntax->second);
    }
    left = truth;
  }
  Object right = evaluate(evaluator, syntax->second);
  evaluator_locate(evaluator, syntax);
  return apply_binary(evaluator, syntax->operation, left, right);
}

// a + b + c + ... is as deep as it is long, so its left edge is walked without recursion.
static Object evaluate_binary(Evaluator *evaluator, const Syntax *syntax) {
  int base = evaluator->pending.count;
  for (; syntax->kind == SYNTAX_BINARY; syntax = syntax->first) {
    PUSH(evaluator->context, evaluator->pending, syntax);
  }
  Object result = evaluate(evaluator, syntax);
  while (evaluator->pending.count > base) {
    result = finish_binary(evaluator, evaluator->pending.items[--evaluator->pending.count], result);
  }
  return result;
}

static Object evaluate_unary(Evaluator *evaluator, const Syntax *syntax) {
  Object operand = evaluate(evaluator, syntax->first);
  evaluator_locate(evaluator, syntax);
  return apply_unary(evaluator, syntax->operation, operand);
}

static Object evaluate_field(Evaluator *evaluator, const Syntax *syntax) {
  Object object = evaluate(evaluator, syntax->first);
  evaluator_locate(evaluator, syntax);
  return field_of(evaluator, object, syntax->text);
}

static Object evaluate_index(Evaluator *evaluator, const Syntax *syntax) {
  Object object = evaluate(evaluator, syntax->first);
  int base = evaluator->stack.count;
  push_items(evaluator, syntax, 0);
  evaluator_locate(evaluator, syntax);
  return index_into(evaluator, object, stack_pop_list(evaluator, base));
}

static Object evaluate_slice(Evaluator *evaluator, const Syntax *syntax) {
  Slice *slice = budget_allocate(evaluator->budget, 1, sizeof(Slice));
  slice->start = syntax->first ? evaluate(evaluator, syntax->first) : object_none();
  slice->stop = syntax->second ? evaluate(evaluator, syntax->second) : object_none();
  slice->step = syntax->third ? evaluate(evaluator, syntax->third) : object_none();
  return (Object){.kind = OBJECT_SLICE, .slice = slice};
}

static Object evaluate_if(Evaluator *evaluator, const Syntax *syntax) {
  return outcome_inside(evaluator, execute_if(evaluator, syntax, true),
                        "an `if` whose value is used");
}

static Object evaluate_literal(Evaluator *evaluator, const Syntax *syntax) {
  (void)evaluator;
  if (syntax->kind == SYNTAX_INTEGER) {
    return object_unsigned(syntax->integer);
  }
  if (syntax->kind == SYNTAX_FLOAT) {
    return object_float(syntax->real);
  }
  return syntax->kind == SYNTAX_STRING ? object_string(syntax->text)
                                       : (Object){.kind = OBJECT_ELLIPSIS};
}

static Object evaluate_name(Evaluator *evaluator, const Syntax *syntax) {
  return scope_resolve(evaluator, syntax)->value;
}

static Object evaluate_record(Evaluator *evaluator, const Syntax *syntax) {
  return add_fields(evaluator, record_new(evaluator->budget), syntax);
}

// A table, unlike a switch, keeps the forms' locals out of this frame, which recursion repeats.
Object evaluate(Evaluator *evaluator, const Syntax *syntax) {
  static Object (*const forms[])(Evaluator *, const Syntax *) = {
      [SYNTAX_INTEGER] = evaluate_literal, [SYNTAX_FLOAT] = evaluate_literal,
      [SYNTAX_STRING] = evaluate_literal,  [SYNTAX_ELLIPSIS] = evaluate_literal,
      [SYNTAX_NAME] = evaluate_name,       [SYNTAX_LIST] = evaluate_list,
      [SYNTAX_RECORD] = evaluate_record,   [SYNTAX_COMPREHENSION] = evaluate_comprehension,
      [SYNTAX_UNARY] = evaluate_unary,     [SYNTAX_BINARY] = evaluate_binary,
      [SYNTAX_FIELD] = evaluate_field,     [SYNTAX_INDEX] = evaluate_index,
      [SYNTAX_SLICE] = evaluate_slice,     [SYNTAX_CALL] = evaluate_call,
      [SYNTAX_FUNCTION] = closure_new,     [SYNTAX_IF] = evaluate_if,
      [SYNTAX_SCAN] = evaluate_scan,
  };
  if ((int)syntax->kind >= COUNT_OF(forms) || !forms[syntax->kind]) {
    fail_internal(evaluator->context, "syntax of kind %d is no expression", syntax->kind);
  }
  evaluator_descend(evaluator, syntax);
  Object result = forms[syntax->kind](evaluator, syntax);
  if (result.kind == OBJECT_STRING) {
    budget_spend_on(evaluator->budget, result.string);
  }
  evaluator_ascend(evaluator);
  return result;
}
