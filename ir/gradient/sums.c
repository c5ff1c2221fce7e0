// Adds up the terms of each value's gradient.
//
// The gradient of a slice or a gather is never spread over a tensor of zeros of its own. Slices
// that lie side by side are joined by a concat; other parts are added in place to the rest of the
// sum. Terms of 16-bit floats are added in f32, and rounded once.
#include <stdlib.h>

#include "ir/gradient/backward.h"

Value *filled_like(Builder *builder, const Value *value, double number) {
  return build_broadcast(builder, number_like(builder, value, number), value->type.shape);
}

Value *number_like(Builder *builder, const Value *value, double number) {
  Element element = value->type.element;
  return build_scalar(builder, element, scalar_cast(SNUG_F64, element, (Scalar){.real = number}));
}

bool backward_wants(const Backward *backward, const Value *value) {
  return map_get(backward->active, value) != NULL;
}

static GradientSum *sum_of(Backward *backward, Value *value) {
  Context *context = backward->builder->context;
  GradientSum *sum = map_get(&backward->sums, value);
  if (!sum) {
    sum = NEW(context, GradientSum);
    map_put(context, &backward->sums, value, sum);
    PUSH(context, backward->summed, value);
  }
  return sum;
}

static Value *plus(Builder *builder, Value *sum, Value *term) {
  return sum ? build_binary(builder, &op_add, build_widened(builder, sum),
                            build_widened(builder, term))
             : term;
}

void backward_add(Backward *backward, Value *value, Value *gradient) {
  if (backward_wants(backward, value)) {
    GradientSum *sum = sum_of(backward, value);
    sum->whole = plus(backward->builder, sum->whole, gradient);
  }
}

static bool is_same_slice(SliceGradient a, SliceGradient b) {
  Shape shape = a.gradient->type.shape;
  bool is_same = shape_equal(shape, b.gradient->type.shape);
  for (int axis = 0; is_same && axis < shape.rank; axis++) {
    is_same = a.starts[axis] == b.starts[axis] && a.steps[axis] == b.steps[axis];
  }
  return is_same;
}

// A formula often spells one slice, such as `points[:, 0]`, several times. Those are one patch, so
// that they do not count as overlapping.
void backward_add_patch(Backward *backward, Value *value, SliceGradient patch) {
  enum { RECENT_PATCHES = 32 };
  if (!backward_wants(backward, value)) {
    return;
  }
  GradientSum *sum = sum_of(backward, value);
  for (int at = sum->patches.count - 1; at >= 0 && at >= sum->patches.count - RECENT_PATCHES;
       at--) {
    SliceGradient *known = &sum->patches.items[at];
    if (is_same_slice(*known, patch)) {
      known->gradient = plus(backward->builder, known->gradient, patch.gradient);
      return;
    }
  }
  PUSH(backward->builder->context, sum->patches, patch);
}

void backward_add_picks(Backward *backward, Value *value, GatherGradient picks) {
  if (backward_wants(backward, value)) {
    GradientSum *sum = sum_of(backward, value);
    PUSH(backward->builder->context, sum->picks, picks);
  }
}

// The axis along which all the slices are contiguous ranges, if they take every other axis whole.
// Otherwise -1.
static int cut_axis(const GradientSum *sum, Shape shape) {
  int cut = -1;
  FOR_EACH (patch, sum->patches) {
    for (int axis = 0; axis < shape.rank; axis++) {
      const Dim *length = patch.gradient->type.shape.dims[axis];
      bool is_whole = length == shape.dims[axis] && dim_is(patch.starts[axis], 0);
      if ((patch.steps[axis] != 1 && !dim_is(length, 1)) ||
          (!is_whole && cut >= 0 && cut != axis)) {
        return -1;
      }
      cut = is_whole ? cut : axis;
    }
  }
  return cut;
}

typedef struct ConcatPart {
  const Dim *start;
  Value *gradient;
  int number;
} ConcatPart;

static int compare_starts(const void *first, const void *second) {
  const ConcatPart *a = first;
  const ConcatPart *b = second;
  int order = (a->start->high > b->start->high) - (a->start->high < b->start->high);
  return order ? order : a->number - b->number;
}

// Adds zeros up to `end`, unless there is no gap.
static void add_gap(Builder *builder, Values *parts, Type type, int axis, const Dim *start,
                    const Dim *end) {
  if (start != end) {
    type.shape = shape_with(type.shape, axis, dim_subtract(end, start));
    PUSH(builder->context, *parts, build_filled(builder, type, (Scalar){0}));
  }
}

// The patches as one concat, or null if they may overlap.
static Value *joined_patches(Builder *builder, const GradientSum *sum, Type type) {
  int axis = cut_axis(sum, type.shape);
  if (axis < 0) {
    return NULL;
  }
  ConcatPart *pieces = NEW_ARRAY(builder->context, ConcatPart, sum->patches.count);
  FOR_EACH (patch, sum->patches) {
    pieces[patch_at] = (ConcatPart){patch.starts[axis], patch.gradient, patch_at};
  }
  qsort(pieces, (size_t)sum->patches.count, sizeof(ConcatPart), compare_starts);
  Values parts = {0};
  const Dim *end = dim_constant(builder->dims, 0);
  for (const ConcatPart *piece = pieces; piece < pieces + sum->patches.count; piece++) {
    if (!dim_at_most(end, piece->start)) {
      return NULL;
    }
    add_gap(builder, &parts, type, axis, end, piece->start);
    PUSH(builder->context, parts, build_cast(builder, piece->gradient, type.element));
    end = dim_add(piece->start, piece->gradient->type.shape.dims[axis]);
  }
  if (!dim_at_most(end, type.shape.dims[axis])) {
    return NULL;
  }
  add_gap(builder, &parts, type, axis, end, type.shape.dims[axis]);
  return build_concat(builder, parts.items, parts.count, axis);
}

// The tensor into which slices and gathered rows are added: the sum of the whole terms, or zeros.
// For 16-bit floats it is an f32 if an element may get several terms.
static Value *base_of(Builder *builder, const GradientSum *sum, const Value *value, bool adds_up) {
  Value *base = sum->whole ? sum->whole : filled_like(builder, value, 0);
  return adds_up ? build_widened(builder, base) : base;
}

static void add_patches(Builder *builder, GradientSum *sum, const Value *value) {
  Value *joined = sum->whole ? NULL : joined_patches(builder, sum, value->type);
  for (int i = 0; !joined && i < sum->patches.count; i++) {
    SliceGradient patch = sum->patches.items[i];
    Value *base = base_of(builder, sum, value, sum->whole || sum->patches.count > 1);
    Value *old = sum->whole ? build_slice(builder, base, patch.gradient->type.shape, patch.starts,
                                          patch.steps)
                            : NULL;
    Value *part = build_cast(builder, plus(builder, old, patch.gradient), base->type.element);
    sum->whole = build_update(builder, base, part, patch.starts, patch.steps);
  }
  sum->whole = joined ? joined : sum->whole;
  sum->patches.count = 0;
}

// One scatter rounds once by itself.
static void add_picks(Builder *builder, GradientSum *sum, const Value *value) {
  FOR_EACH (picks, sum->picks) {
    Value *base = base_of(builder, sum, value, sum->picks.count > 1);
    sum->whole =
        build_scatter(builder, base, build_cast(builder, picks.gradient, base->type.element),
                      picks.indices.items, picks.indices.count, picks.batch_rank, COMBINE_SUM);
  }
  sum->picks.count = 0;
}

Value *backward_total(Backward *backward, const Value *value) {
  GradientSum *sum = map_get(&backward->sums, value);
  if (!sum) {
    return NULL;
  }
  if (sum->patches.count > 0) {
    add_patches(backward->builder, sum, value);
  }
  add_picks(backward->builder, sum, value);
  if (sum->whole && !sum->whole->name && value->name) {
    sum->whole->name = string_format(backward->builder->context, "d_%s", value->name);
  }
  return sum->whole;
}

Value *backward_gradient(Backward *backward, const Value *value) {
  Value *total = backward_total(backward, value);
  return total ? build_cast(backward->builder, total, value->type.element) : NULL;
}

Value *backward_gradient_or_zeros(Backward *backward, const Value *value) {
  Value *gradient = backward_gradient(backward, value);
  return gradient ? gradient : filled_like(backward->builder, value, 0);
}
