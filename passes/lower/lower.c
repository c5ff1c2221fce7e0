// Lower: turns the fused, scheduled graph into a program.
//
// For each block, places.c first says where every stored value lies. Then each group becomes steps:
// body.c builds a kernel's instructions and loops.c its loops, which short_axes.c, lanes.c and
// registers.c arrange for a CPU and teams.c for a GPU. The kinds of step are in kernels.c,
// running.c, assembly.c, products.c with blocks.c, mix.c, top_k.c with sorts.c, and attention.c.
// This file has the blocks themselves: functions, loops and branches.
#include "passes/lower/lower.h"

#include "passes/analysis/inspect.h"
#include "passes/analysis/windows.h"
#include "passes/passes.h"
#include "runtime/cuda/limits.h"
#include "support/sizes.h"

enum { FEWEST_ROUNDS_EACH = 4 }; // With fewer, some threads would idle for long.

Step *lower_step(Lowerer *lowerer, StepKind kind, const Node *node) {
  Step *step = NEW(lowerer->context, Step);
  *step = (Step){.kind = kind, .node = node, .location = node->location};
  PUSH(lowerer->context, *lowerer->steps, step);
  return step;
}

void lower_operand(Lowerer *lowerer, Step *step, Place place, Element element, bool is_written) {
  PUSH(lowerer->context, step->operands,
       (Operand){.buffer = place.buffer,
                 .element = element,
                 .offset = place.offset,
                 .is_written = is_written});
}

void lower_workspace(Lowerer *lowerer, Step *step, Space space, int64_t bytes) {
  if (bytes == 0) {
    return;
  }
  const Dim *count = dim_constant(lowerer->module->dims, bytes);
  Type type = {SNUG_U8, shape_new(lowerer->module->dims, &count, 1)};
  Buffer *buffer = lower_buffer(lowerer, space, "workspace", type, bytes, step->location);
  lower_operand(lowerer, step, place_of_buffer(lowerer, buffer), SNUG_U8, true);
  LAST(step->operands).is_scratch = true;
}

static void lower_block(Lowerer *lowerer, const Block *block, const Offer *results);

static void lower_body(Lowerer *lowerer, Step *step, int which, const Offer *results) {
  Steps *steps = lowerer->steps;
  const Step *owner = lowerer->owner;
  lowerer->steps = &step->bodies[which];
  lowerer->owner = step;
  lowerer->sharing += step->is_parallel;
  lower_block(lowerer, step->node->blocks[which], results);
  lowerer->sharing -= step->is_parallel;
  lowerer->owner = owner;
  lowerer->steps = steps;
}

static int64_t largest_stored(const Block *block) {
  int64_t bytes = 0;
  FOR_EACH (group, block->groups) {
    const Node *node = LAST(group->nodes);
    FOR_EACH (result, group->results) {
      bytes = size_max(bytes, value_bytes(result));
    }
    for (int i = 0; i < node->block_count; i++) {
      bytes = size_max(bytes, largest_stored(node->blocks[i]));
    }
  }
  return bytes;
}

// Whether the loop's iterations run in parallel. Otherwise they run in order, the threads share
// each kernel of the body, and one set of buffers is enough.
static bool threads_take_rounds(const Lowerer *lowerer, const Node *node) {
  int threads = lowerer->target->max_threads;
  const Dim *count = node->attributes->dim;
  // The threads share the kernels of rounds that are left over, unless memory comes first.
  bool is_even =
      count->high >=
          (int64_t)(lowerer->limits->prefers_memory ? FEWEST_ROUNDS_EACH : 1) * threads ||
      (dim_is_constant(count) && count->constant % threads == 0);
  return node->operand_count == 0 && threads > 1 && is_even && !node_can_fail(node) &&
         !node_exchanges(node) && largest_stored(node->blocks[0]) <= lowerer->limits->private_bytes;
}

static void lower_loop(Lowerer *lowerer, const Node *node) {
  const Attributes *with = node->attributes;
  const Block *body = node->blocks[0];
  Offer *results = NEW_ARRAY(lowerer->context, Offer, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    if (i >= node->operand_count) {
      results[i] = stripe_offer(lowerer, lowerer->offers[node->results[i]->id], node->results[i]);
      continue;
    }
    Place place = place_of(lowerer, node->results[i]);
    lower_copy(lowerer, node->inputs[i], place);
    results[i] =
        (Offer){place, body->results.items[i]->type.shape, .old = body->parameters.items[i]};
    lowerer->offers[results[i].old->id].place = place;
  }
  Step *step = lower_step(lowerer, STEP_LOOP, node);
  step->is_parallel = threads_take_rounds(lowerer, node);
  if (with->has_condition) {
    lower_operand(lowerer, step, results[0].place, SNUG_BOOL, false);
  }
  lower_body(lowerer, step, 0, results);
}

static void lower_branch(Lowerer *lowerer, const Node *node) {
  Offer *results = NEW_ARRAY(lowerer->context, Offer, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    results[i] = lowerer->offers[node->results[i]->id];
    results[i].earliest = 0;
  }
  Step *step = lower_step(lowerer, STEP_BRANCH, node);
  lower_operand(lowerer, step, place_of(lowerer, node->inputs[0]), SNUG_BOOL, false);
  lower_body(lowerer, step, 0, results);
  lower_body(lowerer, step, 1, results);
}

// An all-reduce works in place. The pass `overlap` adds the wait.
static void lower_collective(Lowerer *lowerer, const Node *node) {
  const Value *result = node->results[0];
  Element element = result->type.element;
  bool is_in_place = node->op->base_count > 0;
  if (is_in_place) {
    lower_copy(lowerer, node->inputs[0], place_of(lowerer, result));
  }
  Step *step = lower_step(lowerer, STEP_EXCHANGE, node);
  step->site = lowerer->program->site_count++;
  step->value = result;
  if (!is_in_place) {
    lower_operand(lowerer, step, place_of(lowerer, node->inputs[0]), element, false);
  }
  lower_operand(lowerer, step, place_of(lowerer, result), element, true);
}

static void lower_group(Lowerer *lowerer, const Group *group) {
  const Node *node = group->nodes.items[0];
  lowerer->context->location = node->location;
  lowerer->limits = limits_for(lowerer->limits, node);
  FOR_EACH (other, group->nodes) {
    lowerer->limits = limits_stricter(lowerer->limits, limits_for(lowerer->limits, other));
  }
  switch (group->kind <= GROUP_ROW ? CLASS_ELEMENTWISE : node->op->class) {
  case CLASS_SOURCE:
  case CLASS_VIEW:
    fail_internal(lowerer->context, "a %s has a kernel", node->op->name);
  case CLASS_IOTA:
  case CLASS_ELEMENTWISE:
  case CLASS_GATHER:
  case CLASS_DECODE:
    lower_stages(lowerer, group);
    break;
  case CLASS_CHECK_INDEX:
    lower_check_index(lowerer, node);
    break;
  case CLASS_PACK:
    lower_pack(lowerer, node);
    break;
  case CLASS_CONCAT:
    lower_concat(lowerer, node);
    break;
  case CLASS_UPDATE:
    lower_update(lowerer, node);
    break;
  case CLASS_SCATTER:
    lower_scatter(lowerer, node);
    break;
  case CLASS_REDUCE:
  case CLASS_CUMULATIVE:
    lower_reduction(lowerer, node);
    break;
  case CLASS_CONTRACT:
    if (node_is_implicit_product(node)) {
      lower_implicit_product(lowerer, group);
    } else {
      (node_is_product(node) ? lower_product : lower_contract_or_mix)(lowerer, group);
    }
    break;
  case CLASS_MIX:
    lower_mix(lowerer, group);
    break;
  case CLASS_TOP_K:
    lower_top_k(lowerer, node);
    break;
  case CLASS_ATTENTION:
    lower_attention(lowerer, node);
    break;
  case CLASS_COLLECTIVE:
    lower_collective(lowerer, node);
    break;
  case CLASS_BIND:
    lower_operand(lowerer, lower_step(lowerer, STEP_BIND, node), place_of(lowerer, node->inputs[0]),
                  SNUG_I64, false);
    break;
  case CLASS_REQUIRE:
    lower_step(lowerer, STEP_REQUIRE, node);
    break;
  case CLASS_LOOP:
    lower_loop(lowerer, node);
    break;
  case CLASS_BRANCH:
    lower_branch(lowerer, node);
    break;
  }
}

// Results that were not computed in their places are copied there at the end. Each has a buffer of
// its own, so these copies cannot overwrite each other's sources.
static void lower_block(Lowerer *lowerer, const Block *block, const Offer *results) {
  place_block(lowerer, block, results);
  FOR_EACH (group, block->groups) {
    lower_group(lowerer, group);
  }
  FOR_EACH (result, block->results) {
    lower_copy(lowerer, result, results[result_at].place);
  }
}

// The position after the last check that runs before any new state is computed.
static int after_early_checks(const Function *function, const bool *is_write) {
  int position = 0;
  FOR_EACH (group, function->body->groups) {
    FOR_EACH (result, group->results) {
      if (is_write[result->id]) {
        return position;
      }
    }
    position = node_checks(LAST(group->nodes)) ? group_at + 1 : position;
  }
  return position;
}

static Place place_of_port(Lowerer *lowerer, Space space, int number, const char *name,
                           const Value *value) {
  Buffer *buffer =
      lower_buffer(lowerer, space, name, value->type, value_bytes(value), value_location(value));
  buffer->offset = number;
  return place_of_buffer(lowerer, buffer);
}

static Offer *function_offers(Lowerer *lowerer, const Function *function) {
  Values values = function->body->results;
  int output_count = values.count - function->writes.count;
  bool *is_write = NEW_ARRAY(lowerer->context, bool, function->value_count);
  for (int i = output_count; i < values.count; i++) {
    is_write[value_under_views(values.items[i])->id] |= write_may_precede_checks(values.items[i]);
  }
  int earliest = after_early_checks(function, is_write);
  Value **olds = block_old_values(lowerer->context, function->body);
  Offer *offers = NEW_ARRAY(lowerer->context, Offer, values.count);
  FOR_EACH (value, values) {
    offers[value_at] = (Offer){.shape = value->type.shape, .old = olds[value_at]};
    if (value_at < output_count) {
      offers[value_at].place = place_of_port(lowerer, SPACE_OUTPUT, value_at,
                                             function->output_names.items[value_at], value);
    } else {
      offers[value_at].place =
          place_of_global(lowerer, function->writes.items[value_at - output_count]);
      offers[value_at].earliest = earliest;
    }
  }
  return offers;
}

static void note_state_write(void *data, Step *step) {
  FOR_EACH (operand, step->operands) {
    *(bool *)data |= operand.is_written && operand.buffer->space == SPACE_STATE;
  }
}

static Steps with_writes_announced(Context *context, Steps steps) {
  Steps marked = {0};
  bool has_begun = false;
  FOR_EACH (step, steps) {
    if (!has_begun) {
      steps_walk((Steps){&step, 1, 1}, note_state_write, &has_begun);
      if (has_begun) {
        Step begin = {.kind = STEP_BEGIN_WRITES, .location = step->location};
        PUSH(context, marked, COPY_ARRAY(context, Step, &begin, 1));
      }
    }
    PUSH(context, marked, step);
  }
  return marked;
}

static void count_bind(void *data, Step *step) {
  *(int *)data += step->kind == STEP_BIND;
}

// A GPU may hold each of a routine's sizes behind its control block.
static void reserve_size_slots(Target *target, const Routine *routine) {
  int count = routine->function->sizes.count;
  steps_walk(routine->steps, count_bind, &count);
  int64_t bytes = size_round_up(snug_cuda_slot_offset(count), target->alignment);
  target->control_bytes = (int)size_max(target->control_bytes, bytes);
}

static void lower_function(Lowerer *lowerer, const Function *function) {
  Routine *routine = NEW(lowerer->context, Routine);
  routine->function = function;
  PUSH(lowerer->context, lowerer->program->routines, routine);
  lowerer->routine = routine;
  lowerer->is_stored = function->fusion->is_stored;
  lowerer->offers = NEW_ARRAY(lowerer->context, Offer, function->value_count);
  lowerer->ranges = NULL;
  lowerer->steps = &routine->steps;
  FOR_EACH (input, function->body->parameters) {
    lowerer->offers[input->id].place =
        place_of_port(lowerer, SPACE_INPUT, input_at, input->name, input);
  }
  lower_block(lowerer, function->body, function_offers(lowerer, function));
  if (function->kind == FUNCTION_ENTRY) {
    routine->steps = with_writes_announced(lowerer->context, routine->steps);
  }
  if (lowerer->target->kind == TARGET_CUDA) {
    reserve_size_slots(&lowerer->program->target, routine);
  }
}

// A state that a file supplies is linked too, and whole, to be copied when a context is made.
static void add_state(Lowerer *lowerer, const Global *global) {
  const Buffer *state = place_of_global(lowerer, global).buffer;
  if (global_is_linked(global)) {
    Buffer *initial = COPY_ARRAY(lowerer->context, Buffer, state, 1);
    initial->id = lowerer->program->buffer_count++;
    initial->space = SPACE_CONSTANT;
    initial->type = global->type;
    initial->bytes = layout_bytes(lowerer->module->dims, global->layout, global->type);
    PUSH(lowerer->context, lowerer->program->initial_values, initial);
  }
}

void pass_lower(Compilation *compilation) {
  Module *module = compilation->module;
  Program *program = NEW(module->context, Program);
  *program = (Program){.module = module, .target = compilation->options->target};
  Lowerer lowerer = {.program = program,
                     .module = module,
                     .context = module->context,
                     .target = &program->target,
                     .limits = &compilation->limits};
  FOR_EACH (global, module->globals) {
    if (global->is_mutable) {
      add_state(&lowerer, global);
    }
  }
  FOR_EACH (function, module->functions) {
    lower_function(&lowerer, function);
  }
  compilation->program = program;
}
