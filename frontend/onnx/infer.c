// Walks a graph forward, to find what the types of the language do not tell of a value: whether its
// element type in the file is a small one, and whether it may be a sequence or an optional.
#include "frontend/onnx/model.h"

OnnxValue *onnx_value_at(OnnxValues values, int position) {
  return position >= 0 && position < values.count ? values.items[position] : NULL;
}

// A sub-graph's inputs and outputs correspond to those of its node when counted from the end.
static void pass_on(OnnxValues from, OnnxValues to) {
  FOR_EACH (value, to) {
    const OnnxValue *source = onnx_value_at(from, from.count - to.count + value_at);
    if (value && source) {
      value->small = source->small;
      value->is_container |= source->is_container;
    }
  }
}

static bool makes_containers(const OnnxNode *node) {
  static const char *const makers[] = {"Optional",       "SequenceConstruct", "SequenceEmpty",
                                       "SequenceErase",  "SequenceInsert",    "SequenceMap",
                                       "SplitToSequence"};
  static const char *const keepers[] = {"Identity", "OptionalGetElement"};
  const OnnxValue *first = onnx_value_at(node->inputs, 0);
  return string_is_among(node->proto->op_type, makers, COUNT_OF(makers)) ||
         (first && first->is_container &&
          string_is_among(node->proto->op_type, keepers, COUNT_OF(keepers)));
}

static void infer_node(const OnnxNode *node) {
  FOR_EACH (attribute, node->attributes) {
    if (attribute.graph) {
      pass_on(node->inputs, attribute.graph->inputs);
      onnx_infer(attribute.graph);
      pass_on(attribute.graph->outputs, node->outputs);
    }
  }
  FOR_EACH (output, node->outputs) {
    if (output) {
      output->is_container |= makes_containers(node);
    }
  }
  OnnxValue *result = onnx_value_at(node->outputs, 0);
  if (result && !node->has_graphs) {
    result->small = onnx_small_result(node);
  }
}

void onnx_infer(const OnnxGraph *graph) {
  FOR_EACH (node, graph->nodes) {
    infer_node(node);
  }
}
