// Chooses how each product runs, and packs the operand that the GEMM reads in panels.
//
// Either operand may be the packed one, and a product that would use a packed operand only once is
// better off as a reduction over the operands where they lie. A pack is an ordinary node: it leaves
// a loop that does not change it, `hoist` makes a constant one at compile time, and `stream` cuts a
// large one into blocks. An operand that few rows use, or a small one, is read where it lies.
//
// The GEMM widens i8 and bf16 itself, so an operand that is a cast of those is taken before the
// cast, and a weight stays narrow in memory.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/layout/layout.h"
#include "passes/legalize.h"
#include "support/sizes.h"

enum {
  FEW_ROWS = 24, // They take less time to multiply than their operand takes to pack.
  ONE_BLOCK_ROWS = 72,
  DEPTH_PARTS = 8, // Fixed, so that sums do not depend on the number of threads.
  THIN_ROWS = 4,   // They wait for memory, whatever the arithmetic.
};

typedef struct Chooser {
  const Target *target;
  const bool *is_constant;
} Chooser;

// Rough costs in vector operations, for each unit of batch and of depth.

static double vectors_in(const Target *target, int64_t count) {
  return (double)size_ceil_divide(count, target->lanes);
}

// Whether packing the operand costs the call nothing much: it is constant, or outlives a loop.
static bool is_reused(const Chooser *chooser, const Node *node, int operand) {
  const Value *value = node->inputs[operand];
  return chooser->is_constant[value->id] || value->block != node->results[0]->block;
}

static double gemm_cost(const Chooser *chooser, const Node *node, bool is_swapped) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(is_swapped ? shape.columns : shape.rows);
  int64_t columns = shape_bound(is_swapped ? shape.rows : shape.columns);
  double depth = (double)size_max(shape_bound(shape.depth), 1);
  double packing = is_reused(chooser, node, !is_swapped) ? 0 : (double)columns;
  double transposing = is_swapped && rows > 1 ? 2 * (double)rows * (double)columns / depth : 0;
  return (double)rows * vectors_in(chooser->target, columns) + packing + transposing;
}

// A constant product is compiled again, for the host, and has to be an ordinary one then.
static bool may_stay_narrow(const Chooser *chooser, const Node *node) {
  return !chooser->is_constant[node->results[0]->id];
}

// The same views of a narrow value, before its cast.
static Value *before_cast(Builder *builder, Value *value) {
  if (value_is(value, &op_cast)) {
    return value->node->inputs[0];
  }
  Value *operand = before_cast(builder, value->node->inputs[0]);
  Block *block = builder->block;
  builder->block = value->block;
  operand = builder_add_like(builder, value->node, &operand, NULL)->results[0];
  builder->block = block;
  return operand;
}

static bool has_plain_rows(Module *module, const Node *node, Value *right) {
  Matrix matrix;
  return matrix_find(module, right, matrix_any_index(module->dims, contract_shape(node).batch),
                     node->attributes->depth_rank, &matrix) &&
         dim_is(matrix.column_stride, 1);
}

// A multiply and a sum hold nothing in registers, but waste no lanes, pack nothing, and take in the
// arithmetic that makes their operand. cuBLAS would need a widened copy of a narrow weight.
static bool prefers_sum(Module *module, const Chooser *chooser, const Node *node) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(shape.rows);
  int64_t columns = shape_bound(shape.columns);
  if (shape.depth.rank == 0 || size_max(rows, columns) <= 2) {
    return true;
  }
  Value *large = node->inputs[rows == 1];
  if (size_min(rows, columns) > 1 || chooser->target->gemm != GEMM_BUILTIN) {
    return size_min(rows, columns) == 1 && value_narrow_element(large) != large->type.element;
  }
  const Value *root = value_under_views(large);
  bool is_in_memory = !root->node || root->node->op->class != CLASS_ELEMENTWISE;
  return !is_reused(chooser, node, rows == 1) &&
         !(rows == 1 && is_in_memory && has_plain_rows(module, node, large));
}

// `rows` is how many use it in each call, or unbounded if packing it costs the call nothing.
static Value *pack_right(Builder *builder, const Target *target, const Node *node, Value *right,
                         int64_t rows) {
  int batch_rank = node->attributes->batch_rank;
  int depth_rank = node->attributes->depth_rank;
  Shape shape = right->type.shape;
  Shape batch = matrix_any_index(builder->dims, shape_part(shape, 0, batch_rank));
  int64_t floats = shape_bound(shape_part(shape, batch_rank, shape.rank));
  Matrix matrix;
  if (matrix_find_right(builder->module, target, right, batch, depth_rank, &matrix)) {
    int64_t span = size_multiply(shape_bound(contract_shape(node).depth), matrix.row_stride->high);
    // What the first-level cache holds can be read in any order.
    bool is_near = size_max(span, floats) <= target->first_cache_bytes / (int64_t)sizeof(float);
    // A last vector that is not whole would be staged for each block of rows.
    bool is_whole =
        shape_bound(shape_part(shape, batch_rank + depth_rank, shape.rank)) % target->lanes == 0;
    if (matrix.is_packed || rows <= FEW_ROWS ||
        (is_near && rows < (is_whole ? INT64_MAX : ONE_BLOCK_ROWS))) {
      return right;
    }
  }
  return build_pack(builder, right, matrix_panel_layout(target, shape, batch_rank, depth_rank));
}

static bool swaps_operands(const Chooser *chooser, const Node *node) {
  bool is_narrow[2];
  for (int i = 0; i < 2; i++) {
    is_narrow[i] = value_narrow_element(node->inputs[i]) != SNUG_F32 && is_reused(chooser, node, i);
  }
  return is_narrow[0] != is_narrow[1]
             ? is_narrow[0]
             : gemm_cost(chooser, node, true) < 0.75 * gemm_cost(chooser, node, false);
}

static bool has_long_depth(const Value *left, const Value *right) {
  enum { SHORTEST_PART = 64, SMALL_RESULT = 4096, LARGE_OPERAND = 1 << 17 };
  Shape shape = right->type.shape;
  int64_t depth = dim_is_constant(shape.dims[0]) ? shape.dims[0]->constant : 0;
  return depth % DEPTH_PARTS == 0 && depth / DEPTH_PARTS >= SHORTEST_PART &&
         right->type.element == SNUG_F32 && value_layout(value_under_views(right)).width == 0 &&
         left->type.shape.rank + shape.rank <= MAX_RANK && shape_bound(shape) >= LARGE_OPERAND &&
         size_multiply(shape_bound(left->type.shape) / depth, shape_bound(shape) / depth) <=
             SMALL_RESULT;
}

// The axis as two, of which the first, the part, leads the shape.
static Value *with_axis_split(Builder *builder, Value *x, int axis) {
  Shape shape = x->type.shape;
  const Dim *count = dim_constant(builder->dims, DEPTH_PARTS);
  Shape head = shape_with(shape_part(shape, 0, axis + 1), axis, count);
  Shape tail =
      shape_with(shape_part(shape, axis, shape.rank), 0, dim_floor_divide(shape.dims[axis], count));
  return build_move_axis(builder, build_reshape(builder, x, shape_join(builder->dims, head, tail)),
                         axis, 0);
}

// A long sum with a small result is split into parts, which are added at the end. Threads then have
// blocks to share, and each reads its part of a plain operand as one stream.
static Value *contract_in_parts(Builder *builder, Value *left, Value *right) {
  left = with_axis_split(builder, left, left->type.shape.rank - 1);
  Value *parts = build_contract(builder, left, with_axis_split(builder, right, 0), 1, 1);
  return build_reduce(builder, parts, 1, COMBINE_SUM);
}

static Value *build_gemm(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  bool is_swapped = swaps_operands(chooser, node);
  int64_t rows = shape_bound(is_swapped ? shape.columns : shape.rows);
  Value *left = rewrite_get(rewriter, node->inputs[is_swapped]);
  Value *right = rewrite_get(rewriter, node->inputs[!is_swapped]);
  if (may_stay_narrow(chooser, node) && value_narrow_element(right) != SNUG_F32) {
    right = before_cast(builder, right);
  }
  if (chooser->target->multiplies_bf16 && right->type.element == SNUG_BF16 &&
      value_narrow_element(left) == SNUG_BF16 && rows > THIN_ROWS) {
    left = before_cast(builder, left);
  }

  // The pack goes in the block of its operand, which may be outside this loop.
  Block *block = builder->block;
  builder->block = right->block;
  right = is_swapped ? build_swap_groups(builder, right, batch, shape.rows.rank) : right;
  right = pack_right(builder, chooser->target, node, right,
                     is_reused(chooser, node, !is_swapped) ? INT64_MAX : rows);
  builder->block = block;

  left = is_swapped ? build_swap_groups(builder, left, batch, shape.depth.rank) : left;
  bool may_split = batch == 0 && shape.depth.rank == 1 && !is_reused(chooser, node, !is_swapped);
  Value *result = may_split && has_long_depth(left, right)
                      ? contract_in_parts(builder, left, right)
                      : build_widening_contract(builder, left, right, batch, shape.depth.rank);
  return is_swapped ? build_swap_groups(builder, result, batch, shape.columns.rank) : result;
}

// cuBLAS multiplies two 16-bit operands of one type, and gives f32.
static bool suits_tensor_cores(const Target *target, const Node *node) {
  Element element = value_source_element(node->inputs[0]);
  return target->gemm == GEMM_CUBLAS && node->results[0]->type.element == SNUG_F32 &&
         snug_element_is_half(element) && value_source_element(node->inputs[1]) == element;
}

static Value *build_product(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  Value **operands = rewrite_operands(rewriter, node);
  if (may_stay_narrow(chooser, node) && suits_tensor_cores(chooser->target, node)) {
    return build_widening_contract(builder, before_cast(builder, operands[0]),
                                   before_cast(builder, operands[1]), with->batch_rank,
                                   with->depth_rank);
  }
  if (prefers_sum(builder->module, chooser, node)) {
    return build_contract_as_sum(builder, operands[0], operands[1], with->batch_rank,
                                 with->depth_rank);
  }
  return chooser->target->gemm == GEMM_BUILTIN
             ? build_gemm(rewriter, node)
             : builder_add_like(builder, node, operands, NULL)->results[0];
}

static void layout_node(Rewriter *rewriter, const Node *node) {
  if (node->op == &op_contract) {
    rewrite_set(rewriter, node->results[0], build_product(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_products_laid_out(Module *module, const Target *target,
                                          const Function *function) {
  Chooser chooser = {target, function_constants(module->context, function)};
  return rewrite_function(module, function, (Rewriter){.data = &chooser, .node = layout_node});
}
