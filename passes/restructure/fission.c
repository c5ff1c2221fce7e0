// Loop fission: the loop stacks the small values of which its large ones are made, and those are
// made after it.
//
// A large stack or sum has no dependence from round to round, so plain nodes compute it for all
// rounds at once. Any other large carried value gets a second loop.
#include "ir/copy.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

typedef struct Fission {
  Rewriter *rewriter;
  Builder *builder;
  const Node *loop;
  Node *first;    // The loop's copy. What it need not compute any more is dead code.
  Map all_rounds; // From a value of the old body to those of all rounds, on a new first axis.
} Fission;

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

static void stack_leaves(Fission *fission, Values leaves) {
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

// All rounds at once.

// With the rounds as its first axis if the body defines it, and otherwise as it is.
static Value *batched(const Fission *fission, const Value *old) {
  Value *value = map_get(&fission->all_rounds, old);
  return value ? value : rewrite_get(fission->rewriter, old);
}

static Value *for_all_rounds(const Fission *fission, const Value *old) {
  return build_for_all_rounds(fission->builder, fission->loop, old, batched(fission, old));
}

static void batch_nodes(Fission *fission, Nodes nodes) {
  Context *context = fission->builder->context;
  FOR_EACH (node, nodes) {
    Value **operands = NEW_ARRAY(context, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = batched(fission, node->inputs[i]);
    }
    Values results = build_batched(fission->builder, fission->loop, node, operands);
    FOR_EACH (result, results) {
      map_put(context, &fission->all_rounds, node->results[result_at], result);
    }
  }
}

// Each link is made once, on the terms of all rounds: their sum, or all their picks.
static Value *batched_sum(const Fission *fission, int index, Nodes links) {
  Builder *builder = fission->builder;
  const Value *old_sum = fission->loop->blocks[0]->parameters.items[index];
  Value *sum = rewrite_get(fission->rewriter, fission->loop->inputs[index]);
  FOR_EACH (link, links) {
    Value **operands = NEW_ARRAY(builder->context, Value *, link->operand_count);
    for (int i = 0; i < link->operand_count; i++) {
      if (link->inputs[i] == old_sum) {
        operands[i] = sum;
        continue;
      }
      Value *terms = for_all_rounds(fission, link->inputs[i]);
      operands[i] = link->op == &op_scatter
                        ? build_move_axis(builder, terms, 0, link->attributes->batch_rank)
                        : build_reduce(builder, terms, 1, COMBINE_SUM);
    }
    sum = builder_add_like(builder, link, operands, NULL)->results[0];
    old_sum = link->results[0];
  }
  return sum;
}

static Value *batched_stack(const Fission *fission, int index) {
  const Node *loop = fission->loop;
  Value *parts = for_all_rounds(fission, loop->blocks[0]->results.items[index]);
  int axis = loop->attributes->stacks[index - loop->operand_count].axis;
  return build_reshape(fission->builder, build_move_axis(fission->builder, parts, 0, axis),
                       loop->results[index]->type.shape);
}

// What each round adds to a sum.
static Values terms_of(Context *context, const Value *sum, Nodes links) {
  Values terms = {0};
  FOR_EACH (link, links) {
    for (int i = 0; i < link->operand_count; i++) {
      if (link->inputs[i] != sum) {
        PUSH(context, terms, link->inputs[i]);
      }
    }
    sum = link->results[0];
  }
  return terms;
}

static void vectorize_result(Fission *fission, int index) {
  Restructurer *restructurer = fission->rewriter->data;
  const Node *loop = fission->loop;
  const Block *body = loop->blocks[0];
  const Value *result = loop->results[index];
  bool is_carried = index < loop->operand_count;
  Nodes links = is_carried ? loop_sum_links(restructurer, loop, index) : (Nodes){0};
  Values roots = is_carried ? terms_of(restructurer->context, body->parameters.items[index], links)
                            : (Values){&body->results.items[index], 1, 1};
  ProducerQuery query = {result, body, roots, .can_move = node_can_batch};
  Producers producers;
  if (roots.count == 0 || !producers_find(restructurer, query, &producers)) {
    return;
  }
  Trade trade = {loop, result, .how = "after its loop"};
  producers_charge(restructurer, body, producers, &trade);
  if (restructure_accepts(restructurer, trade, 1)) {
    stack_leaves(fission, producers.leaves);
    batch_nodes(fission, producers.nodes);
    rewrite_set(fission->rewriter, result,
                is_carried ? batched_sum(fission, index, links) : batched_stack(fission, index));
  }
}

bool vectorize_results(Rewriter *rewriter, const Node *loop) {
  Fission fission = {rewriter, rewriter->builder, .loop = loop};
  bool can = loop_has_like_rounds(rewriter->builder->module, loop);
  for (int i = 0; can && i < loop->result_count; i++) {
    if (restructure_is_large(rewriter->data, loop->results[i])) {
      vectorize_result(&fission, i);
    }
  }
  return fission.first != NULL;
}

// Before the loop.

// The old value in a new loop's body, from those of all rounds.
static Value *row_of_round(const Fission *fission, const Value *old) {
  Builder *builder = fission->builder;
  const Dim *round = fission->loop->attributes->symbol->dim;
  Value *row =
      build_slice_axis(builder, batched(fission, old), 0, round, dim_constant(builder->dims, 1));
  return build_reshape(builder, row, old->type.shape);
}

// The work of a body that depends on no carried value.
typedef struct IndependentWork {
  Nodes nodes;
  Values digests; // The small values that it makes of the large rows.
} IndependentWork;

// Returns false if the rest of the body needs a large row too.
static bool find_independent_work(const Restructurer *restructurer, const Node *loop,
                                  int64_t small_bytes, IndependentWork *work) {
  Context *context = restructurer->context;
  const Block *body = loop->blocks[0];
  Map independent = {0};
  Map rows = {0}; // With the large values that are made of them.
  FOR_EACH (node, body->nodes) {
    bool is_independent = node_can_batch(loop, node);
    bool reads_rows = node_large_rows(restructurer, loop, node) != NULL;
    for (int i = 0; i < node->input_count; i++) {
      is_independent &= node->inputs[i]->block != body || map_get(&independent, node->inputs[i]);
      reads_rows |= map_get(&rows, node->inputs[i]) != NULL;
    }
    if (reads_rows && !is_independent) {
      return false;
    }
    for (int i = 0; is_independent && i < node->result_count; i++) {
      Value *result = node->results[i];
      map_put(context, &independent, result, node);
      if (reads_rows && value_bytes(result) > small_bytes) {
        map_put(context, &rows, result, node);
      } else if (reads_rows) {
        PUSH(context, work->digests, result);
      }
    }
    if (is_independent) {
      PUSH(context, work->nodes, node);
    }
  }
  return work->digests.count > 0;
}

static void copy_loop_with_rows(Fission *fission, Values digests) {
  Rewriter *rewriter = fission->rewriter;
  Builder *builder = fission->builder;
  const Node *loop = fission->loop;
  const Block *old = loop->blocks[0];
  builder_open(builder);
  FOR_EACH (parameter, old->parameters) {
    rewrite_set(rewriter, parameter, builder_parameter(builder, parameter->type, NULL));
  }
  int next = 0;
  FOR_EACH (node, old->nodes) {
    rewrite_copy(rewriter, node);
    for (; next < digests.count && digests.items[next]->node == node; next++) {
      rewrite_set(rewriter, digests.items[next], row_of_round(fission, digests.items[next]));
    }
  }
  Values results = {0};
  FOR_EACH (result, old->results) {
    PUSH(builder->context, results, rewrite_get(rewriter, result));
  }
  Block *body = builder_close(builder, results.items, results.count);
  const Node *copy = builder_add_like(builder, loop, rewrite_operands(rewriter, loop), &body);
  for (int i = 0; i < loop->result_count; i++) {
    rewrite_set(rewriter, loop->results[i], copy->results[i]);
  }
}

// Streaming could give each round its row, but products of many rows at once are far quicker.
bool vectorize_reads(Rewriter *rewriter, const Node *loop) {
  Restructurer *restructurer = rewriter->data;
  const Value *large = loop_large_rows(restructurer, loop);
  IndependentWork work = {0};
  if (!large || !loop_has_like_rounds(rewriter->builder->module, loop) ||
      !find_independent_work(restructurer, loop, restructure_small_bytes(restructurer, loop, large),
                             &work)) {
    return false;
  }
  Trade trade = {loop, large, .how = "read before its loop"};
  FOR_EACH (digest, work.digests) {
    trade.kept_bytes += node_repeats(loop) * (double)value_bytes(digest);
  }
  if (!restructure_accepts(restructurer, trade, 1)) {
    return false;
  }
  Fission fission = {rewriter, rewriter->builder, .loop = loop};
  batch_nodes(&fission, work.nodes);
  copy_loop_with_rows(&fission, work.digests);
  return true;
}

// A second loop.

static bool is_in_second(const Node *loop, const Map *downstream, int result) {
  const Block *body = loop->blocks[0];
  return map_get(downstream,
                 (result < loop->operand_count ? body->parameters : body->results).items[result]);
}

static bool can_repeat(const Node *loop, const Node *node) {
  (void)loop;
  return !node_exchanges(node) && node->op != &op_bind;
}

static Value *value_outside(void *rewriter, Value *value) {
  return rewrite_get(rewriter, value);
}

static void build_second_loop(Fission *fission, const Map *downstream, Producers producers) {
  Builder *builder = fission->builder;
  Context *context = builder->context;
  const Node *loop = fission->loop;
  const Block *body = loop->blocks[0];
  NodeCopier copier = {builder, .data = fission->rewriter, .outer = value_outside};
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
    map_put(context, &copier.copies, leaf, row_of_round(fission, leaf));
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
  stack_leaves(&fission, producers.leaves);
  build_second_loop(&fission, &downstream, producers);
  return true;
}
