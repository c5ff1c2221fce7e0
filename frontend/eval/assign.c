// Declares and rebinds variables. Assigning to a part, as in a.b[i] = v, rebuilds each container on
// the way to it, and rebinds the variable to the outermost one.
#include <string.h>

#include "frontend/eval/evaluate.h"
#include "frontend/tensors/tensors.h"

// The left side of an assignment: a variable, and the path to a part of its value. Each key is a
// string for a field, or a list for subscripts.
typedef struct AssignTarget {
  Variable *variable;
  Objects keys;
} AssignTarget;

// The user's first name for a value is the one that dumps and generated code show.
static void name_value(Evaluator *evaluator, Object object, const Syntax *name) {
  if (object.kind != OBJECT_TENSOR || strcmp(name->text, "_") == 0) {
    return;
  }
  Value *value = object.value;
  bool is_library = name->location.source->is_library;
  if (value->name && (is_library || !map_get(&evaluator->library_names, value->name))) {
    return;
  }
  if (value->node && value->node->op == &op_global) {
    return;
  }
  value->name = name->text;
  if (is_library) {
    map_put(evaluator->context, &evaluator->library_names, name->text, name);
  }
}

static Object unpack(Evaluator *evaluator, const Syntax *targets, Object value) {
  int count = targets->items.count;
  if (value.kind == OBJECT_LIST && count_of(value) == count) {
    return value;
  }
  evaluator_locate(evaluator, targets);
  if (value.kind != OBJECT_TENSOR || value.value->type.shape.rank == 0 ||
      !dim_is(value.value->type.shape.dims[0], count)) {
    FAIL(evaluator, "cannot unpack %s into %d name%s", describe(evaluator, value), count,
         count == 1 ? "" : "s");
  }
  return iterable_of(evaluator, value);
}

void declare_pattern(Evaluator *evaluator, const Syntax *pattern, Object value) {
  if (pattern->kind == SYNTAX_LIST) {
    Object list = unpack(evaluator, pattern, value);
    for (int i = 0; i < pattern->items.count; i++) {
      declare_pattern(evaluator, pattern->items.items[i], item_at(list, i));
    }
    return;
  }
  if (!evaluator->caller) {
    evaluator_locate(evaluator, pattern);
  }
  name_value(evaluator, value, pattern);
  scope_declare(evaluator, pattern->text, value, VARIABLE_LOCAL);
}

static Variable *assigned_variable(Evaluator *evaluator, const Syntax *name) {
  Variable *variable = scope_search(evaluator, name->text);
  if (variable) {
    return variable;
  }
  SnugSuggestion suggestion = {.wanted = name->text};
  for (const Scope *scope = evaluator->scope; scope != evaluator->prelude; scope = scope->parent) {
    for (variable = scope->variables; variable; variable = variable->next) {
      snug_suggestion_consider(&suggestion, variable->name);
    }
  }
  evaluator_locate(evaluator, name);
  FAIL(evaluator, "unknown name `%s` (a new variable needs `let`)%s", name->text,
       suggestion_text(evaluator->context, &suggestion));
}

static void find_place(Evaluator *evaluator, const Syntax *target, AssignTarget *place) {
  if (target->kind == SYNTAX_NAME) {
    place->variable = assigned_variable(evaluator, target);
    return;
  }
  if (target->kind != SYNTAX_FIELD && target->kind != SYNTAX_INDEX) {
    evaluator_locate(evaluator, target);
    FAIL(evaluator, "only a variable, a field or an indexed part can be assigned");
  }
  evaluator_descend(evaluator, target);
  find_place(evaluator, target->first, place);
  Object root = place->variable->value;
  if (target->kind == SYNTAX_INDEX) {
    int base = evaluator->stack.count;
    evaluate_items(evaluator, target);
    PUSH(evaluator->context, place->keys, stack_pop_list(evaluator, base));
  } else if (root.kind == OBJECT_MODULE && place->keys.count == 0) {
    evaluator_locate(evaluator, target);
    place->variable = scope_member(evaluator, root.module, target->text);
  } else {
    PUSH(evaluator->context, place->keys, object_string(target->text));
  }
  evaluator_ascend(evaluator);
}

static Object part_at(Evaluator *evaluator, Object whole, Object key) {
  return key.kind == OBJECT_STRING ? field_of(evaluator, whole, key.string)
                                   : index_into(evaluator, whole, key);
}

static const char *place_text(Evaluator *evaluator, const AssignTarget *place) {
  Text text = text_new(evaluator->context);
  text_append(&text, place->variable->name);
  FOR_EACH (key, place->keys) {
    text_format(&text, "%s%s", key.kind == OBJECT_STRING ? "." : "",
                object_text(evaluator->budget, key));
  }
  return text_string(&text);
}

// Weights and state keep their structure and their types.
static Object conform_to_old(Evaluator *evaluator, const AssignTarget *place, Object old,
                             Object value) {
  Budget *budget = evaluator->budget;
  const char *root = place_text(evaluator, place);
  Objects leaves = tree_leaves_like(budget, old, value, root, "as it was declared");
  Objects old_leaves = tree_leaves(budget, old);
  Names paths = tree_paths(budget, old, root);
  for (int i = 0; i < leaves.count; i++) {
    Type type = old_leaves.items[i].value->type;
    leaves.items[i] = object_tensor(conform(evaluator, leaves.items[i], type, paths.items[i], ""));
  }
  return tree_rebuild(budget, old, leaves.items);
}

// `whole` is what the first `depth` keys lead to.
static Object replace(Evaluator *evaluator, const AssignTarget *place, int depth, Object whole,
                      Object value) {
  bool is_persistent = place->variable->kind == VARIABLE_PERSISTENT;
  if (depth == place->keys.count) {
    return is_persistent ? conform_to_old(evaluator, place, whole, value) : value;
  }
  Object key = place->keys.items[depth];
  if (key.kind == OBJECT_STRING && whole.kind != OBJECT_RECORD) {
    FAIL(evaluator, "cannot assign the field `%s` of %s", key.string, describe(evaluator, whole));
  }
  // A part of a tensor is broadcast, and a subscript may add a key to an ordinary record.
  bool needs_old = depth + 1 < place->keys.count || key.kind == OBJECT_STRING ||
                   (is_persistent && whole.kind != OBJECT_TENSOR);
  if (needs_old) {
    value = replace(evaluator, place, depth + 1, part_at(evaluator, whole, key), value);
  }
  return key.kind == OBJECT_STRING ? record_with(whole, key.string, value)
                                   : index_replace(evaluator, whole, key, value);
}

static void check_assignable(Evaluator *evaluator, const Variable *variable) {
  bool is_in_entry = evaluator->builder->function->kind == FUNCTION_ENTRY;
  if (variable->kind == VARIABLE_CONSTANT) {
    FAIL(evaluator, "`%s` is %s, and cannot be assigned; `let` declares a new variable",
         variable->name, is_function(variable->value) ? "a function" : "a constant");
  }
  if (variable->kind == VARIABLE_PERSISTENT && !is_in_entry) {
    FAIL(evaluator, "`%s` is a weight or a state, which only an entry can assign", variable->name);
  }
  if (variable->kind == VARIABLE_LOCAL && is_in_entry && !variable->region) {
    FAIL(evaluator, "an entry cannot assign `%s`, which is declared outside it; make it a `state`",
         variable->name);
  }
}

static void store(Evaluator *evaluator, const Syntax *target, const AssignTarget *place,
                  Object value) {
  evaluator_locate(evaluator, target);
  check_assignable(evaluator, place->variable);
  value = replace(evaluator, place, 0, place->variable->value, value);
  while (target->kind != SYNTAX_NAME) {
    target = target->first;
  }
  name_value(evaluator, value, target);
  variable_set(evaluator, place->variable, value);
}

static void assign(Evaluator *evaluator, const Syntax *target, Object value) {
  if (target->kind == SYNTAX_LIST) {
    Object list = unpack(evaluator, target, value);
    for (int i = 0; i < target->items.count; i++) {
      assign(evaluator, target->items.items[i], item_at(list, i));
    }
  } else if (target->kind != SYNTAX_NAME || strcmp(target->text, "_") != 0) {
    AssignTarget place = {0};
    find_place(evaluator, target, &place);
    store(evaluator, target, &place, value);
  }
}

void execute_assign(Evaluator *evaluator, const Syntax *syntax) {
  if (syntax->operation == OPERATION_NONE) {
    assign(evaluator, syntax->first, evaluate(evaluator, syntax->second));
    return;
  }
  AssignTarget place = {0};
  find_place(evaluator, syntax->first, &place);
  evaluator_locate(evaluator, syntax->first);
  Object old = place.variable->value;
  FOR_EACH (key, place.keys) {
    old = part_at(evaluator, old, key);
  }
  Object operand = evaluate(evaluator, syntax->second);
  evaluator_locate(evaluator, syntax);
  store(evaluator, syntax->first, &place, apply_binary(evaluator, syntax->operation, old, operand));
}
