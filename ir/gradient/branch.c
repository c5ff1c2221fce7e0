// The gradient of a branch is another branch on the same condition. Each of its arms recomputes the
// forward arm, and differentiates that copy.
#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

static Block *reverse_arm(Backward *backward, const Block *arm, Value *const *after,
                          Values wanted) {
  Builder *builder = backward->builder;
  Context *context = builder->context;
  builder_open(builder);
  NodeCopier copier = backward_copier(backward);
  Map active = {0};
  // Each gets a value of its own here, as two of them may have the same stand-in.
  FOR_EACH (value, wanted) {
    Value *primal = backward_primal(backward, value);
    Attributes same = {.shape = primal->type.shape};
    Value *own = builder_add(builder, &op_reshape, &primal, 1, &same)->results[0];
    map_put(context, &copier.copies, value, own);
    map_put(context, &active, own, own);
  }
  int first = builder->block->nodes.count;
  copier_copy(&copier, arm->nodes);
  int count = builder->block->nodes.count - first;
  Nodes nodes = {count ? COPY_ARRAY(context, Node *, builder->block->nodes.items + first, count)
                       : NULL,
                 count, count};
  mark_active(context, &active, nodes);
  Backward inner = {.builder = builder, .block = builder->block, .active = &active};
  FOR_EACH (result, arm->results) {
    if (after[result_at] && map_get(&copier.copies, result)) {
      backward_add(&inner, map_get(&copier.copies, result), after[result_at]);
    }
  }
  backward_sweep(&inner, nodes);
  Value **results = NEW_ARRAY(context, Value *, wanted.count);
  FOR_EACH (value, wanted) {
    results[value_at] = backward_gradient_or_zeros(&inner, map_get(&copier.copies, value));
  }
  return builder_close(builder, results, wanted.count);
}

void gradient_branch(Backward *backward, const Node *node) {
  Context *context = backward->builder->context;
  Value **after = NEW_ARRAY(context, Value *, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    after[i] = backward_gradient(backward, node->results[i]);
  }
  Values wanted = {0};
  for (int i = node->operand_count; i < node->input_count; i++) {
    if (backward_wants(backward, node->inputs[i])) {
      PUSH(context, wanted, node->inputs[i]);
    }
  }
  Block *if_true = reverse_arm(backward, node->blocks[0], after, wanted);
  Block *if_false = reverse_arm(backward, node->blocks[1], after, wanted);
  const Node *reverse = build_branch(backward->builder, backward_primal(backward, node->inputs[0]),
                                     if_true, if_false);
  FOR_EACH (value, wanted) {
    backward_add(backward, value, reverse->results[value_at]);
  }
}
