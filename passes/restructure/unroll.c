// Unrolls a short loop that carries a large value. Each round's value is then made of the one
// before it by plain nodes, so `stream` can compute any box of it from the small values.
#include "ir/copy.h"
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

static bool can_unroll(Module *module, const Node *loop) {
  const Dim *rounds = loop->attributes->dim;
  BodyCount count = {0};
  block_walk(loop->blocks[0], count_node, &count);
  return dim_is_constant(rounds) && rounds->constant > 0 && rounds->constant <= MOST_ROUNDS &&
         rounds->constant * count.nodes <= MOST_NODES && !count.binds &&
         loop_has_like_rounds(module, loop);
}

bool unroll_loop(Rewriter *rewriter, const Node *loop) {
  Builder *builder = rewriter->builder;
  const Value *large = loop_largest_carried(rewriter->data, loop);
  if (!large || !can_unroll(builder->module, loop) ||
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
