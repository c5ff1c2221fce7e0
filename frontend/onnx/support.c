// Lists every operator, attribute and type that a model uses and Snug lacks, so that one message
// reports them all.
#include <string.h>

#include "frontend/onnx/model.h"

typedef struct MissingFeature {
  const char *what;
  const char *first_place;
  int count;
} MissingFeature;

typedef struct SupportCheck {
  Context *context;
  Vector(MissingFeature *) gaps;
  Map gaps_by_what;
} SupportCheck;

// The file does not say how many channels their blocks have, which depends on who wrote it.
static const char blocked_operators[] =
    "the operators of com.microsoft.nchwc, which suit only one processor (use the original model, "
    "or optimise it with the level ORT_ENABLE_EXTENDED)";

// `what` is null if nothing is lacking.
static void note(SupportCheck *check, const char *what, const char *place) {
  if (!what) {
    return;
  }
  MissingFeature *gap = map_get_string(&check->gaps_by_what, what);
  if (!gap) {
    gap = NEW(check->context, MissingFeature);
    *gap = (MissingFeature){what, place, 0};
    map_put_string(check->context, &check->gaps_by_what, what, gap);
    PUSH(check->context, check->gaps, gap);
  }
  gap->count++;
}

static const char *place_of(Context *context, const char *kind, const char *name) {
  return string_format(context, "the %s %s", kind, onnx_quote(context, name));
}

// A type may be left out. `element` is set where there is one.
static const char *gap_in_type(Context *context, const TypeProto *type, Element *element) {
  if (!type) {
    return NULL;
  }
  if (!type->tensor) {
    return type->sequence   ? "nested sequences"
           : type->optional ? "nested optionals"
           : type->map      ? "maps"
           : type->sparse   ? "sparse tensors"
                            : NULL;
  }
  if (type->tensor->shape && type->tensor->shape->n_dim > MAX_RANK) {
    return string_format(context, "tensors of more than %d axes", MAX_RANK);
  }
  return type->tensor->elem_type ? onnx_element(context, type->tensor->elem_type, element) : NULL;
}

static const char *gap_in_attribute(Context *context, const OnnxNode *node,
                                    const OnnxAttribute *attribute) {
  const char *name = attribute->name;
  const AttributeProto *proto = attribute->proto;
  bool is_ours =
      (strcmp(name, "opset") == 0 && !onnx_is_operator(node, "MicrosoftQLinearSoftmax")) ||
      strcmp(name, "outputs") == 0 || strstr(name, "small_") == name ||
      strcmp(name, "gives_sequences") == 0;
  bool is_plain = proto->type >= ATTRIBUTE_FLOAT && proto->type <= ATTRIBUTE_STRINGS;
  if (is_ours || !is_plain || onnx_parameter(node->op, name) < 0) {
    return string_format(context, "the attribute %s of %s", onnx_escape(context, name),
                         node->proto->op_type);
  }
  Element element = SNUG_F32;
  return onnx_names_element(attribute) && proto->i ? onnx_element(context, proto->i, &element)
                                                   : NULL;
}

static void survey_graph(SupportCheck *check, const OnnxGraph *graph) {
  Context *context = check->context;
  FOR_EACH (node, graph->nodes) {
    if (!node->is_used) {
      continue;
    }
    const NodeProto *proto = node->proto;
    const char *place = onnx_node_text(context, proto);
    if (!node->op && strcmp(proto->domain, "com.microsoft.nchwc") == 0) {
      note(check, blocked_operators, place);
    } else if (!node->op) {
      const char *name = string_format(context, "%s%s%s", proto->domain, *proto->domain ? "." : "",
                                       proto->op_type);
      note(check, string_format(context, "the operator %s", onnx_escape(context, name)), place);
    }
    if (onnx_computes_on_labels(node)) {
      note(check, "computing with strings or maps", place);
    }
    FOR_EACH (attribute, node->attributes) {
      note(check, node->op ? gap_in_attribute(context, node, &attribute) : NULL, place);
      if (attribute.graph) {
        survey_graph(check, attribute.graph);
      }
    }
  }
}

static void survey_ports(SupportCheck *check, OnnxModel *model) {
  Context *context = model->context;
  FOR_EACH (port, model->ports) {
    const char *name = port->input.name;
    const TypeProto *type = port->proto->type;
    if (port->value->constant) {
      const OnnxSmallType *small = port->value->small;
      port->input.element = small ? small->carrier : port->value->constant->element;
      continue;
    }
    const char *gap = gap_in_type(context, type, &port->input.element);
    note(check, gap, place_of(context, "input", name));
    if (!gap && !(type && type->tensor && type->tensor->elem_type)) {
      onnx_fail(model, "the input %s has no element type", onnx_quote(context, name));
    }
  }
  const GraphProto *graph = model->proto->graph;
  for (size_t i = 0; i < graph->n_output; i++) {
    note(check, gap_in_type(context, onnx_item_type(graph->output[i]->type), &(Element){SNUG_F32}),
         place_of(context, "output", graph->output[i]->name));
  }
}

void onnx_check_support(OnnxModel *model) {
  Context *context = model->context;
  SupportCheck check = {.context = context};
  survey_graph(&check, &model->graph);
  survey_ports(&check, model);
  FOR_EACH (value, model->constants) {
    if (value->is_used) {
      note(&check, value->constant->unsupported, place_of(context, "tensor", value->name));
    }
  }
  Text text = text_new(context);
  FOR_EACH (gap, check.gaps) {
    text_format(&text, "\n  %s, in %s", gap->what, gap->first_place);
    if (gap->count > 1) {
      text_format(&text, " and %d more", gap->count - 1);
    }
  }
  if (check.gaps.count > 0) {
    fail_with(context, STATUS_BAD_INPUT, "'%s' uses what is not supported:%s", model->path,
              text_string(&text));
  }
}
