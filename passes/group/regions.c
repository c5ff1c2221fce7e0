// Group: multiplies the matrices that are gathered from a constant stack one at a time, each with
// all the rows that picked it.
//
// As written, `x[:, none, :] @ w[chosen]` copies a matrix for each row. Here it becomes a loop over
// the distinct picks, whose rounds are ordinary products with one matrix of the stack. `layout`
// then reads that where it lies. A gradient is another such product, so it needs no rule.
//
// This file finds what each loop computes: besides a product, whatever else is computed pick by
// pick only for it, and a sum over picks after it. So both layers of a mixture's experts are one
// loop, and nothing is stored for all picks but their numbers.
#include "passes/analysis/inspect.h"
#include "passes/analysis/stacks.h"
#include "passes/analysis/tiling.h"
#include "passes/group/group.h"
#include "passes/passes.h"

enum {
  SHORTEST_SIDE = 8,  // Of a matrix. Picked vectors are better multiplied all at once.
  LONGEST_CHAIN = 16, // Of the nodes between a product and a sum that joins it.
  SPARE_AXES = 2,     // For the rows of a round, and for the stack's own.
};

// What the nodes of regions ask of a value.
typedef struct Demand {
  PickRegion *region;
  PickAxes axes;
  int uses;
  bool is_mixed; // They differ in their region or their axes.
} Demand;

typedef struct Grouper {
  Module *module;
  const bool *is_constant; // By the value's id, as are the next.
  const int *use_counts;
  Demand *demands;
  Map regions; // From a root.
} Grouper;

uint32_t pick_axes_set(PickAxes axes) {
  uint32_t set = 0;
  for (int i = 0; i < MAX_RANK; i++) {
    set |= axes.of[i] == NO_AXIS ? 0 : 1U << axes.of[i];
  }
  return set;
}

static int pick_count(PickAxes axes) {
  return __builtin_popcount(pick_axes_set(axes));
}

static bool pick_axes_equal(PickAxes a, PickAxes b) {
  bool are_equal = true;
  for (int i = 0; i < MAX_RANK; i++) {
    are_equal &= a.of[i] == b.of[i];
  }
  return are_equal;
}

// Those of the gather's own result.
static PickAxes gathered_axes(const Node *gather) {
  Shape picks = gather->inputs[1]->type.shape;
  PickAxes axes;
  for (int i = 0; i < MAX_RANK; i++) {
    axes.of[i] = i < picks.rank && !dim_is(picks.dims[i], 1) ? i : NO_AXIS;
  }
  return axes;
}

enum { RESULT = -1 };

// Follows the picks' axes from one tensor of a node to another: an operand, or the RESULT. One that
// does not arrive whole is lost.
static PickAxes follow(Module *module, const Node *node, int from, int to, PickAxes axes) {
  const AxisRule *rule = node_axis_rule(module, node);
  Shape source = (from == RESULT ? node->results[0] : node->inputs[from])->type.shape;
  Shape target = (to == RESULT ? node->results[0] : node->inputs[to])->type.shape;
  const int16_t *source_factors = from == RESULT ? rule->results[0] : rule->operands[from];
  const int16_t *target_factors = to == RESULT ? rule->results[0] : rule->operands[to];
  for (int i = 0; i < MAX_RANK; i++) {
    int factor = axes.of[i] == NO_AXIS ? NO_FACTOR : source_factors[axes.of[i]];
    int axis = factor == NO_FACTOR ? NO_AXIS : factor_axis(target_factors, target.rank, factor);
    axes.of[i] = axis != NO_AXIS && target.dims[axis] == source.dims[axes.of[i]] ? axis : NO_AXIS;
  }
  return axes;
}

static bool has_spare_axes(const Node *node) {
  bool has = node->results[0]->type.shape.rank + SPARE_AXES <= MAX_RANK;
  for (int i = 0; i < node->operand_count; i++) {
    has &= node->inputs[i]->type.shape.rank + SPARE_AXES <= MAX_RANK;
  }
  return has;
}

// Products

const Node *weight_gather(Module *module, const Value *weight, PickAxes *axes) {
  const Node *node = weight->node;
  if (node && node->op == &op_gather) {
    *axes = gathered_axes(node);
    return node->attributes->batch_rank == 0 && node->inputs[1]->type.shape.rank > 0 ? node : NULL;
  }
  const Node *gather = node && (node_views_each(node) || node->op == &op_cast)
                           ? weight_gather(module, node->inputs[0], axes)
                           : NULL;
  if (!gather) {
    return NULL;
  }
  *axes = follow(module, node, 0, RESULT, *axes);
  return pick_count(*axes) == pick_count(gathered_axes(gather)) ? gather : NULL;
}

// Whether each pick of the operand is a matrix that is worth a product of its own.
static bool picks_large_matrices(Module *module, const Node *node, int operand, PickAxes axes) {
  Shape shape = node->inputs[operand]->type.shape;
  uint32_t own = ~pick_axes_set(axes) & ~axes_from(0, node->attributes->batch_rank);
  uint32_t depth_axes = product_depth_axes(node, operand);
  int64_t depth = shape_bound(shape_of_axes(module->dims, shape, own & depth_axes));
  int64_t side = shape_bound(shape_of_axes(module->dims, shape, own & ~depth_axes));
  return depth >= SHORTEST_SIDE && side >= SHORTEST_SIDE && depth * side >= FEWEST_PICKED_WEIGHTS;
}

// The gather that a product's weight comes from, or null. Fills in `picked`.
static const Node *picked_product(const Grouper *grouper, const Node *node, PickedNode *picked) {
  Module *module = grouper->module;
  if (node->op != &op_contract || grouper->is_constant[node->results[0]->id] ||
      !has_spare_axes(node) || shape_bound(node->results[0]->type.shape) == 0) {
    return NULL;
  }
  for (int weight = 1; weight >= 0; weight--) {
    PickAxes axes;
    const Node *gather = weight_gather(module, node->inputs[weight], &axes);
    if (gather && !grouper->is_constant[gather->results[0]->id] &&
        grouper->is_constant[value_weight_under(gather->inputs[0])->id] &&
        picks_large_matrices(module, node, weight, axes)) {
      *picked = (PickedNode){node, follow(module, node, weight, RESULT, axes),
                             NEW_ARRAY(module->context, PickAxes, 2), weight};
      picked->operands[weight] = axes;
      picked->operands[!weight] = follow(module, node, weight, !weight, axes);
      return gather;
    }
  }
  return NULL;
}

static bool picks_alike(const Node *gather, const Node *other) {
  bool are_alike = other && gather->operand_count == other->operand_count;
  for (int i = 1; are_alike && i < gather->operand_count; i++) {
    are_alike = gather->inputs[i] == other->inputs[i];
  }
  return are_alike;
}

// Regions

static bool is_map_or_view(const Node *node) {
  return (node->op->class == CLASS_ELEMENTWISE || node_views_each(node)) && has_spare_axes(node);
}

static bool has_every_pick(const Node *gather, PickAxes axes) {
  return pick_count(axes) == pick_count(gathered_axes(gather));
}

// The gather of a product from which maps and views make this value and nothing else, or null.
static const Node *product_behind(const Grouper *grouper, const Value *value, int steps,
                                  PickAxes *axes) {
  const Node *node = value->node;
  if (!node || grouper->use_counts[value->id] > 1 || steps > LONGEST_CHAIN) {
    return NULL;
  }
  PickedNode product;
  const Node *gather = picked_product(grouper, node, &product);
  if (gather) {
    *axes = product.result;
  }
  for (int i = 0; !gather && is_map_or_view(node) && i < node->operand_count; i++) {
    gather = product_behind(grouper, node->inputs[i], steps + 1, axes);
    *axes = gather ? follow(grouper->module, node, i, RESULT, *axes) : *axes;
  }
  return gather && has_every_pick(gather, *axes) ? gather : NULL;
}

// The same for a sum over some of the picks.
static const Node *picked_sum(const Grouper *grouper, const Node *node, PickedNode *picked) {
  if (node->op != &op_reduce || node->attributes->combiner != COMBINE_SUM) {
    return NULL;
  }
  PickAxes axes = {0};
  const Node *gather = product_behind(grouper, node->inputs[0], 0, &axes);
  if (!gather || (node->attributes->axes & ~pick_axes_set(axes)) != 0) {
    return NULL;
  }
  *picked = (PickedNode){node, follow(grouper->module, node, 0, RESULT, axes),
                         COPY_ARRAY(grouper->module->context, PickAxes, &axes, 1), -1};
  return gather;
}

// Whether the node can give its result pick by pick, in the region that alone reads it.
static bool can_join(const Grouper *grouper, const Node *node, PickedNode *picked) {
  const Value *result = node->results[0];
  const Demand *demand = &grouper->demands[result->id];
  const PickRegion *region = demand->region;
  if (!region || demand->is_mixed || demand->uses < grouper->use_counts[result->id] ||
      result->block != region->nodes.items[0].node->results[0]->block ||
      grouper->is_constant[result->id] || !has_every_pick(region->gather, demand->axes)) {
    return false;
  }
  if (!is_map_or_view(node)) {
    return picks_alike(region->gather, picked_product(grouper, node, picked)) &&
           pick_axes_equal(picked->result, demand->axes);
  }
  *picked = (PickedNode){node, demand->axes,
                         NEW_ARRAY(grouper->module->context, PickAxes, node->operand_count), -1};
  for (int i = 0; i < node->operand_count; i++) {
    picked->operands[i] = follow(grouper->module, node, RESULT, i, demand->axes);
  }
  return node->op->class == CLASS_ELEMENTWISE ||
         has_every_pick(region->gather, picked->operands[0]);
}

static void join(Grouper *grouper, PickRegion *region, PickedNode picked) {
  PUSH(grouper->module->context, region->nodes, picked);
  for (int i = 0; i < picked.node->operand_count; i++) {
    Demand *demand = &grouper->demands[picked.node->inputs[i]->id];
    bool differs = demand->region &&
                   (demand->region != region || !pick_axes_equal(demand->axes, picked.operands[i]));
    *demand = (Demand){region, picked.operands[i], demand->uses + 1,
                       demand->is_mixed || differs || i == picked.weight};
  }
}

// Going backward, a node is met after all its readers.
static void find_regions(Grouper *grouper, Nodes nodes) {
  Context *context = grouper->module->context;
  for (int at = nodes.count - 1; at >= 0; at--) {
    const Node *node = nodes.items[at];
    PickedNode picked;
    if (node->result_count == 1 && can_join(grouper, node, &picked)) {
      join(grouper, grouper->demands[node->results[0]->id].region, picked);
      continue;
    }
    const Node *gather =
        (node->op == &op_reduce ? picked_sum : picked_product)(grouper, node, &picked);
    if (gather) {
      PickRegion *region = COPY_ARRAY(context, PickRegion, &(PickRegion){.gather = gather}, 1);
      map_put(context, &grouper->regions, node, region);
      join(grouper, region, picked);
    }
  }
}

static void group_node(Rewriter *rewriter, const Node *node) {
  const PickRegion *region = map_get(rewriter->data, node);
  if (region) {
    rewrite_set(rewriter, node->results[0], build_grouped(rewriter, region));
  } else {
    rewrite_copy(rewriter, node);
  }
}

void pass_group(Compilation *compilation) {
  Module *module = compilation->module;
  Context *context = module->context;
  FOR_EACH (function, module->functions) {
    if (!function_has(function, &op_gather)) {
      continue;
    }
    Grouper grouper = {module, function_constants(context, function),
                       function_use_counts(context, function),
                       .demands = NEW_ARRAY(context, Demand, function->value_count)};
    find_regions(&grouper, function_nodes(context, function));
    if (grouper.regions.count > 0) {
      Rewriter hooks = {.data = &grouper.regions, .node = group_node};
      module->functions.items[function_at] =
          function_simplified(module, rewrite_function(module, function, hooks));
    }
  }
}
