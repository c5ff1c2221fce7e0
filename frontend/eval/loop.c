// Evaluates the run-time loops, `scan` and `while`.
//
// A loop must carry every leaf of a variable that its body assigns, and those are known only after
// the body has been evaluated. So the body first gets a dry run, in a block that is thrown away,
// and is then built with those leaves carried. A loop inside a dry run has only a dry run itself,
// and gives placeholders of the right types. So a body nested n deep is evaluated about n times,
// not 2^n. Lengths that change from round to round take another dry run; see growth.h.
#include "frontend/eval/control.h"
#include "frontend/eval/evaluate.h"
#include "frontend/eval/growth.h"
#include "frontend/tensors/tensors.h"

// The variable that `yield` sets. Being a keyword, it is no name of the user's.
static const char yielded[] = "yield";

typedef struct CarriedLeaf {
  bool is_carried;
  bool is_guess; // So far it has only held numbers, so a tensor may yet give it another type.
  CarriedTensor tensor;
} CarriedLeaf;

typedef struct Carry {
  Variable *variable;
  Objects initial;
  Names paths;
  CarriedLeaf *leaves;
  Objects after; // The latest round.
} Carry;

typedef struct Loop {
  Evaluator *evaluator;
  const Syntax *syntax;
  const Location *location;
  const Dim *count;
  Object sequences; // Of a scan: a tree of tensors.
  Vector(Carry *) carries;
  Map carry_of; // From a variable.
  Growth growth;
  // Of the latest round:
  const Symbol *round;
  Object yield;     // Of a scan.
  Object condition; // Of a while.
} Loop;

void execute_yield(Evaluator *evaluator, const Syntax *syntax) {
  Object value = evaluate(evaluator, syntax->first);
  evaluator_locate(evaluator, syntax);
  Variable *variable = scope_search(evaluator, yielded);
  if (!variable) {
    FAIL(evaluator, "`yield` is not inside a `scan`");
  }
  if (variable->value.kind != OBJECT_NONE) {
    FAIL(evaluator, "a round of `scan` yields once; yield several values as in `yield a, b`");
  }
  variable_set(evaluator, variable, value);
}

static Object row_of_round(void *data, const Object *leaves, int count) {
  (void)count;
  const Loop *loop = data;
  Builder *builder = loop->evaluator->builder;
  Shape shape = leaves[0].value->type.shape;
  Value *row = build_slice_axis(builder, leaves[0].value, 0, loop->round->dim,
                                dim_constant(builder->dims, 1));
  return object_tensor(build_reshape(builder, row, shape_part(shape, 1, shape.rank)));
}

static void run_scan_body(Loop *loop) {
  Evaluator *evaluator = loop->evaluator;
  Scope *outer = scope_open(evaluator, evaluator->scope);
  Variable *yield = scope_declare(evaluator, yielded, object_none(), VARIABLE_LOCAL);
  declare_pattern(evaluator, loop->syntax->first,
                  tree_map(evaluator->budget, &loop->sequences, 1, row_of_round, loop));
  outcome_inside(evaluator, execute_statements(evaluator, loop->syntax->third, false),
                 "`scan`, which is a run-time loop");
  loop->yield = yield->value;
  scope_close(evaluator, outer);
}

static void run_while_body(Loop *loop) {
  Evaluator *evaluator = loop->evaluator;
  outcome_inside(evaluator, execute_block(evaluator, loop->syntax->third, false),
                 "`while`, which is a run-time loop");
  loop->condition = evaluate_condition(evaluator, loop->syntax->first);
}

// Sets each carried variable to its first value, but with `values` in the leaves that are carried.
static void set_carried(Loop *loop, Value *const *values) {
  Evaluator *evaluator = loop->evaluator;
  FOR_EACH (carry, loop->carries) {
    Object *leaves =
        COPY_ARRAY(evaluator->context, Object, carry->initial.items, carry->initial.count);
    for (int i = 0; i < carry->initial.count; i++) {
      if (carry->leaves[i].is_carried) {
        leaves[i] = object_tensor(carried_take(&loop->growth, &carry->leaves[i].tensor, &values));
        leaves[i].value->name = carry->paths.items[i];
      }
    }
    variable_set(evaluator, carry->variable,
                 tree_rebuild(evaluator->budget, carry->variable->value, leaves));
  }
}

// Leaves the round's block open.
static ControlRegion *run_round(Loop *loop) {
  Evaluator *evaluator = loop->evaluator;
  Builder *builder = evaluator->builder;
  bool is_while = loop->syntax->kind == SYNTAX_WHILE;
  evaluator->context->location = loop->location;
  loop->round = symbol_below(SYMBOL_ROUND, "round", loop->count);
  builder_open(builder);
  ControlRegion *region = region_enter(evaluator, loop->round);
  if (is_while) {
    builder_parameter(builder, (Type){.element = SNUG_BOOL}, "running");
  }
  Values parameters = {0};
  FOR_EACH (carry, loop->carries) {
    for (int i = 0; i < carry->initial.count; i++) {
      if (carry->leaves[i].is_carried) {
        carried_declare(&loop->growth, &carry->leaves[i].tensor, &parameters);
      }
    }
  }
  set_carried(loop, parameters.items);
  (is_while ? run_while_body : run_scan_body)(loop);
  region_leave(evaluator);
  evaluator->context->location = loop->location;
  return region;
}

static bool is_library_loop(const Loop *loop) {
  return loop->location->source->is_library;
}

static Carry *carry_for(Loop *loop, Variable *variable) {
  Evaluator *evaluator = loop->evaluator;
  Carry *carry = map_get(&loop->carry_of, variable);
  if (!carry) {
    carry = budget_allocate(evaluator->budget, 1, sizeof(Carry));
    carry->variable = variable;
    carry->initial = tree_leaves(evaluator->budget, variable->value);
    carry->paths = tree_paths(evaluator->budget, variable->value, variable->name);
    carry->leaves = budget_allocate(evaluator->budget, carry->initial.count, sizeof(CarriedLeaf));
    for (int i = 0; is_library_loop(loop) && i < carry->paths.count; i++) {
      map_put(evaluator->context, &evaluator->library_names, carry->paths.items[i], carry);
    }
    PUSH(evaluator->context, loop->carries, carry);
    map_put(evaluator->context, &loop->carry_of, variable, carry);
  }
  return carry;
}

// A leaf that starts as a number takes the type of what the body gives it. Returns whether the leaf
// has to be carried in another way than it was.
static bool learn_leaf(Loop *loop, const ControlRegion *region, Carry *carry, int position) {
  Evaluator *evaluator = loop->evaluator;
  CarriedLeaf *leaf = &carry->leaves[position];
  Object before = carry->initial.items[position];
  Object after = carry->after.items[position];
  const char *path = carry->paths.items[position];
  if (!leaf->is_carried && object_same(evaluator->budget, before, after)) {
    return false;
  }
  if (!is_numeric(before) || !is_numeric(after)) {
    FAIL(evaluator,
         "a run-time loop can change only tensors and numbers, but `%s` goes from %s to %s", path,
         describe(evaluator, before), describe(evaluator, after));
  }
  CarriedLeaf old = *leaf;
  leaf->is_carried = true;
  if (before.kind == OBJECT_TENSOR) {
    leaf->tensor.type = before.value->type;
    bool grows =
        after.kind == OBJECT_TENSOR && growth_observe(&loop->growth, &leaf->tensor, after.value,
                                                      is_library_loop(loop) ? NULL : path);
    return grows || !old.is_carried;
  }
  if (!old.is_carried || old.is_guess) {
    Object typical = is_float_number(before) && is_number(after) ? before : after;
    leaf->tensor.type =
        leaving_region(evaluator, region, tensor_of(evaluator, typical), path)->type;
    leaf->is_guess = !old.is_carried && is_number(after);
  }
  return !old.is_carried || !type_equal(old.tensor.type, leaf->tensor.type);
}

static bool learn_from_round(Loop *loop, const ControlRegion *region) {
  bool has_learnt = false;
  FOR_EACH (change, region->changes) {
    Carry *carry = carry_for(loop, change->variable);
    carry->after = tree_leaves_like(loop->evaluator->budget, change->before, change->after,
                                    change->variable->name, "in a run-time loop");
    for (int i = 0; i < carry->initial.count; i++) {
      has_learnt |= learn_leaf(loop, region, carry, i);
    }
  }
  if (!has_learnt && loop->growth.is_unsettled) {
    growth_settle(&loop->growth, region);
    return true;
  }
  return has_learnt;
}

static Values round_results(Loop *loop, const ControlRegion *region) {
  Evaluator *evaluator = loop->evaluator;
  Values results = {0};
  if (loop->syntax->kind == SYNTAX_WHILE) {
    PUSH(evaluator->context, results, tensor_of(evaluator, loop->condition));
  }
  FOR_EACH (carry, loop->carries) {
    for (int i = 0; i < carry->initial.count; i++) {
      if (carry->leaves[i].is_carried) {
        carried_give(&loop->growth, &carry->leaves[i].tensor, carry->after.items[i],
                     carry->paths.items[i], &results);
      }
    }
  }
  Objects yields =
      loop->yield.kind == OBJECT_NONE ? (Objects){0} : tree_leaves(evaluator->budget, loop->yield);
  FOR_EACH (yield, yields) {
    Value *value = leaving_region(evaluator, region, tensor_of(evaluator, yield), yielded);
    PUSH(evaluator->context, results, insert_axes(evaluator, value, 0, 1));
  }
  return results;
}

static Values initial_values(Loop *loop, Object condition) {
  Evaluator *evaluator = loop->evaluator;
  Values values = {0};
  if (loop->syntax->kind == SYNTAX_WHILE) {
    PUSH(evaluator->context, values, tensor_of(evaluator, condition));
  }
  FOR_EACH (carry, loop->carries) {
    FOR_EACH (leaf, carry->initial) {
      const CarriedTensor *tensor = &carry->leaves[leaf_at].tensor;
      if (carry->leaves[leaf_at].is_carried) {
        Value *value = operand_of(evaluator, leaf, tensor->type.element);
        value = build_broadcast(evaluator->builder, value, tensor->type.shape);
        carried_start(&loop->growth, tensor, value, &values);
      }
    }
  }
  return values;
}

const Stack *stacks_of_rounds(Evaluator *evaluator, const Dim *rounds, int count) {
  Stack *stacks = budget_allocate(evaluator->budget, count, sizeof(Stack));
  for (int i = 0; i < count; i++) {
    stacks[i] = (Stack){0, dim_constant(evaluator->dims, 1), rounds};
  }
  return stacks;
}

// Closes the round's block and builds the loop or, in a dry run, placeholders for its results.
static Object finish_loop(Loop *loop, const ControlRegion *region, Object condition) {
  Evaluator *evaluator = loop->evaluator;
  Builder *builder = evaluator->builder;
  Values results = round_results(loop, region);
  Block *body = builder_close(builder, results.items, results.count);
  Values initial = initial_values(loop, condition);
  bool is_while = loop->syntax->kind == SYNTAX_WHILE;
  if (results.count == 0) {
    return loop->yield;
  }
  if (evaluator->is_dry_run) {
    FOR_EACH (result, results) {
      Type type = result->type;
      type.shape = result_at < initial.count ? type.shape : shape_with(type.shape, 0, loop->count);
      results.items[result_at] = build_filled(builder, type, (Scalar){0});
    }
  } else {
    const Stack *stacks = stacks_of_rounds(evaluator, loop->count, results.count - initial.count);
    LoopPlan plan = {loop->round, loop->count, .has_condition = is_while, .stacks = stacks};
    results.items = build_loop(builder, plan, initial.items, body)->results;
  }
  set_carried(loop, results.items + is_while);
  Objects stacked = {0};
  for (int i = initial.count; i < results.count; i++) {
    PUSH(evaluator->context, stacked, object_tensor(results.items[i]));
  }
  return stacked.count ? tree_rebuild(evaluator->budget, loop->yield, stacked.items) : loop->yield;
}

// Each evaluation of the body starts from the same count of random draws, so a dry run changes no
// draw.
static Object run_loop(Loop *loop, Object condition) {
  Evaluator *evaluator = loop->evaluator;
  bool is_in_dry_run = evaluator->is_dry_run;
  Draws draws = evaluator->draws;
  bool is_while = loop->syntax->kind == SYNTAX_WHILE;
  loop->growth = (Growth){evaluator, loop->count, .fewest_rounds = is_while ? 0 : loop->count->low};
  for (bool is_first = true;; is_first = false) {
    evaluator->is_dry_run = is_in_dry_run || is_first || loop->growth.is_unsettled;
    evaluator->draws = draws;
    const ControlRegion *region = run_round(loop);
    evaluator->is_dry_run = is_in_dry_run;
    bool has_learnt = learn_from_round(loop, region);
    if (has_learnt ? is_in_dry_run && loop->growth.lengths.count == 0
                   : is_in_dry_run || !is_first) {
      return finish_loop(loop, region, condition);
    }
    builder_close(evaluator->builder, NULL, 0);
  }
}

static Loop *loop_new(Evaluator *evaluator, const Syntax *syntax) {
  Loop *loop = budget_allocate(evaluator->budget, 1, sizeof(Loop));
  loop->evaluator = evaluator;
  loop->syntax = syntax;
  loop->location = evaluator_locate(evaluator, syntax);
  return loop;
}

// Makes a tensor of each list of numbers, and finds the number of rounds.
static Object gather_sequences(Loop *loop, Object tree) {
  Evaluator *evaluator = loop->evaluator;
  if (is_collection(tree) && count_of(tree) > 0 &&
      (tree.kind == OBJECT_RECORD || tree_has_tensor(evaluator->budget, tree))) {
    Object *items = budget_allocate(evaluator->budget, count_of(tree), sizeof(Object));
    for (int i = 0; i < count_of(tree); i++) {
      items[i] = gather_sequences(loop, item_at(tree, i));
    }
    return collection_like(tree, items);
  }
  Value *sequence =
      tree.kind == OBJECT_TENSOR || tree.kind == OBJECT_LIST ? tensor_of(evaluator, tree) : NULL;
  if (!sequence || sequence->type.shape.rank == 0) {
    FAIL(evaluator, "`scan` runs over the first axis of tensors, which %s does not have",
         describe(evaluator, tree));
  }
  const Dim *length = sequence->type.shape.dims[0];
  if (loop->count && dims_differ(loop->count, length)) {
    FAIL(evaluator, "`scan` needs first axes of one length, but is given %s after %s rows",
         type_text(evaluator->context, sequence->type), dim_text(loop->count));
  }
  loop->count = loop->count ? dim_preferred(loop->count, length) : length;
  return object_tensor(sequence);
}

static Object with_round_count(void *data, const Object *leaves, int count) {
  (void)count;
  const Loop *loop = data;
  Value *sequence = leaves[0].value;
  return object_tensor(
      require_shape(loop->evaluator, sequence, shape_with(sequence->type.shape, 0, loop->count)));
}

Object evaluate_scan(Evaluator *evaluator, const Syntax *syntax) {
  Object subject = evaluate(evaluator, syntax->second);
  Loop *loop = loop_new(evaluator, syntax);
  bool is_several = syntax->first->kind == SYNTAX_LIST && syntax->second->kind == SYNTAX_LIST &&
                    syntax->second->items.count == syntax->first->items.count;
  if (is_several) {
    for (int i = 0; i < count_of(subject); i++) {
      subject = collection_with(subject, i, gather_sequences(loop, item_at(subject, i)));
    }
  }
  subject = gather_sequences(loop, subject);
  loop->sequences = tree_map(evaluator->budget, &subject, 1, with_round_count, loop);
  return run_loop(loop, object_none());
}

void execute_while(Evaluator *evaluator, const Syntax *syntax) {
  Object limit = evaluate(evaluator, syntax->second);
  evaluator_locate(evaluator, syntax->second);
  const Dim *count = unwrap_dim(evaluator, limit, "the limit of `while`");
  if (count->high < 0) {
    FAIL(evaluator, "the limit of `while` cannot be negative, but is %s", dim_text(count));
  }
  Object condition = evaluate_condition(evaluator, syntax->first);
  Loop *loop = loop_new(evaluator, syntax);
  loop->count = dim_max(count, dim_constant(evaluator->dims, 0));
  run_loop(loop, condition);
}
