// Chooses how each product runs, and packs the operand that the GEMM reads in panels.
//
// Either operand may be the packed one, and a product that would use a packed operand only once is
// better off as a reduction over the operands where they lie. A pack is an ordinary node: it leaves
// a loop that does not change it, `hoist` makes a constant one at compile time, and `stream` cuts a
// large one into blocks.
#include "ir/rewrite.h"
#include "passes/inspect.h"
#include "passes/layout/layout.h"
#include "passes/legalize.h"
#include "passes/matrix.h"
#include "support/sizes.h"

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

// A multiply and a sum hold nothing in registers, but waste no lanes and pack nothing.
static bool prefers_sum(const Chooser *chooser, const Node *node) {
  ContractShape shape = contract_shape(node);
  int64_t rows = shape_bound(shape.rows);
  int64_t columns = shape_bound(shape.columns);
  if (shape.depth.rank == 0 || size_max(rows, columns) <= 2) {
    return true;
  }
  return chooser->target->gemm == GEMM_BUILTIN && size_min(rows, columns) == 1 &&
         !is_reused(chooser, node, rows == 1);
}

static Value *pack_right(Builder *builder, const Target *target, Value *right, int batch_rank,
                         int depth_rank) {
  Shape batch = matrix_any_index(builder->dims, shape_part(right->type.shape, 0, batch_rank));
  Matrix matrix;
  if (matrix_find_right(builder->module, target, right, batch, depth_rank, &matrix)) {
    return right;
  }
  return build_pack(builder, right,
                    matrix_panel_layout(target, right->type.shape, batch_rank, depth_rank));
}

static Value *build_gemm(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  bool is_swapped = gemm_cost(chooser, node, true) < 0.75 * gemm_cost(chooser, node, false);
  Value *left = rewrite_get(rewriter, node->inputs[is_swapped]);
  Value *right = rewrite_get(rewriter, node->inputs[!is_swapped]);

  // The pack goes in the block of its operand, which may be outside this loop.
  Block *block = builder->block;
  builder->block = right->block;
  right = is_swapped ? build_swap_groups(builder, right, batch, shape.rows.rank) : right;
  right = pack_right(builder, chooser->target, right, batch, shape.depth.rank);
  builder->block = block;

  left = is_swapped ? build_swap_groups(builder, left, batch, shape.depth.rank) : left;
  Value *result = build_contract(builder, left, right, batch, shape.depth.rank);
  return is_swapped ? build_swap_groups(builder, result, batch, shape.columns.rank) : result;
}

static void layout_node(Rewriter *rewriter, const Node *node) {
  const Chooser *chooser = rewriter->data;
  if (node->op == &op_contract && prefers_sum(chooser, node)) {
    Value *sum = build_contract_as_sum(rewriter->builder, rewrite_get(rewriter, node->inputs[0]),
                                       rewrite_get(rewriter, node->inputs[1]),
                                       node->attributes->batch_rank, node->attributes->depth_rank);
    rewrite_set(rewriter, node->results[0], sum);
  } else if (node->op == &op_contract && chooser->target->gemm == GEMM_BUILTIN) {
    rewrite_set(rewriter, node->results[0], build_gemm(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_products_laid_out(Module *module, const Target *target,
                                          const Function *function) {
  Chooser chooser = {target, function_constants(module->context, function)};
  return rewrite_function(module, function, (Rewriter){.data = &chooser, .node = layout_node});
}
