// Lowers the operations that write a tensor in parts: concat, update and scatter.
#include "passes/inspect.h"
#include "passes/lower/lower.h"

// Parts up to this size share a kernel, as many as the fan-in limit allows.
enum { SMALL_PART_BYTES = 16 << 10, MOST_PARTS = 32 };

static void add_part(Maker *maker, const Value *part, Place place) {
  Stage *stage = maker_stage(maker);
  Shape shape = part->type.shape;
  Shape index = maker_axes(maker, &stage->axes, shape);
  stage->result = maker_read(maker, part, index);
  stage->destination =
      maker_address(maker, place.buffer, part->type.element,
                    place_position(maker->lowerer, place, (Layout){0}, shape, index), true);
}

static bool is_in_place(Lowerer *lowerer, const Value *part, Place place) {
  const Value *root = value_under(part, &op_reshape);
  return lowerer->is_stored[root->id] && place_equal(place_of(lowerer, root), place);
}

// A part that its producer wrote in place is skipped, so each byte moves once.
void lower_concat(Lowerer *lowerer, const Node *node) {
  const Value *whole = node->results[0];
  int axis = node->attributes->axis;
  const Dim *start = dim_constant(lowerer->module->dims, 0);
  Maker maker = maker_new(lowerer, node, whole);
  for (int i = 0; i < node->operand_count; i++) {
    const Value *part = node->inputs[i];
    Place place = place_part(lowerer, place_of(lowerer, whole), whole->type.shape, part->type.shape,
                             axis, start);
    start = dim_add(start, part->type.shape.dims[axis]);
    if (value_bytes(part) == 0 || is_in_place(lowerer, part, place)) {
      continue;
    }
    if (value_bytes(part) > SMALL_PART_BYTES) {
      lower_copy(lowerer, part, place);
      continue;
    }
    int operands = maker.step->operands.count;
    add_part(&maker, part, place);
    int stages = maker.kernel->stages.count;
    if (stages > 1 &&
        (stages > MOST_PARTS || maker.step->operands.count > lowerer->target->max_fan_in)) {
      maker.kernel->stages.count--;
      maker.step->operands.count = operands;
      maker_finish(&maker, false);
      maker = maker_new(lowerer, node, whole);
      add_part(&maker, part, place);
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
  stage->result = maker_read(&maker, part, index);
  const Dim *at[MAX_RANK];
  for (int i = 0; i < index.rank; i++) {
    at[i] =
        dim_add(node->attributes->starts[i], dim_scale(index.dims[i], node->attributes->steps[i]));
  }
  stage->destination = maker_value_address(&maker, whole, (Shape){index.rank, at}, true);
  maker_finish(&maker, true);
}

// Indices may repeat, so one thread writes in order, and vectors only lie along an axis that the
// indices do not choose.
void lower_scatter(Lowerer *lowerer, const Node *node) {
  const Value *whole = node->results[0];
  const Value *updates = node->inputs[1];
  Element element = whole->type.element;
  Shape shape = updates->type.shape;
  lower_copy(lowerer, node->inputs[0], place_of(lowerer, whole));
  Maker maker = maker_new(lowerer, node, whole);
  Stage *stage = maker_stage(&maker);
  Shape index = maker_axes(&maker, &stage->axes, shape);
  stage->result = maker_read(&maker, updates, index);
  stage->destination =
      maker_value_address(&maker, whole, maker_table_index(&maker, node, 2, index), true);
  if (node->attributes->combiner != COMBINE_NONE) {
    Instruction old = {.kind = INSTRUCTION_LOAD, .element = element, .address = stage->destination};
    int terms[] = {maker_add(&maker, old), stage->result};
    stage->result = maker_apply(&maker, combiner_op(node->attributes->combiner), element, terms, 2);
  }
  if (shape_bound(shape_part(shape, node->inputs[2]->type.shape.rank, shape.rank)) <= 1) {
    stage->vector_axis = NO_VECTOR;
  }
  maker_finish(&maker, false);
}
