// Sizes a region: measures the bytes that it saves and moves, and fits its tile to its members.
//
// The policy says how large a tile should be. The members may need a longer one, or a multiple of
// some length, to fill their vectors and the blocks of their products.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ir/ops/control_axes.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

enum {
  PARTIAL_BYTES = 8 << 20, // For the partial results of all chunks together.
  LIVE_TILES = 4,          // Of a long chain of values, about so many are live at once.
};

// Asks that the axes from `axis` on, which the factor leads, are together a multiple of `grain`
// long in each tile, and at least `least`.
static void ask(TileDemand *demand, Shape axes, int axis, int64_t grain, int64_t least) {
  const Dim *inner = shape_count(demand->extent->table, shape_part(axes, axis, axes.rank));
  inner = dim_exact_divide(inner, demand->extent);
  grain /= dim_is_constant(inner) ? size_common_divisor(grain, inner->constant) : 1;
  demand->grain = size_common_multiple(demand->grain, grain);
  demand->least = size_max(demand->least, size_ceil_divide(least, size_max(inner->high, 1)));
}

static bool is_masked(const StreamInfo *info, const Node *product) {
  bool is = false;
  for (int i = 0; info->masks && i < product->operand_count; i++) {
    const Value *operand = product->inputs[i];
    for (int axis = 0; axis < operand->type.shape.rank; axis++) {
      is |= mask_share(info->masks, operand, axis, (Scalar){0}) > 0;
    }
  }
  return is;
}

static void ask_for_product(TileDemand *demand, const TiledNode *member, int near_divisor) {
  const StreamRegion *region = demand->region;
  const StreamInfo *info = region->info;
  const Target *target = info->target;
  const ProductKernel *kernel = member->node->attributes->kernel;
  ContractShape shape = contract_shape(member->node);
  int left = tiled_operand_axis(member, 0) - shape.batch.rank;
  int right = tiled_operand_axis(member, 1) - shape.batch.rank;
  // A right operand that stays in the cache needs fewer rows to pay for reading it, unless each
  // call stages it.
  bool is_near = value_bytes(member->node->inputs[1]) <= 2 * target->cache_bytes &&
                 kernel->right == kernel->result;
  int shrink = region->limits->product_divisor * (is_near ? near_divisor : 1);
  if (left >= 0 && right >= 0) {
    // What a mask lets a tile skip is counted in panels, and grows as the tile gets shorter.
    int64_t least = target->long_side / region->limits->length_divisor;
    bool skips = least == target->long_side && is_masked(info, member->node);
    bool sums_panels = product_kernel_only_reads_across(kernel) &&
                       value_layout(value_under_views(member->node->inputs[1])).width > 0;
    Shape outer = shape_part(shape.depth, 0, right);
    int64_t repeats = shape_is_constant(outer) ? size_max(shape_bound(outer), 1) : 1;
    bool takes_panels = sums_panels || (skips && repeats == 1);
    ask(demand, shape.depth, right,
        takes_panels ? kernel->tile_columns : size_max(kernel->packed_group, 1),
        size_ceil_divide(skips ? least * 3 / 4 : least, repeats));
  } else if (left >= 0 && shrink <= FULL_SPEED_ROW_TILES) {
    // Where each unit of the factor brings many rows, a part-filled microkernel hardly counts.
    int64_t least = (int64_t)kernel->tile_rows * FULL_SPEED_ROW_TILES / shrink;
    int64_t rows = shape_bound(shape_part(shape.rows, left, shape.rows.rank));
    ask(demand, shape.rows, left, rows / demand->extent->high < least ? kernel->tile_rows : 1,
        least);
  } else if (right >= 0) {
    ask(demand, shape.columns, right - shape.depth.rank, kernel->tile_columns,
        target->long_side / shrink);
  }
}

// The products inside a loop or a branch need their tiles as long as any others do.
static void ask_for_blocks(TileDemand *demand, const TiledNode *member, TileAim aim) {
  Module scratch = *demand->region->info->module;
  scratch.context = context_child(scratch.context);
  Map factors = control_inner_factors(&scratch, member->node, member->factor);
  for (int i = 0; i < member->node->block_count; i++) {
    FOR_EACH (inner, member->node->blocks[i]->nodes) {
      const NodeFactor *own = map_get(&factors, inner);
      if (own) {
        tile_demand_add(demand, &(TiledNode){inner, own->rule, .factor = own->factor}, aim);
      }
    }
  }
  context_release(scratch.context);
}

void tile_demand_add(TileDemand *demand, const TiledNode *member, TileAim aim) {
  const StreamRegion *region = demand->region;
  for (int i = 0; i < member->node->result_count; i++) {
    const Value *result = member->node->results[i];
    int last = result->type.shape.rank - 1;
    if (last >= 0 && tiled_result_axis(member, i) == last &&
        policy_is_large(region->policy, region->info, result)) {
      ask(demand, result->type.shape, last, region->info->target->lanes, aim.shortest_row);
    }
  }
  if (node_is_product(member->node)) {
    ask_for_product(demand, member, aim.near_divisor);
  } else if (member->node->block_count > 0 && tiled_kind(member) != FACTOR_SEQUENTIAL) {
    ask_for_blocks(demand, member, aim);
  }
}

// The nearest tile from `least` to `most` that gives each thread as many whole rounds, or else the
// tile itself. Each then has the same share as in the kernels around the loop, and so finds its
// data in its own cache.
static int64_t shared_evenly(int64_t tile, int64_t extent, int threads, int64_t least,
                             int64_t most) {
  enum { FEW_ROUNDS = 8 }; // For each thread.
  int64_t best = 0;
  for (int rounds = 1; extent / tile < (int64_t)FEW_ROUNDS * threads && rounds <= FEW_ROUNDS;
       rounds++) {
    int64_t even = extent / threads / rounds;
    bool fits = even * threads * rounds == extent && even >= least && even <= size_max(most, tile);
    best = fits && (best == 0 || llabs(even - tile) < llabs(best - tile)) ? even : best;
  }
  return best ? best : tile;
}

int64_t region_fit_tile(const StreamRegion *region, TileAim aim) {
  TileDemand demand = {region, region->extent, 1, 1};
  FOR_EACH (member, region->members) {
    tile_demand_add(&demand, &member, aim);
  }
  Footprint bytes = region->bytes;
  int64_t extent = region->extent->high;
  double live = fmin(bytes.tiled + bytes.largest_tiled, LIVE_TILES * bytes.largest_tiled);
  double units = fmin((double)extent, bytes.largest_tiled / fmax(bytes.largest_unit, 1));
  int64_t fitting = aim.bytes < live ? (int64_t)(units * (aim.bytes / live)) : extent / 2;
  int64_t tile = size_min(fitting, aim.longest);
  tile = size_max(tile - tile % demand.grain, size_round_up(demand.least, demand.grain));
  // Even tiles leave no thread with a long last one, and often no tail at all.
  tile = size_round_up(size_ceil_divide(extent, size_ceil_divide(extent, tile)), demand.grain);
  return aim.threads > 1 && dim_is_constant(region->extent)
             ? shared_evenly(tile, extent, aim.threads, demand.least, fitting)
             : tile;
}

static bool is_jointly_bounded(const StreamRegion *region) {
  FOR_EACH (symbol, region->extent->symbols) {
    if (dim_joint_share(symbol->dim) < symbol->high) {
      return !region->group;
    }
  }
  return false;
}

// The most that a tile of the value takes. Under `B * T <= N` that is more than its share of the
// whole, since a tile of B may have the longest T.
static double tile_bytes(const StreamRegion *region, const Value *value, int64_t tile) {
  DimTable *dims = region->extent->table;
  const Dim *length = dim_min(dim_constant(dims, tile), region->extent);
  const Dim *unit = dim_exact_divide(shape_count(dims, value->type.shape), region->extent);
  return (double)dim_multiply(unit, length)->high * (double)snug_element_bytes(value->type.element);
}

static void measure_operand(StreamRegion *region, const TiledNode *member, int operand) {
  Footprint *footprint = &region->bytes;
  const Node *node = member->node;
  const Value *root = value_under_views(node->inputs[operand]);
  double bytes = region->info->is_stored[root->id]
                     ? (double)size_min(value_bytes(root), value_bytes(node->inputs[operand]))
                     : 0;
  bool is_local = root->block == node->results[0]->block;
  if (tiled_operand_axis(member, operand) == NO_AXIS) {
    footprint->invariant += operand == 0 && tiled_accumulates(member) ? 0 : bytes;
    return;
  }
  if (node_is_product(node)) {
    footprint->largest_tiled = fmax(footprint->largest_tiled, bytes);
  }
  if (is_local && !root->node && root->block->parent && node->op->class == CLASS_ELEMENTWISE) {
    footprint->carried += bytes;
  }
  if (is_local && root->node && root->node->op->class != CLASS_SOURCE &&
      !region_member(region, root->node)) {
    footprint->largest_input = fmax(footprint->largest_input, bytes);
  }
}

// Tiles along one axis let another be skipped. So the share that only this axis could skip is lost.
static double unskipped_share(const StreamInfo *info, const Value *value, int axis) {
  double share = info->masks ? mask_share(info->masks, value, axis, (Scalar){0}) : 0;
  for (int other = 0; share > 0 && other < value->type.shape.rank; other++) {
    share = other != axis && mask_share(info->masks, value, other, (Scalar){0}) > 0 ? 0 : share;
  }
  return share;
}

static void measure_result(StreamRegion *region, const TiledNode *member, int result) {
  Footprint *footprint = &region->bytes;
  const Value *value = member->node->results[result];
  double bytes = region->info->is_stored[value->id] ? (double)value_bytes(value) : 0;
  if (tiled_result_axis(member, result) != NO_AXIS) {
    footprint->tiled += bytes;
    footprint->largest_tiled = fmax(footprint->largest_tiled, bytes);
    if (bytes > 0 && is_jointly_bounded(region)) {
      footprint->largest_unit = fmax(footprint->largest_unit, tile_bytes(region, value, 1));
    }
  } else if (!tiled_accumulates(member)) {
    footprint->invariant += 2 * bytes;
    footprint->partial += bytes;
  }
  if (region_removes(region, value)) {
    footprint->saved += bytes;
    footprint->unskipped +=
        bytes * unskipped_share(region->info, value, tiled_result_axis(member, result));
    footprint->largest_saved = fmax(footprint->largest_saved, bytes);
  }
}

// A value is not saved as far as its tiles are larger than their share.
static void discount_joint_tiles(StreamRegion *region) {
  double share = fmin((double)region->tile / (double)region->extent->high, 1);
  FOR_EACH (member, region->members) {
    for (int i = 0; i < member.node->result_count; i++) {
      const Value *value = member.node->results[i];
      if (region_removes(region, value)) {
        double bytes = (double)value_bytes(value);
        double tile = tile_bytes(region, value, region->tile);
        region->bytes.saved -= tile >= bytes ? bytes : fmax(tile - share * bytes, 0);
      }
    }
  }
}

void region_size(StreamRegion *region) {
  const StreamPolicy *policy = region->policy;
  FOR_EACH (member, region->members) {
    for (int i = 0; i < node_tensor_count(member.node); i++) {
      measure_operand(region, &member, i);
    }
    for (int i = 0; i < member.node->result_count; i++) {
      measure_result(region, &member, i);
    }
  }
  region->tile = policy->fixed_tile ? policy->fixed_tile : policy->tile(region);
  if (policy->minds_bounds && is_jointly_bounded(region)) {
    discount_joint_tiles(region);
  }
  region->repack_bytes = size_min(policy->repack_bytes, region->limits->repack_bytes);
  region->score = policy->score(region);
}

int64_t region_rounds(const StreamRegion *region) {
  return size_ceil_divide(region->extent->high, region->tile);
}

int64_t region_chunks(const StreamRegion *region) {
  int64_t partial_bytes = 0;
  FOR_EACH (member, region->members) {
    const Node *node = member.node;
    if (tiled_kind(&member) == FACTOR_SEQUENTIAL || tiled_accumulates(&member) ||
        tiled_keeps_order(&member) || node->results[0]->type.shape.rank == MAX_RANK) {
      return 1;
    }
    for (int i = 0; tiled_kind(&member) == FACTOR_REDUCED && i < node->result_count; i++) {
      partial_bytes = size_add(partial_bytes, value_bytes(node->results[i]));
    }
  }
  int64_t rounds = region_rounds(region);
  if (partial_bytes == 0 || region->info->target->kind != TARGET_CPU ||
      rounds < region->policy->fewest_chunked_tiles) {
    return 1;
  }
  int64_t room = PARTIAL_BYTES / region->limits->workspace_divisor / partial_bytes;
  return size_max(size_min(size_min(room, rounds), region->policy->most_chunks), 1);
}

void region_report(const StreamRegion *region, Moves *moves) {
  Context *context = region->info->module->context;
  Footprint bytes = region->bytes;
  int64_t rounds = region_rounds(region);
  Move move = {.kind = MOVE_STREAM,
               .saved_bytes =
                   (int64_t)fmin(bytes.saved * (1 - 1 / (double)rounds), (double)MAX_TENSOR_BYTES),
               .seconds =
                   seconds_to_move(region->info->target, bytes.invariant * (double)(rounds - 1),
                                   (int64_t)fmin(bytes.invariant, (double)MAX_TENSOR_BYTES))};
  const Value *largest = NULL;
  FOR_EACH (member, region->members) {
    const Value *result = member.node->results[0];
    if (region_removes(region, result)) {
      largest = largest && value_bytes(largest) >= value_bytes(result) ? largest : result;
      PUSH(context, move.locations, member.node->location);
    }
  }
  int count = move.locations.count;
  if (largest && bytes.saved > 0) {
    move.function = largest->block->function->name;
    move.what = string_format(context, "%s: %s%s, in %" PRId64 " tiles of %" PRId64,
                              value_label(largest), type_text(context, largest->type),
                              count > 1 ? string_format(context, " and %d more", count - 1) : "",
                              rounds, region->tile);
    PUSH(context, *moves, move);
  }
}
