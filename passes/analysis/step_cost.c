// The cost model for a lowered program. It has to tell a plan that is twice as slow as another, so
// it counts what small tiles cost: vectors that are not full, short sums, loads across rows, calls
// of the GEMM, operands that are read again, and threads without a task.
#include <math.h>

#include "ir/attention_call.h"
#include "ir/records.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "support/sizes.h"

// What things take a CPU, in multiply-adds of whole vectors. They were fitted to the times of ten
// programs at several levels of the dials; `python3 -m bench.fitting estimates` checks them.
enum {
  SCALAR_SLOTS = 3,    // An operation outside a vector loop. One inside takes 1.
  STRIDED_SLOTS = 6,   // Loading one lane by itself.
  SHUFFLE_SHARE = 12,  // That is so many times quicker where whole vectors are loaded and shuffled.
  LANE_SUM_SLOTS = 32, // Combining the lanes of a vector.
  RESULT_SLOTS = 6,    // Starting and storing one vector of a product's result.
  MICROKERNEL_SLOTS = 8,
  GEMM_CALL_SLOTS = 64,
};

enum {
  TOP_K_COST = 4,         // Operations for each element.
  LAST_CACHE_SPEEDUP = 4, // Over main memory.
  NEAR_ELEMENTS = 16,     // In one line of the cache.
  LONE_ELEMENTS = 64,     // A load that uses one element of a line takes as long as so many.
  CALL_SPEEDUP = 8,       // Of a kernel that wakes no other thread, over a launch.
};

// Sizes

// A length that changes from round to round or from task to task, as where a mask empties tiles,
// counts as its typical one. One that depends on the data counts as its bound.
static bool is_foreseeable(const Dim *dim) {
  return !dim_mentions_kind(dim, SYMBOL_DERIVED) && !dim_mentions_kind(dim, SYMBOL_INDIRECT);
}

static double usual_length(const Dim *dim) {
  return fmax(is_foreseeable(dim) ? dim_typical(dim) : (double)within_joint_bounds(dim)->high, 0);
}

static double axis_length(Axis axis) {
  return is_foreseeable(axis.start) && is_foreseeable(axis.end)
             ? fmax(dim_typical(axis.end) - dim_typical(axis.start), 0)
             : (double)axis_bound((Axis){axis.symbol, within_joint_bounds(axis.start),
                                         within_joint_bounds(axis.end)});
}

static double points_of(Axes axes) {
  double points = 1;
  FOR_EACH (axis, axes) {
    points *= axis_length(axis);
  }
  return points;
}

// Kernels

// What a kernel does, in all of its tasks.
typedef struct KernelWork {
  Context *context;
  const Target *target;
  double rounds;   // Of its product and stages.
  double slots;    // The time of one thread, in multiply-adds of whole vectors.
  double *touched; // The elements of each operand that it walks, counting repeats.
} KernelWork;

// Whether the position moves by more than one element from lane to lane.
static bool is_strided(const Dim *position, const Symbol *lane) {
  for (const Term *term = position->terms; term < position->terms + position->term_count; term++) {
    for (int i = 0; i < term->atom_count; i++) {
      if (term->atoms[i]->symbol == lane && (term->atom_count > 1 || term->coefficient > 1)) {
        return true;
      }
    }
  }
  return false;
}

// Whether some axis of the kernel walks along the lines of the cache.
static bool walks_lines(const Dim *position) {
  for (const Term *term = position->terms; term < position->terms + position->term_count; term++) {
    if (term->atom_count == 1 && size_abs(term->coefficient) < NEAR_ELEMENTS &&
        dim_is_in_kernel(term->atoms[0]->dim)) {
      return true;
    }
  }
  return false;
}

static void add_load(KernelWork *work, const Axis *vector, Address address, bool is_shuffled,
                     double points) {
  bool is_apart = vector && is_strided(address.position, vector->symbol);
  if (is_apart) {
    work->slots += STRIDED_SLOTS * points / (is_shuffled ? SHUFFLE_SHARE : 1);
  }
  work->touched[address.operand] +=
      points * (is_apart && !walks_lines(address.position) ? LONE_ELEMENTS : 1);
}

// A GPU fills its warps with any points, and pays for a stride in traffic alone.
static void add_stage(KernelWork *work, const Stage *stage) {
  bool is_cpu = work->target->kind == TARGET_CPU;
  double lanes = work->target->lanes;
  double points = work->rounds * points_of(stage->axes);
  const Axis *vector =
      is_cpu && stage->vector_axis != NO_VECTOR ? &stage->axes.items[stage->vector_axis] : NULL;
  double length = vector ? fmax(axis_length(*vector), 1) : 1;
  double vectors = is_cpu ? points / length * ceil(length / lanes) : points / lanes;
  const Field *fields =
      vector ? stage_loaded_fields(work->context, stage, vector->symbol, work->target->lanes)
             : NULL;
  double operations = 1;
  FOR_EACH (instruction, stage->instructions) {
    operations += instruction.op ? instruction.op->cost * element_slowdown(instruction.element) : 0;
    if (instruction.kind == INSTRUCTION_LOAD) {
      operations++;
      bool is_shuffled = stage->has_squares || (fields && fields[instruction_at].count > 0);
      add_load(work, vector, instruction.address, is_shuffled, points);
    }
  }
  FOR_EACH (store, stage->stores) {
    work->touched[store.destination.operand] += points;
  }
  work->slots += (is_cpu && !vector ? SCALAR_SLOTS : 1) * vectors * operations;
  if (vector && stage->combiner != COMBINE_NONE && stage->vector_axis >= stage->kept) {
    work->slots += LANE_SUM_SLOTS * points / length;
  }
}

// A GPU takes as long for a product that is lower than its tile as if it were not.
static void add_product(KernelWork *work, const Product *product) {
  const ProductKernel *kernel = product->kernel;
  double rows = usual_length(product->rows);
  double columns = usual_length(product->columns);
  double depth = usual_length(product->depth);
  work->touched[product->a.operand] += work->rounds * rows * depth;
  work->touched[product->b.operand] +=
      work->rounds * (double)product_stored_length(product, (int64_t)depth) * columns;
  work->touched[product->c.operand] += work->rounds * rows * columns;
  if (product->addend.position) {
    work->touched[product->addend.operand] += work->rounds * rows * columns;
  }
  double vectors = ceil(columns / work->target->lanes);
  if (work->target->kind != TARGET_CPU) {
    work->slots += work->rounds * fmax(rows, kernel->tile_rows) * vectors * depth / kernel->speed;
    return;
  }
  double microkernels = ceil(rows / kernel->tile_rows) * ceil(columns / kernel->tile_columns);
  work->slots += work->rounds * (rows * vectors * (depth / kernel->speed + RESULT_SLOTS) +
                                 MICROKERNEL_SLOTS * microkernels + GEMM_CALL_SLOTS);
}

// Its loads and its epilogue are stages. A tile takes as long whether or not it is full.
static void add_implicit_product(KernelWork *work, const ImplicitProduct *product) {
  double depth = axis_length((Axis){NULL, product->depth.start, product->depth.end});
  work->slots += work->rounds * product->tile_rows * product->tile_columns * depth /
                 work->target->lanes / product->kernel->speed;
}

// Up to `threads` share the tasks. Each has its own way to the caches. Main memory is one for all,
// and is read while they compute.
static double kernel_seconds(const Program *program, const Step *step, int threads) {
  const Target *target = &program->target;
  Kernel kernel = kernel_fast_path(step->kernel);
  double tasks = points_of(kernel.tasks);
  Context *context = program->module->context;
  KernelWork work = {context, target, tasks * points_of(kernel.rows),
                     .touched = NEW_ARRAY(context, double, step->operands.count)};
  if (kernel.product) {
    add_product(&work, kernel.product);
  }
  if (kernel.implicit) {
    add_implicit_product(&work, kernel.implicit);
  }
  FOR_EACH (stage, kernel.stages) {
    add_stage(&work, stage);
  }
  double own = work.slots * target->lanes / target->rates.multiply_adds;
  double far = 0;
  FOR_EACH (operand, step->operands) {
    int64_t size = operand.buffer->bytes;
    double bytes = work.touched[operand_at] * (double)snug_element_bytes(operand.element);
    double seconds = seconds_to_move(target, fmin(bytes, (double)size), size);
    if (size > target->last_cache_bytes) {
      far += seconds * target->max_threads / threads;
    } else {
      own += seconds / (size > target->cache_bytes ? LAST_CACHE_SPEEDUP : 1);
    }
  }
  double sharers = fmax(fmin(tasks, threads), 1);
  bool is_call = target->kind == TARGET_CPU && sharers == 1;
  double launch = step_follows_in_launch(step) ? 0 : target->rates.launch_seconds;
  return fmax(own / sharers, far) + launch / (is_call ? CALL_SPEEDUP : 1);
}

// Steps

static double seconds_on(const Program *program, const Step *step, int threads);

static double copy_seconds(const Program *program, const Step *step) {
  return seconds_to_offload(&program->target, usual_length(step->copy_bytes));
}

int64_t exchange_bytes(const Step *step) {
  Type type = exchange_type(step);
  return size_multiply(shape_bound(type.shape), snug_element_bytes(type.element));
}

// The link between ranks is taken to be like that to a file or to the host. A reduce-scatter and an
// all-gather are each half of an all-reduce.
double exchange_seconds(const Program *program, const Step *step) {
  double bytes = (double)exchange_bytes(step) / (step->node->op == &op_all_reduce ? 1 : 2);
  return program->target.rates.launch_seconds + seconds_to_offload(&program->target, bytes);
}

// Copies queue up beside the steps, and so do exchanges. A wait stalls until its own has ended.
static double steps_seconds(const Program *program, Steps steps, int threads) {
  double seconds = 0;
  double last_end = 0;
  double *ends = NULL; // By ticket.
  Vector(double) exchange_ends = {0};
  int awaited = 0;
  FOR_EACH (step, steps) {
    if (step->kind == STEP_COPY) {
      ends = ends ? ends : NEW_ARRAY(program->module->context, double, program->ticket_count);
      last_end = ends[step->ticket] = fmax(last_end, seconds) + copy_seconds(program, step);
    } else if (step->kind == STEP_WAIT && ends) {
      seconds = fmax(seconds, ends[step->ticket]);
    } else if (step->kind == STEP_EXCHANGE) {
      double start = fmax(seconds, exchange_ends.count > 0 ? LAST(exchange_ends) : 0);
      PUSH(program->module->context, exchange_ends, start + exchange_seconds(program, step));
    } else if (step->kind == STEP_AWAIT_EXCHANGE && awaited < exchange_ends.count) {
      seconds = fmax(seconds, exchange_ends.items[awaited++]);
    }
    seconds += seconds_on(program, step, threads);
  }
  return seconds;
}

// Threads take whole rounds of a parallel loop, and share the kernels of those that are left over.
static double loop_seconds(const Program *program, const Step *loop, int threads) {
  double rounds = usual_length(loop->node->attributes->dim);
  return loop->is_parallel ? rounds * steps_seconds(program, loop->bodies[0], 1) / threads
                           : rounds * steps_seconds(program, loop->bodies[0], threads);
}

static double seconds_on(const Program *program, const Step *step, int threads) {
  const Target *target = &program->target;
  switch (step->kind) {
  case STEP_KERNEL:
    return kernel_seconds(program, step, threads);
  case STEP_ATTENTION: {
    double scores =
        step->attention->merges ? 0 : points_of((Axes){step->attention->axes, CALL_AXES, 0});
    return target->rates.launch_seconds + seconds_to_attend(target, step->node, scores);
  }
  case STEP_TOP_K:
    return target->rates.launch_seconds +
           seconds_to_compute(target, TOP_K_COST * usual_length(step->top_k.rows) *
                                          usual_length(step->top_k.length)) *
               target->max_threads / threads;
  case STEP_EXCHANGE:
    return target->rates.launch_seconds;
  case STEP_LOOP:
    return loop_seconds(program, step, threads);
  case STEP_BRANCH:
    return fmax(steps_seconds(program, step->bodies[0], threads),
                steps_seconds(program, step->bodies[1], threads));
  case STEP_COPY: // A CPU copies with one of the cores that compute.
    return target->rates.launch_seconds +
           (target->kind == TARGET_CPU ? copy_seconds(program, step) / target->max_threads : 0);
  case STEP_WAIT:
  case STEP_AWAIT_EXCHANGE:
  case STEP_BIND:
  case STEP_REQUIRE:
  case STEP_BEGIN_WRITES:
    break;
  }
  return 0;
}

double step_seconds(const Program *program, const Step *step) {
  return seconds_on(program, step, program->target.max_threads);
}

bool routine_is_brief(const Program *program, const Routine *routine) {
  const double brief_seconds = 10e-6;
  return steps_seconds(program, routine->steps, 1) <= brief_seconds;
}

double program_seconds(const Program *program) {
  double seconds = 0;
  FOR_EACH (routine, program->routines) {
    if (routine->function->kind == FUNCTION_ENTRY) {
      seconds = fmax(seconds, steps_seconds(program, routine->steps, program->target.max_threads));
    }
  }
  return seconds;
}
