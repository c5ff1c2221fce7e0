// Splits a short last axis into its components, as when an array of structures becomes a structure
// of arrays.
//
// The differences between all pairs of points are [N, M, 3], and only ever reduced. As they stand,
// vectors would have to load every third number, and the sum over the coordinates would be a kernel
// of its own. One expression of [N, M] for each coordinate reads contiguous lists, and their sum is
// elementwise, so it fuses with its readers.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

enum {
  MOST_COMPONENTS = 8,
  SHORTEST_ROW = 16, // Of a component.
};

typedef struct Splitter {
  const int *depths;
  Arrangement components[MOST_COMPONENTS];
} Splitter;

static int component_count(const Value *value) {
  Shape shape = value->type.shape;
  const Dim *last = shape.rank > 2 ? shape.dims[shape.rank - 1] : NULL;
  bool is_short = last && dim_is_constant(last) && last->constant > 1 &&
                  last->constant <= MOST_COMPONENTS &&
                  shape.dims[shape.rank - 2]->high >= SHORTEST_ROW;
  return is_short ? (int)last->constant : 0;
}

static bool has_components(const Node *broadcast) {
  return component_count(broadcast->results[0]) > 0;
}

// A component that a row runs along is copied, which makes it contiguous.
static Value *broadcast_component(Builder *builder, Value *small, Shape whole, int component) {
  int last = whole.rank - 1;
  Shape shape = small->type.shape;
  if (!dim_is(shape.dims[last], 1)) {
    small = build_slice_axis(builder, small, last, dim_constant(builder->dims, component),
                             dim_constant(builder->dims, 1));
    bool is_repeated = shape_bound(shape) < shape_bound(whole);
    small = is_repeated && !dim_is(shape.dims[last - 1], 1) ? build_unary(builder, &op_copy, small)
                                                            : small;
  }
  small = build_reshape(builder, small, shape_part(shape, 0, last));
  return build_broadcast(builder, small, shape_part(whole, 0, last));
}

// The components are combined if the last axis is among the reduced ones, and otherwise joined.
static Value *reduce_components(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  Splitter *splitter = rewriter->data;
  const Value *operand = node->inputs[0];
  Combiner combiner = node->attributes->combiner;
  uint32_t last = 1U << (operand->type.shape.rank - 1);
  uint32_t others = node->attributes->axes & ~last;
  int count = component_count(operand);
  Value *parts[MOST_COMPONENTS] = {NULL};
  for (int i = 0; i < count; i++) {
    parts[i] = build_arranged(rewriter, &splitter->components[i], operand);
  }
  if (node->attributes->axes & last) {
    for (int i = 1; i < count; i++) {
      parts[0] = build_binary(builder, combiner_op(combiner), parts[0], parts[i]);
    }
    return others ? build_reduce(builder, parts[0], others, combiner) : parts[0];
  }
  Shape shape = node->results[0]->type.shape;
  Shape column = shape_with_ones(shape, 1U << (shape.rank - 1));
  for (int i = 0; i < count; i++) {
    parts[i] = build_reshape(builder, build_reduce(builder, parts[i], others, combiner), column);
  }
  return build_concat(builder, parts, count, shape.rank - 1);
}

static bool splits(const Splitter *splitter, const Node *node) {
  Combiner combiner = node->attributes->combiner;
  return node->op == &op_reduce && node->attributes->axes != 0 &&
         splitter->depths[node->inputs[0]->id] > 1 && combiner != COMBINE_PRODUCT &&
         combiner != COMBINE_LOG_SUM_EXP;
}

static void split_node(Rewriter *rewriter, const Node *node) {
  if (splits(rewriter->data, node)) {
    rewrite_set(rewriter, node->results[0], reduce_components(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_components_apart(Module *module, Function *function) {
  Context *context = module->context;
  Splitter splitter = {.depths = function_broadcast_depths(context, function, has_components)};
  for (int i = 0; i < MOST_COMPONENTS; i++) {
    splitter.components[i] = (Arrangement){.broadcast = broadcast_component, .part = i};
  }
  bool has_any = false;
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    has_any |= splits(&splitter, node);
  }
  Rewriter hooks = {.data = &splitter, .node = split_node};
  return has_any ? rewrite_function(module, function, hooks) : function;
}
