// Sharding propagation: chooses the placement of every value, by axis rules alone.
//
// Going forward from the inputs, a node that reads a sharded value along a parallel factor is
// sharded too, and one that sums over that factor is partial. Any placement can be turned into any
// other, so a node that cannot be sharded simply reads replicated operands. Going backward, a value
// that is only read in shares is only made in shares, as the mask of a dropout is.
#include "passes/analysis/inspect.h"
#include "passes/shard/shard.h"

static const RankPlacement replicated = {REPLICATED, 0};
static const RankPlacement partial = {PARTIAL, 0};

static ValueSharding *state_of(const Sharding *sharding, const Value *value) {
  return &sharding->values[value->id];
}

static RankPlacement placement_of(const Sharding *sharding, const Value *value) {
  return state_of(sharding, value)->placement;
}

static RankPlacement sharded_or(int axis, RankPlacement otherwise) {
  return axis >= 0 ? (RankPlacement){SHARDED, axis} : otherwise;
}

static TiledNode *member_of(const Sharding *sharding, const Node *node) {
  TiledNode *member = &sharding->members[node->id];
  if (!member->rule) {
    AxisRule *rule = node_axis_rule(sharding->module, node);
    // Partial sums are not rounded here, so a product of 16-bit floats may be split along its
    // depth.
    for (int i = 0; node->op == &op_contract && i < rule->factor_count; i++) {
      rule->kinds[i] = rule->kinds[i] == FACTOR_WHOLE ? FACTOR_REDUCED : rule->kinds[i];
    }
    member->rule = rule;
  }
  return member;
}

// The one collective is a sum. For any other reduction, each rank reduces the other axes of its
// share, and the results are gathered and reduced along the sharded axis.
static bool can_shard(const Sharding *sharding, const TiledNode *member) {
  const Node *node = member->node;
  FactorKind kind = member->factor == NO_FACTOR ? FACTOR_WHOLE : tiled_kind(member);
  bool can =
      kind == FACTOR_PARALLEL ||
      (kind == FACTOR_REDUCED && (member->rule->combiner == COMBINE_SUM || node->op == &op_reduce));
  return can && !tiled_keeps_order(member) && !tiled_misfit(member, sharding->share->extent);
}

// Shards the node along the factor, if that can be done.
static bool try_factor(const Sharding *sharding, TiledNode *member, int factor) {
  member->factor = factor;
  if (!can_shard(sharding, member)) {
    member->factor = NO_FACTOR;
    return false;
  }
  for (int i = 0; i < member->node->result_count; i++) {
    state_of(sharding, member->node->results[i])->placement = sharded_or(
        tiled_result_axis(member, i), member->rule->combiner == COMBINE_SUM ? partial : replicated);
  }
  return true;
}

static bool is_linear(const Op *op) {
  return op == &op_add || op == &op_subtract || op == &op_negative || op == &op_reshape ||
         op == &op_transpose || op == &op_concat || op == &op_update;
}

// Whether the node can work on partial operands, so that one all-reduce of its result replaces one
// of each operand, as when a shared weight's gradients are added up. A loop's carried value may be
// such a sum, which has not been found to be partial yet.
static bool stays_partial(const Sharding *sharding, const Node *node) {
  bool has_partial = false;
  for (int i = 0; is_linear(node->op) && i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    bool is_partial = placement_of(sharding, operand).kind == PARTIAL;
    bool is_carried = !operand->node && operand->block->parent;
    bool is_private =
        sharding->use_counts[operand->id] == 1 && operand->block == node->results[0]->block;
    if (!value_is_zeros(operand) && !(is_private && (is_partial || is_carried))) {
      return false;
    }
    has_partial |= is_partial;
  }
  return has_partial;
}

static void follow_operands(const Sharding *sharding, const Node *node) {
  sharding->members[node->id].factor = NO_FACTOR;
  for (int i = 0; i < node->operand_count; i++) {
    RankPlacement placement = placement_of(sharding, node->inputs[i]);
    TiledNode *member = placement.kind == SHARDED ? member_of(sharding, node) : NULL;
    if (member && try_factor(sharding, member, member->rule->operands[i][placement.axis])) {
      return;
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    state_of(sharding, node->results[i])->placement =
        stays_partial(sharding, node) ? partial : replicated;
  }
}

static void follow_block(const Sharding *sharding, const Block *block);

// A carried value starts replicated and changes its placement at most once, so the fixed-point
// iteration over a loop ends.
static bool promote(const Sharding *sharding, const Value *carried, RankPlacement placement) {
  ValueSharding *state = state_of(sharding, carried);
  bool changes = state->placement.kind == REPLICATED && placement.kind != REPLICATED;
  state->placement = changes ? placement : state->placement;
  return changes;
}

// Whether the placement shards a loop's stacked result along the axis that it is stacked on.
static bool shards_stack(const Node *node, int result, RankPlacement placement) {
  return node->op == &op_loop && placement.kind == SHARDED &&
         node->attributes->stacks[result - node->operand_count].axis == placement.axis;
}

static void follow_loop(const Sharding *sharding, const Node *node) {
  const Block *body = node->blocks[0];
  FOR_EACH (carried, body->parameters) {
    RankPlacement first = placement_of(sharding, node->inputs[carried_at]);
    promote(sharding, carried, first.kind == SHARDED ? first : replicated);
  }
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    follow_block(sharding, body);
    FOR_EACH (carried, body->parameters) {
      has_changed |=
          promote(sharding, carried, placement_of(sharding, body->results.items[carried_at]));
    }
  }
  FOR_EACH (result, body->results) {
    bool is_carried = result_at < node->operand_count;
    RankPlacement placement =
        placement_of(sharding, is_carried ? body->parameters.items[result_at] : result);
    state_of(sharding, node->results[result_at])->placement =
        !is_carried && shards_stack(node, result_at, placement) ? replicated : placement;
  }
}

static void follow_branch(const Sharding *sharding, const Node *node) {
  follow_block(sharding, node->blocks[0]);
  follow_block(sharding, node->blocks[1]);
  for (int i = 0; i < node->result_count; i++) {
    RankPlacement first = placement_of(sharding, node->blocks[0]->results.items[i]);
    state_of(sharding, node->results[i])->placement =
        first.kind != REPLICATED ? first
                                 : placement_of(sharding, node->blocks[1]->results.items[i]);
  }
}

static void follow_block(const Sharding *sharding, const Block *block) {
  FOR_EACH (node, block->nodes) {
    if (node->block_count == 0) {
      follow_operands(sharding, node);
    } else {
      (node->op == &op_loop ? follow_loop : follow_branch)(sharding, node);
    }
  }
}

RankPlacement result_placement(const Sharding *sharding, const Node *node, int result) {
  return placement_of(sharding, node->results[result]);
}

// A branch's condition is replicated, so every rank takes the same arm and meets the same
// collectives.
RankPlacement operand_placement(const Sharding *sharding, const Node *node, int operand) {
  const TiledNode *member = &sharding->members[node->id];
  if (node->block_count > 0) {
    return node->op == &op_loop ? result_placement(sharding, node, operand) : replicated;
  }
  if (member->factor == NO_FACTOR) {
    return result_placement(sharding, node, 0);
  }
  return sharded_or(tiled_operand_axis(member, operand),
                    operand < node->op->base_count ? partial : replicated);
}

static void want(const Sharding *sharding, const Value *value, RankPlacement placement,
                 bool feeds_shares) {
  ValueSharding *state = state_of(sharding, value);
  state->wanted =
      !state->is_used || placement_equal(state->wanted, placement) ? placement : replicated;
  state->is_used = true;
  state->feeds_shares |= feeds_shares;
}

static bool is_wanted_only_sharded(const ValueSharding *state) {
  return state->placement.kind == REPLICATED && state->wanted.kind == SHARDED;
}

static void follow_uses(const Sharding *sharding, const Node *node) {
  const ValueSharding *state = state_of(sharding, node->results[0]);
  if (node->result_count == 1 && sharding->members[node->id].factor == NO_FACTOR &&
      is_wanted_only_sharded(state)) {
    TiledNode *member = member_of(sharding, node);
    try_factor(sharding, member, member->rule->results[0][state->wanted.axis]);
  }
}

static void want_block_results(const Sharding *sharding, const Node *node) {
  for (int i = 0; i < node->result_count; i++) {
    ValueSharding *state = state_of(sharding, node->results[i]);
    if (i >= node_base_count(node) && is_wanted_only_sharded(state) &&
        !shards_stack(node, i, state->wanted)) {
      state->placement = state->wanted;
    }
    for (int which = 0; which < node->block_count; which++) {
      want(sharding, node->blocks[which]->results.items[i], state->placement,
           node->op == &op_loop || state->feeds_shares || state->placement.kind != REPLICATED);
    }
  }
}

static void want_operands(const Sharding *sharding, const Node *node) {
  bool feeds_shares = false;
  for (int i = 0; i < node->result_count; i++) {
    const ValueSharding *state = state_of(sharding, node->results[i]);
    feeds_shares |= state->feeds_shares || state->placement.kind != REPLICATED;
  }
  for (int i = 0; i < node->operand_count; i++) {
    want(sharding, node->inputs[i], operand_placement(sharding, node, i), feeds_shares);
  }
}

Sharding sharding_choose(Module *module, const Function *function, const Share *share) {
  Context *context = module->context;
  Sharding sharding = {module, share, NEW_ARRAY(context, ValueSharding, function->value_count),
                       function_use_counts(context, function),
                       NEW_ARRAY(context, TiledNode, function->node_count)};
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    sharding.members[node->id] = (TiledNode){.node = node, .factor = NO_FACTOR};
  }
  FOR_EACH (input, function->body->parameters) {
    Shape shape = input->type.shape;
    state_of(&sharding, input)->placement =
        sharded_or(shape.rank > 0 && shape.dims[0] == share->extent ? 0 : -1, replicated);
  }
  follow_block(&sharding, function->body);
  FOR_EACH (result, function->body->results) {
    want(&sharding, result, replicated, false);
  }
  for (int at = nodes.count - 1; at >= 0; at--) {
    (nodes.items[at]->block_count > 0 ? want_block_results : follow_uses)(&sharding,
                                                                          nodes.items[at]);
    want_operands(&sharding, nodes.items[at]);
  }
  return sharding;
}
