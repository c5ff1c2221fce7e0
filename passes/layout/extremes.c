// Finds the place of a largest or smallest element by two reductions, in place of a top-k of one:
// the extreme itself, and the first place that holds it.
//
// Reductions take their terms as they are computed, along any axis and in rows of any length. The
// runtime's top-k wants stored rows, and pays for each. It is left only long rows of f32, which it
// reads once.
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

bool node_finds_extreme(const Target *target, const Node *node) {
  if (target->kind != TARGET_CPU || node->op != &op_topk) {
    return false;
  }
  enum { LONG_ROW = 512 };
  const Value *x = node->inputs[0];
  int last = x->type.shape.rank - 1;
  int64_t length = x->type.shape.dims[last]->high;
  bool suits_top_k = x->type.element == SNUG_F32 && length > LONG_ROW && !value_is_walked_across(x);
  return dim_is(node->results[0]->type.shape.dims[last], 1) && length < INT32_MAX && !suits_top_k;
}

// In the order of top-k every NaN is above all numbers. So where the smallest is sought, a row of
// NaN has no element that is marked.
static Value *is_extreme(Builder *builder, Value *x, bool largest) {
  Shape shape = x->type.shape;
  uint32_t last = 1U << (shape.rank - 1);
  Element element = x->type.element;
  Value *is_nan =
      snug_element_is_float(element) ? build_binary(builder, &op_not_equal, x, x) : NULL;
  Value *terms = x;
  if (is_nan && !largest) {
    terms =
        build_where(builder, is_nan, build_scalar(builder, element, scalar_highest(element)), x);
  }
  Value *extreme = build_reduce(builder, terms, last, largest ? COMBINE_MAX : COMBINE_MIN);
  Value *is_equal =
      build_binary(builder, &op_equal, x, build_spread(builder, extreme, shape, last));
  return is_nan && largest ? build_binary(builder, &op_or, is_equal, is_nan) : is_equal;
}

Value *build_place_of_extreme(Builder *builder, Value *x, bool largest) {
  Shape shape = x->type.shape;
  int last = shape.rank - 1;
  Value *none = build_scalar(builder, SNUG_I32, scalar_highest(SNUG_I32));
  Value *places = build_iota(builder, (Type){SNUG_I32, shape_part(shape, last, shape.rank)},
                             dim_constant(builder->dims, 0));
  places = build_where(builder, is_extreme(builder, build_widened(builder, x), largest),
                       build_broadcast(builder, places, shape), none);
  Value *first = build_reduce(builder, places, 1U << last, COMBINE_MIN);
  first = build_where(builder, build_binary(builder, &op_equal, first, none),
                      build_scalar(builder, SNUG_I32, (Scalar){0}), first);
  return build_reshape(builder, build_cast(builder, first, SNUG_I64),
                       shape_with_ones(shape, 1U << last));
}
