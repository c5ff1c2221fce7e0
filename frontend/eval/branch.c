// Evaluates an `if` whose condition is known only at run time. Both arms are evaluated from the
// same starting values of the variables. Each leaf that the arms leave different becomes a result
// of the `branch` node, like a phi in SSA.
#include "frontend/eval/control.h"
#include "frontend/eval/evaluate.h"
#include "frontend/tensors/tensors.h"

typedef struct Arm {
  Block *block; // Left open until both arms are known.
  ControlRegion *region;
  Object value;
  Values results;
} Arm;

// A variable that an arm assigned, or the value of the `if`.
typedef struct Merge {
  Variable *variable;
  Object model;
  Objects leaves;
  Vector(int) differing; // The leaves that are results.
} Merge;

typedef struct Branch {
  Evaluator *evaluator;
  Arm arms[2];
  Vector(Merge) merges;
} Branch;

Value *leaving_region(Evaluator *evaluator, const ControlRegion *region, Value *value,
                      const char *name) {
  Shape shape = value->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Dim *dim = shape.dims[axis];
    if (dim_is_constant(dim) || LAST(dim->symbols)->id < region->first_symbol) {
      continue;
    }
    const Dim *whole = map_get(&evaluator->windows, dim);
    if (!whole) {
      FAIL(evaluator, "`%s` is %s, and that size is known only inside this loop or branch", name,
           type_text(evaluator->context, value->type));
    }
    shape = shape_with(shape, axis, whole);
  }
  return require_shape(evaluator, value, shape);
}

static void evaluate_arm(Evaluator *evaluator, Arm *arm, const Syntax *block, bool wants_value) {
  Builder *builder = evaluator->builder;
  builder_open(builder);
  arm->block = builder->block;
  arm->region = region_enter(evaluator, NULL);
  if (block) {
    arm->value = outcome_inside(evaluator, execute_block(evaluator, block, wants_value),
                                "an `if` that is decided at run time");
  }
  region_leave(evaluator);
  builder->block = arm->block->parent;
}

static Object value_after(const Arm *arm, const Variable *variable) {
  const Assignment *change = map_get(&arm->region->assignment_of, variable);
  return change ? change->after : variable->value;
}

// A number takes the type and the shape of the tensor in the other arm.
static void add_result(Branch *branch, Object *leaves, const char *path) {
  Evaluator *evaluator = branch->evaluator;
  Builder *builder = evaluator->builder;
  Block *outer = builder->block;
  int leader = leaves[0].kind != OBJECT_TENSOR &&
               (leaves[1].kind == OBJECT_TENSOR || is_float_number(leaves[1]) ||
                leaves[0].kind == OBJECT_BOOL);
  Object other = leaves[1 - leader];
  bool suits = is_numeric(leaves[0]) && is_numeric(leaves[1]);
  if (suits && other.kind == OBJECT_TENSOR) {
    suits = element_of(other) == element_of(leaves[leader]) &&
            !shapes_differ(other.value->type.shape, leaves[leader].value->type.shape);
  }
  if (!suits) {
    FAIL(evaluator, "`%s` is %s if this run-time condition holds, but %s otherwise", path,
         describe(evaluator, leaves[0]), describe(evaluator, leaves[1]));
  }
  Arm *first = &branch->arms[leader];
  Arm *second = &branch->arms[1 - leader];
  builder->block = first->block;
  Value *result =
      leaving_region(evaluator, first->region, tensor_of(evaluator, leaves[leader]), path);
  PUSH(evaluator->context, first->results, result);
  builder->block = second->block;
  Value *value = operand_of(evaluator, other, result->type.element);
  value = is_number(other) ? build_broadcast(builder, value, result->type.shape)
                           : conform(evaluator, other, result->type, path, " in both branches");
  PUSH(evaluator->context, second->results, value);
  builder->block = outer;
}

static void add_merge(Branch *branch, Variable *variable, Object if_true, Object if_false) {
  Evaluator *evaluator = branch->evaluator;
  Budget *budget = evaluator->budget;
  const char *name = variable ? variable->name : "the value";
  Merge merge = {variable, if_true, tree_leaves(budget, if_true), {0}};
  Objects others = tree_leaves_like(budget, if_true, if_false, name, "in a run-time `if`");
  Names paths = tree_paths(budget, if_true, name);
  FOR_EACH (leaf, merge.leaves) {
    Object pair[] = {leaf, others.items[leaf_at]};
    if (!object_same(budget, pair[0], pair[1])) {
      add_result(branch, pair, paths.items[leaf_at]);
      PUSH(evaluator->context, merge.differing, leaf_at);
    }
  }
  PUSH(evaluator->context, branch->merges, merge);
}

static void merge_arms(Branch *branch, bool wants_value) {
  const Arm *arms = branch->arms;
  for (int side = 0; side < 2; side++) {
    FOR_EACH (change, arms[side].region->changes) {
      Variable *variable = change->variable;
      if (side == 0 || !map_get(&arms[0].region->assignment_of, variable)) {
        add_merge(branch, variable, value_after(&arms[0], variable),
                  value_after(&arms[1], variable));
      }
    }
  }
  if (wants_value && arms[0].value.kind != OBJECT_NONE && arms[1].value.kind != OBJECT_NONE) {
    add_merge(branch, NULL, arms[0].value, arms[1].value);
  }
}

static Object finish_branch(Branch *branch, Object condition) {
  Evaluator *evaluator = branch->evaluator;
  Builder *builder = evaluator->builder;
  for (int side = 0; side < 2; side++) {
    builder->block = branch->arms[side].block;
    builder_close(builder, branch->arms[side].results.items, branch->arms[side].results.count);
  }
  Value *const *next_result = NULL;
  if (branch->arms[0].results.count > 0) {
    next_result = build_branch(builder, tensor_of(evaluator, condition), branch->arms[0].block,
                               branch->arms[1].block)
                      ->results;
  }
  Object value = object_none();
  FOR_EACH (merge, branch->merges) {
    for (int i = 0; next_result && i < merge.differing.count; i++) {
      (*next_result)->name = merge.variable ? merge.variable->name : NULL;
      merge.leaves.items[merge.differing.items[i]] = object_tensor(*next_result++);
    }
    Object merged = tree_rebuild(evaluator->budget, merge.model, merge.leaves.items);
    if (merge.variable) {
      variable_set(evaluator, merge.variable, merged);
    } else {
      value = merged;
    }
  }
  return value;
}

Object evaluate_branch(Evaluator *evaluator, const Syntax *syntax, Object condition,
                       bool wants_value) {
  Branch *branch = budget_allocate(evaluator->budget, 1, sizeof(Branch));
  branch->evaluator = evaluator;
  evaluate_arm(evaluator, &branch->arms[0], syntax->second, wants_value);
  evaluate_arm(evaluator, &branch->arms[1], syntax->third, wants_value);
  evaluator_locate(evaluator, syntax);
  merge_arms(branch, wants_value);
  return finish_branch(branch, condition);
}
