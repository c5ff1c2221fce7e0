// Builds a new function from an old one, which is how every graph pass works.
#ifndef IR_REWRITE_H
#define IR_REWRITE_H

#include "ir/build.h"

typedef struct Rewriter Rewriter;

struct Rewriter {
  Builder *builder;
  const Function *old;
  Value **values; // The new value for each old one, by its id.
  void *data;
  // Called for each old node. It adds the node's replacement, and calls `rewrite_set` for each
  // result. The context's location is the node's. If it is null, `rewrite_copy` is used.
  void (*node)(Rewriter *rewriter, const Node *node);
  // Called to rewrite all nodes of a block, after its parameters have been added. If it is null,
  // the nodes go through `node` one by one.
  void (*block)(Rewriter *rewriter, const Block *block);
  const struct Liveness *liveness; // Only for `rewrite_live_code`.
};

// Takes `data`, `node` and `block` from `hooks`. The new function has the old one's signature.
Function *rewrite_function(Module *module, const Function *function, Rewriter hooks);

// Puts each node of a block through the `node` hook.
void rewrite_nodes(Rewriter *rewriter, const Block *block);

// Copies a node, with its location, on the new values of its operands. Its blocks go through the
// hooks.
void rewrite_copy(Rewriter *rewriter, const Node *node);

static inline Value *rewrite_get(const Rewriter *rewriter, const Value *old) {
  return rewriter->values[old->id];
}

// The new values of an old node's operands, in an array that the caller may change.
Value **rewrite_operands(const Rewriter *rewriter, const Node *node);

// The types must be equal. A new value without a name takes the old one's.
void rewrite_set(Rewriter *rewriter, const Value *old, Value *value);

// The function without the nodes that no result needs, without the results of loops and branches
// that nothing uses, and without writes of a global's own value.
Function *function_without_dead_code(Module *module, const Function *function);

// That and `rewrite_function` in one copy: the `node` hook sees only what would be left.
Function *rewrite_live_code(Module *module, const Function *function, Rewriter hooks);

#endif
