// Spells strings, dimensions, types, constants and references to values.
#include "ir/print/spell.h"

#include <string.h>

bool is_spelt_in_place(const FunctionNames *names, const Node *node) {
  if (node->op == &op_global) {
    return !map_get(&names->written, node->attributes->global);
  }
  return node->op == &op_constant && value_is_literal(node->results[0]);
}

const char *spell_string(Context *context, const char *string) {
  Text text = text_new(context);
  text_append(&text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    if (*at < ' ' || *at > '~') {
      text_format(&text, "\\x%02x", *at);
    } else {
      text_format(&text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
  }
  text_append(&text, "\"");
  return text_string(&text);
}

const char *spell_key(Context *context, const char *key) {
  return is_identifier(key) ? key : spell_string(context, key);
}

const char *spell_field(Context *context, const char *record, const char *key) {
  return string_format(context, is_identifier(key) ? "%s.%s" : "%s[%s]", record,
                       spell_key(context, key));
}

const char *spell_list(Context *context, Phrases phrases) {
  enum { LONGEST_RUN = 80 };
  Text text = text_new(context);
  size_t line_start = 0;
  FOR_EACH (phrase, phrases) {
    if (text.length > 0) {
      bool is_full = text.length - line_start + strlen(phrase) > LONGEST_RUN;
      text_append(&text, is_full ? ",\n" : ", ");
      line_start = is_full ? text.length : line_start;
    }
    text_append(&text, phrase);
  }
  return text_string(&text);
}

static const char *spell_atom(void *data, const Atom *atom) {
  const FunctionNames *names = data;
  if (atom->kind == ATOM_SYMBOL) {
    return names_symbol(names, atom->symbol);
  }
  if (atom_round(atom)) {
    return string_format(names->scope.context, "%s_length", names_symbol(names, atom_round(atom)));
  }
  if (atom->kind == ATOM_FLOOR_DIVIDE) {
    return NULL;
  }
  return string_format(names->scope.context, "%s(%s, %s)",
                       names_builtin(names->module, atom->kind == ATOM_MIN ? "min" : "max"),
                       spell_dim(names, atom->left), spell_dim(names, atom->right));
}

const char *spell_dim(const FunctionNames *names, const Dim *dim) {
  return dim_spell(dim, spell_atom, (void *)names);
}

const char *spell_tile_length(const FunctionNames *names, const Symbol *round) {
  return symbol_tile_text(round, spell_atom, (void *)names);
}

const char *spell_type(const FunctionNames *names, Type type) {
  Text text = text_new(names->scope.context);
  text_format(&text, "%s[", snug_element_name(type.element));
  for (int axis = 0; axis < type.shape.rank; axis++) {
    text_format(&text, "%s%s", axis ? ", " : "", spell_dim(names, type.shape.dims[axis]));
  }
  text_append(&text, "]");
  return text_string(&text);
}

const char *spell_global(const FunctionNames *names, const Global *global) {
  Context *context = names->scope.context;
  const DeclaredTree *declaration = map_get(&names->module->declaration_of, global);
  const char *key = global_key(global);
  if (!declaration || !key) {
    return declaration ? declaration->name : global->name;
  }
  return spell_field(context, declaration->name, key);
}

const char *spell_value(const FunctionNames *names, const Value *value) {
  const Node *node = value->node;
  if (node && node->op == &op_bind) {
    return string_format(names->scope.context, "%s(%s, i64)",
                         names_builtin(names->module, "tensor"),
                         names_symbol(names, node->attributes->symbol));
  }
  return node && is_spelt_in_place(names, node) ? spell_node(names, node)
                                                : names->values[value->id];
}

const char *spell_values(const FunctionNames *names, Value *const *values, int count) {
  Phrases phrases = {0};
  for (int i = 0; i < count; i++) {
    PUSH(names->scope.context, phrases, spell_value(names, values[i]));
  }
  return spell_list(names->scope.context, phrases);
}
