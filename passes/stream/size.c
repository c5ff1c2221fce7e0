// Chooses the length of a region's tiles, and estimates what the region saves.
//
// A tile should stay in the cache, but be long enough to fill vectors and GEMM blocks and to pay
// for reading, once more, whatever the loop needs whole. Each step of pressure shrinks both aims.
#include <inttypes.h>
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

enum {
  GEMM_ROW_PANELS = 8, // The fewest microkernels of rows with which a product runs at full speed.
  MOST_CHUNKS = 32,    // Fixed, so that sums do not depend on the number of threads.
  PARTIAL_BYTES = 8 << 20, // For all chunks together.
  ROUNDS_PER_THREAD = 6,   // With fewer, the last round leaves the other threads idle for long.
};

// What the members ask of the tile, and how many bytes they move.
typedef struct Demand {
  int64_t grain; // The tile is a multiple of this,
  int64_t least; // and at least this.
  double internal_bytes;
  double largest_bytes; // Of one value that is made or read in tiles.
  double saved_bytes;
  double largest_saved_bytes;
  double invariant_bytes;
  double partial_bytes; // Of those, what is written, which costs more than reading.
  double fed_bytes;     // Of the largest value that the block stores whole for the tiles to read.
  double carried_bytes; // Of carried values that the block could overwrite, but a loop cannot.
} Demand;

static int64_t greatest_divisor(int64_t a, int64_t b) {
  return b == 0 ? a : greatest_divisor(b, a % b);
}

// The factor leads the axes from `axis` on, which together should be a multiple of `grain` and at
// least `least` long.
static void ask(Demand *demand, const Region *region, Shape axes, int axis, int64_t grain,
                int64_t least) {
  const Dim *inner = shape_count(region->extent->table, shape_part(axes, axis, axes.rank));
  inner = dim_exact_divide(inner, region->extent);
  grain /= dim_is_constant(inner) ? greatest_divisor(grain, inner->constant) : 1;
  demand->grain *= grain / greatest_divisor(demand->grain, grain);
  demand->least = size_max(demand->least, size_ceil_divide(least, size_max(inner->high, 1)));
}

static void ask_for_product(const Survey *survey, const Region *region, const Member *member,
                            Demand *demand) {
  const Target *target = survey->target;
  const ProductKernel *kernel = member->node->attributes->kernel;
  ContractShape shape = contract_shape(member->node);
  int left = member_operand_axis(member, 0) - shape.batch.rank;
  int right = member_operand_axis(member, 1) - shape.batch.rank;
  // An operand that stays near needs fewer rows to pay for reading it.
  bool is_near = value_bytes(member->node->inputs[1]) <= 2 * target->cache_bytes;
  int shrink = survey->limits->product_divisor * (survey->is_for_speed && is_near ? 2 : 1);
  if (left >= 0 && right >= 0) {
    ask(demand, region, shape.depth, right, 1, target->long_side / survey->limits->length_divisor);
  } else if (left >= 0 && shrink < 16) {
    // Where each unit of the factor brings many rows, a part-filled microkernel hardly counts.
    int64_t least = (int64_t)kernel->tile_rows * GEMM_ROW_PANELS / shrink;
    int64_t rows = shape_bound(shape_part(shape.rows, left, shape.rows.rank));
    ask(demand, region, shape.rows, left,
        rows / region->extent->high < least ? kernel->tile_rows : 1, least);
  } else if (right >= 0) {
    ask(demand, region, shape.columns, right - shape.depth.rank, kernel->tile_columns,
        target->long_side / shrink);
  }
}

// The bytes of the stored value that an operand mostly reads.
static double source_bytes(const Survey *survey, const Value *operand) {
  const Value *root = value_under_views(operand);
  return survey->is_stored[root->id] ? (double)size_min(value_bytes(root), value_bytes(operand))
                                     : 0;
}

// Members are in the block's order.
static bool is_member(const Survey *survey, const Region *region, const Node *node) {
  int at = 0;
  for (int step = 1 << 30; step > 0; step /= 2) {
    if (step < region->members.count - at &&
        survey->position[region->members.items[at + step].node->id] <= survey->position[node->id]) {
      at += step;
    }
  }
  return region->members.items[at].node == node;
}

static void weigh_operands(const Survey *survey, const Region *region, const Member *member,
                           Demand *demand) {
  for (int i = 0; i < node_tensor_count(member->node); i++) {
    double bytes = source_bytes(survey, member->node->inputs[i]);
    if (member_operand_axis(member, i) < 0) {
      demand->invariant_bytes += i == 0 && member_accumulates(member) ? 0 : bytes;
      continue;
    }
    if (member->node->op == &op_contract && bytes > demand->largest_bytes) {
      demand->largest_bytes = bytes;
    }
    const Value *root = value_under_views(member->node->inputs[i]);
    if (!root->node && root->block->parent && member->node->op->class == CLASS_ELEMENTWISE &&
        root->block == member->node->results[0]->block) {
      demand->carried_bytes += bytes;
    }
    if (bytes > demand->fed_bytes && root->node && root->node->op->class != CLASS_SOURCE &&
        root->block == member->node->results[0]->block && !is_member(survey, region, root->node)) {
      demand->fed_bytes = bytes;
    }
  }
}

static void weigh_results(const Survey *survey, const Region *region, const Member *member,
                          Demand *demand) {
  for (int i = 0; i < member->node->result_count; i++) {
    int axis = member_axis_of(member, i);
    const Value *result = member->node->results[i];
    double bytes = (double)value_bytes(result);
    if (!survey->is_stored[result->id]) {
      continue;
    }
    if (axis < 0) {
      demand->invariant_bytes += member_accumulates(member) ? 0 : 2 * bytes;
      demand->partial_bytes += member_accumulates(member) ? 0 : bytes;
      continue;
    }
    demand->internal_bytes += bytes;
    demand->largest_bytes = fmax(demand->largest_bytes, bytes);
    if (!member->escapes[i]) {
      demand->saved_bytes += bytes;
      demand->largest_saved_bytes = fmax(demand->largest_saved_bytes, bytes);
    }
    if (axis == result->type.shape.rank - 1 && survey_is_large(survey, result)) {
      ask(demand, region, result->type.shape, axis, survey->target->lanes,
          survey->is_for_speed ? 1 : survey->target->long_side / survey->limits->length_divisor);
    }
  }
}

static int64_t choose_tile(const Survey *survey, const Region *region, const Demand *demand) {
  // Of a long chain, only a few values are alive at once.
  double live = fmin(demand->internal_bytes + demand->largest_bytes, 4 * demand->largest_bytes);
  double aim = (double)survey->target->cache_bytes / survey->limits->tile_divisor;
  if (!survey->limits->prefers_memory && !survey->is_for_speed) {
    aim = fmax(aim, fmin(demand->invariant_bytes / 4, (double)survey->large_bytes));
  }
  int64_t tile = aim < live ? (int64_t)((double)region->extent->high * (aim / live))
                            : region->extent->high / 2;
  if (survey->is_for_speed) {
    tile = size_min(tile, region->extent->high / ROUNDS_PER_THREAD / survey->target->max_threads);
  }
  tile = size_max(tile - tile % demand->grain, size_round_up(demand->least, demand->grain));
  // Even tiles leave no thread with a long last one, and often no tail at all.
  int64_t count = size_ceil_divide(region->extent->high, tile);
  return size_round_up(size_ceil_divide(region->extent->high, count), demand->grain);
}

void region_size_chunks(const Survey *survey, Region *region) {
  int64_t partial_bytes = 0;
  region->chunks = 1;
  FOR_EACH (member, region->members) {
    const Node *node = member.node;
    if (member_kind(&member) == FACTOR_SEQUENTIAL || member_accumulates(&member) ||
        member_keeps_order(&member) || node->results[0]->type.shape.rank == MAX_RANK) {
      return;
    }
    for (int i = 0; member_kind(&member) == FACTOR_REDUCED && i < node->result_count; i++) {
      partial_bytes = size_add(partial_bytes, value_bytes(node->results[i]));
    }
  }
  if (partial_bytes > 0 && survey->target->kind == TARGET_CPU) {
    int64_t most = size_min(survey->forced_tile ? 3 : MOST_CHUNKS,
                            PARTIAL_BYTES / survey->limits->workspace_divisor / partial_bytes);
    int64_t tiles = size_ceil_divide(region->extent->high, region->tile);
    region->chunks = most > 1 && (tiles > 3 || survey->forced_tile) ? size_min(most, tiles) : 1;
  }
}

bool region_size(const Survey *survey, Region *region) {
  Demand demand = {.grain = 1, .least = 1};
  FOR_EACH (member, region->members) {
    weigh_operands(survey, region, &member, &demand);
    weigh_results(survey, region, &member, &demand);
    if (member.node->op == &op_contract) {
      ask_for_product(survey, region, &member, &demand);
    }
  }
  if (survey->parts > 0) {
    // Under `B * T <= N`, only a part of fewer than N / bound(T) rows is smaller than the whole.
    region->tile = size_ceil_divide(dim_joint_share(region->extent), survey->parts);
    region->chunks = 1;
  } else {
    region->tile = survey->forced_tile ? survey->forced_tile : choose_tile(survey, region, &demand);
    region_size_chunks(survey, region);
  }
  region->saved_bytes = demand.saved_bytes;
  region->invariant_bytes = demand.invariant_bytes;
  region->repack_bytes = survey->parts > 0 ? 1 : survey->limits->repack_bytes;
  int64_t rounds = size_ceil_divide(region->extent->high, region->tile);
  double distance = demand.invariant_bytes > (double)survey->target->last_cache_bytes ? 4 : 1;
  // Memory comes first: the traffic mostly decides between regions that remove the same values.
  // A wide region is chosen alike for any number of parts, so that more parts mean less memory.
  region->score = 256 * demand.saved_bytes -
                  distance * (survey->parts > 0 ? demand.invariant_bytes
                                                : (demand.invariant_bytes + demand.partial_bytes) *
                                                      (double)rounds);
  if (survey->is_for_speed) {
    region->score = demand.saved_bytes;
    return rounds >= size_max(survey->target->max_threads, 2) &&
           demand.saved_bytes > 2 * demand.carried_bytes;
  }
  // Values no larger than a dying one can usually take over its buffer, at no cost in time.
  bool gains = survey->limits->prefers_memory || survey->parts > 0 ||
               demand.largest_saved_bytes > demand.fed_bytes;
  gains &= demand.saved_bytes > 2 * demand.carried_bytes;
  return (rounds > 1 && gains) || survey->forced_tile;
}

Move region_move(const Survey *survey, const Region *region) {
  Context *context = survey->context;
  int64_t rounds = size_ceil_divide(region->extent->high, region->tile);
  Move move = {
      .kind = MOVE_STREAM,
      .saved_bytes =
          (int64_t)fmin(region->saved_bytes * (1 - 1 / (double)rounds), (double)MAX_TENSOR_BYTES),
      .seconds = seconds_to_move(survey->target, region->invariant_bytes * (double)(rounds - 1),
                                 (int64_t)fmin(region->invariant_bytes, (double)MAX_TENSOR_BYTES))};
  const Value *largest = NULL;
  int count = 0;
  FOR_EACH (member, region->members) {
    const Value *result = member.node->results[0];
    if (survey->is_stored[result->id] && !member.escapes[0] && member_result_axis(&member) >= 0) {
      largest = largest && value_bytes(largest) >= value_bytes(result) ? largest : result;
      count++;
      PUSH(context, move.locations, member.node->location);
    }
  }
  if (largest) {
    move.function = largest->block->function->name;
    move.what = string_format(context, "%s: %s%s, in %" PRId64 " tiles of %" PRId64,
                              value_label(largest), type_text(context, largest->type),
                              count > 1 ? string_format(context, " and %d more", count - 1) : "",
                              rounds, region->tile);
  }
  return move;
}
