// Builds a node for one tile of a factor.
//
// Most nodes only get shorter operands. A loop or a branch is copied with its blocks, in one of
// two ways. Tiled along its rounds, a loop becomes a shorter loop, whose nodes add the tile's
// start to the round, so that no random draw changes. Along any other factor, each node inside is
// tiled.
#include "passes/analysis/tiling.h"

#include <string.h>

#include "ir/copy.h"
#include "ir/ops/control_axes.h"
#include "passes/analysis/inspect.h"
#include "passes/dials.h"

// How the nodes inside one loop or branch are tiled.
typedef struct ControlTiling {
  const Tile *tile;
  Map factors; // From an old node that is tiled to its NodeFactor.
  // For a tile of a loop's rounds: the old symbol, the new one, and each capture's tiled axis.
  const Symbol *old_round;
  const Symbol *new_round;
  Map row_axes;
} ControlTiling;

int factor_axis(const int16_t *factors, int rank, int factor) {
  for (int axis = 0; axis < rank; axis++) {
    if (factors[axis] == factor) {
      return axis;
    }
  }
  return NO_AXIS;
}

const Dim *tiled_misfit(const TiledNode *tiled, const Dim *extent) {
  const Node *node = tiled->node;
  int inputs = node_tensor_count(node);
  for (int i = 0; i < inputs + node->result_count; i++) {
    const Value *value = i < inputs ? node->inputs[i] : node->results[i - inputs];
    int axis = i < inputs ? tiled_operand_axis(tiled, i) : tiled_result_axis(tiled, i - inputs);
    if (axis != NO_AXIS && !dim_exact_divide(value->type.shape.dims[axis], extent)) {
      return value->type.shape.dims[axis];
    }
  }
  return NULL;
}

const Dim *tile_scale(const Tile *tile, const Value *whole, int axis) {
  return dim_exact_divide(whole->type.shape.dims[axis], tile->extent);
}

Value *tile_slice(const Tile *tile, Value *whole, int axis) {
  const Dim *scale = tile_scale(tile, whole, axis);
  return build_slice_axis(tile->builder, whole, axis, dim_multiply(tile->start, scale),
                          dim_multiply(tile->length, scale));
}

int64_t tile_unit(const Dim *extent, int64_t grain) {
  while (!dim_exact_divide(extent, dim_constant(extent->table, grain))) {
    grain /= 2;
  }
  return grain;
}

// Equal loops that come from one call site, as those of repeated layers do, share their round. All
// their dimensions are then the same, and the arithmetic on those is done once.
static Symbol *tile_round(const Tile *tile, const char *name, int64_t step, const Dim *count) {
  Builder *builder = tile->builder;
  name = string_format(builder->context, "%s%d", name, builder->block->depth);
  uint64_t key[] = {call_site_of(builder->context->location), hash_bytes(name, strlen(name)),
                    (uint64_t)tile->length->id, (uint64_t)step};
  Symbol *round = map_get_bytes(&builder->rounds, key, sizeof key);
  if (!round) {
    round = symbol_below(SYMBOL_ROUND, name, count);
    map_put_bytes(builder->function->arena, &builder->rounds, key, sizeof key, round);
  }
  return round;
}

LoopPlan tile_open_loop(Tile *tile, const char *name, int64_t step) {
  const Dim *count = dim_ceil_divide(tile->length, step);
  Symbol *round = tile_round(tile, name, step, count);
  const Dim *done = dim_scale(round->dim, step);
  tile->start = dim_add(tile->start, done);
  tile->length = dim_min(dim_constant(done->table, step), dim_subtract(tile->length, done));
  round->tile = tile->length;
  builder_open(tile->builder);
  return (LoopPlan){.round = round, .count = count, .is_tiled = true};
}

// The node's attributes in terms of the shorter loop's round. A capture that is read by rows has
// only the tile's rows.
static const Attributes *with_new_round(const ControlTiling *tiling, const Node *node) {
  if (!tiling->old_round || !node_mentions(node, tiling->old_round)) {
    return node->attributes;
  }
  const int *row_axis = node->op == &op_slice ? map_get(&tiling->row_axes, node->inputs[0]) : NULL;
  const Dim *inner = tiling->new_round->dim;
  Attributes *with = node_attributes_at(tiling->tile->builder->context, node, tiling->old_round,
                                        dim_add(tiling->tile->start, inner));
  if (row_axis && *row_axis != NO_AXIS) {
    const Dim *start =
        dim_substitute(node->attributes->starts[*row_axis], tiling->old_round, inner);
    with->starts = shape_with((Shape){node_axis_count(node), with->starts}, *row_axis, start).dims;
  }
  return with;
}

static const Node *add_inner_node(NodeCopier *copier, const Node *node, Value **inputs) {
  const ControlTiling *tiling = copier->data;
  const NodeFactor *own = map_get(&tiling->factors, node);
  Node model = *node;
  model.attributes = with_new_round(tiling, node);
  return own ? tile_build_node(tiling->tile,
                               &(TiledNode){node, own->rule, own->factor, .escapes = {false}},
                               inputs)
             : copier_add_like(copier, &model, inputs);
}

// Gives the attributes of the shorter loop.
static const Attributes *start_rounds(ControlTiling *tiling, const TiledNode *tiled) {
  Context *context = tiling->tile->builder->context;
  const Node *loop = tiled->node;
  Attributes *with = COPY_ARRAY(context, Attributes, loop->attributes, 1);
  with->dim = tiling->tile->length;
  tiling->old_round = with->symbol;
  tiling->new_round = with->symbol = symbol_below(SYMBOL_ROUND, with->symbol->name, with->dim);
  Stack *stacks = NEW_ARRAY(context, Stack, loop->result_count - loop->operand_count);
  for (int i = 0; i < loop->result_count - loop->operand_count; i++) {
    stacks[i] = with->stacks[i];
    stacks[i].extent = dim_multiply(with->dim, stacks[i].step);
  }
  with->stacks = stacks;
  for (int i = loop->operand_count; i < loop->input_count; i++) {
    int axis = tiled_operand_axis(tiled, i);
    map_put(context, &tiling->row_axes, loop->inputs[i], COPY_ARRAY(context, int, &axis, 1));
  }
  return with;
}

static const Node *build_control(const Tile *tile, const TiledNode *tiled, Value **inputs) {
  ControlTiling tiling = {.tile = tile};
  NodeCopier copier = {tile->builder, .data = &tiling, .add = add_inner_node};
  Node model = *tiled->node;
  for (int i = model.operand_count; i < model.input_count; i++) {
    map_put(tile->builder->context, &copier.copies, model.inputs[i], inputs[i]);
  }
  if (tiled_kind(tiled) == FACTOR_SEQUENTIAL) {
    model.attributes = start_rounds(&tiling, tiled);
  } else {
    tiling.factors = control_inner_factors(tile->builder->module, tiled->node, tiled->factor);
  }
  return copier_add_like(&copier, &model, inputs);
}

const Node *tile_build_node(const Tile *tile, const TiledNode *tiled, Value **inputs) {
  if (tiled->node->block_count > 0) {
    return build_control(tile, tiled, inputs);
  }
  Node model = *tiled->node;
  if (model.attributes->shape.rank > 0) {
    Attributes *with = COPY_ARRAY(tile->builder->context, Attributes, model.attributes, 1);
    int axis = tiled_result_axis(tiled, 0);
    const Dim *scale = tile_scale(tile, model.results[0], axis);
    with->shape = shape_with(with->shape, axis, dim_multiply(tile->length, scale));
    if (model.op->class == CLASS_IOTA) {
      with->dim = dim_add(with->dim, dim_multiply(tile->start, scale));
    }
    model.attributes = with;
  }
  return builder_add_like(tile->builder, &model, inputs, NULL);
}
