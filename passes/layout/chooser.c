// Chooses how a product runs, from its shape and from where its operands come from.
//
// A kernel may widen an operand itself. One that is a cast is then taken before the cast, so a
// weight stays narrow in memory. A product that no kernel takes becomes a multiply and a sum, and
// so does one that would use a packed operand only once.
#include "passes/layout/chooser.h"
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/analysis/windows.h"
#include "runtime/core/gemm.h"
#include "support/sizes.h"

enum {
  UNSTAGED_ROWS = 4,
  TINY_OPERAND = 256, // Elements, which cost less to widen than a call of a kernel that would.
  MANY_TINY = 1024,   // Rows in all the batch.
  SHORTEST_DOT = 6,
};

// Whether a pack of the value can be made at compile time, if need be as part of its stack's.
static bool is_fixed(const Chooser *chooser, const Value *value) {
  const Value *root = value_under_views(value);
  return chooser->is_constant[value->id] ||
         value_is_in_constant_stack(value, chooser->is_constant) ||
         (value_is_widened(root) &&
          value_is_in_constant_stack(root->node->inputs[0], chooser->is_constant));
}

Block *chooser_block_for_pack(const Chooser *chooser, Block *block, const Value *operand) {
  for (Block *inner = block; inner != operand->block; inner = inner->parent) {
    block = chooser->is_loop[inner->depth] ? inner->parent : block;
  }
  return block;
}

bool chooser_is_reused(const Chooser *chooser, const Node *node, int operand) {
  const Value *value = node->inputs[operand];
  Block *block = node->results[0]->block;
  return is_fixed(chooser, value) || chooser_block_for_pack(chooser, block, value) != block;
}

// A constant product is compiled again, for the host, and has to be an ordinary one then.
static bool can_take(const Chooser *chooser, const Node *node, int operand, Element element) {
  const Value *value = node->inputs[operand];
  return value->type.element == element ||
         (!chooser->is_constant[node->results[0]->id] && value_source_element(value) == element);
}

// Whether many rows meet a tiny matrix, or many tiny matrices each other.
static bool has_tiny_right_operand(ContractShape shape) {
  return size_multiply(shape_bound(shape.depth), shape_bound(shape.columns)) <= TINY_OPERAND &&
         size_max(shape_bound(shape.depth), shape_bound(shape.columns)) <= FEW_ROWS &&
         size_multiply(shape_bound(shape.batch), shape_bound(shape.rows)) >= MANY_TINY;
}

const ProductKernel *chooser_next_kernel(const Chooser *chooser, const Node *node, bool is_swapped,
                                         const ProductKernel *kernel) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(is_swapped ? shape.columns : shape.rows);
  int64_t columns = shape_bound(is_swapped ? shape.rows : shape.columns);
  int64_t depth = shape_bound(shape.depth);
  bool is_tiny = has_tiny_right_operand(shape);
  for (; kernel->name; kernel++) {
    bool widens_floats = kernel->result == SNUG_F32 && kernel->right != SNUG_F32;
    bool suits =
        !(is_tiny && widens_floats && product_kernel_packs(kernel)) &&
        rows >= kernel->fewest_rows &&
        size_multiply(size_multiply(rows, columns), depth) >= kernel->least_work &&
        (kernel->longest_side == 0 || size_max(columns, depth) <= kernel->longest_side) &&
        (kernel->longest_depth == 0 || depth <= kernel->longest_depth) &&
        (kernel->alignment == 0 ||
         (shape.depth.rank > 0 &&
          shape.batch.rank + size_max(shape.rows.rank, shape.columns.rank + 1) + 3 <= MAX_RANK));
    if (suits && kernel->result == node->results[0]->type.element &&
        can_take(chooser, node, is_swapped, kernel->left) &&
        can_take(chooser, node, !is_swapped, kernel->right)) {
      return kernel;
    }
  }
  return NULL;
}

const ProductKernel *chooser_best_kernel(const Chooser *chooser, const Node *node,
                                         bool is_swapped) {
  return chooser_next_kernel(chooser, node, is_swapped, target_product_kernels(chooser->target));
}

// Whether the kernel could read the right operand without a copy: by its rows, or if it is narrow
// also by its columns.
static bool has_plain_lines(Module *module, const Node *node, const ProductKernel *kernel) {
  ContractShape shape = contract_shape(node);
  bool takes_columns = kernel->right != kernel->result && shape_bound(shape.depth) >= kernel->lanes;
  Matrix matrix;
  return matrix_find(module, node->inputs[1], matrix_any_index(module->dims, shape.batch),
                     shape.depth.rank, &matrix) &&
         (dim_is(matrix.column_stride, 1) || (takes_columns && dim_is(matrix.row_stride, 1)));
}

// Whether a call finds the value in memory anyway, if need be in the type that the kernel reads.
static bool is_in_memory(const Value *value, Element element) {
  const Value *root = value_under_views(value);
  root = root->type.element == element ? root : value_under_views(root->node->inputs[0]);
  return !root->node || root->node->op->class != CLASS_ELEMENTWISE;
}

// Whether its shape, or where it starts under its views and casts, depends on values.
static bool has_bound_size(const Value *value) {
  bool has = false;
  for (int axis = 0; axis < value->type.shape.rank; axis++) {
    has |= dim_mentions_kind(value->type.shape.dims[axis], SYMBOL_DERIVED);
  }
  for (; value_is_view(value) || value_is(value, &op_cast); value = value->node->inputs[0]) {
    for (int axis = 0; value_is(value, &op_slice) && axis < node_axis_count(value->node); axis++) {
      has |= dim_mentions_kind(value->node->attributes->starts[axis], SYMBOL_DERIVED);
    }
  }
  return has;
}

// A GPU's host would have to read such a size back for the library.
static bool spares_a_readback(const Target *target, const Node *node, int64_t sums) {
  return target->kind == TARGET_CUDA && sums <= FEW_SUMS &&
         (has_bound_size(node->inputs[0]) || has_bound_size(node->inputs[1]));
}

// Whether the transpose of many short lines meets a vector, as in the gradient of `x @ w` for `w`.
// With its operands swapped, the kernel reads those lines as they lie.
static bool sums_short_lines(Module *module, const Node *node, const ProductKernel *kernel) {
  ContractShape shape = contract_shape(node);
  Matrix left;
  return shape_bound(shape.columns) == 1 && shape_bound(shape.rows) <= kernel->tile_columns &&
         shape_bound(shape.depth) >= MANY_TINY && is_in_memory(node->inputs[0], kernel->right) &&
         matrix_find(module, node->inputs[0], matrix_any_index(module->dims, shape.batch),
                     shape.rows.rank, &left) &&
         dim_is(left.row_stride, 1);
}

bool chooser_has_short_rows(const Chooser *chooser, const Node *node, const ProductKernel *kernel) {
  ContractShape shape = contract_shape(node);
  int64_t depth = shape_bound(shape.depth);
  return shape_bound(shape.columns) == 1 && shape_bound(shape.rows) >= MANY_TINY &&
         depth >= SHORTEST_DOT && depth < 8 * (int64_t)kernel->lanes &&
         !chooser_is_reused(chooser, node, 0) && is_in_memory(node->inputs[0], kernel->right);
}

// Points of a few coordinates times one matrix. A sum has its lanes along the points.
static bool maps_points(ContractShape shape, const ProductKernel *kernel) {
  enum { MOST_COORDINATES = 4 };
  return kernel->result == SNUG_F32 && product_kernel_packs(kernel) &&
         shape_bound(shape.rows) >= MANY_TINY && shape_is_constant(shape.depth) &&
         shape_is_constant(shape.columns) &&
         size_max(shape_bound(shape.depth), shape_bound(shape.columns)) <= MOST_COORDINATES;
}

bool chooser_prefers_sum(Module *module, const Chooser *chooser, const Node *node,
                         const ProductKernel *kernel) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(shape.rows);
  int64_t columns = shape_bound(shape.columns);
  if (spares_a_readback(chooser->target, node, size_min(rows, columns))) {
    return true;
  }
  if (!product_kernel_packs(kernel) && kernel->right != kernel->result) {
    return false;
  }
  bool has_narrow_integers =
      !snug_element_is_float(kernel->result) && kernel->right == kernel->result &&
      (value_is_widened(node->inputs[0]) || value_is_widened(node->inputs[1]));
  if (shape.depth.rank == 0 || size_max(rows, columns) <= 2 || has_narrow_integers ||
      maps_points(shape, kernel)) {
    return true;
  }
  Value *large = node->inputs[rows < columns];
  if (value_is_decoded(large)) {
    return size_min(rows, columns) <= (product_kernel_packs(kernel) ? 1 : FEW_SUMS);
  }
  if (!product_kernel_packs(kernel)) {
    return size_min(rows, columns) <= FEW_SUMS && value_is_widened(large);
  }
  return size_min(rows, columns) == 1 && !kernel->stages_right &&
         !chooser_is_reused(chooser, node, rows == 1) && !sums_short_lines(module, node, kernel) &&
         !(kernel->result == SNUG_F64 && chooser_has_short_rows(chooser, node, kernel)) &&
         !(rows == 1 && is_in_memory(large, kernel->right) &&
           has_plain_lines(module, node, kernel));
}

bool chooser_stays_in_place(const Chooser *chooser, const Node *node, int operand,
                            const ProductKernel *kernel) {
  return kernel->right != kernel->result && !chooser_is_reused(chooser, node, operand);
}

bool value_lies_along_depth(Module *module, const Value *operand, uint32_t depth_axes) {
  Shape index = matrix_any_index(module->dims, operand->type.shape);
  Shape source = index_under_views(module, operand, index);
  bool lies = false;
  for (int axis = 0; source.rank > 0 && axis < index.rank; axis++) {
    FOR_EACH (symbol, index.dims[axis]->symbols) {
      // A remainder, where a reshape has joined axes, has no coefficient.
      const Dim *step = dim_coefficient(source.dims[source.rank - 1], symbol);
      lies |= depth_axes >> axis & 1 && (!step || dim_is(step, 1));
    }
  }
  return lies;
}

// In vector operations, for each unit of batch and of depth.
static double gemm_cost(const Chooser *chooser, const Node *node, int lanes, bool is_swapped) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(is_swapped ? shape.columns : shape.rows);
  int64_t columns = shape_bound(is_swapped ? shape.rows : shape.columns);
  double depth = (double)size_max(shape_bound(shape.depth), 1);
  bool is_read_in_place =
      rows <= FEW_ROWS &&
      !value_lies_along_depth(chooser->compilation->module, node->inputs[!is_swapped],
                              product_depth_axes(node, !is_swapped));
  double packing =
      is_read_in_place || chooser_is_reused(chooser, node, !is_swapped) ? 0 : (double)columns;
  const ProductKernel *kernel = chooser_best_kernel(chooser, node, is_swapped);
  if (kernel && snug_element_is_half(kernel->right) &&
      chooser_stays_in_place(chooser, node, !is_swapped, kernel)) {
    packing /= 4; // It is transposed by squares at most, and within the cache.
  }
  double transposing = is_swapped && rows > 1 ? 2 * (double)rows * (double)columns / depth : 0;
  if (kernel && kernel->stages_right) {
    // A few rows stage nothing, and a single vector waits for its rows to be broadcast.
    double staging = 3 * (double)size_min(rows, UNSTAGED_ROWS);
    return ((double)rows + staging) * (double)size_max(size_ceil_divide(columns, lanes), 2) +
           transposing * 4 / (double)snug_element_bytes(kernel->right);
  }
  return (double)rows * (double)size_ceil_divide(columns, lanes) + packing + transposing;
}

bool chooser_swaps_operands(const Chooser *chooser, const Node *node, int lanes) {
  bool is_narrow[2];
  for (int i = 0; i < 2; i++) {
    const Value *other = node->inputs[!i];
    bool is_larger =
        !chooser_is_reused(chooser, node, !i) && value_bytes(node->inputs[i]) > value_bytes(other);
    is_narrow[i] = product_stays_narrow(chooser->target, node->inputs[i]) &&
                   (chooser_is_reused(chooser, node, i) || (is_larger && !value_is_widened(other)));
  }
  return is_narrow[0] != is_narrow[1] ? is_narrow[0]
                                      : gemm_cost(chooser, node, lanes, true) <
                                            0.75 * gemm_cost(chooser, node, lanes, false);
}

bool value_is_given(const Value *value) {
  const Value *root = value_under_views(value);
  return root->block->depth == 0 && (!root->node || root->node->op == &op_global);
}
