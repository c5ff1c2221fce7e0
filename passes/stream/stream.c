// Stream: turns the computation of large values into loops over tiles.
//
// Each round takes the values that fusion would store (survey.c), largest first. Along each axis of
// one, a region grows (region.c) and gets a tile and a score (size.c); the best becomes a loop
// (tiles.c). The next round looks inside the new loops, so they nest. A long reduction is streamed
// as well, which shares it among threads and keeps its rounding error small.
//
// Under a budget, a round of wide regions may come first. One of those takes in all that shares its
// factor, so over a batch it is a whole training step, with the gradients accumulated.
//
// Without pressure, a CPU first tries a region for speed alone, whose rounds are independent and
// fit one core's cache. Those keep attention there head by head, and a depthwise convolution with
// the products after it, and the threads meet once for each loop rather than for each kernel.
#include "passes/stream/stream.h"

#include <stdlib.h>

#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "support/sizes.h"

enum {
  MOST_ROUNDS = 8,
  FORCED_ROUNDS = 2,
  MOST_RETRIES = 3,
  PACK_SLACK = 8,
  WIDE_SEEDS = 4,
  WIDE_SHARE = 1024, // In a wide region, a value counts as large from this fraction of the largest.
  LONGEST_SUM = 8192,      // Terms that one accumulator adds up.
  LONGEST_DEPTH = 1 << 18, // Of one call of the GEMM, which adds up its stretches one by one.
  MANY_ROWS = 64,          // With this many, a top-k has enough work for every thread.
};

typedef struct Streamer {
  Compilation *compilation;
  Survey survey;
  bool tries_speed;
  Map regions; // From the first stored node of each region of this round to the region.
} Streamer;

// Without pressure, what the last level of cache holds is left alone, or to regions for speed.
static int64_t large_bytes(const Streamer *streamer, bool is_in_tile) {
  const Compilation *compilation = streamer->compilation;
  const Target *target = &compilation->options->target;
  int64_t bytes = target->cache_bytes;
  if (!compilation->limits.prefers_memory && !is_in_tile) {
    bytes = streamer->tries_speed ? target->last_cache_bytes : target->large_bytes;
  }
  return compilation->options->forced_tile ? 0 : bytes / compilation->limits.tile_divisor;
}

static Function *start_survey(Streamer *streamer, const Function *old) {
  Function *function = survey_start(&streamer->survey, streamer->compilation, old);
  streamer->survey.large_bytes = large_bytes(streamer, false);
  return function;
}

// The best region that removes the value, or one without members.
static Region best_region(Survey *survey, const Value *value) {
  Region best = {0};
  const AxisRule *rule = survey_rule(survey, value->node);
  // For speed, rows stay whole.
  for (int axis = 0; axis < value->type.shape.rank - survey->is_for_speed; axis++) {
    Seed seed = {value->node, rule->results[value->index][axis], value->type.shape.dims[axis]};
    // An inner axis gives tiles in many pieces, so it has to be clearly better.
    double handicap = survey->is_for_speed ? 1.5 : 1;
    for (int i = 0; i <= MOST_RETRIES && seed.node && seed.extent->high > 1; i++) {
      Region region = region_grow(survey, seed, true, &seed);
      if (region_removes(survey, &region, value) && region_size(survey, &region) &&
          (!best.members.count || region.score > handicap * best.score)) {
        best = region;
      }
    }
  }
  return best;
}

// The most elements that a reduction should take for each result in one go.
static int64_t longest_reduction(const Survey *survey, const Node *node) {
  int last = node->inputs[0]->type.shape.rank - 1;
  if (node->op == &op_contract) {
    return LONGEST_DEPTH;
  }
  if (node->op == &op_topk) {
    bool has_many = shape_bound(shape_part(node->inputs[0]->type.shape, 0, last)) >= MANY_ROWS;
    return has_many ? INT64_MAX : (int64_t)LONGEST_SUM * survey->target->lanes;
  }
  return node->attributes->axes >> last & 1 ? (int64_t)LONGEST_SUM * survey->target->lanes
                                            : LONGEST_SUM;
}

// A region for the outermost axis of a long reduction, or one without members.
static Region reduction_region(Survey *survey, const Node *node) {
  const AxisRule *rule = survey_rule(survey, node);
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
  int64_t longest = survey->forced_tile ? 0 : longest_reduction(survey, node);
  if (!seed.node || size_multiply(inner, seed.extent->high) <= longest) {
    return (Region){0};
  }
  Region region = region_grow(survey, seed, false, &(Seed){0});
  region.tile = survey->forced_tile ? survey->forced_tile : size_max(longest / 2 / inner, 1);
  if (region.members.count) {
    region_size_chunks(survey, &region);
  }
  return region;
}

static int compare_sizes(const void *first, const void *second) {
  const Value *a = *(Value *const *)first;
  const Value *b = *(Value *const *)second;
  int64_t difference = value_bytes(b) - value_bytes(a);
  return difference ? (difference > 0) - (difference < 0) : a->id - b->id;
}

// A block of a packed operand is read once, in order, and need not stay in the cache.
static bool is_worth_streaming(const Survey *survey, const Value *value) {
  return survey_is_large(survey, value) && (!value_is(value, &op_pack) || !value->block->parent ||
                                            value_bytes(value) / PACK_SLACK > survey->large_bytes);
}

// Largest first. What stays inside a map or a product's epilogue takes no memory anyway.
static Values large_values(const Survey *survey, const Block *block) {
  Values large = {0};
  FOR_EACH (group, block->groups) {
    FOR_EACH (node, group->nodes) {
      bool takes_memory = group->kind == GROUP_ROW;
      FOR_EACH (result, group->results) {
        takes_memory |= result->node == node;
      }
      if (takes_memory && node->block_count == 0 && is_worth_streaming(survey, node->results[0])) {
        PUSH(survey->context, large, node->results[0]);
      }
    }
  }
  if (large.count > 1) {
    qsort(large.items, (size_t)large.count, sizeof(Value *), compare_sizes);
  }
  return large;
}

// The regions of one round lie in separate stretches of the block, so that none waits on another.
static void claim(Streamer *streamer, const Block *block, bool *is_claimed, Region region) {
  for (int at = region.first; at <= region.last; at++) {
    region.members.count = is_claimed[at] ? 0 : region.members.count;
  }
  if (region.members.count == 0) {
    return;
  }
  for (int at = region.first; at <= region.last; at++) {
    is_claimed[at] = true;
  }
  Context *context = streamer->survey.context;
  Move move = region.saved_bytes > 0 ? region_move(&streamer->survey, &region) : (Move){0};
  if (move.what) {
    PUSH(context, streamer->compilation->moves, move);
  }
  map_put(context, &streamer->regions, block->nodes.items[region.first],
          COPY_ARRAY(context, Region, &region, 1));
}

// A region for speed if there is one, and otherwise one for memory if the value has over
// `large_bytes`. In a loop, only what still overflows the cache is worth another.
static Region region_for(Streamer *streamer, const Value *value, int64_t large_bytes) {
  Survey *survey = &streamer->survey;
  Region region = {0};
  if (streamer->tries_speed) {
    survey->is_for_speed = true;
    survey->large_bytes = survey->target->cache_bytes / (value->block->parent ? 1 : 2);
    region = survey_is_large(survey, value) ? best_region(survey, value) : region;
    survey->is_for_speed = false;
  }
  survey->large_bytes = large_bytes;
  return region.members.count || !is_worth_streaming(survey, value) ? region
                                                                    : best_region(survey, value);
}

// Where threads take whole rounds, a region for memory would cost more time than it saves.
static bool is_tile_loop(const Streamer *streamer, const Block *block, const Node *node) {
  bool is_wide = block->depth == 0 && streamer->compilation->limits.wide_parts > 1;
  return node->op == &op_loop && node->attributes->symbol->tile && !is_wide &&
         !(streamer->tries_speed && node->operand_count == 0);
}

static void choose_regions(Streamer *streamer, const Block *block, bool is_in_tile) {
  Survey *survey = &streamer->survey;
  int64_t bytes = large_bytes(streamer, is_in_tile);
  bool *is_claimed = NEW_ARRAY(survey->context, bool, block->nodes.count);
  survey->large_bytes = streamer->tries_speed ? survey->target->cache_bytes / 2 : bytes;
  Values large = large_values(survey, block);
  FOR_EACH (value, large) {
    if (!is_claimed[survey->position[value->node->id]]) {
      claim(streamer, block, is_claimed, region_for(streamer, value, bytes));
    }
  }
  survey->large_bytes = bytes;
  FOR_EACH (node, block->nodes) {
    const Op *op = node->op;
    // A GPU runs one round at a time, so there `lower` splits a long reduction instead.
    bool reduces =
        (op == &op_reduce && !node_keeps_order(node)) || op == &op_topk || op == &op_contract;
    reduces = survey->forced_tile ? reduces || op == &op_cumulative
                                  : reduces && survey->target->kind == TARGET_CPU;
    if (reduces && !is_claimed[node_at] && node->inputs[0]->type.shape.rank > 0) {
      claim(streamer, block, is_claimed, reduction_region(survey, node));
    }
  }
  FOR_EACH (node, block->nodes) {
    for (int i = 0; i < node->block_count; i++) {
      choose_regions(streamer, node->blocks[i], is_in_tile || is_tile_loop(streamer, block, node));
    }
  }
}

// Several seeds are tried, as the largest value need not have the factor that the most others
// share.
static void choose_wide_region(Streamer *streamer, const Block *block) {
  Compilation *compilation = streamer->compilation;
  Survey *survey = &streamer->survey;
  survey->large_bytes = 0;
  Values large = large_values(survey, block);
  survey->parts = compilation->limits.wide_parts;
  survey->large_bytes = large.count ? value_bytes(large.items[0]) / WIDE_SHARE : 0;
  Region best = {0};
  for (int i = 0, tried = 0; i < large.count && tried < WIDE_SEEDS; i++) {
    const Value *value = large.items[i];
    if (i > 0 && type_equal(value->type, large.items[i - 1]->type) &&
        value->node->op == large.items[i - 1]->node->op) {
      continue;
    }
    tried++;
    Region region = best_region(survey, value);
    best =
        region.members.count && (!best.members.count || region.score > best.score) ? region : best;
  }
  compilation->is_spent[DIAL_REGIONS] &= best.tile <= 1;
  claim(streamer, block, NEW_ARRAY(survey->context, bool, block->nodes.count + 1), best);
}

static bool has_inputs(const Rewriter *rewriter, const Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    if (!rewrite_get(rewriter, node->inputs[i])) {
      return false;
    }
  }
  return true;
}

// Copies the nodes of a region's stretch that are still to do and have their inputs by now.
static void copy_ready(Rewriter *rewriter, const Block *block, const Region *region,
                       bool *is_done) {
  for (int at = region->first; at <= region->last; at++) {
    const Node *node = block->nodes.items[at];
    if (!is_done[at - region->first] && has_inputs(rewriter, node)) {
      rewriter->builder->context->location = node->location;
      rewrite_copy(rewriter, node);
      is_done[at - region->first] = true;
    }
  }
}

// What does not depend on the region goes before its loop, and the rest after.
static void rewrite_region(Rewriter *rewriter, const Block *block, const Region *region) {
  Streamer *streamer = rewriter->data;
  Survey *survey = &streamer->survey;
  bool *is_done = NEW_ARRAY(survey->context, bool, region->last - region->first + 1);
  FOR_EACH (member, region->members) {
    if (survey->is_stored[member.node->results[0]->id]) {
      is_done[survey->position[member.node->id] - region->first] = true;
    }
  }
  copy_ready(rewriter, block, region, is_done);
  survey->context->location = block->nodes.items[region->first]->location;
  region_build_loop(rewriter, survey, region);
  copy_ready(rewriter, block, region, is_done);
}

static void rewrite_block(Rewriter *rewriter, const Block *block) {
  const Streamer *streamer = rewriter->data;
  for (int at = 0; at < block->nodes.count; at++) {
    const Node *node = block->nodes.items[at];
    const Region *region = map_get(&streamer->regions, node);
    if (region) {
      rewrite_region(rewriter, block, region);
      at = region->last;
    } else {
      rewriter->builder->context->location = node->location;
      rewrite_copy(rewriter, node);
    }
  }
}

// Most functions have nothing to stream, which can be seen without a survey.
static bool has_large_value(Compilation *compilation, const Function *function) {
  int64_t bytes =
      size_min(large_bytes(&(Streamer){.compilation = compilation}, false), LONGEST_SUM);
  Nodes nodes = function_nodes(compilation->module->context, function);
  FOR_EACH (node, nodes) {
    if (node->result_count > 0 && value_bytes(node->results[0]) > bytes) {
      return true;
    }
  }
  FOR_EACH (input, function->body->parameters) {
    if (value_bytes(input) > bytes) {
      return true;
    }
  }
  return false;
}

// A training step keeps most of its values for their gradients. Loops around the rest would only
// stop those from being overwritten in place.
static bool tries_speed(const Compilation *compilation, const Function *function) {
  const PipelineOptions *options = compilation->options;
  return options->target.kind == TARGET_CPU && !options->forced_tile &&
         !compilation->limits.prefers_memory && function->kind == FUNCTION_ENTRY &&
         !function->has_gradients;
}

static Function *stream_function(Compilation *compilation, Function *function) {
  Streamer streamer = {.compilation = compilation,
                       .tries_speed = tries_speed(compilation, function)};
  Function *surveyed = start_survey(&streamer, function);
  Function *apart = function_with_parts_apart(&streamer.survey, surveyed);
  if (apart != surveyed) {
    function = apart;
    surveyed = start_survey(&streamer, function);
  }
  Rewriter hooks = {.data = &streamer, .block = rewrite_block};
  if (compilation->limits.wide_parts > 1) {
    choose_wide_region(&streamer, surveyed->body);
    function = surveyed =
        start_survey(&streamer, rewrite_function(compilation->module, surveyed, hooks));
  }
  int rounds = compilation->options->forced_tile ? FORCED_ROUNDS : MOST_ROUNDS;
  for (int round = 0; round < rounds; round++) {
    streamer.regions = (Map){0};
    choose_regions(&streamer, surveyed->body, false);
    if (streamer.regions.count == 0) {
      break;
    }
    function = rewrite_function(compilation->module, surveyed, hooks);
    function = surveyed = start_survey(&streamer, function);
  }
  return function;
}

void pass_stream(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  compilation->is_spent[DIAL_TILES] = false;
  compilation->is_spent[DIAL_REGIONS] = compilation->limits.wide_parts > 1;
  for (int i = 0; i < functions->count; i++) {
    if (has_large_value(compilation, functions->items[i])) {
      functions->items[i] = stream_function(compilation, functions->items[i]);
    }
  }
}
