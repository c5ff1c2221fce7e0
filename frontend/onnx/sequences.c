// Inputs that are sequences or optionals. An entry takes only tensors, so a sequence `x` comes as
// one tensor whose first axis counts its items, or else as the inputs `x.0`, `x.1` and so on. An
// optional comes as what it holds, or is left out when compiling. Each gets ports of tensor types
// here, so the rest of the importer need not know. The operators are in onnx/sequences.snug.
#include <string.h>

#include "frontend/onnx/model.h"

static const TypeProto *without_optional(const TypeProto *type) {
  return type && type->optional ? type->optional->content : type;
}

const TypeProto *onnx_item_type(const TypeProto *type) {
  type = without_optional(type);
  return type && type->sequence ? type->sequence->content : type;
}

// A copy of a tensor's type with one more axis in front, unless it states no shape.
static const TypeProto *stacked_type(Context *context, const TypeProto *item, char *length) {
  if (!item || !item->tensor || !item->tensor->shape) {
    return item;
  }
  TypeProto *type = COPY_ARRAY(context, TypeProto, item, 1);
  type->tensor = COPY_ARRAY(context, TensorTypeProto, item->tensor, 1);
  const ShapeProto *inner = item->tensor->shape;
  ShapeProto *shape = type->tensor->shape = COPY_ARRAY(context, ShapeProto, inner, 1);
  shape->dim = NEW_ARRAY(context, AxisProto *, ++shape->n_dim);
  shape->dim[0] = NEW(context, AxisProto);
  shape->dim[0]->size_case = AXIS_PROTO__SIZE_DIM_PARAM;
  shape->dim[0]->dim_param = length;
  for (size_t axis = 0; axis < inner->n_dim; axis++) {
    shape->dim[axis + 1] = inner->dim[axis];
  }
  return type;
}

static const PortProto *with_type(Context *context, const PortProto *proto, const TypeProto *type) {
  PortProto *copy = COPY_ARRAY(context, PortProto, proto, 1);
  copy->type = (TypeProto *)type;
  return copy;
}

void onnx_unwrap_port(Context *context, OnnxPort *port) {
  const TypeProto *declared = port->proto->type;
  const TypeProto *type = without_optional(declared);
  port->input.is_optional = type != declared;
  port->input.is_sequence = type && type->sequence;
  port->value->is_container = port->input.is_optional || port->input.is_sequence;
  if (port->input.is_sequence) {
    port->item_type = type->sequence->content;
    type = stacked_type(context, port->item_type,
                        string_format(context, "%s_length", port->input.name));
  }
  port->proto = with_type(context, port->proto, type);
}

const char *onnx_next_item_name(const OnnxModel *model, const OnnxInput *sequence) {
  return string_format(model->context, "%s.%d", sequence->name, sequence->item_count);
}

// The items take the place of the sequence among the ports once it is dropped.
void onnx_add_item(OnnxModel *model, OnnxInput *sequence) {
  Context *context = model->context;
  int at = 0;
  while (&model->ports.items[at]->input != sequence) {
    at++;
  }
  OnnxPort *whole = model->ports.items[at];
  OnnxPort *item = NEW(context, OnnxPort);
  item->input = (OnnxInput){.name = onnx_next_item_name(model, sequence),
                            .element = sequence->element,
                            .decides_shape = sequence->decides_shape};
  item->proto = with_type(context, whole->proto, whole->item_type);
  item->value = COPY_ARRAY(context, OnnxValue, whole->value, 1);
  item->value->name = item->input.name;
  PUSH(context, whole->items, item->value);
  sequence->item_count++;
  PUSH(context, model->ports, whole);
  OnnxPort **ports = model->ports.items;
  memmove(&ports[at + 1], &ports[at], (size_t)(model->ports.count - at - 1) * sizeof(OnnxPort *));
  ports[at] = item;
}

void onnx_drop_replaced_ports(OnnxModel *model) {
  int kept = 0;
  FOR_EACH (port, model->ports) {
    if (port->input.is_sequence || port->input.is_optional) {
      PUSH(model->context, model->container_ports, port);
    }
    if (port->input.item_count > 0 && (port->input.given || port->input.shape_option)) {
      fail_with(model->context, STATUS_BAD_USAGE,
                "the sequence %s is given both as one tensor and item by item",
                onnx_quote(model->context, port->input.name));
    }
    if (port->input.item_count == 0 && !port->input.is_absent) {
      model->ports.items[kept++] = port;
    }
  }
  model->ports.count = kept;
}

void onnx_spell_containers(OnnxModel *model) {
  Context *context = model->context;
  FOR_EACH (port, model->container_ports) {
    OnnxValue *value = port->value;
    if (port->input.is_absent) {
      value->spelling = "none";
    } else if (port->items.count > 0) {
      Text list = text_new(context);
      FOR_EACH (item, port->items) {
        text_format(&list, "%s%s", item_at ? ", " : "", item->spelling);
      }
      value->spelling = string_format(context, "[%s]", text_string(&list));
    } else if (port->input.is_sequence) {
      value->spelling = string_format(context, "onnx.sequence(%s)", value->spelling);
    }
  }
}
