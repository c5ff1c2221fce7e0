// Check plan: proves that no two live buffers overlap, and that each lies within its space.
//
// It shares no code with the planner and does not trust a buffer's owner. A buffer is live from its
// first use to its last; if some use is outside a loop, it is live through all of that loop.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "passes/passes.h"

typedef struct Span {
  const Buffer *buffer;
  int first;
  int last;
} Span;

typedef struct Checker {
  Context *context;
  const Target *target;
  Span *spans; // By the buffer's id.
  int time;
} Checker;

static void note_uses(void *data, Step *step) {
  Checker *checker = data;
  checker->time++;
  FOR_EACH (operand, step->operands) {
    Span *span = &checker->spans[operand.buffer->id];
    *span = (Span){operand.buffer, span->buffer ? span->first : checker->time, checker->time};
  }
}

typedef struct Stretch {
  Span *spans;
  int first;
  int last;
} Stretch;

static void stretch_over_loop(void *data, Step *step) {
  const Stretch *loop = data;
  FOR_EACH (operand, step->operands) {
    Span *span = &loop->spans[operand.buffer->id];
    if (span->first <= loop->first || span->last > loop->last) {
      span->first = span->first < loop->first ? span->first : loop->first;
      span->last = span->last > loop->last ? span->last : loop->last;
    }
  }
}

static void stretch_over_loops(Checker *checker, Steps steps) {
  FOR_EACH (step, steps) {
    Stretch loop = {checker->spans, ++checker->time, 0};
    stretch_over_loops(checker, step->bodies[0]);
    stretch_over_loops(checker, step->bodies[1]);
    loop.last = checker->time;
    if (step->kind == STEP_LOOP) {
      steps_walk((Steps){&step, 1, 1}, stretch_over_loop, &loop);
    }
  }
}

typedef struct Event {
  int time;
  bool is_birth;
  const Buffer *buffer;
} Event;

static int compare_events(const void *first, const void *second) {
  const Event *a = first;
  const Event *b = second;
  return a->time != b->time ? a->time - b->time : a->is_birth - b->is_birth;
}

static void expect_apart(Context *context, const Buffer *low, const Buffer *high) {
  if (low->offset + low->bytes > high->offset) {
    context->location = high->location;
    fail_internal(context, "the plan overlaps '%s' and '%s' at offset %" PRId64, low->name,
                  high->name, high->offset);
  }
}

static void expect_within(const Checker *checker, const Buffer *buffer, int64_t size) {
  Context *context = checker->context;
  int64_t first = buffer->space == SPACE_ARENA ? checker->target->control_bytes : 0;
  if (buffer->offset < first || buffer->offset % checker->target->alignment != 0 ||
      buffer->bytes > size - buffer->offset) {
    context->location = buffer->location;
    fail_internal(context, "the plan puts '%s' outside its space", buffer->name);
  }
}

// Keeps the live buffers sorted by offset, so that a new one can only clash with its neighbours.
static void sweep(Context *context, const Event *events, int count) {
  const Buffer **live = NEW_ARRAY(context, const Buffer *, count);
  int live_count = 0;
  for (const Event *event = events; event < events + count; event++) {
    int at = 0;
    for (int step = 1 << 30; step > 0; step /= 2) {
      at +=
          step <= live_count - at && live[at + step - 1]->offset < event->buffer->offset ? step : 0;
    }
    if (!event->is_birth) {
      memmove(live + at, live + at + 1, (size_t)(--live_count - at) * sizeof(Buffer *));
      continue;
    }
    if (at > 0) {
      expect_apart(context, live[at - 1], event->buffer);
    }
    if (at < live_count) {
      expect_apart(context, event->buffer, live[at]);
    }
    memmove(live + at + 1, live + at, (size_t)(live_count++ - at) * sizeof(Buffer *));
    live[at] = event->buffer;
  }
}

static void check_space(const Checker *checker, const Routine *routine, Space space, int64_t size) {
  Event *events = NEW_ARRAY(checker->context, Event, 2 * routine->buffers.count);
  int count = 0;
  FOR_EACH (buffer, routine->buffers) {
    Span span = checker->spans[buffer->id];
    if (buffer->space == space && span.buffer && buffer->bytes > 0) {
      expect_within(checker, buffer, size);
      events[count++] = (Event){span.first, true, buffer};
      events[count++] = (Event){span.last + 1, false, buffer};
    }
  }
  qsort(events, (size_t)count, sizeof(Event), compare_events);
  sweep(checker->context, events, count);
}

static void check_persistent(const Checker *checker, Buffers buffers, int64_t size) {
  FOR_EACH (buffer, buffers) {
    expect_within(checker, buffer, size);
    if (buffer_at > 0) {
      expect_apart(checker->context, buffers.items[buffer_at - 1], buffer);
    }
  }
}

void pass_check_plan(Compilation *compilation) {
  const Program *program = compilation->program;
  Context *context = program->module->context;
  Checker checker = {context, &program->target, NEW_ARRAY(context, Span, program->buffer_count), 0};
  FOR_EACH (routine, program->routines) {
    checker.time = 0;
    steps_walk(routine->steps, note_uses, &checker);
    checker.time = 0;
    stretch_over_loops(&checker, routine->steps);
    check_space(&checker, routine, SPACE_ARENA, program->plan.arena_bytes);
    check_space(&checker, routine, SPACE_THREAD, program->plan.thread_bytes);
  }
  check_persistent(&checker, program->constants, program->plan.weight_bytes);
  check_persistent(&checker, program->initial_values, program->plan.linked_bytes);
  check_persistent(&checker, program->states, program->plan.state_bytes);
}
