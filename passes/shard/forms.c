// Chooses the form of every value, by axis rules alone.
//
// Forward from the inputs, a node that reads a cut value along a parallel factor is cut too, and
// one that sums over it is partial. Any form can be turned into any other, so a node that cannot be
// cut simply reads whole operands. Backward, what is wanted only in shares is made only in shares,
// as the mask of a dropout is.
#include "passes/analysis/inspect.h"
#include "passes/shard/shard.h"

static const Form whole = {FORM_WHOLE, 0};
static const Form partial = {FORM_PARTIAL, 0};

static Holding *holding_of(const Sharding *sharding, const Value *value) {
  return &sharding->holdings[value->id];
}

static Form form_of(const Sharding *sharding, const Value *value) {
  return holding_of(sharding, value)->form;
}

static Form cut_or(int axis, Form otherwise) {
  return axis >= 0 ? (Form){FORM_CUT, axis} : otherwise;
}

bool value_is_zeros(const Value *value) {
  const Value *root = value_under(value, &op_broadcast);
  if (!value_is_literal(root)) {
    return false;
  }
  Scalar scalar = scalar_load(root->type.element, root->node->attributes->data, 0);
  return snug_element_is_float(root->type.element) ? scalar.real == 0 : scalar.integer == 0;
}

static TiledNode *member_of(const Sharding *sharding, const Node *node) {
  TiledNode *member = &sharding->members[node->id];
  if (!member->rule) {
    AxisRule *rule = node_axis_rule(sharding->module, node);
    // Partial sums are not rounded here, so a product of 16-bit floats may be cut along its depth.
    for (int i = 0; node->op == &op_contract && i < rule->factor_count; i++) {
      rule->kinds[i] = rule->kinds[i] == FACTOR_WHOLE ? FACTOR_REDUCED : rule->kinds[i];
    }
    member->rule = rule;
  }
  return member;
}

// Ranks can only add. Any other reduction ends on the gathered results of its other axes.
static bool can_tile(const Sharding *sharding, const TiledNode *member) {
  const Node *node = member->node;
  FactorKind kind = member->factor == NO_FACTOR ? FACTOR_WHOLE : tiled_kind(member);
  bool can =
      kind == FACTOR_PARALLEL ||
      (kind == FACTOR_REDUCED && (member->rule->combiner == COMBINE_SUM || node->op == &op_reduce));
  return can && !tiled_keeps_order(member) && !tiled_misfit(member, sharding->share->extent);
}

// Cuts the node along the factor, if that can be done.
static bool try_factor(const Sharding *sharding, TiledNode *member, int factor) {
  member->factor = factor;
  if (!can_tile(sharding, member)) {
    member->factor = NO_FACTOR;
    return false;
  }
  for (int i = 0; i < member->node->result_count; i++) {
    holding_of(sharding, member->node->results[i])->form = cut_or(
        tiled_result_axis(member, i), member->rule->combiner == COMBINE_SUM ? partial : whole);
  }
  return true;
}

static bool is_linear(const Op *op) {
  return op == &op_add || op == &op_subtract || op == &op_negative || op == &op_reshape ||
         op == &op_transpose || op == &op_concat || op == &op_update;
}

// Whether summing the node's result spares summing its operands, as when a shared weight's
// gradients are added up. A carried value may be such a sum in the making.
static bool stays_partial(const Sharding *sharding, const Node *node) {
  bool has_partial = false;
  for (int i = 0; is_linear(node->op) && i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    bool is_partial = form_of(sharding, operand).kind == FORM_PARTIAL;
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
    Form form = form_of(sharding, node->inputs[i]);
    TiledNode *member = form.kind == FORM_CUT ? member_of(sharding, node) : NULL;
    if (member && try_factor(sharding, member, member->rule->operands[i][form.axis])) {
      return;
    }
  }
  for (int i = 0; i < node->result_count; i++) {
    holding_of(sharding, node->results[i])->form = stays_partial(sharding, node) ? partial : whole;
  }
}

static void follow_block(const Sharding *sharding, const Block *block);

// A carried value starts whole and changes its form at most once, so the search ends.
static bool promote(const Sharding *sharding, const Value *carried, Form form) {
  Holding *holding = holding_of(sharding, carried);
  bool changes = holding->form.kind == FORM_WHOLE && form.kind != FORM_WHOLE;
  holding->form = changes ? form : holding->form;
  return changes;
}

static bool cuts_stack(const Node *node, int result, Form form) {
  return node->op == &op_loop && form.kind == FORM_CUT &&
         node->attributes->stacks[result - node->operand_count].axis == form.axis;
}

static void follow_loop(const Sharding *sharding, const Node *node) {
  const Block *body = node->blocks[0];
  FOR_EACH (carried, body->parameters) {
    Form first = form_of(sharding, node->inputs[carried_at]);
    promote(sharding, carried, first.kind == FORM_CUT ? first : whole);
  }
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    follow_block(sharding, body);
    FOR_EACH (carried, body->parameters) {
      has_changed |= promote(sharding, carried, form_of(sharding, body->results.items[carried_at]));
    }
  }
  FOR_EACH (result, body->results) {
    bool is_carried = result_at < node->operand_count;
    Form form = form_of(sharding, is_carried ? body->parameters.items[result_at] : result);
    holding_of(sharding, node->results[result_at])->form =
        !is_carried && cuts_stack(node, result_at, form) ? whole : form;
  }
}

static void follow_branch(const Sharding *sharding, const Node *node) {
  follow_block(sharding, node->blocks[0]);
  follow_block(sharding, node->blocks[1]);
  for (int i = 0; i < node->result_count; i++) {
    Form first = form_of(sharding, node->blocks[0]->results.items[i]);
    holding_of(sharding, node->results[i])->form =
        first.kind != FORM_WHOLE ? first : form_of(sharding, node->blocks[1]->results.items[i]);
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

Form sharding_result_form(const Sharding *sharding, const Node *node, int result) {
  return form_of(sharding, node->results[result]);
}

// A branch's condition is whole, so every rank takes the same way and meets the same exchanges.
Form sharding_operand_form(const Sharding *sharding, const Node *node, int operand) {
  const TiledNode *member = &sharding->members[node->id];
  if (node->block_count > 0) {
    return node->op == &op_loop ? sharding_result_form(sharding, node, operand) : whole;
  }
  if (member->factor == NO_FACTOR) {
    return sharding_result_form(sharding, node, 0);
  }
  return cut_or(tiled_operand_axis(member, operand),
                operand < node->op->base_count ? partial : whole);
}

static void want(const Sharding *sharding, const Value *value, Form form, bool feeds_shares) {
  Holding *holding = holding_of(sharding, value);
  holding->wanted = !holding->is_used || form_equal(holding->wanted, form) ? form : whole;
  holding->is_used = true;
  holding->feeds_shares |= feeds_shares;
}

static bool is_wanted_only_cut(const Holding *holding) {
  return holding->form.kind == FORM_WHOLE && holding->wanted.kind == FORM_CUT;
}

static void follow_uses(const Sharding *sharding, const Node *node) {
  const Holding *holding = holding_of(sharding, node->results[0]);
  if (node->result_count == 1 && sharding->members[node->id].factor == NO_FACTOR &&
      is_wanted_only_cut(holding)) {
    TiledNode *member = member_of(sharding, node);
    try_factor(sharding, member, member->rule->results[0][holding->wanted.axis]);
  }
}

static void want_block_results(const Sharding *sharding, const Node *node) {
  for (int i = 0; i < node->result_count; i++) {
    Holding *holding = holding_of(sharding, node->results[i]);
    if (i >= node_base_count(node) && is_wanted_only_cut(holding) &&
        !cuts_stack(node, i, holding->wanted)) {
      holding->form = holding->wanted;
    }
    for (int which = 0; which < node->block_count; which++) {
      want(sharding, node->blocks[which]->results.items[i], holding->form,
           node->op == &op_loop || holding->feeds_shares || holding->form.kind != FORM_WHOLE);
    }
  }
}

static void want_operands(const Sharding *sharding, const Node *node) {
  bool feeds_shares = false;
  for (int i = 0; i < node->result_count; i++) {
    const Holding *holding = holding_of(sharding, node->results[i]);
    feeds_shares |= holding->feeds_shares || holding->form.kind != FORM_WHOLE;
  }
  for (int i = 0; i < node->operand_count; i++) {
    want(sharding, node->inputs[i], sharding_operand_form(sharding, node, i), feeds_shares);
  }
}

Sharding sharding_choose(Module *module, const Function *function, const Share *share) {
  Context *context = module->context;
  Sharding sharding = {module, share, NEW_ARRAY(context, Holding, function->value_count),
                       function_use_counts(context, function),
                       NEW_ARRAY(context, TiledNode, function->node_count)};
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    sharding.members[node->id] = (TiledNode){.node = node, .factor = NO_FACTOR};
  }
  FOR_EACH (input, function->body->parameters) {
    Shape shape = input->type.shape;
    holding_of(&sharding, input)->form =
        cut_or(shape.rank > 0 && shape.dims[0] == share->extent ? 0 : -1, whole);
  }
  follow_block(&sharding, function->body);
  FOR_EACH (result, function->body->results) {
    want(&sharding, result, whole, false);
  }
  for (int at = nodes.count - 1; at >= 0; at--) {
    (nodes.items[at]->block_count > 0 ? want_block_results : follow_uses)(&sharding,
                                                                          nodes.items[at]);
    want_operands(&sharding, nodes.items[at]);
  }
  return sharding;
}
