// Prints a module as a program: its dimensions, its weights and state, and its entries, all under
// the names by which a user of the model knows them.
#include <inttypes.h>
#include <string.h>

#include "ir/print.h"
#include "ir/print/statements.h"
#include "support/sizes.h"

static void start_paragraph(SourcePrinter *printer) {
  if (printer->text->length > 0) {
    text_append(printer->text, "\n");
  }
}

// Prints the statements of an entry, and closes it.
static void print_entry_body(SourcePrinter *printer, const Function *entry) {
  Context *context = printer->context;
  Phrases outputs = {0};
  printer->depth++;
  print_nodes(printer, entry->body);
  FOR_EACH (result, entry->body->results) {
    const char *value = spell_value(printer->names, result);
    if (result_at < entry->output_names.count) {
      PUSH(context, outputs, value);
    } else {
      const Global *global = entry->writes.items[result_at - outputs.count];
      print_line(printer, NULL, "%s = %s", spell_global(printer->names, global), value);
    }
  }
  if (outputs.count > 0) {
    print_line(printer, NULL, "return %s", spell_list(context, outputs));
  }
  printer->depth--;
  print_line(printer, NULL, "}");
}

static void print_size(SourcePrinter *printer, const char *name, int64_t low, int64_t high) {
  const char *least = low == 1 ? "" : string_format(printer->context, "%" PRId64 " <= ", low);
  print_line(printer, NULL, "dim %s%s <= %" PRId64, least, name, high);
}

static void print_sizes(SourcePrinter *printer, const DimTable *dims) {
  FOR_EACH (size, printer->module->sizes) {
    print_size(printer, names_symbol(printer->names, size), size->low, size->high);
  }
  FOR_EACH (joint, dims->joints) {
    Text product = text_new(printer->context);
    FOR_EACH (size, joint.symbols) {
      text_format(&product, "%s%s", product.length ? " * " : "",
                  names_symbol(printer->names, size));
    }
    print_line(printer, NULL, "dim %s <= %" PRId64, text_string(&product), joint.bound);
  }
}

// Whether one expression says all that the body does.
static bool is_one_expression(const FunctionNames *names, const Block *body) {
  const Node *last = body->results.items[0]->node;
  FOR_EACH (node, body->nodes) {
    if (node != last && !is_spelt_in_place(names, node)) {
      return false;
    }
  }
  return last->result_count == 1 && last->block_count == 0 && last->op != &op_bind;
}

// A leaf's type or first value. For a long initializer this prints a function, and gives its call.
static const char *first_value(SourcePrinter *printer, const Global *global) {
  const Function *compiled = map_get(&printer->initializers, global);
  const Function *initializer = compiled ? compiled : global->initializer;
  if (!initializer) {
    return spell_type(printer->names, global->type);
  }
  printer->names = names_of_function(printer->module, initializer);
  if (is_one_expression(printer->names, initializer->body)) {
    return spell_node(printer->names, initializer->body->results.items[0]->node);
  }
  const char *name = names_fresh(&printer->module->scope,
                                 string_format(printer->context, "initial_%s", global->name));
  print_line(printer, NULL, "fn %s() {", name);
  printer->depth++;
  print_nodes(printer, initializer->body);
  print_line(printer, NULL, "return %s",
             spell_value(printer->names, initializer->body->results.items[0]));
  printer->depth--;
  print_line(printer, NULL, "}");
  return string_format(printer->context, "%s()", name);
}

// The `from` clause, which names the root in the weights file and makes that file supply it.
static const char *origin(SourcePrinter *printer, const DeclaredTree *declaration) {
  const Global *first = declaration->leaves.items[0];
  if (!first->file_name) {
    return "";
  }
  const char *key = global_key(first);
  size_t length = strlen(first->file_name);
  size_t below = key ? strlen(key) + 1 : 0;
  const char *root = string_format(printer->context, "%.*s",
                                   length > below ? (int)(length - below) : 0, first->file_name);
  bool lacks_value = false;
  FOR_EACH (leaf, declaration->leaves) {
    lacks_value |= !leaf->initializer;
  }
  if (strcmp(root, declaration->name) == 0 && !first->is_state &&
      first->is_required == lacks_value) {
    return "";
  }
  return string_format(printer->context, " from %s", spell_string(printer->context, root));
}

static const char *leaf_comment(SourcePrinter *printer, const Global *global) {
  Layout layout = global->layout;
  const char *type = spell_type(printer->names, global->type);
  if (layout.width > 0) {
    return string_format(printer->context, "%s in panels of %d, batch_rank %d, depth_rank %d", type,
                         layout.width, layout.batch_rank, layout.depth_rank);
  }
  return global->initializer ? type : NULL;
}

// A tree is printed flat, with each leaf's path as its key, which gives the leaves their old names.
static void print_declaration(SourcePrinter *printer, const DeclaredTree *declaration) {
  Context *context = printer->context;
  Globals leaves = declaration->leaves;
  const char **values = NEW_ARRAY(context, const char *, leaves.count);
  for (int i = 0; i < leaves.count; i++) {
    values[i] = first_value(printer, leaves.items[i]);
  }
  const Global *first = leaves.items[0];
  const char *keyword = first->is_state ? "state" : "weight";
  if (!global_key(first)) {
    print_line(printer, leaf_comment(printer, first), "%s %s%s %s%s", keyword, declaration->name,
               first->initializer ? " =" : ":", values[0], origin(printer, declaration));
    return;
  }
  print_line(printer, NULL, "%s %s = {", keyword, declaration->name);
  printer->depth++;
  for (int i = 0; i < leaves.count; i++) {
    const Global *leaf = leaves.items[i];
    print_line(printer, leaf_comment(printer, leaf), "%s: %s,",
               spell_key(context, global_key(leaf)), values[i]);
  }
  printer->depth--;
  print_line(printer, NULL, "}%s", origin(printer, declaration));
}

// A name that is no identifier came from a family of entries, and is printed as a family of one.
static const char *entry_name(SourcePrinter *printer, const Function *function) {
  const char *name = function->name;
  const char *underscore = *name ? strchr(name + 1, '_') : NULL;
  if (is_identifier(name)) {
    return name;
  }
  if (!underscore) {
    return names_fresh(&printer->names->scope, name);
  }
  return string_format(printer->context, "%.*s[%s in [%s]]", (int)(underscore - name), name,
                       names_fresh(&printer->names->scope, "variant"),
                       spell_string(printer->context, underscore + 1));
}

// A length that the entry computes cannot stand in its signature. A new dimension stands for it.
static const char *output_type(SourcePrinter *printer, const char *name, Type type) {
  Context *context = printer->context;
  Phrases lengths = {0};
  for (int axis = 0; axis < type.shape.rank; axis++) {
    const Dim *dim = type.shape.dims[axis];
    if (dim_mentions_kind(dim, SYMBOL_DERIVED)) {
      const char *wish = string_format(context, "length_of_%s", name);
      PUSH(context, lengths, names_fresh(&printer->module->scope, wish));
      print_size(printer, LAST(lengths), size_max(dim->low, 0), size_max(dim->high, 1));
    } else {
      PUSH(context, lengths, spell_dim(printer->names, dim));
    }
  }
  return string_format(context, "%s[%s]", snug_element_name(type.element),
                       spell_list(context, lengths));
}

// Inputs and outputs keep their names, through `as` where those are not their identifiers.
static const char *port(Context *context, const char *identifier, const char *type,
                        const char *name) {
  bool is_plain = !name || strcmp(identifier, name) == 0;
  return string_format(context, "%s: %s%s%s", identifier, type, is_plain ? "" : " as ",
                       is_plain ? "" : spell_string(context, name));
}

static void print_entry(SourcePrinter *printer, const Function *function) {
  Context *context = printer->context;
  printer->names = names_of_function(printer->module, function);
  Phrases inputs = {0};
  Phrases outputs = {0};
  NameScope output_scope = {.context = context};
  FOR_EACH (input, function->body->parameters) {
    PUSH(context, inputs,
         port(context, printer->names->values[input->id], spell_type(printer->names, input->type),
              input->name));
  }
  FOR_EACH (name, function->output_names) {
    const char *type = output_type(printer, name, function->body->results.items[name_at]->type);
    PUSH(context, outputs, port(context, names_fresh(&output_scope, name), type, name));
  }
  print_line(printer, NULL, "entry %s(%s)%s {", entry_name(printer, function),
             spell_list(context, inputs),
             outputs.count ? string_format(context, " -> (%s)", spell_list(context, outputs)) : "");
  print_entry_body(printer, function);
}

void print_module(Text *text, Module *module) {
  SourcePrinter printer = {
      .context = module->context, .text = text, .module = names_of_module(module)};
  printer.names = names_of_function(printer.module, NULL);
  FOR_EACH (word, printer.module->hidden) {
    print_line(&printer, NULL, "const %s = %s", names_builtin(printer.module, word), word);
  }
  print_sizes(&printer, module->dims);
  FOR_EACH (function, module->functions) {
    if (function->kind == FUNCTION_INITIALIZER) {
      map_put(module->context, &printer.initializers, function->writes.items[0], function);
    }
  }
  FOR_EACH (declaration, printer.module->declarations) {
    start_paragraph(&printer);
    print_declaration(&printer, declaration);
  }
  FOR_EACH (function, module->functions) {
    if (function->kind == FUNCTION_ENTRY) {
      start_paragraph(&printer);
      print_entry(&printer, function);
    }
  }
}
