// Prints a module as a program: its declarations, and a statement for each node.
#include <inttypes.h>
#include <string.h>

#include "ir/print.h"
#include "ir/print/spell.h"

enum { INDENT = 2, CONTINUATION = 4, COMMENT_COLUMN = 60 };

typedef struct Printer {
  Context *context;
  Text *text;
  ModuleNames *module;
  FunctionNames *names; // Those of the function that is being printed.
  int depth;
} Printer;

// Prints an indented line, which may run on over newlines of its own. `comment` may be null.
PRINTF_LIKE(3)
static void line(Printer *printer, const char *comment, const char *format, ...) {
  Text code = text_new(printer->context);
  va_list arguments;
  va_start(arguments, format);
  text_format_list(&code, format, arguments);
  va_end(arguments);
  int indent = INDENT * printer->depth;
  const char *rest = text_string(&code);
  for (const char *end = strchr(rest, '\n'); end; rest = end + 1, end = strchr(rest, '\n')) {
    text_format(printer->text, "%*s%.*s\n", indent, "", (int)(end - rest), rest);
    indent = INDENT * printer->depth + CONTINUATION;
  }
  int width = comment && indent < COMMENT_COLUMN ? COMMENT_COLUMN - indent : 0;
  text_format(printer->text, "%*s%-*s%s%s\n", indent, "", width, rest, comment ? "  # " : "",
              comment ? comment : "");
}

static void start_paragraph(Printer *printer) {
  if (printer->text->length > 0) {
    text_append(printer->text, "\n");
  }
}

// The types of some values, and where they come from.
static const char *comment_on(Printer *printer, Value *const *values, int count,
                              const Location *location) {
  Text text = text_new(printer->context);
  for (int i = 0; i < count; i++) {
    text_format(&text, "%s%s", i ? ", " : "", spell_type(printer->names, values[i]->type));
  }
  const char *place = spell_location(printer->context, location);
  if (place) {
    text_format(&text, "%s%s", count ? "  " : "", place);
  }
  return text.length ? text_string(&text) : NULL;
}

static const char *node_comment(Printer *printer, const Node *node) {
  return comment_on(printer, node->results, node->result_count, node->location);
}

static const char *listed(Printer *printer, Values values) {
  return spell_values(printer->names, values.items, values.count);
}

// The start of a statement that names the values. With `unpacks`, even one stands in a list.
static const char *let(Printer *printer, Value *const *values, int count, bool unpacks) {
  Phrases names = {0};
  for (int i = 0; i < count; i++) {
    PUSH(printer->context, names, printer->names->values[values[i]->id]);
  }
  const char *list = spell_list(printer->context, names);
  if (unpacks && count == 1) {
    return string_format(printer->context, "let [%s] = ", list);
  }
  return count ? string_format(printer->context, "let %s = ", list) : "";
}

static void print_nodes(Printer *printer, const Block *block);

// Only the loops that passes make stack in any way but the plain one.
static void append_stacks(Printer *printer, Text *text, const Node *loop) {
  const Attributes *attributes = loop->attributes;
  Phrases stacks = {0};
  bool is_plain = true;
  for (int i = 0; i < loop->result_count - loop->operand_count; i++) {
    Stack stack = attributes->stacks[i];
    is_plain &= stack.axis == 0 && dim_is(stack.step, 1) && stack.extent == attributes->dim;
    PUSH(printer->context, stacks,
         string_format(printer->context, "{axis: %d, step: %s, extent: %s}", stack.axis,
                       spell_dim(printer->names, stack.step),
                       spell_dim(printer->names, stack.extent)));
  }
  if (!is_plain) {
    text_format(text, ", stacks = [%s]", spell_list(printer->context, stacks));
  }
}

static void print_counted_loop(Printer *printer, const Node *loop) {
  Values parameters = loop->blocks[0]->parameters;
  const char *carried = names_fresh(&printer->names->scope, "carried");
  line(printer, node_comment(printer, loop), "%s%s fn(%s, %s) {",
       let(printer, loop->results, loop->result_count, true), spell_node(printer->names, loop),
       names_symbol(printer->names, loop->attributes->symbol), carried);
  printer->depth++;
  if (parameters.count > 0) {
    line(printer, NULL, "%s%s", let(printer, parameters.items, parameters.count, true), carried);
  }
  print_nodes(printer, loop->blocks[0]);
  line(printer, NULL, "return [%s]", listed(printer, loop->blocks[0]->results));
  printer->depth--;
  Text options = text_new(printer->context);
  if (loop->attributes->reverse) {
    text_format(&options, ", reverse = %s", names_builtin(printer->module, "true"));
  }
  append_stacks(printer, &options, loop);
  line(printer, NULL, "}%s)", text_string(&options));
}

typedef struct Search {
  const Symbol *symbol;
  bool is_found;
} Search;

static void search_dim(void *data, const Dim *dim) {
  Search *search = data;
  search->is_found |= dim_mentions(dim, search->symbol);
}

static void search_node(void *data, Node *node) {
  node_walk_dims(node, search_dim, data);
}

// A `while` has no name for its round, so one that needs it, for random draws, counts for itself.
static void print_while(Printer *printer, const Node *loop) {
  FunctionNames *names = printer->names;
  const Block *body = loop->blocks[0];
  Search search = {.symbol = loop->attributes->symbol};
  block_walk(body, search_node, &search);
  const char *counter = search.is_found ? names_fresh(&names->scope, "rounds_done") : NULL;
  line(printer, NULL, "%s%s", let(printer, body->parameters.items, loop->operand_count, false),
       spell_values(names, loop->inputs, loop->operand_count));
  if (counter) {
    line(printer, NULL, "let %s = %s(0, i64)", counter, names_builtin(printer->module, "tensor"));
  }
  line(printer, comment_on(printer, NULL, 0, loop->location), "%s {", spell_node(names, loop));
  printer->depth++;
  if (counter) {
    const char *round = names_symbol(names, search.symbol);
    line(printer, NULL, "let %s = %s.bind(%s, 0, %s, \"%s\")", round,
         names_builtin(printer->module, "prim"), counter,
         spell_dim(names, dim_offset(loop->attributes->dim, -1)), round);
    line(printer, NULL, "%s = %s + 1", counter, counter);
  }
  print_nodes(printer, body);
  line(printer, NULL, "%s = %s", listed(printer, body->parameters), listed(printer, body->results));
  printer->depth--;
  line(printer, NULL, "}");
  line(printer, node_comment(printer, loop), "%s%s",
       let(printer, loop->results, loop->result_count, false), listed(printer, body->parameters));
}

static void print_branch(Printer *printer, const Node *branch) {
  line(printer, node_comment(printer, branch), "%s%s {",
       let(printer, branch->results, branch->result_count, false),
       spell_node(printer->names, branch));
  for (int i = 0; i < branch->block_count; i++) {
    printer->depth++;
    print_nodes(printer, branch->blocks[i]);
    line(printer, NULL, branch->result_count == 1 ? "%s" : "[%s]",
         listed(printer, branch->blocks[i]->results));
    printer->depth--;
    line(printer, NULL, i == 0 ? "} else {" : "}");
  }
}

static void print_node(Printer *printer, const Node *node) {
  FunctionNames *names = printer->names;
  if (node->op == &op_loop) {
    (node->attributes->has_condition ? print_while : print_counted_loop)(printer, node);
  } else if (node->op == &op_branch) {
    print_branch(printer, node);
  } else if (node->op == &op_bind) {
    line(printer, comment_on(printer, NULL, 0, node->location), "let %s = %s",
         names_symbol(names, node->attributes->symbol), spell_node(names, node));
  } else if (!is_spelt_in_place(names, node)) {
    line(printer, node_comment(printer, node), "%s%s",
         let(printer, node->results, node->result_count, false), spell_node(names, node));
  }
}

static void print_nodes(Printer *printer, const Block *block) {
  FOR_EACH (node, block->nodes) {
    print_node(printer, node);
  }
}

// Prints the statements of a function, and closes it. An initializer returns what it would write.
static void print_body(Printer *printer, const Function *function, bool does_write) {
  Values results = function->body->results;
  int returned = results.count - (does_write ? function->writes.count : 0);
  printer->depth++;
  print_nodes(printer, function->body);
  for (int i = returned; i < results.count; i++) {
    line(printer, NULL, "%s = %s",
         spell_global(printer->names, function->writes.items[i - returned]),
         spell_value(printer->names, results.items[i]));
  }
  if (returned > 0) {
    line(printer, NULL, "return %s", spell_values(printer->names, results.items, returned));
  }
  printer->depth--;
  line(printer, NULL, "}");
}

static void print_sizes(Printer *printer, const DimTable *dims) {
  FOR_EACH (size, printer->module->sizes) {
    const char *low =
        size->low == 1 ? "" : string_format(printer->context, "%" PRId64 " <= ", size->low);
    line(printer, NULL, "dim %s%s <= %" PRId64, low, names_symbol(printer->names, size),
         size->high);
  }
  FOR_EACH (joint, dims->joints) {
    Text product = text_new(printer->context);
    FOR_EACH (size, joint.symbols) {
      text_format(&product, "%s%s", product.length ? " * " : "",
                  names_symbol(printer->names, size));
    }
    line(printer, NULL, "dim %s <= %" PRId64, text_string(&product), joint.bound);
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
static const char *first_value(Printer *printer, const Global *global) {
  const Function *initializer = global->initializer;
  if (!initializer) {
    return spell_type(printer->names, global->type);
  }
  printer->names = names_of_function(printer->module, initializer);
  if (is_one_expression(printer->names, initializer->body)) {
    return spell_node(printer->names, initializer->body->results.items[0]->node);
  }
  const char *name = names_fresh(&printer->module->scope,
                                 string_format(printer->context, "initial_%s", global->name));
  line(printer, NULL, "fn %s() {", name);
  print_body(printer, initializer, false);
  return string_format(printer->context, "%s()", name);
}

// The `from` clause, which names the root in the weights file and makes that file supply it.
static const char *origin(Printer *printer, const Declaration *declaration) {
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

static const char *leaf_comment(Printer *printer, const Global *global) {
  Layout layout = global->layout;
  const char *type = spell_type(printer->names, global->type);
  if (layout.width > 0) {
    return string_format(printer->context, "%s in panels of %d, batch_rank %d, depth_rank %d", type,
                         layout.width, layout.batch_rank, layout.depth_rank);
  }
  return global->initializer ? type : NULL;
}

// A tree is printed flat, with each leaf's path as its key, which gives the leaves their old names.
static void print_declaration(Printer *printer, const Declaration *declaration) {
  Context *context = printer->context;
  Globals leaves = declaration->leaves;
  const char **values = NEW_ARRAY(context, const char *, leaves.count);
  for (int i = 0; i < leaves.count; i++) {
    values[i] = first_value(printer, leaves.items[i]);
  }
  const Global *first = leaves.items[0];
  const char *keyword = first->is_state ? "state" : "weight";
  if (!global_key(first)) {
    line(printer, leaf_comment(printer, first), "%s %s%s %s%s", keyword, declaration->name,
         first->initializer ? " =" : ":", values[0], origin(printer, declaration));
    return;
  }
  line(printer, NULL, "%s %s = {", keyword, declaration->name);
  printer->depth++;
  for (int i = 0; i < leaves.count; i++) {
    const Global *leaf = leaves.items[i];
    const char *key = global_key(leaf);
    line(printer, leaf_comment(printer, leaf), "%s: %s,",
         is_identifier(key) ? key : spell_string(context, key), values[i]);
  }
  printer->depth--;
  line(printer, NULL, "}%s", origin(printer, declaration));
}

// A name that is no identifier came from a family of entries, and is printed as a family of one.
static const char *entry_name(Printer *printer, const Function *function) {
  const char *name = function->name;
  const char *underscore = *name ? strchr(name + 1, '_') : NULL;
  if (is_identifier(name)) {
    return name;
  }
  if (!underscore || function->kind != FUNCTION_ENTRY) {
    return names_fresh(&printer->names->scope, name);
  }
  return string_format(printer->context, "%.*s[%s in [%s]]", (int)(underscore - name), name,
                       names_fresh(&printer->names->scope, "variant"),
                       spell_string(printer->context, underscore + 1));
}

static void push_port(Printer *printer, Phrases *ports, const char *name, const Value *value) {
  PUSH(printer->context, *ports,
       string_format(printer->context, "%s: %s", name, spell_type(printer->names, value->type)));
}

static void print_signature(Printer *printer, const Function *function, Phrases input_names) {
  Context *context = printer->context;
  Phrases inputs = {0};
  Phrases outputs = {0};
  FOR_EACH (input, function->body->parameters) {
    push_port(printer, &inputs, input_names.items[input->index], input);
  }
  for (int i = 0; i < function->output_names.count; i++) {
    push_port(printer, &outputs, function->output_names.items[i], function->body->results.items[i]);
  }
  const char *arrow =
      outputs.count ? string_format(context, " -> (%s)", spell_list(context, outputs)) : "";
  line(printer, function->kind == FUNCTION_INITIALIZER ? "runs in each new context" : NULL,
       "entry %s(%s)%s {", entry_name(printer, function), spell_list(context, inputs), arrow);
}

// Inputs must keep their names. Where one would hide what the body needs, the body is a function.
static void print_entry(Printer *printer, const Function *function) {
  Context *context = printer->context;
  printer->names = names_of_function(printer->module, function);
  Phrases input_names = {0};
  bool is_renamed = false;
  FOR_EACH (input, function->body->parameters) {
    const char *name = printer->names->values[input->id];
    PUSH(context, input_names, input->name && is_identifier(input->name) ? input->name : name);
    is_renamed |= strcmp(name, LAST(input_names)) != 0;
  }
  if (!is_renamed) {
    print_signature(printer, function, input_names);
    print_body(printer, function, true);
    return;
  }
  const char *body =
      names_fresh(&printer->module->scope, string_format(context, "body_of_%s", function->name));
  line(printer, NULL, "fn %s(%s) {", body, listed(printer, function->body->parameters));
  print_body(printer, function, true);
  print_signature(printer, function, input_names);
  line(printer, NULL, "%*s%s%s(%s)", INDENT, "", function->output_names.count ? "return " : "",
       body, spell_list(context, input_names));
  line(printer, NULL, "}");
}

void print_module(Text *text, Module *module) {
  Printer printer = {.context = module->context, .text = text, .module = names_of_module(module)};
  printer.names = names_of_function(printer.module, NULL);
  FOR_EACH (word, printer.module->hidden) {
    line(&printer, NULL, "const %s = %s", names_builtin(printer.module, word), word);
  }
  print_sizes(&printer, module->dims);
  FOR_EACH (declaration, printer.module->declarations) {
    start_paragraph(&printer);
    print_declaration(&printer, declaration);
  }
  FOR_EACH (function, module->functions) {
    start_paragraph(&printer);
    print_entry(&printer, function);
  }
}
