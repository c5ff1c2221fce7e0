// Arithmetic along axes: reduce, cumulative and contract. The reference evaluations keep a running
// value in a double or in 64 bits, and round it only when they store it.
#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"
#include "ir/product_kernels.h"

static void expect_combiner(Module *module, const Node *node) {
  expect_operands(module, node, 1, 1);
  const Op *combine = combiner_op(node->attributes->combiner);
  if (!combine) {
    reject(module, node, "a combiner that is elementwise");
  }
  // The error then names the function that the user called.
  Op named = {.name = combiner_name(node->attributes->combiner)};
  Node call = *node;
  call.op = &named;
  expect_element(module, &call, 0, combine->takes);
}

// Merges the window's element into a running value, and moves on.
static Scalar combine_next(const Evaluation *evaluation, const Op *combine, Scalar so_far,
                           TensorWindow *window) {
  Scalar operands[] = {so_far, evaluation_load(evaluation, &window->tensor, window->position)};
  window_advance(window);
  return combine->apply(window->tensor.element, operands);
}

static bool has_axis(uint32_t axes, int axis) {
  return axes >> axis & 1;
}

// The tensor with the given axes moved to the end.
static TensorWindow with_axes_last(const Tensor *tensor, uint32_t axes) {
  int permutation[MAX_RANK];
  permutation_with_last(tensor->rank, axes, permutation);
  return window_transposed(tensor, permutation);
}

static void infer_reduce(Module *module, Node *node, Type *results) {
  expect_combiner(module, node);
  Type type = operand_type(node, 0);
  uint32_t axes = node->attributes->axes;
  if (axes) {
    expect_axis(module, node, 31 - __builtin_clz(axes));
  }
  const Dim *kept[MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (!has_axis(axes, axis)) {
      kept[rank++] = type.shape.dims[axis];
    }
  }
  results[0] = (Type){type.element, shape_new(module->dims, kept, rank)};
}

static void axes_reduce(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  rule->combiner = node->attributes->combiner;
  FactorKind along = FACTOR_REDUCED;
  for (int axis = 0, kept = 0; axis < operand_shape(node, 0).rank; axis++) {
    bool is_reduced = has_axis(node->attributes->axes, axis);
    rule->operands[0][axis] = rule_add(rule, is_reduced ? along : FACTOR_PARALLEL);
    if (!is_reduced) {
      rule->results[0][kept++] = rule->operands[0][axis];
    } else if (node_keeps_order(node) && !dim_is(operand_shape(node, 0).dims[axis], 1)) {
      along = FACTOR_WHOLE; // Only tiles of the outermost axis follow each other in order.
    }
  }
}

static void evaluate_reduce(Evaluation *evaluation, const Node *node) {
  Tensor *result = evaluation_result(evaluation, node, 0);
  TensorWindow rows =
      with_axes_last(evaluation_operand(evaluation, node, 0), node->attributes->axes);
  int64_t length = tensor_span(&rows.tensor, result->rank, rows.tensor.rank);
  const Op *combine = combiner_op(node->attributes->combiner);
  for (int64_t row = 0; row < result->count; row++) {
    Scalar value = combiner_identity(node->attributes->combiner, result->element);
    for (int64_t i = 0; i < length; i++) {
      value = combine_next(evaluation, combine, value, &rows);
    }
    evaluation_store(evaluation, result, row, value);
  }
}

const Op op_reduce = {.name = "reduce",
                      .class = CLASS_REDUCE,
                      .infer = infer_reduce,
                      .axes = axes_reduce,
                      .gradient = gradient_reduce,
                      .evaluate = evaluate_reduce};

static void infer_cumulative(Module *module, Node *node, Type *results) {
  expect_combiner(module, node);
  expect_axis(module, node, node->attributes->axis);
  results[0] = operand_type(node, 0);
}

static void axes_cumulative(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  rule->combiner = node->attributes->combiner;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    bool is_sequential = axis == node->attributes->axis;
    rule_add_shared(rule, node, axis, is_sequential ? FACTOR_SEQUENTIAL : FACTOR_PARALLEL);
  }
}

static void evaluate_cumulative(Evaluation *evaluation, const Node *node) {
  const Attributes *attributes = node->attributes;
  Tensor *result = evaluation_result(evaluation, node, 0);
  TensorWindow from =
      with_axes_last(evaluation_operand(evaluation, node, 0), 1U << attributes->axis);
  TensorWindow to = with_axes_last(result, 1U << attributes->axis);
  int64_t length = result->shape[attributes->axis];
  const Op *combine = combiner_op(attributes->combiner);
  for (int64_t done = 0; done < result->count; done += length) {
    Scalar value = combiner_identity(attributes->combiner, result->element);
    for (int64_t i = 0; i < length; i++) {
      value = combine_next(evaluation, combine, value, &from);
      evaluation_store(evaluation, result, to.position, value);
      window_advance(&to);
    }
  }
}

const Op op_cumulative = {.name = "cumulative",
                          .class = CLASS_CUMULATIVE,
                          .infer = infer_cumulative,
                          .axes = axes_cumulative,
                          .gradient = gradient_cumulative,
                          .evaluate = evaluate_cumulative};

static void infer_contract(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 2, 2);
  const ProductKernel *kernel = node->attributes->kernel;
  if (!kernel) {
    expect_same_element(module, node, 0, 1);
  } else if (operand_type(node, 0).element != kernel->left ||
             operand_type(node, 1).element != kernel->right) {
    reject(module, node, "the operands' types of %s", kernel->name);
  }
  expect_element(module, node, 0, TAKES_NUMBER);
  Shape left = operand_shape(node, 0);
  Shape right = operand_shape(node, 1);
  int batch = node->attributes->batch_rank;
  int depth = node->attributes->depth_rank;
  if (batch < 0 || depth < 0 || batch > left.rank - depth || batch > right.rank - depth ||
      !shape_equal(shape_part(left, 0, batch), shape_part(right, 0, batch)) ||
      !shape_equal(shape_part(left, left.rank - depth, left.rank),
                   shape_part(right, batch, batch + depth))) {
    reject(module, node, "operands that agree on %d batch and %d depth axes", batch, depth);
  }
  Shape shape = shape_join(module->dims, shape_part(left, 0, left.rank - depth),
                           shape_part(right, batch + depth, right.rank));
  results[0] = (Type){kernel ? kernel->result : operand_type(node, 0).element, shape};
}

static void axes_contract(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  int batch = node->attributes->batch_rank;
  int depth = node->attributes->depth_rank;
  int rows_end = operand_shape(node, 0).rank - depth;
  const ProductKernel *kernel = node->attributes->kernel;
  bool is_aligned = kernel && kernel->alignment > 0;
  rule->combiner = COMBINE_SUM;
  int uncut = node->op == &op_quantized_contract_across; // The weights of a block stay together.
  for (int axis = 0; axis < result_shape(node).rank - uncut; axis++) {
    bool is_unit = is_aligned && axis == result_shape(node).rank - 1;
    int16_t factor = rule_add(rule, is_unit ? FACTOR_WHOLE : FACTOR_PARALLEL);
    rule->results[0][axis] = factor;
    if (axis < batch) {
      rule->operands[1][axis] = factor;
    }
    if (axis < rows_end) {
      rule->operands[0][axis] = factor;
    } else {
      rule->operands[1][axis - rows_end + batch + depth] = factor;
    }
  }
  // A sum of 16-bit floats is rounded once, which partial sums would undo. And a tile could break
  // the alignment that a kernel needs.
  bool is_half = snug_element_is_half(node->results[0]->type.element);
  for (int i = 0; i < depth; i++) {
    bool is_whole = is_half || (is_aligned && i == depth - 1);
    rule->operands[0][rows_end + i] = rule_add(rule, is_whole ? FACTOR_WHOLE : FACTOR_REDUCED);
    rule->operands[1][batch + i] = rule->operands[0][rows_end + i];
  }
}

static void add_scaled(Element element, Scalar *sums, Scalar scale, const Scalar *terms,
                       int64_t count) {
  if (snug_element_is_float(element)) {
    for (int64_t i = 0; i < count; i++) {
      sums[i].real += scale.real * terms[i].real;
    }
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    uint64_t product = (uint64_t)scale.integer * (uint64_t)terms[i].integer;
    sums[i].integer = (int64_t)((uint64_t)sums[i].integer + product);
  }
}

static Scalar load_as(const Evaluation *evaluation, const Tensor *tensor, int64_t position,
                      Element element) {
  Scalar value = evaluation_load(evaluation, tensor, position);
  return tensor->element == element ? value : scalar_cast(tensor->element, element, value);
}

// Each matrix of the right operand is widened once, so that the innermost loop is plain.
static void evaluate_contract(Evaluation *evaluation, const Node *node) {
  const Tensor *left = evaluation_operand(evaluation, node, 0);
  const Tensor *right = evaluation_operand(evaluation, node, 1);
  Tensor *result = evaluation_result(evaluation, node, 0);
  if (result->count == 0) {
    return;
  }
  int rows_end = left->rank - node->attributes->depth_rank;
  int64_t rows = tensor_span(left, node->attributes->batch_rank, rows_end);
  int64_t depth = tensor_span(left, rows_end, left->rank);
  int64_t columns = tensor_span(result, rows_end, result->rank);
  Scalar *matrix = heap_allocate(evaluation->heap, depth * columns, sizeof(Scalar));
  for (int64_t row = 0; row < result->count / columns; row++) {
    for (int64_t i = 0; row % rows == 0 && i < depth * columns; i++) {
      matrix[i] = load_as(evaluation, right, row / rows * depth * columns + i, result->element);
    }
    Scalar *sums = heap_allocate(evaluation->heap, columns, sizeof(Scalar));
    for (int64_t k = 0; k < depth; k++) {
      Scalar scale = load_as(evaluation, left, row * depth + k, result->element);
      add_scaled(result->element, sums, scale, matrix + k * columns, columns);
    }
    for (int64_t column = 0; column < columns; column++) {
      evaluation_store(evaluation, result, row * columns + column, sums[column]);
    }
    heap_free(sums);
  }
  heap_free(matrix);
}

const Op op_contract = {.name = "contract",
                        .class = CLASS_CONTRACT,
                        .infer = infer_contract,
                        .axes = axes_contract,
                        .gradient = gradient_contract,
                        .evaluate = evaluate_contract};
