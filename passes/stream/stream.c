// Stream: turns the computation of large values into loops over tiles, so that they are never
// stored whole.
//
// The pass takes the values that fusion would store (info.c), largest first. Along each axis of a
// value it grows a region of producers and consumers (region.c), which gets a tile and a score
// (size.c). The best region becomes a loop (loop.c). Then it starts again, and also looks inside
// the new loops, so that they nest. A long reduction gets a region as well, which shares it among
// threads and keeps its rounding error small.
//
// Three rewrites come between the rounds. What a mask empties in a tile is skipped (skip.c). Large
// values that no one region can remove are made box by box for each group of readers (webs/). A
// softmax whose rows are still too long takes them in tiles, online (online.c).
//
// All of that is mechanism. A policy (policies.c) decides which values are large, which nodes may
// join, how long a tile is and what a region is worth. This file says when each policy applies.
#include "passes/stream/stream.h"

#include <math.h>
#include <stdlib.h>

#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "passes/stream/softmax.h"
#include "passes/stream/webs/webs.h"
#include "support/sizes.h"

enum {
  MOST_REWRITES = 8, // Of one function. Each can nest the loops one deeper.
  FORCED_REWRITES = 2,
  MOST_RETRIES = 3, // From the other seeds that a region suggests.
  PACK_SLACK = 8,   // In a loop, a packed operand has to be this many times larger to be large.
  WIDE_SEEDS = 4,
  NODE_GROWTH = 16, // Boxes may add so many times a function's nodes, and the next number more.
  SPARE_NODES = 3000,
  FAR_SMALLER = 8,
};

typedef struct Streamer {
  Compilation *compilation;
  bool tries_speed;
  bool forces_online;
  bool must_complete; // Only a softmax that is complete goes online.
  const StreamInfo *info;
  int nodes_left; // For the boxes of webs.
  Map regions;    // For the next rewrite: from the first stored node of each region to the region.
} Streamer;

static StreamPolicy usual_policy(const Streamer *streamer, const Limits *limits, bool is_in_tile) {
  return memory_or_forced_policy(streamer->compilation, limits, streamer->tries_speed, is_in_tile);
}

void region_improve(StreamRegion *best, const StreamInfo *info, const StreamPolicy *policy,
                    const Value *value) {
  const AxisRule *rule = info_rule(info, value->node);
  for (int axis = 0; axis < value->type.shape.rank - policy->keeps_rows; axis++) {
    Seed seed = {value->node, rule->results[value->index][axis], value->type.shape.dims[axis]};
    for (int i = 0; i <= MOST_RETRIES && seed.node && seed.extent->high > 1; i++) {
      StreamRegion region = region_grow(info, policy, seed, true);
      if (region_removes(&region, value)) {
        region_size(&region);
        *best = region.score > (1 + policy->inner_axis_margin) * best->score ? region : *best;
      }
      seed = region.retry;
    }
  }
}

// A region along the outermost axis that the node reduces, if the policy wants one.
static StreamRegion reduction_region(const StreamInfo *info, const StreamPolicy *policy,
                                     const Node *node, bool has_all_threads) {
  const AxisRule *rule = info_rule(info, node);
  Shape shape = node->inputs[0]->type.shape;
  Seed seed = {0};
  int64_t inner = 1;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    int factor = rule->operands[0][axis];
    if (factor != NO_FACTOR && rule->kinds[factor] >= FACTOR_REDUCED &&
        shape.dims[axis]->high > 1) {
      inner = size_multiply(inner, seed.node ? seed.extent->high : 1);
      seed = (Seed){node, factor, shape.dims[axis]};
    }
  }
  if (!seed.node) {
    return (StreamRegion){0};
  }
  int64_t tile = policy->fixed_tile
                     ? policy->fixed_tile
                     : policy->reduction_tile(info->target, node, seed.extent->high, inner);
  if (tile == 0 && has_all_threads) {
    tile = shared_depth_tile(info->target, node);
  }
  StreamRegion region = tile > 0 ? region_grow(info, policy, seed, false) : (StreamRegion){0};
  region.tile = tile;
  return region;
}

static int compare_sizes(const void *first, const void *second) {
  const Value *a = *(Value *const *)first;
  const Value *b = *(Value *const *)second;
  int order = size_compare(value_bytes(b), value_bytes(a));
  return order ? order : a->id - b->id;
}

void values_sort_by_size(Values values) {
  SORT(values, compare_sizes);
}

// A block of a packed operand is read once, in order, and need not stay in the cache.
static bool is_above(const StreamInfo *info, const Value *value, int64_t bytes) {
  int slack = value_is(value, &op_pack) && value->block->parent ? PACK_SLACK : 1;
  return info->is_stored[value->id] && value_bytes(value) / slack > bytes;
}

// The block's values that take over so many bytes, largest first.
static Values values_above(const StreamInfo *info, const Block *block, int64_t bytes) {
  Values large = {0};
  FOR_EACH (group, block->groups) {
    FOR_EACH (node, group->nodes) {
      if (node->block_count == 0 && info_takes_memory(info, node) &&
          is_above(info, node->results[0], bytes)) {
        PUSH(info->context, large, node->results[0]);
      }
    }
  }
  values_sort_by_size(large);
  return large;
}

// Accepts a region for the next rewrite, unless it overlaps one that has been accepted. The regions
// of one rewrite lie in separate ranges of the block's positions, so that none waits on another.
static bool claim(Streamer *streamer, const Block *block, bool *is_claimed, StreamRegion region) {
  bool is_free = region.members.count > 0;
  for (int at = region.first; at <= region.last; at++) {
    is_free &= !is_claimed[at];
  }
  for (int at = region.first; is_free && at <= region.last; at++) {
    is_claimed[at] = true;
  }
  if (is_free) {
    Context *context = streamer->info->context;
    region.policy = COPY_ARRAY(context, StreamPolicy, region.policy, 1);
    region_report(&region, &streamer->compilation->moves);
    map_put(context, &streamer->regions, block->nodes.items[region.first],
            COPY_ARRAY(context, StreamRegion, &region, 1));
  }
  return is_free;
}

// Whether values in the node's body count as large from a smaller size on, so that tiles nest until
// they fit the cache. A wide region's parts are no such tiles. Nor is it worth the time where
// threads take whole rounds.
static bool is_tile_loop(const Streamer *streamer, const Block *block, const Node *node) {
  bool is_wide = block->depth == 0 && streamer->compilation->limits.wide_parts > 1;
  return node->attributes->is_tiled && !is_wide &&
         !(streamer->tries_speed && node->operand_count == 0);
}

// The bytes of the largest value that the region's loop would stack.
static int64_t largest_stacked(const StreamRegion *region) {
  int64_t bytes = 0;
  FOR_EACH (member, region->members) {
    const Value *result = member.node->results[0];
    if (member.escapes[0] && region->info->is_stored[result->id]) {
      bytes = size_max(bytes, value_bytes(result));
    }
  }
  return bytes;
}

// A region for speed begins and ends where tiles would be slow, which may be amid a chain of large
// values. It then slices or stacks one of them, and no later region could remove that. So it gives
// way to a region of the usual policy whose results are far smaller, or that takes in such an
// input.
static bool gives_way(const StreamRegion *quick, const StreamRegion *small) {
  double ends = fmax((double)largest_stacked(small), small->bytes.largest_input);
  return small->members.count > 0 &&
         (largest_stacked(small) < largest_stacked(quick) / FAR_SMALLER ||
          ends <= quick->bytes.largest_input / 2);
}

static StreamRegion best_region(const Streamer *streamer, const StreamPolicy *speed,
                                const StreamPolicy *usual, const Value *value) {
  const StreamInfo *info = streamer->info;
  StreamRegion quick = {.score = -INFINITY};
  StreamRegion small = quick;
  if (streamer->tries_speed && !limits_for(info->limits, value->node)->prefers_memory &&
      policy_is_large(speed, info, value)) {
    region_improve(&quick, info, speed, value);
  }
  double ends = fmax((double)largest_stacked(&quick), quick.bytes.largest_input);
  if ((quick.members.count == 0 || ends > (double)info->target->last_cache_bytes) &&
      is_above(info, value, usual->large_bytes)) {
    region_improve(&small, info, usual, value);
  }
  return quick.members.count == 0 || gives_way(&quick, &small) ? small : quick;
}

// Each large value gets a region for speed if there is one, and otherwise one of the usual policy.
// A block has all threads unless it lies in a loop whose rounds they may share.
static void choose_regions(Streamer *streamer, const Block *block, bool is_in_tile,
                           bool has_all_threads) {
  const StreamInfo *info = streamer->info;
  const StreamPolicy speed = speed_policy(info->target, block);
  int64_t least = usual_policy(streamer, info->limits, is_in_tile).large_bytes;
  bool *is_claimed = NEW_ARRAY(info->context, bool, block->nodes.count + 1);
  Values large = values_above(
      info, block, streamer->tries_speed ? size_min(info->target->cache_bytes / 2, least) : least);
  // A region that has to wait for the next rewrite would be cut up if its members grew their own.
  bool *is_waiting = NEW_ARRAY(info->context, bool, block->nodes.count + 1);
  FOR_EACH (value, large) {
    int at = info->position[value->node->id];
    if (is_claimed[at] || is_waiting[at]) {
      continue;
    }
    StreamPolicy usual = usual_policy(streamer, limits_for(info->limits, value->node), is_in_tile);
    StreamRegion region = best_region(streamer, &speed, &usual, value);
    if (!claim(streamer, block, is_claimed, region)) {
      FOR_EACH (member, region.members) {
        is_waiting[info->position[member.node->id]] = true;
      }
    }
  }
  FOR_EACH (node, block->nodes) {
    const Op *op = node->op;
    bool reduces = (op == &op_reduce && !node_keeps_order(node)) || op == &op_topk ||
                   op == &op_contract || op == &op_cumulative;
    if (reduces && !is_claimed[node_at]) {
      StreamPolicy usual = usual_policy(streamer, limits_for(info->limits, node), is_in_tile);
      claim(streamer, block, is_claimed, reduction_region(info, &usual, node, has_all_threads));
    }
  }
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->block_count; i++) {
      choose_regions(streamer, node->blocks[i], is_in_tile || is_tile_loop(streamer, block, node),
                     has_all_threads && !node->attributes->is_tiled);
    }
  }
}

// A softmax goes online once no region can take its rows in smaller tiles. That has to come before
// any region along its keys, which would part the formula.
static void choose_softmaxes(const Streamer *streamer, const Block *block, bool is_in_tile,
                             Map *chosen) {
  const StreamInfo *info = streamer->info;
  const StreamPolicy speed = speed_policy(info->target, block);
  int free_from = 0;
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->block_count; i++) {
      choose_softmaxes(streamer, node->blocks[i], is_in_tile || is_tile_loop(streamer, block, node),
                       chosen);
    }
    if (node->op != &op_reduce || node_at < free_from) {
      continue;
    }
    StreamPolicy usual = usual_policy(streamer, limits_for(info->limits, node), is_in_tile);
    const Softmax *softmax = softmax_find_long(info, &usual, node);
    if (!softmax || (streamer->must_complete && !softmax_is_complete(softmax))) {
      continue;
    }
    StreamRegion region = best_region(streamer, &speed, &usual, softmax->stored);
    const TiledNode *sum = &LAST(softmax->sums).tiled;
    const TiledNode *member = region_member(&region, sum->node);
    if (!member || member->factor == sum->factor || streamer->forces_online) {
      map_put(info->context, chosen, node, softmax);
      free_from = info->position[sum->node->id];
    }
  }
}

// Several values are tried as seeds, since the largest need not have the factor that the most nodes
// share. A value that looks like the one before it is probably the same one of another layer.
static void choose_wide_region(Streamer *streamer, const Block *block) {
  const StreamInfo *info = streamer->info;
  Values large = values_above(info, block, 0);
  const StreamPolicy wide = wide_policy(large.count > 0 ? value_bytes(large.items[0]) : 0);
  StreamRegion best = {.score = -INFINITY};
  for (int i = 0, tried = 0; i < large.count && tried < WIDE_SEEDS; i++) {
    const Value *value = large.items[i];
    if (i == 0 || !type_equal(value->type, large.items[i - 1]->type) ||
        value->node->op != large.items[i - 1]->node->op) {
      region_improve(&best, info, &wide, value);
      tried++;
    }
  }
  streamer->compilation->is_spent[DIAL_REGIONS] &= best.tile <= 1;
  claim(streamer, block, NEW_ARRAY(info->context, bool, block->nodes.count + 1), best);
}

// Copies the nodes between a region's ends that are still to do, and whose inputs exist by now.
static void copy_ready(Rewriter *rewriter, const Block *block, const StreamRegion *region,
                       bool *is_done) {
  for (int at = region->first; at <= region->last; at++) {
    const Node *node = block->nodes.items[at];
    bool is_ready = !is_done[at - region->first] &&
                    !(region_member(region, node) && region->info->is_stored[node->results[0]->id]);
    for (int i = 0; is_ready && i < node->input_count; i++) {
      is_ready = rewrite_get(rewriter, node->inputs[i]) != NULL;
    }
    if (is_ready) {
      rewrite_copy(rewriter, node);
      is_done[at - region->first] = true;
    }
  }
}

// Of the other nodes between a region's ends, those that do not depend on it go before its loop,
// and the rest after.
static void rewrite_block(Rewriter *rewriter, const Block *block) {
  Context *context = rewriter->builder->context;
  for (int at = 0; at < block->nodes.count; at++) {
    const Node *node = block->nodes.items[at];
    const StreamRegion *region = map_get(rewriter->data, node);
    if (!region) {
      rewrite_copy(rewriter, node);
      continue;
    }
    bool *is_done = NEW_ARRAY(context, bool, region->last - region->first + 1);
    copy_ready(rewriter, block, region, is_done);
    context->location = node->location;
    region_build_loop(rewriter, region);
    copy_ready(rewriter, block, region, is_done);
    at = region->last;
  }
}

// Goes on with a new function. The old ones, with their regions, are freed.
static void analyse_afresh(Streamer *streamer, const Function *function) {
  module_release_drafts(streamer->compilation->module, function);
  streamer->info = info_new(streamer->compilation, function);
  module_release_drafts(streamer->compilation->module, streamer->info->function);
}

// Builds the loops of the regions that have been claimed, and analyses the result afresh.
static Function *rewrite_regions(Streamer *streamer) {
  const StreamInfo *old = streamer->info;
  Rewriter hooks = {.data = &streamer->regions, .block = rewrite_block};
  Function *tiled = rewrite_function(old->module, old->function, hooks);
  analyse_afresh(streamer, function_with_masked_terms_skipped(streamer->compilation, tiled));
  streamer->regions = (Map){0};
  return streamer->info->function;
}

// Takes softmaxes online, and analyses the result afresh. Returns false if none is left to take.
// Those that then leave nothing large go before the webs, which would take three passes over them.
static bool rewrite_softmaxes(Streamer *streamer, bool must_complete) {
  Map chosen = {0};
  streamer->must_complete = must_complete;
  choose_softmaxes(streamer, streamer->info->function->body, false, &chosen);
  if (chosen.count > 0) {
    analyse_afresh(streamer, function_with_softmaxes_online(streamer->info, &chosen));
  }
  return chosen.count > 0;
}

// Gives the readers of webs their loops. Returns whether there are any.
static bool rewrite_webs(Streamer *streamer) {
  Compilation *compilation = streamer->compilation;
  ReaderGroups groups = choose_reader_groups(compilation, streamer->info, streamer->tries_speed,
                                             &streamer->nodes_left);
  FOR_EACH (group, groups) {
    group_report(group, &compilation->moves);
  }
  if (groups.count > 0) {
    compilation->effects.has_webs = true;
    analyse_afresh(streamer, function_with_groups(streamer->info, groups));
  }
  return groups.count > 0;
}

// A training step keeps most of its values for their gradients. Loops around the rest would only
// stop those from being overwritten in place.
static bool tries_speed(const Compilation *compilation, const Function *function) {
  const PipelineOptions *options = compilation->options;
  return options->target.kind == TARGET_CPU && !options->forced_tile &&
         compilation->levels.of[DIAL_TILES] == 0 && function->kind == FUNCTION_ENTRY &&
         !function->has_gradients;
}

static Function *stream_function(Compilation *compilation, Function *function) {
  bool is_forced = compilation->options->forced_tile > 0;
  Streamer streamer = {compilation, .tries_speed = tries_speed(compilation, function)};
  StreamPolicy strictest = usual_policy(&streamer, &compilation->limits, false);
  if (!function_has_value_above(compilation->module->context, function,
                                size_min(strictest.large_bytes, LONGEST_SUM))) {
    return function;
  }
  function = function_with_offsets_bound(compilation, function);
  function = function_with_masked_terms_skipped(compilation, function);
  streamer.info = info_new(compilation, function);
  Function *apart = function_with_parts_apart(streamer.info, &strictest);
  if (apart) {
    analyse_afresh(&streamer, apart);
    function = streamer.info->function;
  }
  if (compilation->limits.wide_parts > 1) {
    choose_wide_region(&streamer, streamer.info->function->body);
    function = rewrite_regions(&streamer);
  }
  streamer.nodes_left = SPARE_NODES + NODE_GROWTH * function->node_count;
  int web_rewrites = is_forced ? FORCED_REWRITES : 2 * MOST_REWRITES;
  for (int i = 0; i < (is_forced ? FORCED_REWRITES : MOST_REWRITES); i++) {
    streamer.forces_online = is_forced && i > 0;
    while (rewrite_softmaxes(&streamer, true)) {
      function = streamer.info->function;
    }
    for (; web_rewrites > 0 && rewrite_webs(&streamer); web_rewrites--) {
      function = streamer.info->function;
    }
    while (rewrite_softmaxes(&streamer, false)) {
      function = streamer.info->function;
    }
    choose_regions(&streamer, streamer.info->function->body, false, streamer.tries_speed);
    if (streamer.regions.count == 0) {
      break;
    }
    function = rewrite_regions(&streamer);
  }
  return function;
}

void pass_stream(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  compilation->is_spent[DIAL_TILES] = false;
  compilation->is_spent[DIAL_BOXES] &= compilation->limits.boxes_price > 0;
  compilation->is_spent[DIAL_REGIONS] = compilation->limits.wide_parts > 1;
  for (int i = 0; i < functions->count; i++) {
    functions->items[i] = stream_function(compilation, functions->items[i]);
  }
  if (compilation->options->offloads) {
    stream_tables(compilation);
  }
}
