// Copies some nodes, with their blocks, to wherever a builder is. A whole function is copied by
// rewrite.h instead.
#ifndef IR_COPY_H
#define IR_COPY_H

#include "ir/build.h"

typedef struct NodeCopier {
  Builder *builder;
  Map copies; // From an old value to its copy.
  void *data; // For the hooks, each of which may be null.
  // Gives what stands for a value that has no copy.
  Value *(*outer)(void *data, Value *value);
  // Adds what stands for a node, in place of `copier_add_like`.
  const Node *(*add)(struct NodeCopier *copier, const Node *node, Value **inputs);
} NodeCopier;

// What stands for an old value.
Value *copier_get(const NodeCopier *copier, Value *value);

// Copies the nodes in order, and adds their results to `copies`.
void copier_copy(NodeCopier *copier, Nodes nodes);

// Adds a node like the model on these inputs, with copies of its blocks.
const Node *copier_add_like(NodeCopier *copier, const Node *model, Value **inputs);

#endif
