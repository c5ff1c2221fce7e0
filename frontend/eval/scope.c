// Scopes and their variables. An unrolled loop opens a scope for each round and each call, so those
// that no closure has captured are used again.
#include <string.h>

#include "frontend/eval/evaluator.h"
#include "frontend/library.h"

enum { MOST_UNINDEXED = 12 };

Scope *scope_open(Evaluator *evaluator, Scope *parent) {
  Scope *scope = evaluator->free_scopes;
  if (scope) {
    evaluator->free_scopes = scope->parent;
  } else {
    scope = budget_allocate(evaluator->budget, 1, sizeof(Scope));
  }
  *scope = (Scope){.parent = parent};
  Scope *outer = evaluator->scope;
  evaluator->scope = scope;
  return outer;
}

void scope_close(Evaluator *evaluator, Scope *outer) {
  Scope *scope = evaluator->scope;
  evaluator->scope = outer;
  if (scope->is_captured) {
    return;
  }
  while (scope->variables) {
    Variable *variable = scope->variables;
    scope->variables = variable->next;
    variable->next = evaluator->free_variables;
    evaluator->free_variables = variable;
  }
  scope->parent = evaluator->free_scopes;
  evaluator->free_scopes = scope;
}

void scope_capture(Scope *scope) {
  for (; scope && !scope->is_captured; scope = scope->parent) {
    scope->is_captured = true;
  }
}

Variable *scope_find(const Scope *scope, const char *name) {
  if (scope->count > MOST_UNINDEXED) {
    return map_get_string(&scope->index, name);
  }
  Variable *variable = scope->variables;
  while (variable && (variable->name[0] != name[0] || strcmp(variable->name, name) != 0)) {
    variable = variable->next;
  }
  return variable;
}

Variable *scope_search(const Evaluator *evaluator, const char *name) {
  Variable *variable = NULL;
  for (const Scope *scope = evaluator->scope; scope && !variable; scope = scope->parent) {
    variable = scope_find(scope, name);
  }
  return variable;
}

const char *suggestion_text(Context *context, const SnugSuggestion *suggestion) {
  return suggestion->best ? string_format(context, "; did you mean `%s`?", suggestion->best) : "";
}

static void consider_all(SnugSuggestion *suggestion, const Scope *scope) {
  for (const Variable *variable = scope->variables; variable; variable = variable->next) {
    snug_suggestion_consider(suggestion, variable->name);
  }
}

Variable *scope_resolve(Evaluator *evaluator, const Syntax *name) {
  Variable *variable = scope_search(evaluator, name->text);
  if (variable) {
    variable->is_read = true;
    return variable;
  }
  evaluator_locate(evaluator, name);
  if (library_has_module(evaluator->context, name->text)) {
    FAIL(evaluator, "unknown name `%s`; the library needs `import %s`", name->text, name->text);
  }
  SnugSuggestion suggestion = {.wanted = name->text};
  for (const Scope *scope = evaluator->scope; scope; scope = scope->parent) {
    consider_all(&suggestion, scope);
  }
  FAIL(evaluator, "unknown name `%s`%s", name->text,
       suggestion_text(evaluator->context, &suggestion));
}

Variable *scope_member(Evaluator *evaluator, const Scope *module, const char *name) {
  Variable *variable = scope_find(module, name);
  if (!variable) {
    SnugSuggestion suggestion = {.wanted = name};
    consider_all(&suggestion, module);
    FAIL(evaluator, "the module `%s` has no `%s`%s", module->name, name,
         suggestion_text(evaluator->context, &suggestion));
  }
  variable->is_read = true;
  return variable;
}

static Variable *add_variable(Evaluator *evaluator, Scope *scope, const char *name) {
  enum { BYTES_PER_INDEXED = 128 };
  Variable *variable = evaluator->free_variables;
  if (variable) {
    evaluator->free_variables = variable->next;
  } else {
    variable = budget_allocate(evaluator->budget, 1, sizeof(Variable));
  }
  *variable = (Variable){.name = name, .next = scope->variables};
  scope->variables = variable;
  scope->count++;
  bool is_indexed = scope->count > MOST_UNINDEXED;
  for (const Variable *missing = variable;
       is_indexed && missing && !map_get_string(&scope->index, missing->name);
       missing = missing->next) {
    budget_reserve(evaluator->budget, BYTES_PER_INDEXED);
    map_put_string(evaluator->context, &scope->index, missing->name, missing);
  }
  return variable;
}

Variable *scope_declare(Evaluator *evaluator, const char *name, Object value, VariableKind kind) {
  Variable *variable = scope_find(evaluator->scope, name);
  if (!variable) {
    variable = add_variable(evaluator, evaluator->scope, name);
  } else if (variable->kind != VARIABLE_LOCAL || kind != VARIABLE_LOCAL) {
    FAIL(evaluator, "`%s` is already declared", name);
  }
  variable->value = value;
  variable->kind = kind;
  variable->region = evaluator->region;
  return variable;
}
