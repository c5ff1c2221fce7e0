// Rematerialisation by boxes: the stage of streaming for what one region cannot remove.
//
// A web is a connected set of large values, with the nodes that read them into smaller ones. A
// region removes it only if one factor runs through all of it. Otherwise its readers are divided
// into groups. Each group gets a loop of its own, whose rounds compute the boxes that they need of
// the web's values, straight from the small ones. find.c finds the webs, groups.c forms their
// groups, tiles.c sizes the loops, choose.c decides which webs pay, and place.c builds them.
#ifndef PASSES_STREAM_WEBS_WEBS_H
#define PASSES_STREAM_WEBS_WEBS_H

#include "passes/boxes/bounds.h"
#include "passes/stream/stream.h"

typedef struct Web Web;

// What webs are found from. Arrays are by the value's id.
typedef struct WebSurvey {
  const StreamInfo *info;
  Bounds rules;      // Empty. Only its cache of rules is used.
  int64_t *weights;  // The bytes that a value would save by never being whole.
  Nodes *users;      // In any block. A loop or a branch is listed besides the nodes inside it.
  bool *is_output;   // Of the function, so it takes no memory that could be saved.
  bool *is_settled;  // It has been tried, with all that is connected to it.
  bool *is_hopeless; // Its own web would be too large, or would meet a settled value.
  const Web **webs;  // The latest that has reached it.
  Map owners;        // From a block to its loop or branch.
  // The parts that may still be inferred, and the nodes that may still be walked, to form groups.
  // It keeps the pass near-linear in a deep model, whose webs span many layers.
  int64_t effort_left;
} WebSurvey;

struct Web {
  WebSurvey *survey;
  const Limits *limits; // Those of its strictest node.
  StreamPolicy policy;  // For a region of these nodes.
  int64_t least_bytes;  // Each of its values weighs more.
  Values values;        // The seed first.
  Nodes readers;        // Those with a result outside the web, in order.
  int64_t largest_bytes;
  double seconds; // In one call, if its values are stored.
};

static inline bool web_has(const Web *web, const Value *value) {
  return web->survey->weights[value->id] > web->least_bytes;
}

// Readers of one block that share a loop, and what a round of it computes.
typedef struct ReaderGroup {
  const Web *web;
  StreamRegion region; // Its members are the readers, and its extent is the number of rounds.
  Map downstream;      // The nodes that depend on a member. They are computed in boxes too.
  Bounds bounds;
  Demand **results; // For each member: the box of its result, if that is stacked,
  Part **partials;  // or else the part that gives its partial result.
  bool is_direct;   // The one reader needs only a small box, and gets no loop.

  int64_t tile;        // In units of the first member's extent.
  double seconds;      // Of one run of the loop.
  int64_t largest_box; // In bytes.
  bool needs_whole;    // It reads all of a value of the web, which a loop inside it has to remove.
} ReaderGroup;

typedef Vector(ReaderGroup *) ReaderGroups;

// find.c

// A value of no more than `least_bytes` weighs nothing.
WebSurvey *survey_new(const StreamInfo *info, int64_t least_bytes);

// Null if the web is empty or too large, or meets a settled value. Its policy is left to the
// caller.
Web *web_find(WebSurvey *survey, Value *seed, int64_t least_bytes);

bool block_is_in_tile(const WebSurvey *survey, const Block *block);

// How often a call runs the block.
double block_repeats(const WebSurvey *survey, const Block *block);

// The node's arithmetic, and the traffic of its stored results if they lie in tensors of this size.
double web_node_seconds(const StreamInfo *info, const Node *node, int64_t tensor_bytes);

// choose.c

// The groups of all webs that are worth removing. `tries_speed` is as for the policies.
// Copies of copies could multiply the code, so their nodes are taken from `nodes_left`.
ReaderGroups choose_reader_groups(Compilation *compilation, const StreamInfo *info,
                                  bool tries_speed, int *nodes_left);

// groups.c

// Adds a group for each of the web's readers, and returns their time in one call. That is INFINITY
// if some reader cannot take tiles, or once it is over `most_seconds`.
double web_form_groups(const Web *web, double most_seconds, ReaderGroups *groups);

// tiles.c

// Infers the group's boxes for any tile, and tells whether its loop can be built.
bool group_probe(ReaderGroup *group);

// The same with the best tile, or with no loop if `is_direct`. It also sets the figures.
bool group_size(ReaderGroup *group);

void group_report(const ReaderGroup *group, Moves *moves);

// place.c

Function *function_with_groups(const StreamInfo *info, ReaderGroups groups);

#endif
