// What loops and branches share for results whose sizes differ.
#include "frontend/eval/ragged.h"

bool is_inner_dim(const ControlRegion *region, const Dim *dim) {
  return !dim_is_constant(dim) && LAST(dim->symbols)->id >= region->first_symbol;
}

// A symbol's limit has only older symbols, so replacing the newest one again and again ends.
const Dim *bound_before_symbol(const Dim *dim, int first_symbol) {
  while (dim && !dim_is_constant(dim) && LAST(dim->symbols)->id >= first_symbol) {
    dim = dim_bound(dim, LAST(dim->symbols), true);
  }
  return dim;
}

const Dim *outer_bound(const ControlRegion *region, const Dim *dim) {
  const Dim *bound = bound_before_symbol(dim, region->first_symbol);
  bound = bound && bound->high <= dim->high ? bound : dim_constant(dim->table, dim->high);
  return dim_max(bound, dim_constant(dim->table, 0));
}

const Dim *dim_meeting(Evaluator *evaluator, const Dim *dim, const Dim *other) {
  return map_get(&evaluator->windows, dim) == other ? other : dim;
}

static const Dim **origin(Evaluator *evaluator, int rank) {
  const Dim **starts = budget_allocate(evaluator->budget, rank, sizeof *starts);
  for (int axis = 0; axis < rank; axis++) {
    starts[axis] = dim_constant(evaluator->dims, 0);
  }
  return starts;
}

Value *placed_in(Evaluator *evaluator, Value *buffer, Value *x, int axis, const Dim *start) {
  const Dim **starts = origin(evaluator, x->type.shape.rank);
  if (start) {
    starts[axis] = start;
  }
  return build_update(evaluator->builder, buffer, x, starts, NULL);
}

Value *padded_to(Evaluator *evaluator, Value *x, Shape room) {
  if (shape_equal(x->type.shape, room)) {
    return x;
  }
  Value *zeros = build_filled(evaluator->builder, (Type){x->type.element, room}, (Scalar){0});
  return dim_is(shape_count(evaluator->dims, x->type.shape), 0)
             ? zeros
             : placed_in(evaluator, zeros, x, 0, NULL);
}

Value *corner_of(Evaluator *evaluator, Value *buffer, Shape shape) {
  return build_slice(evaluator->builder, buffer, shape, origin(evaluator, shape.rank), NULL);
}

const Dim *bind_length(Evaluator *evaluator, Value *length, const char *name, int64_t least,
                       const Dim *room) {
  const Symbol *symbol = symbol_up_to(SYMBOL_DERIVED, name, least, room);
  build_bind(evaluator->builder, length, symbol, BIND_IN_RANGE);
  return symbol->dim;
}
