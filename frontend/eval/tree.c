// Flattens, rebuilds and maps trees of lists and records. Their depth is limited, so these
// functions can recurse.
#include "frontend/eval/tree.h"

#include <string.h>

static void add_leaf(Budget *budget, Objects *leaves, Object leaf) {
  budget_reserve(budget, 3 * sizeof(Object));
  PUSH(budget->context, *leaves, leaf);
}

static void collect_leaves(Budget *budget, Object tree, Objects *leaves) {
  budget_spend(budget, 1);
  if (!is_collection(tree)) {
    add_leaf(budget, leaves, tree);
    return;
  }
  for (int i = 0; i < count_of(tree); i++) {
    collect_leaves(budget, item_at(tree, i), leaves);
  }
}

Objects tree_leaves(Budget *budget, Object tree) {
  Objects leaves = {0};
  collect_leaves(budget, tree, &leaves);
  return leaves;
}

static const char *path_to(Budget *budget, const char *path, Object collection, int position) {
  bool has_no_key = collection.kind == OBJECT_RECORD && !*key_at(collection, position);
  const char *dot = *path && !has_no_key ? "." : "";
  const char *longer =
      collection.kind == OBJECT_RECORD
          ? string_format(budget->context, "%s%s%s", path, dot, key_at(collection, position))
          : string_format(budget->context, "%s%s%d", path, dot, position);
  budget_reserve(budget, strlen(longer) + sizeof(Text));
  return longer;
}

static void collect_paths(Budget *budget, Object tree, const char *path, Names *paths) {
  if (!is_collection(tree)) {
    PUSH(budget->context, *paths, path);
    return;
  }
  for (int i = 0; i < count_of(tree); i++) {
    collect_paths(budget, item_at(tree, i), path_to(budget, path, tree, i), paths);
  }
}

Names tree_paths(Budget *budget, Object tree, const char *root) {
  Names paths = {0};
  collect_paths(budget, tree, root, &paths);
  return paths;
}

bool tree_has_tensor(Budget *budget, Object tree) {
  budget_spend(budget, 1);
  for (int i = 0; is_collection(tree) && i < count_of(tree); i++) {
    if (tree_has_tensor(budget, item_at(tree, i))) {
      return true;
    }
  }
  return tree.kind == OBJECT_TENSOR;
}

static Object rebuild(Budget *budget, Object model, const Object **next_leaf) {
  if (!is_collection(model)) {
    return *(*next_leaf)++;
  }
  Object *items = budget_allocate(budget, count_of(model), sizeof(Object));
  for (int i = 0; i < count_of(model); i++) {
    items[i] = rebuild(budget, item_at(model, i), next_leaf);
  }
  return collection_like(model, items);
}

Object tree_rebuild(Budget *budget, Object model, const Object *leaves) {
  return rebuild(budget, model, &leaves);
}

// Whether a collection has the length and the keys of another.
static bool matches(Object model, Object other) {
  if (model.kind != other.kind || count_of(model) != count_of(other)) {
    return false;
  }
  for (int i = 0; model.kind == OBJECT_RECORD && i < count_of(model); i++) {
    if (record_find(other, key_at(model, i)) < 0) {
      return false;
    }
  }
  return true;
}

static Object matching_item(Object model, int position, Object other) {
  return item_at(other, model.kind == OBJECT_RECORD ? record_find(other, key_at(model, position))
                                                    : position);
}

static void collect_like(Budget *budget, Object model, Object tree, const char *path,
                         const char *circumstance, Objects *leaves) {
  if (!is_collection(model) && !is_collection(tree)) {
    add_leaf(budget, leaves, tree);
    return;
  }
  if (!matches(model, tree)) {
    FAIL(budget, "`%s` must keep its structure %s, but %s becomes %s", path, circumstance,
         object_describe(budget, model), object_describe(budget, tree));
  }
  for (int i = 0; i < count_of(model); i++) {
    collect_like(budget, item_at(model, i), matching_item(model, i, tree),
                 path_to(budget, path, model, i), circumstance, leaves);
  }
}

Objects tree_leaves_like(Budget *budget, Object model, Object tree, const char *root,
                         const char *circumstance) {
  Objects leaves = {0};
  collect_like(budget, model, tree, root, circumstance, &leaves);
  return leaves;
}

Object tree_map(Budget *budget, const Object *trees, int count, LeafFunction function, void *data) {
  budget_spend(budget, 1);
  const Object *model = NULL;
  for (int i = 0; i < count; i++) {
    if (is_collection(trees[i]) && model && !matches(*model, trees[i])) {
      FAIL(budget, "these trees differ in structure: one has %s where the other has %s",
           object_describe(budget, *model), object_describe(budget, trees[i]));
    }
    model = model || !is_collection(trees[i]) ? model : &trees[i];
  }
  if (!model) {
    return function(data, trees, count);
  }
  Object *items = budget_allocate(budget, count_of(*model), sizeof(Object));
  Object *parts = budget_allocate(budget, count, sizeof(Object));
  for (int position = 0; position < count_of(*model); position++) {
    for (int i = 0; i < count; i++) {
      parts[i] = is_collection(trees[i]) ? matching_item(*model, position, trees[i]) : trees[i];
    }
    items[position] = tree_map(budget, parts, count, function, data);
  }
  return collection_like(*model, items);
}
