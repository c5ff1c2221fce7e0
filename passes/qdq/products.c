// Moves scales out of sums of products, where they do not change along the sum.
//
//     sum((a - za) * sa * (b - zb) * sb) = sum((a - za) * (b - zb)) * (sa * sb)
//
// With codes on both sides the sum is exact, in i32, and `layout` gives it an integer kernel. With
// codes on one side, as when only weights are quantised, the product reads them as they are stored.
// A depthwise convolution is no contraction but a multiplication and a sum, and has the same rule.
// Written in i32, it has no scales, but still gains padding and windows of 8 bits.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/passes.h"
#include "passes/qdq/qdq.h"

enum {
  LONGEST_EXACT_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX),
  SIGN_OFFSET = 128, // Between the codes of u8 and those of i8.
};

typedef struct ProductRewrite {
  const int *use_counts; // By the value's id, as is the next.
  const bool *is_constant;
  bool has_changed;
} ProductRewrite;

// An operand of a sum of products. The parameters have lost the summed axes.
typedef struct Factor {
  Dequantized form;
  uint32_t summed_axes;
  uint32_t missing_axes; // Those of the result that it lacks.
} Factor;

// Drops the summed axes of a parameter. Returns false if it changes along one of them.
static bool drop_axes(Builder *builder, Value **parameter, uint32_t axes) {
  if (!*parameter || (*parameter)->type.shape.rank == 0) {
    return true;
  }
  *parameter = build_without_uniform_axes(builder, *parameter, axes);
  return *parameter != NULL;
}

static Factor factor_of(Builder *builder, Value *operand, uint32_t summed, uint32_t missing) {
  Dequantized form = dequantized_form(builder, operand);
  bool suits = drop_axes(builder, &form.zero, summed) && drop_axes(builder, &form.scale, summed);
  return (Factor){suits ? form : (Dequantized){0}, summed, missing};
}

// A value that lacks those axes of the shape, as the broadcast of as few elements as it has.
static Value *spread(Builder *builder, Value *value, Shape shape, uint32_t lacking) {
  if (value->type.shape.rank == 0) {
    return value;
  }
  for (int axis = shape.rank - 1, own = value->type.shape.rank; axis >= 0; axis--) {
    Value *less =
        lacking >> axis & 1 ? NULL : build_without_uniform_axes(builder, value, 1U << --own);
    if (less) {
      value = less;
      lacking |= 1U << axis;
    }
  }
  return build_spread(builder, value, shape, lacking);
}

// codes - zero, in i32.
static Value *steps_of(Builder *builder, Factor factor) {
  Value *wide = build_cast(builder, factor.form.codes, SNUG_I32);
  Value *zero = factor.form.zero;
  return zero ? build_binary(builder, &op_subtract, wide,
                             spread(builder, zero, wide->type.shape, factor.summed_axes))
              : wide;
}

// The sums times both scales. One that is a scalar is joined with the other first.
static Value *scaled(Builder *builder, Value *sums, const Factor factors[2]) {
  Shape shape = sums->type.shape;
  Value *scales[2] = {NULL};
  int count = 0;
  for (int i = 0; i < 2; i++) {
    if (factors[i].form.scale) {
      scales[count++] = spread(builder, factors[i].form.scale, shape, factors[i].missing_axes);
    }
  }
  if (count == 2 && (scales[0]->type.shape.rank == 0 || scales[1]->type.shape.rank == 0)) {
    scales[0] = build_binary(builder, &op_multiply, scales[0], scales[--count]);
  }
  for (int i = 0; i < count; i++) {
    sums = build_binary(builder, &op_multiply, build_cast(builder, sums, SNUG_F32), scales[i]);
  }
  return sums;
}

static bool are_exact(const Factor factors[2]) {
  const Value *codes = factors[0].form.codes;
  if (!codes || !factors[1].form.codes) {
    return false;
  }
  Shape kept = shape_with_ones(codes->type.shape, ~factors[0].summed_axes);
  return shape_bound(kept) <= LONGEST_EXACT_SUM;
}

// Kernels widen only i8, and know no zero point. So x @ (codes - zero) becomes
// x @ (codes - offset) - sum(x) * (zero - offset), where the offset makes the codes signed.
static Value *contract_with_floats(Builder *builder, const Node *node, Value **operands,
                                   const Factor factors[2], int at) {
  Dequantized form = factors[at].form;
  if (form.codes->type.element == SNUG_U8) {
    Value *offset = build_scalar(builder, SNUG_I32, (Scalar){.integer = SIGN_OFFSET});
    Value *wide = build_cast(builder, form.codes, SNUG_I32);
    form.codes = build_cast(builder, build_binary(builder, &op_subtract, wide, offset), SNUG_I8);
    form.zero = form.zero ? build_binary(builder, &op_subtract, form.zero, offset)
                          : build_unary(builder, &op_negative, offset);
  }
  operands[at] = build_cast(builder, form.codes, SNUG_F32);
  operands[!at] = build_widened(builder, operands[!at]);
  Value *sums = build_contract(builder, operands[0], operands[1], node->attributes->batch_rank,
                               node->attributes->depth_rank);
  if (!form.zero) {
    return sums;
  }
  Shape shape = sums->type.shape;
  Value *totals = build_reduce(builder, operands[!at], factors[!at].summed_axes, COMBINE_SUM);
  Value *zero = build_cast(builder, form.zero, SNUG_F32);
  Value *excess =
      build_binary(builder, &op_multiply, spread(builder, totals, shape, factors[!at].missing_axes),
                   spread(builder, zero, shape, factors[at].missing_axes));
  return build_binary(builder, &op_subtract, sums, excess);
}

// A constant, or what is picked from one, as each round of a loop picks its layer's matrix.
static bool is_weight(const ProductRewrite *rewrite, const Value *value) {
  while (!rewrite->is_constant[value->id] &&
         (value_is_view(value) || value_is(value, &op_gather))) {
    value = value->node->inputs[0];
  }
  return rewrite->is_constant[value->id];
}

static Value *contraction_on_codes(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  int rows = shape.rows.rank;
  Value **operands = rewrite_operands(rewriter, node);
  Factor factors[2] = {
      factor_of(builder, operands[0], axes_from(batch + rows, shape.depth.rank),
                axes_from(batch + rows, shape.columns.rank)),
      factor_of(builder, operands[1], axes_from(batch, shape.depth.rank), axes_from(batch, rows))};
  if (are_exact(factors)) {
    return scaled(builder,
                  build_contract(builder, steps_of(builder, factors[0]),
                                 steps_of(builder, factors[1]), batch, shape.depth.rank),
                  factors);
  }
  // Floats of an activation are cheaper to make than the sums that its zero point needs.
  const ProductRewrite *rewrite = rewriter->data;
  for (int at = 1; at >= 0; at--) {
    if (factors[at].form.scale && is_weight(rewrite, node->inputs[at])) {
      factors[!at].form = (Dequantized){0};
      return scaled(builder, contract_with_floats(builder, node, operands, factors, at), factors);
    }
  }
  return NULL;
}

static Value *sum_on_codes(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  const Value *terms = node->inputs[0];
  const ProductRewrite *rewrite = rewriter->data;
  if (node->attributes->combiner != COMBINE_SUM || !value_is(terms, &op_multiply) ||
      rewrite->use_counts[terms->id] > 1) {
    return NULL;
  }
  uint32_t axes = node->attributes->axes;
  Factor factors[2];
  for (int i = 0; i < 2; i++) {
    Value *operand = rewrite_get(rewriter, terms->node->inputs[i]);
    factors[i] = operand->type.shape.rank > 0 ? factor_of(builder, operand, axes, 0) : (Factor){0};
  }
  if (!are_exact(factors)) {
    return NULL;
  }
  Value *products = build_binary(builder, &op_multiply, steps_of(builder, factors[0]),
                                 steps_of(builder, factors[1]));
  return scaled(builder, build_reduce(builder, products, axes, COMBINE_SUM), factors);
}

static void rewrite_product(Rewriter *rewriter, const Node *node) {
  bool is_sum = node->op == &op_contract || node->op == &op_reduce;
  Element element = is_sum ? node->results[0]->type.element : SNUG_BOOL;
  Value *result = NULL;
  if (element == SNUG_F32 || snug_element_is_half(element) ||
      (element == SNUG_I32 && node->op == &op_reduce)) {
    result = (node->op == &op_contract ? contraction_on_codes : sum_on_codes)(rewriter, node);
  }
  if (!result) {
    rewrite_copy(rewriter, node);
    return;
  }
  ((ProductRewrite *)rewriter->data)->has_changed = true;
  rewrite_set(rewriter, node->results[0], build_cast(rewriter->builder, result, element));
}

Function *function_with_products_on_codes(Module *module, Function *function) {
  ProductRewrite rewrite = {.use_counts = function_use_counts(module->context, function),
                            .is_constant = function_constants(module->context, function)};
  Function *rewritten =
      rewrite_function(module, function, (Rewriter){.data = &rewrite, .node = rewrite_product});
  return rewrite.has_changed ? function_simplified(module, rewritten) : function;
}
