// The types of tensors, and the ways in which their elements are laid out.
#ifndef IR_TYPE_H
#define IR_TYPE_H

#include "ir/dim.h"
#include "runtime/core/element.h"

typedef SnugElement Element;

enum { MAX_RANK = SNUG_MAX_RANK };

// Shapes are immutable and shared. An index into a tensor is a Shape too: a dimension per axis.
typedef struct Shape {
  int rank;
  const Dim *const *dims;
} Shape;

typedef struct Type {
  Element element;
  Shape shape;
} Type;

// Row-major if `width` is 0. Otherwise the axes are [batch..., depth..., columns...], each kind is
// taken as one axis, and the storage is [batch, columns / width, depth / group, width, group]. The
// last panel and the last group are padded.
typedef struct Layout {
  int width;
  int batch_rank;
  int depth_rank;
  int group; // So many steps of the depth lie side by side. 0 stands for 1.
} Layout;

static inline int layout_group(Layout layout) {
  return layout.group > 1 ? layout.group : 1;
}

// Copies `dims`. More than MAX_RANK of them is the user's error.
Shape shape_new(DimTable *table, const Dim *const *dims, int rank);
Shape shape_with(Shape shape, int axis, const Dim *dim);
Shape shape_join(DimTable *table, Shape first, Shape second);

// With a length of 1 on the axes whose bits are set.
Shape shape_with_ones(Shape shape, uint32_t axes);

// Just the axes whose bits are set.
Shape shape_of_axes(DimTable *table, Shape shape, uint32_t axes);

// With axes of length 1 in front, up to the rank.
Shape shape_with_rank(DimTable *table, Shape shape, int rank);

// The axes from `begin` to before `end`.
static inline Shape shape_part(Shape shape, int begin, int end) {
  return (Shape){end - begin, begin > 0 ? shape.dims + begin : shape.dims};
}

void permutation_invert(const int *permutation, int rank, int *inverse);

// Moves the axes whose bits are set to the end, and keeps the order within both groups.
void permutation_with_last(int rank, uint32_t axes, int *permutation);

bool shape_equal(Shape a, Shape b);
bool shape_is_constant(Shape shape);
const Dim *shape_count(DimTable *table, Shape shape);

// Between an index and its row-major position.
const Dim *shape_position(DimTable *table, Shape shape, Shape index);
Shape shape_index(DimTable *table, Shape shape, const Dim *position);

// The number of elements that the storage takes, and the place of one of them.
const Dim *layout_count(DimTable *table, Layout layout, Shape shape);
const Dim *layout_position(DimTable *table, Layout layout, Shape shape, Shape index);

// The axis that varies most slowly in the storage and is longer than 1, or -1. Panels come before
// the depth.
int layout_outermost_axis(Layout layout, Shape shape);

bool type_equal(Type a, Type b);

// The storage at the bounds, row-major or in a layout. Saturates.
int64_t type_bytes(DimTable *table, Type type);
int64_t layout_bytes(DimTable *table, Layout layout, Type type);

// Such as "[B, 4]" and "f32[B, 4]".
const char *shape_text(Context *context, Shape shape);
const char *type_text(Context *context, Type type);

#endif
