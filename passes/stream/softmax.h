// A softmax along a long axis, with the sums that it weights: found from the formula (softmax.c),
// and computed tile by tile in one pass (online.c).
#ifndef PASSES_STREAM_SOFTMAX_H
#define PASSES_STREAM_SOFTMAX_H

#include "passes/stream/stream.h"

// Where the axes of the scores lie in another value. Those of length 1 are left out.
typedef struct ScoreAxes {
  int key; // Or NO_AXIS.
  int row_rank;
  int rows[MAX_RANK]; // In the order in which they count the scores' rows.
} ScoreAxes;

// A reduction or a product over the keys, whose terms are proportional to exp(score - peak).
typedef struct WeightedSum {
  TiledNode tiled;
  ScoreAxes axes;     // In its result.
  bool is_normalised; // Its terms are divided by the total as well.
  bool drops_nan;     // And are 0 in a row whose total is NaN.
} WeightedSum;

typedef struct Softmax {
  const StreamInfo *info;
  const Node *peak;         // The maximum or the log-sum-exp of the scores, along the keys.
  int key_axis;             // Of the scores.
  Vector(WeightedSum) sums; // In the block's order.
  const Node *total;        // That among them which adds up the bare weights, or null.
  const Value *stored;      // The first of the scores and their weights that fusion would store.
  bool is_read_again;    // Nodes besides these sums read the weights, and will need a second pass.
  bool is_reduced_again; // And that pass has a reduction along the keys, so it needs whole rows or
                         // a third.
  Map roles;             // Its keys are the values that depend on the peak.
  int64_t tile;          // Of keys.
} Softmax;

// The softmax whose peak the node is, without a tile. Null if there is none, if it weights no sum,
// or if its weights have to be stored whole anyway.
Softmax *softmax_find(const StreamInfo *info, const Node *node);

// The same with a tile, if its rows are so long that they are better taken in tiles.
const Softmax *softmax_find_long(const StreamInfo *info, const StreamPolicy *policy,
                                 const Node *node);

// Whether its loop would leave no value as large as the scores, neither before it nor after.
bool softmax_is_complete(const Softmax *softmax);

// Replaces the peak and the sums of each softmax by a loop over tiles of its keys. The map leads
// from their peaks to them. No two of one block may overlap from the peak to the last sum.
Function *function_with_softmaxes_online(const StreamInfo *info, const Map *softmaxes);

#endif
