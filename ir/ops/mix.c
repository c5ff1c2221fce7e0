// Mix: a small, fixed matrix applied along some axes. A kernel has its numbers in its code.
//
// `contract_or_mix` has two ways to one result, and chooses between them block by block.
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static Type mixed_type(Module *module, const Node *node, int operand) {
  const Mixture *mixture = node->attributes->mixture;
  expect_element(module, node, operand, TAKES_FLOAT);
  Type type = operand_type(node, operand);
  for (uint32_t axes = node->attributes->axes; axes; axes &= axes - 1) {
    int axis = __builtin_ctz(axes);
    if (axis >= type.shape.rank || !dim_is(type.shape.dims[axis], mixture->inputs)) {
      reject(module, node, "%d elements along axis %d", mixture->inputs, axis);
    }
    type.shape = shape_with(type.shape, axis, dim_constant(module->dims, mixture->outputs));
  }
  return type;
}

static void infer_mix(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  results[0] = mixed_type(module, node, 0);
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
static double mixed(const Evaluation *evaluation, const Node *node, const Tensor *x,
                    const int64_t *index, int axis, int64_t position) {
  if (axis == x->rank) {
    return evaluation_load(evaluation, x, position).real;
  }
  position *= x->shape[axis];
  if (!(node->attributes->axes >> axis & 1)) {
    return mixed(evaluation, node, x, index, axis + 1, position + index[axis]);
  }
  double sum = 0;
  for (int i = 0; i < x->shape[axis]; i++) {
    double factor = node->attributes->mixture->factors[index[axis]][i];
    sum += factor == 0 ? 0 : factor * mixed(evaluation, node, x, index, axis + 1, position + i);
  }
  return sum;
}

static void evaluate_mix(Evaluation *evaluation, const Node *node) {
  const Tensor *x = evaluation_operand(evaluation, node, 0);
  Tensor *result = evaluation_result(evaluation, node, 0);
  TensorWindow window = window_of(result);
  for (int64_t at = 0; at < result->count; at++, window_advance(&window)) {
    Scalar value = {.real = mixed(evaluation, node, x, window.index, 0, 0)};
    evaluation_store(evaluation, result, at, value);
  }
}

// The compiler mixes only after gradients are made, so nothing asks for this one.
const Op op_mix = {.name = "mix",
                   .class = CLASS_MIX,
                   .infer = infer_mix,
                   .axes = axes_mix,
                   .evaluate = evaluate_mix};

static void infer_contract_or_mix(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 4, 4);
  expect_same_element(module, node, 0, OPERAND_MIXED);
  expect_same_element(module, node, 1, OPERAND_MIXED);
  expect_element(module, node, OPERAND_MIXES, TAKES_BOOL);
  results[0] = mixed_type(module, node, OPERAND_MIXED);
  Shape shape = results[0].shape;
  uint32_t axes = node->attributes->axes;
  Shape right = operand_shape(node, 1);
  Shape blocks = shape_of_axes(module->dims, shape_part(shape, 0, shape.rank - 1), ~axes);
  Shape rows = shape_join(module->dims, blocks, shape_of_axes(module->dims, shape, axes));
  if (!shape_equal(operand_shape(node, OPERAND_MIXES), blocks) ||
      !shape_equal(operand_shape(node, 0),
                   shape_join(module->dims, rows, shape_part(right, 0, right.rank - 1))) ||
      right.dims[right.rank - 1] != shape.dims[shape.rank - 1]) {
    reject(module, node, "a product with the elements of the mix, and a bool for each block");
  }
}

static void axes_contract_or_mix(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0, block_axis = 0; axis < result_shape(node).rank - 1; axis++) {
    if (!(node->attributes->axes >> axis & 1)) {
      int16_t factor = rule_add(rule, FACTOR_PARALLEL);
      rule->results[0][axis] = rule->operands[OPERAND_MIXED][axis] = factor;
      rule->operands[0][block_axis] = rule->operands[OPERAND_MIXES][block_axis] = factor;
      block_axis++;
    }
  }
}

// Goes on from a row-major position through those of the window's axes, the last aside, whose bits
// are set.
static int64_t position_along(const TensorWindow *window, uint32_t axes, int64_t position) {
  for (int axis = 0; axis < window->tensor.rank - 1; axis++) {
    if (axes >> axis & 1) {
      position = position * window->tensor.shape[axis] + window->index[axis];
    }
  }
  return position;
}

static double contracted(const Evaluation *evaluation, const Node *node, int64_t row,
                         int64_t column) {
  const Tensor *left = evaluation_operand(evaluation, node, 0);
  const Tensor *right = evaluation_operand(evaluation, node, 1);
  int64_t depth = tensor_span(right, 0, right->rank - 1);
  double sum = 0;
  for (int64_t k = 0; k < depth; k++) {
    sum += evaluation_load(evaluation, left, row * depth + k).real *
           evaluation_load(evaluation, right, k * right->shape[right->rank - 1] + column).real;
  }
  return sum;
}

static void evaluate_contract_or_mix(Evaluation *evaluation, const Node *node) {
  const Tensor *x = evaluation_operand(evaluation, node, OPERAND_MIXED);
  const Tensor *mixes = evaluation_operand(evaluation, node, OPERAND_MIXES);
  uint32_t axes = node->attributes->axes;
  Tensor *result = evaluation_result(evaluation, node, 0);
  TensorWindow window = window_of(result);
  for (int64_t at = 0; at < result->count; at++, window_advance(&window)) {
    int64_t block = position_along(&window, ~axes, 0);
    double value = evaluation_load(evaluation, mixes, block).integer
                       ? mixed(evaluation, node, x, window.index, 0, 0)
                       : contracted(evaluation, node, position_along(&window, axes, block),
                                    window.index[result->rank - 1]);
    evaluation_store(evaluation, result, at, (Scalar){.real = value});
  }
}

const Op op_contract_or_mix = {.name = "contract_or_mix",
                               .class = CLASS_CONTRACT,
                               .infer = infer_contract_or_mix,
                               .axes = axes_contract_or_mix,
                               .evaluate = evaluate_contract_or_mix};
