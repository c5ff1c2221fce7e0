// Offload: keeps buffers outside resident memory while they are not needed.
//
// timeline.c finds where each buffer is used, and slices.c how much of it one iteration of a loop
// reaches. The dial sets a limit between the peak as it is and the least that offload can reach,
// and choose.c takes the cheapest evictions that bring the footprint down to it. residency.c then
// gives each run of uses a buffer in the arena, and copies.c adds the steps that fill and empty it.
#include "passes/offload/offload.h"

#include "passes/analysis/cost.h"
#include "passes/passes.h"
#include "support/sizes.h"

// To overlap copies with computing, the footprint may pass the limit by 1/16 of it, but by no more
// than a quarter of what is saved.
enum { LIMIT_SHARE = 16, SAVING_SHARE = 4 };

static const char *kind_of(const Buffer *buffer) {
  return buffer->space == SPACE_CONSTANT ? "constant"
         : buffer->space == SPACE_STATE  ? "state"
                                         : "value";
}

// The function that owns the buffer or, for a constant or a state, the first that uses it.
static const char *function_name(const UseTimeline *timeline, const LiveRange *range) {
  LiveRanges inner = range->uses.items[0].inner;
  const Routine *routine = range->list->routine ? range->list->routine
                           : inner.count > 0    ? inner.items[0]->list->routine
                                                : timeline->program->routines.items[0];
  return routine->function->name;
}

// One move stands for the buffers of one kind from one line of the source.
static void explain(const UseTimeline *timeline, Moves *moves) {
  Context *context = timeline->context;
  Map groups = {0};
  FOR_EACH (range, timeline->ranges) {
    const Buffer *buffer = range->tracked->buffer;
    if (range->outer || !buffer->is_offloaded) {
      continue;
    }
    Move move = {
        .kind = MOVE_OFFLOAD,
        .function = function_name(timeline, range),
        .what = string_format(context, "%s: %s", buffer->name, type_text(context, buffer->type)),
        .saved_bytes = buffer->bytes,
        .seconds = seconds_to_offload(&timeline->program->target, range->tracked->moved_bytes)};
    if (buffer->location) {
      PUSH(context, move.locations, buffer->location);
    }
    const char *key =
        string_format(context, "%s %s", kind_of(buffer), location_brief(context, buffer->location));
    moves_add_grouped(context, moves, &groups, key, move, kind_of(buffer));
  }
}

static int64_t highest(FootprintTree footprint) {
  return footprint_peak(&footprint, 0, footprint.count - 1);
}

void pass_offload(Compilation *compilation) {
  double share = compilation->limits.resident_share;
  if (!compilation->options->offloads || share == 1) {
    compilation->is_spent[DIAL_OFFLOAD] = !compilation->options->offloads;
    return;
  }
  UseTimeline timeline = timeline_new(compilation->program);
  FootprintTree footprint = footprint_at_most(&timeline);
  int64_t most = highest(footprint);
  int64_t least = highest(footprint_at_least(&timeline));
  compilation->is_spent[DIAL_OFFLOAD] &= least == most;
  int64_t limit = 0;
  int64_t ceiling = least;
  if (share >= 0) {
    limit = least + (int64_t)(share * (double)(most - least));
    ceiling = limit + size_min(limit / LIMIT_SHARE, (most - limit) / SAVING_SHARE);
  }
  choose_evictions(&timeline, &footprint, limit);
  add_residencies(&timeline);
  FOR_EACH (list, timeline.lists) {
    if (list->residencies.count > 0) {
      overlap_copies(&timeline, list, &footprint, ceiling);
      insert_copies(&timeline, list);
    }
  }
  assign_tickets(compilation->program);
  explain(&timeline, &compilation->moves);
}
