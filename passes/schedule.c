// Schedule: orders the groups of each block.
//
// It is list scheduling that keeps the order of the source, except for four things. Checks run
// before any state changes. A group that frees as much memory as it takes runs at once. A group
// that only takes memory waits for its first user. And a group that could overwrite a value in
// place waits for that value's other readers, so that a copy is needed only on a cycle. Within a
// block it waits no longer than their turn, or a cycle would let all later work start early.
#include "ir/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "support/sizes.h"

typedef enum Urgency { FOR_CHECK, FREES_MEMORY, IN_TURN, WAITS_FOR_READERS } Urgency;

typedef struct Task {
  Group *group;
  int position;
  int turn;
  int late_turn;  // After the last reader of what it overwrites. 0 if it waits for any time.
  int waiting;    // Producers that have not run.
  int64_t growth; // The bytes that it takes, less those that it would free now.
  Values overwrites;
  Vector(struct Task *) users;
  bool succeeds; // It makes the next value of a state or of a carried value.
  bool is_for_check;
  bool is_after_write;
  bool is_done;
} Task;

// What one block's schedule knows of a stored value.
typedef struct Usage {
  const Block *block;
  Task *producer;
  Vector(Task *) watchers; // Its readers, and those that would overwrite it.
  int readers;             // That have not run.
  bool is_result;
} Usage;

typedef struct Ticket {
  int64_t rank;
  Task *task;
} Ticket;

typedef struct Scheduler {
  Context *context;
  const Block *block;
  Usage *usages;
  Vector(Ticket) heap;
} Scheduler;

static Usage *usage_of(const Scheduler *scheduler, const Value *value) {
  Usage *usage = &scheduler->usages[value->id];
  if (usage->block != scheduler->block) {
    *usage = (Usage){.block = scheduler->block};
  }
  return usage;
}

static bool task_reads(const Task *task, const Value *value) {
  FOR_EACH (read, task->group->reads) {
    if (read.value == value) {
      return true;
    }
  }
  return false;
}

static int64_t rank_of(const Scheduler *scheduler, const Task *task) {
  Urgency urgency = task->growth <= 0 ? FREES_MEMORY : IN_TURN;
  urgency = task->is_for_check ? FOR_CHECK : urgency;
  int turn = task->turn;
  FOR_EACH (value, task->overwrites) {
    if (!task->is_for_check && usage_of(scheduler, value)->readers > task_reads(task, value)) {
      urgency = task->late_turn ? IN_TURN : WAITS_FOR_READERS;
      turn = task->late_turn ? task->late_turn : turn;
    }
  }
  return (int64_t)urgency << 60 | (int64_t)turn << 30 | task->position;
}

// A task's rank only ever improves, so it is simply offered again; stale tickets are skipped.
static void offer(Scheduler *scheduler, Task *task) {
  if (task->waiting > 0 || task->is_done) {
    return;
  }
  Ticket ticket = {rank_of(scheduler, task), task};
  PUSH(scheduler->context, scheduler->heap, ticket);
  Ticket *heap = scheduler->heap.items;
  int at = scheduler->heap.count - 1;
  for (; at > 0 && heap[(at - 1) / 2].rank > ticket.rank; at = (at - 1) / 2) {
    heap[at] = heap[(at - 1) / 2];
  }
  heap[at] = ticket;
}

static Task *take(Scheduler *scheduler) {
  Ticket *heap = scheduler->heap.items;
  Task *best = heap[0].task;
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
  const Usage *usage = usage_of(scheduler, value);
  FOR_EACH (task, usage->watchers) {
    if (usage->readers == 1 && usage->producer && !usage->is_result && !task->is_done &&
        (task->overwrites.count == 0 || task_reads(task, value))) {
      task->growth = size_add(task->growth, -value_bytes(value));
    }
    offer(scheduler, task);
  }
}

static void finish(Scheduler *scheduler, Task *task) {
  task->is_done = true;
  FOR_EACH (read, task->group->reads) {
    if (--usage_of(scheduler, read.value)->readers <= 1) {
      note_last_reader(scheduler, read.value);
    }
  }
  FOR_EACH (user, task->users) {
    user->waiting--;
    offer(scheduler, user);
  }
}

static void link_task(Scheduler *scheduler, Task *task) {
  const Node *last = LAST(task->group->nodes);
  FOR_EACH (read, task->group->reads) {
    Usage *usage = usage_of(scheduler, read.value);
    usage->readers++;
    PUSH(scheduler->context, usage->watchers, task);
    if (usage->producer) {
      PUSH(scheduler->context, usage->producer->users, task);
      task->waiting++;
    }
    if (read.access == ACCESS_BASE && last->op != &op_concat) {
      PUSH(scheduler->context, task->overwrites, read.value);
    }
  }
  FOR_EACH (result, task->group->results) {
    usage_of(scheduler, result)->producer = task;
    task->growth = size_add(task->growth, last->op == &op_require ? 0 : value_bytes(result));
  }
}

static void link_results(Scheduler *scheduler) {
  Value *const *olds = block_old_values(scheduler->context, scheduler->block);
  FOR_EACH (result, scheduler->block->results) {
    Usage *usage = usage_of(scheduler, value_under_views(result));
    Task *task = usage->producer;
    if (!task) {
      fail_internal(scheduler->context, "no group makes a result of its block");
    }
    usage->is_result = true;
    task->growth = size_add(task->growth, -value_bytes(result)); // Its place exists already.
    if (olds[result_at]) {
      task->succeeds = true;
      task->is_after_write = !scheduler->block->parent;
      PUSH(scheduler->context, task->overwrites, olds[result_at]);
      if (!task_reads(task, olds[result_at])) {
        Usage *old = usage_of(scheduler, olds[result_at]);
        PUSH(scheduler->context, old->watchers, task);
      }
    }
  }
}

static void find_priorities(Task *tasks, int count, bool writes_state) {
  for (Task *task = tasks; task < tasks + count; task++) {
    FOR_EACH (user, task->users) {
      user->is_after_write |= task->is_after_write;
    }
  }
  for (Task *task = tasks + count; task-- > tasks;) {
    task->is_for_check =
        writes_state && !task->is_after_write && node_can_fail(LAST(task->group->nodes));
    FOR_EACH (user, task->users) {
      task->is_for_check |= user->is_for_check;
    }
  }
  for (Task *task = tasks; task < tasks + count; task++) {
    bool only_takes = task->waiting == 0 && task->users.count > 0;
    task->turn = only_takes ? task->users.items[0]->position : task->position;
  }
}

// A write to state or to a carried value has no later work behind it, and so waits for any time.
static void find_late_turns(const Scheduler *scheduler, Task *tasks, int count) {
  for (Task *task = tasks + count; task-- > tasks;) {
    for (int i = 0; !task->succeeds && i < task->overwrites.count; i++) {
      const Task *last = LAST(usage_of(scheduler, task->overwrites.items[i])->watchers);
      int turn = (last->turn > last->late_turn ? last->turn : last->late_turn) + 1;
      task->late_turn = turn > task->late_turn ? turn : task->late_turn;
    }
  }
}

static void schedule_block(Context *context, Usage *usages, Block *block) {
  Scheduler scheduler = {.context = context, .block = block, .usages = usages};
  int count = block->groups.count;
  Task *tasks = NEW_ARRAY(context, Task, count);
  for (int i = 0; i < count; i++) {
    tasks[i] = (Task){.group = block->groups.items[i], .position = i};
    link_task(&scheduler, &tasks[i]);
  }
  link_results(&scheduler);
  find_priorities(tasks, count, !block->parent && block->function->writes.count > 0);
  find_late_turns(&scheduler, tasks, count);
  for (int i = 0; i < count; i++) {
    FOR_EACH (result, tasks[i].group->results) {
      note_last_reader(&scheduler, result);
    }
    offer(&scheduler, &tasks[i]);
  }
  for (int done = 0; scheduler.heap.count > 0;) {
    Task *task = take(&scheduler);
    if (!task->is_done) {
      block->groups.items[done++] = task->group;
      finish(&scheduler, task);
    }
  }
  FOR_EACH (group, block->groups) {
    const Node *node = LAST(group->nodes);
    for (int i = 0; i < node->block_count; i++) {
      schedule_block(context, usages, node->blocks[i]);
    }
  }
}

void pass_schedule(Compilation *compilation) {
  Context *context = compilation->module->context;
  FOR_EACH (function, compilation->module->functions) {
    schedule_block(context, NEW_ARRAY(context, Usage, function->value_count), function->body);
  }
}
