// Computes a softmax and the sums that it weights in one pass over tiles of the keys: the online
// softmax of Milakov and Gimelshein, as FlashAttention uses it.
//
// The loop carries the peak and the sums of the keys so far. Each tile runs the program's own
// formula with the peak and the total so far in place of the final ones. What the earlier tiles
// have added up is then rescaled by
//
//   exp(old peak - new peak)                              for a sum of weights, and by
//   exp(old peak - new peak) * old total / new total      for a sum of normalised weights.
//
// So a normalised sum is at all times a mean, and overflows no sooner than the formula does. Other
// readers of the weights, such as a gradient, compute them again from the final peak and total.
// Those need no whole row, and an ordinary region takes them in tiles.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/stream/softmax.h"
#include "support/sizes.h"

enum {
  MOST_PRODUCERS = 256, // Along one path.
  TILE_SHARE = 2,       // A tile of scores takes this fraction of the cache,
  WHOLE_ROW_CACHES = 2, // and whole rows are left alone up to so many times the cache.
};

// A second pass repeats the products that make the scores, so it is for far longer rows. And on a
// GPU each tile costs launches, while whole rows cost only memory.
static int64_t longest_whole_rows(const Target *target, const Limits *limits, bool is_read_again) {
  if (target->kind != TARGET_CPU && !limits->prefers_memory) {
    return target->large_bytes;
  }
  int64_t bytes = WHOLE_ROW_CACHES * target->cache_bytes;
  return size_max(bytes, is_read_again ? target->last_cache_bytes : 0) / limits->tile_divisor;
}

// A third pass is only worth its time if memory comes first.
const Softmax *softmax_find_long(const StreamInfo *info, const StreamPolicy *policy,
                                 const Node *node) {
  int64_t bytes = node->op == &op_reduce ? value_bytes(node->inputs[0]) : 0;
  const Limits *limits = limits_for(info->limits, node);
  bool is_forced = policy->fixed_tile > 0;
  Softmax *softmax = is_forced || bytes > longest_whole_rows(info->target, limits, false)
                         ? softmax_find(info, node)
                         : NULL;
  if (!softmax || (softmax->is_read_again && softmax->is_reduced_again && !is_forced &&
                   !limits->prefers_memory)) {
    return NULL;
  }
  int64_t keys = node->inputs[0]->type.shape.dims[softmax->key_axis]->high;
  int64_t grain = target_plain_kernel(info->target, SNUG_F32)->tile_columns;
  int64_t fitting = info->target->cache_bytes / TILE_SHARE / limits->tile_divisor /
                    size_max(size_ceil_divide(bytes, keys), 1);
  int64_t shortest = size_max(info->target->long_side / limits->length_divisor, grain);
  softmax->tile = is_forced ? size_round_up(policy->fixed_tile, 2)
                            : size_round_up(size_max(fitting, shortest), grain);
  bool is_long =
      is_forced || bytes > longest_whole_rows(info->target, limits, softmax->is_read_again);
  return is_long && keys > softmax->tile ? softmax : NULL;
}

// Whether the value is made from smaller ones by products and elementwise work, for one reader.
static bool is_made_plainly(const Softmax *softmax, const Value *value, int *steps) {
  const Node *node = value->node;
  const Value *scores = softmax->peak->inputs[0];
  if (!node || shape_bound(value->type.shape) < shape_bound(scores->type.shape)) {
    return true;
  }
  const StreamInfo *info = softmax->info;
  bool is_plain = node->op->class == CLASS_ELEMENTWISE || node->op == &op_contract ||
                  node->op == &op_broadcast || node->op == &op_transpose ||
                  node->op == &op_reshape ||
                  (node->op == &op_slice && value_under_views(value)->block != scores->block);
  bool is = is_plain && --*steps > 0 &&
            (!info->is_stored[value->id] || info->use_count[value->id] <= 1 + (value == scores));
  for (int i = 0;
       is && node->op != &op_contract && node->op != &op_slice && i < node->operand_count; i++) {
    is = is_made_plainly(softmax, node->inputs[i], steps);
  }
  return is;
}

bool softmax_is_complete(const Softmax *softmax) {
  int steps = MOST_PRODUCERS;
  return !softmax->is_read_again && is_made_plainly(softmax, softmax->peak->inputs[0], &steps);
}

typedef struct OnlineLoop {
  Rewriter *rewriter;
  Builder *builder;
  const Softmax *softmax;
  const Value *scores;
  Tile tile;
  Map built; // From an old value and an axis to its tile, or to its value so far.
} OnlineLoop;

typedef struct TileKey {
  const Value *value;
  intptr_t axis;
} TileKey;

static void set_built(OnlineLoop *loop, const Value *old, int axis, Value *value) {
  value->name = value->name ? value->name : old->name;
  map_put_bytes(loop->builder->context, &loop->built, &(TileKey){old, axis}, sizeof(TileKey),
                value);
}

// Whether a value that does not depend on the peak is computed tile by tile, rather than sliced. It
// is if it takes no memory anyway, or if it is as large as the scores.
static bool is_made_in_tiles(const OnlineLoop *loop, const Value *value) {
  const StreamInfo *info = loop->softmax->info;
  const Node *node = value->node;
  if (!node || value->block != loop->softmax->peak->results[0]->block || node->result_count > 1 ||
      node->block_count > 0 || node->op == &op_check_index || node_base_count(node) > 0 ||
      node_exchanges(node)) {
    return false;
  }
  const Dim *count = shape_count(info->module->dims, value->type.shape);
  const Dim *score_count = shape_count(info->module->dims, loop->scores->type.shape);
  return !info->is_stored[value->id] || count == score_count ||
         (info->use_count[value->id] == 1 &&
          (node->op == &op_pack || dim_exact_divide(count, score_count)));
}

static Value *tile_of(OnlineLoop *loop, const Value *value, int axis, int depth);

static Value *build_tiled(OnlineLoop *loop, const TiledNode *tiled, int depth) {
  const Node *node = tiled->node;
  Value **operands = NEW_ARRAY(loop->builder->context, Value *, node->operand_count + 1);
  bool is_tiled = tiled->factor != NO_FACTOR;
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = tile_of(loop, node->inputs[i], is_tiled ? tiled_operand_axis(tiled, i) : NO_AXIS,
                          depth + 1);
  }
  return (is_tiled ? tile_build_node(&loop->tile, tiled, operands)
                   : builder_add_like(loop->builder, node, operands, NULL))
      ->results[0];
}

// The value's tile along the axis, or all of it for NO_AXIS.
static Value *tile_of(OnlineLoop *loop, const Value *value, int axis, int depth) {
  Value *built = map_get_bytes(&loop->built, &(TileKey){value, axis}, sizeof(TileKey));
  if (built) {
    return built;
  }
  bool is_inside = map_get(&loop->softmax->roles, value);
  TiledNode tiled = {.node = value->node, .factor = NO_FACTOR};
  if (axis != NO_AXIS && (is_inside || (depth < MOST_PRODUCERS && is_made_in_tiles(loop, value)))) {
    tiled.rule = info_rule(loop->softmax->info, value->node);
    tiled.factor = tiled.rule->results[0][axis];
    is_inside |= tiled.factor != NO_FACTOR && tiled_kind(&tiled) == FACTOR_PARALLEL &&
                 !tiled_misfit(&tiled, loop->tile.extent);
  }
  if (is_inside) {
    built = build_tiled(loop, &tiled, depth);
  } else {
    built = rewrite_get(loop->rewriter, value);
    built = axis == NO_AXIS ? built : tile_slice(&loop->tile, built, axis);
  }
  set_built(loop, value, axis, built);
  return built;
}

// A number for each row, in the peak's shape, spread over the result of a sum.
static Value *spread_over(Builder *builder, Value *rows, const WeightedSum *sum) {
  Shape shape = sum->tiled.node->results[0]->type.shape;
  ScoreAxes axes = sum->axes;
  const Dim *lengths[MAX_RANK];
  uint32_t taken = 0;
  bool is_in_order = true;
  for (int i = 0; i < axes.row_rank; i++) {
    is_in_order &= taken >> axes.rows[i] == 0;
    taken |= 1U << axes.rows[i];
    lengths[i] = shape.dims[axes.rows[i]];
  }
  if (!is_in_order) {
    int permutation[MAX_RANK];
    for (int i = 0; i < axes.row_rank; i++) {
      permutation[__builtin_popcount(taken & axes_from(0, axes.rows[i]))] = i;
    }
    rows = build_reshape(builder, rows, shape_new(builder->dims, lengths, axes.row_rank));
    rows = build_transpose(builder, rows, permutation);
  }
  rows = build_reshape(builder, rows, shape_with_ones(shape, ~taken));
  return build_broadcast(builder, rows, shape);
}

// The earlier sum, rescaled, plus the tile's. While a row has had nothing but -inf, its sums are 0
// or NaN, and are dropped. Those of the last tile remain, so an empty row gives what the formula
// does.
static Value *merge(OnlineLoop *loop, const WeightedSum *sum, Value *earlier, Value *was_empty,
                    Value *factor) {
  Builder *builder = loop->builder;
  Value *own = build_tiled(loop, &sum->tiled, 0);
  Element element = own->type.element;
  Value *drops = sum->drops_nan ? build_binary(builder, &op_not_equal, factor, factor) : was_empty;
  factor = spread_over(builder, build_cast(builder, factor, element), sum);
  earlier = build_where(builder, spread_over(builder, drops, sum),
                        build_scalar(builder, element, (Scalar){0}),
                        build_binary(builder, &op_multiply, earlier, factor));
  return build_binary(builder, &op_add, earlier, own);
}

// Replaces the carried values, the peak and then the sums, by those after this tile.
static void build_round(OnlineLoop *loop, Value **carried) {
  Builder *builder = loop->builder;
  const Softmax *softmax = loop->softmax;
  const Node *peak = softmax->peak;
  const AxisRule *rule = info_rule(softmax->info, peak);
  Type type = carried[0]->type;
  Value *old_peak = carried[0];
  Value *own = build_tiled(
      loop, &(TiledNode){peak, rule, rule->operands[0][softmax->key_axis], .escapes = {false}}, 0);
  carried[0] = build_binary(builder, combiner_op(rule->combiner), old_peak, own);
  set_built(loop, peak->results[0], NO_AXIS, carried[0]);
  Value *was_empty = build_binary(builder, &op_equal, old_peak,
                                  build_scalar(builder, type.element, (Scalar){.real = -INFINITY}));
  Value *factors[2]; // By whether the sum is normalised.
  factors[0] = factors[1] =
      build_unary(builder, &op_exp, build_binary(builder, &op_subtract, old_peak, carried[0]));
  FOR_EACH (sum, softmax->sums) {
    Value *earlier = carried[1 + sum_at];
    Value *merged = carried[1 + sum_at] =
        merge(loop, &sum, earlier, was_empty, factors[sum.is_normalised]);
    if (sum.tiled.node == softmax->total) {
      set_built(loop, sum.tiled.node->results[0], NO_AXIS, merged);
      Value *share =
          build_cast(builder, build_binary(builder, &op_divide, earlier, merged), type.element);
      factors[1] = build_binary(builder, &op_multiply, factors[0],
                                build_reshape(builder, share, type.shape));
    }
  }
}

static void build_online_loop(Rewriter *rewriter, const Softmax *softmax) {
  Builder *builder = rewriter->builder;
  const Value *scores = softmax->peak->inputs[0];
  const Dim *keys = scores->type.shape.dims[softmax->key_axis];
  // The loop counts in units, so that a tile's length shows the divisors that all tiles have.
  int64_t unit = tile_unit(keys, softmax->tile & -softmax->tile);
  OnlineLoop loop = {
      rewriter, builder, softmax, scores,
      .tile = tile_whole(builder, dim_exact_divide(keys, dim_constant(builder->dims, unit)))};
  int count = 1 + softmax->sums.count;
  const Value **olds = NEW_ARRAY(builder->context, const Value *, count);
  Value **initial = NEW_ARRAY(builder->context, Value *, count);
  Value **carried = NEW_ARRAY(builder->context, Value *, count);
  for (int i = 0; i < count; i++) {
    olds[i] = (i == 0 ? softmax->peak : softmax->sums.items[i - 1].tiled.node)->results[0];
    initial[i] = build_filled(builder, olds[i]->type, (Scalar){.real = i == 0 ? -INFINITY : 0});
  }
  LoopPlan plan = tile_open_loop(&loop.tile, "keys", softmax->tile / unit);
  for (int i = 0; i < count; i++) {
    carried[i] = builder_parameter(builder, olds[i]->type, olds[i]->name);
  }
  build_round(&loop, carried);
  const Node *node = build_loop(builder, plan, initial, builder_close(builder, carried, count));
  for (int i = 0; i < count; i++) {
    rewrite_set(rewriter, olds[i], node->results[i]);
  }
}

// The loop takes the place of the last sum, so what depends on the peak waits until then. What only
// the sums read is copied too, and dies.
static void rewrite_block(Rewriter *rewriter, const Block *block) {
  const Softmax *open = NULL;
  Nodes waiting = {0};
  FOR_EACH (node, block->nodes) {
    open = open ? open : map_get(rewriter->data, node);
    if (!open || !map_get(&open->roles, node->results[0])) {
      rewrite_copy(rewriter, node);
      continue;
    }
    PUSH(rewriter->builder->context, waiting, node);
    if (node == LAST(open->sums).tiled.node) {
      rewriter->builder->context->location = node->location;
      build_online_loop(rewriter, open);
      FOR_EACH (later, waiting) {
        if (!rewrite_get(rewriter, later->results[0])) {
          rewrite_copy(rewriter, later);
        }
      }
      open = NULL;
      waiting.count = 0;
    }
  }
}

Function *function_with_softmaxes_online(const StreamInfo *info, const Map *softmaxes) {
  Rewriter hooks = {.data = (void *)softmaxes, .block = rewrite_block};
  return rewrite_function(info->module, info->function, hooks);
}
