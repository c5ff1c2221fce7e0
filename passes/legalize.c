// Legalize: leaves only arithmetic that the target has kernels for.
//
// A product of a type that the GEMM does not take becomes a multiply and a sum. Whatever adds up
// many 16-bit floats does so in f32 and rounds once, which must be settled before sums are tiled.
#include "passes/legalize.h"

#include "ir/rewrite.h"
#include "passes/inspect.h"
#include "passes/passes.h"

Value *build_widened(Builder *builder, Value *x) {
  return snug_element_is_half(x->type.element) ? build_cast(builder, x, SNUG_F32) : x;
}

Value *build_contract_as_sum(Builder *builder, Value *left, Value *right, int batch_rank,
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

static bool suits_gemm(const Target *target, const Node *node, Element element) {
  if (target->gemm == GEMM_CUBLAS) {
    return snug_element_is_float(element);
  }
  ContractShape shape = contract_shape(node);
  bool fits_blas = shape_bound(shape.depth) <= INT32_MAX && shape_bound(shape.columns) <= INT32_MAX;
  return element == SNUG_F32 && (target->gemm == GEMM_BUILTIN || fits_blas);
}

static void legalize_node(Rewriter *rewriter, const Node *node) {
  OpClass class = node->op->class;
  bool adds_up = class == CLASS_REDUCE || class == CLASS_CUMULATIVE || class == CLASS_CONTRACT;
  if (!adds_up || (class == CLASS_CONTRACT &&
                   suits_gemm(rewriter->data, node, node->results[0]->type.element))) {
    rewrite_copy(rewriter, node);
    return;
  }
  Builder *builder = rewriter->builder;
  const Attributes *with = node->attributes;
  Element element = node->results[0]->type.element;
  Value **operands = NEW_ARRAY(builder->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = build_widened(builder, rewrite_get(rewriter, node->inputs[i]));
  }
  Value *result =
      class == CLASS_CONTRACT && !suits_gemm(rewriter->data, node, operands[0]->type.element)
          ? build_contract_as_sum(builder, operands[0], operands[1], with->batch_rank,
                                  with->depth_rank)
          : builder_add_like(builder, node, operands, NULL)->results[0];
  rewrite_set(rewriter, node->results[0], build_cast(builder, result, element));
}

void pass_legalize(Compilation *compilation) {
  Module *module = compilation->module;
  Rewriter hooks = {.data = (void *)&compilation->options->target, .node = legalize_node};
  for (int i = 0; i < module->functions.count; i++) {
    module->functions.items[i] = rewrite_function(module, module->functions.items[i], hooks);
  }
}
