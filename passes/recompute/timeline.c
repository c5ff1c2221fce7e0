// Reduces a block to what matters for memory: the nodes that store something, in order, with what
// each reads, how long it takes, and when each stored value is used.
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/recompute/recompute.h"
#include "support/sizes.h"

// A value is small if a neighbour is this many times larger.
enum { SMALL_RATIO = 16 };

typedef struct Surveyor {
  const Storage *storage;
  Context *context;
  Item **items;   // By the value's id, as is the next.
  double *effort; // For an element of an inlined value, in units of `Op.cost`.
  Timelines timelines;
} Surveyor;

// Of the producers that fusion computes inside the node, for each element.
static double fused_operations(const Surveyor *surveyor, const Node *node) {
  double operations = 0;
  for (int i = 0; i < node->operand_count; i++) {
    operations += surveyor->effort[node->inputs[i]->id];
  }
  return operations;
}

static Timeline *survey_block(Surveyor *surveyor, const Block *block);

// The timelines of a loop or a branch count its memory traffic too.
static double own_seconds(Surveyor *surveyor, const Node *node) {
  if (node->block_count == 0) {
    return node_seconds(surveyor->storage->target, node, fused_operations(surveyor, node));
  }
  double seconds = 0;
  for (int i = 0; i < node->block_count; i++) {
    seconds += survey_block(surveyor, node->blocks[i])->seconds;
  }
  return node_repeats(node) * seconds;
}

static double traffic_seconds(const Target *target, int64_t bytes) {
  return seconds_to_move(target, (double)bytes, bytes);
}

static void add_read(Surveyor *surveyor, const Timeline *timeline, Event *event, Value *value,
                     const Value *through) {
  Item *item = value->block == timeline->block ? surveyor->items[value->id] : NULL;
  if (!item) {
    event->seconds += traffic_seconds(surveyor->storage->target,
                                      size_min(value_bytes(value), value_bytes(through)));
  } else if (item->uses.count == 0 || LAST(item->uses) != event->time) {
    PUSH(surveyor->context, item->uses, event->time);
    PUSH(surveyor->context, event->reads, item);
  }
}

static void add_event(Surveyor *surveyor, Timeline *timeline, const Node *node, int position) {
  Context *context = surveyor->context;
  Event *event = NEW(context, Event);
  *event = (Event){.node = node, .time = timeline->events.count, .position = position};
  event->seconds = surveyor->storage->target->rates.launch_seconds + own_seconds(surveyor, node);
  for (int i = 0; i < node->input_count; i++) {
    Reads reads = storage_operand(surveyor->storage, node->inputs[i]).reads;
    FOR_EACH (read, reads) {
      add_read(surveyor, timeline, event, read.value, node->inputs[i]);
    }
  }
  // A check runs once, before any state changes. An exchange costs more than its estimate here.
  bool is_pinned = node_can_fail(node) || node_exchanges(node);
  for (int i = 0; i < node->result_count; i++) {
    Item *item = NEW(context, Item);
    *item = (Item){.value = node->results[i], .maker = event, .is_pinned = is_pinned};
    surveyor->items[item->value->id] = item;
    PUSH(context, event->results, item);
    PUSH(context, timeline->items, item);
  }
  PUSH(context, timeline->events, event);
}

// A pack is as easily made again as its source is small.
static void mark_small_items(const Event *event) {
  FOR_EACH (result, event->results) {
    int64_t made = value_bytes(result->value);
    FOR_EACH (read, event->reads) {
      int64_t taken = value_bytes(read->value);
      result->is_small |= made <= taken / SMALL_RATIO;
      read->is_small |= taken <= made / SMALL_RATIO && !value_is(read->value, &op_pack);
    }
  }
}

static void weigh_items(const Surveyor *surveyor, const Timeline *timeline) {
  FOR_EACH (group, timeline->block->groups) {
    FOR_EACH (result, group->results) {
      if (surveyor->items[result->id]) {
        surveyor->items[result->id]->bytes = value_bytes(result);
      }
    }
  }
  FOR_EACH (result, timeline->block->results) {
    Item *item = surveyor->items[value_under_views(result)->id];
    if (item) {
      item->is_pinned = true;
    }
  }
}

static Timeline *survey_block(Surveyor *surveyor, const Block *block) {
  Timeline *timeline = NEW(surveyor->context, Timeline);
  *timeline =
      (Timeline){.storage = surveyor->storage, .context = surveyor->context, .block = block};
  FOR_EACH (node, block->nodes) {
    if (node->result_count == 0 || node->op->class == CLASS_SOURCE) {
      continue;
    }
    if (surveyor->storage->is_stored[node->results[0]->id]) {
      add_event(surveyor, timeline, node, node_at);
    } else {
      surveyor->effort[node->results[0]->id] =
          node_operations(node) + fused_operations(surveyor, node);
    }
  }
  weigh_items(surveyor, timeline);
  FOR_EACH (event, timeline->events) {
    if (event->node->block_count == 0) {
      mark_small_items(event);
    }
    timeline->seconds += event_seconds(timeline, event);
  }
  timeline->peak_bytes = timeline_peak(timeline);
  PUSH(surveyor->context, surveyor->timelines, timeline);
  return timeline;
}

Timelines function_timelines(const Storage *storage) {
  const Function *function = storage->function;
  Context *context = storage->module->context;
  Surveyor surveyor = {.storage = storage,
                       .context = context,
                       .items = NEW_ARRAY(context, Item *, function->value_count),
                       .effort = NEW_ARRAY(context, double, function->value_count)};
  survey_block(&surveyor, function->body);
  return surveyor.timelines;
}

Event *timeline_take(const Timeline *timeline, int *time, const Node *node) {
  bool is_next = *time < timeline->events.count && timeline->events.items[*time]->node == node;
  return is_next ? timeline->events.items[(*time)++] : NULL;
}

int64_t timeline_peak(const Timeline *timeline) {
  int64_t held = 0;
  int64_t peak = 0;
  FOR_EACH (event, timeline->events) {
    FOR_EACH (item, event->results) {
      held = size_add(held, item->uses.count > 0 ? item_weight(item) : 0);
    }
    peak = size_max(peak, held);
    FOR_EACH (item, event->reads) {
      held -= LAST(item->uses) == event->time ? item_weight(item) : 0;
    }
  }
  return peak;
}

static double items_seconds(const Timeline *timeline, Items items) {
  double seconds = 0;
  FOR_EACH (item, items) {
    seconds += item->is_streamed ? 0 : traffic_seconds(timeline->storage->target, item->bytes);
  }
  return seconds;
}

double event_seconds(const Timeline *timeline, const Event *event) {
  return event->seconds + items_seconds(timeline, event->reads) +
         items_seconds(timeline, event->results);
}
