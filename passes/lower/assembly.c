// Lowers the operations that write a tensor in parts: concat, update and scatter.
#include "passes/analysis/inspect.h"
#include "passes/analysis/interleaving.h"
#include "passes/lower/lower.h"
#include "support/sizes.h"

// Small parts share a kernel, up to this number and the fan-in limit.
enum { MOST_COPIED_PARTS = 32 };

// For a scatter on a GPU: the most warps, and the fewest indices that are worth one warp.
enum { MOST_OWNERS = 2048, OWNED_PICKS = 2 };

// Copies the parts row by row, so that one pass writes the whole of each line of the cache. Returns
// false, with nothing done, if one kernel cannot take them all, or its vectors would be empty.
static bool lower_concat_by_rows(Lowerer *lowerer, const Node *node) {
  DimTable *dims = lowerer->module->dims;
  const Value *whole = node->results[0];
  Shape shape = whole->type.shape;
  int axis = node->attributes->axis;
  Maker maker = maker_new(lowerer, node, whole);
  Shape row = maker_axes(&maker, &maker.kernel->rows, shape_part(shape, 0, axis));
  const Dim *start = dim_constant(dims, 0);
  int64_t longest = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Value *part = node->inputs[i];
    Shape own = part->type.shape;
    Place place = place_part(lowerer, place_of(lowerer, whole), shape, own, axis, start);
    start = dim_add(start, own.dims[axis]);
    if (value_bytes(part) > 0 && !place_holds(lowerer, place, part)) {
      Axes *axes = &maker_stage(&maker)->axes;
      Shape index =
          shape_join(dims, row, maker_axes(&maker, axes, shape_part(own, axis, own.rank)));
      maker_store_at(&maker, maker_read(&maker, part, index), place, part->type, index);
      longest = size_max(longest, axes_bound(*axes, 0));
    }
  }
  if (maker.kernel->stages.count < 2 || maker.step->operands.count > lowerer->target->max_fan_in) {
    return false;
  }
  maker_join_rows(&maker);
  if (longest < maker.kernel->lanes && !maker_unroll_rows(&maker)) {
    return false;
  }
  maker_finish(&maker, true);
  return true;
}

// A part that its producer wrote in place is skipped, so each byte moves once.
void lower_concat(Lowerer *lowerer, const Node *node) {
  if (concat_goes_by_rows(lowerer->target, node) && lower_concat_by_rows(lowerer, node)) {
    return;
  }
  const Value *whole = node->results[0];
  int axis = node->attributes->axis;
  const Dim *start = dim_constant(lowerer->module->dims, 0);
  Maker maker = maker_new(lowerer, node, whole);
  for (int i = 0; i < node->operand_count; i++) {
    const Value *part = node->inputs[i];
    Place place = place_part(lowerer, place_of(lowerer, whole), whole->type.shape, part->type.shape,
                             axis, start);
    start = dim_add(start, part->type.shape.dims[axis]);
    if (value_bytes(part) == 0 || place_holds(lowerer, place, part)) {
      continue;
    }
    if (value_bytes(part) > SMALL_PART_BYTES) {
      lower_copy(lowerer, part, place);
      continue;
    }
    int operands = maker.step->operands.count;
    maker_copy_stage(&maker, part, place);
    int stages = maker.kernel->stages.count;
    if (stages > 1 &&
        (stages > MOST_COPIED_PARTS || maker.step->operands.count > lowerer->target->max_fan_in)) {
      maker.kernel->stages.count--;
      maker.step->operands.count = operands;
      maker_finish(&maker, false);
      maker = maker_new(lowerer, node, whole);
      maker_copy_stage(&maker, part, place);
    }
  }
  maker_finish(&maker, false);
}

void lower_update(Lowerer *lowerer, const Node *node) {
  const Value *whole = node->results[0];
  const Value *part = node->inputs[1];
  lower_copy(lowerer, node->inputs[0], place_of(lowerer, whole));
  Maker maker = maker_new(lowerer, node, whole);
  Stage *stage = maker_stage(&maker);
  Shape index = maker_axes(&maker, &stage->axes, part->type.shape);
  const Dim *at[MAX_RANK];
  for (int i = 0; i < index.rank; i++) {
    at[i] =
        dim_add(node->attributes->starts[i], dim_scale(index.dims[i], node->attributes->steps[i]));
  }
  maker_store(&maker, maker_read(&maker, part, index), whole, (Shape){index.rank, at});
  maker_finish(&maker, true);
}

// The groups of axes of a scatter's updates: [batch..., picks..., window...].
static Shape scatter_axes(const Node *node, int group) {
  Shape shape = node->inputs[1]->type.shape;
  int ends[] = {0, node->attributes->batch_rank, node->inputs[2]->type.shape.rank, shape.rank};
  return shape_part(shape, ends[group], ends[group + 1]);
}

enum { BATCH, PICKS, WINDOW };

// One axis for the picks and one for the window, in a task for each point of the batch.
static Shape filtered_index(Maker *maker, const Node *node) {
  DimTable *dims = maker->lowerer->module->dims;
  Shape index = maker_axes(maker, &maker->kernel->tasks, scatter_axes(node, BATCH));
  for (int group = PICKS; group <= WINDOW; group++) {
    Shape shape = scatter_axes(node, group);
    const Dim *position = maker_axis(maker, &maker->stage->axes, shape_count(dims, shape));
    index = shape_join(dims, index, shape_index(dims, shape, position));
  }
  return index;
}

// Each row of the table is owned by one warp, which goes through all the indices in order and takes
// those of its own rows. So sums need no atomics and repeat bit for bit.
static void add_ballot_filter(Maker *maker, const Node *node, Shape table_index) {
  DimTable *dims = maker->lowerer->module->dims;
  int first = node->attributes->batch_rank;
  int end = first + node->operand_count - 2;
  Shape rows = shape_part(node->results[0]->type.shape, first, end);
  int64_t count = size_min(shape_bound(rows), shape_bound(scatter_axes(node, PICKS)) / OWNED_PICKS);
  count = size_min(count, MOST_OWNERS / size_max(shape_bound(scatter_axes(node, BATCH)), 1));
  const Dim *owners = dim_constant(dims, size_max(count, 1));
  const Dim *row = shape_position(dims, rows, shape_part(table_index, first, end));
  maker->stage->filter =
      dim_subtract(dim_modulo(row, owners), maker_axis(maker, &maker->kernel->tasks, owners));
  maker->stage->filter_instructions = maker->stage->instructions.count;
}

// Picks cannot meet if they differ in the batch or in the window, so a CPU's threads share the
// first axis of one of those.
static void share_scatter(Maker *maker, const Node *node) {
  enum { TASK_ELEMENTS = 1 << 15, SHORTEST_STRIP = 256 };
  Stage *stage = maker->stage;
  int64_t elements = shape_bound(node->inputs[1]->type.shape);
  int64_t window = shape_bound(scatter_axes(node, WINDOW));
  int64_t tasks = elements / TASK_ELEMENTS;
  int at = 0;
  if (shape_bound(scatter_axes(node, BATCH)) <= 1) {
    tasks = size_min(size_min(tasks, window / SHORTEST_STRIP), maker->lowerer->target->max_threads);
    at = stage->axes.count;
    while (at > 0 && axes_bound(stage->axes, at) < window) {
      at--;
    }
  }
  if (tasks > 1) {
    Axis *axis = &stage->axes.items[at];
    int64_t unit = window > 1 && at == stage->axes.count - 1 ? maker->kernel->lanes : 1;
    maker_tile_axis(maker, axis, size_round_up(size_ceil_divide(axis_bound(*axis), tasks), unit));
  }
}

// Indices may repeat, so the picks are written in order, and vectors only lie along the window.
void lower_scatter(Lowerer *lowerer, const Node *node) {
  const Value *whole = node->results[0];
  const Value *updates = node->inputs[1];
  bool may_repeat = shape_bound(scatter_axes(node, PICKS)) > 1;
  bool has_filter = may_repeat && lowerer->target->kind == TARGET_CUDA;
  lower_copy(lowerer, node->inputs[0], place_of(lowerer, whole));
  if (has_filter && lower_sorted_scatter(lowerer, node)) {
    return;
  }
  Maker maker = maker_new(lowerer, node, whole);
  Stage *stage = maker_stage(&maker);
  Shape index = has_filter ? filtered_index(&maker, node)
                           : maker_axes(&maker, &stage->axes, updates->type.shape);
  Shape table_index = maker_table_index(&maker, node, 2, index);
  if (has_filter) {
    add_ballot_filter(&maker, node, table_index);
  }
  maker_store(&maker, maker_read(&maker, updates, index), whole, table_index);
  if (node->attributes->combiner != COMBINE_NONE) {
    maker_combine_into_store(&maker, node->attributes->combiner);
  }
  if (shape_bound(scatter_axes(node, WINDOW)) <= 1) {
    stage->vector_axis = NO_VECTOR;
  }
  if (may_repeat && !has_filter) {
    share_scatter(&maker, node);
  }
  maker_finish(&maker, !may_repeat);
}
