// The gradients of running totals. Each is a running total itself, from the other end:
//
//     t[i] = g[i] + t[i + 1] * dz[i + 1] / dz[i]
//     the gradient of x[i] = t[i] * dz[i] / dx[i]
#include <math.h>

#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

Value *flipped(Builder *builder, Value *x, int axis) {
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int i = 0; i < x->type.shape.rank; i++) {
    starts[i] = i == axis ? dim_offset(x->type.shape.dims[i], -1) : dim_constant(builder->dims, 0);
    steps[i] = i == axis ? -1 : 1;
  }
  return build_slice(builder, x, x->type.shape, starts, steps);
}

Value *delayed(Builder *builder, Value *x, int axis, Scalar first) {
  Shape shape = x->type.shape;
  Type one = {x->type.element, shape_with(shape, axis, dim_constant(builder->dims, 1))};
  Value *parts[] = {build_filled(builder, one, first), x};
  return build_slice_axis(builder, build_concat(builder, parts, COUNT_OF(parts), axis), axis,
                          dim_constant(builder->dims, 0), shape.dims[axis]);
}

// A loop along the first axis of tensors of one type. It carries an f64, so that small terms are
// not lost against a large total.
typedef struct Recurrence {
  Builder *builder;
  Element element;
  const Symbol *round;
  const Dim *length;
  Value *initial;
  Value *carried;
} Recurrence;

static Recurrence recurrence_open(Builder *builder, Type type) {
  const Dim *length = type.shape.dims[0];
  Type row = {SNUG_F64, shape_with(type.shape, 0, dim_constant(builder->dims, 1))};
  Recurrence loop = {builder,
                     type.element,
                     symbol_below(SYMBOL_ROUND, "round", length),
                     length,
                     build_filled(builder, row, (Scalar){0}),
                     NULL};
  builder_open(builder);
  loop.carried = builder_parameter(builder, row, NULL);
  return loop;
}

static Value *row_of(const Recurrence *loop, Value *x) {
  Builder *builder = loop->builder;
  Value *row = build_slice_axis(builder, x, 0, loop->round->dim, dim_constant(builder->dims, 1));
  return build_cast(builder, row, SNUG_F64);
}

// Gives the rows that the rounds yield.
static Value *recurrence_close(Recurrence *loop, Value *next, Value *yield, bool reverse) {
  Builder *builder = loop->builder;
  Value *results[] = {next, build_cast(builder, yield, loop->element)};
  Block *body = builder_close(builder, results, COUNT_OF(results));
  Stack stack = {0, dim_constant(builder->dims, 1), loop->length};
  LoopPlan plan = {loop->round, loop->length, .reverse = reverse, .stacks = &stack};
  return build_loop(builder, plan, &loop->initial, body)->results[1];
}

// z[i] = op(z[i - 1], x[i]), so a loop goes back through it with the rule of `op`.
static Value *recurrence_gradient(Builder *builder, Combiner combiner, Value *x, Value *z,
                                  Value *gradient) {
  Value *before = delayed(builder, z, 0, combiner_identity(combiner, x->type.element));
  Recurrence loop = recurrence_open(builder, x->type);
  ElementwisePoint point = {.builder = builder};
  point.operands[0] = row_of(&loop, before);
  point.operands[1] = row_of(&loop, x);
  point.result = row_of(&loop, z);
  point.gradient = build_binary(builder, &op_add, loop.carried, row_of(&loop, gradient));
  Value *later = combiner_op(combiner)->partial(&point, 0);
  Value *own = combiner_op(combiner)->partial(&point, 1);
  // The first result is the first element, even where that ties with the identity.
  Value *place = build_iota(builder, (Type){.element = SNUG_I64}, loop.round->dim);
  own = build_where(builder, build_cast(builder, place, SNUG_BOOL), own, point.gradient);
  return recurrence_close(&loop, later, own, true);
}

// e^(x - top) for an x of at most `top`, and 0 for an x of -inf.
static Value *share_of(Builder *builder, Value *x, Value *top) {
  Value *is_empty = build_binary(builder, &op_equal, top, number_like(builder, x, -INFINITY));
  top = build_where(builder, is_empty, number_like(builder, x, 0), top);
  return build_unary(builder, &op_exp, build_binary(builder, &op_subtract, x, top));
}

// The forward totals have been rounded, so differences from them would be inexact. Instead a first
// loop computes the running sums of the exponentials, each relative to the largest element so far.
static Value *log_sum_exp_gradient(Builder *builder, Value *x, Value *gradient) {
  Value *top = build_cumulative(builder, x, 0, COMBINE_MAX);
  Value *own = share_of(builder, x, top);
  Value *decay = share_of(builder, delayed(builder, top, 0, (Scalar){.real = -INFINITY}), top);

  Recurrence loop = recurrence_open(builder, x->type);
  Value *sum = build_binary(builder, &op_multiply, loop.carried, row_of(&loop, decay));
  sum = build_binary(builder, &op_add, sum, row_of(&loop, own));
  Value *sums = recurrence_close(&loop, sum, sum, false);
  Value *is_empty = build_binary(builder, &op_equal, sums, number_like(builder, x, 0));
  sums = build_where(builder, is_empty, number_like(builder, x, 1), sums);
  Value *terms = build_binary(builder, &op_divide, gradient, sums);

  loop = recurrence_open(builder, x->type);
  Value *total = build_binary(builder, &op_add, loop.carried, row_of(&loop, terms));
  Value *earlier = build_binary(builder, &op_multiply, total, row_of(&loop, decay));
  return build_binary(builder, &op_multiply, recurrence_close(&loop, earlier, total, true), own);
}

// Along the last axis. Each result's gradient goes to the place where its extreme first stood.
static Value *extreme_gradient(Builder *builder, Combiner combiner, Value *z, Value *gradient) {
  Shape shape = z->type.shape;
  int axis = shape.rank - 1;
  Value *before = delayed(builder, z, axis, (Scalar){0});
  Value *is_new = combiner == COMBINE_MAX ? build_binary(builder, &op_less, before, z)
                                          : build_binary(builder, &op_less, z, before);
  Element element = shape.dims[axis]->high <= INT32_MAX ? SNUG_I32 : SNUG_I64;
  Value *places = build_iota(builder, (Type){element, shape_part(shape, axis, shape.rank)},
                             dim_constant(builder->dims, 0));
  places = build_where(builder, is_new, build_broadcast(builder, places, shape),
                       build_scalar(builder, element, (Scalar){0}));
  places = build_cast(builder, build_cumulative(builder, places, axis, COMBINE_MAX), SNUG_I64);
  Value *sums =
      build_scatter(builder, build_filled(builder, (Type){SNUG_F64, shape}, (Scalar){0}),
                    build_cast(builder, gradient, SNUG_F64), &places, 1, axis, COMBINE_SUM);
  return build_cast(builder, sums, z->type.element);
}

// Each round of a loop reads one slice of the axis, which had better lie in one piece.
static Value *moved_to_front(Builder *builder, Value *x, int axis) {
  Value *moved = build_move_axis(builder, x, axis, 0);
  return axis > 0 && axis == x->type.shape.rank - 1 ? build_unary(builder, &op_copy, moved) : moved;
}

void gradient_cumulative(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  int axis = node->attributes->axis;
  Combiner combiner = node->attributes->combiner;
  Value *gradient = backward_gradient(backward, node->results[0]);
  if (combiner == COMBINE_SUM) {
    gradient = build_cumulative(builder, flipped(builder, gradient, axis), axis, COMBINE_SUM);
    backward_add(backward, node->inputs[0], flipped(builder, gradient, axis));
    return;
  }
  if ((combiner == COMBINE_MAX || combiner == COMBINE_MIN) &&
      axis == gradient->type.shape.rank - 1) {
    Value *z = backward_primal(backward, node->results[0]);
    backward_add(backward, node->inputs[0], extreme_gradient(builder, combiner, z, gradient));
    return;
  }
  Value *x = moved_to_front(builder, backward_primal(backward, node->inputs[0]), axis);
  gradient = moved_to_front(builder, gradient, axis);
  if (combiner == COMBINE_LOG_SUM_EXP) {
    gradient = log_sum_exp_gradient(builder, x, gradient);
  } else {
    Value *z = moved_to_front(builder, backward_primal(backward, node->results[0]), axis);
    gradient = recurrence_gradient(builder, combiner, x, z, gradient);
  }
  backward_add(backward, node->inputs[0], build_move_axis(builder, gradient, 0, axis));
}
