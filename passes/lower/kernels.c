// Lowers maps, row kernels and reductions.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"

void maker_copy_stage(Maker *maker, const Value *value, Place place) {
  Shape index = maker_axes(maker, &maker_stage(maker)->axes, value->type.shape);
  maker_store_at(maker, maker_read(maker, value, index), place, value->type, index);
}

void lower_copy(Lowerer *lowerer, const Value *value, Place place) {
  if (!place_holds(lowerer, place, value)) {
    Maker maker = maker_new(lowerer, NULL, value);
    maker_copy_stage(&maker, value, place);
    maker_finish(&maker, true);
  }
}

// Completes a stage that reduces, whose kept axes are at `kept`.
static void add_reduction(Maker *maker, const Node *node, Shape kept) {
  Stage *stage = maker->stage;
  Shape shape = node->inputs[0]->type.shape;
  stage->combiner = node->attributes->combiner;
  stage->kept = stage->axes.count;
  const Dim *index[MAX_RANK];
  for (int axis = 0, next = 0; axis < shape.rank; axis++) {
    bool is_reduced = node->attributes->axes >> axis & 1;
    index[axis] =
        is_reduced ? maker_axis(maker, &stage->axes, shape.dims[axis]) : kept.dims[next++];
  }
  maker_store(maker, maker_read_term(maker, node, (Shape){shape.rank, index}), node->results[0],
              kept);
}

static void add_running(Maker *maker, const Node *node) {
  Stage *stage = maker->stage;
  Shape shape = node->results[0]->type.shape;
  int axis = node->attributes->axis;
  Shape index = maker_axes(maker, &stage->axes,
                           shape_with(shape, axis, dim_constant(maker->lowerer->module->dims, 1)));
  stage->combiner = node->attributes->combiner;
  stage->kept = stage->axes.count;
  stage->is_running = true;
  index = shape_with(index, axis, maker_axis(maker, &stage->axes, shape.dims[axis]));
  int term = maker_read(maker, node->inputs[0], index);
  if (shape.dims[axis]->high > SHORT_SUM) {
    term = maker_cast(maker, term, running_element(node));
  }
  maker_store(maker, term, node->results[0], index);
}

void lower_reduction(Lowerer *lowerer, const Node *node) {
  if (node->op == &op_cumulative && lower_running_columns(lowerer, node)) {
    return;
  }
  Maker maker = maker_new(lowerer, node, node->results[0]);
  Stage *stage = maker_stage(&maker);
  if (node->op == &op_reduce) {
    add_reduction(&maker, node, maker_axes(&maker, &stage->axes, node->results[0]->type.shape));
  } else {
    add_running(&maker, node);
  }
  maker_finish(&maker, true);
}

static bool is_result(const Group *group, const Value *value) {
  FOR_EACH (result, group->results) {
    if (result == value) {
      return true;
    }
  }
  return false;
}

// Whether the node reduces whole rows of the shape that the last stage has just made.
static bool can_follow_map(const Maker *maker, const Group *group, const Node *node,
                           const Node *before) {
  DimTable *dims = maker->lowerer->module->dims;
  return maker->lowerer->target->kind == TARGET_CPU && node->op == &op_reduce &&
         before->op != &op_reduce && maker->stage->axes.count > 0 &&
         shape_count(dims, node->results[0]->type.shape) == group->rows &&
         shape_equal(node->inputs[0]->type.shape, before->results[0]->type.shape);
}

// Merges the reduction into the last stage, so that it takes its terms as the map makes them.
static void follow_map(Maker *maker, const Node *node, const Value *made, Shape index,
                       const Dim *row) {
  Context *context = maker->lowerer->context;
  Stage *stage = maker->stage;
  const Value *total = node->results[0];
  map_put(context, &maker->held, made, COPY_ARRAY(context, int, &LAST(stage->stores).result, 1));
  stage->combiner = node->attributes->combiner;
  int term = maker_read_term(maker, node, index);
  maker_store(maker, term, total,
              shape_index(maker->lowerer->module->dims, total->type.shape, row));
  maker->held = (Map){0};
}

// A value that only this kernel uses is kept one row at a time.
static void keep_row(Maker *maker, const Group *group, const Value *value, const Dim *row) {
  Shape shape = value->type.shape;
  Shape inner = shape_part(shape, shape_leading_rank(shape, group->rows), shape.rank);
  Scratch *scratch = maker_scratch(maker, value, value->name ? value->name : "row", inner);
  scratch->base = dim_multiply(row, shape_count(maker->lowerer->module->dims, inner));
}

// `row` is the number of the row that the kernel is at. Returns the index of the stage's result.
static Shape add_row_stage(Maker *maker, const Group *group, const Node *node, const Dim *row) {
  DimTable *dims = maker->lowerer->module->dims;
  const Value *value = node->results[0];
  Shape shape = value->type.shape;
  Stage *stage = maker_stage(maker);
  int leading = shape_leading_rank(shape, group->rows);
  Shape index = shape_join(dims, shape_index(dims, shape_part(shape, 0, leading), row),
                           maker_axes(maker, &stage->axes, shape_part(shape, leading, shape.rank)));
  if (node->op == &op_reduce) {
    add_reduction(maker, node, index);
  } else {
    maker_store(maker, maker_compute(maker, value, index), value, index);
  }
  return index;
}

// The same index in a shape that differs only by axes of length 1.
static Shape index_in(DimTable *dims, Shape from, Shape index, Shape to) {
  const Dim *moved[MAX_RANK];
  for (int axis = 0, source = 0; axis < to.rank; axis++) {
    while (source < from.rank && dim_is(from.dims[source], 1)) {
      source++;
    }
    moved[axis] = dim_is(to.dims[axis], 1) ? dim_constant(dims, 0) : index.dims[source++];
  }
  return shape_new(dims, moved, to.rank);
}

// One stage computes every node, and then stores those that are results.
static void lower_map(Lowerer *lowerer, const Group *group) {
  Context *context = lowerer->context;
  DimTable *dims = lowerer->module->dims;
  const Node *last = LAST(group->nodes);
  Shape shape = last->results[0]->type.shape;
  Maker maker = maker_new(lowerer, last, last->results[0]);
  Stage *stage = maker_stage(&maker);
  Shape index = maker_axes(&maker, &stage->axes, shape);
  FOR_EACH (node, group->nodes) {
    const Value *value = node->results[0];
    Shape own = index_in(dims, shape, index, value->type.shape);
    int result = maker_compute(&maker, value, own);
    map_put(context, &maker.held, value, COPY_ARRAY(context, int, &result, 1));
    if (node == last || is_result(group, value)) {
      maker_store(&maker, result, value, own);
    }
  }
  maker_finish(&maker, true);
}

// A copy of a value onto itself is all that is left of a result that did not change.
static bool is_idle_copy(Lowerer *lowerer, const Node *node) {
  if (node->op != &op_copy) {
    return false;
  }
  const Value *source = node->inputs[0];
  while (value_is(source, &op_require) || value_is(source, &op_reshape)) {
    source = source->node->inputs[0];
  }
  return place_holds(lowerer, place_of(lowerer, node->results[0]), source);
}

void lower_stages(Lowerer *lowerer, const Group *group) {
  DimTable *dims = lowerer->module->dims;
  const Node *last = LAST(group->nodes);
  // Written out as a map, a short reduction can share its loads with its neighbours.
  bool is_written_out = group->kind == GROUP_MAP && lowerer->target->kind == TARGET_CPU;
  if (group->nodes.count == 1 && last->op == &op_reduce && !is_written_out) {
    lower_reduction(lowerer, last);
    return;
  }
  if (group->nodes.count == 1 && is_idle_copy(lowerer, last)) {
    return;
  }
  if (group->kind == GROUP_MAP) {
    lower_map(lowerer, group);
    return;
  }
  Shape rows = {0};
  FOR_EACH (node, group->nodes) {
    rows = node->op == &op_reduce ? node->results[0]->type.shape : rows;
  }
  Maker maker = maker_new(lowerer, last, last->results[0]);
  const Dim *row = shape_position(dims, rows, maker_axes(&maker, &maker.kernel->rows, rows));
  Shape index = {0};
  FOR_EACH (node, group->nodes) {
    if (!is_result(group, node->results[0])) {
      keep_row(&maker, group, node->results[0], row);
    }
    const Node *before = node_at > 0 ? group->nodes.items[node_at - 1] : NULL;
    if (before && can_follow_map(&maker, group, node, before)) {
      follow_map(&maker, node, before->results[0], index, row);
    } else {
      index = add_row_stage(&maker, group, node, row);
    }
  }
  maker_finish(&maker, true);
}

void lower_check_index(Lowerer *lowerer, const Node *node) {
  const Value *value = node->results[0];
  Maker maker = maker_new(lowerer, node, value);
  Stage *stage = maker_stage(&maker);
  Shape index = maker_axes(&maker, &stage->axes, value->type.shape);
  maker_store(&maker, maker_compute(&maker, value, index), value, index);
  stage->vector_axis = lowerer->target->kind == TARGET_CPU ? 0 : NO_VECTOR;
  maker_finish(&maker, true);
}

// Walks the result in the order of its storage. The padding is left as it is.
void lower_pack(Lowerer *lowerer, const Node *node) {
  DimTable *dims = lowerer->module->dims;
  const Value *value = node->results[0];
  Shape shape = value->type.shape;
  Layout layout = value_layout(value);
  int column_axis = layout.batch_rank + layout.depth_rank;
  Shape columns = shape_part(shape, column_axis, shape.rank);
  const Dim *count = shape_count(dims, columns);
  const Dim *width = dim_constant(dims, layout.width);

  Maker maker = maker_new(lowerer, node, value);
  Stage *stage = maker_stage(&maker);
  Shape index = maker_axes(&maker, &stage->axes, shape_part(shape, 0, layout.batch_rank));
  const Dim *first =
      dim_multiply(maker_axis(&maker, &stage->axes, dim_ceil_divide(count, layout.width)), width);
  index = shape_join(
      dims, index,
      maker_axes(&maker, &stage->axes, shape_part(shape, layout.batch_rank, column_axis)));
  const Dim *lane = maker_axis(&maker, &stage->axes, width);
  LAST(stage->axes).end = dim_min(width, dim_subtract(count, first));
  index = shape_join(dims, index, shape_index(dims, columns, dim_add(first, lane)));
  maker_store(&maker, maker_read(&maker, node->inputs[0], index), value, index);
  maker_finish(&maker, true);
}
