// Lays a tree ensemble out as tables, in which every tree is walked by the same steps.
//
// A file lists branches with seven kinds of test and a rule for NaN, in one of two forms. Here each
// becomes slots with one test, `column <= threshold`, whose two successors lie side by side:
//
//     slot = successors[slot] + (columns[slot] of the row <= thresholds[slot])
//
// A column is a feature, perhaps negated, perhaps with -inf in place of NaN. A leaf is its own
// successor and has the threshold NaN, so a walk may take more steps than its tree has levels. The
// tables become inputs of the node; frontend/lib/onnx/ml_trees.snug reads them.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/ensemble.h"
#include "support/sizes.h"

enum { MAX_TREE_DEPTH = 2048, MAX_WEIGHTS = 1 << 28 };
enum { IS_LEAF = -1 };                         // As a successor, until the slot has its place.
enum { NO_TARGET = -1, SEVERAL_TARGETS = -2 }; // Of the votes below a slot.
enum { COLUMN_NEGATES = 1, COLUMN_PASSES_NAN = 2 };

typedef struct Slot {
  int32_t successor;
  int32_t column;
  int32_t leaf;
  int32_t height; // The most steps from here to a leaf.
  int32_t target;
  double threshold;
} Slot;

typedef Vector(Slot) Slots;

typedef struct Column {
  int32_t feature;
  int32_t flags;
} Column;

typedef enum Progress { UNSEEN, ENTERED, LAID_OUT } Progress;

typedef struct ForestLayout {
  const Ensemble *ensemble;
  Context *context; // For what is not needed once the tables are made.
  Slots slots;
  int32_t width;            // The features that are read.
  Vector(int32_t) variants; // The flags of each `width` columns.
  int32_t *leaf_targets;
  Progress *progress; // These two are by branch, since several may lead to one.
  Slot *laid_out;
} ForestLayout;

static int32_t common_target(int32_t a, int32_t b) {
  return a == NO_TARGET ? b : (b == NO_TARGET || a == b ? a : SEVERAL_TARGETS);
}

static int32_t column_number(ForestLayout *layout, Column column) {
  FOR_EACH (flags, layout->variants) {
    if (flags == column.flags) {
      return flags_at * layout->width + column.feature;
    }
  }
  PUSH(layout->context, layout->variants, column.flags);
  return column_number(layout, column);
}

// A test of `feature <= limit`, or with COLUMN_NEGATES of `feature >= limit`.
static Slot test(ForestLayout *layout, Column column, double limit, Slot failed, Slot passed) {
  Slot slot = {.successor = layout->slots.count,
               .column = column_number(layout, column),
               .height = 1 + (int32_t)size_max(failed.height, passed.height),
               .target = common_target(failed.target, passed.target),
               .threshold = column.flags & COLUMN_NEGATES ? -limit : limit};
  PUSH(layout->context, layout->slots, failed);
  PUSH(layout->context, layout->slots, passed);
  return slot;
}

static Column toggled(Column column, int32_t flags) {
  return (Column){column.feature, column.flags ^ flags};
}

// A binary search among members that are in order.
static Slot test_members(ForestLayout *layout, Column column, const double *members, int count,
                         Slot failed, Slot passed) {
  if (count == 0) {
    return test(layout, column, -INFINITY, failed,
                test(layout, toggled(column, COLUMN_NEGATES), INFINITY, failed, passed));
  }
  int half = (count + 1) / 2;
  Slot above = count == 1
                   ? failed
                   : test_members(layout, column, members + half, count - half, failed, passed);
  Slot below = count == 1
                   ? test(layout, toggled(column, COLUMN_NEGATES), members[0], failed, passed)
                   : test_members(layout, column, members, half, failed, passed);
  return test(layout, column, members[half - 1], above, below);
}

static int compare_reals(const void *a, const void *b) {
  double left = *(const double *)a;
  double right = *(const double *)b;
  return (left > right) - (left < right);
}

// Exporters write a test for several categories as a chain of equalities that lead to one place.
static Branch as_set(ForestLayout *layout, Branch branch) {
  const Ensemble *ensemble = layout->ensemble;
  for (const Branch *link = &branch;;) {
    if (!isnan(link->threshold)) {
      PUSH(layout->context, branch.members, link->threshold);
    }
    branch.passes_nan |= link->passes_nan;
    branch.failed = link->failed;
    link = branch.failed >= 0 ? &ensemble->branches.items[branch.failed] : NULL;
    if (!link || link->test != TEST_EQUAL || link->feature != branch.feature ||
        link->passed != branch.passed || branch.members.count >= MAX_TREE_DEPTH ||
        isnan(link->threshold)) {
      return branch;
    }
  }
}

static Slot lay_out(ForestLayout *layout, int32_t place, int depth);

// A strict comparison is the opposite one with its successors exchanged.
static Slot lay_out_branch(ForestLayout *layout, Branch branch, int depth) {
  if (branch.test == TEST_EQUAL) {
    branch = as_set(layout, branch);
  }
  Slot failed = lay_out(layout, branch.failed, depth + 1);
  Slot passed = lay_out(layout, branch.passed, depth + 1);
  Column column = {branch.feature, branch.passes_nan ? COLUMN_PASSES_NAN : 0};
  bool is_strict = branch.test == TEST_LESS || branch.test == TEST_GREATER;
  switch (is_strict && isnan(branch.threshold) ? TEST_AT_MOST : branch.test) {
  case TEST_AT_MOST:
    return test(layout, column, branch.threshold, failed, passed);
  case TEST_AT_LEAST:
    return test(layout, toggled(column, COLUMN_NEGATES), branch.threshold, failed, passed);
  case TEST_LESS:
    column = toggled(column, COLUMN_NEGATES | COLUMN_PASSES_NAN);
    return test(layout, column, branch.threshold, passed, failed);
  case TEST_GREATER:
    return test(layout, toggled(column, COLUMN_PASSES_NAN), branch.threshold, passed, failed);
  case TEST_UNEQUAL:
    return test_members(layout, (Column){branch.feature, 0}, &branch.threshold, 1, passed, failed);
  case TEST_EQUAL:
  case TEST_MEMBER:
    break;
  }
  SORT(branch.members, compare_reals);
  return test_members(layout, column, branch.members.items, branch.members.count, failed, passed);
}

// The slot of a branch or a leaf. Whoever leads to it gives it its place.
static Slot lay_out(ForestLayout *layout, int32_t place, int depth) {
  const Ensemble *ensemble = layout->ensemble;
  if (place < 0) {
    return (Slot){.successor = IS_LEAF,
                  .leaf = ~place,
                  .target = layout->leaf_targets[~place],
                  .threshold = NAN};
  }
  if (layout->progress[place] == ENTERED) {
    ensemble_fail(ensemble, "has a tree with a cycle");
  }
  if (layout->progress[place] == UNSEEN && depth < MAX_TREE_DEPTH) {
    layout->progress[place] = ENTERED;
    layout->laid_out[place] = lay_out_branch(layout, ensemble->branches.items[place], depth);
    layout->progress[place] = LAID_OUT;
  }
  if (layout->progress[place] == UNSEEN || layout->laid_out[place].height > MAX_TREE_DEPTH) {
    fail_with(layout->context, STATUS_BAD_INPUT, "'%s' has a tree of more than %d levels",
              ensemble->model->path, MAX_TREE_DEPTH);
  }
  return layout->laid_out[place];
}

static int compare_roots(const void *a, const void *b) {
  const Slot *left = a;
  const Slot *right = b;
  return left->height != right->height         ? right->height - left->height
         : left->successor != right->successor ? left->successor - right->successor
                                               : left->leaf - right->leaf;
}

// The roots have the first slots, the tallest first, so the trees that reach a level are a prefix.
static void lay_out_trees(ForestLayout *layout) {
  const Ensemble *ensemble = layout->ensemble;
  FOR_EACH (branch, ensemble->branches) {
    layout->width = (int32_t)size_max(layout->width, branch.feature + 1);
  }
  for (int i = 0; i < ensemble->leaf_count; i++) {
    layout->leaf_targets[i] = NO_TARGET;
  }
  FOR_EACH (vote, ensemble->votes) {
    layout->leaf_targets[vote.leaf] = common_target(layout->leaf_targets[vote.leaf], vote.target);
  }
  for (int i = 0; i < ensemble->roots.count; i++) {
    PUSH(layout->context, layout->slots, (Slot){0});
  }
  FOR_EACH (root, ensemble->roots) {
    Slot slot = lay_out(layout, root, 0);
    layout->slots.items[root_at] = slot;
  }
  Slots roots = {layout->slots.items, ensemble->roots.count, ensemble->roots.count};
  SORT(roots, compare_roots);
  if (layout->variants.count == 0) {
    column_number(layout, (Column){0, 0});
  }
}

// The tables.

// Gives the room for its elements.
static void *add_table(const ForestLayout *layout, const char *name, Element element,
                       SnugShape shape) {
  const Ensemble *ensemble = layout->ensemble;
  Context *context = ensemble->model->context;
  void *data = NEW_ARRAY(context, char, snug_shape_bytes(&shape, element));
  OnnxValue *table =
      onnx_add_parameter(ensemble->model, ensemble->node, name,
                         (OnnxTensor){.element = element, .shape = shape, .data = data});
  PUSH(context, ensemble->node->inputs, table);
  return data;
}

static void add_columns(const ForestLayout *layout) {
  *(int32_t *)add_table(layout, "width", SNUG_I32, (SnugShape){0}) = layout->width;
  memcpy(add_table(layout, "variants", SNUG_I32, (SnugShape){1, {layout->variants.count}}),
         layout->variants.items, (size_t)layout->variants.count * sizeof(int32_t));
}

// What a step reads lies together. A spare slot comes last, so that any other has two successors.
static void add_slots(const ForestLayout *layout) {
  int count = layout->slots.count + 1;
  bool has_doubles = layout->ensemble->real == SNUG_F64;
  uint32_t(*slots)[3] = add_table(layout, "slots", SNUG_U32, (SnugShape){2, {count, 3}});
  double *doubles =
      add_table(layout, "doubles", SNUG_F64, (SnugShape){1, {has_doubles ? count : 0}});
  int32_t *leaves = add_table(layout, "leaves", SNUG_I32, (SnugShape){1, {count}});
  FOR_EACH (slot, layout->slots) {
    slots[slot_at][0] = (uint32_t)(slot.successor == IS_LEAF ? slot_at : slot.successor);
    slots[slot_at][1] = (uint32_t)slot.column;
    leaves[slot_at] = slot.leaf;
    if (has_doubles) {
      doubles[slot_at] = slot.threshold;
    } else {
      memcpy(&slots[slot_at][2], &(float){(float)slot.threshold}, sizeof(float));
    }
  }
}

// For each level, how many trees have a test there.
static void add_levels(const ForestLayout *layout) {
  const Slot *roots = layout->slots.items;
  int32_t *counts = add_table(layout, "levels", SNUG_I32, (SnugShape){1, {roots[0].height}});
  LAST(layout->ensemble->node->inputs)->must_be_known = true;
  for (int tree = 0; tree < layout->ensemble->roots.count; tree++) {
    for (int level = 0; level < roots[tree].height; level++) {
      counts[level]++;
    }
  }
}

// A leaf has a weight for each target. Where each tree serves one target, as in boosting, it has
// one.
static void add_weights(const ForestLayout *layout) {
  const Ensemble *ensemble = layout->ensemble;
  int trees = ensemble->roots.count;
  int32_t *targets = add_table(layout, "targets", SNUG_I32, (SnugShape){1, {trees}});
  bool is_single = true;
  for (int tree = 0; tree < trees; tree++) {
    targets[tree] = layout->slots.items[tree].target;
    is_single &= targets[tree] != SEVERAL_TARGETS;
  }
  int64_t width = is_single ? 1 : ensemble->target_count;
  int64_t count = size_multiply(ensemble->leaf_count, width);
  if (count > MAX_WEIGHTS) {
    fail_with(layout->context, STATUS_BAD_INPUT,
              "'%s' has %d leaves for %" PRId64 " targets, which is more than %d weights",
              ensemble->model->path, ensemble->leaf_count, width, MAX_WEIGHTS);
  }
  void *weights =
      add_table(layout, "weights", ensemble->real, (SnugShape){2, {ensemble->leaf_count, width}});
  int sign = ensemble->extreme;
  for (int64_t i = 0; sign && i < count; i++) {
    scalar_store(ensemble->real, weights, i, (Scalar){.real = -sign * (double)INFINITY});
  }
  FOR_EACH (vote, ensemble->votes) {
    int64_t at = vote.leaf * width + (is_single ? 0 : vote.target);
    double old = scalar_load(ensemble->real, weights, at).real;
    double new = sign ? sign *fmax(sign * old, sign * vote.weight) : old + vote.weight;
    scalar_store(ensemble->real, weights, at, (Scalar){.real = new});
  }
}

void onnx_lay_out_forest(OnnxModel *model, OnnxNode *node) {
  Context *scratch = context_child(model->context);
  Ensemble ensemble = ensemble_read(model, node, scratch);
  ForestLayout layout = {
      .ensemble = &ensemble,
      .context = scratch,
      .width = 1,
      .leaf_targets = NEW_ARRAY(scratch, int32_t, ensemble.leaf_count),
      .progress = NEW_ARRAY(scratch, Progress, ensemble.branches.count),
      .laid_out = NEW_ARRAY(scratch, Slot, ensemble.branches.count),
  };
  lay_out_trees(&layout);
  add_columns(&layout);
  add_slots(&layout);
  add_levels(&layout);
  add_weights(&layout);
  context_release(scratch);
}
