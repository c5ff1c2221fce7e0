// Finds the room for lengths that a loop changes, and moves such tensors in and out of a round.
#include "frontend/eval/growth.h"

#include "frontend/eval/ragged.h"
#include "frontend/eval/size_bounds.h"
#include "frontend/tensors/tensors.h"
#include "support/sizes.h"

struct CarriedLength {
  const char *name;
  const Dim *initial;
  const Dim *before; // A symbol: the length when the latest round began.
  const Dim *after;
  const Dim *room; // Null while it is not known.
  int64_t least;
  bool has_own_room;
};

// While the room is not known, it is far more than the length starts with.
static const Dim *room_of(const CarriedLength *length) {
  enum { LEAST_TRIAL_ROOM = 1 << 16 };
  int64_t trial = size_max(LEAST_TRIAL_ROOM, size_multiply(length->initial->high, 2));
  return length->room ? length->room : dim_constant(length->initial->table, trial);
}

static Type buffer_type(const CarriedTensor *tensor) {
  Type type = tensor->type;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (tensor->lengths[axis]) {
      type.shape = shape_with(type.shape, axis, room_of(tensor->lengths[axis]));
    }
  }
  return type;
}

static bool is_like(const CarriedTensor *tensor, Type type) {
  return type.element == tensor->type.element && type.shape.rank == tensor->type.shape.rank;
}

bool growth_observe(Growth *growth, CarriedTensor *tensor, const Value *after, const char *name) {
  Evaluator *evaluator = growth->evaluator;
  bool has_found = false;
  for (int axis = 0; is_like(tensor, after->type) && axis < after->type.shape.rank; axis++) {
    const Dim *initial = tensor->type.shape.dims[axis];
    const Dim *next = after->type.shape.dims[axis];
    if (!tensor->lengths[axis] && dim_meeting(evaluator, next, initial) != initial) {
      tensor->lengths[axis] = budget_allocate(evaluator->budget, 1, sizeof(CarriedLength));
      tensor->lengths[axis]->name =
          name ? size_name_of(evaluator, name) : size_name_for(evaluator, after);
      tensor->lengths[axis]->initial = initial;
      PUSH(evaluator->context, growth->lengths, tensor->lengths[axis]);
      has_found = true;
    }
    if (tensor->lengths[axis]) {
      tensor->lengths[axis]->after = next;
    }
  }
  for (int i = 0; has_found && i < growth->lengths.count; i++) {
    growth->lengths.items[i]->room = NULL;
    growth->lengths.items[i]->least = 0;
  }
  growth->is_unsettled |= has_found;
  return has_found;
}

// The most that the length can be after a round, from what it was before. Null if that depends on
// another length whose room is not known yet.
static const Dim *most_after(const Growth *growth, const CarriedLength *length) {
  int first_other = 0;
  FOR_EACH (other, growth->lengths) {
    first_other = (int)size_max(first_other, other->before->symbols.items[0]->id + 1);
  }
  const Dim *most = bound_before_symbol(length->after, first_other);
  most = most ? most : dim_constant(length->after->table, length->after->high);
  FOR_EACH (other, growth->lengths) {
    const Symbol *symbol = other->before->symbols.items[0];
    if (other != length && most && dim_mentions(most, symbol)) {
      most = other->room ? dim_substitute(most, symbol, other->room) : NULL;
    }
  }
  return most;
}

static const Dim *lesser_room(const Dim *a, const Dim *b) {
  return !a || b->high < a->high ? b : a;
}

// The room that follows from the formula, or null.
static const Dim *own_room(const Growth *growth, const ControlRegion *region,
                           const CarriedLength *length, const Dim *most) {
  const Symbol *symbol = length->before->symbols.items[0];
  if (dim_at_most(most, length->before)) {
    return length->initial;
  }
  const Dim *room = NULL;
  if (!dim_mentions(most, symbol) || most->high < symbol->high) {
    room = dim_max(length->initial, outer_bound(region, most));
  }
  const Dim *gain = dim_subtract(most, length->before);
  if (!dim_mentions(gain, symbol) &&
      size_multiply(gain->high, growth->most_rounds->high) < INT32_MAX) {
    const Dim *total = dim_multiply(growth->most_rounds, outer_bound(region, gain));
    room = lesser_room(room, dim_add(length->initial, total));
  }
  return room;
}

// `own` may be null.
static void give_room(Growth *growth, CarriedLength *length, const Dim *own) {
  const Dim *gain = dim_subtract(length->after, length->before);
  int64_t first = size_max(length->initial->low, 0);
  int64_t reached = size_add(first, size_multiply(size_max(gain->low, 0), growth->fewest_rounds));
  SizeRequest request = {length->name, reached, own ? own->high : NO_SIZE_BOUND, NULL};
  SizeBound bound = size_bound(growth->evaluator, request);
  length->has_own_room = bound.is_own;
  length->room = own && bound.is_own ? own : dim_constant(gain->table, bound.most);
  length->least = dim_at_most(length->before, length->after) ? first : 0;
}

// Lengths that depend on each other in a circle get their room from the options.
void growth_settle(Growth *growth, const ControlRegion *region) {
  for (bool has_settled = true; has_settled;) {
    has_settled = false;
    FOR_EACH (length, growth->lengths) {
      const Dim *most = length->room ? NULL : most_after(growth, length);
      if (most) {
        give_room(growth, length, own_room(growth, region, length, most));
        has_settled = true;
      }
    }
  }
  FOR_EACH (length, growth->lengths) {
    if (!length->room) {
      give_room(growth, length, NULL);
    }
  }
  growth->is_unsettled = false;
}

void carried_declare(Growth *growth, const CarriedTensor *tensor, Values *parameters) {
  Builder *builder = growth->evaluator->builder;
  PUSH(builder->context, *parameters, builder_parameter(builder, buffer_type(tensor), NULL));
  for (int axis = 0; axis < tensor->type.shape.rank; axis++) {
    if (tensor->lengths[axis]) {
      PUSH(builder->context, *parameters,
           builder_parameter(builder, (Type){.element = SNUG_I64}, NULL));
    }
  }
}

Value *carried_take(Growth *growth, CarriedTensor *tensor, Value *const **values) {
  tensor->buffer = *(*values)++;
  Shape shape = tensor->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    CarriedLength *length = tensor->lengths[axis];
    if (length) {
      length->before = bind_length(growth->evaluator, *(*values)++, length->name, length->least,
                                   room_of(length));
      shape = shape_with(shape, axis, length->before);
    }
  }
  tensor->value = corner_of(growth->evaluator, tensor->buffer, shape);
  return tensor->value;
}

// `x`, once a tensor of this shape is known to have room.
static Value *require_room(Growth *growth, const CarriedTensor *tensor, Shape shape, Value *x) {
  Context *context = growth->evaluator->context;
  for (int axis = 0; axis < shape.rank; axis++) {
    const CarriedLength *length = tensor->lengths[axis];
    if (length) {
      const char *advice =
          length->has_own_room
              ? ""
              : string_format(context, "; compile with --max-size %s=N for a larger N",
                              length->name);
      x = require_at_most(growth->evaluator, x, shape.dims[axis], room_of(length),
                          string_format(context, "`%s` grows to {0}, beyond its bound {1}%s",
                                        length->name, advice));
    }
  }
  return x;
}

static void add_lengths(Growth *growth, const CarriedTensor *tensor, Shape shape, Values *values) {
  for (int axis = 0; axis < shape.rank; axis++) {
    if (tensor->lengths[axis]) {
      PUSH(growth->evaluator->context, *values,
           operand_of(growth->evaluator, object_dim(shape.dims[axis]), SNUG_I64));
    }
  }
}

void carried_start(Growth *growth, const CarriedTensor *tensor, Value *initial, Values *values) {
  Shape shape = initial->type.shape;
  initial = require_room(growth, tensor, shape, initial);
  PUSH(growth->evaluator->context, *values,
       padded_to(growth->evaluator, initial, buffer_type(tensor).shape));
  add_lengths(growth, tensor, shape, values);
}

// What is appended to the tensor is all that has to be written, so n rounds take linear time.
static Value *written_to_buffer(Growth *growth, const CarriedTensor *tensor, Value *after) {
  Evaluator *evaluator = growth->evaluator;
  Shape shape = after->type.shape;
  const Node *node = after->node;
  if (!node || node->op != &op_concat || node->inputs[0] != tensor->value) {
    return placed_in(evaluator, tensor->buffer, require_room(growth, tensor, shape, after), 0,
                     NULL);
  }
  int axis = node->attributes->axis;
  const Dim *start = tensor->value->type.shape.dims[axis];
  Value *buffer = tensor->buffer;
  for (int i = 1; i < node->operand_count; i++) {
    Value *part = require_room(growth, tensor, shape, node->inputs[i]);
    buffer = placed_in(evaluator, buffer, part, axis, start);
    start = dim_add(start, part->type.shape.dims[axis]);
  }
  return buffer;
}

void carried_give(Growth *growth, const CarriedTensor *tensor, Object after, const char *path,
                  Values *results) {
  Type type = tensor->type;
  bool changes = false;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (tensor->lengths[axis] && after.kind == OBJECT_TENSOR &&
        is_like(tensor, after.value->type)) {
      type.shape = shape_with(type.shape, axis, after.value->type.shape.dims[axis]);
      changes = true;
    }
  }
  Value *value = conform(growth->evaluator, after, type, path, " in every round of the loop");
  PUSH(growth->evaluator->context, *results,
       changes ? written_to_buffer(growth, tensor, value) : value);
  add_lengths(growth, tensor, type.shape, results);
}
