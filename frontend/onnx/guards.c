// Finds the weights whose values must be written into the source as well, because they are tiny.
//
// A program keeps subnormals only if its source has one, or computes one from its constants; see
// passes/analysis/subnormals.h. A guard such as the 1e-45 in Log(Add(x, 1e-45)) has to count,
// whatever its shape. The parameters of layers must not: trained networks often hold some that have
// decayed, and would be slow without flushing.
#include "frontend/onnx/model.h"
#include "ir/tensor.h"

enum { LONGEST_GUARD = 1 << 20 }; // Elements. A larger tensor was learnt.

// A product of two numbers that are no smaller is not subnormal.
static const double TINY = 0x1p-63;

// Their inputs after the first are parameters.
static const char *const layers[] = {"BatchNormalization",
                                     "Conv",
                                     "ConvTranspose",
                                     "DeformConv",
                                     "Einsum",
                                     "GRU",
                                     "Gemm",
                                     "GroupNormalization",
                                     "InstanceNormalization",
                                     "LSTM",
                                     "LayerNormalization",
                                     "MatMul",
                                     "PRelu",
                                     "RMSNormalization",
                                     "RNN"};

// What they read is whatever their result is.
static const char *const rearrangements[] = {"Cast",  "Concat",  "Identity",  "Reshape",  "Slice",
                                             "Split", "Squeeze", "Transpose", "Unsqueeze"};

static bool is_among(const OnnxNode *node, const char *const *names, int count) {
  for (int i = 0; i < count; i++) {
    if (onnx_is_operator(node, names[i])) {
      return true;
    }
  }
  return false;
}

typedef struct Finder {
  const OnnxModel *model;
  Context *context;
  Map seen;
  OnnxValues operands; // Values that some formula reads. Each is here once.
  OnnxValue *candidate;
  Tensor tensor; // Its elements. The data has room for `room` bytes.
  size_t room;
} Finder;

static void add_operands(Finder *finder, OnnxValues values, int count) {
  for (int i = 0; i < count && i < values.count; i++) {
    OnnxValue *value = values.items[i];
    if (value && !map_get(&finder->seen, value)) {
      map_put(finder->context, &finder->seen, value, value);
      PUSH(finder->context, finder->operands, value);
    }
  }
}

static void add_graph(Finder *finder, const OnnxGraph *graph) {
  add_operands(finder, graph->outputs, graph->outputs.count);
  FOR_EACH (node, graph->nodes) {
    if (!node->is_used || is_among(node, rearrangements, COUNT_OF(rearrangements))) {
      continue;
    }
    add_operands(finder, node->inputs,
                 is_among(node, layers, COUNT_OF(layers)) ? 1 : node->inputs.count);
    FOR_EACH (attribute, node->attributes) {
      if (attribute.graph) {
        add_graph(finder, attribute.graph);
      }
    }
  }
}

static void read_candidate(void *data) {
  const Finder *finder = data;
  onnx_read_tensor(finder->model, finder->candidate, finder->tensor.data);
}

// External data that is missing is reported later, by the commands that need it.
static bool is_tiny(Finder *finder, OnnxValue *value) {
  const OnnxTensor *stored = value->constant;
  if (stored->unsupported || !snug_element_is_float(stored->element) ||
      snug_shape_count(&stored->shape) > LONGEST_GUARD) {
    return false;
  }
  Tensor *tensor = &finder->tensor;
  tensor->element = stored->element;
  tensor->count = snug_shape_count(&stored->shape);
  if (tensor_bytes(tensor) > finder->room) {
    finder->room = 2 * tensor_bytes(tensor);
    tensor->data = NEW_ARRAY(finder->context, char, finder->room);
  }
  finder->candidate = value;
  return context_try(finder->context, read_candidate, finder) && tensor_has_tiny(tensor, TINY);
}

void onnx_find_guards(OnnxModel *model) {
  Finder finder = {.model = model, .context = model->context};
  add_graph(&finder, &model->graph);
  for (int at = 0; at < finder.operands.count; at++) {
    OnnxValue *value = finder.operands.items[at];
    if (value->constant) {
      value->is_guard = is_tiny(&finder, value);
    } else if (value->node && is_among(value->node, rearrangements, COUNT_OF(rearrangements))) {
      add_operands(&finder, value->node->inputs, value->node->inputs.count);
    }
  }
}
