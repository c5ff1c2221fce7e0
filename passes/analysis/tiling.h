// Tiling: builds a node for one range of a factor of its axis rule (see ir/ops/op.h).
//
// Three passes tile. The ranges of `stream` are the tiles of a loop, those of `segment` are
// segments of a long loop, and those of `shard` are the ranks' shares of a batch.
#ifndef PASSES_ANALYSIS_TILING_H
#define PASSES_ANALYSIS_TILING_H

#include "ir/build.h"

enum { NO_AXIS = -1 };
enum { MOST_TILED_RESULTS = 32 }; // A loop or a branch with more stays out of regions.

// A node, and the factor along which it is tiled.
typedef struct TiledNode {
  const Node *node;
  const AxisRule *rule;
  int factor;
  // For `stream`: whether each result is used outside the node's region. The region's loop then
  // stacks or merges a stored result, and an inlined one is computed again outside.
  bool escapes[MOST_TILED_RESULTS];
  const Dim *step; // In a group of readers: how much of its factor each round takes.
} TiledNode;

// The axis that carries a factor, or NO_AXIS. So do the next two, for the tiled factor.
int factor_axis(const int16_t *factors, int rank, int factor);

static inline int tiled_operand_axis(const TiledNode *tiled, int operand) {
  return factor_axis(tiled->rule->operands[operand], tiled->node->inputs[operand]->type.shape.rank,
                     tiled->factor);
}

static inline int tiled_result_axis(const TiledNode *tiled, int result) {
  return factor_axis(tiled->rule->results[result], tiled->node->results[result]->type.shape.rank,
                     tiled->factor);
}

static inline FactorKind tiled_kind(const TiledNode *tiled) {
  return tiled->rule->kinds[tiled->factor];
}

// Whether each tile adds in place to the result of the tile before it, and the first tile to the
// node's base operand. A scatter does, and so does a loop that carries sums.
static inline bool tiled_accumulates(const TiledNode *tiled) {
  return tiled_kind(tiled) == FACTOR_REDUCED && node_base_count(tiled->node) > 0;
}

// Whether the terms must be combined in order. Each tile then continues from the result of the tile
// before it, and cannot give a partial result that is merged later.
static inline bool tiled_keeps_order(const TiledNode *tiled) {
  return tiled_kind(tiled) >= FACTOR_REDUCED && node_keeps_order(tiled->node);
}

// Whether the tiles' results are lists of the best so far, which have to be merged.
static inline bool tiled_is_top_k(const TiledNode *tiled) {
  return tiled_kind(tiled) == FACTOR_REDUCED && tiled->rule->combiner == COMBINE_TOP_K;
}

// To be tiled, every axis that carries the factor must be a multiple of `extent` long. Gives the
// length of the first that is not, in the operands, captures and results, or null if all are.
const Dim *tiled_misfit(const TiledNode *tiled, const Dim *extent);

// The range from `start` to `start + length` of a factor that runs from 0 to `extent`.
typedef struct Tile {
  Builder *builder;
  const Dim *extent;
  const Dim *start;
  const Dim *length;
} Tile;

static inline Tile tile_whole(Builder *builder, const Dim *extent) {
  return (Tile){builder, extent, dim_constant(builder->dims, 0), extent};
}

// How many elements of the axis each unit of the factor stands for.
const Dim *tile_scale(const Tile *tile, const Value *whole, int axis);

// The tile's part of a whole value, whose `axis` carries the factor.
Value *tile_slice(const Tile *tile, Value *whole, int axis);

// The largest unit that divides both the extent and the grain, which is a power of two.
int64_t tile_unit(const Dim *extent, int64_t grain);

// Opens the body of a loop that goes through the tile in steps, and narrows the tile to one step.
LoopPlan tile_open_loop(Tile *tile, const char *name, int64_t step);

// Adds the node for the tile. `inputs` has its operands and captures: the tile of each that carries
// the factor, and the whole of each other.
const Node *tile_build_node(const Tile *tile, const TiledNode *tiled, Value **inputs);

#endif
