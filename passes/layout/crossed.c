// Splits a reduction over both axes of matrices that lie across each other, as in `sum(a * b.T)`
// and the trace of a product.
//
// In one loop over both axes, one matrix would be loaded lane by lane. A reduction of the last axis
// alone has its lanes along the other, and loads the matrix that is in order by squares.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

enum { SHORTEST_SIDE = 32, DEEPEST_EXPRESSION = 4 };

// How an expression reads its matrices. Those that are computed are for `stream` to tile as one.
enum { READS_IN_ORDER = 1, READS_ACROSS = 2, READS_COMPUTED = 4 };

static unsigned reads_of(const Value *value, int depth) {
  const Node *node = value->node;
  if (value->type.shape.rank == 0 || value_is(value, &op_broadcast)) {
    return 0;
  }
  if (node && node->op->class == CLASS_ELEMENTWISE && depth < DEEPEST_EXPRESSION) {
    unsigned reads = 0;
    for (int i = 0; i < node->operand_count; i++) {
      reads |= reads_of(node->inputs[i], depth + 1);
    }
    return reads;
  }
  if (!value_is_at_hand(value)) {
    return READS_COMPUTED;
  }
  return node && node_moves_last_axis(node) ? READS_ACROSS : READS_IN_ORDER;
}

static bool is_crossed(const Node *node) {
  if (node->op != &op_reduce || node_keeps_order(node) || node->inputs[0]->type.shape.rank < 2) {
    return false;
  }
  Shape shape = node->inputs[0]->type.shape;
  return node->attributes->axes >> (shape.rank - 2) == 3 &&
         shape.dims[shape.rank - 2]->high >= SHORTEST_SIDE &&
         shape.dims[shape.rank - 1]->high >= SHORTEST_SIDE &&
         reads_of(node->inputs[0], 0) == (READS_IN_ORDER | READS_ACROSS);
}

static void split_node(Rewriter *rewriter, const Node *node) {
  if (!is_crossed(node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  const Attributes *with = node->attributes;
  Value *terms = rewrite_get(rewriter, node->inputs[0]);
  uint32_t last = 1U << (terms->type.shape.rank - 1);
  Value *rows = build_reduce(rewriter->builder, terms, last, with->combiner);
  rewrite_set(rewriter, node->results[0],
              build_reduce(rewriter->builder, rows, with->axes & ~last, with->combiner));
}

Function *function_with_crossed_sums_split(Module *module, const Target *target,
                                           Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (target->kind == TARGET_CPU && is_crossed(node)) {
      return rewrite_function(module, function, (Rewriter){.node = split_node});
    }
  }
  return function;
}
