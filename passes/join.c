// Join: on a GPU, gathers small independent kernels into one launch, in which each has its own
// range of blocks. A launch takes microseconds, which is longer than most such kernels run.
//
// It is list scheduling in which the large steps keep their order. A small kernel is held back
// until a large step needs it. Then it is launched with every other that is ready, within the
// fan-in limit. That may be a later one too, if its results are tiny, or if they stay well under
// the peak until its turn, as the rounded weights of a forward pass do. Nothing moves past a loop,
// a branch or anything else that involves the host.
//
// A kernel that is held keeps its operands alive. So the live bytes are counted on the way, and
// kernels are launched sooner where those would come nearer to the routine's peak than they did.
#include "ir/kernel.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/independence.h"
#include "passes/passes.h"
#include "runtime/cuda/limits.h"
#include "support/sizes.h"

enum {
  SMALL_LAUNCHES = 8,      // A kernel is small if it takes no longer than so many empty ones.
  MOST_INSTRUCTIONS = 128, // Joined kernels all get as many registers as the longest needs.
  // The peak may rise by this share, or by these bytes, unless memory comes first.
  TRIFLE_SHARE = 1024,
  TRIFLE_BYTES = 16 << 10,
  // Held operands leave this share of the peak free. The fuller the arena, the worse it packs.
  SLACK_SHARE = 8,
  // These two keep the time of the pass linear.
  MOST_CANDIDATES = 128, // For one launch.
  MOST_WRITERS = 32,     // Of one buffer, that are told apart.
};

typedef struct JoinItem JoinItem;
typedef Vector(JoinItem *) JoinItems;

struct JoinItem {
  Step *step;
  JoinItems before;      // What it depends on,
  JoinItems after;       // and what depends on it.
  int waiting;           // Those before it that are not placed.
  int64_t highest_bytes; // The most that was live before it, in its run's old order.
  int64_t early_bytes;   // What it takes of the spare bytes until its turn,
  int64_t ahead_bytes;   // or else of the free ones.
  bool is_small;
  bool is_needed; // By the step whose turn it is.
  bool is_placed;
};

typedef struct Joiner {
  Context *context;
  const Program *program;
  int *uses_left; // By the buffer's id, as is the next.
  bool *is_live;
  int64_t live_bytes;
  int64_t peak_bytes;
  int64_t *old_bytes;   // By the site: what was live at that step in the old order.
  int64_t free_bytes;   // So many may be live at any step,
  int64_t trifle_bytes; // and then this many more.
  int64_t spare_bytes;  // What is left of those for kernels that run before their turn.
  int64_t ahead_bytes;  // Of all such kernels, under the free bytes.
} Joiner;

// A run of launches between two steps that involve the host.
typedef struct Run {
  Joiner *joiner;
  const Step *owner;
  Steps *placed;
  JoinItem *turn;    // Every item before this is placed or held.
  int64_t old_bytes; // At its step.
  JoinItems ready;   // The small ones that wait for nothing, in their old order.
  int held;
  int needed;
} Run;

// Live bytes

// What a step, with its bodies, does to the buffers of one list of steps.
typedef struct Usage {
  Joiner *joiner;
  const Step *owner;
  void (*visit)(Joiner *joiner, const Buffer *buffer, int64_t bytes);
} Usage;

static int64_t own_bytes(const Joiner *joiner, const Step *owner, const Buffer *buffer) {
  return buffer->space == SPACE_ARENA && buffer->owner == owner
             ? size_round_up(buffer->bytes, joiner->program->target.alignment)
             : 0;
}

static void visit_operands(void *data, Step *step) {
  const Usage *usage = data;
  FOR_EACH (operand, step->operands) {
    int64_t bytes = own_bytes(usage->joiner, usage->owner, operand.buffer);
    if (bytes > 0) {
      usage->visit(usage->joiner, operand.buffer, bytes);
    }
  }
}

static void visit_buffers(Usage usage, Step *step) {
  steps_walk((Steps){&step, 1, 1}, visit_operands, &usage);
}

static void count_use(Joiner *joiner, const Buffer *buffer, int64_t bytes) {
  (void)bytes;
  joiner->uses_left[buffer->id]++;
}

static void reserve(Joiner *joiner, const Buffer *buffer, int64_t bytes) {
  joiner->live_bytes = size_add(joiner->live_bytes, joiner->is_live[buffer->id] ? 0 : bytes);
  joiner->peak_bytes = size_max(joiner->peak_bytes, joiner->live_bytes);
  joiner->is_live[buffer->id] = true;
}

static void release(Joiner *joiner, const Buffer *buffer, int64_t bytes) {
  if (--joiner->uses_left[buffer->id] == 0) {
    joiner->live_bytes = size_add(joiner->live_bytes, -bytes);
    joiner->is_live[buffer->id] = false;
  }
}

static int64_t growth_of(const Run *run, const Step *step) {
  int64_t growth = 0;
  FOR_EACH (operand, step->operands) {
    if (!run->joiner->is_live[operand.buffer->id]) {
      growth = size_add(growth, own_bytes(run->joiner, run->owner, operand.buffer));
    }
  }
  return growth;
}

static bool has_room(const Run *run, int64_t growth) {
  const Joiner *joiner = run->joiner;
  int64_t most = size_max(joiner->free_bytes, run->old_bytes);
  return size_add(joiner->live_bytes, growth) <= size_add(most, joiner->trifle_bytes);
}

// Dependences

// The uses of a buffer that a later one may have to follow.
typedef struct History {
  JoinItems earlier; // All that the writers follow.
  JoinItems writers; // They are independent of each other.
  JoinItems readers; // Since those.
} History;

static void follow(Context *context, JoinItem *item, JoinItems others) {
  FOR_EACH (other, others) {
    if (other != item) {
      PUSH(context, item->before, other);
      PUSH(context, other->after, item);
      item->waiting++;
    }
  }
}

static bool writes_beside(Context *context, const History *history, const JoinItem *item) {
  bool is_beside = history->readers.count == 0 && history->writers.count < MOST_WRITERS;
  FOR_EACH (writer, history->writers) {
    is_beside = is_beside && steps_are_independent(context, writer->step, item->step);
  }
  return is_beside;
}

static void link_item(Context *context, Map *histories, JoinItem *item) {
  FOR_EACH (operand, item->step->operands) {
    History *history = map_get(histories, operand.buffer);
    if (!history) {
      history = NEW(context, History);
      map_put(context, histories, operand.buffer, history);
    }
    if (!operand.is_written) {
      follow(context, item, history->writers);
      PUSH(context, history->readers, item);
      continue;
    }
    if (!writes_beside(context, history, item)) {
      *history = (History){.earlier = history->readers.count ? history->readers : history->writers};
    }
    follow(context, item, history->earlier);
    PUSH(context, history->writers, item);
  }
}

// Scheduling

// Rows and tiles in shared memory would add up over all the kernels that are compiled together.
static bool is_small(const Program *program, const Step *step) {
  if (step->kind != STEP_KERNEL || step->kernel->product || step->kernel->implicit ||
      step_checked_extent(step) || step->operands.count > program->target.max_fan_in) {
    return false;
  }
  int instructions = 0;
  FOR_EACH (stage, step->kernel->stages) {
    instructions += stage->instructions.count;
  }
  FOR_EACH (operand, step->operands) {
    if (operand.buffer->space == SPACE_SHARED) {
      return false;
    }
  }
  return instructions <= MOST_INSTRUCTIONS &&
         step_seconds(program, step) <= SMALL_LAUNCHES * program->target.rates.launch_seconds;
}

static void note_if_ready(Run *run, JoinItem *item) {
  if (item->waiting > 0 || !item->is_small) {
    return;
  }
  PUSH(run->joiner->context, run->ready, item);
  JoinItem **slot = &LAST(run->ready);
  for (; slot > run->ready.items && slot[-1] > item; slot--) {
    slot[0] = slot[-1];
  }
  *slot = item;
}

static void place(Run *run, JoinItem *item) {
  item->is_placed = true;
  PUSH(run->joiner->context, *run->placed, item->step);
  visit_buffers((Usage){run->joiner, run->owner, release}, item->step);
  FOR_EACH (user, item->after) {
    user->waiting--;
    note_if_ready(run, user);
  }
}

// The kernels of one launch, while they are chosen.
typedef struct Launch {
  JoinItems items;
  const Buffer *buffers[MAX_FAN_IN];
  int buffer_count;
} Launch;

// Adds the step's buffers, if the launch stays within the fan-in limit.
static bool takes_buffers(Launch *launch, const Step *step, int most) {
  int count = launch->buffer_count;
  FOR_EACH (operand, step->operands) {
    int at = 0;
    while (at < count && launch->buffers[at] != operand.buffer) {
      at++;
    }
    if (at == most) {
      return false;
    }
    launch->buffers[at] = operand.buffer;
    count += at == count;
  }
  launch->buffer_count = count;
  return true;
}

static bool fits_until_turn(const Joiner *joiner, const JoinItem *item, int64_t growth) {
  return joiner->trifle_bytes > 0 &&
         size_add(item->highest_bytes, size_add(joiner->ahead_bytes, growth)) <= joiner->free_bytes;
}

static void consider(Run *run, Launch *launch, JoinItem *item) {
  Joiner *joiner = run->joiner;
  int64_t growth = item < run->turn ? 0 : growth_of(run, item->step);
  bool is_ahead = fits_until_turn(joiner, item, growth);
  if (growth > 0 && ((!is_ahead && growth > joiner->spare_bytes) || !has_room(run, growth))) {
    return;
  }
  if (!takes_buffers(launch, item->step, joiner->program->target.max_fan_in)) {
    return;
  }
  item->ahead_bytes = is_ahead ? growth : 0;
  item->early_bytes = growth - item->ahead_bytes;
  item->is_placed = true;
  joiner->ahead_bytes += item->ahead_bytes;
  joiner->spare_bytes -= item->early_bytes;
  visit_buffers((Usage){joiner, run->owner, reserve}, item->step);
  run->held -= item < run->turn;
  run->needed -= item->is_needed;
  PUSH(joiner->context, launch->items, item);
}

// Launches some of the held kernels, those that are needed first, and what else can go with them.
static void launch_ready(Run *run) {
  Context *context = run->joiner->context;
  Launch launch = {0};
  for (int pass = 0; pass < 2; pass++) {
    int candidates = 0;
    FOR_EACH (item, run->ready) {
      if (item->is_needed == (pass == 0) && launch.items.count < SNUG_CUDA_MOST_JOINED &&
          candidates++ < MOST_CANDIDATES) {
        consider(run, &launch, item);
      }
    }
  }
  int left = 0;
  FOR_EACH (item, run->ready) {
    run->ready.items[left] = item;
    left += !item->is_placed;
  }
  run->ready.count = left;
  Steps *joined = launch.items.count > 1 ? NEW(context, Steps) : NULL;
  FOR_EACH (item, launch.items) {
    if (joined) {
      PUSH(context, *joined, item->step);
    }
    item->step->joined = joined;
    place(run, item);
  }
}

static void mark_needed(Run *run, JoinItem *item) {
  JoinItems work = {0};
  PUSH(run->joiner->context, work, item);
  while (work.count > 0) {
    JoinItems before = work.items[--work.count]->before;
    FOR_EACH (other, before) {
      if (!other->is_placed && !other->is_needed) {
        other->is_needed = true;
        run->needed++;
        PUSH(run->joiner->context, work, other);
      }
    }
  }
}

// A held kernel's results count as live already, so launching it never raises the live bytes. With
// none held, they are as in the old order, but for the results that were made early.
static void take_turn(Run *run, JoinItem *item) {
  Joiner *joiner = run->joiner;
  run->old_bytes = joiner->old_bytes[item->step->site];
  if (!item->is_small) {
    mark_needed(run, item);
  }
  while (!item->is_placed &&
         (run->needed > 0 || (run->held > 0 && !has_room(run, growth_of(run, item->step))))) {
    launch_ready(run);
  }
  joiner->ahead_bytes -= item->ahead_bytes;
  joiner->spare_bytes += item->early_bytes;
  if (item->is_placed) {
    return;
  }
  visit_buffers((Usage){joiner, run->owner, reserve}, item->step);
  if (item->is_small) {
    run->held++;
  } else {
    place(run, item);
  }
}

static void join_run(Joiner *joiner, const Step *owner, Steps steps, Steps *placed) {
  Run run = {.joiner = joiner, .owner = owner, .placed = placed};
  JoinItem *items = NEW_ARRAY(joiner->context, JoinItem, steps.count);
  Map histories = {0};
  int64_t highest = 0;
  FOR_EACH (step, steps) {
    items[step_at] = (JoinItem){
        .step = step, .highest_bytes = highest, .is_small = is_small(joiner->program, step)};
    highest = size_max(highest, joiner->old_bytes[step->site]);
    link_item(joiner->context, &histories, &items[step_at]);
    note_if_ready(&run, &items[step_at]);
  }
  for (run.turn = items; run.turn < items + steps.count; run.turn++) {
    take_turn(&run, run.turn);
  }
  while (run.held > 0) {
    launch_ready(&run);
  }
}

static bool is_in_run(const Step *step) {
  return step_launches(step) && step->kind != STEP_EXCHANGE;
}

// With `joins` false, it only measures the old order.
static void walk_steps(Joiner *joiner, const Step *owner, Steps *steps, bool joins) {
  FOR_EACH (step, *steps) {
    visit_buffers((Usage){joiner, owner, count_use}, step);
  }
  Steps placed = {0};
  for (int first = 0, end = 0; first < steps->count; first = end) {
    while (joins && end < steps->count && is_in_run(steps->items[end])) {
      end++;
    }
    if (end > first) {
      join_run(joiner, owner, (Steps){steps->items + first, end - first, 0}, &placed);
      continue;
    }
    Step *step = steps->items[end++];
    visit_buffers((Usage){joiner, owner, reserve}, step);
    if (is_in_run(step)) {
      joiner->old_bytes[step->site] = joiner->live_bytes;
    }
    for (int i = 0; i < COUNT_OF(step->bodies); i++) {
      walk_steps(joiner, step, &step->bodies[i], joins);
    }
    visit_buffers((Usage){joiner, owner, release}, step);
    PUSH(joiner->context, placed, step);
  }
  *steps = placed;
}

void pass_join(Compilation *compilation) {
  Program *program = compilation->program;
  Context *context = program->module->context;
  if (program->target.kind != TARGET_CUDA) {
    return;
  }
  Joiner joiner = {.context = context,
                   .program = program,
                   .uses_left = NEW_ARRAY(context, int, program->buffer_count),
                   .old_bytes = NEW_ARRAY(context, int64_t, program->site_count),
                   .is_live = NEW_ARRAY(context, bool, program->buffer_count)};
  FOR_EACH (routine, program->routines) {
    joiner.live_bytes = joiner.peak_bytes = 0;
    walk_steps(&joiner, NULL, &routine->steps, false);
    joiner.spare_bytes = joiner.trifle_bytes =
        compilation->limits.prefers_memory
            ? 0
            : size_max(joiner.peak_bytes / TRIFLE_SHARE, TRIFLE_BYTES);
    joiner.free_bytes = joiner.peak_bytes - joiner.peak_bytes / SLACK_SHARE;
    walk_steps(&joiner, NULL, &routine->steps, true);
  }
}
