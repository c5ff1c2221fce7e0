// The gradients of reductions and contractions.
#include <math.h>

#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

// Up to this many candidates are compared one by one, which fuses where a top-k would not.
enum { MOST_COMPARED = 16 };

// x as [kept axes..., the reduced ones as one].
static Value *as_rows(Builder *builder, Value *x, uint32_t axes) {
  int rank = x->type.shape.rank;
  int kept = rank - __builtin_popcount(axes);
  int permutation[MAX_RANK];
  permutation_with_last(rank, axes, permutation);
  x = build_transpose(builder, x, permutation);
  const Dim *length = shape_count(builder->dims, shape_part(x->type.shape, kept, rank));
  return build_reshape(
      builder, x,
      shape_join(builder->dims, shape_part(x->type.shape, 0, kept), (Shape){1, &length}));
}

static Value *column_of(Builder *builder, Value *rows, int64_t column) {
  int last = rows->type.shape.rank - 1;
  Value *part = build_slice_axis(builder, rows, last, dim_constant(builder->dims, column),
                                 dim_constant(builder->dims, 1));
  return build_reshape(builder, part, shape_part(rows->type.shape, 0, last));
}

// The place of the first largest or smallest element of each row.
static Value *best_places(Builder *builder, Value *rows, bool largest) {
  int last = rows->type.shape.rank - 1;
  const Dim *length = rows->type.shape.dims[last];
  if (!dim_is_constant(length) || length->constant < 2 || length->constant > MOST_COMPARED) {
    const Dim *k = dim_min(length, dim_constant(builder->dims, 1));
    Value *places = build_topk(builder, rows, k, largest)->results[1];
    return build_reduce(builder, places, 1U << last, COMBINE_SUM);
  }
  Value *best = column_of(builder, rows, 0);
  Value *place = build_scalar(builder, SNUG_I32, (Scalar){0});
  for (int64_t column = 1; column < length->constant; column++) {
    Value *next = column_of(builder, rows, column);
    Value *is_better =
        build_binary(builder, &op_less, largest ? best : next, largest ? next : best);
    place = build_where(builder, is_better,
                        build_scalar(builder, SNUG_I32, (Scalar){.integer = column}), place);
    best = build_where(builder, is_better, next, best);
  }
  return place;
}

// Whether each element is the one that a max or min chose. This compares indices, never values: a
// recomputed sum may differ in its last bit.
static Value *is_chosen(Builder *builder, const Node *node, Value *x) {
  DimTable *dims = builder->dims;
  uint32_t axes = node->attributes->axes;
  Shape shape = x->type.shape;
  Value *rows = as_rows(builder, x, axes);
  Value *best = best_places(builder, rows, node->attributes->combiner == COMBINE_MAX);
  Shape line = shape_part(rows->type.shape, rows->type.shape.rank - 1, rows->type.shape.rank);
  Value *places = build_iota(builder, (Type){best->type.element, line}, dim_constant(dims, 0));
  Shape reduced = shape_with_ones(shape, ~axes);
  places = build_broadcast(builder, build_reshape(builder, places, reduced), shape);
  return build_binary(builder, &op_equal, places, build_spread(builder, best, shape, axes));
}

// The products of the elements before each one along the axis.
static Value *earlier_factors(Builder *builder, Value *x, int axis) {
  return build_cumulative(builder, delayed(builder, x, axis, (Scalar){.real = 1}), axis,
                          COMBINE_PRODUCT);
}

// The product of all the other elements. Nothing is divided, so a zero is no special case, here or
// in any higher derivative.
static Value *other_factors_along(Builder *builder, Value *x, int axis) {
  Value *later = flipped(builder, earlier_factors(builder, flipped(builder, x, axis), axis), axis);
  return build_binary(builder, &op_multiply, earlier_factors(builder, x, axis), later);
}

static Value *other_factors(Builder *builder, Value *x, uint32_t axes) {
  if (__builtin_popcount(axes) == 1) {
    return other_factors_along(builder, x, __builtin_ctz(axes));
  }
  int order[MAX_RANK];
  int inverse[MAX_RANK];
  permutation_with_last(x->type.shape.rank, axes, order);
  permutation_invert(order, x->type.shape.rank, inverse);
  Shape moved = build_transpose(builder, x, order)->type.shape;
  Value *rows = as_rows(builder, x, axes);
  Value *others = other_factors_along(builder, rows, rows->type.shape.rank - 1);
  return build_transpose(builder, build_reshape(builder, others, moved), inverse);
}

// The gradient of log-sum-exp, which is a softmax. The forward result was rounded at the magnitude
// of its terms, so this finds the rounding error and subtracts it too. No exponential is read
// twice, so none has to be stored. A row of -inf gets zeros.
static Value *softmax_weights(Builder *builder, Value *x, Value *total, uint32_t axes) {
  Shape shape = x->type.shape;
  Value *is_empty = build_binary(builder, &op_equal, total, number_like(builder, x, -INFINITY));
  total = build_where(builder, is_empty, number_like(builder, x, 0), total);
  x = build_binary(builder, &op_subtract, x, build_spread(builder, total, shape, axes));
  Value *sum = build_reduce(builder, build_unary(builder, &op_exp, x), axes, COMBINE_SUM);
  Value *lost = build_unary(builder, &op_log,
                            build_where(builder, is_empty, number_like(builder, x, 1), sum));
  x = build_binary(builder, &op_subtract, x, build_spread(builder, lost, shape, axes));
  return build_unary(builder, &op_exp, x);
}

void gradient_reduce(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  uint32_t axes = node->attributes->axes;
  Combiner combiner = node->attributes->combiner;
  Value *gradient = build_spread(builder, backward_gradient(backward, node->results[0]),
                                 operand_shape(node, 0), axes);
  Value *x =
      combiner == COMBINE_SUM || axes == 0 ? NULL : backward_primal(backward, node->inputs[0]);
  if (x && (combiner == COMBINE_MAX || combiner == COMBINE_MIN)) {
    Value *mask = is_chosen(builder, node, x);
    gradient = build_where(builder, mask, gradient, number_like(builder, x, 0));
  } else if (x) {
    Value *derivative =
        combiner == COMBINE_PRODUCT
            ? other_factors(builder, x, axes)
            : softmax_weights(builder, x, backward_primal(backward, node->results[0]), axes);
    gradient = build_binary(builder, &op_multiply, gradient, derivative);
  }
  backward_add(backward, node->inputs[0], gradient);
}

Value *contract_gradient(Builder *builder, int operand, Value *other, Value *gradient,
                         int batch_rank, int depth_rank) {
  int free_rank = other->type.shape.rank - batch_rank - depth_rank;
  if (operand == 0) {
    other = build_swap_groups(builder, other, batch_rank, depth_rank);
    return build_contract(builder, gradient, other, batch_rank, free_rank);
  }
  other = build_swap_groups(builder, other, batch_rank, free_rank);
  return build_contract(builder, other, gradient, batch_rank, free_rank);
}

void gradient_contract(Backward *backward, const Node *node) {
  Value *gradient = backward_gradient(backward, node->results[0]);
  for (int i = 0; i < node->operand_count; i++) {
    if (backward_wants(backward, node->inputs[i]) &&
        !round_defer_product(backward, node, i, gradient)) {
      Value *other = backward_primal(backward, node->inputs[!i]);
      backward_add(backward, node->inputs[i],
                   contract_gradient(backward->builder, i, other, gradient,
                                     node->attributes->batch_rank, node->attributes->depth_rank));
    }
  }
}
