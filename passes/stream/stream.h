// The parts of streaming: a mechanism that grows regions and rewrites them as loops, and the
// policies that steer it. stream.c tells how they fit together.
#ifndef PASSES_STREAM_STREAM_H
#define PASSES_STREAM_STREAM_H

#include "ir/fusion.h"
#include "ir/rewrite.h"
#include "passes/analysis/masks.h"
#include "passes/analysis/tiling.h"
#include "passes/pipeline.h"

typedef struct StreamPolicy StreamPolicy;
typedef struct Growth Growth;

// info.c

// What one growth of a region has found out about a value.
typedef struct GrowthMark {
  const Growth *growth; // The mark is void for any other.
  int axis;             // Along which a member makes the value in tiles, or would read it so.
  int inside_uses;      // By members that read it in tiles and are not also computed outside.
  bool is_tiled;        // A member makes it, tile by tile.
  bool is_downstream;   // It depends on a member, so it cannot be computed before the loop.
  bool is_heavy;        // It is large, or inlined from something that is.
  bool is_wanted;       // A member that has been kept reads it.
  bool is_sum;          // A member adds it up over the tiles, and it has one use.
} GrowthMark;

// The facts about a function from which its regions are chosen. They hold under every policy.
typedef struct StreamInfo {
  Module *module;
  // What is allocated here lasts only as long as `function`. `scratch` is the module with this
  // context, for analyses that take a module.
  Context *context;
  Module *scratch;
  const Target *target;
  const Limits *limits;
  Function *function;    // The copy that fusion has analysed.
  MaskAnalysis *masks;   // Null if it has none.
  const bool *is_stored; // By the value's id, as are the next five.
  int *use_count;        // As an operand, a capture or a block's result.
  int *last_use;         // The position of its last user in its block.
  int *last_read;        // That of the last kernel that loads it, perhaps for an inlined user.
  GrowthMark *marks;     // Scratch space for `growth_mark`.
  const Value **olds;    // The state or carried value that it replaces, or null.
  int *position;         // In its block. By the node's id, as are the next two.
  const Group **groups;
  const AxisRule **rules; // The cache of `info_rule`.
} StreamInfo;

const StreamInfo *info_new(const Compilation *compilation, const Function *function);
const AxisRule *info_rule(const StreamInfo *info, const Node *node);

// Whether the node's results are stored, and do not stay inside a map or a product's epilogue.
bool info_takes_memory(const StreamInfo *info, const Node *node);

// region.c

// The node and the factor from which a region grows.
typedef struct Seed {
  const Node *node;
  int factor;
  const Dim *extent; // Of the factor. Each axis that carries it is a multiple of this.
} Seed;

// The bytes that a region's members read and write, over the whole extent of its factor.
typedef struct Footprint {
  double tiled;         // Of all stored values that are made in tiles.
  double largest_tiled; // Of one such value, or of one operand that a product reads in tiles.
  double largest_unit;  // Of one unit of the factor in such a value.
  double saved;         // Of the values that are never stored whole, thanks to the region.
  double largest_saved;
  double unskipped;     // Of those, what a mask empties but tiles along this factor cannot skip.
  double largest_input; // Of one value that the block computes whole for the tiles to read.
  double invariant;     // What every round reads or writes again.
  double partial;       // The partial results among that, since writing costs more than reading.
  double carried;       // Of carried values that the block could overwrite, but a loop cannot.
} Footprint;

// Nodes of one block that share a factor, and can become one loop over its tiles. A region is
// convex: no path leaves it and comes back.
typedef struct StreamRegion {
  const StreamInfo *info;
  const StreamPolicy *policy;
  const Dim *extent;
  Vector(TiledNode) members; // In the block's order.
  int first;                 // The positions of the first and last stored members.
  int last;
  // If not null, the members are this group of readers, and their operands are boxes (webs.h).
  struct ReaderGroup *group;
  const Limits *limits; // Those of its strictest member.
  Seed retry;           // If its node is set, growing from here might give a better region.

  // What size.c adds.
  Footprint bytes;
  int64_t tile;
  int64_t repack_bytes; // A packed operand this large is packed again in each round, not kept.
  double score;
} StreamRegion;

// A region while it grows.
struct Growth {
  StreamRegion region;
  Seed seed;
  const Block *block;
  Context *scratch;     // For the lists of its walks.
  int first_refused;    // The position of the first consumer that must follow the loop, or 0.
  bool spares_states;   // No node that replaces a state or a carried value may join.
  int64_t reread_bytes; // For the policy: what it has allowed every round to read whole so far.
};

GrowthMark *growth_mark(const Growth *growth, const Value *value);

// Whether the policy keeps kernels whole, and a later node ends this node's kernel.
bool growth_follows_kernel(const Growth *growth, const Node *node);

// Grows a region over the seed's producers, and over its consumers too if `forward`. It has no
// members if the seed cannot be tiled.
StreamRegion region_grow(const StreamInfo *info, const StreamPolicy *policy, Seed seed,
                         bool forward);

// Null if the node, which may be null, is none.
const TiledNode *region_member(const StreamRegion *region, const Node *node);

// Whether the region keeps a value from ever being stored whole.
bool region_removes(const StreamRegion *region, const Value *value);

// policies.c

// The most terms that one accumulator should add up, for the sake of its rounding error.
enum { LONGEST_SUM = 8192 };

// Everything that differs between the reasons to stream. A policy never changes once it is made.
struct StreamPolicy {
  // Which values are worth a region, and along which axes.
  int64_t large_bytes;      // A stored value above this is large.
  bool keeps_rows;          // The last axis of a value is never tiled.
  double inner_axis_margin; // The share by which its score must beat that of an axis further out.

  // Which nodes may join.
  bool is_unbounded;    // Any that share the factor, however far from the seed and however small.
  int64_t slight_bytes; // A stored producer of no more is not worth taking in.
  bool keeps_kernels;   // The nodes of one kernel join together or not at all.
  bool tiles_control;   // Loops and branches.
  bool tiles_resident;  // Edits of a state or a carried value, which otherwise happen in place.
  bool (*admits)(Growth *growth, const TiledNode *member); // A further test, or null.

  // How the region becomes a loop.
  int64_t fixed_tile; // If positive, the length of every tile, and the next two are not called.
  int64_t (*tile)(const StreamRegion *region);
  // For a reduction over `length` steps of `inner` terms each. 0 leaves the reduction whole.
  int64_t (*reduction_tile)(const Target *target, const Node *node, int64_t length, int64_t inner);
  int most_chunks;          // See `region_chunks`.
  int fewest_chunked_tiles; // With fewer tiles there is one chunk.
  int64_t repack_bytes;     // For the regions of large values, if their limits allow more.

  bool minds_bounds; // What counts is the memory that is planned, not that of a usual call.
  // The higher the better, or -INFINITY if the region does not pay.
  double (*score)(const StreamRegion *region);
};

// `tries_speed` says that regions for speed come first, and `is_in_tile` that the block is the body
// of a loop that an earlier region has made.
StreamPolicy memory_or_forced_policy(const Compilation *compilation, const Limits *limits,
                                     bool tries_speed, bool is_in_tile);
StreamPolicy speed_policy(const Target *target, const Block *block);
StreamPolicy wide_policy(int64_t largest_bytes);

// For a product whose depth the threads should share, the length of a part. Otherwise 0.
int64_t shared_depth_tile(const Target *target, const Node *node);

bool policy_is_large(const StreamPolicy *policy, const StreamInfo *info, const Value *value);

// size.c

// What a policy wants of a tile.
typedef struct TileAim {
  double bytes;         // Of the tiles that are live at once.
  int64_t longest;      // The tile is no longer, unless a member needs that.
  int64_t shortest_row; // The fewest elements along the last axis of a large value.
  int near_divisor;     // Of a product's shortest tile, if its right operand stays in the cache.
  int threads;          // Among which a few rounds should go evenly, or 0.
} TileAim;

// What nodes need of a tile of `extent`, to fill their vectors and the blocks of their products.
typedef struct TileDemand {
  const StreamRegion *region;
  const Dim *extent;
  int64_t grain; // The tile is a multiple of this,
  int64_t least; // and at least this long.
} TileDemand;

void tile_demand_add(TileDemand *demand, const TiledNode *member, TileAim aim);

// The tile that comes nearest to the aim while it fills vectors and the blocks of products.
int64_t region_fit_tile(const StreamRegion *region, TileAim aim);

// Measures the region's footprint, and has its policy choose the tile and give the score.
void region_size(StreamRegion *region);

int64_t region_rounds(const StreamRegion *region);

// A loop that carries partial results runs on one thread. This is the number of chunks into which
// its rounds are divided, so that threads can take a chunk each. It is 1 for any other loop.
int64_t region_chunks(const StreamRegion *region);

// Adds what the region saves and costs to the moves that a plan reports.
void region_report(const StreamRegion *region, Moves *moves);

// stream.c

// Replaces `best` by each region that removes the value and has a better score.
void region_improve(StreamRegion *best, const StreamInfo *info, const StreamPolicy *policy,
                    const Value *value);

// Largest first.
void values_sort_by_size(Values values);

// loop.c

// Adds the region as a loop, and sets the new values of its stored members that escape.
void region_build_loop(Rewriter *rewriter, const StreamRegion *region);

// Adds the region's nodes for one range of its factor, and gives the last member's result.
Value *region_build_part(Rewriter *rewriter, const StreamRegion *region, const Dim *start,
                         const Dim *length);

// parts.c

// Gives each slice of a large value that is only ever read in slices its own copy of the value's
// producers. Returns null if there is no such value.
Function *function_with_parts_apart(const StreamInfo *info, const StreamPolicy *policy);

// offsets.c

// Binds a symbol to each integer that is given at run time and offsets a mask. Gives the function
// itself if there is none.
Function *function_with_offsets_bound(const Compilation *compilation, Function *function);

// skip.c

// Narrows each reduction and product to the range of an axis outside which a mask makes its terms
// neutral. Gives the function itself if there is none.
Function *function_with_masked_terms_skipped(const Compilation *compilation, Function *function);

// tables.c: makes loops of the products and gathers that read the largest constants, if the dial
// `offload` is high enough. That dial is not spent while there are any.
void stream_tables(Compilation *compilation);

#endif
