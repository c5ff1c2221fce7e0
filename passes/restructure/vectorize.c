// Takes work on large values out of a loop, where it does not depend on the round before, and does
// it for all rounds at once. What makes a large stack or sum goes after the loop, and what reads
// the rows of a large value goes before it.
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

static Value *for_all_rounds(const Fission *fission, const Value *old) {
  return build_for_all_rounds(fission->builder, fission->loop, old, fission_value(fission, old));
}

static void batch_nodes(Fission *fission, Nodes nodes) {
  Context *context = fission->builder->context;
  FOR_EACH (node, nodes) {
    Value **operands = NEW_ARRAY(context, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = fission_value(fission, node->inputs[i]);
    }
    Values results = build_batched(fission->builder, fission->loop, node, operands);
    FOR_EACH (result, results) {
      map_put(context, &fission->all_rounds, node->results[result_at], result);
    }
  }
}

// After the loop.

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
    fission_stack_leaves(fission, producers.leaves);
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
      rewrite_set(rewriter, digests.items[next], fission_row(fission, digests.items[next]));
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
