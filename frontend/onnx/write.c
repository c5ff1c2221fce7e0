// Writes a model as source for people to read: its dimensions, its constants, and one entry with a
// statement for each node. A node's name stands in a comment on the line where its call starts,
// which is the line that an error shows.
#include <inttypes.h>
#include <string.h>

#include "frontend/onnx/model.h"

enum {
  COLUMNS = 100,
  LONGEST_INLINE = 8,    // Elements of a literal that stands where it is used.
  LONGEST_INTEGERS = 64, // Of a literal that is not known to decide a shape.
  LONGEST_KNOWN = 1 << 16,
};

typedef struct SourceWriter {
  OnnxModel *model;
  Context *context;
  Text text;
  int indent;
} SourceWriter;

static const char *joined(Context *context, Words items) {
  Text text = text_new(context);
  FOR_EACH (item, items) {
    text_format(&text, "%s%s", item_at ? ", " : "", item);
  }
  return text_string(&text);
}

// Writes `opening`, the items and `closing` on one line, or else the items on lines of their own.
static void write_list(SourceWriter *writer, const char *opening, Words items, const char *closing,
                       const char *comment) {
  Context *context = writer->context;
  const char *remark = *comment ? string_format(context, "  # %s", comment) : "";
  const char *line = string_format(context, "%*s%s%s%s%s", writer->indent, "", opening,
                                   joined(context, items), closing, remark);
  if (items.count == 0 || (strlen(line) <= COLUMNS && !strchr(line, '\n'))) {
    text_format(&writer->text, "%s\n", line);
    return;
  }
  text_format(&writer->text, "%*s%s%s", writer->indent, "", opening, remark);
  size_t column = COLUMNS;
  FOR_EACH (item, items) {
    const char *ending = item_at < items.count - 1 ? "," : closing;
    size_t width = strchr(item, '\n') ? COLUMNS : 1 + strlen(item) + strlen(ending);
    if (column + width > COLUMNS) {
      text_format(&writer->text, "\n%*s", writer->indent + 3, "");
      column = (size_t)writer->indent + 3;
    }
    text_format(&writer->text, " %s%s", item, ending);
    column += width;
  }
  text_append(&writer->text, "\n");
}

static const char *new_name(SourceWriter *writer, const char *text, const char *kind) {
  return onnx_identifier(writer->context, &writer->model->spellings, text, kind);
}

static Words spellings_of(Context *context, OnnxValues values) {
  Words words = {0};
  FOR_EACH (value, values) {
    PUSH(context, words, value ? value->spelling : "none");
  }
  return words;
}

// Declarations.

static void write_dim(Text *text, const OnnxDim *dim) {
  if (dim->size >= 0) {
    text_format(text, "const %s = %" PRId64 "%s\n", dim->spelling, dim->size,
                dim->is_inferred ? "  # The graph allows no other." : "");
    return;
  }
  text_append(text, "dim ");
  if (dim->least != 1) {
    text_format(text, "%" PRId64 " <= ", dim->least);
  }
  text_format(text, "%s <= %" PRId64 "%s\n", dim->spelling, dim->bound,
              dim->origin == BOUND_GUESSED   ? "  # A guess: the model has no bound. Edit it."
              : dim->origin == BOUND_DERIVED ? "  # This follows from other sizes."
                                             : "");
}

static void write_size_bounds(SourceWriter *writer, const OnnxOptions *options) {
  bool has_general = false;
  FOR_EACH (setting, options->max_sizes) {
    const char *name = onnx_quote(writer->context, setting.name);
    text_format(&writer->text, "max_size(%" PRId64 "%s%s)\n", setting.value,
                *setting.name ? ", " : "", *setting.name ? name : "");
    has_general |= !*setting.name;
  }
  if (options->guesses_bounds && writer->model->has_late_sizes && !has_general) {
    text_format(&writer->text,
                "max_size(%d)  # A guess, for sizes that depend on values. Edit it.\n",
                GUESSED_SIZE_BOUND);
  }
}

// The library computes with literals at compile time, and cannot with weights. A given value that
// decides a shape is always in the source, which is what tells cached executables apart.
static bool is_literal(const OnnxModel *model, const OnnxValue *value) {
  const OnnxTensor *tensor = value->constant;
  if (value->next_output || tensor->blocks) {
    return false;
  }
  if (value->is_zero_point && onnx_is_uniform(model, value, &(Scalar){0})) {
    return true;
  }
  bool is_learnt = value->is_learnt && !value->is_exponent;
  int64_t longest = snug_element_is_float(tensor->element) ? !is_learnt : LONGEST_INTEGERS;
  if (value->must_be_known) {
    longest = tensor->proto ? LONGEST_KNOWN : INT64_MAX;
  }
  return snug_shape_count(&tensor->shape) <= longest;
}

static void write_literal(SourceWriter *writer, OnnxValue *value) {
  Context *context = writer->context;
  const OnnxTensor *tensor = value->constant;
  Scalar element;
  if (value->is_zero_point && onnx_is_uniform(writer->model, value, &element)) {
    value->spelling =
        string_format(context, "full(%s, %" PRId64 ", %s)", snug_shape_text(&tensor->shape).text,
                      element.integer, snug_element_name(tensor->element));
    return;
  }
  Words pieces = onnx_literal(writer->model, value);
  if (snug_shape_count(&value->constant->shape) <= LONGEST_INLINE) {
    value->spelling = joined(context, pieces);
    return;
  }
  value->spelling = new_name(writer, onnx_shorten(context, value->name), "constant");
  pieces.items[0] += strlen("tensor(");
  write_list(writer, string_format(context, "const %s = tensor(", value->spelling), pieces, "", "");
}

// Sub-graphs and functions may each have a tensor of the same name.
static const char *add_weight(OnnxModel *model, const OnnxValue *value) {
  const char *name = value->name;
  for (int copy = 2; !*name || map_get_string(&model->weight_values, name); copy++) {
    name = string_format(model->context, "%s.%d", value->name, copy);
  }
  map_put_string(model->context, &model->weight_values, name, value);
  PUSH(model->context, model->weights,
       (SnugTensor){name, value->constant->element, value->constant->shape, NULL});
  return name;
}

static void write_weight(SourceWriter *writer, OnnxValue *value) {
  Context *context = writer->context;
  const char *stored = add_weight(writer->model, value);
  value->spelling = new_name(writer, onnx_shorten(context, value->name), "weight");
  if (value->is_guard) {
    Words pieces = onnx_literal(writer->model, value);
    pieces.items[0] += strlen("tensor(");
    write_list(writer, string_format(context, "weight %s = tensor(", value->spelling), pieces,
               string_format(context, " from %s", onnx_quote(context, stored)), "");
    return;
  }
  const char *head = string_format(context, "weight %s: %s%s", value->spelling,
                                   snug_element_name(value->constant->element),
                                   snug_shape_text(&value->constant->shape).text);
  text_append(&writer->text, head);
  if (strcmp(stored, value->spelling) != 0) {
    const char *quoted = onnx_quote(context, stored);
    bool fits = strlen(head) + strlen(" from ") + strlen(quoted) <= COLUMNS;
    text_format(&writer->text, " from%s%s", fits ? " " : "\n    ", quoted);
  }
  text_append(&writer->text, "\n");
  if (value->constant->blocks) {
    value->spelling = onnx_blocks_expression(context, value->constant, value->spelling);
  }
}

// A weight of under 8 bits stays as the file packs it, unless it may be an operand of the integer
// kernels, which take bytes.
static bool stays_packed(const OnnxModel *model, const OnnxValue *value) {
  return value->constant->bits && !value->next_output &&
         (onnx_is_small_float(value->small) || !model->quantizes_activations);
}

static void write_packed_weight(SourceWriter *writer, OnnxValue *value) {
  OnnxTensor bytes = {.element = SNUG_U8,
                      .shape = {1, {onnx_file_bytes(value->constant)}},
                      .proto = value->constant->proto};
  OnnxValue *packed = COPY_ARRAY(writer->context, OnnxValue, value, 1);
  packed->constant = COPY_ARRAY(writer->context, OnnxTensor, &bytes, 1);
  write_weight(writer, packed);
  value->spelling = packed->spelling;
}

static void write_constant(SourceWriter *writer, OnnxValue *value) {
  bool is_weight = !is_literal(writer->model, value);
  bool is_packed = is_weight && stays_packed(writer->model, value);
  (is_packed ? write_packed_weight : is_weight ? write_weight : write_literal)(writer, value);
  if (value->small) {
    value->spelling = onnx_small_expression(writer->context, value, is_packed);
  }
}

static void take_replacement(Context *context, OnnxValue *value, const OnnxOptions *options) {
  const OnnxTensor *tensor = value->constant;
  SnugTensor wanted = {value->name, tensor->element, tensor->shape, NULL};
  bool is_named = value->is_initializer || value->is_constant_node;
  const void *data =
      is_named && options->replacement ? options->replacement(options->owner, &wanted) : NULL;
  if (data) {
    OnnxTensor replaced = *tensor;
    replaced.proto = NULL;
    replaced.data = data;
    value->constant = COPY_ARRAY(context, OnnxTensor, &replaced, 1);
  }
}

static void write_constants(SourceWriter *writer, const OnnxOptions *options) {
  FOR_EACH (value, writer->model->constants) {
    if (value->is_used && value->constant && is_literal(writer->model, value)) {
      take_replacement(writer->context, value, options);
    }
  }
  onnx_find_guards(writer->model);
  SourceWriter part = {writer->model, writer->context, text_new(writer->context), 0};
  FOR_EACH (value, writer->model->constants) {
    if (value->is_used && value->constant) {
      write_constant(&part, value);
    }
  }
  text_format(&writer->text, "%s%s", part.text.length ? "\n" : "", text_string(&part.text));
}

// Nodes.

static void write_nodes(SourceWriter *writer, const OnnxGraph *graph);

static const char *closure_of(SourceWriter *writer, const OnnxGraph *graph) {
  Context *context = writer->context;
  FOR_EACH (input, graph->inputs) {
    input->spelling = new_name(writer, onnx_shorten(context, input->name), "input");
  }
  SourceWriter body = {writer->model, context, text_new(context), writer->indent + 6};
  write_nodes(&body, graph);
  write_list(&body, "return [", spellings_of(context, graph->outputs), "]", "");
  return string_format(context, "fn(%s) {\n%s%*s}",
                       joined(context, spellings_of(context, graph->inputs)),
                       text_string(&body.text), writer->indent + 4, "");
}

static const char *float_text(Context *context, float number) {
  return scalar_text(context, SNUG_F32, (Scalar){.real = number});
}

static const char *list_text(Context *context, const AttributeProto *proto) {
  Words items = {0};
  for (size_t i = 0; proto->type == ATTRIBUTE_FLOATS && i < proto->n_floats; i++) {
    PUSH(context, items, float_text(context, proto->floats[i]));
  }
  for (size_t i = 0; proto->type == ATTRIBUTE_INTS && i < proto->n_ints; i++) {
    PUSH(context, items, string_format(context, "%" PRId64, proto->ints[i]));
  }
  for (size_t i = 0; proto->type == ATTRIBUTE_STRINGS && i < proto->n_strings; i++) {
    PUSH(context, items, onnx_quote_bytes(context, proto->strings[i].data, proto->strings[i].len));
  }
  return string_format(context, "[%s]", joined(context, items));
}

// Null for an element type that is left open.
static const char *attribute_text(SourceWriter *writer, const OnnxAttribute *attribute) {
  Context *context = writer->context;
  const AttributeProto *proto = attribute->proto;
  if (onnx_names_element(attribute) && onnx_small_type(proto->i)) {
    return onnx_quote(context, onnx_small_type(proto->i)->name);
  }
  if (onnx_names_element(attribute)) {
    Element element = SNUG_F32;
    return onnx_element(context, proto->i, &element) ? NULL : snug_element_name(element);
  }
  if (attribute->tensor) {
    return attribute->tensor->spelling;
  }
  switch (proto->type) {
  case ATTRIBUTE_FLOAT:
    return float_text(context, proto->f);
  case ATTRIBUTE_INT:
    return string_format(context, "%" PRId64, proto->i);
  case ATTRIBUTE_STRING:
    return onnx_quote_bytes(context, proto->s.data, proto->s.len);
  case ATTRIBUTE_GRAPH:
    return closure_of(writer, attribute->graph);
  default:
    return list_text(context, proto);
  }
}

static bool has_default(const OnnxOperator *op, int position) {
  const Syntax *function = op->function;
  return position >= function->items.count || function->items.items[position]->first;
}

static void add_small_type(Context *context, Words *arguments, const OnnxNode *node,
                           const char *parameter, const OnnxSmallType *type) {
  if (type && onnx_parameter(node->op, parameter) >= 0) {
    PUSH(context, *arguments, string_format(context, "%s = \"%s\"", parameter, type->name));
  }
}

static bool has_container(OnnxValues values) {
  FOR_EACH (value, values) {
    if (value && value->is_container) {
      return true;
    }
  }
  return false;
}

static Words arguments_of(SourceWriter *writer, const OnnxNode *node, int output_count) {
  Context *context = writer->context;
  Words words = spellings_of(context, node->inputs);
  while (words.count > 0 && !node->inputs.items[words.count - 1] &&
         has_default(node->op, words.count - 1)) {
    words.count--;
  }
  FOR_EACH (attribute, node->attributes) {
    const char *value = attribute_text(writer, &attribute);
    if (value) {
      PUSH(context, words, string_format(context, "%s = %s", attribute.name, value));
    }
  }
  if (onnx_parameter(node->op, "outputs") >= 0) {
    PUSH(context, words, string_format(context, "outputs = %d", output_count));
  }
  const OnnxValue *first = onnx_value_at(node->inputs, 0);
  add_small_type(context, &words, node, "small_input", first ? first->small : NULL);
  add_small_type(context, &words, node, "small_output", onnx_small_result(node));
  if (onnx_parameter(node->op, "gives_sequences") >= 0 && has_container(node->outputs)) {
    PUSH(context, words, "gives_sequences = true");
  }
  if (onnx_parameter(node->op, "opset") >= 0 && !onnx_attribute(node, "opset")) {
    PUSH(context, words, string_format(context, "opset = %" PRId64, node->opset));
  }
  return words;
}

// An operator with sub-graphs gives a list of all that they give, however few.
static void write_node(SourceWriter *writer, const OnnxNode *node) {
  Context *context = writer->context;
  const char *op = node->op->function->text;
  OnnxValues outputs = node->outputs;
  while (!node->has_graphs && !LAST(outputs)) {
    outputs.count--;
  }
  if (outputs.count > 1 && !node->has_graphs && onnx_parameter(node->op, "outputs") < 0) {
    onnx_fail(writer->model, "%s has %d outputs, but %s gives one",
              onnx_node_text(context, node->proto), outputs.count, op);
  }
  Words names = {0};
  FOR_EACH (output, outputs) {
    if (output) {
      output->spelling =
          new_name(writer, onnx_shorten(context, output->name), onnx_shorten(context, op));
    }
    PUSH(context, names, output ? output->spelling : "_");
  }
  bool needs_brackets = node->has_graphs && names.count == 1;
  const char *opening = string_format(context, "let %s%s%s = onnx.%s(", needs_brackets ? "[" : "",
                                      joined(context, names), needs_brackets ? "]" : "", op);
  write_list(writer, opening, arguments_of(writer, node, names.count), ")",
             onnx_escape(context, node->name));
}

static void write_nodes(SourceWriter *writer, const OnnxGraph *graph) {
  FOR_EACH (node, graph->nodes) {
    if (node->is_used) {
      write_node(writer, node);
    }
  }
}

// The entry.

static const char *alias_for(Context *context, const char *spelling, const char *name) {
  return strcmp(spelling, name) == 0 ? ""
                                     : string_format(context, " as %s", onnx_quote(context, name));
}

// An input whose value is compiled in may stay in the signature, where nothing reads it.
static Words declare_inputs(SourceWriter *writer) {
  Context *context = writer->context;
  Words inputs = {0};
  FOR_EACH (port, writer->model->ports) {
    if (onnx_is_in_signature(port) && !writer->model->decoder.tokens) {
      const char *name = new_name(writer, port->input.name, "input");
      port->value->spelling = name;
      if (port->value->small && !port->value->constant) {
        port->value->spelling = onnx_small_expression(context, port->value, false);
      }
      PUSH(context, inputs,
           string_format(context, "%s: %s[%s]%s", name, snug_element_name(port->input.element),
                         joined(context, port->sizes), alias_for(context, name, port->input.name)));
    }
  }
  return inputs;
}

// Weights take their next values together, and after the results have been read.
static void write_return(SourceWriter *writer, OnnxValues results, const Map *outputs) {
  Context *context = writer->context;
  Words weights = {0};
  OnnxValues nexts = {0};
  FOR_EACH (value, writer->model->constants) {
    if (value->next_output && value->is_used && value->constant) {
      PUSH(context, weights, value->spelling);
      PUSH(context, nexts, map_get_string(outputs, value->next_output));
    }
  }
  Words words = spellings_of(context, results);
  FOR_EACH (result, results) {
    if (result->is_container) {
      words.items[result_at] = string_format(context, "onnx.output(%s)", result->spelling);
    }
  }
  for (int i = 0; weights.count > 0 && i < words.count; i++) {
    const char *name = new_name(writer, "result", "output");
    text_format(&writer->text, "  let %s = %s\n", name, words.items[i]);
    words.items[i] = name;
  }
  if (weights.count > 0) {
    write_list(writer, string_format(context, "[%s] = [", joined(context, weights)),
               spellings_of(context, nexts), "]", "");
  }
  if (words.count == 1) {
    text_format(&writer->text, "  return %s\n", words.items[0]);
  } else if (words.count > 1) {
    write_list(writer, "return [", words, "]", "");
  }
}

static void write_body(SourceWriter *writer, OnnxValues results) {
  OnnxModel *model = writer->model;
  Map by_name = {0};
  FOR_EACH (value, model->graph.outputs) {
    map_put_string(writer->context, &by_name, model->proto->graph->output[value_at]->name, value);
  }
  writer->indent = 2;
  onnx_read_state(model, &writer->text);
  write_nodes(writer, &model->graph);
  onnx_write_state(model, &writer->text);
  write_return(writer, results, &by_name);
  text_append(&writer->text, "}\n");
}

static void write_decoder(SourceWriter *writer) {
  onnx_begin_decoder(writer->model, &writer->text);
  write_body(writer, (OnnxValues){&writer->model->decoder.logits, 1, 1});
  onnx_end_decoder(writer->model, &writer->text);
}

// An output that is listed twice is given once, since results go by name. One that is the next
// value of a weight or of an input is not given at all.
static void write_entry(SourceWriter *writer, Words inputs) {
  Context *context = writer->context;
  const OnnxModel *model = writer->model;
  Map listed = {0};
  Map taken = {0};
  Words outputs = {0};
  OnnxValues results = {0};
  FOR_EACH (value, model->constants) {
    if (value->next_output) {
      map_put_string(context, &listed, value->next_output, value);
    }
  }
  FOR_EACH (port, model->ports) {
    if (port->next) {
      map_put_string(context, &listed, port->next_proto->name, port);
    }
  }
  FOR_EACH (value, model->graph.outputs) {
    const char *name = model->proto->graph->output[value_at]->name;
    if (!map_get_string(&listed, name)) {
      map_put_string(context, &listed, name, name);
      const char *spelling = onnx_identifier(context, &taken, name, "output");
      PUSH(context, outputs,
           string_format(context, "%s%s", spelling, alias_for(context, spelling, name)));
      PUSH(context, results, value);
    }
  }
  text_append(&writer->text, "\n");
  const char *closing = string_format(context, ") -> (%s) {", joined(context, outputs));
  if (strlen(closing) < COLUMNS / 2) {
    write_list(writer, "entry forward(", inputs, closing, "");
  } else {
    write_list(writer, "entry forward(", inputs, ")", "");
    write_list(writer, "-> (", outputs, ") {", "");
  }
  write_body(writer, results);
}

void onnx_write_graph(OnnxModel *model, const OnnxOptions *options) {
  Context *context = model->context;
  SourceWriter writer = {model, context, text_new(context), 0};
  const char *slash = strrchr(model->path, '/');
  const char *producer = onnx_escape(context, model->proto->producer_name);
  text_format(&writer.text,
              "# Imported from %s (opset %" PRId64 "%s%s).\n"
              "# Each statement is a node of its graph, and a comment gives the node's name.\n"
              "import onnx\n",
              onnx_escape(context, slash ? slash + 1 : model->path), model->opset,
              *producer ? ", made by " : "", producer);
  text_append(&writer.text, model->decoder.tokens ? "import pretrained\n" : "");
  model->preamble = text_string(&writer.text);
  writer.text = text_new(context);
  Words inputs = declare_inputs(&writer);
  write_size_bounds(&writer, options);
  onnx_declare_state(model, options, &writer.text);
  write_constants(&writer, options);
  onnx_spell_containers(model);
  if (model->decoder.tokens) {
    write_decoder(&writer);
  } else {
    write_entry(&writer, inputs);
  }
  model->body = text_string(&writer.text);
}

const Source *onnx_source(Context *context, const OnnxModel *model) {
  Text dims = text_new(context);
  FOR_EACH (dim, model->dims) {
    if (dim->size >= 0 || dim->port) {
      write_dim(&dims, dim);
    }
  }
  const char *text = string_format(context, "%s%s%s%s", model->preamble, dims.length ? "\n" : "",
                                   text_string(&dims), model->body);
  return COPY_ARRAY(context, Source,
                    &((Source){.path = model->path, .text = text, .length = strlen(text)}), 1);
}
