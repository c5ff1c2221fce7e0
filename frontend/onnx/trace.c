// Walks a graph backward, twice: from its outputs, to find what is used at all, and from the inputs
// of operators that decide a shape, to find what must be known at compile time.
#include <string.h>

#include "frontend/onnx/model.h"

typedef struct Tracer {
  Context *context;
  OnnxValues used;  // Marked, and not yet followed.
  OnnxValues known; // The same.
} Tracer;

static void use(Tracer *tracer, OnnxValue *value) {
  if (value && !value->is_used) {
    value->is_used = true;
    PUSH(tracer->context, tracer->used, value);
  }
}

static void know(Tracer *tracer, OnnxValue *value) {
  if (value && !value->must_be_known) {
    value->must_be_known = true;
    PUSH(tracer->context, tracer->known, value);
  }
}

bool onnx_is_operator(const OnnxNode *node, const char *name) {
  return strcmp(node->op ? node->op->function->text : node->proto->op_type, name) == 0;
}

// Its inputs are the count, the condition and the carried values; further outputs are stacked.
static bool is_stacking_loop(const OnnxNode *node) {
  return onnx_is_operator(node, "Loop") && node->inputs.count >= 2 &&
         node->outputs.count > node->inputs.count - 2;
}

// The library's parameters say so by their names.
static bool takes_zero_point(const OnnxNode *node, int position) {
  const Syntax *function = node->op ? node->op->function : NULL;
  const Syntax *parameter =
      function && position < function->items.count ? function->items.items[position] : NULL;
  return parameter && parameter->kind == SYNTAX_LABEL && strstr(parameter->text, "zero_point");
}

static void use_node(Tracer *tracer, OnnxNode *node) {
  node->is_used = true;
  FOR_EACH (input, node->inputs) {
    use(tracer, input);
    if (input && takes_zero_point(node, input_at)) {
      input->is_zero_point = true;
    }
  }
  if (onnx_is_operator(node, "Pow") && node->inputs.count > 1 && node->inputs.items[1]) {
    node->inputs.items[1]->is_exponent = true;
  }
  FOR_EACH (attribute, node->attributes) {
    use(tracer, attribute.tensor);
    know(tracer, attribute.proto->type == ATTRIBUTE_TENSOR ? attribute.tensor : NULL);
    for (int i = 0; attribute.graph && i < attribute.graph->outputs.count; i++) {
      use(tracer, attribute.graph->outputs.items[i]);
    }
  }
  if (is_stacking_loop(node)) {
    know(tracer, node->inputs.items[0]);
  }
  const Syntax *positions = node->op ? node->op->shape_inputs : NULL;
  for (int i = 0; positions && i < positions->items.count; i++) {
    uint64_t position = positions->items.items[i]->integer;
    if (position < (uint64_t)node->inputs.count) {
      know(tracer, node->inputs.items[position]);
    }
  }
}

static void know_at(Tracer *tracer, OnnxValues values, int position) {
  if (position >= 0 && position < values.count) {
    know(tracer, values.items[position]);
  }
}

// How many of a node's leading inputs affect the values of all its outputs. The other inputs give
// only a type, or are a loop's carried values.
static int inputs_read(const OnnxNode *node) {
  if (onnx_is_operator(node, "Shape") || onnx_is_operator(node, "Size") ||
      onnx_is_operator(node, "EyeLike") || onnx_is_operator(node, "SequenceLength") ||
      onnx_is_operator(node, "OptionalHasElement")) {
    return 0;
  }
  return onnx_is_operator(node, "CastLike") ? 1
         : onnx_is_operator(node, "Loop")   ? 2
                                            : node->inputs.count;
}

// A sub-graph's inputs and outputs correspond to those of its node when counted from the end.
static void know_parameter(Tracer *tracer, const OnnxValue *value) {
  const OnnxNode *node = value->node;
  int position = node->inputs.count - value->from_end;
  know_at(tracer, node->inputs, position);
  FOR_EACH (attribute, node->attributes) {
    if (attribute.graph && onnx_is_operator(node, "Loop")) {
      know_at(tracer, attribute.graph->outputs, position - 1);
    }
  }
}

static void know_result(Tracer *tracer, const OnnxValue *value) {
  const OnnxNode *node = value->node;
  for (int i = 0; i < inputs_read(node); i++) {
    know_at(tracer, node->inputs, i);
  }
  FOR_EACH (attribute, node->attributes) {
    const OnnxGraph *graph = attribute.graph;
    if (graph) {
      know_at(tracer, graph->outputs, graph->outputs.count - value->from_end);
    }
    if (graph && onnx_is_operator(node, "Loop")) {
      know_at(tracer, graph->outputs, 0);
      know_at(tracer, node->inputs, 2 + node->outputs.count - value->from_end);
    }
  }
}

void onnx_trace(OnnxModel *model) {
  Tracer tracer = {.context = model->context};
  FOR_EACH (output, model->graph.outputs) {
    use(&tracer, output);
  }
  while (tracer.used.count > 0) {
    OnnxNode *node = tracer.used.items[--tracer.used.count]->node;
    if (node && !node->is_used) {
      use_node(&tracer, node);
    }
  }
  while (tracer.known.count > 0) {
    const OnnxValue *value = tracer.known.items[--tracer.known.count];
    if (value->node) {
      (value->is_parameter ? know_parameter : know_result)(&tracer, value);
    }
  }
}
