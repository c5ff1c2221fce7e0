// Sizes the loop of a group of readers: infers its boxes for a trial tile, chooses the tile from
// what they cost, and infers them again.
//
// Every box is a multiple of the tile plus an overlap. So a round has a cost that grows with the
// tile, and a fixed one: the overlap, the launches, and what it reads whole.
#include <inttypes.h>
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/webs/webs.h"
#include "support/sizes.h"

enum {
  TRIAL_TILE = 61, // A prime, so that every block that a tile has to respect shows.
  MOST_TRIALS = 4,
  MOST_RATIO = 16,  // Up to which one reader's extent is taken to be a fraction of another's.
  FIXED_SHARE = 16, // The fixed cost of a round should be this fraction of the rest.
  LIVE_BOXES = 4,
  DIRECT_SHARE = 4, // A reader gets no loop if its boxes are this fraction of the web's largest.
};

// A length for the tile, counted in the blocks of which the lead's extent consists.
typedef struct TileChoice {
  const Dim *blocks;
  int64_t length;
  int64_t grain; // The length is a multiple of this.
} TileChoice;

// The cost of one round, and what the tile should be for its parts.
typedef struct RoundCost {
  double growing_seconds;
  double fixed_seconds;
  double bytes; // Of all stored boxes.
  TileDemand demand;
} RoundCost;

static const Dim *member_extent(const TiledNode *member) {
  int axis = tiled_result_axis(member, 0);
  const Value *value = member->node->results[0];
  for (int i = 0; axis == NO_AXIS; i++) {
    axis = tiled_operand_axis(member, i);
    value = member->node->inputs[i];
  }
  return value->type.shape.dims[axis];
}

// A loop and its gradient have one symbol for their rounds, so neither can lie inside the other.
static bool has_round(const Node *node, const Symbol *round) {
  bool has = node->op == &op_loop && node->attributes->symbol == round;
  for (int i = 0; i < node->block_count; i++) {
    FOR_EACH (inner, node->blocks[i]->nodes) {
      has |= has_round(inner, round);
    }
  }
  return has;
}

static bool can_move_to(const WebSurvey *survey, const Node *node, const Block *block) {
  const Node *owner = node->block_count > 0 ? map_get(&survey->owners, block) : NULL;
  return !owner ||
         (!has_round(node, owner->attributes->symbol) && can_move_to(survey, node, block->parent));
}

// A large inlined value is computed in boxes too, or fusion might store it for the loop to read.
static bool computes_parts(Bounds *bounds, const Node *node, Parts parts, int whole_demands) {
  (void)whole_demands;
  const ReaderGroup *group = bounds->data;
  const Web *web = group->web;
  const Value *value = parts.count > 0 ? parts.items[0]->value : node->results[0];
  bool is_inlined = !web->survey->info->is_stored[value->id];
  return (web_has(web, value) || map_get(&group->downstream, node) ||
          (is_inlined && value_bytes(value) > web->least_bytes / 8)) &&
         can_move_to(web->survey, node, group->region.members.items[0].node->results[0]->block);
}

// Readers whose extents differ advance in proportion. After a pooling that is a whole factor, and
// what a window or a pad adds to the extent is no part of it.
static int64_t step_for(const Dim *extent, TileChoice tile) {
  double ratio = fmax((double)extent->high, 1) / (double)tile.blocks->high;
  return ratio >= 1 ? tile.length * (int64_t)round(ratio)
                    : size_ceil_divide(tile.length, (int64_t)round(1 / ratio));
}

// Returns the number of rounds.
static const Dim *set_steps(ReaderGroup *group, TileChoice tile) {
  const Dim *rounds = dim_ceil_divide(tile.blocks, tile.length);
  for (int i = 0; i < group->region.members.count; i++) {
    TiledNode *member = &group->region.members.items[i];
    const Dim *extent = member_extent(member);
    const Dim *scale = dim_exact_divide(extent, tile.blocks);
    int64_t step = step_for(extent, tile);
    member->step = scale ? dim_scale(scale, tile.length) : dim_constant(rounds->table, step);
    rounds = scale ? rounds : dim_max(rounds, dim_ceil_divide(extent, step));
  }
  return rounds;
}

static void demand_members(ReaderGroup *group) {
  Bounds *bounds = &group->bounds;
  FOR_EACH (member, group->region.members) {
    const Value *result = member.node->results[0];
    if (group->is_direct) {
      group->partials[member_at] = bounds_add_reader(bounds, member.node);
      continue;
    }
    Box range = box_range(tiled_result_axis(&member, 0),
                          dim_multiply(bounds->round->dim, member.step), member.step);
    if (tiled_kind(&member) == FACTOR_REDUCED) {
      group->partials[member_at] = bounds_add_partial(bounds, &member, range);
    } else {
      group->results[member_at] = bounds_demand(bounds, result, range);
    }
  }
}

// Returns false if a round would need the whole of something that depends on the loop. A range that
// cannot be computed by itself is a slice of the whole, and so a reader for the next rewrite. That
// one has to find another axis.
static bool infer(ReaderGroup *group, TileChoice tile) {
  const StreamInfo *info = group->web->survey->info;
  int count = group->region.members.count;
  group->bounds =
      (Bounds){info->scratch, group->web->survey->rules.rules, computes_parts, .data = group};
  group->results = NEW_ARRAY(info->context, Demand *, count);
  group->partials = NEW_ARRAY(info->context, Part *, count);
  group->region.info = info;
  group->region.tile = 1;
  group->region.policy = &group->web->policy;
  group->region.limits = group->web->limits;
  group->region.repack_bytes = group->web->limits->repack_bytes;
  group->tile = tile.length;
  if (!group->is_direct) {
    group->region.extent = set_steps(group, tile);
    group->bounds.round = symbol_below(SYMBOL_ROUND, "tile", group->region.extent);
  }
  demand_members(group);
  bounds_infer(&group->bounds);
  group->web->survey->effort_left -= group->bounds.parts.count;
  group->needs_whole = false;
  bool is_slice = group->region.members.items[0].node->op == &op_slice;
  bool can_build = true;
  FOR_EACH (leaf, group->bounds.leaves) {
    can_build &= !leaf->value->node || !map_get(&group->downstream, leaf->value->node);
    if (web_has(group->web, leaf->value)) {
      can_build &= !is_slice || leaf->box.axis == NO_AXIS || leaf->box.picks ||
                   box_is_whole(leaf->box, leaf->value->type.shape);
      group->needs_whole = true;
    }
  }
  return can_build;
}

// How far the box moves in each round, or 0 if that is no fixed amount.
static int64_t box_stride(const ReaderGroup *group, Box box) {
  const Symbol *round = group->bounds.round;
  const Dim *stride = round && !box.picks ? dim_coefficient(box.begin, round) : NULL;
  return stride ? size_max(size_abs(stride->low), size_abs(stride->high)) / box.step : 0;
}

// What a product or a vector wants of its own axis, in terms of the tile.
static void add_demand(const ReaderGroup *group, const TiledNode *tiled, int64_t stride,
                       TileDemand *sum) {
  const StreamInfo *info = group->region.info;
  TileDemand own = {&group->region, member_extent(tiled), 1, 1};
  tile_demand_add(
      &own, tiled,
      (TileAim){.shortest_row = info->target->long_side / group->web->limits->length_divisor,
                .near_divisor = 1});
  int64_t grain = size_multiply(own.grain, group->tile);
  sum->grain = size_common_multiple(sum->grain, grain / size_common_divisor(grain, stride));
  sum->least = size_max(sum->least, size_multiply(own.least, group->tile) / stride);
}

static void measure_part(ReaderGroup *group, const Part *part, RoundCost *cost) {
  const StreamInfo *info = group->region.info;
  double share = box_share(part->box, part->value->type.shape);
  double seconds = share * web_node_seconds(info, part->node, 0);
  int64_t stride = box_stride(group, part->box);
  double rounds = group->is_direct ? 1 : (double)group->region.extent->high;
  double advance = stride > 0 ? fmin((double)stride / (double)part->box.length->high, 1) : 1;
  // The operand of a concat has elements in only some of the rounds.
  double active = stride > 0 ? fmin(1 / (rounds * share * advance), 1) : 1;
  cost->growing_seconds += active * seconds * advance;
  cost->fixed_seconds += active * seconds * (1 - advance);
  if (info->is_stored[part->value->id]) {
    double bytes = share * (double)value_bytes(part->value);
    cost->bytes += bytes;
    cost->fixed_seconds += info->target->rates.launch_seconds;
    group->largest_box = size_max(group->largest_box, (int64_t)bytes);
  }
  const AxisRule *rule = bounds_axis_rule(&group->bounds, part->node);
  int factor = rule->results[part->value->index][part->box.axis];
  if (stride > 0 && factor != NO_FACTOR && part->node->op != &op_reshape) {
    add_demand(group, &(TiledNode){.node = part->node, .rule = rule, .factor = factor}, stride,
               &cost->demand);
  }
}

static void measure_partial(const ReaderGroup *group, const TiledNode *member, RoundCost *cost) {
  const Target *target = group->region.info->target;
  int64_t bytes = tiled_accumulates(member) ? 0 : value_bytes(member->node->results[0]);
  cost->growing_seconds +=
      node_seconds(target, member->node, 0) / (double)group->region.extent->high;
  cost->fixed_seconds +=
      seconds_to_move(target, 2 * (double)bytes, bytes) + target->rates.launch_seconds;
  add_demand(group, member, size_max(member->step->high, 1), &cost->demand);
}

static void measure_leaf(const ReaderGroup *group, const Demand *leaf, RoundCost *cost) {
  const StreamInfo *info = group->region.info;
  const Value *root = value_under_views(leaf->value);
  int64_t bytes =
      info->is_stored[root->id] ? size_min(value_bytes(root), value_bytes(leaf->value)) : 0;
  double share = box_share(leaf->box, leaf->value->type.shape);
  double seconds = seconds_to_move(info->target, share * (double)bytes, bytes);
  *(share < 1 ? &cost->growing_seconds : &cost->fixed_seconds) += seconds;
}

// A value of the web that is read whole will be computed again in each round.
static RoundCost measure(ReaderGroup *group) {
  RoundCost cost = {.demand = {.grain = 1, .least = 1}};
  group->largest_box = 0;
  FOR_EACH (part, group->bounds.parts) {
    if (part->box.axis != NO_AXIS) {
      measure_part(group, part, &cost);
    }
  }
  FOR_EACH (member, group->region.members) {
    if (!group->is_direct && group->partials[member_at]) {
      measure_partial(group, &member, &cost);
    }
  }
  FOR_EACH (leaf, group->bounds.leaves) {
    measure_leaf(group, leaf, &cost);
  }
  double rounds = group->is_direct ? 1 : (double)group->region.extent->high;
  group->seconds = rounds * (cost.growing_seconds + cost.fixed_seconds);
  if (group->needs_whole) {
    const Block *block = group->region.members.items[0].node->results[0]->block;
    group->seconds += rounds * group->web->seconds / block_repeats(group->web->survey, block);
  }
  return cost;
}

static int64_t grain_of_ratios(const ReaderGroup *group, const Dim *blocks) {
  int64_t grain = 1;
  FOR_EACH (member, group->region.members) {
    double ratio = round((double)blocks->high / fmax((double)member_extent(&member)->high, 1));
    grain = ratio > 1 && ratio <= MOST_RATIO ? size_common_multiple(grain, (int64_t)ratio) : grain;
  }
  return grain;
}

// Infers with a trial tile, which grows until it starts at a whole block of every value. A grain
// that would leave no two tiles is given up: boxes then cover whole blocks, and overlap.
static bool try_tiles(ReaderGroup *group, TileChoice *tile) {
  *tile = (TileChoice){member_extent(&group->region.members.items[0]), 0, 1};
  int64_t grain = grain_of_ratios(group, tile->blocks);
  for (int trial = 0;; trial++) {
    int64_t half = tile->blocks->high / 2;
    tile->grain = grain <= half ? grain : tile->grain;
    tile->length = tile->grain * (half / tile->grain / 2 >= TRIAL_TILE ? TRIAL_TILE : 1);
    bool can_build = infer(group, *tile);
    const Dim *block = group->bounds.block;
    const Dim *blocks = block ? dim_exact_divide(tile->blocks, block) : NULL;
    grain = size_multiply(tile->grain, size_max(group->bounds.grain, 1));
    if (trial == MOST_TRIALS || (!blocks && (grain == tile->grain || grain > half))) {
      return can_build;
    }
    tile->blocks = blocks ? blocks : tile->blocks;
  }
}

bool group_probe(ReaderGroup *group) {
  return member_extent(&group->region.members.items[0])->high > 1 &&
         try_tiles(group, &(TileChoice){0});
}

static int64_t best_length(const ReaderGroup *group, TileChoice tile, RoundCost cost) {
  const StreamInfo *info = group->region.info;
  double aim = (double)info->target->cache_bytes / group->web->limits->tile_divisor;
  double live = fmax(fmin(cost.bytes, LIVE_BOXES * (double)group->largest_box), 1);
  double times = cost.fixed_seconds / fmax(cost.growing_seconds, 1e-18) * FIXED_SHARE /
                 group->web->limits->length_divisor;
  int64_t most = size_max(tile.blocks->high / 4, 1);
  int64_t length = (int64_t)fmin((double)tile.length * fmax(aim / live, times), (double)most);
  int64_t grain = size_common_multiple(tile.grain, cost.demand.grain);
  grain = grain <= most ? grain : tile.grain;
  length =
      size_max(length - length % grain, size_round_up(size_min(cost.demand.least, most), grain));
  return length;
}

bool group_size(ReaderGroup *group) {
  TileChoice tile = {0};
  if (!(group->is_direct ? infer(group, tile) : try_tiles(group, &tile))) {
    return false;
  }
  RoundCost cost = measure(group);
  if (group->is_direct) {
    return group->largest_box <= group->web->largest_bytes / DIRECT_SHARE;
  }
  int64_t fixed = group->web->policy.fixed_tile;
  tile.length =
      fixed ? size_min(fixed, size_max(tile.blocks->high - 1, 1)) : best_length(group, tile, cost);
  if (!infer(group, tile)) {
    return false;
  }
  measure(group);
  return group->region.extent->high > 1 &&
         (fixed || group->largest_box < group->web->largest_bytes / 4 * 3);
}

void group_report(const ReaderGroup *group, Moves *moves) {
  Context *context = group->region.info->module->context;
  Move move = {.kind = MOVE_STREAM};
  const Value *largest = NULL;
  FOR_EACH (part, group->bounds.parts) {
    const Value *value = part->value;
    if (web_has(group->web, value) && group->region.info->is_stored[value->id]) {
      largest = largest && value_bytes(largest) >= value_bytes(value) ? largest : value;
      PUSH(context, move.locations, part->node->location);
    }
  }
  if (!largest) {
    return;
  }
  move.function = largest->block->function->name;
  move.saved_bytes = value_bytes(largest) - group->largest_box;
  move.what =
      string_format(context, "%s: %s, %s", value_label(largest), type_text(context, largest->type),
                    group->is_direct ? "only the part that is read"
                                     : string_format(context, "in %" PRId64 " boxes of %" PRId64,
                                                     group->region.extent->high, group->tile));
  PUSH(context, *moves, move);
}
