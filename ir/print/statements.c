// Prints a statement for each node, with its types and its source line in a comment.
#include "ir/print/statements.h"

#include <string.h>

enum { INDENT = 2, CONTINUATION = 4, COMMENT_COLUMN = 60 };

void print_line(SourcePrinter *printer, const char *comment, const char *format, ...) {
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

// The types of some values, and where they come from.
static const char *comment_on(SourcePrinter *printer, Value *const *values, int count,
                              const Location *location) {
  Text text = text_new(printer->context);
  for (int i = 0; i < count; i++) {
    text_format(&text, "%s%s", i ? ", " : "", spell_type(printer->names, values[i]->type));
  }
  const char *place = location_brief(printer->context, location);
  if (*place) {
    text_format(&text, "%s%s", count ? "  " : "", place);
  }
  return text.length ? text_string(&text) : NULL;
}

static const char *node_comment(SourcePrinter *printer, const Node *node) {
  return comment_on(printer, node->results, node->result_count, node->location);
}

static const char *listed(SourcePrinter *printer, Values values) {
  return spell_values(printer->names, values.items, values.count);
}

// The start of a statement that names the values. With `unpacks`, even one stands in a list.
static const char *let(SourcePrinter *printer, Value *const *values, int count, bool unpacks) {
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

// Appends the argument `stacks`, unless every result is stacked along axis 0, one row for each
// round. Only loops that a pass made differ from that.
static void append_stacks(SourcePrinter *printer, Text *text, const Node *loop) {
  const Attributes *attributes = loop->attributes;
  Phrases stacks = {0};
  bool is_plain = true;
  for (int i = 0; i < loop_stack_count(loop); i++) {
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

static void print_counted_loop(SourcePrinter *printer, const Node *loop) {
  Values parameters = loop->blocks[0]->parameters;
  const char *carried = names_fresh(&printer->names->scope, "carried");
  print_line(printer, node_comment(printer, loop), "%s%s fn(%s, %s) {",
             let(printer, loop->results, loop->result_count, true),
             spell_node(printer->names, loop),
             names_symbol(printer->names, loop->attributes->symbol), carried);
  printer->depth++;
  const char *length = spell_tile_length(printer->names, loop->attributes->symbol);
  if (length) {
    print_line(printer, NULL, "let %s_length = %s",
               names_symbol(printer->names, loop->attributes->symbol), length);
  }
  if (parameters.count > 0) {
    print_line(printer, NULL, "%s%s", let(printer, parameters.items, parameters.count, true),
               carried);
  }
  print_nodes(printer, loop->blocks[0]);
  print_line(printer, NULL, "return [%s]", listed(printer, loop->blocks[0]->results));
  printer->depth--;
  Text options = text_new(printer->context);
  if (loop->attributes->reverse) {
    text_format(&options, ", reverse = %s", names_builtin(printer->module, "true"));
  }
  append_stacks(printer, &options, loop);
  print_line(printer, NULL, "}%s)", text_string(&options));
}

static bool block_mentions(const Block *block, const Symbol *symbol) {
  bool is_found = false;
  FOR_EACH (node, block->nodes) {
    is_found |= node_mentions(node, symbol);
    for (int i = 0; i < node->block_count; i++) {
      is_found |= block_mentions(node->blocks[i], symbol);
    }
  }
  return is_found;
}

// The language's `while` gives no name to its round. A body that needs the round, as random draws
// do, is printed with a counter of its own.
static void print_while(SourcePrinter *printer, const Node *loop) {
  FunctionNames *names = printer->names;
  const Block *body = loop->blocks[0];
  const Symbol *symbol = loop->attributes->symbol;
  bool needs_counter = block_mentions(body, symbol);
  const char *counter = needs_counter ? names_fresh(&names->scope, "rounds_done") : NULL;
  print_line(printer, NULL, "%s%s",
             let(printer, body->parameters.items, loop->operand_count, false),
             spell_values(names, loop->inputs, loop->operand_count));
  if (counter) {
    print_line(printer, NULL, "let %s = %s(0, i64)", counter,
               names_builtin(printer->module, "tensor"));
  }
  print_line(printer, comment_on(printer, NULL, 0, loop->location), "%s {",
             spell_node(names, loop));
  printer->depth++;
  if (counter) {
    const char *round = names_symbol(names, symbol);
    const Dim *last = dim_offset(loop->attributes->dim, -1);
    print_line(printer, NULL, "let %s = %s.bind(%s, 0, %s, \"%s\")", round,
               names_builtin(printer->module, "prim"), counter,
               spell_dim(names, dim_max(last, dim_constant(last->table, 0))), round);
    print_line(printer, NULL, "%s = %s + 1", counter, counter);
  }
  print_nodes(printer, body);
  print_line(printer, NULL, "%s = %s", listed(printer, body->parameters),
             listed(printer, body->results));
  printer->depth--;
  print_line(printer, NULL, "}");
  print_line(printer, node_comment(printer, loop), "%s%s",
             let(printer, loop->results, loop->result_count, false),
             listed(printer, body->parameters));
}

static void print_branch(SourcePrinter *printer, const Node *branch) {
  print_line(printer, node_comment(printer, branch), "%s%s {",
             let(printer, branch->results, branch->result_count, false),
             spell_node(printer->names, branch));
  for (int i = 0; i < branch->block_count; i++) {
    printer->depth++;
    print_nodes(printer, branch->blocks[i]);
    print_line(printer, NULL, branch->result_count == 1 ? "%s" : "[%s]",
               listed(printer, branch->blocks[i]->results));
    printer->depth--;
    print_line(printer, NULL, i == 0 ? "} else {" : "}");
  }
}

static void print_node(SourcePrinter *printer, const Node *node) {
  FunctionNames *names = printer->names;
  if (node->op == &op_loop) {
    (node->attributes->has_condition ? print_while : print_counted_loop)(printer, node);
  } else if (node->op == &op_branch) {
    print_branch(printer, node);
  } else if (node->op == &op_bind) {
    print_line(printer, comment_on(printer, NULL, 0, node->location), "let %s = %s",
               names_symbol(names, node->attributes->symbol), spell_node(names, node));
  } else if (!is_spelt_in_place(names, node)) {
    print_line(printer, node_comment(printer, node), "%s%s",
               let(printer, node->results, node->result_count, false), spell_node(names, node));
  }
}

void print_nodes(SourcePrinter *printer, const Block *block) {
  FOR_EACH (node, block->nodes) {
    print_node(printer, node);
  }
}
