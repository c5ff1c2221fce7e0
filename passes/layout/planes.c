// Pools an image, or convolves it into few channels for each group, in the order in which it lies.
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

// The transpose under the windows, if it turns an image round whose rows give enough of them. Their
// counts are in `counts`, at the image's axes.
static const Value *turning_transpose(const Value *windows, Shape counts, bool passes_padding) {
  const Value *transpose = NULL;
  bool has_windows = false;
  for (const Value *value = windows; value; value = way_down(value, passes_padding)) {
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
  return inverse[rank - 1] < counts.rank && counts.dims[inverse[rank - 1]]->high >= SHORTEST_ROW
             ? transpose
             : NULL;
}

// That of the windows which the node reduces, if it does.
static const Value *transpose_to_undo(const Function *function, const Node *node) {
  if (node->op != &op_reduce) {
    return NULL;
  }
  const Value *terms = node->inputs[0];
  int filtered = filtered_operand(terms);
  if (filtered >= 0) {
    return turning_transpose(terms->node->inputs[filtered], terms->type.shape, true);
  }
  Shape pooled = node->results[0]->type.shape;
  const Value *transpose = turning_transpose(terms, pooled, !function->has_gradients);
  return transpose && transpose->type.shape.rank == pooled.rank ? transpose : NULL;
}

// The windows of a product's left operand, before their channels were split into groups.
static const Value *ungrouped_windows(const Node *node) {
  const Value *left = node->inputs[0];
  return node->attributes->batch_rank == 0
             ? left
             : value_under(value_under(left, &op_transpose), &op_reshape);
}

// That of a convolution whose outputs would leave much of a vector empty, and whose terms are few
// enough to be written out.
static const Value *transpose_under_narrow_product(const Target *target, const Node *node) {
  enum { MOST_TERMS = 81 };
  if (node->op != &op_contract || node->results[0]->type.element != SNUG_F32 ||
      target->kind != TARGET_CPU) {
    return NULL;
  }
  ContractShape shape = contract_shape(node);
  bool is_narrow = shape.batch.rank <= 1 && shape.rows.rank > 1 && shape.columns.rank == 1 &&
                   shape.depth.rank > 1 && node->inputs[0]->type.shape.rank < MAX_RANK &&
                   shape_is_constant(shape.depth) && shape_bound(shape.depth) <= MOST_TERMS &&
                   4 * shape_bound(shape.columns) <= 3 * (int64_t)target->lanes;
  return is_narrow ? turning_transpose(ungrouped_windows(node), shape.rows, true) : NULL;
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

// The same value, where the windows under its views are those of the planar image.
static Value *over_planes(Rewriter *rewriter, const Value *value, const Value *windows,
                          const Value *bottom) {
  if (value == windows) {
    Planar planar = planar_form(rewriter, windows, bottom);
    return build_transpose(rewriter->builder, planar.value, planar.permutation);
  }
  Value *operand = over_planes(rewriter, value->node->inputs[0], windows, bottom);
  return builder_add_like(rewriter->builder, value->node, &operand, NULL)->results[0];
}

// The terms are [images, groups, outputs, positions..., depth...], with the depth reversed.
static Value *planar_product(Rewriter *rewriter, const Node *node, const Value *bottom) {
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int groups = shape.batch.rank;
  int depth = shape.depth.rank;
  int first_tap = groups + shape.rows.rank;
  Value *left = over_planes(rewriter, node->inputs[0], ungrouped_windows(node), bottom);
  Value *right = rewrite_get(rewriter, node->inputs[1]);
  for (int i = 0; i < depth; i++) {
    left = build_move_axis(builder, left, first_tap + depth - 1, first_tap + i);
  }
  for (int i = 0; i <= depth; i++) {
    right = build_move_axis(builder, right, groups + depth, groups + i);
  }
  left = build_move_axis(builder, left, groups, 0);
  Shape terms =
      shape_join(builder->dims, shape_part(left->type.shape, 0, groups + 1), shape.columns);
  terms =
      shape_join(builder->dims, terms, shape_part(left->type.shape, groups + 1, first_tap + depth));
  left = build_spread(builder, left, terms, 1U << (groups + 1));
  right = build_spread(builder, right, terms, 1 | axes_from(groups + 2, shape.rows.rank - 1));
  Value *sums = build_reduce(builder, build_binary(builder, &op_multiply, left, right),
                             axes_from(first_tap + 1, depth), COMBINE_SUM);
  return build_move_axis(builder, build_move_axis(builder, sums, groups + 1, first_tap), 0, groups);
}

typedef struct Subject {
  const Target *target;
  const Function *function;
} Subject;

static const Value *bottom_of(const Subject *subject, const Node *node) {
  return node->op == &op_contract ? transpose_under_narrow_product(subject->target, node)
                                  : transpose_to_undo(subject->function, node);
}

static void planar_node(Rewriter *rewriter, const Node *node) {
  const Value *bottom = bottom_of(rewriter->data, node);
  if (!bottom) {
    rewrite_copy(rewriter, node);
    return;
  }
  if (node->op == &op_contract) {
    rewrite_set(rewriter, node->results[0], planar_product(rewriter, node, bottom));
    return;
  }
  Planar windows = (filtered_operand(node->inputs[0]) < 0 ? planar_form : planar_terms)(
      rewriter, node->inputs[0], bottom);
  rewrite_set(
      rewriter, node->results[0],
      build_reduce_before_transpose(rewriter->builder, node, windows.value, windows.permutation));
}

Function *function_with_planes_kept(Module *module, const Target *target, Function *function) {
  Subject subject = {target, function};
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (bottom_of(&subject, node)) {
      Rewriter hooks = {.data = &subject, .node = planar_node};
      return function_with_transposes_sunk(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
