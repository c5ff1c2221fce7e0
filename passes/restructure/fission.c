// Loop fission: a first loop stacks the small values of which the large ones are made, and those
// are made after it. vectorize.c makes them with plain nodes. Where a large value depends on the
// round before, this file gives it a second loop.
#include "ir/copy.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

// The first loop.

static Stack stack_of_rounds(const Node *loop) {
  const Dim *count = loop->attributes->dim;
  return (Stack){0, dim_constant(count->table, 1), count};
}

// The stack in which the first loop has a value of its body, under any shape. It is added if need
// be.
static Value *stack_of(const Fission *fission, Value *value) {
  Builder *builder = fission->builder;
  Node *loop = fission->first;
  Block *body = loop->blocks[0];
  for (int i = loop->operand_count; i < loop->result_count; i++) {
    if (value_under(body->results.items[i], &op_reshape) == value &&
        loop->attributes->stacks[i - loop->operand_count].axis == 0) {
      return loop->results[i];
    }
  }
  Shape shape = shape_with_rank(builder->dims, value->type.shape, value->type.shape.rank + 1);
  builder->block = body;
  Value *part = build_reshape(builder, value, shape);
  builder->block = body->parent;
  Value *stack = builder_stack_more(builder, loop, part, stack_of_rounds(loop));
  stack->name = value->name;
  return stack;
}

void fission_stack_leaves(Fission *fission, Values leaves) {
  Builder *builder = fission->builder;
  if (!fission->first) {
    rewrite_copy(fission->rewriter, fission->loop);
    fission->first = LAST(builder->block->nodes);
  }
  FOR_EACH (leaf, leaves) {
    Shape shape =
        shape_join(builder->dims, (Shape){1, &fission->loop->attributes->dim}, leaf->type.shape);
    Value *stack = stack_of(fission, rewrite_get(fission->rewriter, leaf));
    map_put(builder->context, &fission->all_rounds, leaf, build_reshape(builder, stack, shape));
  }
}

Value *fission_value(const Fission *fission, const Value *old) {
  Value *value = map_get(&fission->all_rounds, old);
  return value ? value : rewrite_get(fission->rewriter, old);
}

Value *fission_row(const Fission *fission, const Value *old) {
  Builder *builder = fission->builder;
  const Dim *round = fission->loop->attributes->symbol->dim;
  Value *row = build_slice_axis(builder, fission_value(fission, old), 0, round,
                                dim_constant(builder->dims, 1));
  return build_reshape(builder, row, old->type.shape);
}

// The second loop.

static bool is_in_second(const Node *loop, const Map *downstream, int result) {
  const Block *body = loop->blocks[0];
  return map_get(downstream,
                 (result < loop->operand_count ? body->parameters : body->results).items[result]);
}

static bool can_repeat(const Node *loop, const Node *node) {
  (void)loop;
  return !node_exchanges(node) && node->op != &op_bind;
}

static Value *outer_value(void *rewriter, Value *value) {
  return rewrite_get(rewriter, value);
}

static void build_second_loop(Fission *fission, const Map *downstream, Producers producers) {
  Builder *builder = fission->builder;
  Context *context = builder->context;
  const Node *loop = fission->loop;
  const Block *body = loop->blocks[0];
  NodeCopier copier = {builder, .data = fission->rewriter, .outer = outer_value};
  Values initial = {0};
  builder_open(builder);
  FOR_EACH (parameter, body->parameters) {
    if (map_get(downstream, parameter)) {
      PUSH(context, initial, rewrite_get(fission->rewriter, loop->inputs[parameter_at]));
      map_put(context, &copier.copies, parameter,
              builder_parameter(builder, parameter->type, parameter->name));
    }
  }
  FOR_EACH (leaf, producers.leaves) {
    map_put(context, &copier.copies, leaf, fission_row(fission, leaf));
  }
  copier_copy(&copier, producers.nodes);
  Values results = {0};
  Vector(Stack) stacks = {0};
  FOR_EACH (result, body->results) {
    if (is_in_second(loop, downstream, result_at)) {
      PUSH(context, results, copier_get(&copier, result));
      if (result_at >= loop->operand_count) {
        PUSH(context, stacks, loop->attributes->stacks[result_at - loop->operand_count]);
      }
    }
  }
  const Attributes *with = loop->attributes;
  LoopPlan plan = {with->symbol, with->dim, with->reverse, .stacks = stacks.items};
  Value **copies =
      build_loop(builder, plan, initial.items, builder_close(builder, results.items, results.count))
          ->results;
  for (int i = 0; i < loop->result_count; i++) {
    if (is_in_second(loop, downstream, i)) {
      rewrite_set(fission->rewriter, loop->results[i], *copies++);
    }
  }
}

static bool has_parallel_axis(Module *module, const Value *result) {
  const AxisRule *rule = node_axis_rule(module, result->node);
  bool has_any = false;
  for (int axis = 0; axis < result->type.shape.rank; axis++) {
    has_any |= rule->results[result->index][axis] != NO_FACTOR;
  }
  return has_any;
}

// Small views are stacked as they are. A vector that is read along both axes of a matrix, as in
// `outer(h, h)`, then becomes two captures, of which one can be tiled without the other.
bool split_loop(Rewriter *rewriter, const Node *loop) {
  Restructurer *restructurer = rewriter->data;
  Context *context = restructurer->context;
  const Block *body = loop->blocks[0];
  const Value *large = loop_largest_carried(restructurer, loop);
  if (!large || !loop_has_like_rounds(rewriter->builder->module, loop) ||
      has_parallel_axis(rewriter->builder->module, large)) {
    return false;
  }
  Map downstream = loop_values_downstream(restructurer, loop, large);
  ProducerQuery query = {large, body, .can_move = can_repeat, .moving = &downstream,
                         .stops_at_views = true};
  FOR_EACH (result, body->results) {
    if (is_in_second(loop, &downstream, result_at)) {
      PUSH(context, query.roots, result);
    }
  }
  Producers producers;
  if (!producers_find(restructurer, query, &producers) || producers.leaves.count == 0) {
    return false;
  }
  Trade trade = {loop, large, .how = "in a loop of its own"};
  producers_charge(restructurer, body, producers, &trade);
  if (!restructure_accepts(restructurer, trade, 1)) {
    return false;
  }
  Fission fission = {rewriter, rewriter->builder, .loop = loop};
  fission_stack_leaves(&fission, producers.leaves);
  build_second_loop(&fission, &downstream, producers);
  return true;
}
