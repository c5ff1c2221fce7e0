// Finds what keeps a giant value from being streamed.
//
// A giant is a large share of the peak by itself, so it does not help to drop it for a while: it
// must never exist whole. Streaming fails where a reader needs both the value and a barrier, which
// is something that depends on all of it, such as its sum or a scan over it. The cure is a cut at
// the barrier: the later readers get a copy, and each of the two is streamed by itself.
#include <limits.h>

#include "passes/analysis/inspect.h"
#include "passes/recompute/recompute.h"
#include "support/sizes.h"

enum {
  GIANT_SHARE = 16,
  TIERS = 3, // Without its giants, a block has a lower peak, and so other giants.
  MOST_CUTS = 4,
  MANY_TILES = 256,
  BRIEF = 24, // A value that lives through more events than this is not sure to be streamed.
  NO_AXIS = -1,
  NEVER = INT_MAX,
};

// How a value depends on the giant, when that is cut into tiles along one axis.
typedef struct Trace {
  int walk;
  int axis;       // On which it follows the tiles.
  Event *barrier; // The latest that it depends on.
} Trace;

typedef struct Finder {
  Timeline *timeline;
  int64_t large_bytes;
  Trace *traces;          // By the value's id.
  const AxisRule **rules; // By the node's position.
  int walk;
} Finder;

// The first reader that cannot take the giant in tiles. Without a barrier, a copy would not help.
typedef struct Obstacle {
  int time;
  Event *barrier;
} Obstacle;

static const AxisRule *rule_at(Finder *finder, int position) {
  const Timeline *timeline = finder->timeline;
  if (!finder->rules[position]) {
    finder->rules[position] =
        node_axis_rule(timeline->storage->module, timeline->block->nodes.items[position]);
  }
  return finder->rules[position];
}

// Traces the node's results, and returns whether it takes what it needs of the giant in tiles.
// `event` is null if the node is inlined. A loop counts as a barrier, as it hides its reductions.
static bool trace_node(Finder *finder, int position, Event *event, Event **barrier) {
  const Node *node = finder->timeline->block->nodes.items[position];
  bool is_reached = false;
  bool follows = node->block_count == 0;
  int factor = NO_FACTOR;
  *barrier = NULL;
  for (int i = 0; i < node->input_count; i++) {
    const Trace *trace = &finder->traces[node->inputs[i]->id];
    if (trace->walk != finder->walk) {
      continue;
    }
    is_reached = true;
    if (trace->barrier && (!*barrier || trace->barrier->time > (*barrier)->time)) {
      *barrier = trace->barrier;
    }
    follows = follows && trace->axis != NO_AXIS && i < node->operand_count;
    int own = follows ? rule_at(finder, position)->operands[i][trace->axis] : NO_FACTOR;
    follows = own != NO_FACTOR && (factor == NO_FACTOR || factor == own) &&
              rule_at(finder, position)->kinds[own] != FACTOR_WHOLE;
    factor = own;
  }
  for (int i = 0; is_reached && i < node->result_count; i++) {
    Trace trace = {finder->walk, NO_AXIS, *barrier};
    for (int axis = 0; follows && axis < node->results[i]->type.shape.rank; axis++) {
      trace.axis = rule_at(finder, position)->results[i][axis] == factor ? axis : trace.axis;
    }
    if (event && trace.axis == NO_AXIS && (!*barrier || node->block_count > 0)) {
      trace.barrier = event;
    }
    finder->traces[node->results[i]->id] = trace;
  }
  return follows;
}

// Looks at the readers from the time `from` on.
static Obstacle first_obstacle(Finder *finder, const Item *giant, int axis, int from) {
  const Timeline *timeline = finder->timeline;
  const AxisRule *rule = rule_at(finder, giant->maker->position);
  int factor = rule->results[giant->value->index][axis];
  if (factor == NO_FACTOR || rule->kinds[factor] == FACTOR_WHOLE) {
    return (Obstacle){0};
  }
  finder->traces[giant->value->id] = (Trace){++finder->walk, axis, NULL};
  int time = giant->maker->time + 1;
  for (int at = giant->maker->position + 1, use = 0; use < giant->uses.count; at++) {
    Event *event = timeline->events.items[time];
    Event *barrier = NULL;
    if (event->position != at) {
      trace_node(finder, at, NULL, &barrier);
      continue;
    }
    bool follows = time < from || trace_node(finder, at, event, &barrier);
    if (giant->uses.items[use] == time && !follows) {
      return (Obstacle){time, barrier};
    }
    use += giant->uses.items[use] == time++;
  }
  return (Obstacle){NEVER, NULL};
}

// The obstacle at which the axes that are left no longer make tiles small enough.
static Obstacle decisive_obstacle(Finder *finder, const Item *giant, int from) {
  Shape shape = giant->value->type.shape;
  Obstacle obstacles[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    obstacles[axis] =
        shape.dims[axis]->high > 1 ? first_obstacle(finder, giant, axis, from) : (Obstacle){0};
  }
  Obstacle first = {NEVER, NULL};
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t bytes = giant->bytes;
    for (int other = 0; other < shape.rank; other++) {
      bytes /= obstacles[other].time > obstacles[axis].time ? shape.dims[other]->high : 1;
    }
    if (bytes > size_max(finder->large_bytes, giant->bytes / MANY_TILES) &&
        obstacles[axis].time < first.time) {
      first = obstacles[axis];
    }
  }
  return first;
}

static bool has_brief_lives(const Item *giant, Event *const *barriers, int count) {
  int start = giant->maker->time;
  int next = 0;
  FOR_EACH (use, giant->uses) {
    for (; next < count && barriers[next]->time < use; next++) {
      start = use;
    }
    if (use - start > BRIEF) {
      return false;
    }
  }
  return true;
}

static void cut_giant(Finder *finder, Item *giant) {
  Event *barriers[MOST_CUTS];
  int count = 0;
  for (Obstacle obstacle = decisive_obstacle(finder, giant, 0); obstacle.time != NEVER;
       obstacle = decisive_obstacle(finder, giant, obstacle.barrier->time + 1)) {
    if (!obstacle.barrier || count == MOST_CUTS) {
      return;
    }
    barriers[count++] = obstacle.barrier;
  }
  for (int i = 0; i < count; i++) {
    PUSH(finder->timeline->context, barriers[i]->cuts, giant);
  }
  giant->is_streamed = has_brief_lives(giant, barriers, count);
}

// What is large and only passed on to the next node, as a pack is, streams with that node.
static bool is_passed_on(const Item *item) {
  return item->uses.count == 1 && item->uses.items[0] <= item->maker->time + 2 &&
         (value_is(item->value, &op_pack) || value_is(item->value, &op_copy));
}

void timeline_find_cuts(Timeline *timeline, int64_t large_bytes) {
  Finder finder = {.timeline = timeline, .large_bytes = large_bytes};
  FOR_EACH (item, timeline->items) {
    item->is_streamed = item->bytes > large_bytes && is_passed_on(item);
  }
  int64_t most = INT64_MAX;
  for (int tier = 0; tier < TIERS; tier++) {
    int64_t least = size_max(timeline_peak(timeline) / GIANT_SHARE, large_bytes);
    FOR_EACH (item, timeline->items) {
      item->is_small &= item->bytes <= least;
      if (item_weight(item) <= least || item->bytes > most) {
        continue;
      }
      if (!finder.traces) {
        finder.traces = NEW_ARRAY(timeline->context, Trace, timeline->block->function->value_count);
        finder.rules = NEW_ARRAY(timeline->context, const AxisRule *, timeline->block->nodes.count);
      }
      cut_giant(&finder, item);
    }
    most = least;
  }
}
