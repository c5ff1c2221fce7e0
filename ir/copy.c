// Copies nodes and their blocks through a map from old values to new ones.
#include "ir/copy.h"

Value *copier_get(const NodeCopier *copier, Value *value) {
  Value *copy = map_get(&copier->copies, value);
  return copy || !copier->outer ? copy : copier->outer(copier->data, value);
}

static Value **get_all(const NodeCopier *copier, Value *const *values, int count) {
  Value **copies = NEW_ARRAY(copier->builder->context, Value *, count);
  for (int i = 0; i < count; i++) {
    copies[i] = copier_get(copier, values[i]);
  }
  return copies;
}

void copier_copy(NodeCopier *copier, Nodes nodes) {
  FOR_EACH (node, nodes) {
    Value **inputs = get_all(copier, node->inputs, node->input_count);
    const Node *copy = (copier->add ? copier->add : copier_add_like)(copier, node, inputs);
    for (int i = 0; i < node->result_count; i++) {
      map_put(copier->builder->context, &copier->copies, node->results[i], copy->results[i]);
    }
  }
}

// A loop's carried values take the types of its new operands, which may be shorter than the old.
const Node *copier_add_like(NodeCopier *copier, const Node *model, Value **inputs) {
  Builder *builder = copier->builder;
  Block *blocks[2] = {NULL};
  for (int i = 0; i < model->block_count; i++) {
    const Block *old = model->blocks[i];
    builder_open(builder);
    FOR_EACH (parameter, old->parameters) {
      Type type = (model->op == &op_loop ? inputs[parameter_at] : parameter)->type;
      map_put(builder->context, &copier->copies, parameter,
              builder_parameter(builder, type, parameter->name));
    }
    copier_copy(copier, old->nodes);
    blocks[i] = builder_close(builder, get_all(copier, old->results.items, old->results.count),
                              old->results.count);
  }
  return builder_add_like(builder, model, inputs, blocks);
}
