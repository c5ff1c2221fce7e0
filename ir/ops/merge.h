// Merges: how a node's results for the tiles of a reduced factor become those for all of it.
//
// Most nodes have one result, and merge it by the combiner of their axis rule. A descriptor may
// bring a merge of its own, over all its results, as top-k's does.
#ifndef IR_OPS_MERGE_H
#define IR_OPS_MERGE_H

#include "ir/build.h"

// The node that is merged. Each function adds nodes to the builder's block.
typedef struct Merger {
  Builder *builder;
  const Node *node;
  Combiner combiner; // Of its rule.
} Merger;

struct Merge {
  // One of the results for no tile at all.
  Value *(*identity)(Merger merger, int result);
  // Replaces `results` by those that also take in a tile of the operands, which starts at `first`.
  void (*add_tile)(Merger merger, Value **results, Value **operands, const Dim *first);
  // Gives a result in the form in which a loop can stack `count` of them, and says how.
  Value *(*to_stack)(Merger merger, Value *result, const Dim *count, Stack *stack);
  // Replaces such stacks, one for each result, by the results for all their tiles.
  void (*join)(Merger merger, Value **stacks);
};

extern const Merge merge_by_combiner, merge_best;

static inline const Merge *node_merge(const Node *node) {
  return node->op->merge ? node->op->merge : &merge_by_combiner;
}

#endif
