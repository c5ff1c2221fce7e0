// The box rules of parallel factors, and of the views that move positions: slice, reshape, unfold.
#include "passes/boxes/rules.h"
#include "support/sizes.h"

enum { FEWEST_BLOCKS = 64 };

// Along a parallel factor. The blocks of a loop or a branch can only be tiled by a range, and not
// at all if they check indices, since every index has to be checked.

static void note_index_check(void *has_check, Node *node) {
  *(bool *)has_check |= node->op == &op_check_index;
}

static Box widen_factor(Bounds *bounds, const Value *value, Box box) {
  const Node *node = value->node;
  if (node->block_count == 0) {
    return box;
  }
  bool has_check = false;
  for (int i = 0; i < node->block_count; i++) {
    block_walk(node->blocks[i], note_index_check, &has_check);
  }
  if (has_check) {
    return whole_box;
  }
  TiledNode tiled = part_factor(bounds, &(Part){node, value, box, .rule = NULL});
  for (int i = 0; i < node->input_count + node->result_count; i++) {
    int result = i - node->input_count;
    const Value *other = result < 0 ? node->inputs[i] : node->results[result];
    int axis = result < 0 ? tiled_operand_axis(&tiled, i) : tiled_result_axis(&tiled, result);
    if (axis != NO_AXIS && other->type.shape.dims[axis] != value->type.shape.dims[box.axis]) {
      return whole_box;
    }
  }
  return widen_to_range(bounds, value, box);
}

static void demand_factor(Bounds *bounds, Part *part) {
  TiledNode tiled = part_factor(bounds, part);
  part_demand_factor(bounds, part, &tiled);
}

static Value *const *build_factor(PartBuilder *builder, const Part *part) {
  Value **operands = part_operands(builder, part);
  if (part->node->op == &op_require && builder->leaf) {
    return operands;
  }
  Section section = part_section(builder, part->value, part->box);
  Tile tile = {builder->rewriter->builder, part->value->type.shape.dims[part->box.axis],
               section.start, section.count};
  TiledNode tiled = part_factor(builder->bounds, part);
  return tile_build_node(&tile, &tiled, operands)->results;
}

const BoxRule factor_rule = {widen_factor, demand_factor, build_factor};

// Slices. Even the whole of one needs only a box of its operand, along the axis that it cuts most.

static Box slice_box(const Part *part) {
  Shape shape = part->value->type.shape;
  Shape source = part->node->inputs[0]->type.shape;
  Box best = part->box;
  double least = 1;
  for (int axis = 0; part->box.axis == NO_AXIS && axis < shape.rank; axis++) {
    Box box = box_range(axis, dim_constant(shape.dims[axis]->table, 0), shape.dims[axis]);
    if (box_share(box, source) < least) {
      least = box_share(box, source);
      best = box;
    }
  }
  return best;
}

static void demand_slice(Bounds *bounds, Part *part) {
  Box box = slice_box(part);
  if (box.axis == NO_AXIS) {
    return;
  }
  int64_t step = part->node->attributes->steps[box.axis];
  const Dim *first = box.begin;
  if (step < 0 && !box.picks) {
    first = dim_add(first, dim_scale(dim_offset(box.length, -1), box.step));
  }
  box.begin = dim_add(part->node->attributes->starts[box.axis], dim_scale(first, step));
  box.step = size_multiply(box.step, box.picks ? step : size_abs(step));
  part_demand(bounds, part, 0, box);
}

static Value *const *build_slice_part(PartBuilder *builder, const Part *part) {
  Builder *nodes = builder->rewriter->builder;
  const Attributes *with = part->node->attributes;
  Box box = slice_box(part);
  if (box.axis == NO_AXIS) {
    return part_rebuild(builder, part, part_operands(builder, part), NULL);
  }
  Section section = part_section(builder, part->value, box);
  int64_t step = with->steps[box.axis];
  section.start = dim_add(with->starts[box.axis], dim_scale(section.start, step));
  section.step = size_multiply(section.step, step);
  Value *source = box.picks ? part_read(builder, part->operands[0])
                            : part_read_section(builder, part->operands[0], section);
  const Dim **starts = COPY_ARRAY(nodes->context, const Dim *, with->starts, with->shape.rank);
  int64_t *steps = COPY_ARRAY(nodes->context, int64_t, with->steps, with->shape.rank);
  starts[box.axis] = dim_constant(nodes->dims, 0);
  steps[box.axis] = 1;
  Shape shape = shape_with(with->shape, box.axis, source->type.shape.dims[box.axis]);
  return part_result(builder, build_slice(nodes, source, shape, starts, steps));
}

// A slice of one element may have any step, which must not be multiplied.
static Box widen_slice(Bounds *bounds, const Value *value, Box box) {
  (void)bounds;
  bool is_far = box.axis != NO_AXIS && size_abs(value->node->attributes->steps[box.axis]) >
                                           value->node->inputs[0]->type.shape.dims[box.axis]->high;
  return is_far ? whole_box : box;
}

const BoxRule slice_rule = {widen_slice, demand_slice, build_slice_part};

// Reshapes. An axis of the result and its partner in the operand consist of equally many blocks, as
// when one is split or merged. Where they have none in common, a range of the result's rows is a
// range of the flattened tensor, which some of the operand's rows cover.

typedef struct BlockLengths {
  int source_axis;
  const Dim *source;
  const Dim *result; // Null if the two axes have no common blocks.
} BlockLengths;

static BlockLengths block_lengths(Bounds *bounds, const Value *value, int axis) {
  TiledNode tiled = part_factor(bounds, &(Part){value->node, value, {.axis = axis}, .rule = NULL});
  int source_axis = tiled_operand_axis(&tiled, 0);
  const Dim *source = value->node->inputs[0]->type.shape.dims[source_axis];
  const Dim *result = value->type.shape.dims[axis];
  const Dim *count = dim_exact_divide(source, result) ? result : source;
  if (dim_is_constant(source) && dim_is_constant(result)) {
    count = dim_constant(result->table, size_common_divisor(source->constant, result->constant));
  }
  if (count->high < FEWEST_BLOCKS && count != source && count != result) {
    return (BlockLengths){.source_axis = source_axis};
  }
  return (BlockLengths){source_axis, dim_exact_divide(source, count),
                        dim_exact_divide(result, count)};
}

// A range that starts at an unknown place in a block may touch one block more.
static Box whole_blocks(Box box, const Dim *block) {
  const Dim *first = dim_floor_divide(box.begin, block);
  const Dim *into = dim_subtract(box.begin, dim_multiply(first, block));
  const Dim *last = dim_offset(block, -1);
  const Dim *reach = dim_add(dim_add(box.length, dim_is_constant(into) ? into : last), last);
  const Dim *count = dim_exact_divide(box.length, block);
  return box_range(box.axis, first,
                   count && dim_is(into, 0) ? count : dim_floor_divide(reach, block));
}

// Dividing by a length that may be 0 gives an atom, even where the division is exact.
static Box in_blocks(Box box, const Dim *block) {
  const Dim *first = dim_exact_divide(box.begin, block);
  const Dim *count = dim_exact_divide(box.length, block);
  return first && count ? box_range(box.axis, first, count) : whole_blocks(box, block);
}

static Box scaled(Box box, int axis, const Dim *factor) {
  return box_range(axis, dim_multiply(box.begin, factor), dim_multiply(box.length, factor));
}

static Box widen_reshape(Bounds *bounds, const Value *value, Box box) {
  BlockLengths block = block_lengths(bounds, value, box.axis);
  if (block.result && block.source == block.result) {
    return box;
  }
  if (!block.result || box.picks) {
    return widen_to_range(bounds, value, box);
  }
  bounds_note_blocks(bounds, box.begin, block.result);
  return scaled(in_blocks(box_covering(box), block.result), box.axis, block.result);
}

static const Dim *row_length(const Value *value, int axis) {
  Shape shape = value->type.shape;
  return shape_count(shape.dims[axis]->table, shape_part(shape, axis + 1, shape.rank));
}

// Where the length of a row is not a constant, their ratio bounds the count better than a quotient.
static Box rows_around(const Part *part, int source_axis) {
  enum { MOST_RATIO = 4 };
  const Dim *length = row_length(part->value, part->box.axis);
  const Dim *source = row_length(part->node->inputs[0], source_axis);
  Box rows = in_blocks(scaled(part->box, source_axis, length), source);
  for (int ratio = 1; ratio <= MOST_RATIO && !dim_is_constant(rows.length); ratio++) {
    if (dim_at_most(length, dim_scale(source, ratio)) ||
        dim_at_most(length, dim_offset(source, ratio - 1))) {
      rows.length = dim_offset(dim_scale(part->box.length, ratio), 1);
      break;
    }
  }
  return rows;
}

static void demand_reshape(Bounds *bounds, Part *part) {
  BlockLengths block = block_lengths(bounds, part->value, part->box.axis);
  if (!block.result) {
    part_demand(bounds, part, 0, rows_around(part, block.source_axis));
    return;
  }
  part_demand(bounds, part, 0,
              block.source == block.result
                  ? box_on_axis(part->box, block.source_axis)
                  : scaled(in_blocks(part->box, block.result), block.source_axis, block.source));
}

// The elements of the part's rows, on one axis.
static Value *flat_rows(PartBuilder *builder, const Part *part, Section rows) {
  Builder *nodes = builder->rewriter->builder;
  const Demand *demand = part->operands[0];
  int axis = demand->box.axis;
  Value *source = part_read(builder, demand);
  Shape shape = source->type.shape;
  const Dim *count = shape_count(nodes->dims, shape_part(shape, axis, shape.rank));
  source = build_reshape(nodes, source, shape_with(shape_part(shape, 0, axis + 1), axis, count));
  const Dim *length = row_length(part->value, part->box.axis);
  const Dim *held = dim_multiply(part_section(builder, demand->value, demand->box).start,
                                 row_length(demand->value, axis));
  return build_slice_axis(nodes, source, axis, dim_subtract(dim_multiply(rows.start, length), held),
                          dim_multiply(rows.count, length));
}

// The lengths are written as multiples of the number of blocks, so that the reshape stays a plain
// split or merge.
static Value *const *build_reshape_part(PartBuilder *builder, const Part *part) {
  Builder *nodes = builder->rewriter->builder;
  int axis = part->box.axis;
  Shape shape = part->value->type.shape;
  BlockLengths block = block_lengths(builder->bounds, part->value, axis);
  Value *source = NULL;
  const Dim *length = NULL;
  if (!block.result) {
    Section rows = part_section(builder, part->value, part->box);
    source = flat_rows(builder, part, rows);
    length = rows.count;
  } else if (block.source == block.result) {
    source = part_read(builder, part->operands[0]);
    length = source->type.shape.dims[block.source_axis];
  } else {
    Section section = box_section(part_box(builder, in_blocks(part->box, block.result)),
                                  dim_exact_divide(shape.dims[axis], block.result));
    source = part_read_section(builder, part->operands[0],
                               (Section){dim_multiply(section.start, block.source), 1,
                                         dim_multiply(section.count, block.source)});
    length = dim_multiply(section.count, block.result);
  }
  return part_result(builder, build_reshape(nodes, source, shape_with(shape, axis, length)));
}

const BoxRule reshape_rule = {widen_reshape, demand_reshape, build_reshape_part};

// Windows: a range of them covers a longer range of the operand, which is the overlap of tiles. A
// list of them needs the taps of each, end to end.

static Value *taps_of(Builder *builder, const Picks *picks, Value *windows) {
  const Attributes *with = picks->reader->attributes;
  const Dim *length = picks->value->type.shape.dims[with->axis];
  Type line = {SNUG_I64, shape_new(builder->dims, &length, 1)};
  Value *all = build_unfold(builder, build_iota(builder, line, dim_constant(builder->dims, 0)), 0,
                            with->dim, with->stride, with->dilation);
  return build_gather(builder, all, &windows, 1, 0);
}

static void demand_unfold(Bounds *bounds, Part *part) {
  const Node *node = part->node;
  const Attributes *with = node->attributes;
  Box box = part->box;
  if (box.picks) {
    Picks taps = {NULL, box, node->inputs[0], node, taps_of, .times = with->dim->constant};
    part_demand(bounds, part, 0,
                box_of_picks(bounds, box.axis, dim_scale(box.length, taps.times), taps));
    return;
  }
  const Dim *reach = dim_offset(dim_scale(dim_offset(with->dim, -1), with->dilation), 1);
  const Dim *length = dim_add(dim_scale(dim_offset(box.length, -1), with->stride), reach);
  part_demand(bounds, part, 0, box_range(box.axis, dim_scale(box.begin, with->stride), length));
}

static Value *const *build_unfold_part(PartBuilder *builder, const Part *part) {
  const Attributes *with = part->node->attributes;
  Value **operands = part_operands(builder, part);
  if (!part->box.picks) {
    return part_rebuild(builder, part, operands, NULL);
  }
  return part_result(builder, build_unfold(builder->rewriter->builder, operands[0], with->axis,
                                           with->dim, with->dim->constant, 1));
}

static Box widen_unfold(Bounds *bounds, const Value *value, Box box) {
  const Attributes *with = value->node->attributes;
  if (with->stride > value->node->inputs[0]->type.shape.dims[box.axis]->high) {
    return whole_box;
  }
  return widen_to_few(bounds, value, box, dim_is_constant(with->dim) ? with->dim->high : INT64_MAX);
}

const BoxRule unfold_rule = {widen_unfold, demand_unfold, build_unfold_part};
