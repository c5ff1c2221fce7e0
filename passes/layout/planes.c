// Pools an image, or filters each of its channels, in the order in which it lies.
//
// Both are written channels-last, which suits them between convolutions. Where a transpose is still
// under its windows once all have been sunk, the image lies in planes, and turning it round and
// back takes longer than the pooling. So the lanes go along its rows instead.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/layout/layout.h"

enum { SHORTEST_ROW = 8 }; // Of the result.

// An old value as the transpose of a new one.
typedef struct Planar {
  Value *value;
  int permutation[MAX_RANK];
} Planar;

// The next value on the way from windows down to their image, or null. A pooling's gradient would
// read the old padding too, and so store a second one.
static const Value *way_down(const Value *value, bool passes_padding) {
  bool is_passed = value_is(value, &op_transpose) || value_is(value, &op_unfold) ||
                   value_is(value, &op_require) || value_is(value, &op_cast) ||
                   value_is(value, &op_copy) || (value_is(value, &op_concat) && passes_padding);
  return !is_passed                  ? NULL
         : value_is(value, &op_copy) ? value->node->inputs[0]
                                     : value_shown_operand(value);
}

// Which operand of the terms is the windows, if the other is a broadcast, as a filter is. Otherwise
// -1.
static int filtered_operand(const Value *terms) {
  for (int i = 0; value_multiplies_windows(terms) && i < 2; i++) {
    if (value_is(terms->node->inputs[!i], &op_broadcast)) {
      return i;
    }
  }
  return -1;
}

// The transpose under the windows that the node reduces, if that is better done without it.
static const Value *transpose_to_undo(const Function *function, const Node *node) {
  if (node->op != &op_reduce) {
    return NULL;
  }
  const Value *terms = node->inputs[0];
  int filtered = filtered_operand(terms);
  const Value *transpose = NULL;
  bool has_windows = false;
  for (const Value *value = filtered < 0 ? terms : terms->node->inputs[filtered]; value;
       value = way_down(value, filtered >= 0 || !function->has_gradients)) {
    has_windows |= value_is(value, &op_unfold);
    transpose = value_is(value, &op_unfold)                     ? NULL
                : has_windows && value_is(value, &op_transpose) ? value
                                                                : transpose;
  }
  if (!transpose || !node_moves_last_axis(transpose->node)) {
    return NULL;
  }
  int rank = transpose->type.shape.rank;
  int inverse[MAX_RANK];
  permutation_invert(transpose->node->attributes->permutation, rank, inverse);
  Shape pooled = filtered < 0 ? node->results[0]->type.shape : terms->type.shape;
  return (pooled.rank == rank || filtered >= 0) &&
                 pooled.dims[inverse[rank - 1]]->high >= SHORTEST_ROW
             ? transpose
             : NULL;
}

static Planar planar_form(Rewriter *rewriter, const Value *value, const Value *bottom) {
  const Node *node = value->node;
  const Value *below = way_down(value, true);
  int rank = below->type.shape.rank;
  Planar inner = {.value = rewrite_get(rewriter, below)};
  for (int axis = 0; axis < MAX_RANK; axis++) {
    inner.permutation[axis] = axis;
  }
  inner = value == bottom ? inner : planar_form(rewriter, below, bottom);
  if (node->op == &op_copy) { // It was there to turn the image round.
    return inner;
  }
  Planar planar = inner;
  if (node->op == &op_transpose) {
    for (int axis = 0; axis < rank; axis++) {
      planar.permutation[axis] = inner.permutation[node->attributes->permutation[axis]];
    }
    return planar;
  }
  int inverse[MAX_RANK];
  permutation_invert(inner.permutation, rank, inverse);
  Value **operands = rewrite_operands(rewriter, node);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = node->inputs[i] == below
                      ? inner.value
                      : build_transpose(rewriter->builder, operands[i], inverse);
  }
  Attributes with = *node->attributes;
  bool has_axis = node->op == &op_unfold || node->op == &op_concat;
  with.axis = has_axis ? inner.permutation[with.axis] : with.axis;
  planar.value =
      builder_add(rewriter->builder, node->op, operands, node->operand_count, &with)->results[0];
  return planar;
}

// The filter or the gradient that meets planar windows. What was copied to lie channels-last is
// taken as it is, unless it then lies across the rows.
static Value *planar_factor(Builder *builder, Value *factor, const int *inverse, int row_axis) {
  Value *small = factor->node->inputs[0];
  Value *root = value_under_views(small);
  small = value_is(root, &op_copy) ? value_with_root(builder, small, root->node->inputs[0]) : small;
  small = build_reshape(builder, small,
                        shape_with_rank(builder->dims, small->type.shape, factor->type.shape.rank));
  small = build_transpose(builder, small, inverse);
  bool lies_across = !dim_is(small->type.shape.dims[row_axis], 1) &&
                     windows_stored_stride(builder->module, small, 1U << row_axis) != 1;
  return lies_across ? build_unary(builder, &op_copy, small) : small;
}

// The last axis of the taps goes first, so that the terms which neighbouring rows share follow each
// other.
static Planar planar_terms(Rewriter *rewriter, const Value *terms, const Value *bottom) {
  Builder *builder = rewriter->builder;
  int filtered = filtered_operand(terms);
  Planar planar = planar_form(rewriter, terms->node->inputs[filtered], bottom);
  int rank = terms->type.shape.rank;
  int first_tap = bottom->type.shape.rank;
  planar.value = build_move_axis(builder, planar.value, rank - 1, first_tap);
  for (int axis = 0; axis < rank; axis++) {
    int *source = &planar.permutation[axis];
    *source = *source == rank - 1 ? first_tap : *source + (*source >= first_tap);
  }
  int inverse[MAX_RANK];
  permutation_invert(planar.permutation, rank, inverse);
  Value *factor = planar_factor(builder, rewrite_get(rewriter, terms->node->inputs[!filtered]),
                                inverse, first_tap - 1);
  planar.value = build_binary(builder, &op_multiply, planar.value,
                              build_broadcast(builder, factor, planar.value->type.shape));
  return planar;
}

static void pool_node(Rewriter *rewriter, const Node *node) {
  const Value *bottom = transpose_to_undo(rewriter->data, node);
  if (!bottom) {
    rewrite_copy(rewriter, node);
    return;
  }
  Planar windows = (filtered_operand(node->inputs[0]) < 0 ? planar_form : planar_terms)(
      rewriter, node->inputs[0], bottom);
  rewrite_set(
      rewriter, node->results[0],
      build_reduce_before_transpose(rewriter->builder, node, windows.value, windows.permutation));
}

Function *function_with_planes_pooled(Module *module, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (transpose_to_undo(function, node)) {
      Rewriter hooks = {.data = function, .node = pool_node};
      return function_with_transposes_sunk(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
