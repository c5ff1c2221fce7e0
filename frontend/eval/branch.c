// Evaluates an `if` whose condition is known only at run time. Both arms are evaluated from the
// same starting values of the variables. Each leaf that the arms leave different becomes a result
// of the `branch` node, like a phi in SSA. So does each length in which they differ; see ragged.h.
#include "frontend/eval/control.h"
#include "frontend/eval/evaluate.h"
#include "frontend/eval/ragged.h"
#include "frontend/eval/size_bounds.h"
#include "frontend/tensors/tensors.h"
#include "support/sizes.h"

typedef struct Arm {
  Block *block; // Left open until both arms are known.
  ControlRegion *region;
  Object value;
  Values results;
} Arm;

// A length that depends on the arm. All axes that have the same pair share one.
typedef struct ArmLength {
  const Dim *of[2];
  const Dim *room;
  int result;
  const Dim *dim; // After the branch.
} ArmLength;

// A leaf in which the arms differ.
typedef struct Phi {
  int leaf;
  int result;
  const ArmLength *lengths[MAX_RANK]; // Null on an axis that both arms have alike.
} Phi;

// A variable that an arm assigned, or the value of the `if`.
typedef struct Merge {
  Variable *variable;
  Object model;
  Objects leaves;
  Vector(Phi) phis;
} Merge;

typedef struct Branch {
  Evaluator *evaluator;
  const Syntax *syntax;
  bool wants_value;
  Value *condition;
  Arm arms[2];
  Vector(Merge) merges;
  Vector(ArmLength *) lengths;
} Branch;

Value *leaving_region(Evaluator *evaluator, const ControlRegion *region, Value *value,
                      const char *name) {
  Shape shape = value->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Dim *dim = shape.dims[axis];
    if (!is_inner_dim(region, dim)) {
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

static const ArmLength *length_for(Branch *branch, const Dim *if_true, const Dim *if_false) {
  Evaluator *evaluator = branch->evaluator;
  FOR_EACH (length, branch->lengths) {
    if (length->of[0] == if_true && length->of[1] == if_false) {
      return length;
    }
  }
  ArmLength *length = budget_allocate(evaluator->budget, 1, sizeof(ArmLength));
  *length = (ArmLength){{if_true, if_false},
                        dim_max(outer_bound(branch->arms[0].region, if_true),
                                outer_bound(branch->arms[1].region, if_false)),
                        branch->arms[0].results.count,
                        NULL};
  for (int side = 0; side < 2; side++) {
    evaluator->builder->block = branch->arms[side].block;
    PUSH(evaluator->context, branch->arms[side].results,
         operand_of(evaluator, object_dim(length->of[side]), SNUG_I64));
  }
  PUSH(evaluator->context, branch->lengths, length);
  return length;
}

// Gives the arms' tensors, which have one rank and element type, one shape as well.
static void match_shapes(Branch *branch, Value **values, Phi *phi) {
  Evaluator *evaluator = branch->evaluator;
  Shape shapes[] = {values[0]->type.shape, values[1]->type.shape};
  Shape room = shapes[0];
  for (int axis = 0; axis < room.rank; axis++) {
    const Dim *if_true = dim_meeting(evaluator, shapes[0].dims[axis], shapes[1].dims[axis]);
    const Dim *if_false = dim_meeting(evaluator, shapes[1].dims[axis], if_true);
    phi->lengths[axis] = if_true == if_false ? NULL : length_for(branch, if_true, if_false);
    room = shape_with(room, axis, if_true == if_false ? if_true : phi->lengths[axis]->room);
    shapes[0] = shape_with(shapes[0], axis, if_true);
    shapes[1] = shape_with(shapes[1], axis, if_false);
  }
  for (int side = 0; side < 2; side++) {
    evaluator->builder->block = branch->arms[side].block;
    values[side] = padded_to(evaluator, require_shape(evaluator, values[side], shapes[side]), room);
  }
}

// A number takes the type and the shape of the tensor in the other arm.
static Phi add_result(Branch *branch, Object *leaves, const char *path) {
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
            other.value->type.shape.rank == leaves[leader].value->type.shape.rank;
  }
  if (!suits) {
    const char *options = options_that_fix(evaluator, branch->condition);
    FAIL(evaluator, "`%s` is %s if this run-time condition holds, but %s otherwise%s%s", path,
         describe(evaluator, leaves[0]), describe(evaluator, leaves[1]),
         options ? "; options like these decide it when compiling:" : "", options ? options : "");
  }
  Value *values[2];
  builder->block = branch->arms[leader].block;
  values[leader] = tensor_of(evaluator, leaves[leader]);
  if (is_number(other)) {
    values[leader] = leaving_region(evaluator, branch->arms[leader].region, values[leader], path);
  }
  Type type = values[leader]->type;
  builder->block = branch->arms[1 - leader].block;
  Value *value = operand_of(evaluator, other, type.element);
  values[1 - leader] = is_number(other) ? build_broadcast(builder, value, type.shape) : value;
  Phi phi = {0};
  match_shapes(branch, values, &phi);
  phi.result = branch->arms[0].results.count;
  PUSH(evaluator->context, branch->arms[0].results, values[0]);
  PUSH(evaluator->context, branch->arms[1].results, values[1]);
  builder->block = outer;
  return phi;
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
      Phi phi = add_result(branch, pair, paths.items[leaf_at]);
      phi.leaf = leaf_at;
      PUSH(evaluator->context, merge.phis, phi);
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

static Value *phi_value(Evaluator *evaluator, const Node *node, const Phi *phi) {
  Value *result = node->results[phi->result];
  Shape shape = result->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    shape = phi->lengths[axis] ? shape_with(shape, axis, phi->lengths[axis]->dim) : shape;
  }
  return corner_of(evaluator, result, shape);
}

static Object finish_branch(Branch *branch) {
  Evaluator *evaluator = branch->evaluator;
  Builder *builder = evaluator->builder;
  for (int side = 0; side < 2; side++) {
    builder->block = branch->arms[side].block;
    builder_close(builder, branch->arms[side].results.items, branch->arms[side].results.count);
  }
  const Node *node = NULL;
  if (branch->arms[0].results.count > 0) {
    node = build_branch(builder, branch->condition, branch->arms[0].block, branch->arms[1].block);
  }
  for (int i = 0; node && i < branch->lengths.count; i++) {
    ArmLength *length = branch->lengths.items[i];
    int64_t least = size_max(size_min(length->of[0]->low, length->of[1]->low), 0);
    length->dim =
        bind_length(evaluator, node->results[length->result], "length", least, length->room);
  }
  Object value = object_none();
  FOR_EACH (merge, branch->merges) {
    for (int i = 0; node && i < merge.phis.count; i++) {
      Value *result = phi_value(evaluator, node, &merge.phis.items[i]);
      result->name = merge.variable ? merge.variable->name : NULL;
      merge.leaves.items[merge.phis.items[i].leaf] = object_tensor(result);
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

static void evaluate_arms(void *data) {
  Branch *branch = data;
  evaluate_arm(branch->evaluator, &branch->arms[0], branch->syntax->second, branch->wants_value);
  evaluate_arm(branch->evaluator, &branch->arms[1], branch->syntax->third, branch->wants_value);
}

// An imported model may have an arm that does not suit the sizes of a call that never takes it.
static _Noreturn void fail_in_arm(const Branch *branch) {
  Context *context = branch->evaluator->context;
  bool is_imported = branch->syntax->location.source->is_library;
  const char *options = is_imported && context->status == STATUS_BAD_INPUT
                            ? options_that_fix(branch->evaluator, branch->condition)
                            : NULL;
  if (options) {
    context->message = string_format(
        context, "%snote: if this branch is never taken, options like these leave it out:%s\n",
        context->message, options);
  }
  context_rethrow(context);
}

Object evaluate_branch(Evaluator *evaluator, const Syntax *syntax, Object condition,
                       bool wants_value) {
  Branch *branch = budget_allocate(evaluator->budget, 1, sizeof(Branch));
  *branch = (Branch){.evaluator = evaluator,
                     .syntax = syntax,
                     .wants_value = wants_value,
                     .condition = tensor_of(evaluator, condition)};
  if (!context_try(evaluator->context, evaluate_arms, branch)) {
    fail_in_arm(branch);
  }
  evaluator_locate(evaluator, syntax);
  merge_arms(branch, wants_value);
  return finish_branch(branch);
}
