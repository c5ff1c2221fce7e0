// Turns the chosen evictions into buffers. A buffer that is ever evicted gets its home outside
// resident memory. Each run of uses between two evictions is a residency, with a buffer in the
// arena that the steps use instead.
#include "passes/offload/offload.h"

static Buffer *resident_buffer(const UseTimeline *timeline, const LiveRange *range) {
  const Buffer *home = range->tracked->buffer;
  Buffer *buffer = NEW(timeline->context, Buffer);
  *buffer = (Buffer){.id = timeline->program->buffer_count++,
                     .name = home->name,
                     .space = SPACE_ARENA,
                     .type = home->type,
                     .bytes = range->slice.bytes,
                     .owner = range->list->owner,
                     .location = home->location};
  PUSH(timeline->context, range->list->routine->buffers, buffer);
  return buffer;
}

static void redirect(OperandUse access, Buffer *buffer, const Dim *start) {
  Operand *operand = &access.step->operands.items[access.operand];
  const Dim *element_bytes = dim_constant(start->table, snug_element_bytes(operand->element));
  operand->buffer = buffer;
  operand->offset = dim_subtract(operand->offset, dim_floor_divide(start, element_bytes));
}

// In the list that owns it, a buffer holds nothing before its first use or after its last, so those
// ends need no copy.
static void add_residency(const UseTimeline *timeline, const LiveRange *range, int first,
                          int last) {
  const SlotUse *uses = range->uses.items;
  Residency *residency = NEW(timeline->context, Residency);
  *residency =
      (Residency){.range = range,
                  .buffer = resident_buffer(timeline, range),
                  .first = uses[first].at,
                  .last = uses[last].at,
                  .is_fetched = range->outer || first > 0,
                  .earliest = first > 0 ? uses[first - 1].at + 1 : slice_earliest_slot(range),
                  .fetch_at = uses[first].at,
                  .free_at = uses[last].at};
  for (int at = first; at <= last; at++) {
    residency->is_stored |= uses[at].is_written && (range->outer || last + 1 < range->uses.count);
  }
  for (int access = uses[first].first_operand; access < uses[last].end_operand; access++) {
    redirect(range->tracked->operands.items[access], residency->buffer, range->slice.start);
  }
  range->tracked->moved_bytes += (double)range->slice.bytes * range->list->runs *
                                 (residency->is_fetched + residency->is_stored);
  PUSH(timeline->context, range->list->residencies, residency);
}

static void open_range(const UseTimeline *timeline, const LiveRange *range) {
  int first = 0;
  FOR_EACH (use, range->uses) {
    first = use.is_evicted_before ? use_at : first;
    if (use.is_evicted_during) {
      FOR_EACH (inner, use.inner) {
        open_range(timeline, inner);
      }
    } else if (use_at + 1 == range->uses.count || range->uses.items[use_at + 1].is_evicted_before) {
      add_residency(timeline, range, first, use_at);
    }
  }
}

void add_residencies(UseTimeline *timeline) {
  FOR_EACH (range, timeline->ranges) {
    if (!range->outer && range->is_evicted) {
      Buffer *home = range->tracked->buffer;
      open_range(timeline, range);
      home->is_offloaded = true;
      home->space = home->space == SPACE_ARENA ? SPACE_SPILL : home->space;
    }
  }
}
