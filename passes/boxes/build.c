// Builds the parts that inference has found, each when it is first read.
#include "passes/boxes/rules.h"

Box part_box(const PartBuilder *builder, Box box) {
  const Symbol *round = builder->bounds->round;
  box.begin = round ? dim_substitute(box.begin, round, builder->round) : box.begin;
  return box;
}

static const Dim *picks_count(const PartBuilder *builder, const Picks *picks) {
  if (!picks->indices) {
    return dim_scale(picks_count(builder, picks->source.picks), picks->times);
  }
  Box box = picks->indices->box;
  Shape shape = picks->indices->value->type.shape;
  if (box.axis != NO_AXIS) {
    shape = shape_with(shape, box.axis, part_section(builder, picks->indices->value, box).count);
  }
  return shape_count(builder->bounds->module->dims, shape);
}

Section part_section(const PartBuilder *builder, const Value *value, Box box) {
  box = part_box(builder, box);
  return box.picks ? (Section){box.begin, box.step, picks_count(builder, box.picks)}
                   : box_section(box, value->type.shape.dims[box.axis]);
}

Value *const *part_result(PartBuilder *builder, Value *result) {
  return COPY_ARRAY(builder->bounds->module->context, Value *, &result, 1);
}

Value *const *part_rebuild(PartBuilder *builder, const Part *part, Value **operands,
                           const Attributes *attributes) {
  Builder *nodes = builder->rewriter->builder;
  Node model = *part->node;
  model.attributes =
      attributes ? COPY_ARRAY(nodes->context, Attributes, attributes, 1) : part->node->attributes;
  return builder_add_like(nodes, &model, operands, NULL)->results;
}

Value **part_operands(PartBuilder *builder, const Part *part) {
  int count = node_tensor_count(part->node);
  Value **operands = NEW_ARRAY(builder->bounds->module->context, Value *, count + 1);
  for (int i = 0; i < count; i++) {
    operands[i] = part->operands[i] ? part_read(builder, part->operands[i]) : NULL;
  }
  return operands;
}

Value *const *part_build(PartBuilder *builder, Part *part) {
  if (part->results) {
    return part->results;
  }
  Builder *nodes = builder->rewriter->builder;
  const Location *outer = nodes->context->location;
  nodes->context->location = part->node->location;
  part->results = part->rule->build(builder, part);
  if (part->node->result_count == 1 && part->box.axis != NO_AXIS) {
    part->results =
        part_result(builder, build_slice_axis(nodes, part->results[0], part->box.axis,
                                              dim_constant(nodes->dims, 0),
                                              part_section(builder, part->value, part->box).count));
  }
  nodes->context->location = outer;
  return part->results;
}

// What holds the demand's box: the result of its part, or the whole value.
static Value *source_of(PartBuilder *builder, const Demand *demand) {
  if (demand->part) {
    return part_build(builder, demand->part)[demand->value->index];
  }
  return builder->leaf ? builder->leaf(builder->data, demand)
                       : rewrite_get(builder->rewriter, demand->value);
}

Value *part_read_section(PartBuilder *builder, const Demand *demand, Section section) {
  const Part *part = demand->part;
  Builder *nodes = builder->rewriter->builder;
  Section held = part ? part_section(builder, part->value, part->box)
                      : (Section){.start = dim_constant(nodes->dims, 0), .step = 1};
  return section_extract(nodes, source_of(builder, demand), demand->box.axis, held, section);
}

Value *part_positions(PartBuilder *builder, Box box) {
  Builder *nodes = builder->rewriter->builder;
  Picks *picks = box.picks;
  if (!picks->built) {
    Value *all = picks->indices
                     ? part_read(builder, picks->indices)
                     : picks->derive(nodes, picks, part_positions(builder, picks->source));
    const Dim *count = shape_count(nodes->dims, all->type.shape);
    picks->built = build_reshape(nodes, all, shape_new(nodes->dims, &count, 1));
  }
  box = part_box(builder, box);
  Value *positions = picks->built;
  if (box.step != 1) {
    positions = build_binary(nodes, &op_multiply, positions,
                             build_scalar(nodes, SNUG_I64, (Scalar){.integer = box.step}));
  }
  return dim_is(box.begin, 0)
             ? positions
             : build_binary(nodes, &op_add, positions, build_index(nodes, box.begin));
}

Value *part_read(PartBuilder *builder, const Demand *demand) {
  Box box = demand->box;
  if (box.axis == NO_AXIS || (box.picks && demand->part)) {
    return source_of(builder, demand);
  }
  if (!box.picks) {
    return part_read_section(builder, demand, part_section(builder, demand->value, box));
  }
  Builder *nodes = builder->rewriter->builder;
  Value *positions = part_positions(builder, box);
  Value *rows = build_move_axis(nodes, source_of(builder, demand), box.axis, 0);
  return build_move_axis(nodes, build_gather(nodes, rows, &positions, 1, 0), 0, box.axis);
}
