// Lets a product read a weight that is stored in the panels of another product.
//
// `hoist` stores one pack of each weight. The gradient of a product sums across those panels, and
// its own pack would copy the whole weight in each call. A kernel that `reads_across` needs none.
// Nor is a whole stack packed in a call: if `hoist` has not stored that pack, it goes.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/layout/layout.h"

// What the product's right operand is packed from, if that is stored in panels already or is a
// whole stack.
static Value *needlessly_packed(const Node *node) {
  const Value *pack = node_is_product(node) ? value_under_views(node->inputs[1]) : NULL;
  if (!pack || !value_is(pack, &op_pack)) {
    return NULL;
  }
  const Value *stored = value_under_views(pack->node->inputs[0]);
  bool is_packed = value_is(stored, &op_global) && value_layout(stored).width > 0;
  return is_packed || value_stack_under(node->inputs[1]) ? pack->node->inputs[0] : NULL;
}

// The product's own kernel or one for the same types that reads `right` where it lies, or null.
static const ProductKernel *kernel_for(Module *module, const Target *target, const Node *node,
                                       Value *right) {
  const ProductKernel *own = node->attributes->kernel;
  Shape batch = matrix_any_index(module->dims, contract_shape(node).batch);
  int depth_rank = node->attributes->depth_rank;
  if (matrix_find_right(module, own, right, batch, depth_rank, &(Matrix){0})) {
    return own;
  }
  for (const ProductKernel *kernel = target_product_kernels(target); kernel->name; kernel++) {
    if (kernel->reads_across && kernel->left == own->left && kernel->right == own->right &&
        matrix_find_right(module, kernel, right, batch, depth_rank, &(Matrix){0})) {
      return kernel;
    }
  }
  return NULL;
}

static void read_in_place(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  const Value *weight = needlessly_packed(node);
  if (weight) {
    Value **operands = rewrite_operands(rewriter, node);
    operands[1] = value_with_root(builder, operands[1], rewrite_get(rewriter, weight));
    const ProductKernel *kernel = kernel_for(builder->module, rewriter->data, node, operands[1]);
    if (!kernel && value_stack_under(node->inputs[1])) {
      kernel = node->attributes->kernel; // `fuse` packs the one matrix.
    }
    if (kernel) {
      rewrite_set(rewriter, node->results[0], build_product_like(builder, node, operands, kernel));
      return;
    }
  }
  rewrite_copy(rewriter, node);
}

Function *function_with_packs_shared(Module *module, const Target *target, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (needlessly_packed(node)) {
      Rewriter hooks = {.data = (void *)target, .node = read_in_place};
      return function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
