// Small analyses of the graph.
#include "passes/analysis/inspect.h"

#include <string.h>

enum { MOST_EDITS = 64 }; // How far a chain of them is followed, which keeps the passes linear.

bool shapes_differ_only_by_ones(Shape a, Shape b) {
  for (int i = 0, j = 0;; i++, j++) {
    while (i < a.rank && dim_is(a.dims[i], 1)) {
      i++;
    }
    while (j < b.rank && dim_is(b.dims[j], 1)) {
      j++;
    }
    if (i == a.rank || j == b.rank || a.dims[i] != b.dims[j]) {
      return i == a.rank && j == b.rank;
    }
  }
}

bool node_regroups(const Node *node) {
  return node->op == &op_reshape &&
         !shapes_differ_only_by_ones(node->inputs[0]->type.shape, node->results[0]->type.shape);
}

bool node_moves_last_axis(const Node *node) {
  int rank = node->op == &op_transpose ? node->results[0]->type.shape.rank : 0;
  return rank > 0 && node->attributes->permutation[rank - 1] != rank - 1;
}

bool value_is_walked_across(const Value *value) {
  for (; value_is_view(value); value = value->node->inputs[0]) {
    if (node_moves_last_axis(value->node)) {
      return true;
    }
  }
  return false;
}

bool gather_needs_copy(const Node *gather, const Value *table) {
  enum { SHORTEST_ROW = 8, LEAST_SHARE = 4 };
  const Node *view = value_under(table, &op_require)->node;
  const Node *source = value_under_views(table)->node;
  Shape shape = gather->results[0]->type.shape;
  return view && node_moves_last_axis(view) && !(source && source->op->class == CLASS_SOURCE) &&
         shape.rank > gather->inputs[1]->type.shape.rank &&
         shape.dims[shape.rank - 1]->high >= SHORTEST_ROW &&
         shape_bound(shape) >= shape_bound(table->type.shape) / LEAST_SHARE;
}

bool node_can_fail(const Node *node) {
  for (int i = 0; i < node->block_count; i++) {
    FOR_EACH (inner, node->blocks[i]->nodes) {
      if (node_can_fail(inner)) {
        return true;
      }
    }
  }
  OpClass class = node->op->class;
  return class == CLASS_CHECK_INDEX || class == CLASS_BIND || class == CLASS_REQUIRE;
}

bool node_checks(const Node *node) {
  for (int i = 0; i < node->block_count; i++) {
    FOR_EACH (inner, node->blocks[i]->nodes) {
      if (node_checks(inner)) {
        return true;
      }
    }
  }
  const char *message = node->op == &op_bind ? node->attributes->message : NULL;
  bool is_in_range = message && strcmp(message, BIND_IN_RANGE) == 0;
  return !is_in_range && node->block_count == 0 && node_can_fail(node);
}

Value *value_under_views(const Value *value) {
  while (value_is_view(value)) {
    value = value->node->inputs[0];
  }
  return (Value *)value;
}

Shape index_under_views(Module *module, const Value *value, Shape index) {
  for (; value_is_view(value); value = value->node->inputs[0]) {
    index = value->node->op->source_index(module, value->node, index);
  }
  return index;
}

Value *value_under(const Value *value, const Op *op) {
  while (value_is(value, op)) {
    value = value->node->inputs[0];
  }
  return (Value *)value;
}

static bool is_edit(const Node *node) {
  return node && (node->op == &op_update || node->op == &op_scatter);
}

bool node_edits_resident(const Node *node) {
  const Value *base = NULL;
  for (int edits = 0; edits < MOST_EDITS && is_edit(node); edits++) {
    base = value_under(node->inputs[0], &op_reshape);
    node = base->node;
  }
  if (!base) {
    return false;
  }
  return node ? node->op == &op_global && node->attributes->global->is_mutable
              : base->block->parent != NULL;
}

Element value_source_element(const Value *value) {
  const Value *root = value_under_views(value);
  return (value_is(root, &op_cast) ? root->node->inputs[0] : root)->type.element;
}

bool value_is_widened(const Value *value) {
  return snug_element_bytes(value_source_element(value)) < snug_element_bytes(value->type.element);
}

bool value_is_decoded(const Value *value) {
  while (value_is_view(value) || value_is(value, &op_cast) || value_is(value, &op_gather)) {
    value = value->node->inputs[0];
  }
  return value_is(value, &op_dequantize);
}

bool value_is_looked_up(const Value *value) {
  while (value_is_view(value) || value_is(value, &op_cast) || value_is(value, &op_gather)) {
    if (value_is(value, &op_gather) && shape_bound(value->node->inputs[1]->type.shape) > 1) {
      return true;
    }
    value = value->node->inputs[0];
  }
  return false;
}

bool node_narrows_float(const Node *node) {
  if (node->op != &op_cast) {
    return false;
  }
  Element from = node->inputs[0]->type.element;
  Element to = node->results[0]->type.element;
  return snug_element_is_float(from) && snug_element_is_float(to) &&
         snug_element_bytes(to) < snug_element_bytes(from);
}

bool value_is_zeros(const Value *value) {
  const Value *source = value_under(value, &op_broadcast);
  if (!value_is_literal(source)) {
    return false;
  }
  Element element = source->type.element;
  Scalar number = scalar_load(element, source->node->attributes->data, 0);
  return scalar_cast(element, SNUG_F64, number).real == 0;
}

Element running_element(const Node *node) {
  Combiner combiner = node->attributes->combiner;
  Element element = node->results[0]->type.element;
  return element == SNUG_F32 && combiner != COMBINE_MAX && combiner != COMBINE_MIN ? SNUG_F64
                                                                                   : element;
}

int64_t value_bytes(const Value *value) {
  Type type = value->type;
  return type.shape.rank == 0 ? snug_element_bytes(type.element)
                              : layout_bytes(type.shape.dims[0]->table, value_layout(value), type);
}

const Dim *function_batch(const Function *function) {
  FOR_EACH (input, function->body->parameters) {
    if (input->type.shape.rank > 0) {
      return input->type.shape.dims[0]->high > 1 ? input->type.shape.dims[0] : NULL;
    }
  }
  return NULL;
}

int64_t shape_bound(Shape shape) {
  return shape.rank == 0 ? 1 : type_bytes(shape.dims[0]->table, (Type){SNUG_U8, shape});
}

int shape_leading_rank(Shape shape, const Dim *count) {
  const Dim *product = dim_constant(count->table, 1);
  for (int rank = 0; rank < shape.rank; rank++) {
    if (product == count) {
      return rank;
    }
    product = dim_multiply(product, shape.dims[rank]);
  }
  return product == count ? shape.rank : -1;
}

ContractShape contract_shape(const Node *node) {
  Shape left = node->inputs[0]->type.shape;
  Shape right = node->inputs[1]->type.shape;
  if (node->op == &op_quantized_contract_across) { // Its columns are weights, not words.
    right = shape_with(right, right.rank - 1,
                       dim_constant(right.dims[0]->table, node->attributes->format->length));
  }
  int batch = node->attributes->batch_rank;
  int depth = node->attributes->depth_rank;
  return (ContractShape){.batch = shape_part(left, 0, batch),
                         .rows = shape_part(left, batch, left.rank - depth),
                         .depth = shape_part(left, left.rank - depth, left.rank),
                         .columns = shape_part(right, batch + depth, right.rank)};
}

uint32_t product_depth_axes(const Node *node, int operand) {
  ContractShape shape = contract_shape(node);
  return axes_from(shape.batch.rank + (operand == 0 ? shape.rows.rank : 0), shape.depth.rank);
}

static void count_results(int *counts, const Block *block) {
  FOR_EACH (result, block->results) {
    counts[result->id]++;
  }
}

static void count_uses(void *data, Node *node) {
  int *counts = data;
  for (int i = 0; i < node->operand_count; i++) {
    counts[node->inputs[i]->id]++;
  }
  for (int i = 0; i < node->block_count; i++) {
    count_results(counts, node->blocks[i]);
  }
}

int *function_use_counts(Context *context, const Function *function) {
  int *counts = NEW_ARRAY(context, int, function->value_count);
  block_walk(function->body, count_uses, counts);
  count_results(counts, function->body);
  return counts;
}

Value **block_old_values(Context *context, const Block *block) {
  Value **olds = NEW_ARRAY(context, Value *, block->results.count);
  if (block->parent) {
    FOR_EACH (parameter, block->parameters) {
      olds[parameter_at] = parameter;
    }
    return olds;
  }
  Map reads = {0};
  FOR_EACH (node, block->nodes) {
    if (node->op == &op_global) {
      map_put(context, &reads, node->attributes->global, node->results[0]);
    }
  }
  Globals writes = block->function->writes;
  FOR_EACH (global, writes) {
    olds[block->results.count - writes.count + global_at] = map_get(&reads, global);
  }
  return olds;
}

Value *branch_passed_value(const Value *result, int arm) {
  const Block *block = result->node->blocks[arm];
  Value *value = value_under(block->results.items[result->index], &op_reshape);
  value = value_under(value_under(value, &op_copy), &op_reshape);
  return value->block != block && !value_is_view(value) ? value : NULL;
}

bool *function_constants(Context *context, const Function *function) {
  bool *is_constant = NEW_ARRAY(context, bool, function->value_count);
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    const Global *global = node->attributes->global;
    bool is_fixed = node->op != &op_seed && node->op->class != CLASS_COLLECTIVE &&
                    node->block_count == 0 && !node_can_fail(node) &&
                    !(global && global->is_mutable) && !node_mentions(node, NULL);
    for (int i = 0; is_fixed && i < node->input_count; i++) {
      is_fixed = is_constant[node->inputs[i]->id];
    }
    for (int i = 0; i < node->result_count; i++) {
      is_constant[node->results[i]->id] = is_fixed;
    }
  }
  return is_constant;
}

bool function_has_value_above(Context *context, const Function *function, int64_t bytes) {
  bool has = false;
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    has |= node->result_count > 0 && value_bytes(node->results[0]) > bytes;
  }
  FOR_EACH (input, function->body->parameters) {
    has |= value_bytes(input) > bytes;
  }
  return has;
}
