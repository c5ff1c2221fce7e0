// Lays the steps of a program on one line of moments, and finds where each buffer is used.
#include "passes/analysis/cost.h"
#include "passes/offload/offload.h"
#include "support/sizes.h"

// A buffer may move if it has so many bytes, or this share of the largest one's.
enum { LEAST_BYTES = 64 << 10, LEAST_SHARE = 4096 };

static bool is_tenant(const Buffer *buffer) {
  return buffer->bytes > 0 && (buffer->space == SPACE_CONSTANT || buffer->space == SPACE_STATE ||
                               (buffer->space == SPACE_ARENA && buffer->sharing == 0));
}

static bool owns(const Track *track, const Buffer *buffer) {
  return buffer->space == SPACE_ARENA ? track->owner == buffer->owner : !track->outer;
}

static Stay *stay_new(Timeline *timeline, Tenant *tenant, Track *track, Stay *outer) {
  Stay *stay = NEW(timeline->context, Stay);
  *stay =
      (Stay){.tenant = tenant,
             .track = track,
             .outer = outer,
             .outer_at = outer ? outer->visits.count - 1 : 0,
             .piece = {dim_constant(timeline->program->module->dims, 0), tenant->buffer->bytes}};
  if (tenant->buffer->bytes >= timeline->least_bytes) {
    PUSH(timeline->context, timeline->stays, stay);
  }
  return stay;
}

// Adds the tenant's latest use to a slot and to those around it. Returns the stay in this track.
static Stay *note_visit(Timeline *timeline, Tenant *tenant, Track *track, int at, bool is_written) {
  Stay *stay = NULL;
  if (owns(track, tenant->buffer)) {
    stay = tenant->stay = tenant->stay ? tenant->stay : stay_new(timeline, tenant, track, NULL);
  } else {
    Stay *outer = note_visit(timeline, tenant, track->outer, track->outer_at, is_written);
    Stays *inner = &LAST(outer->visits).inner;
    if (inner->count == 0 || LAST(*inner)->track != track) {
      PUSH(timeline->context, *inner, stay_new(timeline, tenant, track, outer));
    }
    stay = LAST(*inner);
  }
  if (stay->visits.count == 0 || LAST(stay->visits).at != at) {
    PUSH(timeline->context, stay->visits, (Visit){.at = at, .first_use = tenant->uses.count - 1});
  }
  LAST(stay->visits).end_use = tenant->uses.count;
  LAST(stay->visits).is_written |= is_written;
  stay->is_written |= is_written;
  return stay;
}

typedef struct Cursor {
  Timeline *timeline;
  Track *track;
  int at;
} Cursor;

static void note_uses(void *data, Step *step) {
  const Cursor *cursor = data;
  Timeline *timeline = cursor->timeline;
  FOR_EACH (operand, step->operands) {
    if (is_tenant(operand.buffer)) {
      Tenant *tenant = &timeline->tenants[operand.buffer->id];
      tenant->buffer = operand.buffer;
      PUSH(timeline->context, tenant->uses, (Use){step, operand_at});
      Stay *stay = note_visit(timeline, tenant, cursor->track, cursor->at, operand.is_written);
      LAST(stay->visits).is_direct = true;
    }
  }
}

static Track *track_new(Timeline *timeline, Track fields, int slot_count) {
  Track *track = COPY_ARRAY(timeline->context, Track, &fields, 1);
  track->slots = NEW_ARRAY(timeline->context, Slot, slot_count + 1);
  PUSH(timeline->context, timeline->tracks, track);
  return track;
}

static void add_track(Timeline *timeline, Track fields);

// Threads run the rounds of a parallel loop at their own pace, so no copy is put inside one.
static void add_slot(Timeline *timeline, Track *track, int at) {
  Step *step = track->steps->items[at];
  Cursor cursor = {timeline, track, at};
  Slot *slot = &track->slots[at];
  slot->first = timeline->moment_count++;
  if (step->is_parallel) {
    steps_walk((Steps){&step, 1, 1}, note_uses, &cursor);
  } else {
    note_uses(&cursor, step);
    double rounds = step->kind == STEP_LOOP ? node_repeats(step->node) : 1;
    for (int i = 0; i < COUNT_OF(step->bodies) && step->kind != STEP_KERNEL; i++) {
      add_track(timeline, (Track){.steps = &step->bodies[i],
                                  .routine = track->routine,
                                  .owner = step,
                                  .outer = track,
                                  .outer_at = at,
                                  .runs = track->runs * rounds});
    }
  }
  slot->last = timeline->moment_count - 1;
  slot[1].start = slot->start + step_seconds(timeline->program, step);
}

static void add_track(Timeline *timeline, Track fields) {
  int count = fields.steps->count;
  Track *track = count > 0 ? track_new(timeline, fields, count) : NULL;
  for (int at = 0; at < count; at++) {
    add_slot(timeline, track, at);
  }
}

static int64_t largest_of(Buffers buffers) {
  int64_t bytes = 0;
  FOR_EACH (buffer, buffers) {
    bytes = size_max(bytes, is_tenant(buffer) ? buffer->bytes : 0);
  }
  return bytes;
}

static int64_t least_bytes(const Program *program) {
  int64_t largest = size_max(largest_of(program->constants), largest_of(program->states));
  FOR_EACH (routine, program->routines) {
    largest = size_max(largest, largest_of(routine->buffers));
  }
  return size_min(largest / LEAST_SHARE, LEAST_BYTES);
}

// What persists takes memory even if no step uses it.
static void add_unused(Timeline *timeline, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    Tenant *tenant = &timeline->tenants[buffer->id];
    if (is_tenant(buffer) && !tenant->stay) {
      tenant->buffer = buffer;
      tenant->stay = stay_new(timeline, tenant, timeline->tracks.items[0], NULL);
      PUSH(timeline->context, tenant->stay->visits, (Visit){0});
    }
  }
}

Timeline timeline_new(Program *program) {
  Context *context = program->module->context;
  Timeline timeline = {.context = context,
                       .program = program,
                       .moment_count = 1,
                       .tenants = NEW_ARRAY(context, Tenant, program->buffer_count),
                       .tenant_count = program->buffer_count,
                       .least_bytes = least_bytes(program)};
  Track *root = track_new(&timeline, (Track){0}, 1);
  FOR_EACH (routine, program->routines) {
    add_track(&timeline, (Track){.steps = &routine->steps,
                                 .routine = routine,
                                 .outer = root,
                                 .runs = routine->function->kind == FUNCTION_ENTRY});
  }
  root->slots[0].last = timeline.moment_count - 1;
  add_unused(&timeline, program->constants);
  add_unused(&timeline, program->states);
  FOR_EACH (stay, timeline.stays) {
    stay->piece = stay->outer ? stay_piece(&timeline, stay) : stay->piece;
  }
  return timeline;
}
