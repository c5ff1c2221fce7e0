// The gradients of reductions, cumulative reductions and contractions.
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
  for (int axis = 0, next[] = {0, kept}; axis < rank; axis++) {
    permutation[next[axes >> axis & 1]++] = axis;
  }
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

// It goes by index, never by equality: a value that is computed twice may differ in its last bit.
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

// The product of all the other elements, without dividing by a zero.
static Value *other_factors(Builder *builder, Value *x, uint32_t axes) {
  Shape shape = x->type.shape;
  Value *is_zero = build_binary(builder, &op_equal, x, number_like(builder, x, 0));
  Value *factor = build_where(builder, is_zero, number_like(builder, x, 1), x);
  Value *product =
      build_spread(builder, build_reduce(builder, factor, axes, COMBINE_PRODUCT), shape, axes);
  Value *own = build_cast(builder, is_zero, SNUG_I64);
  Value *zeros = build_spread(builder, build_reduce(builder, own, axes, COMBINE_SUM), shape, axes);
  Value *has_no_other = build_binary(builder, &op_equal, zeros, own);
  product = build_binary(builder, &op_divide, product, factor);
  return build_where(builder, has_no_other, product, number_like(builder, x, 0));
}

// A row of nothing but -inf has no weights.
static Value *softmax_weights(Builder *builder, Value *x, Value *total, uint32_t axes) {
  Value *is_empty = build_binary(builder, &op_equal, total, number_like(builder, x, -INFINITY));
  total = build_where(builder, is_empty, number_like(builder, x, 0), total);
  total = build_spread(builder, total, x->type.shape, axes);
  return build_unary(builder, &op_exp, build_binary(builder, &op_subtract, x, total));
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
    Value *slope =
        combiner == COMBINE_PRODUCT
            ? other_factors(builder, x, axes)
            : softmax_weights(builder, x, backward_primal(backward, node->results[0]), axes);
    gradient = build_binary(builder, &op_multiply, gradient, slope);
  }
  backward_add(backward, node->inputs[0], gradient);
}

static Value *flipped(Builder *builder, Value *x, int axis) {
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int i = 0; i < x->type.shape.rank; i++) {
    starts[i] = i == axis ? dim_offset(x->type.shape.dims[i], -1) : dim_constant(builder->dims, 0);
    steps[i] = i == axis ? -1 : 1;
  }
  return build_slice(builder, x, x->type.shape, starts, steps);
}

// z[i] = op(z[i - 1], x[i]) along the first axis, so a loop goes back through it with the rule of
// `op`.
static Value *recurrence_gradient(Builder *builder, Combiner combiner, Value *x, Value *z,
                                  Value *gradient) {
  const int axis = 0;
  const Dim *one = dim_constant(builder->dims, 1);
  const Dim *length = x->type.shape.dims[axis];
  Type slice = {x->type.element, shape_with(x->type.shape, axis, one)};
  Value *shifted[] = {build_filled(builder, slice, combiner_identity(combiner, slice.element)), z};
  Value *before = build_concat(builder, shifted, 2, axis);
  Value *nothing = build_filled(builder, slice, (Scalar){0});

  const Symbol *round = symbol_below(SYMBOL_ROUND, "round", length);
  builder_open(builder);
  Value *later = builder_parameter(builder, slice, NULL);
  Slope slope = {.builder = builder};
  slope.operands[0] = build_slice_axis(builder, before, axis, round->dim, one);
  slope.operands[1] = build_slice_axis(builder, x, axis, round->dim, one);
  slope.result = build_slice_axis(builder, z, axis, round->dim, one);
  slope.gradient = build_binary(builder, &op_add, later,
                                build_slice_axis(builder, gradient, axis, round->dim, one));
  Value *results[2];
  for (int i = 0; i < COUNT_OF(results); i++) {
    results[i] = combiner_op(combiner)->partial(&slope, i);
  }
  Block *body = builder_close(builder, results, COUNT_OF(results));
  LoopPlan plan = {round, length, .reverse = true, .stacks = &(Stack){axis, one, length}};
  return build_loop(builder, plan, &nothing, body)->results[1];
}

void gradient_cumulative(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  int axis = node->attributes->axis;
  Value *gradient = backward_gradient(backward, node->results[0]);
  if (node->attributes->combiner == COMBINE_SUM) {
    gradient = build_cumulative(builder, flipped(builder, gradient, axis), axis, COMBINE_SUM);
    gradient = flipped(builder, gradient, axis);
  } else {
    Value *x = build_move_axis(builder, backward_primal(backward, node->inputs[0]), axis, 0);
    Value *z = build_move_axis(builder, backward_primal(backward, node->results[0]), axis, 0);
    gradient = build_move_axis(builder, gradient, axis, 0);
    gradient = recurrence_gradient(builder, node->attributes->combiner, x, z, gradient);
    gradient = build_move_axis(builder, gradient, 0, axis);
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
