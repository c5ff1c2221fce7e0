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

static void use_node(Tracer *tracer, OnnxNode *node) {
  node->is_used = true;
  FOR_EACH (input, node->inputs) {
    use(tracer, input);
  }
  FOR_EACH (attribute, node->attributes) {
    use(tracer, attribute.tensor);
    know(tracer, attribute.tensor);
    for (int i = 0; attribute.graph && i < attribute.graph->outputs.count; i++) {
      use(tracer, attribute.graph->outputs.items[i]);
    }
  }
  const Syntax *positions = node->op ? node->op->shape_inputs : NULL;
  for (int i = 0; positions && i < positions->items.count; i++) {
    uint64_t position = positions->items.items[i]->integer;
    if (position < (uint64_t)node->inputs.count) {
      know(tracer, node->inputs.items[position]);
    }
  }
}

// How many of a node's first inputs it reads the elements of. Of the others it takes the type.
static int inputs_read(const OnnxNode *node) {
  const char *op = node->proto->op_type;
  if (strcmp(op, "Shape") == 0 || strcmp(op, "Size") == 0 || strcmp(op, "EyeLike") == 0) {
    return 0;
  }
  return strcmp(op, "CastLike") == 0 && node->inputs.count > 0 ? 1 : node->inputs.count;
}

static void know_sources(Tracer *tracer, const OnnxValue *value) {
  const OnnxNode *node = value->node;
  if (value->is_parameter) {
    int position = node->inputs.count - value->from_end;
    know(tracer, position >= 0 ? node->inputs.items[position] : NULL);
    return;
  }
  for (int i = 0; i < inputs_read(node); i++) {
    know(tracer, node->inputs.items[i]);
  }
  FOR_EACH (attribute, node->attributes) {
    for (int i = 0; attribute.graph && i < attribute.graph->outputs.count; i++) {
      know(tracer, attribute.graph->outputs.items[i]);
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
      know_sources(&tracer, value);
    }
  }
}
