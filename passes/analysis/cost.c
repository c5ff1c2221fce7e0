// Adds up the arithmetic, the memory traffic and the launches of a program at its bounds.
#include "passes/analysis/cost.h"

#include <math.h>

#include "ir/kernel.h"
#include "passes/analysis/inspect.h"

enum {
  CACHE_SPEEDUP = 8,
  COMPUTE_SHARE = 2, // Other vector instructions run at about half the rate of multiply-adds.
  TOP_K_COST = 4,
};

double seconds_to_multiply(const Target *target, double multiply_adds) {
  return multiply_adds / (target->rates.multiply_adds * target->max_threads);
}

double seconds_to_compute(const Target *target, double operations) {
  return seconds_to_multiply(target, COMPUTE_SHARE * operations);
}

double seconds_to_move(const Target *target, double bytes, int64_t tensor_bytes) {
  return bytes / target->rates.memory_bytes /
         (tensor_bytes > target->cache_bytes ? 1 : CACHE_SPEEDUP);
}

double seconds_to_offload(const Target *target, double bytes) {
  return bytes / target->rates.offload_bytes;
}

static double length_of(const Dim *dim) {
  return fmax((double)dim->high, 0);
}

static double points_of(Axes axes) {
  double points = 1;
  FOR_EACH (axis, axes) {
    points *= (double)axis_bound(axis);
  }
  return points;
}

// `touched` has the elements of each operand that the kernel walks, counting repeats.
static double stage_seconds(const Target *target, const Stage *stage, double rounds,
                            double *touched) {
  double points = rounds * points_of(stage->axes);
  double operations = 1;
  FOR_EACH (instruction, stage->instructions) {
    operations += instruction.op ? instruction.op->cost : instruction.kind == INSTRUCTION_LOAD;
    if (instruction.kind == INSTRUCTION_LOAD) {
      touched[instruction.address.operand] += points;
    }
  }
  touched[stage->destination.operand] += points;
  FOR_EACH (store, stage->other_stores) {
    touched[store.destination.operand] += points;
  }
  return seconds_to_compute(target, points * operations);
}

// A block that is lower or narrower than the microkernel takes as long as a whole one.
static double product_seconds(const Target *target, const Product *product, double blocks,
                              double *touched) {
  double rows = length_of(product->rows);
  double columns = length_of(product->columns);
  double depth = length_of(product->depth);
  touched[product->a.operand] += blocks * rows * depth;
  touched[product->b.operand] += blocks * depth * columns;
  touched[product->c.operand] += blocks * rows * columns;
  return seconds_to_multiply(target, blocks * fmax(rows, target->panel_rows) *
                                         fmax(columns, target->lanes) * depth);
}

static double kernel_seconds(const Program *program, const Step *step) {
  const Target *target = &program->target;
  Kernel usual = kernel_usual_way(step->kernel);
  const Kernel *kernel = &usual;
  double *touched = NEW_ARRAY(program->module->context, double, step->operands.count);
  double rounds = points_of(kernel->tasks) * points_of(kernel->rows);
  double seconds = kernel->product ? product_seconds(target, kernel->product, rounds, touched) : 0;
  FOR_EACH (stage, kernel->stages) {
    seconds += stage_seconds(target, stage, rounds, touched);
  }
  FOR_EACH (operand, step->operands) {
    double bytes = touched[operand_at] * (double)snug_element_bytes(operand.element);
    seconds +=
        seconds_to_move(target, fmin(bytes, (double)operand.buffer->bytes), operand.buffer->bytes);
  }
  return seconds;
}

static double copy_seconds(const Program *program, const Step *step) {
  return seconds_to_offload(&program->target, length_of(step->copy_bytes));
}

// Copies queue up beside the steps, and a wait stalls until its copy ends.
static double steps_seconds(const Program *program, Steps steps) {
  double seconds = 0;
  double last_end = 0;
  double *ends = NULL; // By ticket.
  FOR_EACH (step, steps) {
    if (step->kind == STEP_COPY) {
      ends = ends ? ends : NEW_ARRAY(program->module->context, double, program->ticket_count);
      last_end = ends[step->ticket] = fmax(last_end, seconds) + copy_seconds(program, step);
    } else if (step->kind == STEP_WAIT && ends) {
      seconds = fmax(seconds, ends[step->ticket]);
    }
    seconds += step_seconds(program, step);
  }
  return seconds;
}

double step_seconds(const Program *program, const Step *step) {
  const Target *target = &program->target;
  switch (step->kind) {
  case STEP_KERNEL:
    return target->rates.launch_seconds + kernel_seconds(program, step);
  case STEP_TOP_K:
    return target->rates.launch_seconds +
           seconds_to_compute(target, TOP_K_COST * length_of(step->top_k.rows) *
                                          length_of(step->top_k.length));
  case STEP_ALL_REDUCE: // The link between ranks is taken to be like that to a file or to the host.
    return target->rates.launch_seconds +
           seconds_to_offload(target, (double)value_bytes(step->value));
  case STEP_LOOP:
    return length_of(step->node->attributes->dim) * steps_seconds(program, step->bodies[0]);
  case STEP_BRANCH:
    return fmax(steps_seconds(program, step->bodies[0]), steps_seconds(program, step->bodies[1]));
  case STEP_COPY: // A CPU copies with one of the cores that compute.
    return target->rates.launch_seconds +
           (target->kind == TARGET_CPU ? copy_seconds(program, step) / target->max_threads : 0);
  case STEP_WAIT:
  case STEP_BIND:
  case STEP_REQUIRE:
  case STEP_BEGIN_WRITES:
    break;
  }
  return 0;
}

double program_seconds(const Program *program) {
  double seconds = 0;
  FOR_EACH (routine, program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY) {
      seconds = fmax(seconds, steps_seconds(program, routine->steps));
    }
  }
  return seconds;
}
