// Lowers a CPU's running totals down many columns. Walking down each column would touch another
// page at every step. So a task takes a wide strip row by row, with the totals in its scratch.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  NARROWEST_STRIP = 128,
  WIDEST_STRIP = 2048,
  TASK_ELEMENTS = 1 << 15,
  ROWS_AT_ONCE = 4, // They share the load and the store of a cheap total.
  CHEAP_INSTRUCTIONS = 8,
};

// What one task does.
typedef struct Strip {
  const Node *node;
  Shape batch_index;
  Axis columns;
  Address totals;
} Strip;

static int64_t strip_width(const Lowerer *lowerer, int64_t batch, int64_t rows, int64_t columns) {
  int64_t strips = size_ceil_divide(lowerer->target->max_threads, size_max(batch, 1));
  strips = size_min(strips, size_min(columns / NARROWEST_STRIP, rows * columns / TASK_ELEMENTS));
  strips = size_max(strips, size_ceil_divide(columns, WIDEST_STRIP));
  return size_round_up(size_ceil_divide(columns, strips), lowerer->target->lanes);
}

static Address scratch_totals(Maker *maker, Element element, int64_t width, Axis strip) {
  Lowerer *lowerer = maker->lowerer;
  const Dim *count = dim_constant(lowerer->module->dims, width);
  Type type = {element, shape_new(lowerer->module->dims, &count, 1)};
  Buffer *buffer = lower_buffer(lowerer, SPACE_THREAD, "totals", type,
                                type_bytes(lowerer->module->dims, type), maker->step->location);
  Address address = maker_address(maker, buffer, element, dim_constant(count->table, 0), true);
  LAST(maker->step->operands).is_scratch = true;
  address.position = dim_subtract(strip.symbol->dim, strip.start);
  return address;
}

// Adds a stage for `groups` times `height` rows, from `first` on.
static void add_rows(Maker *maker, Strip strip, const Dim *first, const Dim *groups, int height) {
  Context *context = maker->lowerer->context;
  DimTable *dims = maker->lowerer->module->dims;
  const Value *result = strip.node->results[0];
  Shape shape = result->type.shape;
  Shape column = shape_index(dims, shape_part(shape, strip.batch_index.rank + 1, shape.rank),
                             strip.columns.symbol->dim);
  Element element = running_element(strip.node);
  Stage *stage = maker_stage(maker);
  first = dim_add(first, dim_scale(maker_axis(maker, &stage->axes, groups), height));
  stage->vector_axis = stage->axes.count;
  PUSH(context, stage->axes, strip.columns);
  int total = maker_load(maker, strip.totals);
  for (int i = 0; i < height; i++) {
    const Dim *row = dim_offset(first, i);
    Shape index = shape_join(dims, shape_join(dims, strip.batch_index, (Shape){1, &row}), column);
    int term = maker_cast(maker, maker_read(maker, strip.node->inputs[0], index), element);
    total = maker_apply(maker, combiner_op(strip.node->attributes->combiner), element,
                        (int[]){total, term}, 2);
    maker_store(maker, maker_cast(maker, total, result->type.element), result, index);
  }
  PUSH(context, stage->stores, (Store){total, strip.totals});
}

static void add_all_rows(Maker *maker, Strip strip, const Dim *rows) {
  const Dim *zero = dim_constant(rows->table, 0);
  add_rows(maker, strip, zero, rows, 1);
  if (maker->stage->instructions.count > CHEAP_INSTRUCTIONS ||
      strip.node->attributes->combiner == COMBINE_LOG_SUM_EXP) {
    return;
  }
  maker->kernel->stages.count--;
  const Dim *groups = dim_floor_divide(rows, dim_offset(zero, ROWS_AT_ONCE));
  const Dim *grouped = dim_scale(groups, ROWS_AT_ONCE);
  add_rows(maker, strip, zero, groups, ROWS_AT_ONCE);
  if (grouped != rows) {
    add_rows(maker, strip, grouped, dim_subtract(rows, grouped), 1);
  }
}

bool lower_running_columns(Lowerer *lowerer, const Node *node) {
  Shape shape = node->results[0]->type.shape;
  int axis = node->attributes->axis;
  Shape batch = shape_part(shape, 0, axis);
  Shape columns = shape_part(shape, axis + 1, shape.rank);
  if (lowerer->target->kind != TARGET_CPU || lowerer->limits->prefers_memory ||
      shape.dims[axis]->high <= SHORT_SUM || shape_bound(columns) < NARROWEST_STRIP ||
      shape_bound(batch) == 0) {
    return false;
  }
  int64_t width =
      strip_width(lowerer, shape_bound(batch), shape.dims[axis]->high, shape_bound(columns));
  Maker maker = maker_new(lowerer, node, node->results[0]);
  Strip strip = {.node = node, .batch_index = maker_axes(&maker, &maker.kernel->tasks, batch)};
  Stage *stage = maker_stage(&maker);
  maker_axis(&maker, &stage->axes, shape_count(lowerer->module->dims, columns));
  maker_tile_axis(&maker, &LAST(stage->axes), width);
  strip.columns = LAST(stage->axes);
  Element element = running_element(node);
  strip.totals = scratch_totals(&maker, element, width, strip.columns);
  Instruction identity = {.element = element,
                          .constant = combiner_identity(node->attributes->combiner, element)};
  PUSH(lowerer->context, stage->stores, (Store){maker_add(&maker, identity), strip.totals});
  add_all_rows(&maker, strip, shape.dims[axis]);
  if (maker.step->operands.count > lowerer->target->max_fan_in) {
    return false;
  }
  maker_add_step(&maker);
  return true;
}
