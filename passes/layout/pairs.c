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
  DEEPEST_EXPRESSION = 24,
};

typedef struct Turner {
  int *depths;    // By a value's id: that of its expression of broadcasts, or 0 if it is none.
  Value **turned; // By an old value's id, once it is built.
} Turner;

// Whether the broadcast's operand changes along both of the last two axes.
static bool is_list(const Node *broadcast) {
  Shape shape = broadcast->inputs[0]->type.shape;
  return shape.rank >= 2 && !dim_is(shape.dims[shape.rank - 1], 1) &&
         !dim_is(shape.dims[shape.rank - 2], 1);
}

static int expression_depth(const Turner *turner, const Node *node) {
  if (node->op == &op_broadcast) {
    return !is_list(node) || shape_bound(node->inputs[0]->type.shape) <=
                                 shape_bound(node->results[0]->type.shape) / FEWEST_READS;
  }
  int depth = 0;
  for (int i = 0; node->op->class == CLASS_ELEMENTWISE && i < node->operand_count; i++) {
    int below = turner->depths[node->inputs[i]->id];
    if (node->inputs[i]->type.shape.rank > 0 && (below == 0 || below == DEEPEST_EXPRESSION)) {
      return 0;
    }
    depth = below >= depth ? below + 1 : depth;
  }
  return depth;
}

static Value *turned_broadcast(Builder *builder, const Node *node, Value *small) {
  Shape whole = node->results[0]->type.shape;
  int row = whole.rank - 2;
  small = build_reshape(builder, small, shape_with_rank(builder->dims, small->type.shape, row + 2));
  Shape shape = small->type.shape;
  if (is_list(node)) {
    small = build_unary(builder, &op_copy, build_swap_groups(builder, small, row, 1));
  } else {
    shape = shape_with(shape_with(shape, row, shape.dims[row + 1]), row + 1, shape.dims[row]);
    small = build_reshape(builder, small, shape);
  }
  whole = shape_with(shape_with(whole, row, whole.dims[row + 1]), row + 1, whole.dims[row]);
  return build_broadcast(builder, small, whole);
}

// The value with its last two axes exchanged, in its own block, where all readers can see it.
static Value *turned(Rewriter *rewriter, const Value *value) {
  const Turner *turner = rewriter->data;
  Builder *builder = rewriter->builder;
  const Node *node = value->node;
  if (value->type.shape.rank == 0) {
    return rewrite_get(rewriter, value);
  }
  Value **known = &turner->turned[value->id];
  if (*known) {
    return *known;
  }
  Block *open = builder->block;
  builder->block = rewrite_get(rewriter, value)->block;
  if (node->op == &op_broadcast) {
    *known = turned_broadcast(builder, node, rewrite_get(rewriter, node->inputs[0]));
  } else {
    Value *operands[3];
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = turned(rewriter, node->inputs[i]);
    }
    *known = builder_add_like(builder, node, operands, NULL)->results[0];
  }
  builder->block = open;
  return *known;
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
  if (turns(rewriter->data, node)) {
    const Attributes *with = node->attributes;
    rewrite_set(rewriter, node->results[0],
                build_reduce(rewriter->builder, turned(rewriter, node->inputs[0]), with->axes >> 1,
                             with->combiner));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_pairs_turned(Module *module, Function *function) {
  Context *context = module->context;
  Turner turner = {NEW_ARRAY(context, int, function->value_count),
                   NEW_ARRAY(context, Value *, function->value_count)};
  bool has_any = false;
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    if (node->result_count == 1 && node->results[0]->type.shape.rank > 2) {
      turner.depths[node->results[0]->id] = expression_depth(&turner, node);
    }
    has_any |= turns(&turner, node);
  }
  Rewriter hooks = {.data = &turner, .node = turn_node};
  return has_any ? rewrite_function(module, function, hooks) : function;
}
