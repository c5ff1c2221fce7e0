// The parts of recomputation. recompute.c tells how they fit together.
#ifndef PASSES_RECOMPUTE_RECOMPUTE_H
#define PASSES_RECOMPUTE_RECOMPUTE_H

#include "ir/program.h"
#include "passes/analysis/fusion/fusion.h"

typedef struct Event Event;

// Where an item stands while its block is played.
typedef struct ItemState {
  bool is_held;
  bool is_listed;        // Among those that may be held.
  int next;              // Its first use that has not happened.
  int wanted;            // By so many of the nodes that are about to run.
  double burden;         // The seconds of what was dropped and will be made from it.
  double remake_seconds; // What dropping it has cost. 0 if it never was.
  double regret;         // What it passes on to the next play.
} ItemState;

// A value that a block computes and stores.
typedef struct Item {
  Value *value;
  Event *maker;
  Vector(int) uses; // The times of its readers, rising.
  int64_t bytes;    // 0 if it stays inside a kernel.
  bool is_pinned;   // It must not be made twice.
  bool is_small;    // Beside its neighbours, as the statistics of a norm are.
  bool is_streamed; // It is expected to exist only in tiles.

  double regret; // Seconds that earlier plays would have saved by keeping it.
  ItemState state;
} Item;

// Whether it stays for whatever needs it, even after its last use in the source.
static inline bool item_is_kept(const Item *item) {
  return item->is_pinned || item->is_small;
}

// The bytes that count towards the peak.
static inline int64_t item_weight(const Item *item) {
  return item_is_kept(item) || item->is_streamed ? 0 : item->bytes;
}

// What it saves and costs to be rid of the item.
Move item_move(Context *context, const Item *item);

typedef Vector(Item *) Items;
typedef Vector(Event *) Events;

// A node with stored results. Any other is computed inside its readers.
struct Event {
  const Node *node;
  int time;
  int position; // Of the node in its block.
  Items reads;
  Items results;
  double seconds; // For its arithmetic, and to read what is not an item.
  Items cuts;     // What could be streamed if its later readers had a copy of their own.
  Events remakes; // What runs again just before it, in order.
  int visit;
  double depth; // The seconds of the longest path of remakes that ends with it.
};

typedef struct Timeline {
  const Storage *storage;
  Context *context;
  const Block *block;
  Events events;
  Items items;
  double seconds;     // Of one run of the block.
  int64_t peak_bytes; // Before anything is streamed or dropped.
} Timeline;

// The timeline of each block of a function that has its groups, inner ones first.
typedef Vector(Timeline *) Timelines;
Timelines function_timelines(const Storage *storage);

// For a walk over the block's nodes: the event of this one, which advances `time`, or null.
Event *timeline_take(const Timeline *timeline, int *time, const Node *node);

// The most weight that is held at once, if nothing is dropped.
int64_t timeline_peak(const Timeline *timeline);

// One run of the event, with its traffic.
double event_seconds(const Timeline *timeline, const Event *event);

// Finds the items above `large_bytes` that make up much of the peak. Marks those that streaming can
// remove, and the cuts that it needs for that.
void timeline_find_cuts(Timeline *timeline, int64_t large_bytes);

// Moves such items into the loop or branch that alone uses them, if that is worth the price (see
// `Terms`). Returns the function itself if nothing moves.
Function *function_with_giants_sunk(Timelines timelines, int64_t large_bytes, double price,
                                    Moves *moves);

// What a level of the dial allows.
typedef struct Terms {
  double share; // Of the peak, that may be held.
  double price; // A share of the peak is worth so many times that share of the block's time.
} Terms;

// Decides what is dropped, and fills in the remakes. Returns whether other terms might drop more.
bool timeline_play(Timeline *timeline, Terms terms);

#endif
