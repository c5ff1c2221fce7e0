// The parts of the offload pass. offload.c tells how they fit together.
#ifndef PASSES_OFFLOAD_OFFLOAD_H
#define PASSES_OFFLOAD_OFFLOAD_H

#include "passes/offload/load.h"
#include "passes/pipeline.h"

// A step among its neighbours. All steps of all routines lie on one line of moments.
typedef struct Slot {
  int first; // The moments of the step and its bodies.
  int last;
  double start; // In seconds, since its track began.
} Slot;

// Steps between which copies can be put: those of a routine, a sequential loop or an arm of a
// branch. The root has none, but a single slot whose bodies are the routines.
typedef struct Track {
  Steps *steps;
  Slot *slots; // One more than steps: the last marks the end.
  Routine *routine;
  const Step *owner;
  struct Track *outer;
  int outer_at; // The slot that it is a body of.
  double runs;  // In one call.
  Vector(struct Window *) windows;
} Track;

typedef struct Use {
  Step *step;
  int operand;
} Use;

// The part of a buffer that one run of a track can reach.
typedef struct Piece {
  const Dim *start; // In bytes.
  int64_t bytes;
} Piece;

typedef Vector(struct Stay *) Stays;

// A slot that uses a buffer.
typedef struct Visit {
  int at;
  int first_use; // Among the tenant's.
  int end_use;
  bool is_written;
  bool is_direct; // The step itself uses the buffer, or has bodies that are no tracks.
  Stays inner;
  bool is_cut;     // Chosen: the buffer is away between the visit before and this one.
  bool is_entered; // Chosen: it is away during this one, but for what the inner stays fetch.
} Visit;

// All that one track does with a buffer.
typedef struct Stay {
  struct Tenant *tenant;
  Track *track;
  struct Stay *outer; // Null in the track that owns the buffer. The root owns what persists.
  int outer_at;       // The visit that it is inside.
  Vector(Visit) visits;
  bool is_written;
  Piece piece;
} Stay;

// A buffer that takes resident memory.
typedef struct Tenant {
  Buffer *buffer;
  Vector(Use) uses;
  Stay *stay;         // The outermost.
  double moved_bytes; // By the copies that were made for it.
} Tenant;

// A run of visits for which a piece of an offloaded buffer is in the arena.
typedef struct Window {
  const Stay *stay;
  Buffer *buffer;
  int first; // Slots.
  int last;
  bool is_fetched;
  bool is_stored;
  int earliest; // The fetch starts before this slot at the soonest,
  int fetch_at; // and in fact before this one.
  int free_at;  // The copy back is waited for after this slot.
} Window;

typedef struct Timeline {
  Context *context;
  Program *program;
  int moment_count;
  Vector(Track *) tracks; // The root is first.
  Tenant *tenants;        // By the buffer's id.
  int tenant_count;
  int64_t least_bytes; // A smaller buffer is not worth a copy.
  Stays stays;         // Of the buffers that are large enough. Each follows the one around it.
} Timeline;

// timeline.c
Timeline timeline_new(Program *program);

static inline Slot visit_slot(const Stay *stay, int visit) {
  return stay->track->slots[stay->visits.items[visit].at];
}

// pieces.c: the piece of a stay, given that of the one around it.
Piece stay_piece(const Timeline *timeline, const Stay *stay);

// choose.c

// What is resident with no offload, and with all that is possible.
Load load_at_most(const Timeline *timeline);
Load load_at_least(const Timeline *timeline);

// Cuts and enters visits, the cheapest first, until the load is nowhere above the line.
void choose_absences(const Timeline *timeline, Load *load, int64_t line);

// windows.c: gives the tracks their windows, and points the steps at those.
void open_windows(Timeline *timeline);

// copies.c

// Starts fetches early and waits for copies back late, where the load stays within the ceiling.
void overlap_copies(const Timeline *timeline, const Track *track, Load *load, int64_t ceiling);
void insert_copies(const Timeline *timeline, const Track *track);
void assign_tickets(Program *program);

#endif
