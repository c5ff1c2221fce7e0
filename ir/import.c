// Copies a value, with all that it depends on, from another function.
#include "ir/copy.h"

static Value *imported(void *builder, Value *value) {
  return map_get(&((Builder *)builder)->imports, value);
}

static void want(Builder *builder, const Value *value, Nodes *wanted, Map *seen) {
  if (map_get(&builder->imports, value) || map_get(seen, value->node)) {
    return;
  }
  if (!value->node) {
    fail_internal(builder->context, "a value that '%s' imports depends on a parameter",
                  builder->function->name);
  }
  map_put(builder->context, seen, value->node, value->node);
  PUSH(builder->context, *wanted, value->node);
}

Value *builder_import(Builder *builder, const Value *value) {
  Nodes wanted = {0};
  Map seen = {0};
  want(builder, value, &wanted, &seen);
  FOR_EACH (node, wanted) {
    for (int i = 0; i < node->input_count; i++) {
      want(builder, node->inputs[i], &wanted, &seen);
    }
  }
  nodes_sort(wanted);
  NodeCopier copier = {builder, .data = builder, .outer = imported};
  Block *open = builder->block;
  builder->block = builder->function->body;
  copier_copy(&copier, wanted);
  // The copies of values inside these nodes' blocks are out of reach for later imports.
  FOR_EACH (node, wanted) {
    for (int i = 0; i < node->result_count; i++) {
      map_put(builder->context, &builder->imports, node->results[i],
              copier_get(&copier, node->results[i]));
    }
  }
  builder->block = open;
  return map_get(&builder->imports, value);
}
