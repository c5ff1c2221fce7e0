// Calls: matches arguments with parameters, and inlines the function or runs the builtin.
#include <string.h>

#include "frontend/eval/builtins/builtins.h"
#include "frontend/eval/evaluate.h"
#include "frontend/tensors/excess.h"
#include "frontend/tensors/tensors.h"

typedef struct CallArguments {
  const Object *values; // The positional ones, and then those of the keywords.
  int positional_count;
  Vector(const Syntax *) keywords;
} CallArguments;

Object closure_new(Evaluator *evaluator, const Syntax *function) {
  Closure *closure = budget_allocate(evaluator->budget, 1, sizeof(Closure));
  *closure = (Closure){function, evaluator->scope};
  scope_capture(evaluator->scope);
  return (Object){.kind = OBJECT_CLOSURE, .closure = closure};
}

static const char *function_name(Object function) {
  if (function.kind == OBJECT_BUILTIN) {
    return function.builtin->name;
  }
  return function.closure->function->text ? function.closure->function->text : "fn";
}

// Null past the last one. A parameter like `*rest` has no name that a keyword could use.
static const char *parameter_name(Object function, int position) {
  if (function.kind == OBJECT_BUILTIN) {
    return position < MAX_BUILTIN_PARAMETERS ? function.builtin->parameters[position] : NULL;
  }
  const Syntax *syntax = function.closure->function;
  if (position >= syntax->items.count) {
    return NULL;
  }
  const Syntax *parameter = syntax->items.items[position];
  return parameter->kind == SYNTAX_SPREAD ? "..." : parameter->text;
}

static const char *signature_text(Evaluator *evaluator, Object function) {
  Text text = text_new(evaluator->context);
  text_format(&text, "%s(", function_name(function));
  for (int i = 0; parameter_name(function, i); i++) {
    text_format(&text, "%s%s", i ? ", " : "", parameter_name(function, i));
  }
  text_append(&text, ")");
  return text_string(&text);
}

static _Noreturn void fail_unknown_keyword(Evaluator *evaluator, Object function,
                                           const Syntax *keyword) {
  static const char *const synonyms[][2] = {{"dim", "axis"}, {"dims", "axes"}, {"axes", "axis"}};
  SnugSuggestion suggestion = {.wanted = keyword->text};
  for (int i = 0; parameter_name(function, i); i++) {
    snug_suggestion_consider(&suggestion, parameter_name(function, i));
    for (int j = 0; j < COUNT_OF(synonyms); j++) {
      if (strcmp(keyword->text, synonyms[j][0]) == 0 &&
          strcmp(parameter_name(function, i), synonyms[j][1]) == 0) {
        suggestion.best = synonyms[j][1];
      }
    }
  }
  evaluator_locate(evaluator, keyword);
  FAIL(evaluator, "`%s` has no parameter `%s`%s", signature_text(evaluator, function),
       keyword->text, suggestion_text(evaluator->context, &suggestion));
}

// `by_position` parameters can take positional arguments, and with `takes_more` the rest may too.
static void check_arguments(Evaluator *evaluator, Object function, const CallArguments *arguments,
                            int by_position, bool takes_more) {
  if (arguments->positional_count > by_position && !takes_more) {
    FAIL(evaluator, "`%s` takes at most %d argument%s, but is given %d",
         signature_text(evaluator, function), by_position, by_position == 1 ? "" : "s",
         arguments->positional_count);
  }
  FOR_EACH (keyword, arguments->keywords) {
    int position = 0;
    while (parameter_name(function, position) &&
           strcmp(parameter_name(function, position), keyword->text) != 0) {
      position++;
    }
    if (!parameter_name(function, position)) {
      fail_unknown_keyword(evaluator, function, keyword);
    }
    bool is_repeated = position < arguments->positional_count && position < by_position;
    for (int i = 0; i < keyword_at; i++) {
      is_repeated |= strcmp(arguments->keywords.items[i]->text, keyword->text) == 0;
    }
    if (is_repeated) {
      evaluator_locate(evaluator, keyword);
      FAIL(evaluator, "the argument `%s` is given twice", keyword->text);
    }
  }
}

// The argument for a parameter, or null. `position` is -1 if only a keyword can give it.
static const Object *argument_for(const CallArguments *arguments, const char *name, int position) {
  if (position >= 0 && position < arguments->positional_count) {
    return &arguments->values[position];
  }
  FOR_EACH (keyword, arguments->keywords) {
    if (strcmp(keyword->text, name) == 0) {
      return &arguments->values[arguments->positional_count + keyword_at];
    }
  }
  return NULL;
}

static _Noreturn void fail_missing(Evaluator *evaluator, Object function, const char *name) {
  FAIL(evaluator, "`%s` needs the argument `%s`", signature_text(evaluator, function), name);
}

static Object call_builtin(Evaluator *evaluator, Object function, const CallArguments *arguments) {
  const Builtin *builtin = function.builtin;
  int count = 0;
  while (parameter_name(function, count)) {
    count++;
  }
  check_arguments(evaluator, function, arguments, count, false);
  Object values[MAX_BUILTIN_PARAMETERS] = {0};
  for (int i = 0; i < count; i++) {
    const Object *argument = argument_for(arguments, builtin->parameters[i], i);
    if (!argument && i < builtin->required_count) {
      fail_missing(evaluator, function, builtin->parameters[i]);
    }
    values[i] = argument ? *argument : object_none();
  }
  return builtin->call ? builtin->call(evaluator, values)
                       : apply_elementwise(evaluator, builtin->op, values);
}

// Default values are evaluated in the callee's scope, so they see the parameters before them.
static void declare_parameters(Evaluator *evaluator, Object function,
                               const CallArguments *arguments, int by_position) {
  FOR_EACH (parameter, function.closure->function->items) {
    if (parameter->kind == SYNTAX_SPREAD) {
      int extra = arguments->positional_count - parameter_at;
      Object rest = extra > 0 ? list_new(evaluator->budget, arguments->values + parameter_at, extra)
                              : list_new(evaluator->budget, NULL, 0);
      scope_declare(evaluator, parameter->first->text, rest, VARIABLE_LOCAL);
      continue;
    }
    const Object *argument =
        argument_for(arguments, parameter->text, parameter_at < by_position ? parameter_at : -1);
    if (!argument && !parameter->first) {
      evaluator->context->location = evaluator->caller;
      fail_missing(evaluator, function, parameter->text);
    }
    if (scope_find(evaluator->scope, parameter->text) && strcmp(parameter->text, "_") != 0) {
      evaluator_locate(evaluator, parameter);
      FAIL(evaluator, "two parameters are named `%s`", parameter->text);
    }
    scope_declare(evaluator, parameter->text,
                  argument ? *argument : evaluate(evaluator, parameter->first), VARIABLE_LOCAL);
  }
}

static Object call_closure(Evaluator *evaluator, Object function, const CallArguments *arguments) {
  const Syntax *syntax = function.closure->function;
  int by_position = 0;
  while (by_position < syntax->items.count &&
         syntax->items.items[by_position]->kind != SYNTAX_SPREAD) {
    by_position++;
  }
  check_arguments(evaluator, function, arguments, by_position, by_position < syntax->items.count);
  if (++evaluator->call_depth > MAX_CALL_DEPTH) {
    FAIL(evaluator, "calls are nested more than %d deep; is this recursion endless?",
         MAX_CALL_DEPTH);
  }
  const Location *outer_caller = evaluator->caller;
  evaluator->caller = evaluator->context->location;
  Scope *outer = scope_open(evaluator, function.closure->scope);
  Excess own;
  Excess *outer_excess = excess_enter(evaluator, syntax->location.source->is_library, &own);
  declare_parameters(evaluator, function, arguments, by_position);
  Object result =
      outcome_of_function(evaluator, execute_statements(evaluator, syntax->third, true));
  evaluator->excess = outer_excess;
  scope_close(evaluator, outer);
  evaluator->context->location = evaluator->caller;
  evaluator->caller = outer_caller;
  evaluator->call_depth--;
  return result;
}

static Object call(Evaluator *evaluator, Object function, const CallArguments *arguments) {
  if (function.kind == OBJECT_CLOSURE) {
    return call_closure(evaluator, function, arguments);
  }
  if (function.kind == OBJECT_BUILTIN) {
    return call_builtin(evaluator, function, arguments);
  }
  if (function.kind != OBJECT_ELEMENT) {
    FAIL(evaluator, "%s is not a function", describe(evaluator, function));
  }
  if (arguments->positional_count != 1 || arguments->keywords.count > 0) {
    FAIL(evaluator, "`%s(x)` casts one argument", snug_element_name(function.element));
  }
  return apply_cast(evaluator, arguments->values[0], function.element);
}

Object call_function(Evaluator *evaluator, Object function, const Object *arguments, int count) {
  return call(evaluator, function,
              &(CallArguments){.values = arguments, .positional_count = count});
}

// x.f(...) on a tensor means the prelude's f(x, ...), so it pushes x as the first argument.
static Object evaluate_callee(Evaluator *evaluator, const Syntax *callee) {
  if (callee->kind != SYNTAX_FIELD) {
    return evaluate(evaluator, callee);
  }
  Object object = evaluate(evaluator, callee->first);
  evaluator_locate(evaluator, callee);
  if (object.kind != OBJECT_TENSOR) {
    return field_of(evaluator, object, callee->text);
  }
  stack_push(evaluator, object);
  Scope *own = evaluator->scope;
  evaluator->scope = evaluator->prelude;
  Object method = scope_resolve(evaluator, callee)->value;
  evaluator->scope = own;
  return method;
}

static void push_argument(Evaluator *evaluator, const Syntax *item, CallArguments *arguments) {
  if (item->kind != SYNTAX_LABEL && arguments->keywords.count > 0) {
    evaluator_locate(evaluator, item);
    FAIL(evaluator, "a positional argument cannot follow a keyword argument");
  }
  if (item->kind == SYNTAX_LABEL) {
    PUSH(evaluator->context, arguments->keywords, item);
    stack_push(evaluator, evaluate(evaluator, item->first));
  } else {
    evaluate_item(evaluator, item);
  }
}

Object evaluate_call(Evaluator *evaluator, const Syntax *syntax) {
  int base = evaluator->stack.count;
  Object function = evaluate_callee(evaluator, syntax->first);
  CallArguments arguments = {0};
  FOR_EACH (item, syntax->items) {
    push_argument(evaluator, item, &arguments);
  }
  arguments.positional_count = evaluator->stack.count - base - arguments.keywords.count;
  arguments.values = evaluator->stack.items + base;
  evaluator_locate(evaluator, syntax);
  Object result = call(evaluator, function, &arguments);
  evaluator->stack.count = base;
  return result;
}
