// Schedules the copies that fill and empty the residencies of a list of steps, and inserts them.
//
// Copies run one at a time in the order in which they start, so fetches start in the order in which
// they are needed. Each copy is waited for in the list that starts it.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/offload/offload.h"
#include "support/sizes.h"

enum { MARGIN = 2 }; // A copy is allowed this many times its estimate.

static double allowance(const UseTimeline *timeline, const Residency *residency) {
  return MARGIN * seconds_to_offload(&timeline->program->target, (double)residency->buffer->bytes);
}

static int by_need(const void *first, const void *second) {
  const Residency *a = *(Residency *const *)first;
  const Residency *b = *(Residency *const *)second;
  return a->first != b->first ? a->first - b->first : a->buffer->id - b->buffer->id;
}

// Keeps the buffer in the arena during one more slot, if there is room.
static bool widen(const Residency *residency, StepSlot slot, FootprintTree *footprint,
                  int64_t ceiling) {
  int64_t bytes = residency->buffer->bytes;
  bool has_room = size_add(footprint_peak(footprint, slot.first, slot.last), bytes) <= ceiling;
  footprint_add(footprint, slot.first, slot.last, has_room ? bytes : 0);
  return has_room;
}

static void delay_waits(const UseTimeline *timeline, const StepList *list, FootprintTree *footprint,
                        int64_t ceiling) {
  const StepSlot *slots = list->slots;
  FOR_EACH (residency, list->residencies) {
    double done = slots[residency->last + 1].start + allowance(timeline, residency);
    while (residency->is_stored && residency->free_at + 1 < list->steps->count &&
           slots[residency->free_at + 1].start < done &&
           widen(residency, slots[residency->free_at + 1], footprint, ceiling)) {
      residency->free_at++;
    }
  }
}

// A fetch should end before its buffer is needed, and before the next fetch should start.
static void advance_fetches(const UseTimeline *timeline, const StepList *list,
                            FootprintTree *footprint, int64_t ceiling) {
  const StepSlot *slots = list->slots;
  double *starts = NEW_ARRAY(timeline->context, double, list->residencies.count);
  double next = INFINITY;
  for (int at = list->residencies.count - 1; at >= 0; at--) {
    const Residency *residency = list->residencies.items[at];
    if (residency->is_fetched) {
      next = starts[at] =
          fmin(next, slots[residency->first].start) - allowance(timeline, residency);
    }
  }
  int earliest = 0;
  FOR_EACH (residency, list->residencies) {
    while (residency->is_fetched && residency->fetch_at > size_max(earliest, residency->earliest) &&
           slots[residency->fetch_at].start > starts[residency_at] &&
           widen(residency, slots[residency->fetch_at - 1], footprint, ceiling)) {
      residency->fetch_at--;
    }
    earliest = residency->is_fetched ? residency->fetch_at : earliest;
  }
}

void overlap_copies(const UseTimeline *timeline, const StepList *list, FootprintTree *footprint,
                    int64_t ceiling) {
  SORT(list->residencies, by_need);
  delay_waits(timeline, list, footprint, ceiling);
  advance_fetches(timeline, list, footprint, ceiling);
}

// What happens around a slot, in this order.
typedef enum SlotPhase { FETCH, AWAIT_FETCH, RUN, STORE, AWAIT_STORE, PHASE_COUNT } SlotPhase;
typedef Steps SlotSteps[PHASE_COUNT];

static Step *wait_step(Context *context, const Residency *residency) {
  const Dim *zero = dim_constant(residency->range->slice.start->table, 0);
  Operand near = {.buffer = residency->buffer, .element = SNUG_U8, .offset = zero};
  Step step = {.kind = STEP_WAIT,
               .location = residency->buffer->location,
               .operands = {COPY_ARRAY(context, Operand, &near, 1), 1, 1}};
  return COPY_ARRAY(context, Step, &step, 1);
}

// The last slice of a buffer may be short.
static Step *copy_step(Context *context, const Residency *residency, bool is_store) {
  BufferSlice slice = residency->range->slice;
  DimTable *dims = slice.start->table;
  Buffer *home = residency->range->tracked->buffer;
  Operand ends[] = {{residency->buffer, SNUG_U8, dim_constant(dims, 0), .is_written = !is_store},
                    {home, SNUG_U8, slice.start, .is_written = is_store}};
  const Dim *left = dim_subtract(dim_constant(dims, home->bytes), slice.start);
  Step step = {.kind = STEP_COPY,
               .location = home->location,
               .operands = {COPY_ARRAY(context, Operand, ends, 2), 2, 2},
               .copy_bytes = dim_min(dim_constant(dims, slice.bytes), left)};
  return COPY_ARRAY(context, Step, &step, 1);
}

void insert_copies(const UseTimeline *timeline, const StepList *list) {
  Context *context = timeline->context;
  int count = list->steps->count;
  SlotSteps *slots = NEW_ARRAY(context, SlotSteps, count);
  FOR_EACH (step, *list->steps) {
    PUSH(context, slots[step_at][RUN], step);
  }
  FOR_EACH (residency, list->residencies) {
    if (residency->is_fetched) {
      PUSH(context, slots[residency->fetch_at][FETCH], copy_step(context, residency, false));
      PUSH(context, slots[residency->first][AWAIT_FETCH], wait_step(context, residency));
    }
    if (residency->is_stored) {
      PUSH(context, slots[residency->last][STORE], copy_step(context, residency, true));
      PUSH(context, slots[residency->free_at][AWAIT_STORE], wait_step(context, residency));
    }
  }
  *list->steps = (Steps){0};
  for (int at = 0; at < count * PHASE_COUNT; at++) {
    FOR_EACH (step, slots[at / PHASE_COUNT][at % PHASE_COUNT]) {
      PUSH(context, *list->steps, step);
    }
  }
}

typedef struct TicketPool {
  Program *program;
  int *held; // The ticket of each buffer's copy, by the buffer's id.
  Vector(int) free;
} TicketPool;

static void pass_ticket(void *data, Step *step) {
  TicketPool *pool = data;
  if (step->kind == STEP_COPY) {
    step->ticket =
        pool->free.count > 0 ? pool->free.items[--pool->free.count] : pool->program->ticket_count++;
    pool->held[step->operands.items[0].buffer->id] = step->ticket;
  } else if (step->kind == STEP_WAIT) {
    step->ticket = pool->held[step->operands.items[0].buffer->id];
    PUSH(pool->program->module->context, pool->free, step->ticket);
  }
}

void assign_tickets(Program *program) {
  TicketPool pool = {.program = program,
                     .held = NEW_ARRAY(program->module->context, int, program->buffer_count)};
  FOR_EACH (routine, program->routines) {
    steps_walk(routine->steps, pass_ticket, &pool);
  }
}
