// Prepares the nodes of the domain ai.onnx.ml, which hold a model's parameters in their attributes
// and may give strings.
//
// Long lists of floats become weights. Snug has no strings, so a tensor of labels holds their
// positions in a list, which follows it through the operators that only move elements. Each list
// that an output needs becomes one more output.
#include <string.h>

#include "frontend/onnx/model.h"
#include "frontend/onnx/wire.h"
#include "support/sizes.h"

enum { LONGEST_LIST = 8, TYPE_STRING = 8, STRING_DATA = 6, MAX_LABEL_BYTES = 1 << 28 };

typedef Vector(ProtobufCBinaryData) Strings;

typedef struct LabelSearch {
  OnnxModel *model;
  Context *context;
  Map operators;
  Map tables; // By their elements, so that equal lists are one.
} LabelSearch;

OnnxValue *onnx_add_parameter(OnnxModel *model, const OnnxNode *node, const char *name,
                              OnnxTensor tensor) {
  Context *context = model->context;
  OnnxValue *value = NEW(context, OnnxValue);
  value->name = !node ? name
                      : string_format(context, "%s.%s",
                                      *node->name ? node->name : node->proto->op_type, name);
  value->constant = COPY_ARRAY(context, OnnxTensor, &tensor, 1);
  value->is_learnt = true;
  PUSH(context, model->constants, value);
  return value;
}

// Labels.

static int64_t *positions(Context *context, int64_t count) {
  int64_t *numbers = NEW_ARRAY(context, int64_t, count);
  for (int64_t i = 0; i < count; i++) {
    numbers[i] = i;
  }
  return numbers;
}

static const OnnxTensor *shared_table(LabelSearch *search, OnnxTensor table) {
  size_t bytes = (size_t)snug_shape_bytes(&table.shape, table.element);
  const OnnxTensor *known = map_get_bytes(&search->tables, table.data, bytes);
  if (!known || known->element != table.element || known->shape.axes[0] != table.shape.axes[0]) {
    known = COPY_ARRAY(search->context, OnnxTensor, &table, 1);
    map_put_bytes(search->context, &search->tables, table.data, bytes, known);
  }
  return known;
}

// A row of bytes for each string, filled up with zeros.
static const OnnxTensor *table_of_strings(LabelSearch *search, const ProtobufCBinaryData *strings,
                                          int64_t count) {
  int64_t longest = 1;
  for (int64_t i = 0; i < count; i++) {
    longest = size_max(longest, (int64_t)strings[i].len);
  }
  if (size_multiply(count, longest) > MAX_LABEL_BYTES) {
    fail_with(search->context, STATUS_BAD_INPUT, "'%s' has more than %s of labels",
              search->model->path, string_of_bytes(search->context, MAX_LABEL_BYTES));
  }
  uint8_t *rows = NEW_ARRAY(search->context, uint8_t, count * longest);
  for (int64_t i = 0; i < count; i++) {
    if (strings[i].len > 0) {
      memcpy(rows + i * longest, strings[i].data, strings[i].len);
    }
  }
  return shared_table(
      search, (OnnxTensor){.element = SNUG_U8, .shape = {2, {count, longest}}, .data = rows});
}

static void label_constant(LabelSearch *search, OnnxValue *value) {
  const TensorProto *proto = value->constant->proto;
  if (!proto || proto->data_type != TYPE_STRING || proto->n_dims != 1) {
    return;
  }
  Strings strings = {0};
  WireSpan rest = {search->model->bytes + proto->start, search->model->bytes + proto->end};
  for (WireField field; wire_take_field(&rest, &field) == WIRE_READ;) {
    if (field.number == STRING_DATA) {
      PUSH(search->context, strings,
           (ProtobufCBinaryData){span_length(field.payload), (uint8_t *)field.payload.start});
    }
  }
  if (strings.count != proto->dims[0]) {
    onnx_fail(search->model, "the tensor %s has the wrong number of strings",
              onnx_quote(search->context, value->name));
  }
  OnnxTensor numbers = {.element = SNUG_I64,
                        .shape = {1, {strings.count}},
                        .data = positions(search->context, strings.count)};
  value->constant = COPY_ARRAY(search->context, OnnxTensor, &numbers, 1);
  value->labels = table_of_strings(search, strings.items, strings.count);
}

// Replaces `classlabels_strings` by their positions. Gives the strings, or null if there are none.
static const OnnxTensor *take_strings(LabelSearch *search, OnnxNode *node) {
  const AttributeProto *names = onnx_take_attribute(node, "classlabels_strings").proto;
  if (!names || names->n_strings == 0) {
    return NULL;
  }
  const char *name =
      onnx_parameter(node->op, "classlabels_ints") >= 0 ? "classlabels_ints" : "classlabels_int64s";
  int64_t count = (int64_t)names->n_strings;
  AttributeProto numbers = {.type = ATTRIBUTE_INTS,
                            .n_ints = names->n_strings,
                            .ints = positions(search->context, count)};
  onnx_take_attribute(node, name);
  PUSH(search->context, node->attributes,
       (OnnxAttribute){.name = name,
                       .proto = COPY_ARRAY(search->context, AttributeProto, &numbers, 1)});
  return table_of_strings(search, names->strings, count);
}

// The keys of a ZipMap, or null if each is the number of its column.
static const OnnxTensor *integer_keys(LabelSearch *search, const OnnxNode *node) {
  const OnnxAttribute *keys = onnx_attribute(node, "classlabels_int64s");
  for (size_t i = 0; keys && i < keys->proto->n_ints; i++) {
    if (keys->proto->ints[i] != (int64_t)i) {
      SnugShape shape = {1, {(int64_t)keys->proto->n_ints}};
      return shared_table(
          search, (OnnxTensor){.element = SNUG_I64, .shape = shape, .data = keys->proto->ints});
    }
  }
  return NULL;
}

// Gives the result of an operator that only moves its first input the labels of that.
static void pass_labels(LabelSearch *search, OnnxNode *node) {
  static const char *const movers[] = {
      "Flatten", "Gather", "GatherElements", "Identity",  "MlArrayFeatureExtractor",
      "Reshape", "Slice",  "Squeeze",        "Transpose", "Unsqueeze"};
  const OnnxValue *input = node->inputs.count > 0 ? node->inputs.items[0] : NULL;
  if (!input || !node->op) {
    return;
  }
  if (input->labels && onnx_is_operator(node, "Cast") &&
      onnx_integer(node, "to", 0) == TYPE_STRING) {
    node->op = onnx_find_operator(search->context, &search->operators, "Identity", node->opset);
    node->attributes.count = 0;
  }
  if (string_is_among(node->op->function->text, movers, COUNT_OF(movers))) {
    node->outputs.items[0]->labels = input->labels;
  }
  if (onnx_is_operator(node, "Identity")) {
    node->outputs.items[0]->is_map = input->is_map;
  }
}

bool onnx_computes_on_labels(const OnnxNode *node) {
  FOR_EACH (attribute, node->attributes) {
    if (attribute.tensor && attribute.tensor->labels) {
      return true;
    }
  }
  FOR_EACH (input, node->inputs) {
    const OnnxValue *result = node->outputs.items[0];
    if (input && input->labels && (input_at > 0 || !result || result->labels != input->labels)) {
      return true;
    }
  }
  return false;
}

// Nodes.

static void prepare_node(LabelSearch *search, OnnxNode *node) {
  if (strstr(node->proto->op_type, "Classifier") || onnx_is_operator(node, "MlZipMap")) {
    OnnxValue unused = {0};
    OnnxValue *result = node->outputs.items[0] ? node->outputs.items[0] : &unused;
    result->labels = take_strings(search, node);
    result->is_map = onnx_is_operator(node, "MlZipMap");
    result->labels =
        result->labels || !result->is_map ? result->labels : integer_keys(search, node);
  }
  if (strstr(node->proto->op_type, "TreeEnsemble")) {
    onnx_lay_out_forest(search->model, node);
  }
  for (int i = 0; i < node->attributes.count; i++) {
    OnnxAttribute *attribute = &node->attributes.items[i];
    const AttributeProto *proto = attribute->proto;
    if (proto->type == ATTRIBUTE_FLOATS && proto->n_floats > LONGEST_LIST) {
      OnnxTensor tensor = {
          .element = SNUG_F32, .shape = {1, {(int64_t)proto->n_floats}}, .data = proto->floats};
      attribute->tensor = onnx_add_parameter(search->model, node, attribute->name, tensor);
    }
  }
}

static void prepare_graph(LabelSearch *search, const OnnxGraph *graph) {
  FOR_EACH (node, graph->nodes) {
    bool is_ml = node->op && strcmp(node->proto->domain, ONNX_ML_DOMAIN) == 0;
    if (is_ml && node->outputs.count > 0) {
      prepare_node(search, node);
    }
    FOR_EACH (attribute, node->attributes) {
      if (attribute.graph) {
        prepare_graph(search, attribute.graph);
      }
    }
    if (graph == &search->model->graph && node->outputs.count > 0 && node->outputs.items[0]) {
      pass_labels(search, node);
    }
  }
}

// The file's own list of outputs is changed too, since it has their names and types.
static void add_label_outputs(LabelSearch *search) {
  Context *context = search->context;
  OnnxModel *model = search->model;
  GraphProto *proto = model->proto->graph;
  Vector(PortProto *) ports = {0};
  Map taken = {0};
  Map listed = {0};
  for (size_t i = 0; i < proto->n_output; i++) {
    PUSH(context, ports, proto->output[i]);
    onnx_identifier(context, &taken, proto->output[i]->name, "output");
  }
  for (size_t i = 0; i < proto->n_output; i++) {
    const OnnxValue *value = model->graph.outputs.items[i];
    if (value->labels || value->is_map) {
      proto->output[i]->type = NULL;
    }
    if (value->labels && !map_get(&listed, value->labels)) {
      map_put(context, &listed, value->labels, value);
      PortProto port = {.name = (char *)onnx_identifier(context, &taken, "class_labels", "output")};
      PUSH(context, ports, COPY_ARRAY(context, PortProto, &port, 1));
      PUSH(context, model->graph.outputs,
           onnx_add_parameter(model, NULL, port.name, *value->labels));
    }
  }
  proto->output = ports.items;
  proto->n_output = (size_t)ports.count;
}

void onnx_prepare_ml(OnnxModel *model) {
  if (!model->has_ml) {
    return;
  }
  LabelSearch search = {
      .model = model, .context = model->context, .operators = onnx_operators(model->context)};
  FOR_EACH (value, model->constants) {
    label_constant(&search, value);
  }
  prepare_graph(&search, &model->graph);
  add_label_outputs(&search);
}
