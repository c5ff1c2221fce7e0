// Plan: gives every buffer a fixed offset, and adds up the memory.
//
// A buffer lives from the first step that uses it to the last, and through the whole of any loop
// that uses it but does not own it, or any launch that it is used in. All entries share one arena,
// and all threads have one layout.
#include <math.h>

#include "passes/analysis/cost.h"
#include "passes/passes.h"
#include "passes/plan/packer.h"
#include "support/sizes.h"

typedef struct Planner {
  Context *context;
  const Target *target;
  int clock;
} Planner;

// `outer` gets the buffers that the steps use but `owner` does not own.
static void find_live_ranges(Planner *planner, Steps steps, const Step *owner, Buffers *outer) {
  FOR_EACH (step, steps) {
    int first = ++planner->clock;
    Buffers used = {0};
    Steps at_once = steps_at_once(&step);
    FOR_EACH (user, at_once) {
      FOR_EACH (operand, user->operands) {
        if (operand.buffer->space > SPACE_STATE) {
          PUSH(planner->context, used, operand.buffer);
        }
      }
    }
    find_live_ranges(planner, step->bodies[0], step, &used);
    find_live_ranges(planner, step->bodies[1], step, &used);
    FOR_EACH (buffer, used) {
      buffer->first_step = buffer->first_step ? (int)size_min(buffer->first_step, first) : first;
      buffer->last_step = planner->clock;
      if (owner && buffer->owner != owner) {
        PUSH(planner->context, *outer, buffer);
      }
    }
  }
}

static int64_t aligned_bytes(const Planner *planner, const Buffer *buffer) {
  return size_round_up(buffer->bytes, planner->target->alignment);
}

// Packs one space of a routine. If that is the fullest so far, it sets `most_bytes` and the buffers
// that are live at the `peak`.
static Packing pack_space(const Planner *planner, const Routine *routine, Space space,
                          int64_t *most_bytes, Buffers *peak) {
  Buffers buffers = {0};
  PackItem *items = NEW_ARRAY(planner->context, PackItem, routine->buffers.count);
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == space && buffer->first_step > 0 && buffer->bytes > 0) {
      items[buffers.count] =
          (PackItem){buffer->first_step, buffer->last_step, aligned_bytes(planner, buffer), 0};
      PUSH(planner->context, buffers, buffer);
    }
  }
  Packing packing = pack_items(planner->context, items, buffers.count, planner->clock + 1);
  int64_t start = space == SPACE_ARENA ? planner->target->control_bytes : 0;
  packing.bytes = size_add(packing.bytes, start);
  packing.lower_bound = size_add(packing.lower_bound, start);
  Buffers live = {0};
  FOR_EACH (buffer, buffers) {
    buffer->offset = size_add(start, items[buffer_at].offset);
    if (buffer->first_step <= packing.peak && packing.peak <= buffer->last_step) {
      PUSH(planner->context, live, buffer);
    }
  }
  *peak = packing.bytes > *most_bytes ? live : *peak;
  *most_bytes = size_max(*most_bytes, packing.bytes);
  return packing;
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
  *(int *)data += step_launches(step) && !step_follows_in_launch(step);
}

static void plan_routine(Planner *planner, const Routine *routine, Program *program) {
  MemoryPlan *plan = &program->plan;
  planner->clock = 0;
  find_live_ranges(planner, routine->steps, NULL, NULL);
  Packing arena =
      pack_space(planner, routine, SPACE_ARENA, &plan->arena_bytes, &program->arena_peak);
  plan->rms_arena_bytes = fmax(plan->rms_arena_bytes, arena.rms_bytes);
  plan->lower_bound_bytes = size_max(plan->lower_bound_bytes, arena.lower_bound);
  pack_space(planner, routine, SPACE_THREAD, &plan->thread_bytes, &program->thread_peak);
  pack_space(planner, routine, SPACE_SPILL, &plan->offloaded_bytes, &(Buffers){0});
  Buffers ports = {0};
  int64_t bytes = 0;
  FOR_EACH (buffer, routine->buffers) {
    if (buffer->space == SPACE_INPUT || buffer->space == SPACE_OUTPUT) {
      PUSH(planner->context, ports, buffer);
      bytes = size_add(bytes, aligned_bytes(planner, buffer));
    }
  }
  program->largest_ports = bytes > plan->port_bytes ? ports : program->largest_ports;
  plan->port_bytes = size_max(plan->port_bytes, bytes);
  if (routine->function->kind == FUNCTION_ENTRY) {
    steps_walk(routine->steps, count_launch, &plan->kernel_count);
  }
}

void pass_plan(Compilation *compilation) {
  Program *program = compilation->program;
  MemoryPlan *plan = &program->plan;
  Planner planner = {program->module->context, &program->target, 0};
  FOR_EACH (routine, program->routines) {
    plan_routine(&planner, routine, program);
  }
  plan_persistent(&planner, program, plan);
  program->takes_text = compilation->options->text_bytes > 0;
  plan->text_bytes = program->target.kind == TARGET_CPU ? compilation->options->text_bytes : 0;
  int64_t parts[] = {
      plan->weight_bytes, plan->state_bytes,
      plan->arena_bytes,  plan->port_bytes,
      plan->text_bytes,   size_multiply(plan->thread_bytes, program->target.max_threads)};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    plan->total_bytes = size_add(plan->total_bytes, parts[i]);
  }
  if (plan->total_bytes == INT64_MAX || plan->linked_bytes == INT64_MAX ||
      size_add(plan->state_bytes, plan->offloaded_bytes) == INT64_MAX) {
    fail_with(planner.context, STATUS_BAD_INPUT,
              "the size of the program's memory overflows 64 bits");
  }
  plan->seconds = program_seconds(program);
  FOR_EACH (routine, program->routines) {
    routine->is_brief = routine_is_brief(program, routine);
  }
  program->is_planned = true;
}
