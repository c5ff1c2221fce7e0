// Shapes the loops of a kernel whose stages are built: joins axes that memory walks as one, splits
// those that it walks as two, chooses the axis of the vectors, and divides the work into tasks.
//
// All of it follows from shapes alone. No result depends on which thread runs a task.
#include "passes/lower/lower.h"
#include "support/sizes.h"

// The work of a task, in instructions on elements: a few microseconds.
enum { TASK_WORK = 1 << 18 };

typedef struct AxisJoin {
  Axis outer;
  Axis inner;
  const Dim *joined; // The new axis, once it is known that the two can be joined.
  bool is_possible;
} AxisJoin;

static void test_join(void *data, const Dim **dim) {
  AxisJoin *join = data;
  if (!join->is_possible) {
    return;
  }
  const Dim *outer = dim_coefficient(*dim, join->outer.symbol);
  const Dim *inner = dim_coefficient(*dim, join->inner.symbol);
  join->is_possible =
      outer && inner && !dim_is_in_kernel(inner) && outer == dim_multiply(inner, join->inner.end);
}

static void apply_join(void *data, const Dim **dim) {
  const AxisJoin *join = data;
  const Dim *zero = dim_constant((*dim)->table, 0);
  *dim = dim_substitute(dim_substitute(*dim, join->outer.symbol, zero), join->inner.symbol,
                        join->joined);
}

static bool is_plain(Axis axis) {
  return dim_is(axis.start, 0) && !dim_is_in_kernel(axis.end);
}

// Joins neighbours among the axes from `begin` to before `end`. Returns how many that removes.
static int join_axes(Maker *maker, Axes *axes, int begin, int end) {
  int removed = 0;
  for (int at = end - 1; at > begin; at--) {
    AxisJoin join = {axes->items[at - 1], axes->items[at], NULL, true};
    join.is_possible = is_plain(join.outer) && is_plain(join.inner);
    kernel_walk_dims(maker->kernel, test_join, &join);
    if (!join.is_possible) {
      continue;
    }
    Axis *axis = &axes->items[at - 1];
    axis->end = dim_multiply(join.outer.end, join.inner.end);
    axis->symbol = maker_symbol(maker, SYMBOL_AXIS, axis->end);
    join.joined = axis->symbol->dim;
    for (int i = at + 1; i < axes->count; i++) {
      axes->items[i - 1] = axes->items[i];
    }
    axes->count--;
    removed++;
    kernel_walk_dims(maker->kernel, apply_join, &join);
  }
  return removed;
}

typedef struct AxisSplit {
  const Stage *stage;
  Axis axis;
  const Dim *lanes; // Null if no quotient is left to the vectors.
  const Dim *inner; // The extent of the inner of the two new axes, once one is found.
  const Dim *index; // The old axis in terms of those.
  bool may_unroll;
} AxisSplit;

// A quotient by whole vectors leaves them contiguous, and a tiny divisor would leave them empty,
// unless the short axis is then unrolled.
static bool is_worth_splitting(const AxisSplit *split, const Atom *quotient) {
  const Dim *divisor = quotient->right;
  const Dim *factor = dim_coefficient(quotient->left, split->axis.symbol);
  return factor && dim_is(factor, 1) && !dim_is_in_kernel(divisor) && divisor != split->axis.end &&
         dim_exact_divide(split->axis.end, divisor) &&
         (divisor->high > 2 || (split->may_unroll && dim_is(divisor, 2))) &&
         !(split->lanes && dim_is_constant(divisor) && dim_exact_divide(divisor, split->lanes));
}

// Whether it is the position of a load that fills whole vectors with repeats.
static bool is_repeated(const AxisSplit *split, const Dim *position) {
  FOR_EACH (load, split->stage->instructions) {
    if (split->lanes && load.address.position == position) {
      return instruction_repeat(&load, split->axis, (int)split->lanes->constant).run > 0;
    }
  }
  return false;
}

static void find_split(void *data, const Dim **dim) {
  AxisSplit *split = data;
  if (is_repeated(split, *dim)) {
    return;
  }
  for (const Term *term = (*dim)->terms; term < (*dim)->terms + (*dim)->term_count; term++) {
    for (int i = 0; !split->inner && i < term->atom_count; i++) {
      const Atom *atom = term->atoms[i];
      if (atom->kind != ATOM_FLOOR_DIVIDE || !dim_mentions(atom->left, split->axis.symbol)) {
        continue;
      }
      split->inner = is_worth_splitting(split, atom) ? atom->right : NULL;
      find_split(split, &(const Dim *){atom->left});
    }
  }
}

static void apply_split(void *data, const Dim **dim) {
  const AxisSplit *split = data;
  *dim = dim_substitute(*dim, split->axis.symbol, split->index);
}

// Where a reshape has joined axes that lie apart, an index is divided to get them back. In the
// innermost loop that is a division for each element, so there the two get a loop each.
static void split_last_axis(Maker *maker, Stage *stage, const Dim *lanes) {
  if (stage->axes.count == 0 || stage->is_running || !is_plain(LAST(stage->axes))) {
    return;
  }
  Axis axis = LAST(stage->axes);
  bool may_unroll = lanes && axis.end->high > lanes->high && maker_may_unroll(maker);
  AxisSplit split = {stage, axis, lanes, .may_unroll = may_unroll};
  kernel_walk_dims(maker->kernel, find_split, &split);
  if (!split.inner) {
    return;
  }
  stage->kept += stage->kept == stage->axes.count;
  stage->axes.count--;
  const Dim *outer = maker_axis(maker, &stage->axes, dim_exact_divide(axis.end, split.inner));
  split.index =
      dim_add(dim_multiply(outer, split.inner), maker_axis(maker, &stage->axes, split.inner));
  kernel_walk_dims(maker->kernel, apply_split, &split);
  split_last_axis(maker, stage, lanes);
}

void axes_drop_first(Axes *axes, int count) {
  if (count > 0) {
    *axes = (Axes){axes->items + count, axes->count - count, axes->capacity - count};
  }
}

const Dim *maker_tile_axis(Maker *maker, Axis *axis, int64_t block) {
  const Dim *task = maker_axis(maker, &maker->kernel->tasks, dim_ceil_divide(axis->end, block));
  axis->start = dim_scale(task, block);
  axis->end = dim_min(dim_offset(axis->start, block), axis->end);
  return task;
}

static void join_stage(Maker *maker, Stage *stage) {
  bool combines = stage->combiner != COMBINE_NONE;
  int kept = combines ? stage->kept : stage->axes.count;
  join_axes(maker, &stage->axes, kept, stage->axes.count);
  stage->kept = kept - join_axes(maker, &stage->axes, 0, kept);
}

// Each axis in turn is moved to the end and split there, which leaves them in their order.
void maker_split_axes(Maker *maker, Stage *stage) {
  for (int count = 0; count < stage->axes.count;) {
    count = stage->axes.count;
    for (int i = 0; i < count; i++) {
      Axis axis = stage->axes.items[0];
      axes_drop_first(&stage->axes, 1);
      PUSH(maker->lowerer->context, stage->axes, axis);
      split_last_axis(maker, stage, NULL);
    }
  }
  join_stage(maker, stage);
}

// Whether a map loads across rows. It needs an axis along those for its squares, which a reshape
// may have joined with another.
static bool is_transposing(const Stage *stage) {
  bool is_across = false;
  FOR_EACH (load, stage->instructions) {
    if (load.kind == INSTRUCTION_LOAD && stage->axes.count > 1) {
      const Dim *stride = dim_coefficient(load.address.position, LAST(stage->axes).symbol);
      is_across |= stride && stride->low > 2;
    }
  }
  return is_across && stage->combiner == COMBINE_NONE;
}

static int64_t stage_work(const Stage *stage, int first_axis) {
  int64_t cost = 1;
  FOR_EACH (instruction, stage->instructions) {
    cost += instruction.op ? instruction.op->cost : 1;
  }
  return size_multiply(cost, axes_bound(stage->axes, first_axis));
}

// The work for one point of the kernel's rows.
static int64_t row_work(const Kernel *kernel) {
  int64_t work = 1;
  if (kernel->product) {
    // A packed operand takes as long to read as several rows take to compute.
    const Product *product = kernel->product;
    work = size_multiply(size_multiply(size_max(product->rows->high, 8), product->columns->high),
                         product->depth->high) /
               2 +
           1;
  }
  FOR_EACH (stage, kernel->stages) {
    work = size_add(work, stage_work(stage, 0));
  }
  return work;
}

// A kernel of middling size gets shorter tasks, along its first axis. They save little arithmetic,
// but each thread goes on with the part of the data that its own cache holds.
static int64_t task_work(Axes axes, int count, int64_t work) {
  enum { SHORTEST_TASK = 1 << 14, FEW_TASKS = 16 };
  int64_t total = size_multiply(work, axes_bound((Axes){axes.items, count, count}, 0));
  int64_t row = count > 1 ? total / size_max(axis_bound(axes.items[0]), 1) : 0;
  return size_min(size_max(size_max(total / FEW_TASKS, row), SHORTEST_TASK), TASK_WORK);
}

// Makes tasks of the first `count` axes, one point of which is `work`: the leading ones become task
// axes as they are, and the next is divided into blocks. Returns how many leave the list.
static int make_tasks(Maker *maker, Axes *axes, int count, int64_t work) {
  Context *context = maker->lowerer->context;
  int64_t wanted = maker->lowerer->sharing ? TASK_WORK : task_work(*axes, count, work);
  int at = count - 1;
  for (; at >= 0 && size_multiply(work, axis_bound(axes->items[at])) / 2 < wanted; at--) {
    work = size_max(work * axis_bound(axes->items[at]), 1);
  }
  while (at >= 0 && !is_plain(axes->items[at])) {
    work = size_multiply(work, axis_bound(axes->items[at--]));
  }
  if (at < 0) {
    return 0;
  }
  const Stage *stage = maker->stage;
  bool is_vector = stage && axes == &stage->axes && at == stage->vector_axis;
  int64_t block =
      size_round_up(size_ceil_divide(wanted, work),
                    is_vector ? maker->kernel->lanes * stage_column_vectors(maker, stage) : 1);
  if (maker->copies > 1 && axes == &stage->axes && at == stage->vector_axis - 1) {
    block = size_round_up(block, maker->copies);
  }
  int taken = at + (block == 1);
  for (int i = 0; i < taken; i++) {
    PUSH(context, maker->kernel->tasks, axes->items[i]);
  }
  if (block > 1) {
    maker_tile_axis(maker, &axes->items[at], block);
  }
  axes_drop_first(axes, taken);
  return taken;
}

static void divide_work(Maker *maker) {
  Kernel *kernel = maker->kernel;
  if (kernel->rows.count > 0 || kernel->product || kernel->stages.count > 1) {
    Kernel usual = kernel_fast_path(kernel);
    make_tasks(maker, &kernel->rows, kernel->rows.count, row_work(&usual));
    return;
  }
  Stage *stage = maker->stage;
  int count = stage->kept - (maker->copies > 1); // Rows that are unrolled stay whole.
  int taken = make_tasks(maker, &stage->axes, count, stage_work(stage, count));
  stage->kept -= taken;
  stage->vector_axis -= stage->vector_axis == NO_VECTOR ? 0 : taken;
}

static bool is_empty(const Kernel *kernel) {
  bool has_work = kernel->product != NULL;
  FOR_EACH (stage, kernel->stages) {
    int kept =
        stage->combiner == COMBINE_NONE || stage->is_running ? stage->axes.count : stage->kept;
    has_work |= axes_bound((Axes){stage->axes.items, kept, kept}, 0) > 0;
  }
  return !has_work || axes_bound(kernel->rows, 0) == 0 || axes_bound(kernel->tasks, 0) == 0;
}

void maker_join_rows(Maker *maker) {
  join_axes(maker, &maker->kernel->rows, 0, maker->kernel->rows.count);
}

// Gives `Stage.block`. The error of a sum grows with the terms that one accumulator takes.
static int block_of_sum(const Maker *maker, const Stage *stage) {
  const Kernel *kernel = maker->kernel;
  if (stage->combiner != COMBINE_SUM || stage->is_running || stage_element(stage) != SNUG_F32) {
    return 0;
  }
  int64_t accumulators = stage->vector_axis >= stage->kept ? kernel->lanes * kernel->team : 1;
  // A tile of totals over windows is a product, and would spend a third of its time on shorter
  // blocks.
  enum { TILE_STEPS = 256 };
  bool is_tile = stage->more_totals > 0 && maker_multiplies_windows(maker);
  int steps = is_tile ? TILE_STEPS : SHORT_SUM * (int)size_max(stage->chains, 1);
  return axes_bound(stage->axes, stage->kept) / accumulators > steps ? steps / 2 : 0;
}

void maker_add_step(Maker *maker) {
  Lowerer *lowerer = maker->lowerer;
  FOR_EACH (stage, maker->kernel->stages) {
    stage->block = block_of_sum(maker, stage);
  }
  maker->step->site = lowerer->program->site_count++;
  PUSH(lowerer->context, *lowerer->steps, maker->step);
}

void maker_finish(Maker *maker, bool shares) {
  Kernel *kernel = maker->kernel;
  if (is_empty(kernel)) {
    return;
  }
  maker_join_rows(maker);
  FOR_EACH (stage, kernel->stages) {
    join_stage(maker, stage);
  }
  if (maker->lowerer->target->kind == TARGET_CUDA) {
    maker_finish_for_gpu(maker);
    return;
  }
  FOR_EACH (stage, kernel->stages) {
    if (kernel->stages.count == 1 && !kernel->product && is_transposing(stage)) {
      maker_split_axes(maker, stage);
    }
    split_last_axis(maker, stage, dim_constant(maker->lowerer->module->dims, kernel->lanes));
  }
  maker_unroll_short_axes(maker);
  FOR_EACH (stage, kernel->stages) {
    stage->vector_axis =
        stage->vector_axis == NO_VECTOR ? NO_VECTOR : stage_choose_vector_axis(maker, stage);
  }
  maker_tile_totals(maker);
  maker->copies = kernel->stages.count == 1 ? maker_unroll_factor(maker) : 1;
  if (shares) {
    divide_work(maker);
  }
  maker_tile_for_registers(maker);
  maker_add_step(maker);
}
