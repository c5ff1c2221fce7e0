// Chooses the identifiers of a dump. Where names collide, those that users see from outside
// (dimensions, weights and state) have priority, then a function's inputs, then its other values in
// order.
#include "ir/print/names.h"

#include <ctype.h>
#include <string.h>

#include "ir/ops/op.h"
#include "ir/print.h"
#include "ir/print/spell.h"

static const char *const keywords[] = {
    "and", "assert", "break", "continue", "else",   "fn",   "for",   "if",    "import",
    "in",  "let",    "not",   "or",       "return", "scan", "while", "yield",
};

// The words that a dump may use, besides the element types and the elementwise primitives.
static const char *const builtins[] = {
    "arange",    "broadcast_to", "concat", "cumsum", "false",   "full",      "inf",
    "logsumexp", "max",          "min",    "nan",    "prim",    "prod",      "sum",
    "tensor",    "topk",         "true",   "zeros",  "reshape", "transpose",
};

static bool is_word_character(char character) {
  return isascii(character) && (isalnum((unsigned char)character) || character == '_');
}

bool is_identifier(const char *text) {
  const char *end = text;
  while (is_word_character(*end)) {
    end++;
  }
  return end > text && !*end && !isdigit((unsigned char)*text) &&
         !string_is_among(text, keywords, COUNT_OF(keywords));
}

static bool is_taken(const NameScope *scope, const char *name) {
  return map_get_string(&scope->taken, name) || (scope->outer && is_taken(scope->outer, name));
}

static int *take(NameScope *scope, const char *name) {
  int *number = map_get_string(&scope->taken, name);
  if (!number) {
    number = NEW(scope->context, int);
    map_put_string(scope->context, &scope->taken, name, number);
  }
  return number;
}

static const char *take_numbered(NameScope *scope, const char *stem, const char *separator) {
  int *number = take(scope, stem);
  const char *name = NULL;
  do {
    name = string_format(scope->context, "%s%s%d", stem, separator, ++*number);
  } while (is_taken(scope, name));
  take(scope, name);
  return name;
}

const char *names_fresh(NameScope *scope, const char *wish) {
  if (!wish || !*wish || strcmp(wish, "_") == 0) {
    return take_numbered(scope, "t", "");
  }
  char *stem =
      string_format(scope->context, "%s%s", isdigit((unsigned char)*wish) ? "_" : "", wish);
  for (char *at = stem; *at; at++) {
    if (!is_word_character(*at)) {
      *at = '_';
    }
  }
  if (!is_identifier(stem) || is_taken(scope, stem)) {
    return take_numbered(scope, stem, "_");
  }
  take(scope, stem);
  return stem;
}

static void name_symbol(NameScope *scope, const Symbol *symbol) {
  if (!map_get(&scope->symbols, symbol)) {
    map_put(scope->context, &scope->symbols, symbol, names_fresh(scope, symbol->name));
  }
}

static int compare_symbols(const void *left, const void *right) {
  return (*(const Symbol *const *)left)->id - (*(const Symbol *const *)right)->id;
}

static void add_sizes(ModuleNames *names, Symbols sizes) {
  FOR_EACH (size, sizes) {
    if (!map_get(&names->scope.symbols, size)) {
      name_symbol(&names->scope, size);
      PUSH(names->scope.context, names->sizes, size);
    }
  }
}

static void name_sizes(ModuleNames *names, const Module *module) {
  FOR_EACH (function, module->functions) {
    add_sizes(names, function_symbols(names->scope.context, function));
  }
  FOR_EACH (joint, module->dims->joints) {
    add_sizes(names, joint.symbols);
  }
  SORT(names->sizes, compare_symbols);
}

// A prepared global may have a dot in its name, but is no leaf of a tree.
const char *global_key(const Global *global) {
  const char *dot = global->file_name || global->is_state ? strchr(global->name, '.') : NULL;
  return dot ? dot + 1 : NULL;
}

const char *path_root(Context *context, const char *path) {
  return string_format(context, "%.*s", (int)strcspn(path, "."), path);
}

static void name_declarations(ModuleNames *names, const Module *module) {
  Context *context = module->context;
  Map trees = {0};
  FOR_EACH (global, module->globals) {
    const char *key = global_key(global);
    DeclaredTree *declaration = key ? map_get_string(&trees, global->declaration) : NULL;
    if (!declaration) {
      declaration = NEW(context, DeclaredTree);
      declaration->name =
          names_fresh(&names->scope, key ? path_root(context, global->name) : global->name);
      PUSH(context, names->declarations, declaration);
      if (key) {
        map_put_string(context, &trees, global->declaration, declaration);
      }
    }
    PUSH(context, declaration->leaves, global);
    map_put(context, &names->declaration_of, global, declaration);
  }
}

static void reserve(ModuleNames *names, const char *word) {
  NameScope *scope = &names->scope;
  if (is_taken(scope, word)) {
    PUSH(scope->context, names->hidden, word);
    map_put_string(scope->context, &names->aliases, word, names_fresh(scope, word));
  }
  take(scope, word);
}

ModuleNames *names_of_module(const Module *module) {
  ModuleNames *names = NEW(module->context, ModuleNames);
  names->scope.context = module->context;
  for (Element element = 0; element <= SNUG_BOOL; element++) {
    take(&names->scope, snug_element_name(element));
  }
  name_sizes(names, module);
  name_declarations(names, module);
  for (int i = 0; i < COUNT_OF(builtins); i++) {
    reserve(names, builtins[i]);
  }
  for (const Op *const *op = all_ops; *op; op++) {
    if (is_plain_function(*op)) {
      reserve(names, (*op)->name);
    }
  }
  return names;
}

// A global that is only read goes by its own name.
static const char *name_result(FunctionNames *names, const Value *value) {
  const Global *global = value->node->attributes->global;
  if (!global) {
    return names_fresh(&names->scope, value->name);
  }
  const DeclaredTree *declaration = map_get(&names->module->declaration_of, global);
  if (map_get(&names->written, global)) {
    return names_fresh(&names->scope, string_format(names->scope.context, "old_%s", global->name));
  }
  return declaration && !global_key(global) ? declaration->name
                                            : names_fresh(&names->scope, global->name);
}

// A scalar constant is written where it is used, so it leaves the plain names to other values.
static void name_block(FunctionNames *names, const Block *block) {
  FOR_EACH (parameter, block->parameters) {
    names->values[parameter->id] = names_fresh(&names->scope, parameter->name);
  }
  FOR_EACH (node, block->nodes) {
    if (node->attributes->symbol) {
      name_symbol(&names->scope, node->attributes->symbol);
    }
    for (int i = 0; i < node->block_count; i++) {
      name_block(names, node->blocks[i]);
    }
    for (int i = 0; i < node->result_count; i++) {
      const Value *result = node->results[i];
      names->values[result->id] = value_is_literal(result)
                                      ? take_numbered(&names->scope, "literal", "")
                                      : name_result(names, result);
    }
  }
}

FunctionNames *names_of_function(const ModuleNames *module, const Function *function) {
  Context *context = module->scope.context;
  FunctionNames *names = NEW(context, FunctionNames);
  names->module = module;
  names->scope = (NameScope){.context = context, .outer = &module->scope};
  if (function) {
    names->values = NEW_ARRAY(context, const char *, function->value_count);
    FOR_EACH (global, function->writes) {
      map_put(context, &names->written, global, global);
    }
    name_block(names, function->body);
  }
  return names;
}

const char *names_symbol(const FunctionNames *names, const Symbol *symbol) {
  const char *name = map_get(&names->scope.symbols, symbol);
  if (!name) {
    name = map_get(&names->module->scope.symbols, symbol);
  }
  return name ? name : symbol->name;
}

const char *names_builtin(const ModuleNames *names, const char *word) {
  const char *alias = map_get_string(&names->aliases, word);
  return alias ? alias : word;
}

const char **function_value_names(Module *module, const Function *function) {
  return names_of_function(names_of_module(module), function)->values;
}
