// Turns the chosen absences into buffers. One that is ever away gets its home outside, and each run
// of visits between two absences gets a window: a buffer in the arena that the steps use instead.
#include "passes/offload/offload.h"

static bool is_ever_away(const Stay *stay) {
  FOR_EACH (visit, stay->visits) {
    if (visit.is_cut || visit.is_entered) {
      return true;
    }
  }
  return false;
}

static Buffer *window_buffer(const Timeline *timeline, const Stay *stay) {
  const Buffer *home = stay->tenant->buffer;
  Buffer *buffer = NEW(timeline->context, Buffer);
  *buffer = (Buffer){.id = timeline->program->buffer_count++,
                     .name = home->name,
                     .space = SPACE_ARENA,
                     .type = home->type,
                     .bytes = stay->piece.bytes,
                     .owner = stay->track->owner,
                     .location = home->location};
  PUSH(timeline->context, stay->track->routine->buffers, buffer);
  return buffer;
}

static void redirect(Use use, Buffer *buffer, const Dim *start) {
  Operand *operand = &use.step->operands.items[use.operand];
  const Dim *element_bytes = dim_constant(start->table, snug_element_bytes(operand->element));
  operand->buffer = buffer;
  operand->offset = dim_subtract(operand->offset, dim_floor_divide(start, element_bytes));
}

// In the track that owns it, a buffer holds nothing before its first visit or after its last.
static void open_window(const Timeline *timeline, const Stay *stay, int first, int last) {
  const Visit *visits = stay->visits.items;
  Window *window = NEW(timeline->context, Window);
  *window = (Window){.stay = stay,
                     .buffer = window_buffer(timeline, stay),
                     .first = visits[first].at,
                     .last = visits[last].at,
                     .is_fetched = stay->outer || first > 0,
                     .earliest = first > 0 ? visits[first - 1].at + 1 : 0,
                     .fetch_at = visits[first].at,
                     .free_at = visits[last].at};
  for (int at = first; at <= last; at++) {
    window->is_stored |= visits[at].is_written && (stay->outer || last + 1 < stay->visits.count);
  }
  for (int use = visits[first].first_use; use < visits[last].end_use; use++) {
    redirect(stay->tenant->uses.items[use], window->buffer, stay->piece.start);
  }
  stay->tenant->moved_bytes +=
      (double)stay->piece.bytes * stay->track->runs * (window->is_fetched + window->is_stored);
  PUSH(timeline->context, stay->track->windows, window);
}

static void open_stay(const Timeline *timeline, const Stay *stay) {
  int first = 0;
  FOR_EACH (visit, stay->visits) {
    first = visit.is_cut ? visit_at : first;
    if (visit.is_entered) {
      FOR_EACH (inner, visit.inner) {
        open_stay(timeline, inner);
      }
    } else if (visit_at + 1 == stay->visits.count || stay->visits.items[visit_at + 1].is_cut) {
      open_window(timeline, stay, first, visit_at);
    }
  }
}

void open_windows(Timeline *timeline) {
  FOR_EACH (stay, timeline->stays) {
    if (!stay->outer && is_ever_away(stay)) {
      Buffer *home = stay->tenant->buffer;
      open_stay(timeline, stay);
      home->is_offloaded = true;
      home->space = home->space == SPACE_ARENA ? SPACE_SPILL : home->space;
    }
  }
}
