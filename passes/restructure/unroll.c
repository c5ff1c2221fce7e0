// Unrolls a short loop that carries a large value. Each round's value is then made of the one
// before it by plain nodes, so `stream` can compute any box of it from the small values.
// A `while` first becomes a loop of a known count.
#include "ir/copy.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

// Each round may compute all earlier ones again, so time and code grow as the square of these.
enum { MOST_ROUNDS = 32, MOST_NODES = 2048 };

typedef struct Round {
  const Symbol *symbol;
  const Dim *number;
  Rewriter *rewriter;
} Round;

static Value *outer_value(void *data, Value *value) {
  return rewrite_get(((const Round *)data)->rewriter, value);
}

static const Node *add_in_round(NodeCopier *copier, const Node *node, Value **inputs) {
  const Round *round = copier->data;
  Node model = *node;
  model.attributes =
      node_attributes_at(copier->builder->context, node, round->symbol, round->number);
  return copier_add_like(copier, &model, inputs);
}

// Gives the body's results. `carried` has its parameters.
static Value **add_round(Rewriter *rewriter, const Node *loop, int64_t number, Value **carried) {
  Builder *builder = rewriter->builder;
  const Block *body = loop->blocks[0];
  Round round = {loop->attributes->symbol, dim_constant(builder->dims, number), rewriter};
  NodeCopier copier = {builder, .data = &round, .outer = outer_value, .add = add_in_round};
  FOR_EACH (parameter, body->parameters) {
    map_put(builder->context, &copier.copies, parameter, carried[parameter_at]);
  }
  copier_copy(&copier, body->nodes);
  Value **results = NEW_ARRAY(builder->context, Value *, body->results.count);
  FOR_EACH (result, body->results) {
    results[result_at] = copier_get(&copier, result);
  }
  return results;
}

typedef struct BodyCount {
  int64_t nodes;
  bool binds; // The copies of a size that the body binds would be taken for equal.
} BodyCount;

static void count_node(void *data, Node *node) {
  BodyCount *count = data;
  count->nodes++;
  count->binds |= node->op == &op_bind;
}

static bool is_short(const Node *loop) {
  const Dim *rounds = loop->attributes->dim;
  BodyCount count = {0};
  block_walk(loop->blocks[0], count_node, &count);
  return dim_is_constant(rounds) && rounds->constant > 0 && rounds->constant <= MOST_ROUNDS &&
         rounds->constant * count.nodes <= MOST_NODES && !count.binds;
}

bool unroll_loop(Rewriter *rewriter, const Node *loop) {
  Builder *builder = rewriter->builder;
  const Value *large = loop_largest_carried(rewriter->data, loop);
  if (!large || !is_short(loop) || !loop_has_like_rounds(builder->module, loop) ||
      !restructure_accepts(rewriter->data, (Trade){loop, large, .how = "with its loop unrolled"},
                           1)) {
    return false;
  }
  int count = (int)loop->attributes->dim->constant;
  Value **parts = NEW_ARRAY(builder->context, Value *, loop->result_count * count);
  Value **results = rewrite_operands(rewriter, loop);
  for (int done = 0; done < count; done++) {
    int number = loop->attributes->reverse ? count - 1 - done : done;
    results = add_round(rewriter, loop, number, results);
    for (int i = 0; i < loop->result_count; i++) {
      parts[i * count + number] = results[i];
    }
  }
  for (int i = 0; i < loop->result_count; i++) {
    int stack = i - loop->operand_count;
    rewrite_set(rewriter, loop->results[i],
                stack < 0 ? results[i]
                          : build_concat(builder, &parts[(ptrdiff_t)i * count], count,
                                         loop->attributes->stacks[stack].axis));
  }
  return true;
}

// The rounds after the last change nothing, but they do run, so the body must be unable to fail.
// How many there are is unknown; they are taken to triple the time. A long loop only gains if it
// can be split, which its condition prevents if that reads the large value.
bool predicate_rounds(Rewriter *rewriter, const Node *loop) {
  Restructurer *restructurer = rewriter->data;
  Builder *builder = rewriter->builder;
  const Block *old = loop->blocks[0];
  const Value *large = loop_largest_carried(restructurer, loop);
  if (!large || !loop->attributes->has_condition || node_can_fail(loop) || node_exchanges(loop)) {
    return false;
  }
  Map downstream = loop_values_downstream(restructurer, loop, large);
  Trade trade = {loop, large, "in a `while` that runs to its limit",
                 .seconds = 2 * node_seconds(restructurer->target, loop, 0)};
  if ((!is_short(loop) && map_get(&downstream, old->parameters.items[0])) ||
      !restructure_accepts(restructurer, trade, 1)) {
    return false;
  }
  rewrite_copy(rewriter, loop);
  Node *copy = LAST(builder->block->nodes);
  Block *body = copy->blocks[0];
  Attributes *with = COPY_ARRAY(builder->context, Attributes, copy->attributes, 1);
  with->has_condition = false;
  copy->attributes = with;
  builder->block = body;
  FOR_EACH (parameter, body->parameters) {
    Value **next = &body->results.items[parameter_at];
    *next = build_where(builder, body->parameters.items[0], *next, parameter);
  }
  builder->block = body->parent;
  return true;
}
