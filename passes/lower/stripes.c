// Proves that a loop can stack its result over a value that it reads, stripe by stripe.
//
// A stripe is the part of a stacked result that one round writes. If each round reads the old value
// only within its own stripe, the rounds cannot disturb each other, in any order. Within the round
// the usual rule holds: the stripe is written after its last reader, or by a kernel that reads each
// element just where it writes it. So an optimiser that `stream` has cut into tiles still works in
// place.
#include "passes/analysis/inspect.h"
#include "passes/lower/lower.h"

// The value whose place is offered, and how a block reads it.
typedef struct OldValue {
  const Lowerer *lowerer;
  Offer offer;
  const Node *loop; // For `test_node`, as are the next two.
  Stack stack;
  bool strays;
} OldValue;

static bool is_dense_slice(const Value *value) {
  bool is = value_is(value, &op_slice);
  for (int axis = 0; is && axis < value->type.shape.rank; axis++) {
    is = value->node->attributes->steps[axis] == 1;
  }
  return is;
}

// Whether the value is the old one in the offer's frame, or slices of that.
static bool is_box(const OldValue *old, const Value *value) {
  while (is_dense_slice(value) || value_is(value, &op_require)) {
    value = value->node->inputs[0];
  }
  return shape_equal(value->type.shape, old->offer.frame) &&
         value_under(value, &op_reshape) == old->offer.old;
}

// Where a box starts on one axis of the frame.
static const Dim *box_start(const OldValue *old, const Value *box, int axis) {
  const Dim *start = dim_constant(old->lowerer->module->dims, 0);
  for (; value_is(box, &op_slice) || value_is(box, &op_require); box = box->node->inputs[0]) {
    start = value_is(box, &op_slice) ? dim_add(start, box->node->attributes->starts[axis]) : start;
  }
  return start;
}

static bool is_repeated_operand(const Node *node, int operand) {
  return operand > 0 && node->inputs[operand] == node->inputs[operand - 1];
}

static bool reads(const Lowerer *lowerer, const Value *value, const Value *stored) {
  return lowerer->is_stored[value->id] || value_is(value, &op_bind)
             ? value == stored
             : node_reads(lowerer, value->node, stored);
}

bool node_reads(const Lowerer *lowerer, const Node *node, const Value *stored) {
  for (int i = 0; i < node->operand_count; i++) {
    if (!is_repeated_operand(node, i) && reads(lowerer, node->inputs[i], stored)) {
      return true;
    }
  }
  return false;
}

static bool reads_old(const OldValue *old, const Value *value) {
  return reads(old->lowerer, value, old->offer.old);
}

// Whether the box, or a larger one that it is cut from, lies within the round's stripe.
static bool is_in_stripe(const OldValue *old, const Value *box) {
  int axis = old->stack.axis;
  for (; value_is(box, &op_slice) || value_is(box, &op_require); box = box->node->inputs[0]) {
    const Dim *start = dim_subtract(box_start(old, box, axis), old->offer.origin.dims[axis]);
    const Dim *end = dim_add(start, box->type.shape.dims[axis]);
    if (start->low >= 0 &&
        (dim_at_most(end, old->offer.shape.dims[axis]) || dim_at_most(end, old->stack.step))) {
      return true;
    }
  }
  return false;
}

// An operand that the loop itself computes has been tested at its own node.
static void test_node(void *data, Node *node) {
  OldValue *old = data;
  for (int i = 0; i < node->operand_count && !is_box(old, node->results[0]); i++) {
    const Value *operand = node->inputs[i];
    old->strays |= is_box(old, operand) ? !is_in_stripe(old, operand)
                                        : !block_encloses(old->loop->blocks[0], operand->block) &&
                                              reads_old(old, operand);
  }
}

Offer stripe_offer(Lowerer *lowerer, Offer whole, const Value *result) {
  const Node *loop = result->node;
  Stack stack = loop->attributes->stacks[result->index - loop->operand_count];
  const Dim *start = dim_multiply(loop->attributes->symbol->dim, stack.step);
  Shape shape = result->type.shape;
  Shape part = loop->blocks[0]->results.items[result->index]->type.shape;
  Offer offer = {place_part(lowerer, whole.place, shape, part, stack.axis, start), .shape = part};
  if (whole.old && (whole.origin.rank == 0 || shape_equal(whole.shape, shape))) {
    DimTable *dims = lowerer->module->dims;
    Shape origin = whole.origin;
    for (int axis = origin.rank; axis < shape.rank; axis++) {
      origin = shape_join(dims, origin, (Shape){1, (const Dim *[]){dim_constant(dims, 0)}});
    }
    offer.old = whole.old;
    offer.frame = whole.origin.rank > 0 ? whole.frame : shape;
    offer.origin = shape_with(origin, stack.axis, dim_add(origin.dims[stack.axis], start));
  }
  return offer;
}

// A loop that fails halfway must leave a state as it was.
bool loop_reads_own_stripes(Lowerer *lowerer, Offer whole, const Value *result) {
  const Node *loop = result->node;
  if (whole.place.buffer->space == SPACE_STATE && node_can_fail(loop)) {
    return false;
  }
  OldValue old = {lowerer, stripe_offer(lowerer, whole, result), loop,
                  .stack = loop->attributes->stacks[result->index - loop->operand_count]};
  if (!old.offer.old) {
    return false;
  }
  old.strays = node_reads(lowerer, loop, whole.old);
  block_walk(loop->blocks[0], test_node, &old);
  return !old.strays;
}

// Whether each element of the value is made from no element of the old one but that in the same
// position of the stripe.
static bool is_aligned(const OldValue *old, const Value *value) {
  if (is_box(old, value)) {
    bool is_stripe = shape_equal(value->type.shape, old->offer.shape);
    for (int axis = 0; is_stripe && axis < value->type.shape.rank; axis++) {
      is_stripe = box_start(old, value, axis) == old->offer.origin.dims[axis];
    }
    return is_stripe;
  }
  bool keeps_positions = !old->lowerer->is_stored[value->id] &&
                         (value->node->op->class == CLASS_ELEMENTWISE ||
                          value_is(value, &op_reshape) || value_is(value, &op_require));
  for (int i = 0; keeps_positions && i < value->node->operand_count; i++) {
    if (!is_repeated_operand(value->node, i) && !is_aligned(old, value->node->inputs[i])) {
      return false;
    }
  }
  return keeps_positions || !reads_old(old, value);
}

bool group_reads_stripe_in_place(const Lowerer *lowerer, Offer stripe, const Group *group) {
  OldValue old = {lowerer, .offer = stripe};
  bool is_in_place = true;
  FOR_EACH (node, group->nodes) {
    bool keeps_positions = node->op->class == CLASS_ELEMENTWISE ||
                           (node->op == &op_reduce && group->kind == GROUP_ROW);
    for (int i = 0; i < node->operand_count; i++) {
      is_in_place &=
          keeps_positions ? is_aligned(&old, node->inputs[i]) : !reads_old(&old, node->inputs[i]);
    }
  }
  return is_in_place;
}
