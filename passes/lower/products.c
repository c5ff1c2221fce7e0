// Lowers a product to calls of its kernel: one for each block of the result, with the epilogue
// after it, or for a kernel that takes no such epilogue one for the whole.
#include "passes/analysis/epilogue.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/lower/lower.h"
#include "runtime/core/gemm.h"
#include "runtime/cuda/limits.h"
#include "support/sizes.h"

enum { LEAST_WORKSPACE = 16 << 10 }; // Of a whole call. With less, one of cuBLAS may fail.

// One side of the result, cut into blocks.
typedef struct Side {
  const Dim *start;
  const Dim *length;
  int64_t block;
} Side;

static Side cut_side(Maker *maker, const Dim *extent, int64_t block) {
  const Dim *start =
      dim_scale(maker_axis(maker, &maker->kernel->rows, dim_ceil_divide(extent, block)), block);
  const Dim *length = dim_min(dim_constant(extent->table, block), dim_subtract(extent, start));
  return (Side){start, length, size_max(size_min(block, extent->high), 1)};
}

// How many of the row axes, from the last, the GEMM can walk in the left operand.
static int even_row_rank(Lowerer *lowerer, const Node *node) {
  ContractShape shape = contract_shape(node);
  Value *left = node->inputs[0];
  int rank = shape.rows.rank;
  if (matrix_find_runs(lowerer->module, node->attributes->kernel, left,
                       matrix_any_index(lowerer->module->dims, shape.batch), rank, &(Runs){0})) {
    return rank;
  }
  for (; rank > 1; rank--) {
    Shape outer = shape_part(left->type.shape, 0, shape.batch.rank + shape.rows.rank - rank);
    if (matrix_find_left(lowerer->module, node->attributes->kernel, left,
                         matrix_any_index(lowerer->module->dims, outer), rank, &(Matrix){0})) {
      break;
    }
  }
  return rank;
}

static Address matrix_address(Maker *maker, Matrix matrix, const Dim *position) {
  Place place = place_of(maker->lowerer, matrix.root);
  return maker_address(maker, place.buffer, matrix.root->type.element,
                       dim_add(dim_add(place.offset, matrix.offset), position), false);
}

static Offsets list_offsets(Maker *maker, const Dim *offset, const Symbol *symbol, const Dim *start,
                            const Dim *count) {
  Axis axis = {maker_symbol(maker, SYMBOL_AXIS, count), dim_constant(count->table, 0), count};
  return (Offsets){axis, dim_substitute(offset, symbol, dim_add(start, axis.symbol->dim))};
}

static void add_left(Maker *maker, const Node *node, Shape outer, int row_rank, Side rows) {
  Lowerer *lowerer = maker->lowerer;
  Product *product = maker->kernel->product;
  const Dim *zero = dim_constant(lowerer->module->dims, 0);
  Matrix a;
  Runs runs;
  if (matrix_find_left(lowerer->module, node->attributes->kernel, node->inputs[0], outer, row_rank,
                       &a)) {
    product->a = matrix_address(maker, a, dim_multiply(rows.start, a.row_stride));
    product->a_row_stride = a.row_stride;
    product->a_depth_stride = a.column_stride;
  } else if (matrix_find_runs(lowerer->module, node->attributes->kernel, node->inputs[0], outer,
                              row_rank, &runs)) {
    product->a = matrix_address(maker, (Matrix){.root = runs.root, .offset = runs.offset}, zero);
    product->a_row_stride = zero;
    product->a_depth_stride = runs.stride;
    product->a_rows = list_offsets(maker, runs.row_offset, runs.row, rows.start, rows.length);
    product->a_runs = list_offsets(maker, runs.run_offset, runs.run, zero, runs.count);
    product->run_length = runs.length;
  } else {
    fail_internal(lowerer->context, "the left operand of a product has no strides");
  }
}

static void add_scales(Maker *maker, const Node *node, Shape outer, int row_rank, Side rows) {
  Matrix scales;
  if (!matrix_find(maker->lowerer->module, node->inputs[OPERAND_SCALES], outer, row_rank,
                   &scales)) {
    fail_internal(maker->lowerer->context, "the scales of a product have no strides");
  }
  Product *product = maker->kernel->product;
  product->a_scales = matrix_address(maker, scales, dim_multiply(rows.start, scales.row_stride));
  product->a_scales_stride = scales.row_stride;
}

static Matrix right_matrix(Lowerer *lowerer, const Node *node, Shape outer) {
  ContractShape shape = contract_shape(node);
  Matrix b;
  if (!matrix_find_right(lowerer->module, node->attributes->kernel, node->inputs[1],
                         shape_part(outer, 0, shape.batch.rank), shape.depth.rank, &b)) {
    fail_internal(lowerer->context, "the right operand of a product has no strides");
  }
  return b;
}

// Whether the GEMM will copy the left operand, as it does a transposed one at such a stride.
static bool is_staged(Lowerer *lowerer, const Node *node, Shape outer, int row_rank) {
  Matrix a;
  const ProductKernel *kernel = node->attributes->kernel;
  int64_t crowded = SNUG_CROWDED_STRIDE * (int64_t)sizeof(float) / snug_element_bytes(kernel->left);
  return kernel->stages_left && !lowerer->limits->prefers_memory &&
         matrix_find(lowerer->module, node->inputs[0], outer, row_rank, &a) &&
         dim_is(a.row_stride, 1) && a.column_stride->high % crowded == 0;
}

static void add_operands(Maker *maker, const Node *node, Shape outer, int row_rank, Side rows,
                         Side columns) {
  Lowerer *lowerer = maker->lowerer;
  ContractShape shape = contract_shape(node);
  Matrix b = right_matrix(lowerer, node, outer);
  const Dim *column = b.is_packed ? dim_floor_divide(columns.start, b.row_stride) : columns.start;
  Product *product = maker->kernel->product = NEW(lowerer->context, Product);
  product->kernel = node->attributes->kernel;
  product->rows = rows.length;
  product->columns = columns.length;
  product->depth = shape_count(lowerer->module->dims, shape.depth);
  product->format = node->attributes->format;
  add_left(maker, node, outer, row_rank, rows);
  if (product->format && node->operand_count > OPERAND_SCALES) {
    add_scales(maker, node, outer, row_rank, rows);
  }
  if (product->format && node->op == &op_quantized_contract_across) {
    column =
        dim_scale(dim_floor_divide(column, dim_constant(column->table, product->format->length)),
                  snug_block_words(product->format));
  }
  product->b_panel_stride = b.panel_stride;
  product->b = matrix_address(maker, b, dim_multiply(column, b.column_stride));
  product->b_depth_stride = b.row_stride;
  product->b_column_stride = b.column_stride;
  product->is_b_plain = product_kernel_packs(product->kernel) && !b.is_packed;
  if (product->is_b_plain) {
    product->b_column_stride = dim_scale(b.column_stride, product->kernel->tile_columns);
  }
}

// The index of a row and a column. It is found for a column that is known to lie within its row,
// which no sum of a block's start and a place in the block can be proved to do.
static Shape index_of(DimTable *dims, Shape shape, const Dim *row, const Dim *column,
                      const Dim *column_count) {
  const Symbol *any = symbol_below(SYMBOL_AXIS, "column", column_count);
  Shape index = shape_index(dims, shape, dim_add(dim_multiply(row, column_count), any->dim));
  for (int axis = 0; axis < index.rank; axis++) {
    index = shape_with(index, axis, dim_substitute(index.dims[axis], any, column));
  }
  return index;
}

// The product goes to a tile that is still in the cache when a stage reads it. Gives the row and
// the column of that stage.
static Shape begin_epilogue(Maker *maker, const Value *product, Side rows, Side columns) {
  DimTable *dims = maker->lowerer->module->dims;
  // Rows that are shorter than a vector lie end to end, so that the stage can take several at once.
  int lanes = maker->lowerer->target->lanes;
  const Dim *tile[] = {
      dim_constant(dims, rows.block),
      dim_constant(dims, size_round_up(columns.block, columns.block < lanes ? 1 : lanes))};
  Scratch *scratch = maker_scratch(maker, product, "tile", shape_new(dims, tile, 2));
  maker->kernel->product->c =
      maker_address(maker, scratch->buffer, product->type.element, scratch->base, true);
  maker->kernel->product->c_row_stride = tile[1];

  Shape lengths = shape_new(dims, (const Dim *[]){rows.length, columns.length}, 2);
  Shape place = maker_axes(maker, &maker_stage(maker)->axes, lengths);
  scratch->position = dim_add(dim_multiply(place.dims[0], tile[1]), place.dims[1]);
  return place;
}

// `index` is the one in the group's result.
static void end_epilogue(Maker *maker, const Group *group, Shape index) {
  const Value *product = group->nodes.items[0]->results[0];
  const Value *result = LAST(group->nodes)->results[0];
  int last =
      result == product ? maker_read(maker, product, index) : maker_compute(maker, result, index);
  maker_store_at(maker, last, place_of(maker->lowerer, result), result->type, index);
}

// Tells the GEMM where the epilogue will write, if that is far enough to be worth fetching. A gap
// between two rows, as in a padded image, only makes it fetch a few lines in vain.
static void add_destination(Maker *maker, const Value *result) {
  enum { NEAR_BYTES = 32 << 10 };
  const Axes axes = maker->stage->axes;
  Address address = LAST(maker->stage->stores).destination;
  Product *product = maker->kernel->product;
  if (axes.count != 2 || result->type.element != SNUG_F32 || value_bytes(result) <= NEAR_BYTES ||
      product->kernel->result != SNUG_F32 || product_is_small(product)) {
    return;
  }
  const Dim *step = dim_coefficient(address.position, axes.items[1].symbol);
  if (!step || !dim_is(step, 1)) {
    return;
  }
  const Dim *zero = dim_constant(step->table, 0);
  const Dim *row = dim_substitute(address.position, axes.items[1].symbol, zero);
  address.position = dim_substitute(row, axes.items[0].symbol, zero);
  product->destination = address;
  product->destination_row_stride =
      dim_subtract(dim_substitute(row, axes.items[0].symbol, step), address.position);
}

// The side in one piece.
static Side whole_side(const Dim *extent) {
  return (Side){dim_constant(extent->table, 0), extent, extent->high};
}

// `first_row` counts through all of the batch.
static void add_linear_epilogue(Maker *maker, const Group *group, const Dim *first_row) {
  Lowerer *lowerer = maker->lowerer;
  Product *product = maker->kernel->product;
  LinearEpilogue epilogue;
  if (!epilogue_find(lowerer->module, lowerer->target, lowerer->is_stored,
                     group->nodes.items[0]->results[0], LAST(group->nodes)->results[0],
                     &epilogue)) {
    fail_internal(lowerer->context, "a product has an epilogue that its kernel lacks");
  }
  product->factor = epilogue.factor == 1 ? 0 : epilogue.factor;
  product->has_relu = epilogue.has_relu;
  if (epilogue.addend.root) {
    product->addend_row_stride = epilogue.addend.row_stride;
    product->addend =
        matrix_address(maker, epilogue.addend, dim_multiply(first_row, epilogue.addend.row_stride));
  }
  if (epilogue.bias.root) {
    product->bias = matrix_address(maker, epilogue.bias, dim_constant(first_row->table, 0));
  }
}

static int64_t workspace_bytes(const Lowerer *lowerer, const Node *node, const Product *product) {
  const ProductKernel *kernel = product->kernel;
  DimTable *dims = product->rows->table;
  const Dim *columns = shape_count(dims, contract_shape(node).columns);
  const Dim *run = product->run_length ? product->run_length : product->depth;
  const Dim *group = dim_constant(dims, size_ceil_divide(4, snug_element_bytes(kernel->left)));
  ProductCall call = {
      .rows = product->rows->high,
      .columns = product->columns->high,
      .depth = product->depth->high,
      .stages_left = product->stages_a,
      .stages_right = product->is_b_plain && !lowerer->limits->has_short_blocks &&
                      !dim_exact_divide(columns, dim_constant(dims, kernel->lanes)),
      .is_right_packed = !product->is_b_plain,
      .has_left_groups = dim_is(product->a_depth_stride, 1) && dim_exact_divide(run, group),
      .operand_bytes =
          size_add(size_add(value_bytes(node->inputs[0]), value_bytes(node->inputs[1])),
                   value_bytes(node->results[0]))};
  return product_is_small(product) ? 0 : kernel->workspace_bytes(kernel, call);
}

// Axes of the batch that cannot be joined need a list of the matrices, in the workspace.
static void finish_whole_call(Maker *maker, const Node *node) {
  Lowerer *lowerer = maker->lowerer;
  Kernel *kernel = maker->kernel;
  maker_join_rows(maker);
  kernel->tasks = kernel->rows;
  kernel->rows = (Axes){0};
  int64_t bytes =
      size_max(workspace_bytes(lowerer, node, kernel->product) / lowerer->limits->workspace_divisor,
               LEAST_WORKSPACE);
  if (kernel_outer_batch_rank(kernel) > 0) {
    if (target_needs_even_batch(lowerer->target, kernel->product->kernel)) {
      fail_internal(lowerer->context, "no one stride leads through the batch of a product");
    }
    bytes += snug_cuda_list_bytes(axes_bound(kernel->tasks, 0));
  }
  lower_workspace(lowerer, maker->step, SPACE_ARENA, bytes);
  maker_add_step(maker);
}

static void add_workspace(Maker *maker, const Node *node, bool stages_a) {
  Product *product = maker->kernel->product;
  product->stages_a = stages_a && !product_is_small(product);
  int64_t bytes = workspace_bytes(maker->lowerer, node, product);
  product->has_workspace = bytes > 0;
  lower_workspace(maker->lowerer, maker->step, SPACE_THREAD, bytes);
}

void maker_add_block_product(Maker *maker, const Group *group, Shape index) {
  Module *module = maker->lowerer->module;
  const Node *node = group->nodes.items[0];
  Shape shape = node->results[0]->type.shape;
  uint32_t axes = node->attributes->axes;
  Shape mixed = shape_with_ones(shape, ~axes);
  Side rows = whole_side(shape_count(module->dims, mixed));
  Side columns = whole_side(shape.dims[shape.rank - 1]);
  add_operands(maker, node, shape_of_axes(module->dims, index, ~axes), __builtin_popcount(axes),
               rows, columns);
  Shape at = begin_epilogue(maker, node->results[0], rows, columns);
  Shape within = shape_index(module->dims, mixed, at.dims[0]);
  for (int axis = 0; axis < index.rank; axis++) {
    index = axes >> axis & 1 ? shape_with(index, axis, within.dims[axis]) : index;
  }
  index = shape_join(module->dims, index, shape_part(at, 1, 2));
  end_epilogue(
      maker, group,
      shape_reshaped_index(module, shape, index, LAST(group->nodes)->results[0]->type.shape));
  add_workspace(maker, node, false);
}

// Whether the epilogue is a rounding that the kernel can do. With a short depth, the way through a
// tile would take a good part of the time.
static bool only_rounds(const Group *group, const Product *product) {
  const Node *last = LAST(group->nodes);
  const ProductKernel *kernel = product->kernel;
  return group->nodes.count == 2 && last->op == &op_cast &&
         last->inputs[0] == group->nodes.items[0]->results[0] &&
         last->results[0]->type.element == kernel->left && product->depth->low > 0 &&
         product->depth->high <= kernel->rounding_depth &&
         product->rows->high >= 4 * (int64_t)kernel->tile_rows;
}

void lower_product(Lowerer *lowerer, const Group *group) {
  DimTable *dims = lowerer->module->dims;
  const Node *node = group->nodes.items[0];
  const ProductKernel *kernel = node->attributes->kernel;
  const Value *result = LAST(group->nodes)->results[0];
  ContractShape shape = contract_shape(node);
  if (value_bytes(result) == 0) {
    return;
  }
  int row_rank = even_row_rank(lowerer, node);
  int outer_rank = shape.batch.rank + shape.rows.rank - row_rank;
  Shape outer_shape = shape_part(node->results[0]->type.shape, 0, outer_rank);
  const Dim *row_count =
      shape_count(dims, shape_part(shape.rows, shape.rows.rank - row_rank, shape.rows.rank));
  const Dim *column_count = shape_count(dims, shape.columns);
  Maker maker = maker_new(lowerer, LAST(group->nodes), result);
  Shape outer = maker_axes(&maker, &maker.kernel->rows, outer_shape);
  bool is_whole = kernel->epilogue != EPILOGUE_ANY;
  Side rows = whole_side(row_count);
  Side columns = whole_side(column_count);
  if (!is_whole) {
    Matrix right = right_matrix(lowerer, node, outer);
    Blocks blocks = product_blocks(lowerer, (ProductSize){kernel, shape_bound(outer_shape),
                                                          row_count->high, column_count->high,
                                                          shape_bound(shape.depth), right.is_packed,
                                                          is_staged(lowerer, node, outer, row_rank),
                                                          right.panel_stride != NULL});
    if (node->op == &op_quantized_contract_across) {
      blocks.columns = size_round_up(blocks.columns, node->attributes->format->length);
    }
    rows = blocks.are_rows_outer ? cut_side(&maker, row_count, blocks.rows) : rows;
    columns = cut_side(&maker, column_count, blocks.columns);
    rows = blocks.are_rows_outer ? rows : cut_side(&maker, row_count, blocks.rows);
  }
  add_operands(&maker, node, outer, row_rank, rows, columns);
  const Dim *first_row =
      dim_add(dim_multiply(shape_position(dims, outer_shape, outer), row_count), rows.start);
  Place place = place_of(lowerer, result);
  maker.kernel->product->rounds_c = only_rounds(group, maker.kernel->product) && !place.strides;
  if (!is_whole && !maker.kernel->product->rounds_c && (group->nodes.count > 1 || place.strides)) {
    Shape at = begin_epilogue(&maker, node->results[0], rows, columns);
    end_epilogue(&maker, group,
                 index_of(dims, result->type.shape, dim_add(first_row, at.dims[0]),
                          dim_add(columns.start, at.dims[1]), column_count));
    add_destination(&maker, result);
  } else {
    const Dim *row_stride = place_row_stride(place, result->type.shape, column_count);
    const Dim *corner = dim_add(dim_multiply(first_row, row_stride), columns.start);
    maker.kernel->product->c = maker_address(&maker, place.buffer, result->type.element,
                                             dim_add(place.offset, corner), true);
    maker.kernel->product->c_row_stride = row_stride;
  }
  if (is_whole && group->nodes.count > 1) {
    add_linear_epilogue(&maker, group, first_row);
  }
  if (is_whole) {
    finish_whole_call(&maker, node);
  } else {
    add_workspace(&maker, node, is_staged(lowerer, node, outer, row_rank));
    maker_finish(&maker, true);
  }
}
