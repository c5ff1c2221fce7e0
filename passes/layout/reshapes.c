// Relates the axes on the two sides of a reshape, so that a transpose can be sunk through it.
//
// A position is a number in a mixed radix, whose digits are the axes. Where the leading axes of
// both shapes have the same count, the digits before and after are independent.
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"

static const Dim *count_before(DimTable *dims, Shape shape, int axis) {
  return shape_count(dims, shape_part(shape, 0, axis));
}

// Whether only axes of length 1 lie between the two, in this order.
static bool are_neighbours(Shape shape, int first, int second) {
  for (int axis = first + 1; axis < second; axis++) {
    if (!dim_is(shape.dims[axis], 1)) {
      return false;
    }
  }
  return first < second;
}

// For each axis of `shape`, the first of the axes under the transpose that it is cut from. Returns
// false if some axis would join ones that are no neighbours there.
static bool find_sources(DimTable *dims, const Node *transpose, Shape shape, int *sources) {
  Shape from = transpose->results[0]->type.shape;
  int previous = -1;
  for (int axis = 0; axis < from.rank; axis++) {
    if (dim_is(from.dims[axis], 1)) {
      continue;
    }
    int source = transpose->attributes->permutation[axis];
    int cut = shape_leading_rank(shape, count_before(dims, from, axis));
    if (cut < 0 && !are_neighbours(transpose->inputs[0]->type.shape, previous, source)) {
      return false;
    }
    for (int i = cut; cut >= 0 && i < shape.rank; i++) {
      sources[i] = source;
    }
    previous = source;
  }
  return true;
}

Value *build_reshape_under_transpose(Builder *builder, const Node *transpose, Shape shape) {
  int sources[MAX_RANK] = {0};
  if (!find_sources(builder->dims, transpose, shape, sources)) {
    return NULL;
  }
  // The long axes are sorted by their sources, and those of length 1 stay where they are.
  int places[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    places[count] = axis;
    count += !dim_is(shape.dims[axis], 1);
  }
  int permutation[MAX_RANK];
  Shape inner = shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    permutation[axis] = axis;
  }
  for (int i = 0; i < count; i++) {
    int earlier = 0;
    for (int j = 0; j < count; j++) {
      earlier += sources[places[j]] < sources[places[i]] + (j < i);
    }
    permutation[places[i]] = places[earlier];
    inner = shape_with(inner, places[earlier], shape.dims[places[i]]);
  }
  return build_transpose(builder, build_reshape(builder, transpose->inputs[0], inner), permutation);
}

Covered reshape_covered(DimTable *dims, Shape from, Shape to, uint32_t axes) {
  Covered covered = {.rest = to};
  for (int begin = 0, end = 0; begin < to.rank; begin = end + 1) {
    for (end = begin; axes >> end & 1;) {
      end++;
    }
    const Dim *left = shape_count(dims, shape_part(to, begin, end));
    for (int axis = 0; begin < end && axis < from.rank; axis++) {
      if (!dim_is(from.dims[axis], 1) &&
          dim_exact_divide(count_before(dims, from, axis), count_before(dims, to, begin)) &&
          dim_exact_divide(count_before(dims, to, end), count_before(dims, from, axis + 1))) {
        covered.axes |= 1U << axis;
        left = dim_exact_divide(left, from.dims[axis]);
      }
    }
    if (begin < end) {
      covered.rest =
          shape_with(shape_with_ones(covered.rest, axes_from(begin, end - begin)), begin, left);
    }
  }
  return covered;
}
