// Shapes, and the positions of elements in storage.
#include "ir/type.h"

#include "support/sizes.h"

Shape shape_new(DimTable *table, const Dim *const *dims, int rank) {
  Context *context = table->context;
  if (rank > MAX_RANK) {
    fail_at(context, context->location, "a tensor may have at most %d axes, and this one has %d",
            MAX_RANK, rank);
  }
  return (Shape){rank, COPY_ARRAY(context, const Dim *, dims, rank)};
}

Shape shape_with(Shape shape, int axis, const Dim *dim) {
  const Dim **dims = COPY_ARRAY(dim->table->context, const Dim *, shape.dims, shape.rank);
  dims[axis] = dim;
  return (Shape){shape.rank, dims};
}

Shape shape_with_ones(Shape shape, uint32_t axes) {
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axes >> axis & 1) {
      shape = shape_with(shape, axis, dim_constant(shape.dims[axis]->table, 1));
    }
  }
  return shape;
}

Shape shape_of_axes(DimTable *table, Shape shape, uint32_t axes) {
  const Dim *dims[MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axes >> axis & 1) {
      dims[rank++] = shape.dims[axis];
    }
  }
  return shape_new(table, dims, rank);
}

Shape shape_join(DimTable *table, Shape first, Shape second) {
  const Dim *dims[2 * MAX_RANK];
  for (int i = 0; i < first.rank + second.rank; i++) {
    dims[i] = i < first.rank ? first.dims[i] : second.dims[i - first.rank];
  }
  return shape_new(table, dims, first.rank + second.rank);
}

Shape shape_with_rank(DimTable *table, Shape shape, int rank) {
  const Dim *one = dim_constant(table, 1);
  while (shape.rank < rank) {
    shape = shape_join(table, (Shape){1, &one}, shape);
  }
  return shape;
}

void permutation_with_last(int rank, uint32_t axes, int *permutation) {
  for (int axis = 0, next[] = {0, rank - __builtin_popcount(axes)}; axis < rank; axis++) {
    permutation[next[axes >> axis & 1]++] = axis;
  }
}

void permutation_invert(const int *permutation, int rank, int *inverse) {
  for (int i = 0; i < rank; i++) {
    inverse[permutation[i]] = i;
  }
}

bool shape_equal(Shape a, Shape b) {
  bool is_equal = a.rank == b.rank;
  for (int i = 0; is_equal && a.dims != b.dims && i < a.rank; i++) {
    is_equal = a.dims[i] == b.dims[i];
  }
  return is_equal;
}

bool shape_is_constant(Shape shape) {
  for (int i = 0; i < shape.rank; i++) {
    if (!dim_is_constant(shape.dims[i])) {
      return false;
    }
  }
  return true;
}

const Dim *shape_count(DimTable *table, Shape shape) {
  return dim_product(table, shape.dims, shape.rank);
}

const Dim *shape_position(DimTable *table, Shape shape, Shape index) {
  const Dim *position = dim_constant(table, 0);
  for (int i = 0; i < shape.rank; i++) {
    position = dim_add(dim_multiply(position, shape.dims[i]), index.dims[i]);
  }
  return position;
}

// The first axis that is longer than 1 takes no remainder, so a position in the padding of a last
// panel stays linear.
Shape shape_index(DimTable *table, Shape shape, const Dim *position) {
  const Dim **index = NEW_ARRAY(table->context, const Dim *, shape.rank);
  int first = 0;
  while (first + 1 < shape.rank && dim_is(shape.dims[first], 1)) {
    first++;
  }
  for (int i = shape.rank - 1; i >= 0; i--) {
    const Dim *rest =
        i > first ? dim_floor_divide(position, shape.dims[i]) : dim_constant(table, 0);
    index[i] = dim_subtract(position, dim_multiply(rest, shape.dims[i]));
    position = rest;
  }
  return (Shape){shape.rank, index};
}

// The batch, depth or column axes, for `kind` = 0, 1 or 2.
static Shape axes_of_kind(Layout layout, Shape shape, int kind) {
  int ends[] = {0, layout.batch_rank, layout.batch_rank + layout.depth_rank, shape.rank};
  return shape_part(shape, ends[kind], ends[kind + 1]);
}

static const Dim *panel_count(DimTable *table, Layout layout, Shape shape) {
  return dim_ceil_divide(shape_count(table, axes_of_kind(layout, shape, 2)), layout.width);
}

static const Dim *depth_groups(DimTable *table, Layout layout, Shape shape) {
  return dim_ceil_divide(shape_count(table, axes_of_kind(layout, shape, 1)), layout_group(layout));
}

const Dim *layout_count(DimTable *table, Layout layout, Shape shape) {
  if (layout.width == 0) {
    return shape_count(table, shape);
  }
  const Dim *rows = dim_multiply(shape_count(table, axes_of_kind(layout, shape, 0)),
                                 depth_groups(table, layout, shape));
  return dim_scale(dim_multiply(rows, panel_count(table, layout, shape)),
                   (int64_t)layout.width * layout_group(layout));
}

const Dim *layout_position(DimTable *table, Layout layout, Shape shape, Shape index) {
  if (layout.width == 0) {
    return shape_position(table, shape, index);
  }
  const Dim *at[3];
  for (int kind = 0; kind < 3; kind++) {
    at[kind] =
        shape_position(table, axes_of_kind(layout, shape, kind), axes_of_kind(layout, index, kind));
  }
  const Dim *width = dim_constant(table, layout.width);
  const Dim *group = dim_constant(table, layout_group(layout));
  const Dim *storage[] = {width, panel_count(table, layout, shape),
                          depth_groups(table, layout, shape), width, group};
  const Dim *place[] = {at[0], dim_floor_divide(at[2], width), dim_floor_divide(at[1], group),
                        dim_modulo(at[2], width), dim_modulo(at[1], group)};
  return shape_position(table, (Shape){5, storage}, (Shape){5, place});
}

int layout_outermost_axis(Layout layout, Shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    bool is_depth = layout.width > 0 && axis >= layout.batch_rank &&
                    axis < layout.batch_rank + layout.depth_rank;
    if (!is_depth && shape.dims[axis]->high > 1) {
      return axis;
    }
  }
  return -1;
}

bool type_equal(Type a, Type b) {
  return a.element == b.element && shape_equal(a.shape, b.shape);
}

// Takes the tighter of two bounds. The product of the axes' bounds wins for an axis such as T - 1,
// and the bound of their product wins under a joint bound.
int64_t type_bytes(DimTable *table, Type type) {
  int64_t count = 1;
  for (int i = 0; i < type.shape.rank; i++) {
    count = size_multiply(count, size_max(type.shape.dims[i]->high, 0));
  }
  if (count > 0 && (table->has_groups || (table->joints.count > 0 && count <= MAX_TENSOR_BYTES))) {
    count = size_min(count, size_max(shape_count(table, type.shape)->high, 0));
  }
  return size_multiply(count, snug_element_bytes(type.element));
}

int64_t layout_bytes(DimTable *table, Layout layout, Type type) {
  if (layout.width == 0) {
    return type_bytes(table, type);
  }
  int64_t count = size_max(layout_count(table, layout, type.shape)->high, 0);
  return size_multiply(count, snug_element_bytes(type.element));
}

const char *shape_text(Context *context, Shape shape) {
  Text text = text_new(context);
  text_append(&text, "[");
  for (int i = 0; i < shape.rank; i++) {
    text_format(&text, "%s%s", i ? ", " : "", dim_text(shape.dims[i]));
  }
  text_append(&text, "]");
  return text_string(&text);
}

const char *type_text(Context *context, Type type) {
  return string_format(context, "%s%s", snug_element_name(type.element),
                       shape_text(context, type.shape));
}
