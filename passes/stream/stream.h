// The parts of streaming. stream.c tells how they fit together.
#ifndef PASSES_STREAM_STREAM_H
#define PASSES_STREAM_STREAM_H

#include "ir/fusion.h"
#include "ir/rewrite.h"
#include "passes/analysis/cut.h"
#include "passes/pipeline.h"

// What is known of a function while its regions are chosen.
typedef struct Survey {
  Module *module;
  Context *context;
  const Target *target;
  const Limits *limits;
  int64_t forced_tile;
  int64_t parts; // If positive, regions are wide: as long as they can be, and cut into this many.
  int64_t large_bytes; // In the block at hand, a stored value above this is worth streaming away.
  // Regions are for speed alone: threads take their rounds, and a tile stays in one core's cache.
  bool is_for_speed;
  const bool *is_stored; // By the value's id, as are the next three.
  int *use_count;        // As an operand, a capture or a block's result.
  int *last_use;         // The position in its block of its last user.
  struct Mark *marks;    // For the region that is growing.
  int *position;         // By the node's id, as are the next two.
  const Group **groups;
  const AxisRule **rules; // Found when first needed.
  int attempt;
} Survey;

// Nodes of one block that share a factor. No path leaves the region and comes back.
typedef struct Region {
  const Dim *extent;      // Of the factor. An axis that carries it is a multiple of this.
  Vector(Member) members; // In the block's order.
  int first;              // The positions of the first and last stored members.
  int last;
  int64_t tile;
  int64_t chunks;     // Partial results that threads may compute apart. 1 if nothing is combined.
  double score;       // Bytes of traffic saved, less those added.
  double saved_bytes; // Of values that are never stored whole.
  double invariant_bytes; // What each round reads or writes again.
  int64_t repack_bytes;   // A pack this large is made again in each round, not kept.
} Region;

// Fills in all but `large_bytes`. Gives the function that was surveyed: `old` as fusion would see
// it.
Function *survey_start(Survey *survey, const Compilation *compilation, const Function *old);
const AxisRule *survey_rule(Survey *survey, const Node *node);
bool survey_is_large(const Survey *survey, const Value *value);

// Where a region starts to grow.
typedef struct Seed {
  const Node *node;
  int factor;
  const Dim *extent;
} Seed;

// Grows a region over the seed's producers, and over its consumers too if `forward`. It has no
// members if the seed cannot be cut. `better`, if its node is set, is another seed worth trying.
Region region_grow(Survey *survey, Seed seed, bool forward, Seed *better);

// Whether the region keeps a value from ever being stored whole.
bool region_removes(const Survey *survey, const Region *region, const Value *value);

// Sets the tile, the chunks and the score. Returns false if streaming the region would not pay.
bool region_size(const Survey *survey, Region *region);
void region_size_chunks(const Survey *survey, Region *region);

// What the region does, for the plan.
Move region_move(const Survey *survey, const Region *region);

// Adds the region's nodes for one stretch of its factor, and gives the last member's result.
Value *region_build_part(Rewriter *rewriter, const Region *region, const Dim *start,
                         const Dim *length);

// Adds the region as a loop, and sets the new values of its stored members that escape.
void region_build_loop(Rewriter *rewriter, const Survey *survey, const Region *region);

// Computes each part of a large value that is only ever used in parts by itself, so that a factor
// of the parts reaches the value's producers. Returns the function itself if there is none.
Function *function_with_parts_apart(Survey *survey, Function *function);

#endif
