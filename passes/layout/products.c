// Builds each product on the kernel that chooser.c picks, and packs the operand that this reads in
// panels.
//
// Either operand may be the packed one. A pack is an ordinary node: it leaves a loop that does not
// change it, `hoist` makes a constant one at compile time, and `stream` cuts a large one into
// blocks. An operand that few rows use, or a small one, is read where it lies.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/analysis/windows.h"
#include "passes/layout/chooser.h"
#include "runtime/core/gemm.h"
#include "support/sizes.h"

enum {
  ONE_BLOCK_ROWS = 72,
  SLIGHT_PADDING = 32, // Of up to this fraction of a weight is kept under any budget.
  DEPTH_PARTS = 8,     // Fixed, so that sums do not depend on the number of threads.
};

// A broadcast multiply and a sum, which fuse into one reduction kernel.
static Value *contract_as_sum(Builder *builder, Value *left, Value *right, int batch_rank,
                              int depth_rank) {
  Element element = left->type.element;
  left = build_widened(builder, left);
  right = build_widened(builder, right);
  int row_end = left->type.shape.rank - depth_rank;
  right = build_swap_groups(builder, right, batch_rank, depth_rank);
  Shape tail = shape_part(right->type.shape, batch_rank, right->type.shape.rank);
  Shape shape = shape_join(builder->dims, shape_part(left->type.shape, 0, row_end), tail);
  left = build_spread(builder, left, shape, axes_from(row_end, tail.rank - depth_rank));
  right = build_spread(builder, right, shape, axes_from(batch_rank, row_end - batch_rank));
  Value *product = build_binary(builder, &op_multiply, left, right);
  uint32_t axes = axes_from(shape.rank - depth_rank, depth_rank);
  return build_cast(builder, axes ? build_reduce(builder, product, axes, COMBINE_SUM) : product,
                    element);
}

// `rows` is how many use it in each call, or unbounded if packing it costs the call nothing.
// Only an operand that is left as it lies can be split into parts along its depth.
static Value *pack_right(Builder *builder, const Target *target, const ProductKernel *kernel,
                         const Node *node, Value *right, int64_t rows, bool wants_parts) {
  int batch_rank = node->attributes->batch_rank;
  int depth_rank = node->attributes->depth_rank;
  Shape shape = right->type.shape;
  Shape batch = matrix_any_index(builder->dims, shape_part(shape, 0, batch_rank));
  int64_t count = shape_bound(shape_part(shape, batch_rank, shape.rank));
  bool packs_itself = kernel->stages_right && rows < INT64_MAX;
  Matrix matrix;
  if (matrix_find_right(builder->module, kernel, right, batch, depth_rank, &matrix)) {
    int64_t span = size_multiply(shape_bound(contract_shape(node).depth), matrix.row_stride->high);
    // What the first-level cache holds can be read in any order.
    bool is_near =
        size_max(span, count) <= target->first_cache_bytes / snug_element_bytes(kernel->result);
    // A last vector that is not whole would be staged for each block of rows.
    bool is_whole =
        shape_bound(shape_part(shape, batch_rank + depth_rank, shape.rank)) % kernel->lanes == 0;
    if (matrix.is_packed || rows <= FEW_ROWS || packs_itself ||
        ((is_near || wants_parts) && rows < (is_whole ? INT64_MAX : ONE_BLOCK_ROWS))) {
      return right;
    }
  }
  if (!packs_itself) {
    return build_pack(builder, right, matrix_panel_layout(kernel, shape, batch_rank, depth_rank));
  }
  // The kernel transposes faster than a copy would.
  return value_lies_along_depth(builder->module, right, axes_from(batch_rank, depth_rank))
             ? build_copy_by_columns(builder, right, batch_rank, depth_rank)
             : build_unary(builder, &op_copy, right);
}

// A weight that its panels pad stays in plain rows instead, if weights may not grow and the kernel
// can read it so. One that has other readers might then be needed in two orders.
static Value *without_padding(Builder *builder, const Chooser *chooser, const Value *old,
                              const ProductKernel *kernel, Value *right) {
  int64_t plain = type_bytes(builder->dims, right->type);
  if (!value_is(right, &op_pack) || !chooser->is_constant[old->id] || !kernel->reads_unpacked ||
      chooser->use_counts[value_under_views(old)->id] > 1 ||
      value_bytes(right) - plain <= plain / SLIGHT_PADDING) {
    return right;
  }
  if (chooser->compilation->may_spend_memory) {
    chooser->compilation->effects.has_padded_weights = true;
    return right;
  }
  right = right->node->inputs[0];
  return value_is_view(right) ? build_unary(builder, &op_copy, right) : right;
}

bool product_stays_narrow(const Target *target, const Value *operand) {
  bool stays = false;
  for (const ProductKernel *kernel = target_product_kernels(target); kernel->name; kernel++) {
    stays |=
        kernel->result == operand->type.element && kernel->right == value_source_element(operand);
  }
  return stays && value_is_widened(operand);
}

static bool has_long_depth(const Value *left, const Value *right) {
  enum { SHORTEST_PART = 64, SMALL_RESULT = 4096, LARGE_OPERAND = 1 << 17 };
  Shape shape = right->type.shape;
  int64_t depth = shape.dims[0]->high;
  // The slices of an uneven depth would keep `stream` from taking a computed operand in tiles.
  bool is_even = dim_is_constant(shape.dims[0]) && depth % DEPTH_PARTS == 0;
  return (is_even || (value_is_given(left) && value_is_given(right))) &&
         depth / DEPTH_PARTS >= SHORTEST_PART &&
         value_layout(value_under_views(right)).width == 0 &&
         left->type.shape.rank + shape.rank <= MAX_RANK && shape_bound(shape) >= LARGE_OPERAND &&
         size_multiply(shape_bound(left->type.shape) / depth, shape_bound(shape) / depth) <=
             SMALL_RESULT;
}

// Whether the kernel reads the operand column by column, and has enough of those to share out.
static bool has_column_streams(Module *module, const ProductKernel *kernel, Value *right) {
  Shape shape = right->type.shape;
  Matrix matrix;
  return kernel->stages_right && matrix_find(module, right, (Shape){0}, 1, &matrix) &&
         dim_is(matrix.row_stride, 1) &&
         shape_bound(shape_part(shape, 1, shape.rank)) >
             (int64_t)DEPTH_PARTS * kernel->tile_columns;
}

// A single vector of columns has too few sums to keep the kernel for bf16 busy. It takes dot
// products instead if the columns each lie in one piece, and many rows pay for a copy that makes
// them so.
static bool suits_dots(Module *module, const ProductKernel *kernel, const Value *left, Value *right,
                       const Attributes *with) {
  Shape shape = right->type.shape;
  int rows_end = left->type.shape.rank - with->depth_rank;
  int depth_end = with->batch_rank + with->depth_rank;
  Shape batch = matrix_any_index(module->dims, shape_part(shape, 0, with->batch_rank));
  Matrix matrix;
  return kernel->stages_right && kernel->right == SNUG_BF16 &&
         shape_bound(shape_part(shape, depth_end, shape.rank)) <= kernel->lanes &&
         shape_bound(shape_part(shape, with->batch_rank, depth_end)) >= SNUG_LONG_DOT &&
         shape_bound(shape_part(left->type.shape, with->batch_rank, rows_end)) >= SNUG_LONG_DOT &&
         matrix_find(module, right, batch, with->depth_rank, &matrix) &&
         !dim_is(matrix.row_stride, 1);
}

// The axis as two, of which the first, the part, leads the shape.
static Value *with_axis_split(Builder *builder, Value *x, int axis) {
  const Dim *count = dim_constant(builder->dims, DEPTH_PARTS);
  const Dim *length = dim_floor_divide(x->type.shape.dims[axis], count);
  x = build_slice_axis(builder, x, axis, dim_constant(builder->dims, 0),
                       dim_multiply(count, length));
  Shape shape = x->type.shape;
  Shape head = shape_with(shape_part(shape, 0, axis + 1), axis, count);
  Shape tail = shape_with(shape_part(shape, axis, shape.rank), 0, length);
  return build_move_axis(builder, build_reshape(builder, x, shape_join(builder->dims, head, tail)),
                         axis, 0);
}

// A long sum with a small result is split into parts, which are added at the end. Threads then have
// blocks to share, and each reads its part of a plain operand as one stream.
static Value *contract_in_parts(Builder *builder, const ProductKernel *kernel, Value *left,
                                Value *right) {
  int last = left->type.shape.rank - 1;
  Value *parts = build_kernel_contract(builder, kernel, with_axis_split(builder, left, last),
                                       with_axis_split(builder, right, 0), 1, 1);
  Value *total = build_reduce(builder, parts, 1, COMBINE_SUM);
  const Dim *depth = right->type.shape.dims[0];
  const Dim *rest = dim_modulo(depth, dim_constant(builder->dims, DEPTH_PARTS));
  if (dim_is(rest, 0)) {
    return total;
  }
  left = build_slice_axis(builder, left, last, dim_subtract(depth, rest), rest);
  right = build_slice_axis(builder, right, 0, dim_subtract(depth, rest), rest);
  left = build_cast(builder, left, kernel->result);
  right = build_cast(builder, right, kernel->result);
  return build_binary(builder, &op_add, total, contract_as_sum(builder, left, right, 0, 1));
}

static Value *left_operand(Rewriter *rewriter, const Node *node, bool is_swapped,
                           const ProductKernel *kernel) {
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  Value *left =
      value_before_cast(builder, rewrite_get(rewriter, node->inputs[is_swapped]), kernel->left);
  left = is_swapped ? build_swap_groups(builder, left, with->batch_rank, with->depth_rank) : left;
  // The pairs of a planar image would be staged once for each tap.
  int last = left->type.shape.rank - 1;
  bool is_planar = kernel->stages_right && snug_element_is_half(kernel->left) && !is_swapped &&
                   with->depth_rank > 1 && value_has_windows(left) &&
                   !value_has_windows(node->inputs[1]) && left->type.shape.dims[last]->low > 1 &&
                   windows_stored_stride(builder->module, left, 1U << last) > 1;
  return is_planar ? build_windows_of_copy(builder, left) : left;
}

static Value *build_on_kernel(Rewriter *rewriter, const Node *node, bool is_swapped) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  const ProductKernel *kernel = chooser_best_kernel(chooser, node, is_swapped);
  Value *left = left_operand(rewriter, node, is_swapped, kernel);
  Value *right =
      value_before_cast(builder, rewrite_get(rewriter, node->inputs[!is_swapped]), kernel->right);
  bool is_kept = chooser_is_reused(chooser, node, !is_swapped);
  // A large operand that is computed on the way is for `stream` to take in tiles of its depth.
  bool is_streamed = left->node && left->node->op->class == CLASS_ELEMENTWISE &&
                     value_bytes(left) > chooser->target->large_bytes;
  bool may_split =
      kernel->reads_unpacked && batch == 0 && shape.depth.rank == 1 && !is_kept && !is_streamed;
  if (product_kernel_packs(kernel)) {
    Block *block = builder->block;
    builder->block = chooser_block_for_pack(chooser, block, right);
    right = is_swapped ? build_swap_groups(builder, right, batch, shape.rows.rank) : right;
    if (!is_kept && suits_dots(builder->module, kernel, left, right, node->attributes)) {
      right = build_copy_by_columns(builder, right, batch, shape.depth.rank);
    }
    may_split = may_split && !has_column_streams(builder->module, kernel, right);
    int64_t rows = is_kept ? INT64_MAX : shape_bound(is_swapped ? shape.columns : shape.rows);
    right = pack_right(builder, chooser->target, kernel, node, right,
                       chooser_stays_in_place(chooser, node, !is_swapped, kernel) ? 0 : rows,
                       may_split && has_long_depth(left, right));
    right = without_padding(builder, chooser, node->inputs[!is_swapped], kernel, right);
    builder->block = block;
  }
  Value *result =
      may_split && has_long_depth(left, right)
          ? contract_in_parts(builder, kernel, left, right)
          : build_kernel_contract(builder, kernel, left, right, batch, shape.depth.rank);
  return is_swapped ? build_swap_groups(builder, result, batch, shape.columns.rank) : result;
}

static bool lies_transposed(Module *module, const ProductKernel *kernel, Value *right,
                            ContractShape shape) {
  Matrix matrix;
  return matrix_find_right(module, kernel, right, matrix_any_index(module->dims, shape.batch),
                           shape.depth.rank, &matrix) &&
         !dim_is(matrix.column_stride, 1);
}

// On a kernel that reads a transposed operand where it lies, if that is narrow, or else is not
// small and serves a few rows. Otherwise null.
static Value *build_on_transposed(Rewriter *rewriter, const Node *node, bool is_swapped) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  const Value *old = node->inputs[!is_swapped];
  const ProductKernel *kernel = chooser_best_kernel(chooser, node, is_swapped);
  if (!kernel || kernel->stages_right) {
    return NULL;
  }
  while (kernel && !kernel->reads_transposed) {
    kernel = chooser_next_kernel(chooser, node, is_swapped, kernel + 1);
  }
  int64_t rows = shape_bound(is_swapped ? shape.columns : shape.rows);
  bool serves_few = !is_swapped && rows <= FEW_ROWS && !chooser_is_reused(chooser, node, 1) &&
                    value_bytes(old) > chooser->target->first_cache_bytes;
  bool is_long = shape.batch.rank == 0 && shape.depth.rank == 1 && !is_swapped &&
                 !chooser_is_reused(chooser, node, 1) && value_is_given(node->inputs[0]) &&
                 value_is_given(old) && shape_bound(shape.columns) <= SNUG_LONG_DOT / 2 &&
                 has_long_depth(node->inputs[0], old);
  if (!kernel || shape_bound(shape.depth) < kernel->lanes ||
      !(serves_few || is_long || chooser_stays_in_place(chooser, node, !is_swapped, kernel))) {
    return NULL;
  }
  int batch = shape.batch.rank;
  Value *right = value_before_cast(builder, rewrite_get(rewriter, old), kernel->right);
  right = is_swapped ? build_swap_groups(builder, right, batch, shape.rows.rank) : right;
  if (!lies_transposed(builder->module, kernel, right, shape)) {
    return NULL;
  }
  Value *left = left_operand(rewriter, node, is_swapped, kernel);
  Value *result =
      is_long ? contract_in_parts(builder, kernel, left, right)
              : build_kernel_contract(builder, kernel, left, right, batch, shape.depth.rank);
  return is_swapped ? build_swap_groups(builder, result, batch, shape.columns.rank) : result;
}

// Many long rows by half a vector of columns, as in a low-rank projection, are dot products on a
// kernel that reads the columns from a small copy. Otherwise null.
static Value *build_as_dots(Rewriter *rewriter, const Node *node, const ProductKernel *kernel) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  Value **operands = rewrite_operands(rewriter, node);
  Matrix left;
  if (kernel->right != SNUG_F32 || shape_bound(shape.columns) > kernel->lanes / 2 ||
      size_min(shape_bound(shape.rows), shape_bound(shape.depth)) < SNUG_LONG_DOT ||
      !matrix_find(builder->module, operands[0], matrix_any_index(builder->dims, shape.batch),
                   shape.rows.rank, &left) ||
      !dim_is(left.column_stride, 1)) {
    return NULL;
  }
  while (kernel && !kernel->reads_transposed) {
    kernel = chooser_next_kernel(chooser, node, false, kernel + 1);
  }
  if (!kernel) {
    return NULL;
  }
  Value *right = build_copy_by_columns(builder, operands[1], shape.batch.rank, shape.depth.rank);
  return build_kernel_contract(builder, kernel, operands[0], right, shape.batch.rank,
                               shape.depth.rank);
}

// Many short rows by a vector are dot products too, of the vector with the columns of their
// transpose. Otherwise null.
static Value *build_as_short_dots(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  const ProductKernel *kernel = chooser_best_kernel(chooser, node, true);
  while (kernel && !(kernel->reads_transposed && product_kernel_packs(kernel))) {
    kernel = chooser_next_kernel(chooser, node, true, kernel + 1);
  }
  if (!kernel || !chooser_has_short_rows(chooser, node, kernel)) {
    return NULL;
  }
  int batch = shape.batch.rank;
  Value *rows = value_before_cast(builder, rewrite_get(rewriter, node->inputs[0]), kernel->right);
  Value *right = build_swap_groups(builder, rows, batch, shape.rows.rank);
  if (!lies_transposed(builder->module, kernel, right, shape)) {
    return NULL;
  }
  Value *left = left_operand(rewriter, node, true, kernel);
  Value *result = build_kernel_contract(builder, kernel, left, right, batch, shape.depth.rank);
  return build_swap_groups(builder, result, batch, shape.columns.rank);
}

// Whether a tile of an implicit kernel would be nearly empty. A sum reads windows in place too.
static bool is_thin(const Node *node) {
  ContractShape shape = contract_shape(node);
  return size_min(shape_bound(shape.rows), shape_bound(shape.columns)) <= 2 ||
         shape_bound(shape.depth) == 0;
}

static Value *build_product(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  Value **operands = rewrite_operands(rewriter, node);
  const ProductKernel *kernel = chooser_best_kernel(chooser, node, false);
  if (kernel && chooser->choice == KERNELS_PLAIN) {
    kernel = target_plain_kernel(chooser->target, kernel->result);
  }
  if (kernel && chooser->choice == KERNELS_PLAIN) {
    return build_kernel_contract(builder, kernel, operands[0], operands[1], with->batch_rank,
                                 with->depth_rank);
  }
  Value *dots = kernel ? build_as_short_dots(rewriter, node) : NULL;
  if (dots) {
    return dots;
  }
  if (!kernel || product_sums_gathered_matrix(chooser->target, node) ||
      chooser_prefers_sum(builder->module, chooser, node, kernel)) {
    return contract_as_sum(builder, operands[0], operands[1], with->batch_rank, with->depth_rank);
  }
  const ProductKernel *implicit =
      product_implicit_kernel(builder->module, chooser->target, node, kernel);
  if (implicit) {
    return is_thin(node) ? contract_as_sum(builder, operands[0], operands[1], with->batch_rank,
                                           with->depth_rank)
                         : build_implicit_contract(builder, node, implicit, operands);
  }
  if (kernel->alignment > 0) {
    return build_aligned_contract(builder, node, kernel,
                                  value_before_cast(builder, operands[0], kernel->left),
                                  value_before_cast(builder, operands[1], kernel->right));
  }
  bool is_swapped =
      product_kernel_packs(kernel) && chooser_swaps_operands(chooser, node, kernel->lanes);
  bool has_few_rows = shape_bound(contract_shape(node).rows) <= FEW_ROWS;
  Value *result = !is_swapped || has_few_rows ? build_on_transposed(rewriter, node, false) : NULL;
  result = !result && is_swapped ? build_on_transposed(rewriter, node, true) : result;
  result = !result && !is_swapped ? build_as_dots(rewriter, node, kernel) : result;
  return result ? result : build_on_kernel(rewriter, node, is_swapped);
}

// Quantised weights have one kernel, which reads them packed.
static Value *build_block_product(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  const ProductKernel *kernel =
      node->op == &op_quantized_contract_across
          ? product_kernel_across_blocks()
          : target_block_kernel(chooser->target, node->operand_count > OPERAND_SCALES);
  Value **operands = rewrite_operands(rewriter, node);
  operands[1] = build_in_panels(builder, kernel, operands[1], with->batch_rank, with->depth_rank);
  return build_product_like(builder, node, operands, kernel);
}

// No plain kernel could take over operands that have been made narrow for another.
static bool keeps_kernel(const Chooser *chooser, const Node *node) {
  const ProductKernel *kernel = node->attributes->kernel;
  return kernel && (chooser->choice == KERNELS_MISSING ||
                    (chooser->choice == KERNELS_PLAIN && kernel->right != kernel->result));
}

static void layout_node(Rewriter *rewriter, const Node *node) {
  Chooser *chooser = rewriter->data;
  chooser->is_loop[rewriter->builder->block->depth + 1] = node->op == &op_loop;
  if (node_is_product(node) && !keeps_kernel(chooser, node)) {
    rewrite_set(rewriter, node->results[0],
                (node->op == &op_contract ? build_product : build_block_product)(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_products_laid_out(Compilation *compilation, const Function *function,
                                          KernelChoice choice) {
  Module *module = compilation->module;
  Chooser chooser = {compilation, &compilation->options->target,
                     function_constants(module->context, function),
                     function_use_counts(module->context, function), .choice = choice};
  return rewrite_function(module, function, (Rewriter){.data = &chooser, .node = layout_node});
}
