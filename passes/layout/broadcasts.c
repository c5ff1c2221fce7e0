// Expressions of broadcasts: elementwise arithmetic whose tensors are all broadcasts of smaller
// ones, as the differences between all pairs of points are.
//
// Nothing in one has to be stored, so it can be made again in any arrangement, for the cost of
// arranging the small tensors.
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

enum { DEEPEST_EXPRESSION = 24 };

static int elementwise_depth(const int *depths, const Node *node) {
  int depth = 0;
  for (int i = 0; i < node->operand_count; i++) {
    int below = depths[node->inputs[i]->id];
    if (node->inputs[i]->type.shape.rank > 0 && (below == 0 || below == DEEPEST_EXPRESSION)) {
      return 0;
    }
    depth = below >= depth ? below + 1 : depth;
  }
  return depth;
}

const int *function_broadcast_depths(Context *context, const Function *function,
                                     bool (*suits)(const Node *broadcast)) {
  int *depths = NEW_ARRAY(context, int, function->value_count);
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    if (node->op == &op_broadcast) {
      depths[node->results[0]->id] = suits(node);
    } else if (node->op->class == CLASS_ELEMENTWISE && node->results[0]->type.shape.rank > 0) {
      depths[node->results[0]->id] = elementwise_depth(depths, node);
    }
  }
  return depths;
}

// Each new value goes in the block of the old one, where all of its readers can see it.
Value *build_arranged(Rewriter *rewriter, Arrangement *arrangement, const Value *value) {
  Builder *builder = rewriter->builder;
  const Node *node = value->node;
  if (value->type.shape.rank == 0) {
    return rewrite_get(rewriter, value);
  }
  Value *arranged = map_get(&arrangement->built, value);
  if (arranged) {
    return arranged;
  }
  Block *open = builder->block;
  builder->block = rewrite_get(rewriter, value)->block;
  if (node->op == &op_broadcast) {
    Value *small = rewrite_get(rewriter, node->inputs[0]);
    Shape whole = value->type.shape;
    small = build_reshape(builder, small,
                          shape_with_rank(builder->dims, small->type.shape, whole.rank));
    arranged = arrangement->broadcast(builder, small, whole, arrangement->part);
  } else {
    Value **operands = NEW_ARRAY(builder->context, Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = build_arranged(rewriter, arrangement, node->inputs[i]);
    }
    arranged = builder_add_like(builder, node, operands, NULL)->results[0];
  }
  builder->block = open;
  map_put(builder->context, &arrangement->built, value, arranged);
  return arranged;
}
