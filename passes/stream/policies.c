// The four reasons to stream, each as a policy for the mechanism of region.c, size.c and loop.c.
//
//   memory  removes a value that is too large to store whole. It is the usual one.
//   speed   keeps a chain of kernels in one core's cache. A CPU tries it first.
//   wide    divides all that shares a factor into a few parts, for the dial `regions`.
//   forced  streams whatever can be streamed, for `--tile`.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

enum {
  SAVING_WEIGHT = 256, // In a score, a byte that is not stored is worth so many bytes of traffic.
  FAR_WEIGHT = 4,      // Traffic to main memory costs so many times that to the last cache.
  MOST_CHUNKS = 32,    // Fixed, so that sums do not depend on the number of threads.
  LONGEST_DEPTH = 1 << 18, // Of one call of the GEMM, which adds its blocks' sums one by one.
  MANY_TOP_K_ROWS = 64,    // With this many, a top-k has enough work for every thread.
  TILES_PER_THREAD = 6,    // With fewer, the last tile leaves the other threads idle for long.
  WIDE_SHARE = 1024,       // In a wide region, a value is large from this fraction of the largest.
};

bool policy_is_large(const StreamPolicy *policy, const StreamInfo *info, const Value *value) {
  return info->is_stored[value->id] && value_bytes(value) > policy->large_bytes;
}

// Whether what each round reads again is more than any cache holds.
static bool rereads_memory(const StreamRegion *region) {
  return region->bytes.invariant > (double)region->info->target->last_cache_bytes;
}

// Memory comes first: the traffic mostly decides between regions that remove the same values.
static double saving_less(const StreamRegion *region, double traffic) {
  double saved = region->bytes.saved - region->bytes.unskipped / 2;
  return SAVING_WEIGHT * saved - (rereads_memory(region) ? FAR_WEIGHT : 1) * traffic;
}

static double net_saving(const StreamRegion *region) {
  return saving_less(region, (region->bytes.invariant + region->bytes.partial) *
                                 (double)region_rounds(region));
}

// Whether there are enough rounds, and more is saved than the loop needs for copies of carried
// values.
static bool pays(const StreamRegion *region, int fewest_rounds) {
  return region_rounds(region) >= fewest_rounds && region->bytes.saved > 2 * region->bytes.carried;
}

// Memory.

// A tile should stay in the cache. But while time matters more, it grows with what every round has
// to read again.
static int64_t memory_tile(const StreamRegion *region) {
  const Target *target = region->info->target;
  const Limits *limits = region->limits;
  double bytes = (double)target->cache_bytes / limits->tile_divisor;
  if (!limits->prefers_memory) {
    bytes = fmax(bytes, fmin(region->bytes.invariant / 4, (double)region->policy->large_bytes));
  }
  return region_fit_tile(
      region, (TileAim){bytes, INT64_MAX, target->long_side / limits->length_divisor, 1, 0});
}

// A value that is no larger than a dying input can usually take over that input's buffer, which
// costs no time, so a loop is only made for it if memory comes first.
static double memory_score(const StreamRegion *region) {
  bool is_needed =
      region->limits->prefers_memory || region->bytes.largest_saved > region->bytes.largest_input;
  return is_needed && pays(region, 2) ? net_saving(region) : -INFINITY;
}

// The most terms that a reduction should take for each result in one go.
static int64_t longest_reduction(const Target *target, const Node *node) {
  Shape shape = node->inputs[0]->type.shape;
  int last = shape.rank - 1;
  if (node_is_product(node)) {
    return LONGEST_DEPTH;
  }
  if (node->op == &op_topk && shape_bound(shape_part(shape, 0, last)) >= MANY_TOP_K_ROWS) {
    return INT64_MAX;
  }
  bool uses_lanes = node->op == &op_topk || node->attributes->axes >> last & 1;
  return (int64_t)LONGEST_SUM * (uses_lanes ? target->lanes : 1);
}

// A GPU runs one round at a time, so there `lower` splits a long reduction instead.
static int64_t long_reduction_tile(const Target *target, const Node *node, int64_t length,
                                   int64_t inner) {
  if (target->kind != TARGET_CPU || node->op == &op_cumulative) {
    return 0;
  }
  int64_t longest = longest_reduction(target, node);
  return size_multiply(length, inner) > longest ? size_max(longest / 2 / inner, 1) : 0;
}

// A few rows by a long, narrow operand, as a token's weights by the values of a cache, make too few
// blocks for the threads. They can share parts of the depth instead, which `layout` has seen to if
// the depth is a constant.
int64_t shared_depth_tile(const Target *target, const Node *node) {
  enum { FEW_ROWS = 24, FEW_BLOCKS = 8, STREAM_BYTES = 64 << 10 };
  if (node->op != &op_contract) {
    return 0;
  }
  ContractShape shape = contract_shape(node);
  const Value *right = node->inputs[1];
  int64_t columns = shape_bound(shape.columns);
  int64_t blocks =
      size_multiply(shape_bound(shape.batch), size_ceil_divide(columns, target->long_side));
  if (shape.depth.rank != 1 || shape_is_constant(shape.depth) ||
      shape_bound(shape.rows) > FEW_ROWS || blocks >= FEW_BLOCKS ||
      value_bytes(right) < target->cache_bytes ||
      value_layout(value_under_views(right)).width > 0) {
    return 0;
  }
  int64_t rows = STREAM_BYTES / snug_element_bytes(right->type.element) / columns;
  return size_round_up(size_max(rows, 1), target->long_side);
}

// While time matters more, what the last cache holds is left alone, or to the regions for speed. A
// loop runs slower on a part of its batch, so it too is only tiled when memory comes first. Where
// many checkpoints are kept, a few more values of their size do not count, and regions end at them.
static StreamPolicy memory_policy(const Compilation *compilation, const Limits *limits,
                                  bool tries_speed, bool is_in_tile) {
  const Target *target = &compilation->options->target;
  int64_t bytes = size_max(tries_speed ? target->last_cache_bytes : target->large_bytes,
                           compilation->checkpoint_bytes);
  return (StreamPolicy){
      .large_bytes =
          limits->prefers_memory || is_in_tile ? target->cache_bytes / limits->tile_divisor : bytes,
      .slight_bytes = limits->prefers_memory || is_in_tile ? 0 : compilation->checkpoint_bytes,
      .tiles_control = limits->prefers_memory,
      .tile = memory_tile,
      .most_chunks = MOST_CHUNKS,
      .fewest_chunked_tiles = 4,
      .repack_bytes = INT64_MAX,
      .minds_bounds = true,
      .score = memory_score,
      .reduction_tile = long_reduction_tile};
}

// Speed. Threads take whole rounds, so they meet once for each loop rather than for each kernel.
// That keeps attention in one core's cache head by head, and likewise a depthwise convolution with
// the products after it.

// Under `B * T <= N`, a tile of B is sized for the longest T, beside which B is short.
static int64_t extent_at_bounds(const Dim *extent) {
  return size_max(dim_joint_share(extent), size_min((int64_t)dim_typical(extent), extent->high));
}

// Whether every round can afford to read the whole operand. All such operands together may be as
// large as the seed, if they then stay in the last cache. None can be afforded if a joint bound
// allows many more rounds than at the bounds, since each of those has that much less work.
static bool may_reread(Growth *growth, const Value *operand) {
  const Dim *extent = growth->region.extent;
  if (2 * extent_at_bounds(extent) < extent->high) {
    return false;
  }
  const Target *target = growth->region.info->target;
  int64_t seed = value_bytes(growth->seed.node->results[0]);
  int64_t total = growth->reread_bytes + value_bytes(operand);
  bool has_room = total <= size_min(size_max(seed, target->cache_bytes), target->last_cache_bytes);
  growth->reread_bytes = has_room ? total : growth->reread_bytes;
  return has_room;
}

// An epilogue may only join if its product is in the region, or can follow it there.
static bool brings_its_product(Growth *growth, const TiledNode *member) {
  const Group *group = growth->region.info->groups[member->node->id];
  const Node *product = group && group->kind == GROUP_PRODUCT ? group->nodes.items[0] : NULL;
  if (!product || !node_is_product(product) || growth_mark(growth, product->results[0])->is_tiled) {
    return true;
  }
  ContractShape parts = contract_shape(product);
  Shape shape = member->node->results[0]->type.shape;
  int64_t inner = shape_bound(shape_part(shape, tiled_result_axis(member, 0) + 1, shape.rank));
  return inner >= shape_bound(parts.columns) &&
         (parts.batch.rank > 0 || may_reread(growth, product->inputs[1]));
}

// Whether a later member reads the concat, and several of its parts have other readers. Those have
// to be copied in any case, which is quickest into a tile.
static bool copies_its_parts(const Growth *growth, const Node *concat) {
  const StreamInfo *info = growth->region.info;
  int shared = 0;
  for (int i = 0; i < concat->operand_count; i++) {
    const Value *part = concat->inputs[i];
    shared += info->is_stored[value_under(part, &op_reshape)->id] && info->use_count[part->id] > 1;
  }
  return shared > 1 &&
         (growth_mark(growth, concat->results[0])->is_wanted || concat == growth->seed.node);
}

// The rounds have to be independent. What is written in place, as a concat's parts are, costs
// nothing as it is. A product is only tiled along its batch or its rows: it reads its right operand
// again for each block of rows anyway, but would lose by reading the left one again.
static bool is_quick_in_tiles(Growth *growth, const TiledNode *member) {
  const Node *node = member->node;
  if (tiled_kind(member) != FACTOR_PARALLEL || node_base_count(node) > 0 ||
      (node->op == &op_concat && tiled_result_axis(member, 0) > 0 &&
       !copies_its_parts(growth, node))) {
    return false;
  }
  if (!node_is_product(node)) {
    return brings_its_product(growth, member);
  }
  bool is_brought =
      growth_follows_kernel(growth, node) && growth_mark(growth, node->results[0])->is_wanted;
  return tiled_operand_axis(member, 0) != NO_AXIS &&
         (tiled_operand_axis(member, 1) != NO_AXIS || is_brought ||
          may_reread(growth, node->inputs[1]));
}

static int64_t speed_tile(const StreamRegion *region) {
  const Target *target = region->info->target;
  int64_t longest = extent_at_bounds(region->extent) / TILES_PER_THREAD / target->max_threads;
  return region_fit_tile(
      region, (TileAim){(double)target->cache_bytes, longest, 1, 2, target->max_threads});
}

// A length that follows from the data, as the rows of an expert do, is seldom near its bound.
static double speed_score(const StreamRegion *region) {
  int rounds = (int)size_max(region->info->target->max_threads, 2);
  rounds *= dim_mentions_kind(region->extent, SYMBOL_DERIVED) ? 2 : 1;
  return pays(region, rounds) && !rereads_memory(region) ? region->bytes.saved : -INFINITY;
}

// Inside a loop, only a value that still overflows the cache is worth another loop. Tiles along an
// inner axis lie in many pieces, so such an axis has to be clearly better.
StreamPolicy speed_policy(const Target *target, const Block *block) {
  return (StreamPolicy){.large_bytes = target->cache_bytes / (block->parent ? 1 : 2),
                        .keeps_rows = true,
                        .inner_axis_margin = 0.5,
                        .keeps_kernels = true,
                        .admits = is_quick_in_tiles,
                        .tile = speed_tile,
                        .repack_bytes = INT64_MAX,
                        .score = speed_score};
}

// Wide. Along the batch, such a region is a whole training step with gradient accumulation.

// Under `B * T <= N`, only a part of fewer than N / bound(T) rows is smaller than the whole.
static int64_t wide_tile(const StreamRegion *region) {
  return size_ceil_divide(dim_joint_share(region->extent), region->limits->wide_parts);
}

// The number of parts does not enter the score, so that every level of the dial chooses the same
// region, and more parts mean less memory.
static double wide_score(const StreamRegion *region) {
  return pays(region, 2) ? saving_less(region, region->bytes.invariant) : -INFINITY;
}

// Weights are packed again in each round, since keeping all of them packed would double their size.
StreamPolicy wide_policy(int64_t largest_bytes) {
  return (StreamPolicy){.large_bytes = largest_bytes / WIDE_SHARE,
                        .is_unbounded = true,
                        .tiles_control = true,
                        .tiles_resident = true,
                        .tile = wide_tile,
                        .repack_bytes = 1,
                        .score = wide_score};
}

// Forced. It is for testing, so even a small loop gets a few chunks.
static StreamPolicy forced_policy(const Compilation *compilation) {
  return (StreamPolicy){.tiles_control = true,
                        .tiles_resident = true,
                        .fixed_tile = compilation->options->forced_tile,
                        .most_chunks = 3,
                        .repack_bytes = INT64_MAX,
                        .score = net_saving};
}

StreamPolicy memory_or_forced_policy(const Compilation *compilation, const Limits *limits,
                                     bool tries_speed, bool is_in_tile) {
  return compilation->options->forced_tile
             ? forced_policy(compilation)
             : memory_policy(compilation, limits, tries_speed, is_in_tile);
}
