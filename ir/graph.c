// Modules, and the questions that passes ask of a finished graph.
#include "ir/graph.h"

#include "ir/ops/op.h"

Module *module_new(Context *context) {
  Module *module = NEW(context, Module);
  module->context = context;
  module->dims = dim_table_new(context);
  return module;
}

Module *module_copy(const Module *module) {
  Context *context = module->context;
  Module *copy = NEW(context, Module);
  copy->context = context;
  copy->dims = module->dims;
  FOR_EACH (global, module->globals) {
    PUSH(context, copy->globals, global);
  }
  FOR_EACH (function, module->functions) {
    PUSH(context, copy->functions, function);
  }
  return copy;
}

Layout value_layout(const Value *value) {
  const Node *node = value->node;
  if (node && node->op == &op_global) {
    return node->attributes->global->layout;
  }
  if (node && node->op == &op_pack) {
    const Attributes *pack = node->attributes;
    return (Layout){pack->width, pack->batch_rank, pack->depth_rank};
  }
  return (Layout){0};
}

const Location *value_location(const Value *value) {
  return value->node ? value->node->location : value->block->function->location;
}

const char *value_label(const Value *value) {
  return value->name ? value->name : value->node->op->name;
}

bool block_encloses(const Block *outer, const Block *inner) {
  while (inner->depth > outer->depth) {
    inner = inner->parent;
  }
  return inner == outer;
}

void block_walk(const Block *block, void (*visit)(void *data, Node *node), void *data) {
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->block_count; i++) {
      block_walk(node->blocks[i], visit, data);
    }
    visit(data, node);
  }
}

static int compare_ids(const void *left, const void *right) {
  return (*(Node *const *)left)->id - (*(Node *const *)right)->id;
}

void nodes_sort(Nodes nodes) {
  SORT(nodes, compare_ids);
}

int node_axis_count(const Node *node) {
  if (node->op == &op_require) {
    return 2;
  }
  return node->operand_count > 0 ? node->inputs[0]->type.shape.rank : 0;
}

void node_walk_dims(const Node *node, void (*visit)(void *data, const Dim *dim), void *data) {
  const Attributes *attributes = node->attributes;
  // These include the attribute `shape` and the extents of stacks.
  for (int i = 0; i < node->result_count; i++) {
    Shape shape = node->results[i]->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
      visit(data, shape.dims[axis]);
    }
  }
  if (attributes->starts) {
    for (int i = 0; i < node_axis_count(node); i++) {
      visit(data, attributes->starts[i]);
    }
  }
  if (attributes->stacks) {
    for (int i = 0; i < node->result_count - node->operand_count; i++) {
      visit(data, attributes->stacks[i].step);
    }
  }
  if (attributes->dim) {
    visit(data, attributes->dim);
  }
  if (attributes->symbol && attributes->symbol->limit) {
    visit(data, attributes->symbol->limit);
  }
}

typedef struct Reads {
  Context *context;
  Map seen;
  Globals globals;
} Reads;

static void note_read(void *data, Node *node) {
  Reads *reads = data;
  Global *global = node->attributes->global;
  if (node->op == &op_global && !map_get(&reads->seen, global)) {
    map_put(reads->context, &reads->seen, global, global);
    PUSH(reads->context, reads->globals, global);
  }
}

Globals function_reads(Context *context, const Function *function) {
  Reads reads = {.context = context};
  block_walk(function->body, note_read, &reads);
  return reads.globals;
}

Symbols function_symbols(Context *context, const Function *function) {
  Symbols symbols = {0};
  FOR_EACH (size, function->sizes) {
    PUSH(context, symbols, size);
  }
  if (function->share) {
    PUSH(context, symbols, function->share->rank);
    PUSH(context, symbols, function->share->start);
    PUSH(context, symbols, function->share->length);
  }
  return symbols;
}

Map module_saved_names(const Module *module) {
  Map owners = {0}; // A name that several globals have leads to the module.
  FOR_EACH (global, module->globals) {
    const char *names[] = {global->name, global->file_name};
    for (int i = 0; i < COUNT_OF(names) && names[i]; i++) {
      const void *owner = map_get_string(&owners, names[i]);
      map_put_string(module->context, &owners, names[i],
                     owner && owner != global ? (const void *)module : global);
    }
  }
  Map saved = {0};
  FOR_EACH (global, module->globals) {
    const char *name = global->file_name;
    bool is_own = name && *name && map_get_string(&owners, name) == global;
    map_put(module->context, &saved, global, is_own ? name : global->name);
  }
  return saved;
}

static void note_seed(void *draws, Node *node) {
  *(bool *)draws |= node->op == &op_seed;
}

bool function_draws(const Function *function) {
  bool draws = false;
  block_walk(function->body, note_seed, &draws);
  return draws;
}
