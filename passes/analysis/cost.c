// The cost model: estimates the time of a node of the graph, and of a step of the program.
//
// Both use the same rates and sizes. A node has only its arithmetic, since what it moves depends on
// fusion. A step has its memory traffic and its launch too.
#include "passes/analysis/cost.h"

#include <math.h>

#include "ir/kernel.h"
#include "passes/analysis/inspect.h"

enum {
  CACHE_SPEEDUP = 8, // Over main memory.
  COMPUTE_SHARE = 2, // Other vector instructions run at about half the rate of multiply-adds.
  TOP_K_COST = 4,    // Operations for each element.
};

// Rates

double seconds_to_move(const Target *target, double bytes, int64_t tensor_bytes) {
  return bytes / target->rates.memory_bytes /
         (tensor_bytes > target->cache_bytes ? 1 : CACHE_SPEEDUP);
}

double seconds_to_offload(const Target *target, double bytes) {
  return bytes / target->rates.offload_bytes;
}

static double seconds_to_compute(const Target *target, double operations) {
  return COMPUTE_SHARE * operations / (target->rates.multiply_adds * target->max_threads);
}

// The rates are for f32. A vector holds half as many 64-bit elements, and narrow ones are widened.
static double slowdown(Element element) {
  return snug_element_bytes(element) > 4 ? 2 : 1;
}

// One matrix product. If it is lower than the microkernel or narrower than a vector, it takes as
// long as if it were not.
static double product_seconds(const Target *target, const ProductKernel *kernel, double rows,
                              double columns, double depth) {
  double multiply_adds = fmax(rows, kernel->tile_rows) * fmax(columns, target->lanes) * depth;
  return multiply_adds / (kernel->speed * target->rates.multiply_adds * target->max_threads);
}

// Sizes

// Under `B * T <= N` no call has both at their bounds. Time is estimated for one that can happen:
// T is at its bound, and B is as large as that allows.
static const Dim *within_joint_bounds(const Dim *dim) {
  FOR_EACH (joint, dim->table->joints) {
    const Symbol *first = joint.symbols.items[0];
    dim = dim_substitute(dim, first, dim_constant(dim->table, dim_joint_share(first->dim)));
  }
  return dim;
}

static double length_of(const Dim *dim) {
  return fmax((double)within_joint_bounds(dim)->high, 0);
}

static double elements_of(Shape shape) {
  double elements = 1;
  for (int i = 0; i < shape.rank; i++) {
    elements *= length_of(shape.dims[i]);
  }
  return elements;
}

static double points_of(Axes axes) {
  double points = 1;
  FOR_EACH (axis, axes) {
    points *= (double)axis_bound(
        (Axis){axis.symbol, within_joint_bounds(axis.start), within_joint_bounds(axis.end)});
  }
  return points;
}

// Nodes

double node_operations(const Node *node) {
  return node->op->cost * slowdown(node->results[0]->type.element) + !node_is_view(node);
}

double node_repeats(const Node *node) {
  return node->op == &op_loop ? length_of(node->attributes->dim) : 1;
}

double node_seconds(const Target *target, const Node *node, double fused_operations) {
  if (node->block_count > 0 || node->result_count == 0 || node->op->class == CLASS_SOURCE) {
    double seconds = 0;
    for (int i = 0; i < node->block_count; i++) {
      FOR_EACH (inner, node->blocks[i]->nodes) {
        seconds += node_seconds(target, inner, 0);
      }
    }
    return node_repeats(node) * seconds;
  }
  if (node->op == &op_contract) {
    ContractShape shape = contract_shape(node);
    return elements_of(shape.batch) *
           product_seconds(target, node->attributes->kernel, elements_of(shape.rows),
                           elements_of(shape.columns), elements_of(shape.depth));
  }
  bool walks_operand = node->op->class == CLASS_REDUCE || node->op == &op_topk;
  double points = elements_of((walks_operand ? node->inputs[0] : node->results[0])->type.shape);
  return seconds_to_compute(target, points * (node_operations(node) + fused_operations));
}

// Steps

// Adds to `touched` the elements of each operand that the stage walks, counting repeats.
static double stage_seconds(const Target *target, const Stage *stage, double rounds,
                            double *touched) {
  double points = rounds * points_of(stage->axes);
  double operations = 1;
  FOR_EACH (instruction, stage->instructions) {
    operations += instruction.op ? instruction.op->cost * slowdown(instruction.element) : 0;
    if (instruction.kind == INSTRUCTION_LOAD) {
      operations++;
      touched[instruction.address.operand] += points;
    }
  }
  FOR_EACH (store, stage->stores) {
    touched[store.destination.operand] += points;
  }
  return seconds_to_compute(target, points * operations);
}

// The same for so many blocks of the step's product.
static double blocks_seconds(const Target *target, const Step *step, double blocks,
                             double *touched) {
  const Product *product = step->kernel->product;
  double rows = length_of(product->rows);
  double columns = length_of(product->columns);
  double depth = length_of(product->depth);
  touched[product->a.operand] += blocks * rows * depth;
  touched[product->b.operand] += blocks * depth * columns;
  touched[product->c.operand] += blocks * rows * columns;
  return blocks * product_seconds(target, product->kernel, rows, columns, depth);
}

static double kernel_seconds(const Program *program, const Step *step) {
  const Target *target = &program->target;
  Kernel usual = kernel_fast_path(step->kernel);
  const Kernel *kernel = &usual;
  double *touched = NEW_ARRAY(program->module->context, double, step->operands.count);
  double rounds = points_of(kernel->tasks) * points_of(kernel->rows);
  double seconds = kernel->product ? blocks_seconds(target, step, rounds, touched) : 0;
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
    return node_repeats(step->node) * steps_seconds(program, step->bodies[0]);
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
