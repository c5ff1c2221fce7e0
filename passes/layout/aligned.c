// Brings a product to the form that a kernel with an `alignment` takes, as cuBLAS's for bytes does:
// both operands lie along the depth, and the depth and the columns are padded to whole units.
//
// Each unit is an axis of its own, which no later pass cuts. So every tile is aligned too.
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/layout/layout.h"

// The shape with the axes from `begin` to before `end` replaced.
static Shape with_axes(DimTable *dims, Shape shape, int begin, int end, Shape axes) {
  return shape_join(dims, shape_join(dims, shape_part(shape, 0, begin), axes),
                    shape_part(shape, end, shape.rank));
}

// Makes two axes of those from `begin` to before `end`: the units, and the places in one.
static Value *in_units(Builder *builder, Value *x, int begin, int end, const Dim *unit) {
  DimTable *dims = builder->dims;
  Shape shape = x->type.shape;
  const Dim *count = shape_count(dims, shape_part(shape, begin, end));
  if (!dim_exact_divide(count, unit)) {
    const Dim *lack = dim_modulo(dim_scale(count, -1), unit);
    Shape flat = with_axes(dims, shape, begin, end, (Shape){1, &count});
    Type padding = {x->type.element, shape_with(flat, begin, lack)};
    Value *parts[] = {build_reshape(builder, x, flat), build_filled(builder, padding, (Scalar){0})};
    x = build_concat(builder, parts, COUNT_OF(parts), begin);
    count = x->type.shape.dims[begin];
  }
  const Dim *axes[] = {dim_floor_divide(count, unit), unit};
  return build_reshape(builder, x, with_axes(dims, shape, begin, end, (Shape){2, axes}));
}

Value *build_aligned_contract(Builder *builder, const Node *node, const ProductKernel *kernel,
                              Value *left, Value *right) {
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  int rows_end = batch + shape.rows.rank;
  const Dim *unit = dim_constant(builder->dims, kernel->alignment);
  left = in_units(builder, left, rows_end, left->type.shape.rank, unit);
  right = build_swap_groups(builder, right, batch, shape.depth.rank);
  right = in_units(builder, right, batch + shape.columns.rank, right->type.shape.rank, unit);
  Value *lines = in_units(builder, right, batch, batch + shape.columns.rank, unit);
  right = build_swap_groups(builder, lines, batch, 2);
  // Made here, the copy of a weight can be hoisted.
  if (!matrix_find_right(builder->module, kernel, right,
                         matrix_any_index(builder->dims, shape.batch), 2, &(Matrix){0})) {
    right = build_swap_groups(builder, build_unary(builder, &op_copy, lines), batch, 2);
  }
  Value *sums = build_kernel_contract(builder, kernel, left, right, batch, 2);
  Shape padded = sums->type.shape;
  const Dim *width = shape_count(builder->dims, shape_part(padded, rows_end, padded.rank));
  sums = build_reshape(builder, sums,
                       with_axes(builder->dims, padded, rows_end, padded.rank, (Shape){1, &width}));
  sums = build_slice_axis(builder, sums, rows_end, dim_constant(builder->dims, 0),
                          shape_count(builder->dims, shape.columns));
  return build_reshape(builder, sums, node->results[0]->type.shape);
}
