// Prints a module for Graphviz: a box for each node, and a cluster for each function and block.
#include <string.h>

#include "ir/print.h"
#include "ir/print/spell.h"

typedef struct Drawing {
  Context *context;
  Text *text;
  Text edges; // They follow the clusters, since an edge inside one would pull its ends in.
  const FunctionNames *names;
  int function; // Its number, which keeps the identifiers of functions apart.
  int cluster_count;
} Drawing;

// Escapes a line of a label, and cuts a long one short. Graphviz reads entities such as `&lt;` even
// between quotes.
static void append_label_line(Text *text, const char *line) {
  enum { LONGEST = 70 };
  int length = 0;
  for (; line[length] && line[length] != '\n' && length < LONGEST; length++) {
    char character = line[length];
    bool is_printable = character >= ' ' && character <= '~';
    text_format(text, "%s%c", character == '"' || character == '\\' ? "\\" : "",
                is_printable ? character : '?');
    text_append(text, character == '&' ? "amp;" : "");
  }
  text_append(text, line[length] ? "...\\l" : "\\l");
}

static const char *vertex_of(const Drawing *drawing, const Value *value) {
  return string_format(drawing->context, "f%d_%c%d", drawing->function, value->node ? 'n' : 'p',
                       value->node ? value->node->id : value->id);
}

// Scalar constants are in their users' labels.
static void draw_edge(Drawing *drawing, const Value *from, const char *to, const char *style) {
  if (!value_is_literal(from)) {
    text_format(&drawing->edges, "  %s -> %s%s\n", vertex_of(drawing, from), to, style);
  }
}

static void draw_port(Drawing *drawing, const char *vertex, const char *name, Type type) {
  text_format(drawing->text, "  %s [shape=ellipse, label=\"", vertex);
  append_label_line(drawing->text, string_format(drawing->context, "%s: %s", name,
                                                 spell_type(drawing->names, type)));
  text_append(drawing->text, "\"]\n");
}

static void open_cluster(Drawing *drawing, const char *label) {
  text_format(drawing->text, "  subgraph cluster_%d {\n  label=\"", drawing->cluster_count++);
  append_label_line(drawing->text, label);
  text_append(drawing->text, "\"\n");
}

// An input may have a name that is no identifier, under which its callers know it.
static const char *name_with_original(const Drawing *drawing, const char *name,
                                      const char *original) {
  return is_identifier(original) ? name
                                 : string_format(drawing->context, "%s as %s",
                                                 spell_string(drawing->context, original), name);
}

static void draw_block(Drawing *drawing, const Block *block);

static void draw_inner_blocks(Drawing *drawing, const Node *node, const char *vertex) {
  for (int i = 0; i < node->block_count; i++) {
    open_cluster(drawing, node->op == &op_loop ? "each round" : i == 0 ? "then" : "else");
    draw_block(drawing, node->blocks[i]);
    text_append(drawing->text, "  }\n");
    FOR_EACH (parameter, node->blocks[i]->parameters) {
      draw_edge(drawing, node->inputs[parameter->index], vertex_of(drawing, parameter),
                " [style=dashed]");
    }
    FOR_EACH (result, node->blocks[i]->results) {
      draw_edge(drawing, result, vertex, " [style=dashed]");
    }
  }
}

static void draw_node(Drawing *drawing, const Node *node) {
  Context *context = drawing->context;
  const char *vertex = string_format(context, "f%d_n%d", drawing->function, node->id);
  const char *place = location_brief(context, node->location);
  text_format(drawing->text, "  %s [label=\"", vertex);
  append_label_line(drawing->text, spell_node(drawing->names, node));
  for (int i = 0; i < node->result_count; i++) {
    const Value *result = node->results[i];
    append_label_line(drawing->text,
                      string_format(context, "%s: %s", drawing->names->values[result->id],
                                    spell_type(drawing->names, result->type)));
  }
  const Global *global = node->attributes->global;
  if (global && global->file_name && strcmp(global->file_name, global->name) != 0) {
    append_label_line(drawing->text,
                      string_format(context, "from %s", spell_string(context, global->file_name)));
  }
  if (*place) {
    append_label_line(drawing->text, place);
  }
  text_append(drawing->text, "\"]\n");
  for (int i = 0; i < node->input_count; i++) {
    if (i < node->operand_count || node->block_count == 0) {
      draw_edge(drawing, node->inputs[i], vertex, i < node->operand_count ? "" : " [style=dotted]");
    }
  }
  draw_inner_blocks(drawing, node, vertex);
}

static void draw_block(Drawing *drawing, const Block *block) {
  FOR_EACH (parameter, block->parameters) {
    const char *name = drawing->names->values[parameter->id];
    if (block == block->function->body && parameter->name) {
      name = name_with_original(drawing, name, parameter->name);
    }
    draw_port(drawing, vertex_of(drawing, parameter), name, parameter->type);
  }
  FOR_EACH (node, block->nodes) {
    if (node->result_count != 1 || !value_is_literal(node->results[0])) {
      draw_node(drawing, node);
    }
  }
}

static void draw_function(Drawing *drawing, const Function *function) {
  open_cluster(drawing, function->name);
  draw_block(drawing, function->body);
  int output_count = function->output_names.count;
  for (int i = 0; i < function->body->results.count; i++) {
    const Value *result = function->body->results.items[i];
    const char *vertex = string_format(drawing->context, "f%d_r%d", drawing->function, i);
    draw_port(drawing, vertex,
              i < output_count ? function->output_names.items[i]
                               : function->writes.items[i - output_count]->name,
              result->type);
    draw_edge(drawing, result, vertex, "");
  }
  text_append(drawing->text, "  }\n");
}

void print_module_dot(Text *text, Module *module) {
  Drawing drawing = {.context = module->context, .text = text, .edges = text_new(module->context)};
  const ModuleNames *names = names_of_module(module);
  text_append(text, "digraph module {\n  node [shape=box, fontname=monospace]\n");
  FOR_EACH (function, module->functions) {
    drawing.names = names_of_function(names, function);
    draw_function(&drawing, function);
    drawing.function++;
  }
  text_format(text, "%s}\n", text_string(&drawing.edges));
}
