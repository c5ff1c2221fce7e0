// Works out what computing an element of a value takes, down to the stored values: which of those
// it reads, in what order, and with how many operations.
#include "passes/analysis/fusion/storage.h"
#include "passes/analysis/inspect.h"

bool node_has_operand_earlier(const Node *node, int operand) {
  for (int i = 0; node->op->class == CLASS_ELEMENTWISE && i < operand; i++) {
    if (node->inputs[i] == node->inputs[operand]) {
      return true;
    }
  }
  return false;
}

Access access_merge(Access a, Access b) {
  return a == b && a != ACCESS_BASE ? a : ACCESS_ANY;
}

void reads_add(Context *context, Reads *reads, Read read) {
  for (Read *known = reads->items; known && known < reads->items + reads->count; known++) {
    if (known->value == read.value) {
      known->access = access_merge(known->access, read.access);
      return;
    }
  }
  PUSH(context, *reads, read);
}

static bool stretches_only_trailing_axes(Shape from, Shape to) {
  bool is_stretching = false;
  for (int i = 0; i < to.rank; i++) {
    const Dim *old = i >= to.rank - from.rank ? from.dims[i - (to.rank - from.rank)] : NULL;
    if (old && !dim_is(old, 1) && is_stretching) {
      return false;
    }
    is_stretching |= old != to.dims[i] && !dim_is(to.dims[i], 1);
  }
  return true;
}

// How the node's kernel walks an operand. A reduction is taken to walk as its operand does.
static Access operand_access(const Node *node, int operand) {
  Shape shape = node->inputs[operand]->type.shape;
  if (node->op->class == CLASS_ELEMENTWISE) {
    return shape.rank < node->results[0]->type.shape.rank ? ACCESS_ROW : ACCESS_SAME;
  }
  if (node->op == &op_broadcast) {
    return stretches_only_trailing_axes(shape, node->attributes->shape) ? ACCESS_ROW : ACCESS_ANY;
  }
  bool keeps_order = node->op == &op_reshape || node->op == &op_require || node->op == &op_reduce;
  return keeps_order ? ACCESS_SAME : ACCESS_ANY;
}

Expression storage_operand(const Storage *storage, Value *value) {
  if (!storage->is_stored[value->id]) {
    return storage->expression[value->id];
  }
  Expression load = {.size = 1};
  Access access = value_layout(value).width > 0 ? ACCESS_ANY : ACCESS_SAME;
  PUSH(storage->function->arena, load.reads, (Read){value, access});
  return load;
}

static void add_operand(const Storage *storage, Expression *sum, const Node *node, int operand) {
  Context *context = storage->function->arena;
  Value *root = value_under(node->inputs[operand], &op_reshape);
  Expression part = storage_operand(storage, node->inputs[operand]);
  Access outer = operand_access(node, operand);
  FOR_EACH (read, part.reads) {
    bool is_whole =
        storage_is_base(storage, node, operand) && read.value == root && read.access == ACCESS_SAME;
    read.access = is_whole ? ACCESS_BASE : (read.access > outer ? read.access : outer);
    // A node with bases may have thousands of operands; its group merges the repeats.
    if (storage_is_base(storage, node, operand)) {
      PUSH(context, sum->reads, read);
    } else {
      reads_add(context, &sum->reads, read);
    }
  }
  sum->size += part.size;
  sum->reshapes = part.reshapes > sum->reshapes ? part.reshapes : sum->reshapes;
  sum->is_transposed |= part.is_transposed;
}

Expression storage_node(const Storage *storage, const Node *node) {
  Expression sum = {.size = !node_is_view(node), .is_transposed = node_moves_last_axis(node)};
  for (int i = 0; i < node->operand_count; i++) {
    if (!node_has_operand_earlier(node, i)) {
      add_operand(storage, &sum, node, i);
    }
  }
  for (int i = node->operand_count; i < node->input_count; i++) {
    if (value_is(node->inputs[i], &op_bind)) {
      reads_add(storage->function->arena, &sum.reads, (Read){node->inputs[i], ACCESS_ANY});
    }
  }
  sum.reshapes += node_regroups(node);
  return sum;
}
