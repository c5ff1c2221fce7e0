// The box rules of gather and scatter, along the axes that their indices choose from.
#include "passes/analysis/inspect.h"
#include "passes/boxes/line.h"
#include "passes/boxes/rules.h"

static Value *counted_from(Builder *builder, Value *indices, const Dim *start) {
  return build_binary(builder, &op_subtract, indices, build_index(builder, start));
}

// Turns indices into the whole table into indices into its section. The table gets a spare row at
// the end, filled with `spare`, and each index outside the section names that row.
static void divert_outside(Builder *builder, Value **table, Value **indices, int axis,
                           Section section, Scalar spare) {
  Type row = {(*table)->type.element,
              shape_with((*table)->type.shape, axis, dim_constant(builder->dims, 1))};
  *table = build_concat(builder, (Value *[]){*table, build_filled(builder, row, spare)}, 2, axis);
  Value *local = counted_from(builder, *indices, section.start);
  Value *end = build_index(builder, section.count);
  Value *is_before =
      build_binary(builder, &op_less, local, build_scalar(builder, SNUG_I64, (Scalar){0}));
  *indices = build_where(builder, is_before, end, build_binary(builder, &op_minimum, local, end));
}

// Gathers. Some of the picks need a range of the table if their indices follow a line. Otherwise
// they need the rows that they name, if those are fewer than the table has.

static bool is_among_picks(const Part *part) {
  return part->box.axis == NO_AXIS || (part->box.axis >= part->node->attributes->batch_rank &&
                                       part->box.axis < part->node->inputs[1]->type.shape.rank);
}

static Box rows_to_gather(Bounds *bounds, const Part *part, int operand) {
  const Value *indices = part->node->inputs[operand];
  int axis = part->node->attributes->batch_rank + operand - 1;
  Box box = part->box;
  IndexLine line;
  if (box.axis != NO_AXIS && !box.picks && index_line(bounds, indices, box.axis, &line)) {
    return box_on_axis(line_image(bounds, line, box_covering(box)), axis);
  }
  // Indices that are the same for a whole batch name each row once.
  const Value *own = value_under(indices, &op_broadcast);
  Shape picks = own->type.shape;
  int own_axis = box.axis - (indices->type.shape.rank - picks.rank);
  if (box.axis != NO_AXIS && own_axis >= 0 &&
      picks.dims[own_axis] == indices->type.shape.dims[box.axis]) {
    box.axis = own_axis;
    picks = shape_with(picks, own_axis, box.length);
  } else {
    box = whole_box;
  }
  return box_of_picks(bounds, axis, shape_count(bounds->module->dims, picks),
                      (Picks){.indices = bounds_demand(bounds, own, box)});
}

static void demand_gather(Bounds *bounds, Part *part) {
  const Node *node = part->node;
  if (!is_among_picks(part)) {
    factor_rule.demand(bounds, part);
    return;
  }
  Shape table = node->inputs[0]->type.shape;
  Box best = whole_box;
  for (int i = 1; i < node->operand_count; i++) {
    part_demand(bounds, part, i, part->box);
    Box rows = rows_to_gather(bounds, part, i);
    best = box_share(rows, table) < box_share(best, table) ? rows : best;
  }
  part_demand(bounds, part, 0, best);
}

static Value *const *build_gather_part(PartBuilder *builder, const Part *part) {
  Builder *nodes = builder->rewriter->builder;
  Demand *table = part->operands[0];
  if (!is_among_picks(part)) {
    return factor_rule.build(builder, part);
  }
  table->box = table->part ? table->box : whole_box;
  Value **operands = part_operands(builder, part);
  if (table->part) {
    Value **indices = &operands[table->box.axis - part->node->attributes->batch_rank + 1];
    if (table->box.picks) {
      Value *positions =
          build_positions(nodes, part_read(builder, table->box.picks->indices)->type.shape);
      *indices = build_broadcast(nodes, positions, (*indices)->type.shape);
    } else {
      *indices =
          counted_from(nodes, *indices, part_section(builder, table->value, table->box).start);
    }
  }
  return part_rebuild(builder, part, operands, NULL);
}

const BoxRule gather_rule = {widen_nothing, demand_gather, build_gather_part};

// A gather as a reduction over the table's rows: each range of them gives the picks that fall into
// it, and the identity for the others.

Combiner lookup_combiner(const Node *gather) {
  return gather->results[0]->type.element == SNUG_BOOL ? COMBINE_MAX : COMBINE_SUM;
}

Value **partial_operands(PartBuilder *builder, const Part *partial) {
  const Node *node = partial->node;
  Value **operands = part_operands(builder, partial);
  if (node->op == &op_gather) {
    const Demand *table = partial->operands[0];
    int axis = table->box.axis;
    divert_outside(builder->rewriter->builder, &operands[0],
                   &operands[axis - node->attributes->batch_rank + 1], axis,
                   part_section(builder, table->value, table->box),
                   combiner_identity(lookup_combiner(node), table->value->type.element));
  }
  return operands;
}

// Scatters. A box of the table takes the updates that fall into it. All of them are looked at,
// unless their indices follow a line.

static int index_operand(const Part *part) {
  return part->box.axis - part->node->attributes->batch_rank + 2;
}

static void demand_scatter(Bounds *bounds, Part *part) {
  const Node *node = part->node;
  const Value *indices = node->inputs[index_operand(part)];
  Box best = whole_box;
  for (int axis = node->attributes->batch_rank; axis < indices->type.shape.rank; axis++) {
    IndexLine line;
    if (index_line(bounds, indices, axis, &line)) {
      Box picks = box_on_axis(line_preimage(bounds, line, part->box), axis);
      bool is_less = box_share(picks, indices->type.shape) < box_share(best, indices->type.shape);
      best = is_less ? picks : best;
    }
  }
  for (int i = 0; i < node->operand_count; i++) {
    part_demand(bounds, part, i, i == 0 ? part->box : best);
  }
}

static Value *const *build_scatter_part(PartBuilder *builder, const Part *part) {
  Value **operands = part_operands(builder, part);
  divert_outside(builder->rewriter->builder, &operands[0], &operands[index_operand(part)],
                 part->box.axis, part_section(builder, part->value, part->box), (Scalar){0});
  return part_rebuild(builder, part, operands, NULL);
}

const BoxRule scatter_rule = {widen_to_range, demand_scatter, build_scatter_part};
