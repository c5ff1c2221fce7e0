// Trees: lists and records nested in any way. Whatever else is in one is a leaf, and an object that
// is no collection is a tree of one leaf. Leaves are always visited in order.
#ifndef FRONTEND_EVAL_TREE_H
#define FRONTEND_EVAL_TREE_H

#include "frontend/eval/collection.h"

typedef Vector(const char *) Names;

Objects tree_leaves(Budget *budget, Object tree);

// Such as "root.layers.0.w". The root may be empty.
Names tree_paths(Budget *budget, Object tree, const char *root);

bool tree_has_tensor(Budget *budget, Object tree);

// A tree like `model` with other leaves.
Object tree_rebuild(Budget *budget, Object model, const Object *leaves);

// The leaves of `tree` in the order of those of `model`, whose structure it must have. Otherwise
// the error says that `root` must keep its structure `circumstance`.
Objects tree_leaves_like(Budget *budget, Object model, Object tree, const char *root,
                         const char *circumstance);

// Maps over trees of equal structure. Where one tree has a leaf and another has a subtree, the leaf
// is paired with every leaf of the subtree.
typedef Object (*LeafFunction)(void *data, const Object *leaves, int count);
Object tree_map(Budget *budget, const Object *trees, int count, LeafFunction function, void *data);

#endif
