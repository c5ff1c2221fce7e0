// Adds the copies that give an address to whatever is read straight from memory, as opposed to
// being computed inside a fused kernel.
//
// The GEMM and top-k read through views only where those come to plain strides. A block's results
// are written to places of their own, so each must be a distinct value that the block computes.
#include "ir/attention.h"
#include "ir/rewrite.h"
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"

// A longer chain of views is broken by a copy, which bounds the depth and the size of index
// expressions.
enum { MOST_CHAINED_VIEWS = 16, MOST_CHAINED_RESHAPES = 3 };

// A copy serves a later product only within so many values, or it would stay alive for long.
enum { NEAR_VALUES = 64 };

typedef struct Addresser {
  const Target *target;
  Builder *builder;
  Map copies; // From a value to its latest copy for a library's product.
} Addresser;

static Value *copy_of(Builder *builder, Value *value) {
  Value *copy = build_unary(builder, &op_copy, value);
  copy->name = value->name;
  return copy;
}

static bool chain_is_long(const Value *value) {
  int views = 0;
  int reshapes = 0;
  for (; value_is_view(value); value = value->node->inputs[0]) {
    views++;
    reshapes += node_regroups(value->node);
  }
  return views >= MOST_CHAINED_VIEWS || reshapes >= MOST_CHAINED_RESHAPES;
}

// For rounded activations and their scales.
static Value *in_plain_rows(Builder *builder, const Attributes *with, Value *value) {
  Shape shape = value->type.shape;
  Shape batch = matrix_any_index(builder->dims, shape_part(shape, 0, with->batch_rank));
  Matrix matrix;
  bool are_plain = matrix_find(builder->module, value, batch,
                               shape.rank - batch.rank - with->depth_rank, &matrix) &&
                   dim_is(matrix.column_stride, 1);
  return are_plain ? value : copy_of(builder, value);
}

static Value *near_copy_of(Addresser *addresser, Value *value) {
  Builder *builder = addresser->builder;
  Value *copy = map_get(&addresser->copies, value);
  if (!copy || copy->block != builder->block ||
      builder->function->value_count - copy->id > NEAR_VALUES) {
    copy = copy_of(builder, value);
    map_put(builder->function->arena, &addresser->copies, value, copy);
  }
  return copy;
}

// Whether the transpose only swaps a matrix's rows with its columns.
static bool swaps_sides(const Node *transpose, const Attributes *product) {
  int rank = transpose->results[0]->type.shape.rank;
  int first = product->batch_rank;
  for (int i = 0; i < rank; i++) {
    int swapped = i < first ? i : first + (i - first + product->depth_rank) % (rank - first);
    if (transpose->attributes->permutation[i] != swapped) {
      return false;
    }
  }
  return true;
}

// A library reads a matrix either way round. So the copy is made beneath a transpose, where it
// reads along the rows, and where a gradient's two products can share it.
static Value *left_for_library(Addresser *addresser, const Attributes *with, Value *left) {
  if (!value_is(left, &op_transpose) || !swaps_sides(left->node, with) ||
      value_is_walked_across(left->node->inputs[0])) {
    return near_copy_of(addresser, left);
  }
  return build_transpose(addresser->builder, near_copy_of(addresser, left->node->inputs[0]),
                         left->node->attributes->permutation);
}

// Without a batch, the outer axes of uneven rows can stand for one.
static bool has_even_left(Module *module, const Attributes *with, Value *left) {
  Shape shape = left->type.shape;
  int row_rank = shape.rank - with->batch_rank - with->depth_rank;
  Shape batch = shape_part(shape, 0, with->batch_rank);
  bool may_split = row_rank > 1 && dim_is(shape_count(module->dims, batch), 1);
  return matrix_find_left(module, with->kernel, left, matrix_any_index(module->dims, batch),
                          row_rank, &(Matrix){0})
             ? matrix_has_even_batch(module, left, batch.rank, row_rank)
             : may_split && matrix_has_even_batch(module, left, batch.rank + row_rank - 1, 1);
}

// Streaming may have sliced an operand so that it no longer lies as the product's kernel reads it.
static void address_product(Addresser *addresser, const Attributes *with, Value **operands) {
  Builder *builder = addresser->builder;
  const ProductKernel *kernel = with->kernel;
  if (kernel->is_implicit) {
    return;
  }
  bool must_be_even = target_needs_even_batch(addresser->target, kernel);
  if (!matrix_suits_left(builder->module, kernel, operands[0], with->batch_rank,
                         with->depth_rank) ||
      (must_be_even && !has_even_left(builder->module, with, operands[0]))) {
    operands[0] = kernel->epilogue == EPILOGUE_LINEAR
                      ? left_for_library(addresser, with, operands[0])
                      : copy_of(builder, operands[0]);
  }
  Shape right = operands[1]->type.shape;
  Shape batch = matrix_any_index(builder->dims, shape_part(right, 0, with->batch_rank));
  if (matrix_find_right(builder->module, kernel, operands[1], batch, with->depth_rank,
                        &(Matrix){0}) &&
      (!must_be_even ||
       matrix_has_even_batch(builder->module, operands[1], batch.rank, with->depth_rank))) {
    return;
  }
  if (kernel->reads_transposed) {
    operands[1] = build_copy_by_columns(builder, operands[1], with->batch_rank, with->depth_rank);
  } else if (product_kernel_packs(kernel)) {
    operands[1] = build_in_panels(builder, kernel, operands[1], with->batch_rank, with->depth_rank);
  } else {
    operands[1] = copy_of(builder, operands[1]);
  }
}

static bool is_whole_in_memory(const Value *value) {
  value = value_under(value, &op_reshape);
  return !value_is_view(value) && !value_is_literal(value) && !value_is(value, &op_bind) &&
         value_layout(value).width == 0;
}

static void address_operands(Addresser *addresser, const Node *node, Value **operands) {
  Builder *builder = addresser->builder;
  OpClass class = node->op->class;
  Matrix matrix;
  if (class == CLASS_CONTRACT) {
    if (node->op == &op_quantized_contract && node->operand_count > OPERAND_SCALES) {
      operands[0] = in_plain_rows(builder, node->attributes, operands[0]);
      operands[OPERAND_SCALES] = in_plain_rows(builder, node->attributes, operands[OPERAND_SCALES]);
    }
    address_product(addresser, node->attributes, operands);
  } else if (class == CLASS_ATTENTION) {
    for (int i = 0; i < attention_tensor_count(node); i++) {
      Shape shape = operands[i]->type.shape;
      Shape row = matrix_any_index(builder->dims, shape_part(shape, 0, shape.rank - 1));
      bool has_stride = matrix_find(builder->module, operands[i], row, 0, &matrix);
      operands[i] = has_stride ? operands[i] : copy_of(builder, operands[i]);
    }
  } else if (class == CLASS_TOP_K) {
    Value **input = &operands[node->op->base_count];
    *input = matrix_find_rows(builder->module, *input, &matrix) ? *input : copy_of(builder, *input);
    if (node->operand_count > node->op->base_count + 1 && !is_whole_in_memory(input[1])) {
      input[1] = copy_of(builder, input[1]);
    }
  } else if (class == CLASS_BIND || class == CLASS_COLLECTIVE) {
    bool is_addressed = node->op->base_count > 0 || is_whole_in_memory(operands[0]);
    operands[0] = is_addressed ? operands[0] : copy_of(builder, operands[0]);
  } else if (chain_is_long(operands[0])) {
    // The copy goes in the chain's own block, or each round of a loop would copy all of it.
    Block *block = builder->block;
    builder->block = operands[0]->block;
    operands[0] = copy_of(builder, operands[0]);
    builder->block = block;
  }
}

static void address_results(Builder *builder, Block *block) {
  Block *current = builder->block;
  builder->block = block;
  Map taken = {0};
  for (int i = 0; i < block->results.count; i++) {
    Value *result = block->results.items[i];
    Value *root = value_under(result, &op_reshape);
    // Only an initializer that `hoist` made returns a pack, and that is stored packed.
    bool keeps_layout = value_layout(root).width == 0 || (root == result && !block->parent);
    bool is_own = root->block == block && root->node && !node_is_view(root->node) &&
                  root->node->op->class != CLASS_SOURCE && root->node->op->class != CLASS_BIND;
    if (!is_own || !keeps_layout || map_get(&taken, root)) {
      builder->context->location = value_location(result);
      block->results.items[i] = copy_of(builder, result);
    }
    map_put(builder->function->arena, &taken, root, root);
  }
  builder->block = current;
}

static void address_control(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  Value *condition = node->op == &op_branch ? rewrite_get(rewriter, node->inputs[0]) : NULL;
  if (condition && !is_whole_in_memory(condition)) {
    rewrite_set(rewriter, node->inputs[0], copy_of(builder, condition));
  }
  rewrite_copy(rewriter, node);
  const Node *copy = LAST(builder->block->nodes);
  for (int i = 0; i < copy->block_count; i++) {
    address_results(builder, copy->blocks[i]);
  }
  if (condition) {
    rewrite_set(rewriter, node->inputs[0], condition);
  }
}

static void address_node(Rewriter *rewriter, const Node *node) {
  OpClass class = node->op->class;
  if (node->block_count > 0) {
    address_control(rewriter, node);
    return;
  }
  if (class != CLASS_CONTRACT && class != CLASS_TOP_K && class != CLASS_BIND &&
      class != CLASS_COLLECTIVE && class != CLASS_ATTENTION && !node_is_view(node)) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value **operands = rewrite_operands(rewriter, node);
  address_operands(rewriter->data, node, operands);
  const Node *copy = builder_add_copy(rewriter->builder, node, operands);
  for (int i = 0; i < node->result_count; i++) {
    rewrite_set(rewriter, node->results[i], copy->results[i]);
  }
}

// The results of the body can be given their addresses only when it is finished.
static void address_block(Rewriter *rewriter, const Block *block) {
  ((Addresser *)rewriter->data)->builder = rewriter->builder;
  rewrite_nodes(rewriter, block);
}

Function *function_with_addresses(Module *module, const Target *target, const Function *function) {
  Addresser addresser = {.target = target};
  Function *result = rewrite_live_code(
      module, function,
      (Rewriter){.data = &addresser, .node = address_node, .block = address_block});
  address_results(addresser.builder, result->body);
  return result;
}
