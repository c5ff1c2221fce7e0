// A packing under construction, which grows from the bottom up and can be taken down again.
//
// If any packing fits, so does a grounded one, in which each piece lies on the floor or on another.
// So the lowest piece that could be placed next poses one question: does it lie where it would come
// to rest now, or on a piece that is yet to come? The pile takes either answer, and tells when the
// answers so far leave no room.
#ifndef PASSES_PLAN_PILE_H
#define PASSES_PLAN_PILE_H

#include "passes/plan/greedy.h"
#include "support/vector.h"

typedef enum Standing { PIECE_FREE, PIECE_REFUSED, PIECE_PLACED } Standing;

typedef struct Piece {
  PackItem *item;
  int first; // Time is counted in sections: one for each largest set of items live together.
  int last;
  int64_t bytes;
  int64_t rest;      // The top of the placed pieces that it meets. Once placed, its offset.
  int64_t lowest;    // It cannot lie lower. This is above `rest` if it was refused there.
  double priority;   // The search's own.
  Standing standing; // A refusal holds until `rest` rises.
  bool follows_twin; // The piece before it has the same life and size, and so may as well go first.
} Piece;

// Pieces that are neighbours in the pile's order, which is that of time.
typedef struct Part {
  Piece *begin;
  Piece *end;
} Part;

typedef struct Section {
  int64_t unplaced; // Bytes.
  double blame;     // Grows each time that they are found not to fit.
} Section;

typedef struct Change {
  Piece *piece;
  int64_t rest;
  Standing standing;
} Change;

typedef struct Pile {
  Context *context;
  int64_t capacity;
  int64_t effort; // What is left.
  Part all;
  Section *sections;
  int section_count;
  int64_t *floors;
  Vector(Change) trail;

  // What `pile_focus` found: the unplaced pieces of a part, and the sections that they span.
  Vector(Piece *) open;
  int first;
  int last;
} Pile;

// `list` is sorted by time. No sum of four capacities or sizes may overflow.
Pile pile_new(Context *context, PackList list, int64_t capacity, int64_t effort);

// Turns to the unplaced pieces of a part. Returns the first that meets none before it, which cuts
// the part into two independent ones, or null.
Piece *pile_focus(Pile *pile, Part part);

// Returns the offset of the next piece in focus to be placed, or -1 if they cannot all fit.
int64_t pile_next_level(Pile *pile);

static inline bool piece_is_ready(const Piece *piece) {
  return piece->standing == PIECE_FREE &&
         (!piece->follows_twin || piece[-1].standing == PIECE_PLACED);
}

// The two answers. A piece that is placed must be in focus, ready, and at the next level.
void pile_place(Pile *pile, Piece *piece);
void pile_refuse(Pile *pile, Piece *piece);

// Goes back to when the trail had this length.
void pile_undo(Pile *pile, int length);

#endif
