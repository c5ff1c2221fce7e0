// Offload: keeps buffers outside resident memory while they are not needed.
//
// timeline.c finds where each buffer is used, and pieces.c how much of it a loop's round reaches.
// The dial's level draws a line between the peak as it is and the least that offload can reach, and
// choose.c takes the cheapest absences that bring the load down to it. windows.c then gives each
// run of uses a buffer in the arena, and copies.c the steps that fill and empty it.
#include "passes/offload/offload.h"

#include "passes/analysis/cost.h"
#include "passes/passes.h"
#include "support/sizes.h"

// Copies that overlap computing may raise the line by a share of it, and of what is saved.
enum { LINE_SHARE = 16, SAVING_SHARE = 4 };

static const char *kind_of(const Buffer *buffer) {
  return buffer->space == SPACE_CONSTANT ? "constant"
         : buffer->space == SPACE_STATE  ? "state"
                                         : "value";
}

// For what persists, the first routine that uses it.
static const char *function_name(const Timeline *timeline, const Stay *stay) {
  Stays inner = stay->visits.items[0].inner;
  const Routine *routine = stay->track->routine ? stay->track->routine
                           : inner.count > 0    ? inner.items[0]->track->routine
                                                : timeline->program->routines.items[0];
  return routine->function->name;
}

// One move stands for the buffers of one kind from one line of the source.
static void explain(const Timeline *timeline, Moves *moves) {
  Context *context = timeline->context;
  Map groups = {0};
  FOR_EACH (stay, timeline->stays) {
    const Buffer *buffer = stay->tenant->buffer;
    if (stay->outer || !buffer->is_offloaded) {
      continue;
    }
    Move move = {
        .kind = MOVE_OFFLOAD,
        .function = function_name(timeline, stay),
        .what = string_format(context, "%s: %s", buffer->name, type_text(context, buffer->type)),
        .saved_bytes = buffer->bytes,
        .seconds = seconds_to_offload(&timeline->program->target, stay->tenant->moved_bytes)};
    if (buffer->location) {
      PUSH(context, move.locations, buffer->location);
    }
    const char *key =
        string_format(context, "%s %s", kind_of(buffer), location_brief(context, buffer->location));
    moves_add_grouped(context, moves, &groups, key, move, kind_of(buffer));
  }
}

static int64_t highest(Load load) {
  return load_peak(&load, 0, load.count - 1);
}

void pass_offload(Compilation *compilation) {
  double share = compilation->limits.resident_share;
  compilation->is_spent[DIAL_OFFLOAD] = !compilation->options->offloads;
  if (!compilation->options->offloads || share == 1) {
    return;
  }
  Timeline timeline = timeline_new(compilation->program);
  Load load = load_at_most(&timeline);
  int64_t most = highest(load);
  int64_t least = highest(load_at_least(&timeline));
  compilation->is_spent[DIAL_OFFLOAD] = least == most;
  int64_t line = 0;
  int64_t ceiling = least;
  if (share >= 0) {
    line = least + (int64_t)(share * (double)(most - least));
    ceiling = line + size_min(line / LINE_SHARE, (most - line) / SAVING_SHARE);
  }
  choose_absences(&timeline, &load, line);
  open_windows(&timeline);
  FOR_EACH (track, timeline.tracks) {
    if (track->windows.count > 0) {
      overlap_copies(&timeline, track, &load, ceiling);
      insert_copies(&timeline, track);
    }
  }
  assign_tickets(compilation->program);
  explain(&timeline, &compilation->moves);
}
