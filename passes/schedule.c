// Schedule: orders the groups of each block.
//
// It is list scheduling that keeps the order of the source, with four exceptions:
// - Checks run before any state changes.
// - A group that frees as much memory as it takes runs at once.
// - A group that reads nothing computed in the block waits for its first user.
// - A group that could overwrite a value in place waits for that value's other readers, so that a
//   copy is needed only where two groups wait for each other. Unless it writes a state or a carried
//   value, it waits only until those readers' turn, or such a cycle would let all later work start
//   early.
#include "ir/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "support/sizes.h"

typedef enum Urgency { FOR_CHECK, FREES_MEMORY, IN_TURN, WAITS_FOR_READERS } Urgency;

typedef struct ScheduleItem {
  Group *group;
  int position;   // In the source's order.
  int turn;       // The position at which it would like to run.
  int late_turn;  // The turn after the last reader of what it overwrites, or 0 for no limit.
  int waiting;    // Producers that have not run.
  int64_t growth; // The bytes that it takes, less those that it would free now.
  Values overwrites;
  Vector(struct ScheduleItem *) users;
  bool replaces_old; // It makes the next value of a state or of a carried value.
  bool is_for_check;
  bool is_after_write;
  bool is_done;
} ScheduleItem;

// What one block's schedule knows of a stored value.
typedef struct ValueUsage {
  const Block *block;
  ScheduleItem *producer;
  Vector(ScheduleItem *) watchers; // Its readers, and those that would overwrite it.
  int readers;                     // Those that have not run.
  bool is_result;
} ValueUsage;

typedef struct ReadyItem {
  int64_t rank;
  ScheduleItem *item;
} ReadyItem;

typedef struct Scheduler {
  Context *context;
  const Block *block;
  ValueUsage *usages;
  Vector(ReadyItem) heap;
} Scheduler;

static ValueUsage *usage_of(const Scheduler *scheduler, const Value *value) {
  ValueUsage *usage = &scheduler->usages[value->id];
  if (usage->block != scheduler->block) {
    *usage = (ValueUsage){.block = scheduler->block};
  }
  return usage;
}

static int64_t rank_of(const Scheduler *scheduler, const ScheduleItem *item) {
  Urgency urgency = item->growth <= 0 ? FREES_MEMORY : IN_TURN;
  urgency = item->is_for_check ? FOR_CHECK : urgency;
  int turn = item->turn;
  FOR_EACH (value, item->overwrites) {
    if (!item->is_for_check &&
        usage_of(scheduler, value)->readers > (group_read(item->group, value) != NULL)) {
      urgency = item->late_turn ? IN_TURN : WAITS_FOR_READERS;
      turn = item->late_turn ? item->late_turn : turn;
    }
  }
  return (int64_t)urgency << 60 | (int64_t)turn << 30 | item->position;
}

// An item's rank only ever improves, so it is simply queued again, and stale entries are skipped.
static void enqueue(Scheduler *scheduler, ScheduleItem *item) {
  if (item->waiting > 0 || item->is_done) {
    return;
  }
  ReadyItem ready = {rank_of(scheduler, item), item};
  PUSH(scheduler->context, scheduler->heap, ready);
  ReadyItem *heap = scheduler->heap.items;
  int at = scheduler->heap.count - 1;
  for (; at > 0 && heap[(at - 1) / 2].rank > ready.rank; at = (at - 1) / 2) {
    heap[at] = heap[(at - 1) / 2];
  }
  heap[at] = ready;
}

static ScheduleItem *dequeue(Scheduler *scheduler) {
  ReadyItem *heap = scheduler->heap.items;
  ScheduleItem *best = heap[0].item;
  int count = --scheduler->heap.count;
  int at = 0;
  for (int child = 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && heap[child + 1].rank < heap[child].rank;
    if (heap[child].rank >= heap[count].rank) {
      break;
    }
    heap[at] = heap[child];
  }
  heap[at] = heap[count];
  return best;
}

static void note_last_reader(Scheduler *scheduler, const Value *value) {
  const ValueUsage *usage = usage_of(scheduler, value);
  FOR_EACH (item, usage->watchers) {
    if (usage->readers == 1 && usage->producer && !usage->is_result && !item->is_done &&
        (item->overwrites.count == 0 || group_read(item->group, value))) {
      item->growth = size_add(item->growth, -value_bytes(value));
    }
    enqueue(scheduler, item);
  }
}

static void finish(Scheduler *scheduler, ScheduleItem *item) {
  item->is_done = true;
  FOR_EACH (read, item->group->reads) {
    if (--usage_of(scheduler, read.value)->readers <= 1) {
      note_last_reader(scheduler, read.value);
    }
  }
  FOR_EACH (user, item->users) {
    user->waiting--;
    enqueue(scheduler, user);
  }
}

static void link_item(Scheduler *scheduler, ScheduleItem *item) {
  const Node *last = LAST(item->group->nodes);
  FOR_EACH (read, item->group->reads) {
    ValueUsage *usage = usage_of(scheduler, read.value);
    usage->readers++;
    PUSH(scheduler->context, usage->watchers, item);
    if (usage->producer) {
      PUSH(scheduler->context, usage->producer->users, item);
      item->waiting++;
    }
    if (read.access == ACCESS_BASE && last->op != &op_concat) {
      PUSH(scheduler->context, item->overwrites, read.value);
    }
  }
  FOR_EACH (result, item->group->results) {
    usage_of(scheduler, result)->producer = item;
    item->growth = size_add(item->growth, last->op == &op_require ? 0 : value_bytes(result));
  }
}

static void link_results(Scheduler *scheduler, Value *const *olds) {
  FOR_EACH (result, scheduler->block->results) {
    ValueUsage *usage = usage_of(scheduler, value_under_views(result));
    ScheduleItem *item = usage->producer;
    if (!item) {
      fail_internal(scheduler->context, "no group makes a result of its block");
    }
    usage->is_result = true;
    item->growth = size_add(item->growth, -value_bytes(result)); // Its place exists already.
    if (olds[result_at]) {
      item->replaces_old = true;
      item->is_after_write |= !scheduler->block->parent && write_may_precede_checks(result);
      PUSH(scheduler->context, item->overwrites, olds[result_at]);
      if (!group_read(item->group, olds[result_at])) {
        ValueUsage *old = usage_of(scheduler, olds[result_at]);
        PUSH(scheduler->context, old->watchers, item);
      }
    }
  }
}

static void find_priorities(ScheduleItem *items, int count, bool writes_state) {
  for (ScheduleItem *item = items; item < items + count; item++) {
    FOR_EACH (user, item->users) {
      user->is_after_write |= item->is_after_write;
    }
  }
  for (ScheduleItem *item = items + count; item-- > items;) {
    item->is_for_check =
        writes_state && !item->is_after_write && node_checks(LAST(item->group->nodes));
    FOR_EACH (user, item->users) {
      item->is_for_check |= user->is_for_check;
    }
  }
  for (ScheduleItem *item = items; item < items + count; item++) {
    bool only_takes = item->waiting == 0 && item->users.count > 0;
    item->turn = only_takes ? item->users.items[0]->position : item->position;
  }
}

// Nothing in the block depends on a write to a state or to a carried value, so that may wait
// without limit.
static void find_late_turns(const Scheduler *scheduler, ScheduleItem *items, int count) {
  for (ScheduleItem *item = items + count; item-- > items;) {
    for (int i = 0; !item->replaces_old && i < item->overwrites.count; i++) {
      const ScheduleItem *last = LAST(usage_of(scheduler, item->overwrites.items[i])->watchers);
      int turn = (last->turn > last->late_turn ? last->turn : last->late_turn) + 1;
      item->late_turn = turn > item->late_turn ? turn : item->late_turn;
    }
  }
}

// An arm of a branch writes over what the other arm would pass on.
static Value **inner_old_values(Context *context, const Node *node, int block) {
  Value **olds = block_old_values(context, node->blocks[block]);
  for (int i = 0; node->op == &op_branch && i < node->result_count; i++) {
    olds[i] = branch_passed_value(node->results[i], !block);
  }
  return olds;
}

static void schedule_block(Context *context, ValueUsage *usages, Block *block, Value *const *olds) {
  Scheduler scheduler = {.context = context, .block = block, .usages = usages};
  int count = block->groups.count;
  ScheduleItem *items = NEW_ARRAY(context, ScheduleItem, count);
  for (int i = 0; i < count; i++) {
    items[i] = (ScheduleItem){.group = block->groups.items[i], .position = i};
    link_item(&scheduler, &items[i]);
  }
  link_results(&scheduler, olds);
  find_priorities(items, count, !block->parent && block->function->writes.count > 0);
  find_late_turns(&scheduler, items, count);
  for (int i = 0; i < count; i++) {
    FOR_EACH (result, items[i].group->results) {
      note_last_reader(&scheduler, result);
    }
    enqueue(&scheduler, &items[i]);
  }
  for (int done = 0; scheduler.heap.count > 0;) {
    ScheduleItem *item = dequeue(&scheduler);
    if (!item->is_done) {
      block->groups.items[done++] = item->group;
      finish(&scheduler, item);
    }
  }
  FOR_EACH (group, block->groups) {
    const Node *node = LAST(group->nodes);
    for (int i = 0; i < node->block_count; i++) {
      schedule_block(context, usages, node->blocks[i], inner_old_values(context, node, i));
    }
  }
}

void pass_schedule(Compilation *compilation) {
  Context *context = compilation->module->context;
  FOR_EACH (function, compilation->module->functions) {
    schedule_block(context, NEW_ARRAY(context, ValueUsage, function->value_count), function->body,
                   block_old_values(context, function->body));
  }
}
