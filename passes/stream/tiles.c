// Rewrites a region as a loop over tiles.
//
// Inside, a value is invariant, a slice or a partial result. The loop stacks the slices that
// escape, and carries each partial result, merging the tile's into it. A loop that carries
// something cannot be shared among threads, so it is put inside one that can: a loop over a fixed
// number of chunks, whose partial results are merged at the end.
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

typedef struct Tiler {
  Rewriter *rewriter;
  Builder *builder;
  const Region *region;
  const bool *is_stored;
  Map members; // From an old node to its member.
  Map tiles;   // From an old value to its tile.
  Cut cut;
} Tiler;

// A result of the loop, and the old value that it stands for.
typedef struct Outcome {
  const Member *member;
  int index;
  Value *value;
  const Member *last; // To add to it. That one's result is what it stands for.
} Outcome;

typedef Vector(Outcome) Outcomes;

// For each operand of each member: its whole value, or null if a member makes it in tiles.
typedef Value ***Outside;

static Tiler tiler_new(Rewriter *rewriter, const Region *region) {
  Tiler tiler = {.rewriter = rewriter, .builder = rewriter->builder, .region = region};
  tiler.cut =
      (Cut){tiler.builder, region->extent, dim_constant(tiler.builder->dims, 0), region->extent};
  for (int i = 0; i < region->members.count; i++) {
    const Member *member = &region->members.items[i];
    map_put(tiler.builder->context, &tiler.members, member->node, member);
  }
  return tiler;
}

// The region's checks concern sizes alone, so they are made once, outside the loop: on whatever
// goes in and on whatever comes out.
static Value *checked(const Tiler *tiler, Value *value) {
  FOR_EACH (member, tiler->region->members) {
    if (member.node->op == &op_require) {
      value = build_require_like(tiler->builder, value, member.node);
    }
  }
  return value;
}

static bool is_made_in_tiles(const Tiler *tiler, const Member *user, int operand) {
  const Value *value = user->node->inputs[operand];
  const Member *producer = map_get(&tiler->members, value->node);
  int axis = member_operand_axis(user, operand);
  return producer && axis >= 0 && member_axis_of(producer, value->index) == axis;
}

// The member whose partial sum this one adds to, or null. A base that is a member only because
// another operand reads it in tiles is no partial sum: it exists whole before the loop.
static const Member *sum_continued(const Tiler *tiler, const Member *member) {
  if (!member_accumulates(member) || member->node->block_count > 0) {
    return NULL;
  }
  const Member *base = map_get(&tiler->members, member->node->inputs[0]->node);
  return base && member_kind(base) == FACTOR_REDUCED ? base : NULL;
}

static Outside outside_operands(const Tiler *tiler) {
  Context *context = tiler->builder->context;
  Outside outside = NEW_ARRAY(context, Value **, tiler->region->members.count);
  FOR_EACH (member, tiler->region->members) {
    outside[member_at] = NEW_ARRAY(context, Value *, node_tensor_count(member.node));
    for (int i = 0; i < node_tensor_count(member.node); i++) {
      if (!is_made_in_tiles(tiler, &member, i) && !(i == 0 && sum_continued(tiler, &member))) {
        Value *whole = rewrite_get(tiler->rewriter, member.node->inputs[i]);
        outside[member_at][i] = value_is_literal(whole) ? whole : checked(tiler, whole);
      }
    }
  }
  return outside;
}

static bool is_repacked(const Region *region, const Value *value) {
  return value_is(value, &op_pack) && region->repack_bytes > 0 &&
         value_bytes(value) >= region->repack_bytes;
}

static Value **tile_operands(const Tiler *tiler, const Member *member, Value *const *outside) {
  const Node *node = member->node;
  Value **operands = NEW_ARRAY(tiler->builder->context, Value *, node_tensor_count(node) + 1);
  for (int i = 0; i < node_tensor_count(node); i++) {
    int axis = member_operand_axis(member, i);
    Value *whole = outside[i];
    operands[i] = whole ? whole : map_get(&tiler->tiles, node->inputs[i]);
    if (whole && axis < 0 && is_repacked(tiler->region, whole)) {
      operands[i] =
          builder_add_like(tiler->builder, whole->node, whole->node->inputs, NULL)->results[0];
    } else if (whole && axis >= 0) {
      operands[i] = cut_slice(&tiler->cut, whole, axis);
    }
  }
  return operands;
}

static Value *const *tile_node(const Tiler *tiler, const Member *member, Value **operands) {
  return member->node->op == &op_require ? operands
                                         : cut_member(&tiler->cut, member, operands)->results;
}

static bool is_top_k(const Member *member) {
  return member_kind(member) == FACTOR_REDUCED && member->rule->combiner == COMBINE_TOP_K;
}

static Element carried_element(const Node *node) {
  return node->op == &op_cumulative ? running_element(node) : node->results[0]->type.element;
}

// What a member carries before the first tile. A sequential one carries its last slice.
static Value *first_carry(Builder *builder, const Member *member, int index) {
  const Node *node = member->node;
  Type type = node->results[index]->type;
  if (is_top_k(member)) {
    bool is_float = snug_element_is_float(type.element);
    Scalar worst = node->attributes->largest ? scalar_lowest(type.element)
                                             : (is_float ? (Scalar){.real = __builtin_nan("")}
                                                         : scalar_highest(type.element));
    return build_filled(builder, type, index == 0 ? worst : scalar_highest(SNUG_I64));
  }
  Combiner combiner = member->rule->combiner;
  if (member_kind(member) == FACTOR_SEQUENTIAL) {
    type.shape = shape_with(type.shape, member_result_axis(member), dim_constant(builder->dims, 1));
    type.element = running_element(node);
    combiner = node->attributes->combiner;
  }
  return build_filled(builder, type, combiner_identity(combiner, type.element));
}

// The factors of a tile, with the product of all earlier tiles multiplied into the first.
static Value *continued_factors(Builder *builder, const Node *node, Value *factors,
                                Value *carried) {
  Shape shape = factors->type.shape;
  bool is_running = node->op == &op_cumulative;
  uint32_t axes = is_running ? axes_from(node->attributes->axis, 1) : node->attributes->axes;
  Shape along = shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    along = axes >> axis & 1 ? along : shape_with(along, axis, dim_constant(builder->dims, 1));
  }
  Value *is_first = build_binary(builder, &op_equal, build_positions(builder, along),
                                 build_scalar(builder, SNUG_I64, (Scalar){0}));
  factors = build_cast(builder, factors, carried_element(node));
  carried = is_running ? build_broadcast(builder, carried, shape)
                       : build_spread(builder, carried, shape, axes);
  return build_where(builder, build_broadcast(builder, is_first, shape),
                     build_binary(builder, &op_multiply, carried, factors), factors);
}

// The member's result for this tile and all before it. A running one is as wide as `carried`.
static Value *result_so_far(const Tiler *tiler, const Member *member, Value **operands,
                            Value *carried) {
  Builder *builder = tiler->builder;
  if (member_keeps_order(member)) {
    operands[0] = continued_factors(builder, member->node, operands[0], carried);
    return tile_node(tiler, member, operands)[0];
  }
  Value *tile = tile_node(tiler, member, operands)[0];
  return build_binary(builder, combiner_op(member->rule->combiner),
                      build_broadcast(builder, carried, tile->type.shape),
                      build_cast(builder, tile, carried_element(member->node)));
}

// Adds the tile of a member that carries something, and replaces what it carries.
static Value *advance(const Tiler *tiler, const Member *member, Value **operands, Value **carried) {
  Builder *builder = tiler->builder;
  const Node *node = member->node;
  if (is_top_k(member)) {
    const Dim *scale = cut_scale(&tiler->cut, node->inputs[0], member_operand_axis(member, 0));
    const Node *merge =
        build_topk_merge(builder, carried[0], carried[1], operands[0], NULL,
                         dim_multiply(tiler->cut.start, scale), node->attributes->largest);
    carried[0] = merge->results[0];
    carried[1] = merge->results[1];
    return NULL;
  }
  if (member_accumulates(member)) {
    operands[0] = carried[0];
    carried[0] = tile_node(tiler, member, operands)[0];
    return NULL;
  }
  Value *tile = result_so_far(tiler, member, operands, carried[0]);
  if (member_kind(member) == FACTOR_REDUCED) {
    carried[0] = tile;
    return NULL;
  }
  Shape shape = tile->type.shape;
  int axis = member_result_axis(member);
  carried[0] = build_slice_axis(builder, tile, axis, dim_offset(shape.dims[axis], -1),
                                dim_constant(builder->dims, 1));
  return build_cast(builder, tile, node->results[0]->type.element);
}

// Whether the loop over tiles carries something for a result of the member.
static bool is_carried(const Member *member, int result) {
  return member_kind(member) == FACTOR_SEQUENTIAL || member_axis_of(member, result) < 0;
}

// A loop starts its sums from what the last tile left. `*carried` moves on past them.
static Value *const *tile_loop(const Tiler *tiler, const Member *member, Value **operands,
                               Value ***carried) {
  for (int i = 0, sums = 0; i < member->node->operand_count; i++) {
    operands[i] = is_carried(member, i) ? (*carried)[sums++] : operands[i];
  }
  Value *const *results = tile_node(tiler, member, operands);
  for (int i = 0; i < member->node->operand_count; i++) {
    if (is_carried(member, i)) {
      *(*carried)++ = results[i];
    }
  }
  return results;
}

// `carried` has an item for each result that is carried, in order.
static void build_members(Tiler *tiler, Outside outside, Value **carried) {
  Context *context = tiler->builder->context;
  Map carries = {0}; // From a member's node to what it carries.
  FOR_EACH (member, tiler->region->members) {
    const Node *node = member.node;
    context->location = node->location;
    Value **operands = tile_operands(tiler, &member, outside[member_at]);
    Value *running = NULL;
    Value *const *results = &running;
    if (member_kind(&member) == FACTOR_PARALLEL) {
      results = tile_node(tiler, &member, operands);
    } else if (node->op == &op_loop) {
      results = tile_loop(tiler, &member, operands, &carried);
    } else {
      const Member *earlier = sum_continued(tiler, &member);
      Value **own = earlier ? map_get(&carries, earlier->node) : carried;
      map_put(context, &carries, node, own);
      running = advance(tiler, &member, operands, own);
      carried += earlier ? 0 : node->result_count;
    }
    for (int i = 0; results[0] && i < node->result_count; i++) {
      results[i]->name = node->results[i]->name;
      map_put(context, &tiler->tiles, node->results[i], results[i]);
    }
  }
}

Value *region_build_part(Rewriter *rewriter, const Region *region, const Dim *start,
                         const Dim *length) {
  Tiler tiler = tiler_new(rewriter, region);
  tiler.cut.start = start;
  tiler.cut.length = length;
  Value *nothing_carried[2] = {NULL};
  build_members(&tiler, outside_operands(&tiler), nothing_carried);
  return checked(&tiler, map_get(&tiler.tiles, LAST(region->members).node->results[0]));
}

static void continue_outcome(Outcomes outcomes, const Member *earlier, const Member *member) {
  for (int i = 0; i < outcomes.count; i++) {
    outcomes.items[i].last = outcomes.items[i].last == earlier ? member : outcomes.items[i].last;
  }
}

static Outcomes list_outcomes(const Tiler *tiler, int *carried_count) {
  Outcomes outcomes = {0};
  for (int is_stacked = 0; is_stacked < 2; is_stacked++) {
    *carried_count = outcomes.count;
    for (int at = 0; at < tiler->region->members.count; at++) {
      const Member *member = &tiler->region->members.items[at];
      if (sum_continued(tiler, member)) {
        continue_outcome(outcomes, sum_continued(tiler, member), member);
        continue;
      }
      for (int i = 0; i < member->node->result_count; i++) {
        bool stacks = member->escapes[i] && member_axis_of(member, i) >= 0 &&
                      tiler->is_stored[member->node->results[i]->id];
        if (is_stacked ? stacks : is_carried(member, i)) {
          PUSH(tiler->builder->context, outcomes, (Outcome){member, i, NULL, member});
        }
      }
    }
  }
  return outcomes;
}

static const Value *old_value(Outcome outcome) {
  return outcome.last->node->results[outcome.index];
}

static Stack stack_for(const Tiler *tiler, Outcome outcome, int64_t step, const Dim *extent) {
  int axis = member_axis_of(outcome.member, outcome.index);
  const Dim *scale = cut_scale(&tiler->cut, old_value(outcome), axis);
  return (Stack){axis, dim_scale(scale, step), dim_multiply(extent, scale)};
}

static void take_results(const Node *loop, Outcomes outcomes) {
  for (int i = 0; i < outcomes.count; i++) {
    outcomes.items[i].value = loop->results[i];
    loop->results[i]->name = old_value(outcomes.items[i])->name;
  }
}

static void build_tile_loop(Tiler tiler, Outside outside, Outcomes outcomes, int carried_count) {
  Builder *builder = tiler.builder;
  const Location *location = builder->context->location;
  Value **initial = NEW_ARRAY(builder->context, Value *, carried_count);
  Value **results = NEW_ARRAY(builder->context, Value *, outcomes.count);
  Stack *stacks = NEW_ARRAY(builder->context, Stack, outcomes.count);
  for (int i = 0; i < carried_count; i++) {
    const Member *member = outcomes.items[i].member;
    initial[i] = member_accumulates(member)
                     ? outside[member - tiler.region->members.items][outcomes.items[i].index]
                     : first_carry(builder, member, outcomes.items[i].index);
  }
  const Dim *extent = tiler.cut.length;
  LoopPlan plan = cut_open_loop(&tiler.cut, "tile", tiler.region->tile);
  for (int i = 0; i < carried_count; i++) {
    results[i] = builder_parameter(builder, initial[i]->type, old_value(outcomes.items[i])->name);
  }
  build_members(&tiler, outside, results);
  for (int i = carried_count; i < outcomes.count; i++) {
    results[i] = map_get(&tiler.tiles, old_value(outcomes.items[i]));
    stacks[i] = stack_for(&tiler, outcomes.items[i], tiler.region->tile, extent);
  }
  plan.stacks = stacks + carried_count;
  builder->context->location = location;
  take_results(build_loop(builder, plan, initial, builder_close(builder, results, outcomes.count)),
               outcomes);
}

// Top-k lists are laid end to end. Other partial results get a new leading axis.
static Value *as_chunk(Builder *builder, Outcome outcome, const Dim *count, Stack *stack) {
  Shape shape = outcome.value->type.shape;
  if (is_top_k(outcome.member)) {
    const Dim *k = shape.dims[shape.rank - 1];
    *stack = (Stack){shape.rank - 1, k, dim_multiply(k, count)};
    return outcome.value;
  }
  const Dim *one = dim_constant(builder->dims, 1);
  *stack = (Stack){0, one, count};
  return build_reshape(builder, outcome.value, shape_join(builder->dims, (Shape){1, &one}, shape));
}

static void merge_chunks(Builder *builder, Outcome *outcomes, int count) {
  for (Outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
    const Member *member = outcome->member;
    builder->context->location = member->node->location;
    if (!is_top_k(member)) {
      outcome->value = build_reduce(builder, outcome->value, 1, member->rule->combiner);
    } else if (outcome->index == 0) {
      Value *values = first_carry(builder, member, 0);
      Value *indices = first_carry(builder, member, 1);
      const Node *merge =
          build_topk_merge(builder, values, indices, outcome[0].value, outcome[1].value,
                           dim_constant(builder->dims, 0), member->node->attributes->largest);
      outcome[0].value = merge->results[0];
      outcome[1].value = merge->results[1];
    }
  }
}

static void build_chunk_loop(Tiler tiler, Outside outside, Outcomes outcomes, int carried_count) {
  Builder *builder = tiler.builder;
  const Region *region = tiler.region;
  int64_t step =
      size_round_up(size_ceil_divide(region->extent->high, region->chunks), region->tile);
  Value **results = NEW_ARRAY(builder->context, Value *, outcomes.count);
  Stack *stacks = NEW_ARRAY(builder->context, Stack, outcomes.count);
  LoopPlan plan = cut_open_loop(&tiler.cut, "chunk", step);
  build_tile_loop(tiler, outside, outcomes, carried_count);
  FOR_EACH (outcome, outcomes) {
    if (outcome_at < carried_count) {
      results[outcome_at] = as_chunk(builder, outcome, plan.count, &stacks[outcome_at]);
    } else {
      results[outcome_at] = outcome.value;
      stacks[outcome_at] = stack_for(&tiler, outcome, step, region->extent);
    }
  }
  plan.stacks = stacks;
  take_results(build_loop(builder, plan, NULL, builder_close(builder, results, outcomes.count)),
               outcomes);
  merge_chunks(builder, outcomes.items, carried_count);
}

void region_build_loop(Rewriter *rewriter, const Survey *survey, const Region *region) {
  Tiler tiler = tiler_new(rewriter, region);
  tiler.is_stored = survey->is_stored;
  int carried_count = 0;
  Outcomes outcomes = list_outcomes(&tiler, &carried_count);
  (region->chunks > 1 ? build_chunk_loop : build_tile_loop)(tiler, outside_operands(&tiler),
                                                            outcomes, carried_count);
  FOR_EACH (outcome, outcomes) {
    if (outcome_at >= carried_count || member_kind(outcome.member) == FACTOR_REDUCED) {
      rewrite_set(rewriter, old_value(outcome), checked(&tiler, outcome.value));
    }
  }
}
