// Mix: a small, fixed matrix applied along some axes. A kernel has its numbers in its code.
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static void infer_mix(Module *module, Node *node, Type *results) {
  const Mixture *mixture = node->attributes->mixture;
  expect_operands(module, node, 1, 1);
  expect_element(module, node, 0, TAKES_FLOAT);
  Type type = operand_type(node, 0);
  for (uint32_t axes = node->attributes->axes; axes; axes &= axes - 1) {
    int axis = __builtin_ctz(axes);
    expect_axis(module, node, axis);
    if (!dim_is(type.shape.dims[axis], mixture->inputs)) {
      reject(module, node, "%d elements along axis %d", mixture->inputs, axis);
    }
    type.shape = shape_with(type.shape, axis, dim_constant(module->dims, mixture->outputs));
  }
  results[0] = type;
}

static void axes_mix(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    if (!(node->attributes->axes >> axis & 1)) {
      rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
    }
  }
}

// The element at `index`, with the axes before `axis` settled at `position` of the operand.
static double mixed(const Evaluation *evaluation, const Node *node, const int64_t *index, int axis,
                    int64_t position) {
  const Tensor *x = evaluation_operand(evaluation, node, 0);
  if (axis == x->rank) {
    return evaluation_load(evaluation, x, position).real;
  }
  position *= x->shape[axis];
  if (!(node->attributes->axes >> axis & 1)) {
    return mixed(evaluation, node, index, axis + 1, position + index[axis]);
  }
  double sum = 0;
  for (int i = 0; i < x->shape[axis]; i++) {
    double factor = node->attributes->mixture->factors[index[axis]][i];
    sum += factor == 0 ? 0 : factor * mixed(evaluation, node, index, axis + 1, position + i);
  }
  return sum;
}

static void evaluate_mix(Evaluation *evaluation, const Node *node) {
  Tensor *result = evaluation_result(evaluation, node, 0);
  Window window = window_of(result);
  for (int64_t at = 0; at < result->count; at++, window_advance(&window)) {
    Scalar value = {.real = mixed(evaluation, node, window.index, 0, 0)};
    evaluation_store(evaluation, result, at, value);
  }
}

// The compiler mixes only after gradients are made, so nothing asks for this one.
const Op op_mix = {.name = "mix",
                   .class = CLASS_MIX,
                   .infer = infer_mix,
                   .axes = axes_mix,
                   .evaluate = evaluate_mix};
