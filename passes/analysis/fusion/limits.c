// Stores a value if inlining it would take a kernel past the fan-in limit, make it too large, or
// keep it from editing a large tensor in place.
#include "passes/analysis/fusion/storage.h"
#include "passes/analysis/inspect.h"

enum {
  MOST_INLINED_OPERATIONS = 192,
  MOST_INLINED_RESHAPES = 4,
  CHEAP_COPY_BYTES = 64 * 1024, // Up to this, copying a tensor costs no more than another kernel.
};

// Stores the operand that takes the most off the kernel. Returns false if none is left to store.
static bool store_an_operand(Storage *storage, const Node *node) {
  const Value *best = NULL;
  int most = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *root = value_under_views(node->inputs[i]);
    Expression part = storage->expression[root->id];
    int weight = MOST_INLINED_OPERATIONS * (part.reads.count + part.reshapes) + part.size;
    if (!storage->is_stored[root->id] && value_can_be_stored(root) && weight > most) {
      best = root;
      most = weight;
    }
  }
  if (best) {
    storage->is_stored[best->id] = true;
  }
  return best != NULL;
}

// Works out what reading an inlinable node's result takes. A check's result counts as a read too.
static void update_expression(Storage *storage, const Node *node) {
  Value *value = node->results[0];
  Expression expression =
      node->op == &op_bind ? (Expression){.size = 1} : storage_node(storage, node);
  if (storage_fails_alone(storage, node)) {
    reads_add(storage->function->arena, &expression.reads, (Read){value, ACCESS_ANY});
  }
  storage->expression[value->id] = expression;
}

static void update_views(Storage *storage, const Value *value) {
  if (value_is_view(value)) {
    update_views(storage, value->node->inputs[0]);
    update_expression(storage, value->node);
  }
}

// Those that it reads, and the one for its result.
static int buffer_count(const Storage *storage, Expression expression) {
  int buffers = 1;
  FOR_EACH (read, expression.reads) {
    buffers += storage->is_stored[read.value->id];
  }
  return buffers;
}

static bool is_too_large(const Storage *storage, const Node *node) {
  if ((node->op == &op_concat && !storage_is_inlined_padding(storage, node)) ||
      node->op == &op_loop) {
    return false; // Each operand can have a kernel of its own.
  }
  Expression expression = storage_node(storage, node);
  return buffer_count(storage, expression) > storage->target->max_fan_in ||
         expression.size > MOST_INLINED_OPERATIONS || expression.reads.count > 2 * MAX_FAN_IN ||
         expression.reshapes > MOST_INLINED_RESHAPES;
}

// Whether the node replaces rows of a table, which may have been computed in place of this value.
static bool replaces_rows_after(const Node *node, const Value *value) {
  return node->op == &op_scatter && node->attributes->combiner == COMBINE_NONE &&
         value_bytes(node->inputs[1]) <= value_bytes(node->inputs[0]) / FEW_PICKS &&
         shape_bound(value->type.shape) == shape_bound(node->inputs[0]->type.shape);
}

// An update cannot write in place while it computes its new part from the same tensor. Storing the
// part first spares two copies of the whole. Returns whether that has changed anything.
static bool store_part_from_base(Storage *storage, const Node *node) {
  if (node->op != &op_update && node->op != &op_scatter) {
    return false;
  }
  const Value *base = value_under(node->inputs[0], &op_reshape);
  const Value *part = value_under_views(node->inputs[1]);
  if (storage->is_stored[part->id] || !value_can_be_stored(part) ||
      value_bytes(base) <= CHEAP_COPY_BYTES || value_bytes(part) > value_bytes(base)) {
    return false;
  }
  FOR_EACH (read, storage->expression[part->id].reads) {
    storage->is_stored[part->id] |=
        (read.value == base && node_edits_resident(node)) || replaces_rows_after(node, read.value);
  }
  return storage->is_stored[part->id];
}

// An operation that passes the limit by itself needs a kernel of its own, even as a concat's part.
// Returns whether that has changed anything.
static bool store_if_over_fan_in(Storage *storage, const Value *value) {
  bool stores = !storage->is_stored[value->id] && value_can_be_stored(value) &&
                buffer_count(storage, storage->expression[value->id]) > storage->target->max_fan_in;
  storage->is_stored[value->id] |= stores;
  return stores;
}

// Storing a value changes what its earlier users read, so this is repeated until it stores nothing.
bool storage_meet_limits(Storage *storage, Nodes nodes) {
  bool has_changed = false;
  FOR_EACH (node, nodes) {
    while (store_part_from_base(storage, node) ||
           (is_too_large(storage, node) && store_an_operand(storage, node))) {
      has_changed = true;
      for (int i = 0; i < node->operand_count; i++) {
        update_views(storage, node->inputs[i]);
      }
    }
    if (storage_can_inline(storage, node)) {
      update_expression(storage, node);
      has_changed |= store_if_over_fan_in(storage, node->results[0]);
    }
  }
  return has_changed;
}
