// The box rules of concat and update, whose operands each fill some of the result, and of running
// totals.
#include "passes/analysis/inspect.h"
#include "passes/boxes/rules.h"
#include "support/sizes.h"

// Concats, and so pads. Each operand gives what it has of the box, which may be nothing.

static Value *nearest_inside(Builder *builder, const Picks *picks, Value *positions) {
  const Dim *last = dim_offset(picks->value->type.shape.dims[picks->source.axis], -1);
  positions = build_binary(builder, &op_minimum, positions, build_index(builder, last));
  return build_binary(builder, &op_maximum, positions,
                      build_scalar(builder, SNUG_I64, (Scalar){0}));
}

static void demand_concat(Bounds *bounds, Part *part) {
  Box box = part->box;
  bool has_any = false;
  for (int i = 0; i < part->node->operand_count; i++) {
    const Value *operand = part->node->inputs[i];
    const Dim *length = operand->type.shape.dims[box.axis];
    if (box.picks) {
      Picks inside = {NULL, box, operand, part->node, nearest_inside, .times = 1};
      part_demand(bounds, part, i, box_of_picks(bounds, box.axis, box.length, inside));
    } else if (box_section(box, length).count->high > 0 ||
               (!has_any && i + 1 == part->node->operand_count)) {
      part_demand(bounds, part, i, box);
      has_any = true;
    } else {
      part_skip(part, i);
    }
    box = box_shifted(box, dim_scale(length, -1));
  }
}

// Each operand has an element for every pick. That of the last one which starts before it counts.
static Value *chosen_elements(PartBuilder *builder, const Part *part, Value **operands) {
  Builder *nodes = builder->rewriter->builder;
  Value *positions = part_positions(builder, part->box);
  Value *chosen = operands[0];
  Shape shape = chosen->type.shape;
  const Dim *start = dim_constant(nodes->dims, 0);
  for (int i = 1; i < part->node->operand_count; i++) {
    start = dim_add(start, part->node->inputs[i - 1]->type.shape.dims[part->box.axis]);
    Value *is_before = build_binary(nodes, &op_less, positions, build_index(nodes, start));
    uint32_t others = axes_from(0, shape.rank) & ~axes_from(part->box.axis, 1);
    chosen = build_where(nodes, build_spread(nodes, is_before, shape, others), chosen, operands[i]);
  }
  return chosen;
}

static Value *const *build_concat_part(PartBuilder *builder, const Part *part) {
  Builder *nodes = builder->rewriter->builder;
  Value **operands = part_operands(builder, part);
  if (part->box.picks) {
    return part_result(builder, chosen_elements(builder, part, operands));
  }
  int count = 0;
  for (int i = 0; i < part->node->operand_count; i++) {
    operands[count] = operands[i];
    count += operands[i] != NULL;
  }
  return part_result(builder, count == 1 ? operands[0]
                                         : build_concat(nodes, operands, count, part->box.axis));
}

// The length of a range is the sum of its operands' lengths, which must not get too involved. A
// list takes an element from every operand, so none may be empty.
static Box widen_concat(Bounds *bounds, const Value *value, Box box) {
  const Node *node = value->node;
  int64_t each = box_factors(box, value->type.shape.dims[box.axis]);
  bool can = each == 0 || node->operand_count * (each + 4) / 6 <= MOST_BOX_FACTORS;
  for (int i = 0; box.picks && i < node->operand_count; i++) {
    can &= node->inputs[i]->type.shape.dims[box.axis]->low > 0;
  }
  return can ? widen_to_few(bounds, value, box, node->operand_count) : whole_box;
}

const BoxRule concat_rule = {widen_concat, demand_concat, build_concat_part};

// Updates. The box of the base is updated with the elements that fall into it.

// The first element of the update that lies in the range or, going its own way, beyond it.
static const Dim *first_inside(const Node *node, int axis, const Dim *begin, const Dim *length) {
  const Dim *start = node->attributes->starts[axis];
  int64_t step = node->attributes->steps[axis];
  const Dim *distance = step > 0 ? dim_subtract(begin, start)
                                 : dim_subtract(start, dim_offset(dim_add(begin, length), -1));
  return dim_ceil_divide(distance, size_abs(step));
}

static void demand_update(Bounds *bounds, Part *part) {
  Box box = part->box;
  int64_t step = size_abs(part->node->attributes->steps[box.axis]);
  bounds_note_blocks(bounds, box.begin, dim_constant(bounds->module->dims, step));
  part_demand(bounds, part, 0, box);
  part_demand(bounds, part, 1,
              box_range(box.axis, first_inside(part->node, box.axis, box.begin, box.length),
                        dim_ceil_divide(box.length, step)));
}

static Value *const *build_update_part(PartBuilder *builder, const Part *part) {
  Context *context = builder->rewriter->builder->context;
  const Node *node = part->node;
  Box box = part_box(builder, part->box);
  int axis = box.axis;
  int64_t step = node->attributes->steps[axis];
  Section section = part_section(builder, node->inputs[1], part->operands[1]->box);
  if (!dim_exact_divide(box.length, dim_constant(box.begin->table, size_abs(step)))) {
    const Dim *next = dim_add(box.begin, dim_scale(box.length, step > 0 ? 1 : -1));
    const Dim *inside = dim_subtract(first_inside(node, axis, next, box.length), section.start);
    section.count = dim_min(section.count, dim_max(inside, dim_constant(inside->table, 0)));
  }
  Value *operands[] = {part_read(builder, part->operands[0]),
                       part_read_section(builder, part->operands[1], section)};
  Attributes with = *node->attributes;
  const Dim **starts = COPY_ARRAY(context, const Dim *, with.starts, node_axis_count(node));
  starts[axis] = dim_subtract(dim_add(starts[axis], dim_scale(section.start, step)),
                              part_section(builder, part->value, part->box).start);
  with.starts = starts;
  return part_rebuild(builder, part, operands, &with);
}

static Box widen_update(Bounds *bounds, const Value *value, Box box) {
  bool is_far =
      size_abs(value->node->attributes->steps[box.axis]) > value->type.shape.dims[box.axis]->high;
  return is_far ? whole_box : widen_to_range(bounds, value, box);
}

const BoxRule update_rule = {widen_update, demand_update, build_update_part};

// Running totals. A range continues from the total of all that comes before it. That is a reduction
// for each box, which streams in its turn.

static void demand_cumulative(Bounds *bounds, Part *part) {
  Box box = part->box;
  part_demand(bounds, part, 0, box);
  if (box.begin->high > 0) {
    part->before = bounds_demand(bounds, part->node->inputs[0], whole_box);
  }
}

static Value *const *build_cumulative_part(PartBuilder *builder, const Part *part) {
  Builder *nodes = builder->rewriter->builder;
  Value *own = part_rebuild(builder, part, part_operands(builder, part), NULL)[0];
  if (!part->before) {
    return part_result(builder, own);
  }
  int axis = part->box.axis;
  Combiner combiner = part->node->attributes->combiner;
  const Dim *length = dim_min(part_section(builder, part->value, part->box).start,
                              part->value->type.shape.dims[axis]);
  Value *before = build_slice_axis(nodes, part_read(builder, part->before), axis,
                                   dim_constant(nodes->dims, 0), length);
  Value *total = build_reduce(nodes, build_widened(nodes, before), axes_from(axis, 1), combiner);
  total = build_spread(nodes, total, own->type.shape, axes_from(axis, 1));
  total = build_binary(nodes, combiner_op(combiner), total, build_widened(nodes, own));
  return part_result(builder, build_cast(nodes, total, own->type.element));
}

const BoxRule cumulative_rule = {widen_to_range, demand_cumulative, build_cumulative_part};
