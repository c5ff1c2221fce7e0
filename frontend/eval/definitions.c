// Parses the value of `-D NAME=VALUE`, which must be of the same kind as the `const` that it
// replaces. Otherwise `-D FLAG=False` would become a string, and any string counts as true.
#include <string.h>
#include <strings.h>

#include "frontend/eval/collection.h"
#include "frontend/eval/declarations.h"
#include "frontend/eval/evaluate.h"
#include "frontend/syntax/parse.h"

// A bit for each group of kinds that can stand in for each other.
typedef enum KindSet {
  KINDS_BOOL = 1,
  KINDS_NUMBER = 2,
  KINDS_LIST = 4,
  KINDS_STRING = 8,
  KINDS_TYPE = 16,
  KINDS_RECORD = 32,
  KINDS_FUNCTION = 64,
  KINDS_OTHER = 128,
  KINDS_ANY = 255,
} KindSet;

typedef struct Replacement {
  Evaluator *evaluator;
  const Syntax *declaration;
  const Definition *definition;
  Object declared; // `none` if it is not known.
  Object value;
} Replacement;

// Functions often take a number or a list of them, and `none` for "off".
static unsigned compatible_kinds(Object object) {
  switch (object.kind) {
  case OBJECT_NONE:
    return KINDS_ANY;
  case OBJECT_BOOL:
    return KINDS_BOOL;
  case OBJECT_INTEGER:
  case OBJECT_FLOAT:
  case OBJECT_DIM:
  case OBJECT_FORMULA:
    return KINDS_NUMBER;
  case OBJECT_TENSOR:
    return KINDS_LIST | (object.value->type.element == SNUG_BOOL ? KINDS_BOOL : KINDS_NUMBER);
  case OBJECT_LIST:
    return KINDS_LIST | (count_of(object) > 0 ? compatible_kinds(item_at(object, 0)) & KINDS_NUMBER
                                              : KINDS_NUMBER);
  case OBJECT_STRING:
    return KINDS_STRING;
  case OBJECT_ELEMENT:
  case OBJECT_TYPE:
    return KINDS_TYPE;
  case OBJECT_RECORD:
    return KINDS_RECORD;
  case OBJECT_CLOSURE:
  case OBJECT_BUILTIN:
    return KINDS_FUNCTION;
  case OBJECT_SLICE:
  case OBJECT_ELLIPSIS:
  case OBJECT_MODULE:
    break;
  }
  return KINDS_OTHER;
}

// What the item at a position replaces: the field of its name, or the items of a list if they are
// all of one kind. Otherwise `none`.
static Object counterpart(Object declared, Object value, int position) {
  if (declared.kind == OBJECT_RECORD) {
    int field = record_find(declared, key_at(value, position));
    return field < 0 ? object_none() : item_at(declared, field);
  }
  for (int i = 1; i < count_of(declared); i++) {
    if (item_at(declared, i).kind != item_at(declared, 0).kind) {
      return object_none();
    }
  }
  return count_of(declared) > 0 ? item_at(declared, 0) : object_none();
}

// The value in the kind of the declared one, where it has a plain meaning there.
static Object conformed(const Replacement *replacement, Object value, Object declared) {
  Evaluator *evaluator = replacement->evaluator;
  bool is_integer = value.kind == OBJECT_INTEGER && !value.is_large;
  if (is_integer && declared.kind == OBJECT_BOOL && (value.integer == 0 || value.integer == 1)) {
    return object_bool(value.integer);
  }
  if (is_integer && declared.kind == OBJECT_FLOAT) {
    return object_float((double)value.integer);
  }
  if (!(compatible_kinds(value) & compatible_kinds(declared))) {
    const Definition *definition = replacement->definition;
    fail_at(evaluator->context, &replacement->declaration->location,
            "-D %s=%s gives %s in place of %s%s", definition->name, definition->value,
            describe(evaluator, value), describe(evaluator, declared),
            declared.kind == OBJECT_BOOL ? "; write true or false" : "");
  }
  for (int i = 0; is_collection(value) && value.kind == declared.kind && i < count_of(value); i++) {
    Object item = conformed(replacement, item_at(value, i), counterpart(declared, value, i));
    value = collection_with(value, i, item);
  }
  return value;
}

static bool is_among(const char *word, const char *first, const char *second) {
  return strcasecmp(word, first) == 0 || strcasecmp(word, second) == 0;
}

// A word that names nothing: a constant as other languages spell it, or else a string.
static Object value_of_word(const Replacement *replacement, const char *word) {
  if (replacement->declared.kind == OBJECT_STRING) {
    return object_string(word);
  }
  if (is_among(word, "true", "false")) {
    return object_bool(strcasecmp(word, "true") == 0);
  }
  if (is_among(word, "none", "null")) {
    return object_none();
  }
  bool is_yes = is_among(word, "yes", "on");
  if (!is_yes && !is_among(word, "no", "off")) {
    return object_string(word);
  }
  if (replacement->declared.kind == OBJECT_NONE) {
    fail_at(replacement->evaluator->context, &replacement->declaration->location,
            "-D %s=%s could be a boolean or a string; write %s or '\"%s\"'",
            replacement->definition->name, word, is_yes ? "true" : "false", word);
  }
  return object_bool(is_yes);
}

static void evaluate_definition(void *data) {
  Replacement *replacement = data;
  Evaluator *evaluator = replacement->evaluator;
  const char *text = replacement->definition->value;
  Source *source = NEW(evaluator->context, Source);
  *source = (Source){string_format(evaluator->context, "-D %s", replacement->definition->name),
                     text, strlen(text), false};
  const Syntax *syntax = parse_expression(evaluator->context, source);
  bool is_word = syntax->kind == SYNTAX_NAME && !scope_search(evaluator, syntax->text);
  Object value = is_word ? value_of_word(replacement, syntax->text) : evaluate(evaluator, syntax);
  replacement->value = conformed(replacement, value, replacement->declared);
}

static void evaluate_declared(void *data) {
  Replacement *replacement = data;
  replacement->declared = evaluate(replacement->evaluator, replacement->declaration->first);
}

// Evaluates the value that the source declares, to learn its kind. That may fail under the other
// definitions, which is no error. It is built in a separate function, costs no budget, and the
// evaluator's state is restored afterwards.
static Object declared_value(Evaluator *evaluator, const Syntax *declaration) {
  Evaluator before = *evaluator;
  Budget budget = *evaluator->budget;
  Replacement replacement = {evaluator, declaration, .declared = object_none()};
  evaluator_switch(evaluator, builder_new(evaluator->model.module, FUNCTION_INITIALIZER,
                                          declaration->text, NULL));
  context_attempt(evaluator->context, evaluate_declared, &replacement);
  *evaluator->budget = budget;
  evaluator_rewind(evaluator, &before);
  return replacement.declared;
}

// What replaces a string literal needs no quotes, which a shell would take anyway.
Object overriding_value(Evaluator *evaluator, const Syntax *syntax, const Definition *definition) {
  const char *text = definition->value;
  if (syntax->first->kind == SYNTAX_STRING && text[0] != '"' && text[0] != '\'') {
    return object_string(text);
  }
  Replacement replacement = {evaluator, syntax, definition,
                             .declared = declared_value(evaluator, syntax)};
  if (!context_attempt(evaluator->context, evaluate_definition, &replacement)) {
    evaluator->context->status = STATUS_BAD_USAGE;
    context_rethrow(evaluator->context);
  }
  return replacement.value;
}
