// Moves each quantisation with a known scale up to where its values are computed.
//
// Quantising is monotone and goes element by element, so it can come before a view, a concat and a
// maximum. Tensors are then 8 bits wide as they are moved, joined and pooled, and where they have
// just been dequantised with the same parameters, nothing is left of either conversion.
//
// After an integer product, the division by the scale is distributed over the product's own scale,
// its bias and the limits of its activation. Those are constants, so the epilogue divides nothing.
// Codes that only go on to such a quantisation, as those of a residual branch do, stay floats.
#include <math.h>

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "passes/qdq/qdq.h"

typedef struct Rounding {
  Value *steps; // round(x / scale)
  double zero;
} Rounding;

typedef struct Raiser {
  Rewriter *rewriter;
  const int *use_counts;
  bool has_changed;
  Map roundings; // From the new codes of a product's result.
  // Of the quantisation at hand.
  Element element;
  double scale; // Positive.
  double zero;
  int steps;
  bool has_product;
} Raiser;

static Value *build_real(Builder *builder, double number) {
  return build_scalar(builder, SNUG_F32, (Scalar){.real = number});
}

// The node that makes the value, if a rule may replace it without computing anything twice.
static const Node *own_node(Raiser *raiser, const Value *value) {
  bool is_own = raiser->use_counts[value->id] == 1 &&
                value->block->depth == raiser->rewriter->builder->block->depth;
  return is_own && raiser->steps++ < QDQ_MOST_STEPS ? value->node : NULL;
}

static bool is_small(const Value *value) {
  return value->type.shape.rank == 0 || value_is(value, &op_broadcast);
}

static Value *quotient(const Raiser *raiser, const Value *old) {
  Builder *builder = raiser->rewriter->builder;
  return build_binary(builder, &op_divide, rewrite_get(raiser->rewriter, old),
                      build_real(builder, raiser->scale));
}

static bool is_integer_sum(const Value *value) {
  value = value_under_views(value);
  if (!value_is(value, &op_cast) || value->node->inputs[0]->type.element != SNUG_I32) {
    return false;
  }
  value = value_under_views(value->node->inputs[0]);
  return value_is(value, &op_contract) || value_is(value, &op_reduce);
}

// The same views of the codes of a product's result less their zero point, without a trip through
// 8 bits. Null for any other codes.
static Value *clamped_steps(const Raiser *raiser, const Value *codes, double zero) {
  Builder *builder = raiser->rewriter->builder;
  if (value_is(codes, &op_transpose) || value_is(codes, &op_reshape)) {
    Value *steps = clamped_steps(raiser, codes->node->inputs[0], zero);
    return steps ? build_like(builder, codes->node, steps) : NULL;
  }
  const Rounding *rounding = map_get(&raiser->roundings, codes);
  if (!rounding || rounding->zero != zero) {
    return NULL;
  }
  double lowest = (double)scalar_lowest(codes->type.element).integer - zero;
  Value *raised = build_binary(builder, &op_maximum, rounding->steps, build_real(builder, lowest));
  return build_binary(builder, &op_minimum, raised, build_real(builder, lowest + UINT8_MAX));
}

// What a scale multiplies. Only one product can have the quantisation for its epilogue.
static Value *scaled_operand(Raiser *raiser, const Value *old) {
  Value *operand = rewrite_get(raiser->rewriter, old);
  const Value *source = old;
  while (own_node(raiser, source) && !element_is_code(source->type.element) &&
         (value_is(source, &op_cast) || value_is(source, &op_subtract))) {
    source = source->node->inputs[0];
  }
  Value *steps = NULL;
  if (!raiser->has_product && element_is_code(source->type.element) && own_node(raiser, source)) {
    Dequantized form = dequantized_form(raiser->rewriter->builder, operand);
    double zero = 0;
    if (form.codes && (!form.zero || value_is_number(form.zero, &zero))) {
      steps = clamped_steps(raiser, form.codes, zero);
    }
  }
  raiser->has_product |= steps || is_integer_sum(old);
  return steps ? steps : operand;
}

// The old value over the scale, with only small tensors divided. Null if that cannot be done.
static Value *distributed(Raiser *raiser, const Value *old) {
  Builder *builder = raiser->rewriter->builder;
  if (is_small(old)) {
    return quotient(raiser, old);
  }
  const Node *node = own_node(raiser, old);
  if (!node) {
    return NULL;
  }
  const Op *op = node->op;
  if (op == &op_multiply) {
    int at = is_small(node->inputs[0]);
    return is_small(node->inputs[!at])
               ? build_binary(builder, op, scaled_operand(raiser, node->inputs[at]),
                              quotient(raiser, node->inputs[!at]))
               : NULL;
  }
  bool distributes = op == &op_transpose || op == &op_reshape || op == &op_add ||
                     op == &op_maximum || op == &op_minimum;
  Value *operands[2] = {NULL};
  for (int i = 0; distributes && i < node->operand_count; i++) {
    operands[i] = distributed(raiser, node->inputs[i]);
    distributes = operands[i] != NULL;
  }
  return distributes ? builder_add_like(builder, node, operands, NULL)->results[0] : NULL;
}

static Value *quantized_here(Raiser *raiser, const Value *old) {
  Builder *builder = raiser->rewriter->builder;
  raiser->has_product = false;
  Value *steps = distributed(raiser, old);
  bool is_distributed = steps && raiser->has_product;
  raiser->has_changed |= is_distributed;
  steps = build_unary(builder, &op_round, is_distributed ? steps : quotient(raiser, old));
  Rounding rounding = {steps, raiser->zero};
  if (raiser->zero != 0) {
    steps = build_binary(builder, &op_add, steps, build_real(builder, raiser->zero));
  }
  Value *codes = build_cast(builder, steps, raiser->element);
  if (is_distributed) {
    map_put(builder->context, &raiser->roundings, codes,
            COPY_ARRAY(builder->context, Rounding, &rounding, 1));
  }
  return codes;
}

// The codes from which the value was dequantised, if quantising it gives them back. Otherwise null.
static Value *original_codes(const Raiser *raiser, const Value *old) {
  Dequantized form =
      dequantized_form(raiser->rewriter->builder, rewrite_get(raiser->rewriter, old));
  double zero = 0;
  double scale = 1;
  bool are_known = form.codes && (!form.zero || value_is_number(form.zero, &zero)) &&
                   (!form.scale || value_is_number(form.scale, &scale));
  bool are_same = are_known && form.codes->type.element == raiser->element &&
                  zero == raiser->zero && scale == raiser->scale;
  return are_same ? form.codes : NULL;
}

// A slice or a gather would have more elements quantised than are read.
static bool commutes(const Node *node) {
  Combiner combiner = node->attributes->combiner;
  return (node_is_view(node) && node->op != &op_slice) || node->op == &op_concat ||
         (node->op == &op_reduce && (combiner == COMBINE_MAX || combiner == COMBINE_MIN));
}

static Value *quantized(Raiser *raiser, const Value *old) {
  Value *codes = original_codes(raiser, old);
  const Node *node = codes ? NULL : own_node(raiser, old);
  if (node && commutes(node)) {
    Value **operands = rewrite_operands(raiser->rewriter, node);
    for (int i = 0; i < node->operand_count; i++) {
      operands[i] = quantized(raiser, node->inputs[i]);
    }
    codes = builder_add_like(raiser->rewriter->builder, node, operands, NULL)->results[0];
  }
  raiser->has_changed |= codes != NULL;
  return codes ? codes : quantized_here(raiser, old);
}

// The x of cast(round(x / scale) + zero), whose parameters it notes. Null for any other node.
// `simplify` has made a multiplication of a division by a power of two.
static const Value *quantized_operand(Raiser *raiser, const Node *node) {
  if (node->op != &op_cast || !element_is_code(node->results[0]->type.element) ||
      node->inputs[0]->type.element != SNUG_F32) {
    return NULL;
  }
  raiser->element = node->results[0]->type.element;
  raiser->zero = 0;
  const Value *value = node->inputs[0];
  if (value_is(value, &op_add) && value_is_number(value->node->inputs[1], &raiser->zero)) {
    value = value->node->inputs[0];
  }
  const Node *division = value_is(value, &op_round) ? value->node->inputs[0]->node : NULL;
  double number = 0;
  if (!division || (division->op != &op_divide && division->op != &op_multiply) ||
      !value_is_number(division->inputs[1], &number) ||
      !(number >= 0x1p-100 && number <= 0x1p100) ||
      (division->op == &op_multiply && frexp(number, &(int){0}) != 0.5)) {
    return NULL;
  }
  raiser->scale = division->op == &op_divide ? number : 1 / number;
  const Value *x = division->inputs[0];
  return shape_equal(x->type.shape, node->results[0]->type.shape) ? x : NULL;
}

static void raise_node(Rewriter *rewriter, const Node *node) {
  Raiser *raiser = rewriter->data;
  raiser->rewriter = rewriter;
  raiser->steps = 0;
  const Value *x = quantized_operand(raiser, node);
  if (x) {
    rewrite_set(rewriter, node->results[0], quantized(raiser, x));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_quantization_raised(Module *module, Function *function) {
  Raiser raiser = {.use_counts = function_use_counts(module->context, function)};
  Function *raised =
      rewrite_function(module, function, (Rewriter){.data = &raiser, .node = raise_node});
  return raiser.has_changed ? function_simplified(module, raised) : function;
}
