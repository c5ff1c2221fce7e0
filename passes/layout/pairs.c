// Gives a reduction over all pairs of two lists of vectors its lanes along one of the lists.
//
// Distances are an expression of [N, M, K], reduced along K. With lanes along a K of a few vectors,
// folding them takes longer than the arithmetic, and whatever follows runs on one number at a time.
// So the expression becomes one of [N, K, M], on a transposed copy of the second list.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

enum {
  LONGEST_VECTOR = 64,
  SHORTEST_LIST = 16,
  FEWEST_READS = 16, // Of each element of a copy.
};

typedef struct Turner {
  const int *depths;
  Arrangement turned;
} Turner;

// Whether a broadcast's operand changes along both of the last two axes.
static bool is_list(Shape shape) {
  return shape.rank >= 2 && !dim_is(shape.dims[shape.rank - 1], 1) &&
         !dim_is(shape.dims[shape.rank - 2], 1);
}

static bool is_cheap_to_turn(const Node *broadcast) {
  Shape small = broadcast->inputs[0]->type.shape;
  return !is_list(small) ||
         shape_bound(small) <= shape_bound(broadcast->results[0]->type.shape) / FEWEST_READS;
}

static Shape turned_shape(Shape shape) {
  int row = shape.rank - 2;
  return shape_with(shape_with(shape, row, shape.dims[row + 1]), row + 1, shape.dims[row]);
}

static Value *turned_broadcast(Builder *builder, Value *small, Shape whole, int part) {
  (void)part;
  small = is_list(small->type.shape)
              ? build_unary(builder, &op_copy, build_swap_groups(builder, small, whole.rank - 2, 1))
              : build_reshape(builder, small, turned_shape(small->type.shape));
  return build_broadcast(builder, small, turned_shape(whole));
}

static bool turns(const Turner *turner, const Node *node) {
  if (node->op != &op_reduce || turner->depths[node->inputs[0]->id] < 2) {
    return false;
  }
  Shape shape = node->inputs[0]->type.shape;
  return shape.rank > 2 && node->attributes->axes == 1U << (shape.rank - 1) &&
         shape.dims[shape.rank - 1]->high <= LONGEST_VECTOR &&
         shape.dims[shape.rank - 2]->high >= SHORTEST_LIST;
}

static void turn_node(Rewriter *rewriter, const Node *node) {
  Turner *turner = rewriter->data;
  if (turns(turner, node)) {
    const Attributes *with = node->attributes;
    Value *terms = build_arranged(rewriter, &turner->turned, node->inputs[0]);
    rewrite_set(rewriter, node->results[0],
                build_reduce(rewriter->builder, terms, with->axes >> 1, with->combiner));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_pairs_turned(Module *module, Function *function) {
  Context *context = module->context;
  Turner turner = {function_broadcast_depths(context, function, is_cheap_to_turn),
                   {.broadcast = turned_broadcast}};
  bool has_any = false;
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    has_any |= turns(&turner, node);
  }
  Rewriter hooks = {.data = &turner, .node = turn_node};
  return has_any ? rewrite_function(module, function, hooks) : function;
}
