// Plan: gives every buffer a fixed offset, and adds up the memory.
//
// A buffer lives from the first step that uses it to the last, and through the whole of any loop
// that uses it but does not own it. All entries share one arena, and all threads have one layout.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/passes.h"
#include "passes/plan/packer.h"
#include "support/sizes.h"

typedef struct Planner {
  Context *context;
  const Target *target;
  PackItem *ranges; // By the buffer's id. Step 0 stands for never.
  int clock;
} Planner;

static void touch(Planner *planner, const Buffer *buffer, int first, int last) {
  PackItem *range = &planner->ranges[buffer->id];
  range->first = range->first == 0 || first < range->first ? first : range->first;
  range->last = last > range->last ? last : range->last;
}

// `outer` gets the buffers that the steps use but `owner` does not own.
static void find_live_ranges(Planner *planner, Steps steps, const Step *owner, Buffers *outer) {
  FOR_EACH (step, steps) {
    int first = ++planner->clock;
    Buffers used = {0};
    FOR_EACH (operand, step->operands) {
      PUSH(planner->context, used, operand.buffer);
    }
    find_live_ranges(planner, step->bodies[0], step, &used);
    find_live_ranges(planner, step->bodies[1], step, &used);
    FOR_EACH (buffer, used) {
      touch(planner, buffer, first, planner->clock);
      if (owner && buffer->owner != owner) {
        PUSH(planner->context, *outer, buffer);
      }
    }
  }
}

static int64_t aligned_bytes(const Planner *planner, const Buffer *buffer) {
  return size_round_up(buffer->bytes, planner->target->alignment);
}

// Packs one space of a routine. `peak`, unless it is null, gets what is live at the peak.
static Packing pack_space(const Planner *planner, const Routine *routine, Space space,
                          Buffers *peak) {
  Buffers buffers = {0};
  PackItem *items = NEW_ARRAY(planner->context, PackItem, routine->buffers.count);
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == space && planner->ranges[buffer->id].first > 0 && buffer->bytes > 0) {
      items[buffers.count] = planner->ranges[buffer->id];
      items[buffers.count].bytes = aligned_bytes(planner, buffer);
      PUSH(planner->context, buffers, buffer);
    }
  }
  Packing packing = pack_items(planner->context, items, buffers.count, planner->clock + 1);
  int64_t start = space == SPACE_ARENA ? planner->target->control_bytes : 0;
  packing.bytes = size_add(packing.bytes, start);
  packing.lower_bound = size_add(packing.lower_bound, start);
  FOR_EACH (buffer, buffers) {
    PackItem item = items[buffer_at];
    if (!peak) {
      buffer->offset = size_add(start, item.offset);
    } else if (item.first <= packing.peak && packing.peak <= item.last) {
      PUSH(planner->context, *peak, buffer);
    }
  }
  return packing;
}

static Planner planner_new(const Program *program) {
  Context *context = program->module->context;
  return (Planner){context, &program->target, NEW_ARRAY(context, PackItem, program->buffer_count),
                   0};
}

static int64_t lay_in_order(const Planner *planner, Buffers buffers, bool is_offloaded,
                            int64_t offset) {
  FOR_EACH (buffer, buffers) {
    if (buffer->is_offloaded == is_offloaded) {
      buffer->offset = offset;
      offset = size_add(offset, aligned_bytes(planner, buffer));
    }
  }
  return offset;
}

static void plan_persistent(const Planner *planner, const Program *program, MemoryPlan *plan) {
  plan->weight_bytes = lay_in_order(planner, program->constants, false, 0);
  int64_t constant_bytes = lay_in_order(planner, program->constants, true, plan->weight_bytes);
  plan->offloaded_weight_bytes = constant_bytes - plan->weight_bytes;
  plan->linked_bytes = lay_in_order(planner, program->initial_values, false, constant_bytes);
  plan->state_bytes = lay_in_order(planner, program->states, false, 0);
  plan->offloaded_state_bytes =
      lay_in_order(planner, program->states, true, plan->state_bytes) - plan->state_bytes;
  plan->offloaded_bytes = size_add(
      plan->offloaded_bytes, size_add(plan->offloaded_weight_bytes, plan->offloaded_state_bytes));
}

static void count_launch(void *data, Step *step) {
  *(int *)data += step_launches(step);
}

static void plan_routine(Planner *planner, const Routine *routine, MemoryPlan *plan) {
  planner->clock = 0;
  find_live_ranges(planner, routine->steps, NULL, NULL);
  Packing arena = pack_space(planner, routine, SPACE_ARENA, NULL);
  plan->arena_bytes = size_max(plan->arena_bytes, arena.bytes);
  plan->crowding_bytes = fmax(plan->crowding_bytes, arena.rms_bytes);
  plan->lower_bound_bytes = size_max(plan->lower_bound_bytes, arena.lower_bound);
  plan->thread_bytes =
      size_max(plan->thread_bytes, pack_space(planner, routine, SPACE_THREAD, NULL).bytes);
  plan->offloaded_bytes =
      size_max(plan->offloaded_bytes, pack_space(planner, routine, SPACE_SPILL, NULL).bytes);
  int64_t ports = 0;
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == SPACE_INPUT || buffer->space == SPACE_OUTPUT) {
      ports = size_add(ports, aligned_bytes(planner, buffer));
    }
  }
  plan->port_bytes = size_max(plan->port_bytes, ports);
  if (routine->function->kind == FUNCTION_ENTRY) {
    steps_walk(routine->steps, count_launch, &plan->kernel_count);
  }
}

void pass_plan(Compilation *compilation) {
  Program *program = compilation->program;
  MemoryPlan *plan = &program->plan;
  Planner planner = planner_new(program);
  FOR_EACH (routine, program->routines) {
    plan_routine(&planner, routine, plan);
  }
  plan_persistent(&planner, program, plan);
  int64_t parts[] = {plan->weight_bytes, plan->state_bytes, plan->arena_bytes, plan->port_bytes,
                     size_multiply(plan->thread_bytes, program->target.max_threads)};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    plan->total_bytes = size_add(plan->total_bytes, parts[i]);
  }
  if (plan->total_bytes == INT64_MAX || plan->linked_bytes == INT64_MAX ||
      size_add(plan->state_bytes, plan->offloaded_bytes) == INT64_MAX) {
    fail_with(planner.context, STATUS_BAD_INPUT,
              "the size of the program's memory overflows 64 bits");
  }
  plan->seconds = program_seconds(program);
  program->is_planned = true;
}

static int largest_first(const void *first, const void *second) {
  const Buffer *a = *(Buffer *const *)first;
  const Buffer *b = *(Buffer *const *)second;
  return a->bytes != b->bytes ? size_compare(b->bytes, a->bytes) : a->id - b->id;
}

Buffers plan_peak_buffers(const Program *program) {
  Planner planner = planner_new(program);
  Buffers peak = {0};
  for (Space space = SPACE_ARENA; space <= SPACE_THREAD; space++) {
    int64_t wanted = space == SPACE_ARENA ? program->plan.arena_bytes : program->plan.thread_bytes;
    FOR_EACH (routine, program->routines) {
      int count = peak.count;
      planner.clock = 0;
      find_live_ranges(&planner, routine->steps, NULL, NULL);
      if (pack_space(&planner, routine, space, &peak).bytes == wanted) {
        break;
      }
      peak.count = count;
    }
  }
  SORT(peak, largest_first);
  return peak;
}

const Life *plan_lives(const Program *program) {
  Planner planner = planner_new(program);
  Life *ranges = NEW_ARRAY(planner.context, Life, program->buffer_count);
  FOR_EACH (routine, program->routines) {
    planner.clock = 0;
    find_live_ranges(&planner, routine->steps, NULL, NULL);
    FOR_EACH (buffer, routine->buffers) {
      ranges[buffer->id] =
          (Life){planner.ranges[buffer->id].first, planner.ranges[buffer->id].last};
    }
  }
  return ranges;
}
