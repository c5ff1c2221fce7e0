// Copies a value, with all that it depends on, from another function.
#include "ir/build.h"

typedef struct Import {
  Builder *builder;
  Map nested; // Copies of the values inside copied blocks, which no later import can use.
} Import;

static Value **copies_of(const Import *import, Value *const *values, int count) {
  Value **copies = NEW_ARRAY(import->builder->context, Value *, count);
  for (int i = 0; i < count; i++) {
    Value *nested = map_get(&import->nested, values[i]);
    copies[i] = nested ? nested : map_get(&import->builder->imports, values[i]);
  }
  return copies;
}

static void copy_node(Import *import, const Node *node, Map *copies);

static Block *copy_block(Import *import, const Block *block) {
  Builder *builder = import->builder;
  builder_open(builder);
  FOR_EACH (parameter, block->parameters) {
    map_put(builder->context, &import->nested, parameter,
            builder_parameter(builder, parameter->type, parameter->name));
  }
  FOR_EACH (node, block->nodes) {
    copy_node(import, node, &import->nested);
  }
  Values results = block->results;
  return builder_close(builder, copies_of(import, results.items, results.count), results.count);
}

static void copy_node(Import *import, const Node *node, Map *copies) {
  Block *blocks[2] = {NULL};
  for (int i = 0; i < node->block_count; i++) {
    blocks[i] = copy_block(import, node->blocks[i]);
  }
  Value **operands = copies_of(import, node->inputs, node->operand_count);
  const Node *copy = builder_add_like(import->builder, node, operands, blocks);
  for (int i = 0; i < node->result_count; i++) {
    map_put(import->builder->context, copies, node->results[i], copy->results[i]);
  }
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
  Import import = {.builder = builder};
  Block *open = builder->block;
  builder->block = builder->function->body;
  FOR_EACH (node, wanted) {
    copy_node(&import, node, &builder->imports);
  }
  builder->block = open;
  return map_get(&builder->imports, value);
}
