// If-conversion of a branch's large results. The branch gives the small values of which they are
// made, with zeros for those of the arm that it does not take. Both arms' large values are then
// computed after it, and a `where` selects one.
#include <math.h>

#include "ir/copy.h"
#include "ir/ops/rules.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

// An arm's part in the conversion.
typedef struct Arm {
  Rewriter *rewriter;
  Value *condition;
  bool is_first;
  Producers producers;
  NodeCopier copier;
} Arm;

static int first_index(const Node *node) {
  return node->op == &op_check_index ? 0 : node->op == &op_gather ? 1 : 2;
}

static bool has_indices(const Node *node) {
  return node->op == &op_check_index || node->op == &op_gather || node->op == &op_scatter;
}

// Whether the node is harmless in an arm that is not taken. Its indices are then replaced by 0,
// which has to be in range.
static bool can_speculate(const Node *branch, const Node *node) {
  (void)branch;
  if (node->op == &op_check_index) {
    return node->attributes->dim->low > 0;
  }
  bool can = !node_can_fail(node) && !node_exchanges(node) && node->block_count == 0;
  for (int axis = 0; has_indices(node) && axis < node->operand_count - first_index(node); axis++) {
    can &= operand_shape(node, 0).dims[node->attributes->batch_rank + axis]->low > 0;
  }
  return can;
}

// The nodes after such a check may rely on it, whether or not they read its result.
static bool checks_sizes(const Block *arm) {
  FOR_EACH (node, arm->nodes) {
    if (node->op == &op_bind || node->op == &op_require) {
      return true;
    }
  }
  return false;
}

static Value *outer_value(void *data, Value *value) {
  return rewrite_get(((const Arm *)data)->rewriter, value);
}

static const Node *add_speculated(NodeCopier *copier, const Node *node, Value **inputs) {
  const Arm *arm = copier->data;
  for (int i = first_index(node); has_indices(node) && i < node->operand_count; i++) {
    Value *zero = build_scalar(copier->builder, inputs[i]->type.element, (Scalar){0});
    inputs[i] = build_where(copier->builder, arm->condition, arm->is_first ? inputs[i] : zero,
                            arm->is_first ? zero : inputs[i]);
  }
  return copier_add_like(copier, node, inputs);
}

// The old arm, which gives both arms' leaves after its results.
static Block *arm_with_leaves(Rewriter *rewriter, const Block *old, const Arm *arms) {
  Builder *builder = rewriter->builder;
  builder_open(builder);
  rewrite_nodes(rewriter, old);
  Values results = {0};
  FOR_EACH (result, old->results) {
    PUSH(builder->context, results, rewrite_get(rewriter, result));
  }
  for (int i = 0; i < 2; i++) {
    FOR_EACH (leaf, arms[i].producers.leaves) {
      PUSH(builder->context, results,
           leaf->block == old ? rewrite_get(rewriter, leaf)
                              : build_filled(builder, leaf->type, (Scalar){0}));
    }
  }
  return builder_close(builder, results.items, results.count);
}

static void convert(Rewriter *rewriter, const Node *branch, Arm *arms, const bool *is_selected) {
  Builder *builder = rewriter->builder;
  Block *if_true = arm_with_leaves(rewriter, branch->blocks[0], arms);
  Block *if_false = arm_with_leaves(rewriter, branch->blocks[1], arms);
  builder->context->location = branch->location;
  const Node *copy = build_branch(builder, arms[0].condition, if_true, if_false);
  Value **leaves = copy->results + branch->result_count;
  for (Arm *arm = arms; arm < arms + 2; arm++) {
    arm->copier = (NodeCopier){builder, .data = arm, .outer = outer_value, .add = add_speculated};
    FOR_EACH (leaf, arm->producers.leaves) {
      map_put(builder->context, &arm->copier.copies, leaf, *leaves++);
    }
    copier_copy(&arm->copier, arm->producers.nodes);
  }
  for (int i = 0; i < branch->result_count; i++) {
    rewrite_set(rewriter, branch->results[i],
                is_selected[i]
                    ? build_where(builder, arms[0].condition,
                                  copier_get(&arms[0].copier, branch->blocks[0]->results.items[i]),
                                  copier_get(&arms[1].copier, branch->blocks[1]->results.items[i]))
                    : copy->results[i]);
  }
}

// The time is that of the dearer arm in vain, and of what the branch then computes twice.
bool select_results(Rewriter *rewriter, const Node *branch) {
  Restructurer *restructurer = rewriter->data;
  bool *is_selected = NEW_ARRAY(restructurer->context, bool, branch->result_count);
  Trade trade = {branch, .how = "after its branch"};
  for (int i = 0; i < branch->result_count; i++) {
    const Value *result = branch->results[i];
    is_selected[i] = restructure_is_large(restructurer, result);
    bool is_largest = !trade.large || value_bytes(result) > value_bytes(trade.large);
    trade.large = is_largest ? result : trade.large;
  }
  Arm arms[2];
  double wasted = 0;
  for (int side = 0; side < 2; side++) {
    const Block *block = branch->blocks[side];
    ProducerQuery query = {trade.large, block, .can_move = can_speculate};
    FOR_EACH (result, block->results) {
      if (is_selected[result_at]) {
        PUSH(restructurer->context, query.roots, result);
      }
    }
    arms[side] = (Arm){rewriter, rewrite_get(rewriter, branch->inputs[0]), .is_first = side == 0};
    if (checks_sizes(block) || !producers_find(restructurer, query, &arms[side].producers)) {
      return false;
    }
    producers_charge(restructurer, block, arms[side].producers, &trade);
    wasted = fmax(wasted, nodes_seconds(restructurer->target, arms[side].producers.nodes));
  }
  trade.seconds += wasted;
  if (!restructure_accepts(restructurer, trade, 1)) {
    return false;
  }
  convert(rewriter, branch, arms, is_selected);
  return true;
}
