// The arithmetic of boxes.
#include "passes/boxes/box.h"

#include <math.h>

#include "support/sizes.h"

enum {
  MOST_SLACK = 64, // Of a bound on the distance of two boxes that is not a constant.
  SHORT_GAP = 8,   // Boxes as near as this are merged however short they are.
};

Box box_on_axis(Box box, int axis) {
  box.axis = axis;
  return box;
}

Box box_shifted(Box box, const Dim *offset) {
  box.begin = dim_add(box.begin, offset);
  return box;
}

Box box_covering(Box box) {
  return box_range(box.axis, box.begin, dim_offset(dim_scale(box.length, box.step), 1 - box.step));
}

bool box_is_whole(Box box, Shape shape) {
  return box.axis == NO_AXIS || (box_is_range(box) && box.begin->high <= 0 &&
                                 dim_at_most(shape.dims[box.axis], dim_add(box.begin, box.length)));
}

// A constant from 0 that the dimension does not exceed, or -1 if none is found. Rounding to whole
// blocks leaves differences such as `x - 4 * (x // 4)`, whose intervals are far too wide.
static int64_t upper_bound(const Dim *dim) {
  if (dim_is_constant(dim)) {
    return size_max(dim->constant, 0);
  }
  for (int64_t bound = 0; bound <= MOST_SLACK; bound = 2 * bound + 1) {
    if (dim_at_most(dim, dim_constant(dim->table, bound))) {
      return bound;
    }
  }
  return -1;
}

static bool extend(Box *box, Box base, Box other) {
  const Dim *gap = dim_subtract(base.begin, other.begin);
  int64_t before = upper_bound(gap);
  int64_t after =
      before < 0 ? -1 : upper_bound(dim_subtract(dim_subtract(other.length, gap), base.length));
  if (after < 0 || size_add(before, after) > size_max(other.length->high, SHORT_GAP)) {
    return false;
  }
  *box = box_range(base.axis, dim_offset(base.begin, -before),
                   dim_offset(base.length, before + after));
  return true;
}

bool box_merge(Box *box, Box other) {
  if (box->axis != other.axis || box->step != other.step || box->picks != other.picks) {
    return false;
  }
  return (box->begin == other.begin && box->length == other.length) ||
         (box_is_range(other) && (extend(box, *box, other) || extend(box, other, *box)));
}

double box_share(Box box, Shape shape) {
  if (box.axis == NO_AXIS) {
    return 1;
  }
  double share = (double)box.length->high / fmax((double)shape.dims[box.axis]->high, 1);
  return box.picks ? share : fmin(share, 1);
}

// The count is written so that its interval ends at the box's length, since buffers are planned
// from it. For a tile that starts inside the axis, it is the usual length of a tile.
Section box_section(Box box, const Dim *extent) {
  const Dim *zero = dim_constant(extent->table, 0);
  const Dim *step = dim_constant(extent->table, box.step);
  const Dim *start = dim_max(box.begin, dim_modulo(box.begin, step));
  const Dim *left = dim_add(box.length, dim_min(dim_floor_divide(box.begin, step), zero));
  const Dim *room = dim_ceil_divide(dim_subtract(extent, start), box.step);
  return (Section){start, box.step, dim_max(dim_min(left, room), zero)};
}

Value *section_extract(Builder *builder, Value *part, int axis, Section held, Section wanted) {
  Shape shape = part->type.shape;
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    starts[i] = dim_constant(builder->dims, 0);
    steps[i] = 1;
  }
  starts[axis] = dim_floor_divide(dim_subtract(wanted.start, held.start),
                                  dim_constant(builder->dims, held.step));
  steps[axis] = wanted.step / held.step;
  return build_slice(builder, part, shape_with(shape, axis, wanted.count), starts, steps);
}
