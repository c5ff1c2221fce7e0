// Numbers the steps of a program in order, and finds where each buffer is used.
#include "passes/analysis/cost.h"
#include "passes/offload/offload.h"
#include "support/sizes.h"

// A buffer may be offloaded if it has 64 KiB, or 1/4096 of the largest one's bytes.
enum { LEAST_BYTES = 64 << 10, LARGEST_RATIO = 4096 };

static bool is_resident(const Buffer *buffer) {
  return buffer->bytes > 0 && (buffer->space == SPACE_CONSTANT || buffer->space == SPACE_STATE ||
                               (buffer->space == SPACE_ARENA && buffer->sharing == 0));
}

static bool owns(const StepList *list, const Buffer *buffer) {
  return buffer->space == SPACE_ARENA ? list->owner == buffer->owner : !list->outer;
}

static LiveRange *range_new(UseTimeline *timeline, BufferUses *tracked, StepList *list,
                            LiveRange *outer) {
  LiveRange *range = NEW(timeline->context, LiveRange);
  *range = (LiveRange){
      .tracked = tracked,
      .list = list,
      .outer = outer,
      .outer_at = outer ? outer->uses.count - 1 : 0,
      .slice = {dim_constant(timeline->program->module->dims, 0), tracked->buffer->bytes}};
  if (tracked->buffer->bytes >= timeline->least_bytes) {
    PUSH(timeline->context, timeline->ranges, range);
  }
  return range;
}

// Adds the buffer's latest operand to a slot and to the slots around it. Returns the buffer's live
// range in this list.
static LiveRange *note_use(UseTimeline *timeline, BufferUses *tracked, StepList *list, int at,
                           bool is_written) {
  LiveRange *range = NULL;
  if (owns(list, tracked->buffer)) {
    range = tracked->range =
        tracked->range ? tracked->range : range_new(timeline, tracked, list, NULL);
  } else {
    LiveRange *outer = note_use(timeline, tracked, list->outer, list->outer_at, is_written);
    LiveRanges *inner = &LAST(outer->uses).inner;
    if (inner->count == 0 || LAST(*inner)->list != list) {
      PUSH(timeline->context, *inner, range_new(timeline, tracked, list, outer));
    }
    range = LAST(*inner);
  }
  if (range->uses.count == 0 || LAST(range->uses).at != at) {
    PUSH(timeline->context, range->uses,
         (SlotUse){.at = at, .first_operand = tracked->operands.count - 1});
  }
  LAST(range->uses).end_operand = tracked->operands.count;
  LAST(range->uses).is_written |= is_written;
  range->is_written |= is_written;
  return range;
}

typedef struct SlotCursor {
  UseTimeline *timeline;
  StepList *list;
  int at;
} SlotCursor;

static void note_uses(void *data, Step *step) {
  const SlotCursor *cursor = data;
  UseTimeline *timeline = cursor->timeline;
  FOR_EACH (operand, step->operands) {
    if (is_resident(operand.buffer)) {
      BufferUses *tracked = &timeline->buffers[operand.buffer->id];
      tracked->buffer = operand.buffer;
      PUSH(timeline->context, tracked->operands, (OperandUse){step, operand_at});
      LiveRange *range = note_use(timeline, tracked, cursor->list, cursor->at, operand.is_written);
      LAST(range->uses).is_direct = true;
    }
  }
}

static StepList *list_new(UseTimeline *timeline, StepList fields, int slot_count) {
  StepList *list = COPY_ARRAY(timeline->context, StepList, &fields, 1);
  list->slots = NEW_ARRAY(timeline->context, StepSlot, slot_count + 1);
  PUSH(timeline->context, timeline->lists, list);
  return list;
}

static void add_list(UseTimeline *timeline, StepList fields);

// Threads run the iterations of a parallel loop at their own pace, so no copy is put inside one.
static void add_slot(UseTimeline *timeline, StepList *list, int at) {
  Step *step = list->steps->items[at];
  SlotCursor cursor = {timeline, list, at};
  StepSlot *slot = &list->slots[at];
  slot->first = timeline->moment_count++;
  if (step->is_parallel) {
    steps_walk((Steps){&step, 1, 1}, note_uses, &cursor);
  } else {
    note_uses(&cursor, step);
    double rounds = step->kind == STEP_LOOP ? node_repeats(step->node) : 1;
    for (int i = 0; i < COUNT_OF(step->bodies) && step->kind != STEP_KERNEL; i++) {
      add_list(timeline, (StepList){.steps = &step->bodies[i],
                                    .routine = list->routine,
                                    .owner = step,
                                    .outer = list,
                                    .outer_at = at,
                                    .runs = list->runs * rounds});
    }
  }
  slot->last = timeline->moment_count - 1;
  slot[1].start = slot->start + step_seconds(timeline->program, step);
}

static void add_list(UseTimeline *timeline, StepList fields) {
  int count = fields.steps->count;
  StepList *list = count > 0 ? list_new(timeline, fields, count) : NULL;
  for (int at = 0; at < count; at++) {
    add_slot(timeline, list, at);
  }
}

static int64_t largest_of(Buffers buffers) {
  int64_t bytes = 0;
  FOR_EACH (buffer, buffers) {
    bytes = size_max(bytes, is_resident(buffer) ? buffer->bytes : 0);
  }
  return bytes;
}

static int64_t least_bytes(const Program *program) {
  int64_t largest = size_max(largest_of(program->constants), largest_of(program->states));
  FOR_EACH (routine, program->routines) {
    largest = size_max(largest, largest_of(routine->buffers));
  }
  return size_min(largest / LARGEST_RATIO, LEAST_BYTES);
}

// A constant or a state takes memory even if no step uses it.
static void add_unused(UseTimeline *timeline, Buffers buffers) {
  FOR_EACH (buffer, buffers) {
    BufferUses *tracked = &timeline->buffers[buffer->id];
    if (is_resident(buffer) && !tracked->range) {
      tracked->buffer = buffer;
      tracked->range = range_new(timeline, tracked, timeline->lists.items[0], NULL);
      PUSH(timeline->context, tracked->range->uses, (SlotUse){0});
    }
  }
}

UseTimeline timeline_new(Program *program) {
  Context *context = program->module->context;
  UseTimeline timeline = {.context = context,
                          .program = program,
                          .moment_count = 1,
                          .buffers = NEW_ARRAY(context, BufferUses, program->buffer_count),
                          .buffer_count = program->buffer_count,
                          .least_bytes = least_bytes(program)};
  StepList *root = list_new(&timeline, (StepList){0}, 1);
  FOR_EACH (routine, program->routines) {
    add_list(&timeline, (StepList){.steps = &routine->steps,
                                   .routine = routine,
                                   .outer = root,
                                   .runs = routine->function->kind == FUNCTION_ENTRY});
  }
  root->slots[0].last = timeline.moment_count - 1;
  add_unused(&timeline, program->constants);
  add_unused(&timeline, program->states);
  FOR_EACH (range, timeline.ranges) {
    range->slice = range->outer ? range_slice(&timeline, range) : range->slice;
  }
  return timeline;
}
