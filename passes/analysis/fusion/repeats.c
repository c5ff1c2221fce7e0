// Stores each costly value that would otherwise be computed more than once. A large value that is
// made from small ones, as a mask is from two lists of positions, counts as costly only if
// computing it takes longer than loading it.
#include "passes/analysis/fusion/storage.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

enum {
  MOST_REPEATED_COST = 3, // Work up to this cost is repeated rather than stored.
  LOAD_COST = 2, // Two loads exceed that, so what joins two tensors is stored, and both can die.
  MEMORY_LOAD_COST = 16, // Of a value that no cache holds, with its share of the store.
  SMALL_SHARE = 16,      // An operand is small if it has at most this fraction of the elements.
};

// Whether the node computes each element of the operand more than once.
static bool repeats_operand(const Node *node, int operand) {
  const Value *value = node->inputs[operand];
  if (node->op->class == CLASS_ELEMENTWISE) {
    return value->type.shape.rank < node->results[0]->type.shape.rank;
  }
  if (node->op == &op_broadcast || node->op == &op_unfold) {
    return shape_bound(value->type.shape) < shape_bound(node->results[0]->type.shape);
  }
  return (node->op == &op_gather && operand == 0) ||
         (node->op == &op_reduce && node->attributes->combiner == COMBINE_LOG_SUM_EXP);
}

// Picks of single elements are loaded lane by lane, and so are those from a table that lies
// transposed for a product.
static int gather_cost(const Node *node) {
  Shape shape = node->results[0]->type.shape;
  Shape picked = shape_part(shape, node->inputs[1]->type.shape.rank, shape.rank);
  const Value *table = node->inputs[0];
  bool is_by_lane = shape_bound(picked) <= 1 || (table->node && node_moves_last_axis(table->node));
  return is_by_lane && shape_bound(shape) > 1 ? MOST_REPEATED_COST + 1 : 1;
}

// Such a node is part of the load: its operand is the same numbers in fewer bytes.
static bool widens_float(const Node *node) {
  if (node->op != &op_cast) {
    return node->op == &op_dequantize;
  }
  Element from = node->inputs[0]->type.element;
  Element to = node->results[0]->type.element;
  return snug_element_is_float(from) && snug_element_is_float(to) &&
         snug_element_bytes(from) < snug_element_bytes(to);
}

static int own_cost(const Node *node) {
  if (node->op == &op_gather) {
    return gather_cost(node);
  }
  return widens_float(node) ? 0 : node->op->cost;
}

// What the value is rounded from, if nothing else reads that. Otherwise null.
static const Value *replaced_wide_value(Storage *storage, const Value *value) {
  if (!value->node || !node_narrows_float(value->node)) {
    return NULL;
  }
  const Value *wide = value->node->inputs[0];
  return wide->node && storage_is_used_once(storage, wide) ? wide : NULL;
}

// Whether the value rounds a product that nothing else reads. Stored as that product's epilogue, it
// takes less memory than the product would, and no time.
static bool rounds_product(Storage *storage, const Value *value) {
  const Value *wide = replaced_wide_value(storage, value);
  const ProductKernel *kernel =
      wide && node_is_product(wide->node) ? wide->node->attributes->kernel : NULL;
  return kernel && (kernel->epilogue == EPILOGUE_ANY ||
                    (kernel->epilogue == EPILOGUE_LINEAR && kernel->left == value->type.element));
}

// Whether it rounds what a gradient may keep. If it is read twice it is stored, even by a kernel of
// its own, so that the wide value can die.
static bool rounds_activation(Storage *storage, const Value *value) {
  const Value *wide = replaced_wide_value(storage, value);
  return wide && wide->is_differentiated && !value_is_view(wide) &&
         wide->node->op->class != CLASS_SOURCE;
}

// The cost of each value if it were inlined, saturating just above MOST_REPEATED_COST.
static int *find_costs(Storage *storage, Nodes nodes) {
  int *costs = NEW_ARRAY(storage->function->arena, int, storage->function->value_count);
  FOR_EACH (node, nodes) {
    if (!storage_can_inline(storage, node)) {
      continue;
    }
    int cost = own_cost(node);
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      int load = shape_bound(operand->type.shape) > 1 ? LOAD_COST : 0;
      if (!repeats_operand(node, i) && !node_has_operand_earlier(node, i)) {
        bool is_loaded = storage->is_stored[operand->id] || rounds_activation(storage, operand);
        cost += is_loaded ? load : costs[operand->id];
      }
    }
    costs[node->results[0]->id] = cost > MOST_REPEATED_COST ? MOST_REPEATED_COST + 1 : cost;
  }
  return costs;
}

// The same for the values that are made from small ones alone, saturating just above
// MEMORY_LOAD_COST. Any other has that highest cost.
static int *find_costs_from_small(const Storage *storage, Nodes nodes) {
  int *costs = NEW_ARRAY(storage->function->arena, int, storage->function->value_count);
  FOR_EACH (node, nodes) {
    if (!storage_can_inline(storage, node)) {
      continue;
    }
    int64_t small = size_max(shape_bound(node->results[0]->type.shape) / SMALL_SHARE, 1);
    int cost = own_cost(node);
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      if (shape_bound(operand->type.shape) > small && !node_has_operand_earlier(node, i)) {
        cost += storage->is_stored[operand->id] ? MEMORY_LOAD_COST + 1 : costs[operand->id];
      }
    }
    costs[node->results[0]->id] = (int)size_min(cost, MEMORY_LOAD_COST + 1);
  }
  return costs;
}

// A walk backward finds each value's site: the one stored node or view for whose elements it is
// computed, or `many` if there are several.
void storage_store_repeated(Storage *storage, Nodes nodes) {
  const Function *function = storage->function;
  const Node many = {0};
  const Node **sites = NEW_ARRAY(function->arena, const Node *, function->value_count);
  const int *costs = find_costs(storage, nodes);
  const int *costs_from_small = find_costs_from_small(storage, nodes);
  int64_t large = size_min(storage->target->large_bytes, storage->target->last_cache_bytes);
  for (int at = nodes.count - 1; at >= 0; at--) {
    const Node *node = nodes.items[at];
    const Node *site = node;
    if (storage_can_inline(storage, node)) {
      const Value *value = node->results[0];
      bool repeats = sites[value->id] == &many;
      bool is_cheap =
          costs[value->id] <= MOST_REPEATED_COST || widens_float(node) ||
          (costs_from_small[value->id] <= MEMORY_LOAD_COST && value_bytes(value) >= large);
      storage->is_stored[value->id] |=
          repeats &&
          (!is_cheap || rounds_product(storage, value) || rounds_activation(storage, value)) &&
          value_can_be_stored(value);
      if (!storage->is_stored[value->id] && (repeats || !node_is_view(node))) {
        site = sites[value->id];
      }
    }
    for (int i = 0; site && i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      bool is_once = !repeats_operand(node, i) && node->result_count > 0 &&
                     operand->block == node->results[0]->block &&
                     (!sites[operand->id] || sites[operand->id] == site);
      sites[operand->id] = is_once ? site : &many;
    }
  }
}
