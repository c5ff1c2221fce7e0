// Schedules the copies of a track's windows, and puts them among its steps.
//
// Copies run one at a time in the order in which they start, so fetches start in the order in which
// they are needed. Each copy is waited for in the track that starts it.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/offload/offload.h"
#include "support/sizes.h"

enum { MARGIN = 2 }; // A copy is allowed this many times its estimate.

static double allowance(const Timeline *timeline, const Window *window) {
  return MARGIN * seconds_to_offload(&timeline->program->target, (double)window->buffer->bytes);
}

static int by_need(const void *first, const void *second) {
  const Window *a = *(Window *const *)first;
  const Window *b = *(Window *const *)second;
  return a->first != b->first ? a->first - b->first : a->buffer->id - b->buffer->id;
}

// Keeps the window in the arena during one more slot, if there is room.
static bool widen(const Window *window, Slot slot, Load *load, int64_t ceiling) {
  int64_t bytes = window->buffer->bytes;
  bool has_room = size_add(load_peak(load, slot.first, slot.last), bytes) <= ceiling;
  load_add(load, slot.first, slot.last, has_room ? bytes : 0);
  return has_room;
}

static void delay_waits(const Timeline *timeline, const Track *track, Load *load, int64_t ceiling) {
  const Slot *slots = track->slots;
  FOR_EACH (window, track->windows) {
    double done = slots[window->last + 1].start + allowance(timeline, window);
    while (window->is_stored && window->free_at + 1 < track->steps->count &&
           slots[window->free_at + 1].start < done &&
           widen(window, slots[window->free_at + 1], load, ceiling)) {
      window->free_at++;
    }
  }
}

// A fetch should be over when its window is needed, and when the next one should start.
static void advance_fetches(const Timeline *timeline, const Track *track, Load *load,
                            int64_t ceiling) {
  const Slot *slots = track->slots;
  double *starts = NEW_ARRAY(timeline->context, double, track->windows.count);
  double next = INFINITY;
  for (int at = track->windows.count - 1; at >= 0; at--) {
    const Window *window = track->windows.items[at];
    if (window->is_fetched) {
      next = starts[at] = fmin(next, slots[window->first].start) - allowance(timeline, window);
    }
  }
  int earliest = 0;
  FOR_EACH (window, track->windows) {
    while (window->is_fetched && window->fetch_at > size_max(earliest, window->earliest) &&
           slots[window->fetch_at].start > starts[window_at] &&
           widen(window, slots[window->fetch_at - 1], load, ceiling)) {
      window->fetch_at--;
    }
    earliest = window->is_fetched ? window->fetch_at : earliest;
  }
}

void overlap_copies(const Timeline *timeline, const Track *track, Load *load, int64_t ceiling) {
  SORT(track->windows, by_need);
  delay_waits(timeline, track, load, ceiling);
  advance_fetches(timeline, track, load, ceiling);
}

// What happens around a slot, in this order.
typedef enum SlotPhase { FETCH, AWAIT_FETCH, RUN, STORE, AWAIT_STORE, PHASE_COUNT } SlotPhase;
typedef Steps SlotSteps[PHASE_COUNT];

static Step *wait_step(Context *context, const Window *window) {
  const Dim *zero = dim_constant(window->stay->piece.start->table, 0);
  Operand near = {.buffer = window->buffer, .element = SNUG_U8, .offset = zero};
  Step step = {.kind = STEP_WAIT,
               .location = window->buffer->location,
               .operands = {COPY_ARRAY(context, Operand, &near, 1), 1, 1}};
  return COPY_ARRAY(context, Step, &step, 1);
}

// The last piece of a buffer may be short.
static Step *copy_step(Context *context, const Window *window, bool is_store) {
  Piece piece = window->stay->piece;
  DimTable *dims = piece.start->table;
  Buffer *home = window->stay->tenant->buffer;
  Operand ends[] = {{window->buffer, SNUG_U8, dim_constant(dims, 0), .is_written = !is_store},
                    {home, SNUG_U8, piece.start, .is_written = is_store}};
  const Dim *left = dim_subtract(dim_constant(dims, home->bytes), piece.start);
  Step step = {.kind = STEP_COPY,
               .location = home->location,
               .operands = {COPY_ARRAY(context, Operand, ends, 2), 2, 2},
               .copy_bytes = dim_min(dim_constant(dims, piece.bytes), left)};
  return COPY_ARRAY(context, Step, &step, 1);
}

void insert_copies(const Timeline *timeline, const Track *track) {
  Context *context = timeline->context;
  int count = track->steps->count;
  SlotSteps *slots = NEW_ARRAY(context, SlotSteps, count);
  FOR_EACH (step, *track->steps) {
    PUSH(context, slots[step_at][RUN], step);
  }
  FOR_EACH (window, track->windows) {
    if (window->is_fetched) {
      PUSH(context, slots[window->fetch_at][FETCH], copy_step(context, window, false));
      PUSH(context, slots[window->first][AWAIT_FETCH], wait_step(context, window));
    }
    if (window->is_stored) {
      PUSH(context, slots[window->last][STORE], copy_step(context, window, true));
      PUSH(context, slots[window->free_at][AWAIT_STORE], wait_step(context, window));
    }
  }
  *track->steps = (Steps){0};
  for (int at = 0; at < count * PHASE_COUNT; at++) {
    FOR_EACH (step, slots[at / PHASE_COUNT][at % PHASE_COUNT]) {
      PUSH(context, *track->steps, step);
    }
  }
}

typedef struct Counter {
  Program *program;
  int *held; // By the id of a window's buffer.
  Vector(int) free;
} Counter;

static void pass_ticket(void *data, Step *step) {
  Counter *counter = data;
  if (step->kind == STEP_COPY) {
    step->ticket = counter->free.count > 0 ? counter->free.items[--counter->free.count]
                                           : counter->program->ticket_count++;
    counter->held[step->operands.items[0].buffer->id] = step->ticket;
  } else if (step->kind == STEP_WAIT) {
    step->ticket = counter->held[step->operands.items[0].buffer->id];
    PUSH(counter->program->module->context, counter->free, step->ticket);
  }
}

void assign_tickets(Program *program) {
  Counter counter = {.program = program,
                     .held = NEW_ARRAY(program->module->context, int, program->buffer_count)};
  FOR_EACH (routine, program->routines) {
    steps_walk(routine->steps, pass_ticket, &counter);
  }
}
