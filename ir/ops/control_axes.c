// Finds the factors of a loop or a branch by joining those of the nodes inside it.
#include "ir/ops/control_axes.h"

#include "ir/ops/rules.h"

enum { MOST_TERMS = 32 }; // How deeply the additions of a carried sum may nest.

// Axes that can only be cut together, as a set of a union-find.
typedef struct Strand {
  struct Strand *parent; // Null for the one that stands for the set.
  const Dim *length;     // Null until the set has an axis.
  bool is_whole;
  int partial_count; // The results of inner nodes that are sums over it.
  int factor;        // In the rule that is being made, or NO_FACTOR.
} Strand;

// A value that the blocks make or use.
typedef struct Fabric {
  Strand *axes;
  int use_count;
} Fabric;

typedef struct Inner {
  const Node *node;
  const AxisRule *rule;
  Strand *factors;
} Inner;

typedef struct Weave {
  Module *module;
  const Node *node;
  Map fabrics; // From a value.
  Map inners;  // From a node of the blocks.
  Vector(Inner *) in_order;
} Weave;

static Strand *root_of(Strand *strand) {
  while (strand->parent) {
    Strand *parent = strand->parent;
    strand->parent = parent->parent ? parent->parent : parent;
    strand = parent;
  }
  return strand;
}

static void join(Strand *first, Strand *second) {
  Strand *a = root_of(first);
  Strand *b = root_of(second);
  if (a != b) {
    a->is_whole |= b->is_whole || (a->length && b->length && a->length != b->length);
    a->length = a->length ? a->length : b->length;
    b->parent = a;
  }
}

static Fabric *fabric_of(Weave *weave, const Value *value) {
  Context *context = weave->module->context;
  Fabric *fabric = map_get(&weave->fabrics, value);
  if (!fabric) {
    Shape shape = value->type.shape;
    fabric = NEW(context, Fabric);
    fabric->axes = NEW_ARRAY(context, Strand, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
      fabric->axes[axis] = (Strand){.length = shape.dims[axis], .factor = NO_FACTOR};
    }
    map_put(context, &weave->fabrics, value, fabric);
  }
  return fabric;
}

static bool has_strand(Weave *weave, const Value *value, const Strand *strand) {
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (root_of(&fabric_of(weave, value)->axes[axis]) == strand) {
      return true;
    }
  }
  return false;
}

static void join_to_factors(Weave *weave, const Value *value, const int16_t *factors,
                            Strand *strands) {
  Strand *axes = fabric_of(weave, value)->axes;
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (factors[axis] == NO_FACTOR) {
      root_of(&axes[axis])->is_whole = true;
    } else {
      join(&axes[axis], &strands[factors[axis]]);
    }
  }
}

static void add_inner(Weave *weave, const Node *node) {
  Context *context = weave->module->context;
  Inner *inner = NEW(context, Inner);
  *inner = (Inner){.node = node, .rule = node_axis_rule(weave->module, node)};
  const AxisRule *rule = inner->rule;
  inner->factors = NEW_ARRAY(context, Strand, rule->factor_count);
  for (int factor = 0; factor < rule->factor_count; factor++) {
    bool is_sum = rule->kinds[factor] == FACTOR_REDUCED && rule->combiner == COMBINE_SUM;
    inner->factors[factor] = (Strand){.is_whole = !is_sum && rule->kinds[factor] != FACTOR_PARALLEL,
                                      .factor = NO_FACTOR};
  }
  for (int i = 0; i < node_tensor_count(node); i++) {
    fabric_of(weave, node->inputs[i])->use_count++;
    join_to_factors(weave, node->inputs[i], rule->operands[i], inner->factors);
  }
  for (int i = 0; i < node->result_count; i++) {
    join_to_factors(weave, node->results[i], rule->results[i], inner->factors);
  }
  map_put(context, &weave->inners, node, inner);
  PUSH(context, weave->in_order, inner);
}

// A block's result is cut like the node's, and like the carried value that it succeeds.
static void add_results(Weave *weave, const Block *block) {
  const Node *node = weave->node;
  int carried = block->parameters.count;
  FOR_EACH (result, block->results) {
    Fabric *fabric = fabric_of(weave, result);
    fabric->use_count++;
    bool is_stacked = node->op == &op_loop && result_at >= carried;
    for (int axis = 0; axis < result->type.shape.rank; axis++) {
      Strand *strand = &fabric->axes[axis];
      join(strand, &fabric_of(weave, node->results[result_at])->axes[axis]);
      if (result_at < carried) {
        join(strand, &fabric_of(weave, block->parameters.items[result_at])->axes[axis]);
      }
      root_of(strand)->is_whole |=
          is_stacked && node->attributes->stacks[result_at - carried].axis == axis;
    }
  }
}

// The first factor of an inner node that is the strand, or NO_FACTOR.
static int inner_factor(const Inner *inner, const Strand *strand) {
  for (int factor = 0; factor < inner->rule->factor_count; factor++) {
    if (root_of(&inner->factors[factor]) == strand) {
      return factor;
    }
  }
  return NO_FACTOR;
}

// Counts the partial results, and gives up the strands that one node would have to cut twice.
static void inspect_inner(Weave *weave, const Inner *inner) {
  for (int factor = 0; factor < inner->rule->factor_count; factor++) {
    Strand *strand = root_of(&inner->factors[factor]);
    strand->is_whole |= inner_factor(inner, strand) != factor;
    for (int i = 0; inner->rule->kinds[factor] == FACTOR_REDUCED && i < inner->node->result_count;
         i++) {
      strand->partial_count += !has_strand(weave, inner->node->results[i], strand);
    }
  }
}

// How many partial results a value adds up, or -1 if it has other terms, or if anything else sees
// one. `*carried` may be a term once, and is then cleared.
static int count_terms(Weave *weave, const Strand *strand, const Value *value,
                       const Value **carried, int depth) {
  if (fabric_of(weave, value)->use_count != 1 || depth == MOST_TERMS) {
    return -1;
  }
  if (value == *carried) {
    *carried = NULL;
    return 0;
  }
  const Node *node = value->node;
  const Inner *inner = node ? map_get(&weave->inners, node) : NULL;
  if (!inner) {
    return -1;
  }
  if (node->op == &op_reshape || node->op == &op_transpose) {
    return count_terms(weave, strand, node->inputs[0], &(const Value *){NULL}, depth + 1);
  }
  int first = 1;
  const Value *rest = NULL;
  if (node->op == &op_add) {
    first = count_terms(weave, strand, node->inputs[0], carried, depth + 1);
    rest = node->inputs[1];
  } else if (inner_factor(inner, strand) == NO_FACTOR) {
    return -1;
  } else if (value->index < node_base_count(node)) {
    rest = node->inputs[value->index];
  }
  int second = rest ? count_terms(weave, strand, rest, carried, depth + 1) : 0;
  return first < 0 || second < 0 || has_strand(weave, value, strand) ? -1 : first + second;
}

static FactorKind kind_of(Weave *weave, const Strand *strand) {
  const Node *node = weave->node;
  const Block *body = node->blocks[0];
  FactorKind kind = FACTOR_PARALLEL;
  int term_count = 0;
  for (int i = 0; i < node->result_count; i++) {
    if (has_strand(weave, node->results[i], strand)) {
      continue;
    }
    if (i >= body->parameters.count) {
      return FACTOR_WHOLE;
    }
    const Value *carried = body->parameters.items[i];
    int count = count_terms(weave, strand, body->results.items[i], &carried, 0);
    if (count < 0 || carried) {
      return FACTOR_WHOLE;
    }
    kind = FACTOR_REDUCED;
    term_count += count;
  }
  return term_count == strand->partial_count ? kind : FACTOR_WHOLE;
}

// Writes the factors of a value that the outside sees, and adds those that the rule lacks.
static void publish(Weave *weave, AxisRule *rule, const Value *value, int16_t *factors) {
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    Strand *strand = root_of(&fabric_of(weave, value)->axes[axis]);
    if (!strand->is_whole && strand->factor == NO_FACTOR) {
      FactorKind kind = rule->factor_count < MAX_FACTORS ? kind_of(weave, strand) : FACTOR_WHOLE;
      strand->is_whole = kind == FACTOR_WHOLE;
      strand->factor = strand->is_whole ? NO_FACTOR : rule_add(rule, kind);
    }
    if (!strand->is_whole) {
      factors[axis] = (int16_t)strand->factor;
    }
  }
}

static Weave weave_rule(Module *module, const Node *node, AxisRule *rule) {
  Weave weave = {.module = module, .node = node};
  rule->combiner = COMBINE_SUM;
  if (node->op == &op_loop) {
    rule_add_rounds(module->context, node, rule);
  }
  // Tiles would repeat an exchange, and ranks may differ in their number of tiles.
  if (node_exchanges(node)) {
    return weave;
  }
  for (int i = 0; i < node->block_count; i++) {
    FOR_EACH (inner, node->blocks[i]->nodes) {
      add_inner(&weave, inner);
    }
    add_results(&weave, node->blocks[i]);
  }
  FOR_EACH (inner, weave.in_order) {
    inspect_inner(&weave, inner);
  }
  for (int i = 0; i < node->result_count; i++) {
    publish(&weave, rule, node->results[i], rule->results[i]);
  }
  for (int i = 0; i < node->input_count; i++) {
    publish(&weave, rule, i < node_base_count(node) ? node->results[i] : node->inputs[i],
            rule->operands[i]);
  }
  return weave;
}

void axes_control(Module *module, const Node *node, AxisRule *rule) {
  weave_rule(module, node, rule);
}

Map control_inner_factors(Module *module, const Node *node, int factor) {
  Weave weave = weave_rule(module, node, axis_rule_new(module, node));
  Map factors = {0};
  FOR_EACH (inner, weave.in_order) {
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
