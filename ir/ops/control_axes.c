// Derives the axis rule of a loop or a branch from the rules of the nodes inside it.
//
// A union-find groups the axes that those rules tie together. A group becomes a factor of the outer
// rule if every inner node can be tiled along it.
#include "ir/ops/control_axes.h"

#include "ir/ops/rules.h"

enum { MOST_TERMS = 32 }; // How deeply the additions of a carried sum may nest.

// A set of the union-find: axes that can only be tiled together.
typedef struct AxisSet {
  struct AxisSet *parent; // Null for the one that stands for the set.
  const Dim *length;      // Null until the set has an axis.
  bool is_whole;
  int partial_count; // The results of inner nodes that are sums over it.
  int factor;        // In the rule that is being made, or NO_FACTOR.
} AxisSet;

// The set of each axis of a value that the blocks define or use.
typedef struct ValueAxes {
  AxisSet *axes;
  int use_count;
} ValueAxes;

typedef struct InnerNode {
  const Node *node;
  const AxisRule *rule;
  AxisSet *factors;
} InnerNode;

typedef struct AxisAnalysis {
  Module *module;
  const Node *node;
  Map values; // From a value.
  Map inners; // From a node of the blocks.
  Vector(InnerNode *) in_order;
} AxisAnalysis;

static AxisSet *root_of(AxisSet *set) {
  while (set->parent) {
    AxisSet *parent = set->parent;
    set->parent = parent->parent ? parent->parent : parent;
    set = parent;
  }
  return set;
}

static void join(AxisSet *first, AxisSet *second) {
  AxisSet *a = root_of(first);
  AxisSet *b = root_of(second);
  if (a != b) {
    a->is_whole |= b->is_whole || (a->length && b->length && a->length != b->length);
    a->length = a->length ? a->length : b->length;
    b->parent = a;
  }
}

static ValueAxes *axes_of(AxisAnalysis *analysis, const Value *value) {
  Context *context = analysis->module->context;
  ValueAxes *value_axes = map_get(&analysis->values, value);
  if (!value_axes) {
    Shape shape = value->type.shape;
    value_axes = NEW(context, ValueAxes);
    value_axes->axes = NEW_ARRAY(context, AxisSet, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
      value_axes->axes[axis] = (AxisSet){.length = shape.dims[axis], .factor = NO_FACTOR};
    }
    map_put(context, &analysis->values, value, value_axes);
  }
  return value_axes;
}

static bool has_axis_in(AxisAnalysis *analysis, const Value *value, const AxisSet *set) {
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (root_of(&axes_of(analysis, value)->axes[axis]) == set) {
      return true;
    }
  }
  return false;
}

static void join_to_factors(AxisAnalysis *analysis, const Value *value, const int16_t *factors,
                            AxisSet *sets) {
  AxisSet *axes = axes_of(analysis, value)->axes;
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (factors[axis] == NO_FACTOR) {
      root_of(&axes[axis])->is_whole = true;
    } else {
      join(&axes[axis], &sets[factors[axis]]);
    }
  }
}

static void add_inner(AxisAnalysis *analysis, const Node *node) {
  Context *context = analysis->module->context;
  InnerNode *inner = NEW(context, InnerNode);
  *inner = (InnerNode){.node = node, .rule = node_axis_rule(analysis->module, node)};
  const AxisRule *rule = inner->rule;
  inner->factors = NEW_ARRAY(context, AxisSet, rule->factor_count);
  for (int factor = 0; factor < rule->factor_count; factor++) {
    bool is_sum = rule->kinds[factor] == FACTOR_REDUCED && rule->combiner == COMBINE_SUM;
    inner->factors[factor] = (AxisSet){
        .is_whole = !is_sum && rule->kinds[factor] != FACTOR_PARALLEL, .factor = NO_FACTOR};
  }
  for (int i = 0; i < node_tensor_count(node); i++) {
    axes_of(analysis, node->inputs[i])->use_count++;
    join_to_factors(analysis, node->inputs[i], rule->operands[i], inner->factors);
  }
  for (int i = 0; i < node->result_count; i++) {
    join_to_factors(analysis, node->results[i], rule->results[i], inner->factors);
  }
  map_put(context, &analysis->inners, node, inner);
  PUSH(context, analysis->in_order, inner);
}

// A block's result is cut like the node's, and like the carried value that it succeeds.
static void add_results(AxisAnalysis *analysis, const Block *block) {
  const Node *node = analysis->node;
  int carried = block->parameters.count;
  FOR_EACH (result, block->results) {
    ValueAxes *value_axes = axes_of(analysis, result);
    value_axes->use_count++;
    bool is_stacked = node->op == &op_loop && result_at >= carried;
    for (int axis = 0; axis < result->type.shape.rank; axis++) {
      AxisSet *set = &value_axes->axes[axis];
      join(set, &axes_of(analysis, node->results[result_at])->axes[axis]);
      if (result_at < carried) {
        join(set, &axes_of(analysis, block->parameters.items[result_at])->axes[axis]);
      }
      root_of(set)->is_whole |=
          is_stacked && node->attributes->stacks[result_at - carried].axis == axis;
    }
  }
}

// The first factor of an inner node that belongs to the set, or NO_FACTOR.
static int inner_factor(const InnerNode *inner, const AxisSet *set) {
  for (int factor = 0; factor < inner->rule->factor_count; factor++) {
    if (root_of(&inner->factors[factor]) == set) {
      return factor;
    }
  }
  return NO_FACTOR;
}

// Counts the node's results that are sums over each set. A set that holds two factors of one node
// cannot be tiled.
static void inspect_inner(AxisAnalysis *analysis, const InnerNode *inner) {
  for (int factor = 0; factor < inner->rule->factor_count; factor++) {
    AxisSet *set = root_of(&inner->factors[factor]);
    set->is_whole |= inner_factor(inner, set) != factor;
    for (int i = 0; inner->rule->kinds[factor] == FACTOR_REDUCED && i < inner->node->result_count;
         i++) {
      set->partial_count += !has_axis_in(analysis, inner->node->results[i], set);
    }
  }
}

// Checks that a value is a plain sum of partial results over the set, and returns their number.
// Returns -1 if it has any other term, or if a term has another user. `*carried` may be a term
// once, and is then cleared.
static int count_terms(AxisAnalysis *analysis, const AxisSet *set, const Value *value,
                       const Value **carried, int depth) {
  if (axes_of(analysis, value)->use_count != 1 || depth == MOST_TERMS) {
    return -1;
  }
  if (value == *carried) {
    *carried = NULL;
    return 0;
  }
  const Node *node = value->node;
  const InnerNode *inner = node ? map_get(&analysis->inners, node) : NULL;
  if (!inner) {
    return -1;
  }
  if (node->op == &op_reshape || node->op == &op_transpose) {
    return count_terms(analysis, set, node->inputs[0], &(const Value *){NULL}, depth + 1);
  }
  int first = 1;
  const Value *rest = NULL;
  if (node->op == &op_add) {
    first = count_terms(analysis, set, node->inputs[0], carried, depth + 1);
    rest = node->inputs[1];
  } else if (inner_factor(inner, set) == NO_FACTOR) {
    return -1;
  } else if (value->index < node_base_count(node)) {
    rest = node->inputs[value->index];
  }
  int second = rest ? count_terms(analysis, set, rest, carried, depth + 1) : 0;
  return first < 0 || second < 0 || has_axis_in(analysis, value, set) ? -1 : first + second;
}

static FactorKind kind_of(AxisAnalysis *analysis, const AxisSet *set) {
  const Node *node = analysis->node;
  const Block *body = node->blocks[0];
  FactorKind kind = FACTOR_PARALLEL;
  int term_count = 0;
  for (int i = 0; i < node->result_count; i++) {
    if (has_axis_in(analysis, node->results[i], set)) {
      continue;
    }
    if (i >= body->parameters.count) {
      return FACTOR_WHOLE;
    }
    const Value *carried = body->parameters.items[i];
    int count = count_terms(analysis, set, body->results.items[i], &carried, 0);
    if (count < 0 || carried) {
      return FACTOR_WHOLE;
    }
    kind = FACTOR_REDUCED;
    term_count += count;
  }
  return term_count == set->partial_count ? kind : FACTOR_WHOLE;
}

// Fills in the factors of an operand or a result of the outer node, and adds new ones to its rule.
static void export_factors(AxisAnalysis *analysis, AxisRule *rule, const Value *value,
                           int16_t *factors) {
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    AxisSet *set = root_of(&axes_of(analysis, value)->axes[axis]);
    if (!set->is_whole && set->factor == NO_FACTOR) {
      FactorKind kind = rule->factor_count < MAX_FACTORS ? kind_of(analysis, set) : FACTOR_WHOLE;
      set->is_whole = kind == FACTOR_WHOLE;
      set->factor = set->is_whole ? NO_FACTOR : rule_add(rule, kind);
    }
    if (!set->is_whole) {
      factors[axis] = (int16_t)set->factor;
    }
  }
}

static AxisAnalysis analyse_axes(Module *module, const Node *node, AxisRule *rule) {
  AxisAnalysis analysis = {.module = module, .node = node};
  rule->combiner = COMBINE_SUM;
  if (node->op == &op_loop) {
    rule_add_rounds(module->context, node, rule);
  }
  // Tiles would repeat an exchange, and ranks may differ in their number of tiles.
  if (node_exchanges(node)) {
    return analysis;
  }
  for (int i = 0; i < node->block_count; i++) {
    FOR_EACH (inner, node->blocks[i]->nodes) {
      add_inner(&analysis, inner);
    }
    add_results(&analysis, node->blocks[i]);
  }
  FOR_EACH (inner, analysis.in_order) {
    inspect_inner(&analysis, inner);
  }
  for (int i = 0; i < node->result_count; i++) {
    export_factors(&analysis, rule, node->results[i], rule->results[i]);
  }
  for (int i = 0; i < node->input_count; i++) {
    export_factors(&analysis, rule, i < node_base_count(node) ? node->results[i] : node->inputs[i],
                   rule->operands[i]);
  }
  return analysis;
}

void axes_control(Module *module, const Node *node, AxisRule *rule) {
  Module scratch = *module;
  scratch.context = context_child(module->context);
  analyse_axes(&scratch, node, rule);
  context_release(scratch.context);
}

Map control_inner_factors(Module *module, const Node *node, int factor) {
  AxisAnalysis analysis = analyse_axes(module, node, axis_rule_new(module, node));
  Map factors = {0};
  FOR_EACH (inner, analysis.in_order) {
    for (int own = 0; own < inner->rule->factor_count; own++) {
      if (root_of(&inner->factors[own])->factor == factor) {
        NodeFactor found = {inner->rule, own};
        map_put(module->context, &factors, inner->node,
                COPY_ARRAY(module->context, NodeFactor, &found, 1));
      }
    }
  }
  return factors;
}
