// Walks a graph backward: from its outputs, to find what is used at all; from inputs such as axes,
// to find what must be known at compile time; and from inputs that give sizes, to find what should
// be. That last walk stops at what a network computes, so that its weights stay weights.
#include <string.h>

#include "frontend/onnx/model.h"
#include "frontend/tensors/known.h"

typedef struct Tracer {
  Context *context;
  OnnxValues used;  // Marked, and not yet followed.
  OnnxValues known; // The same.
  OnnxValues sizes; // Where the last walk starts.
  bool is_at_sizes;
  bool has_late_sizes;
} Tracer;

static void use(Tracer *tracer, OnnxValue *value) {
  if (value && !value->is_used) {
    value->is_used = true;
    PUSH(tracer->context, tracer->used, value);
  }
}

static void know(Tracer *tracer, OnnxValue *value) {
  if (value && tracer->is_at_sizes && value->is_computed) {
    tracer->has_late_sizes = true;
  } else if (value && !value->must_be_known) {
    value->must_be_known = true;
    value->is_needed_early = !tracer->is_at_sizes;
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

static bool is_listed(const Syntax *positions, int position) {
  for (int i = 0; positions && i < positions->items.count; i++) {
    if (positions->items.items[i]->integer == (uint64_t)position) {
      return true;
    }
  }
  return false;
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
    PUSH(tracer->context, tracer->sizes, node->inputs.items[0]);
  }
  tracer->has_late_sizes |= onnx_is_operator(node, "Loop");
  FOR_EACH (input, node->inputs) {
    if (node->op && is_listed(node->op->shape_inputs, input_at)) {
      know(tracer, input);
    } else if (node->op && is_listed(node->op->size_inputs, input_at)) {
      PUSH(tracer->context, tracer->sizes, input);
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

// The front end follows only small tensors, and through no product.
static void mark_computed(const OnnxGraph *graph) {
  static const char *const opaque[] = {"Conv", "Gemm", "MatMul", "NonMaxSuppression", "NonZero"};
  FOR_EACH (node, graph->nodes) {
    const char *op = node->proto->op_type;
    bool is_computed =
        string_is_among(op, opaque, COUNT_OF(opaque)) || string_starts_with(op, "Random");
    for (int i = 0; i < inputs_read(node) && i < node->inputs.count; i++) {
      const OnnxValue *input = node->inputs.items[i];
      const OnnxTensor *tensor = input ? input->constant : NULL;
      is_computed |=
          (input && input->is_computed) ||
          (tensor && !tensor->unsupported && snug_shape_count(&tensor->shape) > MAX_KNOWN_ELEMENTS);
    }
    FOR_EACH (attribute, node->attributes) {
      if (attribute.graph) {
        mark_computed(attribute.graph);
      }
    }
    FOR_EACH (output, node->outputs) {
      if (output) {
        output->is_computed = is_computed && !node->has_graphs;
      }
    }
  }
}

static void follow_known(Tracer *tracer) {
  while (tracer->known.count > 0) {
    const OnnxValue *value = tracer->known.items[--tracer->known.count];
    if (value->node) {
      (value->is_parameter ? know_parameter : know_result)(tracer, value);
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
  follow_known(&tracer);
  mark_computed(&model->graph);
  tracer.is_at_sizes = true;
  FOR_EACH (value, tracer.sizes) {
    know(&tracer, value);
  }
  follow_known(&tracer);
  model->has_late_sizes = tracer.has_late_sizes;
}
