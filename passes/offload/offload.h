// The parts of the offload pass, and the record of uses that they share. offload.c tells how they
// fit together.
#ifndef PASSES_OFFLOAD_OFFLOAD_H
#define PASSES_OFFLOAD_OFFLOAD_H

#include "passes/offload/footprint.h"
#include "passes/pipeline.h"

// A step's place in time. The steps of all routines, nested ones too, are numbered in order, and
// each number is a moment.
typedef struct StepSlot {
  int first; // The moments of the step and its bodies.
  int last;
  double start; // In seconds, since its list of steps began.
} StepSlot;

// A list of steps between which copies can be put: those of a routine, a sequential loop or an arm
// of a branch. The lists form a tree. Its root has no steps, but a single slot whose bodies are the
// routines.
typedef struct StepList {
  Steps *steps;
  StepSlot *slots; // One more than steps: the last marks the end.
  Routine *routine;
  const Step *owner;
  struct StepList *outer;
  int outer_at; // The slot of `outer` that it is a body of.
  double runs;  // How often it runs in one call.
  Vector(struct Residency *) residencies;
} StepList;

typedef struct OperandUse {
  Step *step;
  int operand;
} OperandUse;

// The part of a buffer that one run of a list of steps can reach.
typedef struct BufferSlice {
  const Dim *start; // In bytes.
  int64_t bytes;
} BufferSlice;

typedef Vector(struct LiveRange *) LiveRanges;

// One step's use of a buffer, with the uses inside its bodies.
typedef struct SlotUse {
  int at;
  int first_operand; // A range of the buffer's `operands`.
  int end_operand;
  bool is_written;
  bool is_direct; // The step itself uses the buffer, or no copy can be put in its bodies.
  LiveRanges inner;
  // Chosen: the buffer is offloaded between the previous use and this one.
  bool is_evicted_before;
  // Chosen: it is offloaded during this step, whose bodies fetch what they need.
  bool is_evicted_during;
} SlotUse;

// A buffer's uses in one list of steps, from the first to the last.
typedef struct LiveRange {
  struct BufferUses *tracked;
  StepList *list;
  struct LiveRange *outer; // Null in the list that owns the buffer. The root owns what persists.
  int outer_at;            // The use of `outer` that it is inside.
  Vector(SlotUse) uses;
  bool is_written;
  bool is_evicted; // Before or during some use.
  BufferSlice slice;
} LiveRange;

// A buffer that takes resident memory, with every operand that names it.
typedef struct BufferUses {
  Buffer *buffer;
  Vector(OperandUse) operands;
  LiveRange *range;   // The outermost.
  double moved_bytes; // By the copies that were made for it.
} BufferUses;

// Consecutive uses for which a slice of an offloaded buffer is kept in the arena.
typedef struct Residency {
  const LiveRange *range;
  Buffer *buffer;
  int first; // Slots.
  int last;
  bool is_fetched;
  bool is_stored;
  int earliest; // The fetch starts before this slot at the soonest,
  int fetch_at; // and in fact before this one.
  int free_at;  // The copy back is waited for after this slot.
} Residency;

typedef struct UseTimeline {
  Context *context;
  Program *program;
  int moment_count;
  Vector(StepList *) lists; // The root is first.
  BufferUses *buffers;      // By the buffer's id.
  int buffer_count;
  int64_t least_bytes; // A smaller buffer is not worth a copy.
  // Of the buffers that are large enough, outer ranges before inner ones.
  LiveRanges ranges;
} UseTimeline;

// timeline.c
UseTimeline timeline_new(Program *program);

static inline StepSlot use_slot(const LiveRange *range, int use) {
  return range->list->slots[range->uses.items[use].at];
}

// slices.c: the slice that a live range reaches, given that of the range around it.
BufferSlice range_slice(const UseTimeline *timeline, const LiveRange *range);

// slices.c: the first slot before which the start of the range's slice is known.
int slice_earliest_slot(const LiveRange *range);

// choose.c

// What is resident with nothing offloaded, and with as much as possible.
FootprintTree footprint_at_most(const UseTimeline *timeline);
FootprintTree footprint_at_least(const UseTimeline *timeline);

// Marks where buffers are offloaded, taking first what frees the most memory for the bytes that it
// moves, until the footprint is within the limit at every moment. Updates the footprint.
void choose_evictions(const UseTimeline *timeline, FootprintTree *footprint, int64_t limit);

// residency.c: makes an arena buffer for each residency, and points the steps at those.
void add_residencies(UseTimeline *timeline);

// copies.c

// Starts fetches early and waits for write-backs late, so that copies overlap computing, as far as
// the footprint stays within the ceiling.
void overlap_copies(const UseTimeline *timeline, const StepList *list, FootprintTree *footprint,
                    int64_t ceiling);
void insert_copies(const UseTimeline *timeline, const StepList *list);
void assign_tickets(Program *program);

#endif
