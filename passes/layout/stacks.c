// Lets a product read a matrix of a constant stack where it lies, whichever one a call picks.
//
// First a gather of one matrix becomes a slice at a bound index. A slice is only an offset, and it
// is also how a `scan` reads a stack. Then, once the products have their kernels, the pack of such
// a slice becomes the slice of a pack of the whole stack, which `hoist` makes at compile time.
#include "passes/analysis/stacks.h"

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

// A word of quantised blocks holds up to 16 weights.
static bool is_large_matrix(const Value *value) {
  return shape_bound(value->type.shape) >=
         FEWEST_PICKED_WEIGHTS / (value->type.element == SNUG_U32 ? 16 : 1);
}

// The axes on which a slice takes one item, at an index that is known only in a call.
static uint32_t picked_axes(const Node *view) {
  uint32_t axes = 0;
  for (int axis = 0; view->op == &op_slice && axis < node_axis_count(view); axis++) {
    axes |= (uint32_t)!dim_is_constant(view->attributes->starts[axis]) << axis;
  }
  return axes & ~shape_unit_axes(view->inputs[0]->type.shape);
}

const Value *value_stack_under(const Value *value) {
  int picks = 0;
  int rank = value->type.shape.rank;
  bool suits = is_large_matrix(value);
  for (; suits && value_is_view(value); value = value->node->inputs[0]) {
    Shape shape = value->type.shape;
    uint32_t axes = picked_axes(value->node);
    picks += __builtin_popcount(axes);
    rank = (int)size_max(rank, shape.rank);
    suits = node_views_each(value->node) && shape_is_constant(shape) &&
            (axes & ~shape_unit_axes(shape)) == 0;
  }
  return suits && picks > 0 && rank + picks <= MAX_RANK ? value : NULL;
}

bool value_is_in_constant_stack(const Value *value, const bool *is_constant) {
  const Value *stack = value_stack_under(value);
  return stack && is_constant[stack->id];
}

// Gathers as slices

// The gather of one matrix that an operand is, under views and casts, or null.
static const Node *matrix_gather(const Value *operand) {
  while (value_is_view(operand) || value_is(operand, &op_cast)) {
    operand = operand->node->inputs[0];
  }
  const Node *node = operand->node;
  return node && node_picks_matrix(node) && node->attributes->batch_rank == 0 &&
                 is_large_matrix(operand)
             ? node
             : NULL;
}

bool product_sums_gathered_matrix(const Target *target, const Node *node) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(shape.rows);
  int64_t columns = shape_bound(shape.columns);
  return target->kind == TARGET_CUDA && size_min(rows, columns) <= FEW_SUMS &&
         matrix_gather(node->inputs[rows < columns]);
}

typedef struct Picks {
  Map gathers;
  Map binds; // From an index to the latest node that binds it.
} Picks;

// Stacks that one index picks from share its symbol, since a GPU's host waits for each.
static const Dim *bound_index(Builder *builder, Picks *picks, Value *index, const Dim *extent) {
  const Value *bound = map_get(&picks->binds, index);
  if (!bound || !block_encloses(bound->block, builder->block) ||
      bound->node->attributes->symbol->high != extent->high - 1) {
    bound = build_bind(builder, index, symbol_below(SYMBOL_DERIVED, "pick", extent), BIND_IN_RANGE);
    map_put(builder->context, &picks->binds, index, bound);
  }
  return bound->node->attributes->symbol->dim;
}

static void gather_as_slice(Rewriter *rewriter, const Node *node) {
  Picks *picks = rewriter->data;
  if (!map_get(&picks->gathers, node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  Value **operands = rewrite_operands(rewriter, node);
  Value *stack = operands[0];
  const Dim *index[MAX_RANK];
  for (int axis = 0; axis < node->operand_count - 1; axis++) {
    index[axis] = bound_index(builder, picks, operands[1 + axis], stack->type.shape.dims[axis]);
  }
  if (value_is_widened(stack)) {
    stack = value_before_cast(builder, stack, value_source_element(stack));
  }
  Value *item = build_item(builder, stack, (Shape){node->operand_count - 1, index});
  rewrite_set(rewriter, node->results[0],
              build_cast(builder, item, node->results[0]->type.element));
}

Function *function_with_picks_as_slices(Module *module, const Target *target, Function *function) {
  const bool *is_constant = function_constants(module->context, function);
  Picks picks = {0};
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    bool needs_address = node_is_product(node) && !product_sums_gathered_matrix(target, node);
    for (int i = 0; needs_address && i < 2; i++) {
      for (const Node *gather = matrix_gather(node->inputs[i]);
           gather && !is_constant[gather->results[0]->id] &&
           is_constant[value_weight_under(gather->inputs[0])->id] &&
           shape_bound(gather->inputs[0]->type.shape) > 0;
           gather = matrix_gather(gather->inputs[0])) {
        map_put(module->context, &picks.gathers, gather, gather);
      }
    }
  }
  Rewriter hooks = {.data = &picks, .node = gather_as_slice};
  return picks.gathers.count > 0 ? rewrite_live_code(module, function, hooks) : function;
}

// Packs before picks

// A value as the item at `index` of a stack, in which its axes of length 1 are left out. So each
// spelling of one stack comes to the same views, and all its products share one pack.
typedef struct StackItem {
  Value *stack;
  Shape index;
} StackItem;

// The axes that the slice picks from join the leading ones.
static StackItem with_picks_leading(Builder *builder, const Node *slice, StackItem item) {
  uint32_t units = shape_unit_axes(slice->inputs[0]->type.shape);
  for (uint32_t axes = picked_axes(slice); axes; axes &= axes - 1) {
    int axis = __builtin_ctz(axes);
    int from = item.index.rank + __builtin_popcount(~units & axes_from(0, axis));
    item.stack = build_move_axis(builder, item.stack, from, item.index.rank);
    item.index =
        shape_join(builder->dims, item.index, (Shape){1, slice->attributes->starts + axis});
    units |= 1U << axis;
  }
  return item;
}

static StackItem as_stack_item(Builder *builder, Value *value) {
  Shape shape = value->type.shape;
  uint32_t units = shape_unit_axes(shape);
  if (!value_is_view(value)) {
    return (StackItem){build_reshape(builder, value, shape_of_axes(builder->dims, shape, ~units)),
                       (Shape){0}};
  }
  const Node *view = value->node;
  StackItem item = with_picks_leading(builder, view, as_stack_item(builder, view->inputs[0]));
  uint32_t before = shape_unit_axes(view->inputs[0]->type.shape) | picked_axes(view);
  item.stack = build_view_of_each(builder, view, item.stack, before, units);
  return item;
}

static bool packs_pick(const Node *node, const bool *is_constant) {
  return node->op == &op_pack && value_is_in_constant_stack(node->inputs[0], is_constant);
}

static void pack_whole_stack(Rewriter *rewriter, const Node *node) {
  if (!packs_pick(node, rewriter->data)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  const Value *result = node->results[0];
  StackItem item = as_stack_item(builder, rewrite_get(rewriter, node->inputs[0]));
  Shape leading = shape_part(item.stack->type.shape, 0, item.index.rank);
  Value *stack =
      build_reshape(builder, item.stack, shape_join(builder->dims, leading, result->type.shape));
  Layout layout = value_layout(result);
  layout.batch_rank += leading.rank;
  rewrite_set(rewriter, result,
              build_item(builder, build_pack(builder, stack, layout), item.index));
}

Function *function_with_stacks_packed(Module *module, Function *function) {
  bool *is_constant = function_constants(module->context, function);
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (packs_pick(node, is_constant)) {
      return rewrite_function(module, function,
                              (Rewriter){.data = is_constant, .node = pack_whole_stack});
    }
  }
  return function;
}
