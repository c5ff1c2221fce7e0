// The gradients of the primitives that move data: each element's goes back to where it came from.
#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"
#include "ir/picks.h"

enum { MOST_UNROLLED_TAPS = 16 };

static Value *gradient_of(Backward *backward, const Node *node) {
  return backward_gradient(backward, node->results[0]);
}

static Values primals_from(Backward *backward, const Node *node, int first) {
  int count = node->operand_count - first;
  Values primals = {NEW_ARRAY(backward->builder->context, Value *, count), count, count};
  for (int i = 0; i < count; i++) {
    primals.items[i] = backward_primal(backward, node->inputs[first + i]);
  }
  return primals;
}

// For a reshape too.
void gradient_copy(Backward *backward, const Node *node) {
  backward_add(
      backward, node->inputs[0],
      build_reshape(backward->builder, gradient_of(backward, node), operand_shape(node, 0)));
}

void gradient_broadcast(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  Shape to = result_shape(node);
  Shape from = shape_with_rank(builder->dims, operand_shape(node, 0), to.rank);
  uint32_t axes = 0;
  for (int axis = 0; axis < to.rank; axis++) {
    axes |= (uint32_t)(from.dims[axis] != to.dims[axis]) << axis;
  }
  Value *gradient = gradient_of(backward, node);
  gradient = axes ? build_reduce(builder, gradient, axes, COMBINE_SUM) : gradient;
  backward_add(backward, node->inputs[0], build_reshape(builder, gradient, operand_shape(node, 0)));
}

void gradient_transpose(Backward *backward, const Node *node) {
  int inverse[MAX_RANK];
  permutation_invert(node->attributes->permutation, result_shape(node).rank, inverse);
  backward_add(backward, node->inputs[0],
               build_transpose(backward->builder, gradient_of(backward, node), inverse));
}

// A slice of everything can only flip axes, which undoes itself.
void gradient_slice(Backward *backward, const Node *node) {
  if (shape_equal(result_shape(node), operand_shape(node, 0))) {
    backward_add(backward, node->inputs[0],
                 build_slice(backward->builder, gradient_of(backward, node), result_shape(node),
                             node->attributes->starts, node->attributes->steps));
    return;
  }
  SliceGradient patch = {node->attributes->starts, node->attributes->steps,
                         gradient_of(backward, node)};
  backward_add_patch(backward, node->inputs[0], patch);
}

// The elements that are `tap` into their windows are a strided slice.
static void add_tap(Backward *backward, const Node *node, Value *gradient, int64_t tap) {
  Builder *builder = backward->builder;
  const Attributes *with = node->attributes;
  int rank = operand_shape(node, 0).rank;
  const Dim **starts = NEW_ARRAY(builder->context, const Dim *, rank);
  int64_t *steps = NEW_ARRAY(builder->context, int64_t, rank);
  for (int axis = 0; axis < rank; axis++) {
    starts[axis] = dim_constant(builder->dims, axis == with->axis ? tap * with->dilation : 0);
    steps[axis] = axis == with->axis ? with->stride : 1;
  }
  Value *part = build_slice_axis(builder, gradient, rank, dim_constant(builder->dims, tap),
                                 dim_constant(builder->dims, 1));
  part = build_reshape(builder, part, shape_part(gradient->type.shape, 0, rank));
  backward_add_patch(backward, node->inputs[0], (SliceGradient){starts, steps, part});
}

// Long windows are scattered, by their own positions along the axis.
static void add_windows(Backward *backward, const Node *node, Value *gradient) {
  Builder *builder = backward->builder;
  const Attributes *with = node->attributes;
  Shape shape = operand_shape(node, 0);
  Type line = {SNUG_I64, shape_part(shape, with->axis, with->axis + 1)};
  Value *positions =
      build_unfold(builder, build_iota(builder, line, dim_constant(builder->dims, 0)), 0, with->dim,
                   with->stride, with->dilation);
  Shape picks = shape_join(builder->dims, shape_part(shape, 0, with->axis), positions->type.shape);
  Values indices = {0};
  PUSH(builder->context, indices, build_broadcast(builder, positions, picks));
  gradient = build_move_axis(builder, gradient, shape.rank, with->axis + 1);
  backward_add_picks(backward, node->inputs[0], (GatherGradient){indices, with->axis, gradient});
}

void gradient_unfold(Backward *backward, const Node *node) {
  const Dim *size = node->attributes->dim;
  Value *gradient = gradient_of(backward, node);
  if (!dim_is_constant(size) || size->constant > MOST_UNROLLED_TAPS) {
    add_windows(backward, node, gradient);
    return;
  }
  for (int64_t tap = 0; tap < size->constant; tap++) {
    add_tap(backward, node, gradient, tap);
  }
}

void gradient_concat(Backward *backward, const Node *node) {
  int axis = node->attributes->axis;
  Value *gradient = gradient_of(backward, node);
  const Dim *start = dim_constant(backward->builder->dims, 0);
  for (int i = 0; i < node->operand_count; i++) {
    const Dim *length = operand_shape(node, i).dims[axis];
    if (backward_wants(backward, node->inputs[i])) {
      backward_add(backward, node->inputs[i],
                   build_slice_axis(backward->builder, gradient, axis, start, length));
    }
    start = dim_add(start, length);
  }
}

void gradient_update(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  const Attributes *with = node->attributes;
  Value *gradient = gradient_of(backward, node);
  backward_add(backward, node->inputs[1],
               build_slice(builder, gradient, operand_shape(node, 1), with->starts, with->steps));
  backward_add(backward, node->inputs[0],
               build_update(builder, gradient, filled_like(builder, node->inputs[1], 0),
                            with->starts, with->steps));
}

void gradient_gather(Backward *backward, const Node *node) {
  Value *gradient = gradient_of(backward, node);
  GatherGradient picks = {primals_from(backward, node, 1), node->attributes->batch_rank, gradient};
  backward_add_picks(backward, node->inputs[0], picks);
}

// For each update: whether it is the last at its index, and so the one that stays.
static Value *survivors(Builder *builder, const Node *node, Values indices) {
  Shape picks = indices.items[0]->type.shape;
  Value *numbers = build_positions(builder, picks);
  int batch_rank = node->attributes->batch_rank;
  Shape rows = shape_part(result_shape(node), 0, batch_rank + indices.count);
  Value *last = build_last_picks(builder, rows, indices.items, batch_rank);
  Shape shape = operand_shape(node, 1);
  uint32_t window = (1U << shape.rank) - (1U << picks.rank);
  return build_spread(builder, build_binary(builder, &op_equal, last, numbers), shape, window);
}

void gradient_scatter(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  int batch_rank = node->attributes->batch_rank;
  Value *gradient = gradient_of(backward, node);
  Values indices = primals_from(backward, node, 2);
  Value *picked = build_gather(builder, gradient, indices.items, indices.count, batch_rank);
  if (node->attributes->combiner == COMBINE_NONE) {
    Value *zeros = filled_like(builder, picked, 0);
    if (shape_count(builder->dims, shape_part(indices.items[0]->type.shape, batch_rank,
                                              indices.items[0]->type.shape.rank))
            ->high > 1) {
      picked = build_where(builder, survivors(builder, node, indices), picked, zeros);
    }
    gradient = build_scatter(builder, gradient, zeros, indices.items, indices.count, batch_rank,
                             COMBINE_NONE);
  }
  backward_add(backward, node->inputs[0], gradient);
  backward_add(backward, node->inputs[1], picked);
}

void gradient_topk(Backward *backward, const Node *node) {
  Value *gradient = gradient_of(backward, node);
  Values indices = {0};
  PUSH(backward->builder->context, indices, backward_primal(backward, node->results[1]));
  backward_add_picks(backward, node->inputs[0],
                     (GatherGradient){indices, result_shape(node).rank - 1, gradient});
}
