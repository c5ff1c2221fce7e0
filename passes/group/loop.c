// Builds the loop of a region.
//
// The picks are numbered in row-major order, and sorted by the matrix that they name. A round takes
// a run of them that name one matrix, which are its *rows*. In the round, each value of the region
// is [rows, its other axes...], without any axes of length 1. What comes from outside is gathered,
// and the root's rows are scattered into the result, which the loop carries.
#include "ir/picks.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/stacks.h"
#include "passes/analysis/tiling.h"
#include "passes/group/group.h"
#include "support/sizes.h"

enum {
  MOST_ROWS = 256, // Of a round. This bounds its memory, and a product is at full speed by then.
  // So few picks, from so many times as many matrices, seldom repeat. Each is a round, unsorted.
  FEW_PICKS = 16,
  MATRICES_PER_PICK = 4,
  LONG_SUM = 1024, // A scatter adds its terms one by one, so more than these are added in f64.
};

typedef struct GroupLoop {
  Rewriter *rewriter;
  Builder *builder;
  Shape picks;    // The shape of the indices.
  Value *members; // i64[rows]: the numbers of the round's picks.
  Map rows;       // From an old value of the region.
} GroupLoop;

static Value *size_scalar(Builder *builder, const Dim *size) {
  return build_iota(builder, (Type){.element = SNUG_I64}, size);
}

static Value *integer(Builder *builder, int64_t number) {
  return build_scalar(builder, SNUG_I64, (Scalar){.integer = number});
}

static Type integers(Builder *builder, const Dim *count) {
  return (Type){SNUG_I64, shape_new(builder->dims, &count, 1)};
}

static Value *element_at(Builder *builder, Value *list, Value *index) {
  return build_gather(builder, list, &index, 1, 0);
}

static Value *flattened(Builder *builder, Value *x) {
  return build_reshape(builder, x,
                       integers(builder, shape_count(builder->dims, x->type.shape)).shape);
}

// The axes that a value lacks in a round.
static uint32_t dropped_axes(const Value *value, PickAxes axes) {
  return pick_axes_set(axes) | shape_unit_axes(value->type.shape);
}

static Shape kept_shape(Builder *builder, const Value *value, PickAxes axes) {
  return shape_of_axes(builder->dims, value->type.shape, ~dropped_axes(value, axes));
}

// Fills `order` with the value's axes: those of the picks in their order, and then the others.
static void picks_first(const Value *value, PickAxes axes, int *order) {
  for (int i = 0; i < MAX_RANK; i++) {
    if (axes.of[i] != NO_AXIS) {
      *order++ = axes.of[i];
    }
  }
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    if (!(pick_axes_set(axes) >> axis & 1)) {
      *order++ = axis;
    }
  }
}

// Fills `places` with each row's index along those of the picks' axes that a value has, and
// returns how many they are.
static int places_of_rows(const GroupLoop *loop, PickAxes axes, Value **places) {
  Builder *builder = loop->builder;
  Shape picks = loop->picks;
  int count = 0;
  for (int i = 0; i < picks.rank; i++) {
    if (axes.of[i] != NO_AXIS) {
      const Dim *stride = shape_count(builder->dims, shape_part(picks, i + 1, picks.rank));
      Value *place =
          build_binary(builder, &op_floor_divide, loop->members, size_scalar(builder, stride));
      places[count++] =
          build_binary(builder, &op_modulo, place, size_scalar(builder, picks.dims[i]));
    }
  }
  return count;
}

// The round

static Value *rows_of(const GroupLoop *loop, const Value *old, PickAxes axes) {
  Builder *builder = loop->builder;
  Value *rows = map_get(&loop->rows, old);
  if (rows) {
    return rows;
  }
  int order[MAX_RANK];
  picks_first(old, axes, order);
  Value *places[MAX_RANK];
  int count = places_of_rows(loop, axes, places);
  Shape kept = kept_shape(builder, old, axes);
  Shape shape = shape_join(builder->dims, loop->members->type.shape, kept);
  Value *whole = build_transpose(builder, rewrite_get(loop->rewriter, old), order);
  return count > 0 ? build_reshape(builder, build_gather(builder, whole, places, count, 0), shape)
                   : build_broadcast(builder, build_reshape(builder, whole, kept), shape);
}

// The one matrix that all rows of the round have picked.
static Value *matrix_of(const GroupLoop *loop, const Value *old) {
  Builder *builder = loop->builder;
  const Node *node = old->node;
  PickAxes after;
  weight_gather(builder->module, old, &after);
  if (node->op == &op_gather) {
    Value **operands = rewrite_operands(loop->rewriter, node);
    Value *first = element_at(builder, loop->members, integer(builder, 0));
    for (int i = 1; i < node->operand_count; i++) {
      operands[i] = element_at(builder, flattened(builder, operands[i]), first);
    }
    Value *matrix = build_gather(builder, operands[0], operands + 1, node->operand_count - 1, 0);
    return build_reshape(builder, matrix, kept_shape(builder, old, after));
  }
  Value *source = matrix_of(loop, node->inputs[0]);
  if (node->op == &op_cast) {
    return build_cast(builder, source, old->type.element);
  }
  PickAxes before;
  weight_gather(builder->module, node->inputs[0], &before);
  return build_view_of_each(builder, node, source, dropped_axes(node->inputs[0], before),
                            dropped_axes(old, after));
}

// The matrix is always the right operand. If `is_term`, a 16-bit result is not rounded yet.
static Value *product_rows(const GroupLoop *loop, PickedNode picked, bool is_term) {
  Builder *builder = loop->builder;
  const Node *node = picked.node;
  int weight = picked.weight;
  uint32_t kept = ~dropped_axes(node->inputs[weight], picked.operands[weight]);
  int batch = __builtin_popcount(kept & axes_from(0, node->attributes->batch_rank));
  int depth = __builtin_popcount(kept & product_depth_axes(node, weight));
  Value *x = rows_of(loop, node->inputs[!weight], picked.operands[!weight]);
  Value *matrix = matrix_of(loop, node->inputs[weight]);
  int own_rank = x->type.shape.rank - 1 - batch - depth;
  if (weight == 0) {
    x = build_swap_groups(builder, x, 1 + batch, depth);
    matrix = build_swap_groups(builder, matrix, batch, matrix->type.shape.rank - batch - depth);
  }
  x = build_move_axis(builder, x, 0, batch);
  Value *rows = build_contract(builder, is_term ? build_widened(builder, x) : x,
                               is_term ? build_widened(builder, matrix) : matrix, batch, depth);
  rows = build_move_axis(builder, rows, batch, 0);
  return weight == 0 ? build_swap_groups(builder, rows, 1 + batch, own_rank) : rows;
}

static Value *node_rows(const GroupLoop *loop, PickedNode picked, bool is_term) {
  Builder *builder = loop->builder;
  const Node *node = picked.node;
  if (node->op == &op_contract) {
    return product_rows(loop, picked, is_term);
  }
  Value **operands = NEW_ARRAY(builder->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    const Value *old = node->inputs[i];
    bool is_scalar = node->op->class == CLASS_ELEMENTWISE &&
                     old->type.shape.rank < node->results[0]->type.shape.rank;
    operands[i] =
        is_scalar ? rewrite_get(loop->rewriter, old) : rows_of(loop, old, picked.operands[i]);
  }
  if (node->op->class == CLASS_ELEMENTWISE) {
    return builder_add_like(builder, node, operands, NULL)->results[0];
  }
  return node->op == &op_reduce
             ? operands[0]
             : build_view_of_each(builder, node, operands[0],
                                  dropped_axes(node->inputs[0], picked.operands[0]),
                                  dropped_axes(node->results[0], picked.result));
}

// The picks

// The picks in the order of their matrices.
typedef struct SortedPicks {
  Value *matrices; // i64[picks]
  Value *numbers;  // i64[picks]
  Value *ends;     // i64[matrices]: where the run of each ends.
} SortedPicks;

static SortedPicks sort_picks(Builder *builder, Shape matrices, Value *const *indices) {
  Value *keys = flattened(builder, build_row_numbers(builder, matrices, indices, 0));
  const Node *sort = build_topk(builder, keys, keys->type.shape.dims[0], false);
  Value *none =
      build_filled(builder, integers(builder, shape_count(builder->dims, matrices)), (Scalar){0});
  Value *ones = build_filled(builder, keys->type, (Scalar){.integer = 1});
  Value *counts = build_scatter(builder, none, ones, &keys, 1, 0, COMBINE_SUM);
  return (SortedPicks){sort->results[0], sort->results[1],
                       build_cumulative(builder, counts, 0, COMBINE_SUM)};
}

static Value *ceil_divide(Builder *builder, Value *a, Value *b) {
  Value *before = build_binary(builder, &op_subtract, a, integer(builder, 1));
  return build_binary(builder, &op_add, build_binary(builder, &op_floor_divide, before, b),
                      integer(builder, 1));
}

// Takes the run that begins at `start`, or an even part of a long one. Returns where the next does.
static Value *take_run(GroupLoop *loop, SortedPicks sorted, Value *start) {
  Builder *builder = loop->builder;
  Value *end = element_at(builder, sorted.ends, element_at(builder, sorted.matrices, start));
  Value *left = build_binary(builder, &op_subtract, end, start);
  Value *count =
      ceil_divide(builder, left, ceil_divide(builder, left, integer(builder, MOST_ROWS)));
  const Symbol *rows =
      symbol_up_to(SYMBOL_DERIVED, "rows", 1,
                   dim_constant(builder->dims, size_min(shape_bound(loop->picks), MOST_ROWS)));
  build_bind(builder, count, rows, BIND_IN_RANGE);
  Value *steps = build_iota(builder, integers(builder, rows->dim), dim_constant(builder->dims, 0));
  loop->members = element_at(builder, sorted.numbers, build_binary(builder, &op_add, steps, start));
  return build_binary(builder, &op_add, start, count);
}

// The loop

// The root's result while it is carried: [the picks that it keeps, as one axis, its other axes...].
typedef struct Total {
  Shape picks;
  Type type;
  bool is_sum;
} Total;

static Total total_of(const GroupLoop *loop, PickedNode root) {
  Builder *builder = loop->builder;
  const Value *result = root.node->results[0];
  uint32_t kept = 0;
  for (int i = 0; i < loop->picks.rank; i++) {
    kept |= (uint32_t)(root.result.of[i] != NO_AXIS) << i;
  }
  Shape picks = shape_of_axes(builder->dims, loop->picks, kept);
  Shape summed = shape_of_axes(builder->dims, loop->picks, ~kept & ~shape_unit_axes(loop->picks));
  Element element = result->type.element;
  if (summed.rank > 0 && snug_element_is_float(element) && element != SNUG_F64) {
    element = shape_bound(summed) > LONG_SUM ? SNUG_F64 : SNUG_F32;
  }
  Shape first = integers(builder, shape_count(builder->dims, picks)).shape;
  Shape shape = shape_join(builder->dims, first, kept_shape(builder, result, root.result));
  return (Total){picks, {element, shape}, summed.rank > 0};
}

// Computes the region for the round's rows, and gives the next total.
static Value *build_round(GroupLoop *loop, const PickRegion *region, Total total, Value *so_far) {
  Builder *builder = loop->builder;
  Value *rows = NULL;
  for (int at = region->nodes.count - 1; at >= 0; at--) {
    PickedNode picked = region->nodes.items[at];
    builder->context->location = picked.node->location;
    rows = node_rows(loop, picked, at == 0 && total.is_sum);
    map_put(builder->context, &loop->rows, picked.node->results[0], rows);
  }
  Value *places[MAX_RANK];
  Value *place = places_of_rows(loop, region->nodes.items[0].result, places) > 0
                     ? build_row_numbers(builder, total.picks, places, 0)
                     : build_filled(builder, loop->members->type, (Scalar){0});
  return build_scatter(builder, so_far, build_cast(builder, rows, total.type.element), &place, 1, 0,
                       total.is_sum ? COMBINE_SUM : COMBINE_NONE);
}

static Value *loop_over_each(GroupLoop *loop, const PickRegion *region, Total total, Value *zeros) {
  Builder *builder = loop->builder;
  const Dim *count = shape_count(builder->dims, loop->picks);
  LoopPlan plan = {symbol_below(SYMBOL_ROUND, "pick", count), .count = count};
  builder_open(builder);
  Value *so_far = builder_parameter(builder, total.type, NULL);
  loop->members =
      build_iota(builder, integers(builder, dim_constant(builder->dims, 1)), plan.round->dim);
  Value *next = build_round(loop, region, total, so_far);
  return build_loop(builder, plan, &zeros, builder_close(builder, &next, 1))->results[0];
}

static Value *loop_over_runs(GroupLoop *loop, const PickRegion *region, Total total, Value *zeros) {
  enum { HAS_MORE, START, SO_FAR, CARRIED };
  Builder *builder = loop->builder;
  Value **operands = rewrite_operands(loop->rewriter, region->gather);
  Shape matrices = shape_part(operands[0]->type.shape, 0, region->gather->operand_count - 1);
  SortedPicks sorted = sort_picks(builder, matrices, operands + 1);
  const Dim *picks = shape_count(builder->dims, loop->picks);
  const Dim *most = dim_min(
      picks, dim_add(shape_count(builder->dims, matrices), dim_ceil_divide(picks, MOST_ROWS)));
  LoopPlan plan = {symbol_below(SYMBOL_ROUND, "run", most), most, .has_condition = true};
  Value *initial[] = {build_scalar(builder, SNUG_BOOL, (Scalar){.integer = 1}), integer(builder, 0),
                      zeros};
  builder_open(builder);
  Value *carried[CARRIED];
  for (int i = 0; i < CARRIED; i++) {
    carried[i] = builder_parameter(builder, initial[i]->type, NULL);
  }
  carried[START] = take_run(loop, sorted, carried[START]);
  carried[HAS_MORE] = build_binary(builder, &op_less, carried[START], size_scalar(builder, picks));
  carried[SO_FAR] = build_round(loop, region, total, carried[SO_FAR]);
  return build_loop(builder, plan, initial, builder_close(builder, carried, CARRIED))
      ->results[SO_FAR];
}

Value *build_grouped(Rewriter *rewriter, const PickRegion *region) {
  Builder *builder = rewriter->builder;
  const Node *gather = region->gather;
  GroupLoop loop = {rewriter, builder, .picks = gather->inputs[1]->type.shape};
  PickedNode root = region->nodes.items[0];
  Total total = total_of(&loop, root);
  int64_t picks = shape_bound(loop.picks);
  int64_t matrices =
      shape_bound(shape_part(gather->inputs[0]->type.shape, 0, gather->operand_count - 1));
  bool are_few = picks <= 1 || (picks <= FEW_PICKS && picks * MATRICES_PER_PICK <= matrices);
  Value *whole = (are_few ? loop_over_each : loop_over_runs)(
      &loop, region, total, build_filled(builder, total.type, (Scalar){0}));

  Type wanted = root.node->results[0]->type;
  int order[MAX_RANK] = {0};
  picks_first(root.node->results[0], root.result, order);
  Shape ordered = wanted.shape;
  for (int axis = 0; axis < ordered.rank; axis++) {
    ordered = shape_with(ordered, axis, wanted.shape.dims[order[axis]]);
  }
  int inverse[MAX_RANK];
  permutation_invert(order, ordered.rank, inverse);
  whole = build_transpose(builder, build_reshape(builder, whole, ordered), inverse);
  return build_cast(builder, whole, wanted.element);
}
