// The gradient of a loop: the same rounds in the other direction.
//
// The forward loop saves, as stacked results, the values that the backward pass needs and cannot
// cheaply recompute. The backward loop carries the gradients of the carried values, and accumulates
// those of the outer values that the body uses.
//
// Two kinds of gradient need no accumulator. If each round reads its own row of a tensor, the rows'
// gradients are stacked. The gradient of a loop-invariant operand of a product is one large product
// after the loop.
#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

// The values of all rounds, stacked on a new first axis: saved by the forward loop, or yielded by
// the backward one.
typedef struct StackedValue {
  Value *kept;
  int yield;
  Type type; // Of one round.
} StackedValue;

// A term of an outer value's gradient that is added after the loop.
typedef struct DeferredTerm {
  Value *value;
  const StackedValue *gradients;
  const Node *product; // With `others`, its other operand. Null if the gradients are the rows.
  int operand;
  const StackedValue *others;
} DeferredTerm;

struct Round {
  Node *loop;
  const Symbol *symbol;
  Map varying;   // Values of the body, and the symbols that it binds.
  Map recalled;  // From a value of the backward body to its StackedValue.
  Values yields; // Of the backward body.
  Vector(DeferredTerm) deferred;
};

bool round_owns(const Round *round, const Value *value) {
  return map_get(&round->varying, value) != NULL;
}

// A value of an inner loop's body may be seen here too, if no round of that loop changes it.
static bool is_outer(const Round *round, const Value *value) {
  const Block *body = round->loop->blocks[0];
  return value->block == body ? !round_owns(round, value) : !block_encloses(body, value->block);
}

static bool symbol_varies(const void *round, const Symbol *symbol) {
  return map_get(&((const Round *)round)->varying, symbol) != NULL;
}

static bool can_stack(const Round *round, const Value *value) {
  bool can = value->type.shape.rank < MAX_RANK;
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    FOR_EACH (symbol, value->type.shape.dims[axis]->symbols) {
      can &= !symbol_varies(round, symbol);
    }
  }
  return can;
}

// A check stays in the loop, which may have no rounds.
static bool node_varies(const Round *round, const Node *node) {
  bool varies = node->op->class == CLASS_CHECK_INDEX || node->op->class >= CLASS_BIND;
  for (int i = 0; i < node->input_count; i++) {
    varies |= round_owns(round, node->inputs[i]);
  }
  return varies || node_find_symbol(node, symbol_varies, round);
}

// Sorts the body's nodes into those that may differ from round to round and the rest.
static void divide_body(Context *context, Round *round, Nodes *varying, Nodes *invariant) {
  const Block *body = round->loop->blocks[0];
  map_put(context, &round->varying, round->symbol, round->symbol);
  FOR_EACH (parameter, body->parameters) {
    map_put(context, &round->varying, parameter, parameter);
  }
  FOR_EACH (node, body->nodes) {
    if (!node_varies(round, node)) {
      PUSH(context, *invariant, node);
      continue;
    }
    PUSH(context, *varying, node);
    for (int i = 0; i < node->result_count; i++) {
      map_put(context, &round->varying, node->results[i], node);
    }
    if (node->op == &op_bind) {
      map_put(context, &round->varying, node->attributes->symbol, node);
    }
  }
}

// Whether to save the value rather than recompute it. An elementwise function of one varying tensor
// is cheap to recompute, and saving that tensor serves every such function of it.
static bool is_worth_saving(const Round *round, const Value *value) {
  const Node *node = value->node;
  if (!node) {
    return true;
  }
  OpClass class = node->op->class;
  int tensors = 0;
  for (int i = 0; class == CLASS_ELEMENTWISE && i < node->operand_count; i++) {
    const Value *operand = node->inputs[i];
    bool is_repeat = i > 0 && operand == node->inputs[i - 1];
    tensors += round_owns(round, operand) && operand->type.shape.rank > 0 && !is_repeat;
  }
  bool is_cheap = class == CLASS_VIEW || class == CLASS_REQUIRE || class == CLASS_BIND ||
                  class == CLASS_IOTA || (class == CLASS_ELEMENTWISE && tensors < 2);
  return !is_cheap && can_stack(round, value);
}

static Value *with_first_axis(Builder *builder, Value *value) {
  Shape shape = value->type.shape;
  return build_reshape(builder, value, shape_with_rank(builder->dims, shape, shape.rank + 1));
}

static Stack stack_of_rounds(const Round *round) {
  const Dim *count = round->loop->attributes->dim;
  return (Stack){0, dim_constant(count->table, 1), count};
}

Value *round_saved_value(Backward *backward, Value *value) {
  Builder *builder = backward->builder;
  Round *round = backward->round;
  if (!is_worth_saving(round, value)) {
    return NULL;
  }
  if (!can_stack(round, value)) {
    fail_at(builder->context, round->loop->location,
            "`grad` cannot keep a tensor of %d axes for each round of a loop", MAX_RANK);
  }
  builder->block = round->loop->blocks[0];
  Value *part = with_first_axis(builder, value);
  builder->block = backward->block;
  Value *all = builder_stack_more(builder, round->loop, part, stack_of_rounds(round));
  all->name = value->name;
  // Enclosing loops must treat the new result as varying if they treat the loop's other results so.
  for (Backward *level = backward->outer; level->round; level = level->outer) {
    if (round_owns(level->round, round->loop->results[0])) {
      map_put(builder->context, &level->round->varying, all, round->loop);
    }
  }
  StackedValue *rounds = NEW(builder->context, StackedValue);
  *rounds = (StackedValue){.kept = backward_primal(backward->outer, all), .type = value->type};
  Value *row = build_slice_axis(builder, rounds->kept, 0, round->symbol->dim,
                                dim_constant(builder->dims, 1));
  row = build_reshape(builder, row, value->type.shape);
  map_put(builder->context, &round->recalled, row, rounds);
  return row;
}

// Whether the value has the numbers of its node's first operand, in the same order.
static bool restates_operand(const Value *value) {
  const Node *node = value->node;
  return node &&
         (node->op == &op_reshape || (node->op == &op_cast && value->type.element == SNUG_F32 &&
                                      snug_element_is_half(node->inputs[0]->type.element)));
}

// Stacks a value of the backward body over all rounds. A value that has the same elements as
// another, as a reshape has, shares that one's stack.
static const StackedValue *all_rounds(Backward *backward, Value *value) {
  Context *context = backward->builder->context;
  Round *round = backward->round;
  Value *root = value;
  while (!map_get(&round->recalled, root) && restates_operand(root) &&
         can_stack(round, root->node->inputs[0])) {
    root = root->node->inputs[0];
  }
  StackedValue *known = map_get(&round->recalled, root);
  if (!known) {
    known = NEW(context, StackedValue);
    known->yield = round->yields.count;
    PUSH(context, round->yields, with_first_axis(backward->builder, root));
    map_put(context, &round->recalled, root, known);
  }
  StackedValue *rounds = COPY_ARRAY(context, StackedValue, known, 1);
  rounds->type = value->type;
  return rounds;
}

// A product whose factors dwarf its result is large enough as it is, and stacking them would take
// far more memory than an accumulator.
static bool dwarfs(Builder *builder, const Value *factor, const Value *operand) {
  enum { MOST_TIMES_LARGER = 8 };
  return type_bytes(builder->dims, factor->type) / MOST_TIMES_LARGER >
         type_bytes(builder->dims, operand->type);
}

bool round_defer_product(Backward *backward, const Node *node, int operand, Value *gradient) {
  Round *round = backward->round;
  Value *other = node->inputs[!operand];
  if (!round || !is_outer(round, node->inputs[operand]) || !can_stack(round, other) ||
      !can_stack(round, gradient) || dwarfs(backward->builder, other, node->inputs[operand]) ||
      dwarfs(backward->builder, gradient, node->inputs[operand])) {
    return false;
  }
  DeferredTerm product = {node->inputs[operand], all_rounds(backward, gradient), node, operand,
                          all_rounds(backward, backward_primal(backward, other))};
  PUSH(backward->builder->context, round->deferred, product);
  return true;
}

static bool is_row_of_round(const Round *round, const Value *value, SliceGradient patch) {
  Shape shape = value->type.shape;
  Shape part = patch.gradient->type.shape;
  bool is_row = shape.rank > 0 && shape.dims[0] == round->loop->attributes->dim &&
                patch.starts[0] == round->symbol->dim && dim_is(part.dims[0], 1);
  for (int axis = 1; is_row && axis < shape.rank; axis++) {
    is_row = part.dims[axis] == shape.dims[axis] && dim_is(patch.starts[axis], 0) &&
             patch.steps[axis] == 1;
  }
  return is_row && can_stack(round, patch.gradient);
}

// Defers the rows among the terms of an outer value. Returns whether other terms are left.
static bool defer_rows(Backward *backward, Value *value) {
  GradientSum *sum = map_get(&backward->sums, value);
  int left = 0;
  FOR_EACH (patch, sum->patches) {
    if (is_row_of_round(backward->round, value, patch)) {
      DeferredTerm rows = {.value = value, .gradients = all_rounds(backward, patch.gradient)};
      PUSH(backward->builder->context, backward->round->deferred, rows);
    } else {
      sum->patches.items[left++] = patch;
    }
  }
  sum->patches.count = left;
  return sum->whole || left > 0 || sum->picks.count > 0;
}

static Value *rounds_value(Builder *builder, const Node *reverse, const StackedValue *rounds) {
  Value *all =
      rounds->kept ? rounds->kept : reverse->results[reverse->operand_count + rounds->yield];
  Shape count = {1, &reverse->attributes->dim};
  all = build_reshape(builder, all, shape_join(builder->dims, count, rounds->type.shape));
  return build_cast(builder, all, rounds->type.element);
}

// The rounds become more rows of the product, or more columns.
static void add_deferred(Backward *backward, const Node *reverse, DeferredTerm term) {
  Builder *builder = backward->builder;
  Value *gradients = rounds_value(builder, reverse, term.gradients);
  if (!term.product) {
    backward_add(backward, term.value, build_reshape(builder, gradients, term.value->type.shape));
    return;
  }
  int batch = term.product->attributes->batch_rank;
  int depth = term.product->attributes->depth_rank;
  int row_end = operand_shape(term.product, 0).rank - depth;
  builder->context->location = term.product->location;
  Value *others = rounds_value(builder, reverse, term.others);
  others = build_move_axis(builder, others, 0, term.operand == 1 ? batch : batch + depth);
  gradients = build_move_axis(builder, gradients, 0, term.operand == 1 ? batch : row_end);
  backward_add(backward, term.value,
               contract_gradient(builder, term.operand, others, gradients, batch, depth));
}

// What the backward loop carries: for each, the outer value whose gradient it ends as.
typedef struct CarriedGradients {
  Values values;
  Values initial;
  Values results;
} CarriedGradients;

// Gives the body's results their gradients. `after` has those of the loop's results.
static void start_round(Backward *inner, Value *const *after, int count,
                        CarriedGradients *carried) {
  Builder *builder = inner->builder;
  const Node *loop = inner->round->loop;
  for (int i = 0; i < count; i++) {
    Value *result = loop->blocks[0]->results.items[i];
    if (after[i] && i < loop->operand_count) {
      PUSH(builder->context, carried->values, loop->inputs[i]);
      PUSH(builder->context, carried->initial, after[i]);
      backward_add(inner, result, builder_parameter(builder, result->type, NULL));
    } else if (after[i]) {
      Stack stack = loop->attributes->stacks[i - loop->operand_count];
      backward_add(inner, result,
                   build_slice_axis(builder, after[i], stack.axis,
                                    dim_multiply(inner->round->symbol->dim, stack.step),
                                    result->type.shape.dims[stack.axis]));
    }
  }
}

static void end_round(Backward *inner, Value *const *after, CarriedGradients *carried) {
  Builder *builder = inner->builder;
  const Round *round = inner->round;
  FOR_EACH (parameter, round->loop->blocks[0]->parameters) {
    if (after[parameter_at]) {
      PUSH(builder->context, carried->results, backward_gradient_or_zeros(inner, parameter));
    }
  }
  FOR_EACH (value, inner->summed) {
    if (is_outer(round, value) && defer_rows(inner, value)) {
      Type type = value->type;
      type.element = snug_element_is_half(type.element) ? SNUG_F32 : type.element;
      backward_add(inner, value, builder_parameter(builder, type, NULL));
      PUSH(builder->context, carried->values, value);
      PUSH(builder->context, carried->results, backward_total(inner, value));
    }
  }
}

static const Node *build_reverse(Backward *backward, Round *round, Nodes varying,
                                 CarriedGradients *carried) {
  Builder *builder = backward->builder;
  Context *context = builder->context;
  const Node *loop = round->loop;
  int count = loop->result_count;
  Value **after = NEW_ARRAY(context, Value *, count);
  for (int i = 0; i < count; i++) {
    bool is_carried =
        i < loop->operand_count && backward_wants(backward, loop->blocks[0]->parameters.items[i]);
    if (is_carried || i >= loop->operand_count) {
      after[i] =
          (is_carried ? backward_gradient_or_zeros : backward_gradient)(backward, loop->results[i]);
    }
  }
  builder_open(builder);
  Backward inner = {builder, builder->block, backward, round, backward->active, {0}, {0}, {0}};
  FOR_EACH (node, varying) {
    if (node->op == &op_bind) {
      backward_primal(&inner, node->results[0]);
    }
  }
  start_round(&inner, after, count, carried);
  backward_sweep(&inner, varying);
  end_round(&inner, after, carried);
  Stack *stacks = NEW_ARRAY(context, Stack, round->yields.count);
  FOR_EACH (yield, round->yields) {
    PUSH(context, carried->results, yield);
    stacks[yield_at] = stack_of_rounds(round);
  }
  Block *body = builder_close(builder, carried->results.items, carried->results.count);
  while (carried->initial.count < carried->values.count) {
    PUSH(context, carried->initial,
         filled_like(builder, carried->results.items[carried->initial.count], 0));
  }
  LoopPlan plan = {round->symbol, loop->attributes->dim, !loop->attributes->reverse,
                   .stacks = stacks};
  return build_loop(builder, plan, carried->initial.items, body);
}

void gradient_loop(Backward *backward, const Node *node) {
  Context *context = backward->builder->context;
  if (node->attributes->has_condition) {
    fail_at(context, node->location,
            "`grad` cannot go back through `while`, which keeps nothing of its rounds; use `scan` "
            "with an `if` inside, or `stop_gradient`");
  }
  Round round = {.loop = node->results[0]->node, .symbol = node->attributes->symbol};
  Nodes varying = {0};
  Nodes invariant = {0};
  CarriedGradients carried = {0};
  divide_body(context, &round, &varying, &invariant);
  const Node *reverse = build_reverse(backward, &round, varying, &carried);
  FOR_EACH (value, carried.values) {
    backward_add(backward, value, reverse->results[value_at]);
  }
  FOR_EACH (term, round.deferred) {
    add_deferred(backward, reverse, term);
  }
  backward_sweep(backward, invariant);
}
