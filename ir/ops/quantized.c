// Block-quantised weights: their decoding, the product that reads them as they are, and the bitcast
// that puts a scale into a word. None has a gradient, since only frozen weights are quantised.
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"
#include "runtime/core/block_codec.h"

static void infer_bitcast(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Element from = operand_type(node, 0).element;
  Element to = node->attributes->element;
  if (snug_element_bytes(from) != snug_element_bytes(to) ||
      snug_element_is_float(from) == snug_element_is_float(to) || snug_element_is_signed(from) ||
      snug_element_is_signed(to)) {
    reject(module, node, "a float and an unsigned integer of one width");
  }
  results[0] = (Type){to, operand_shape(node, 0)};
}

const Op op_bitcast = {.name = "bitcast",
                       .class = CLASS_DECODE,
                       .infer = infer_bitcast,
                       .axes = axes_parallel,
                       .evaluate = evaluate_copy};

// Rejects the node unless the operand has the words of a block along this axis, and blocks along
// the one before.
static void expect_blocks(Module *module, const Node *node, int operand, int axis) {
  Type type = operand_type(node, operand);
  int words = snug_block_words(node->attributes->format);
  if (type.element != SNUG_U32 || axis < 1 || axis >= type.shape.rank ||
      !dim_is(type.shape.dims[axis], words)) {
    reject(module, node, "blocks of %d words of u32", words);
  }
}

static Shape with_last(Module *module, Shape shape, int length) {
  return shape_with(shape, shape.rank - 1, dim_constant(module->dims, length));
}

static void infer_dequantize(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  Shape shape = operand_shape(node, 0);
  expect_blocks(module, node, 0, shape.rank - 1);
  results[0] = (Type){SNUG_F32, with_last(module, shape, node->attributes->format->length)};
}

static void axes_dequantize(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank - 1; axis++) {
    rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
  }
}

static void evaluate_dequantize(Evaluation *evaluation, const Node *node) {
  const SnugBlockFormat *format = node->attributes->format;
  const uint32_t *words = evaluation_operand(evaluation, node, 0)->data;
  Tensor *result = evaluation_result(evaluation, node, 0);
  for (int64_t at = 0; at < result->count; at += format->length) {
    snug_block_decode(format, words, (float *)result->data + at);
    words += snug_block_words(format);
  }
}

const Op op_dequantize = {.name = "dequantize",
                          .class = CLASS_DECODE,
                          .cost = 8,
                          .infer = infer_dequantize,
                          .axes = axes_dequantize,
                          .evaluate = evaluate_dequantize};

static void infer_quantized_contract(Module *module, Node *node, Type *results) {
  const SnugBlockFormat *format = node->attributes->format;
  int batch = node->attributes->batch_rank;
  bool is_rounded = node->operand_count > 2;
  expect_operands(module, node, 2, 3);
  expect_blocks(module, node, 1, batch + 1);
  Shape left = operand_shape(node, 0);
  Shape right = operand_shape(node, 1);
  if (operand_type(node, 0).element != (is_rounded ? SNUG_I8 : SNUG_F32) || left.rank < batch + 2 ||
      !shape_equal(shape_part(left, 0, batch), shape_part(right, 0, batch)) ||
      left.dims[left.rank - 2] != right.dims[batch] ||
      !dim_is(left.dims[left.rank - 1], format->length)) {
    reject(module, node, "rows of as many blocks of %d", format->length);
  }
  Type scales = {SNUG_F32, with_last(module, left, format->length / SNUG_CHUNK)};
  if (is_rounded && !type_equal(operand_type(node, OPERAND_SCALES), scales)) {
    reject(module, node, "an f32 scale for each %d elements of a row", SNUG_CHUNK);
  }
  results[0] = (Type){SNUG_F32, shape_join(module->dims, shape_part(left, 0, left.rank - 2),
                                           shape_part(right, batch + 2, right.rank))};
}

// The depth can be cut between blocks. The scales are cut as the left operand is.
static void axes_quantized_contract(Module *module, const Node *node, AxisRule *rule) {
  op_contract.axes(module, node, rule);
  int last = operand_shape(node, 0).rank - 1;
  rule->operands[0][last] = rule->operands[1][node->attributes->batch_rank + 1] = NO_FACTOR;
  rule->factor_count--;
  for (int axis = 0; node->operand_count > OPERAND_SCALES && axis < last; axis++) {
    rule->operands[OPERAND_SCALES][axis] = rule->operands[0][axis];
  }
}

static double left_element(const Evaluation *evaluation, const Node *node, int64_t at) {
  const Tensor *left = evaluation_operand(evaluation, node, 0);
  if (node->operand_count == 2) {
    return evaluation_load(evaluation, left, at).real;
  }
  const Tensor *scales = evaluation_operand(evaluation, node, OPERAND_SCALES);
  return ((const int8_t *)left->data)[at] *
         evaluation_load(evaluation, scales, at / SNUG_CHUNK).real;
}

// `words` are those of one column, which lie `stride` apart.
static void decode_column(const SnugBlockFormat *format, const uint32_t *words, int64_t stride,
                          int64_t depth, float *weights) {
  uint32_t block[SNUG_LONGEST_BLOCK];
  for (int64_t k = 0; k < depth; k += format->length) {
    for (int i = 0; i < snug_block_words(format); i++, words += stride) {
      block[i] = *words;
    }
    snug_block_decode(format, block, weights + k);
  }
}

static void evaluate_quantized_contract(Evaluation *evaluation, const Node *node) {
  const Tensor *left = evaluation_operand(evaluation, node, 0);
  const Tensor *right = evaluation_operand(evaluation, node, 1);
  Tensor *result = evaluation_result(evaluation, node, 0);
  int batch = node->attributes->batch_rank;
  int64_t rows = tensor_span(left, batch, left->rank - 2);
  int64_t depth = tensor_span(left, left->rank - 2, left->rank);
  int64_t columns = tensor_span(right, batch + 2, right->rank);
  int64_t matrix_words = tensor_span(right, batch, right->rank);
  double *factors = heap_allocate(evaluation->heap, rows * depth, sizeof(double));
  float *weights = heap_allocate(evaluation->heap, depth, sizeof(float));
  for (int64_t matrix = 0; matrix < tensor_span(left, 0, batch); matrix++) {
    for (int64_t i = 0; i < rows * depth; i++) {
      factors[i] = left_element(evaluation, node, matrix * rows * depth + i);
    }
    for (int64_t column = 0; column < columns; column++) {
      const uint32_t *words = (const uint32_t *)right->data + matrix * matrix_words + column;
      decode_column(node->attributes->format, words, columns, depth, weights);
      for (int64_t row = 0; row < rows; row++) {
        Scalar sum = {.real = 0};
        for (int64_t k = 0; k < depth; k++) {
          sum.real += factors[row * depth + k] * weights[k];
        }
        evaluation_store(evaluation, result, (matrix * rows + row) * columns + column, sum);
      }
    }
  }
  heap_free(weights);
  heap_free(factors);
}

const Op op_quantized_contract = {.name = "quantized_contract",
                                  .class = CLASS_CONTRACT,
                                  .infer = infer_quantized_contract,
                                  .axes = axes_quantized_contract,
                                  .evaluate = evaluate_quantized_contract};

static void infer_across(Module *module, Node *node, Type *results) {
  int batch = node->attributes->batch_rank;
  int depth = node->attributes->depth_rank;
  expect_operands(module, node, 2, 2);
  expect_blocks(module, node, 1, batch + depth + 1);
  Shape left = operand_shape(node, 0);
  Shape right = operand_shape(node, 1);
  if (operand_type(node, 0).element != SNUG_F32 || left.rank < batch + depth ||
      !shape_equal(shape_join(module->dims, shape_part(left, 0, batch),
                              shape_part(left, left.rank - depth, left.rank)),
                   shape_part(right, 0, right.rank - 2))) {
    reject(module, node, "an f32 in each row for each series of blocks");
  }
  Shape shape = shape_join(module->dims, shape_part(left, 0, left.rank - depth),
                           shape_part(right, right.rank - 2, right.rank));
  results[0] = (Type){SNUG_F32, with_last(module, shape, node->attributes->format->length)};
}

static void axes_across(Module *module, const Node *node, AxisRule *rule) {
  op_contract.axes(module, node, rule);
}

static void evaluate_across(Evaluation *evaluation, const Node *node) {
  const Tensor *left = evaluation_operand(evaluation, node, 0);
  const Tensor *right = evaluation_operand(evaluation, node, 1);
  Tensor *result = evaluation_result(evaluation, node, 0);
  int batch = node->attributes->batch_rank;
  int64_t rows = tensor_span(result, batch, result->rank - 2);
  int64_t depth = tensor_span(right, batch, right->rank - 2);
  int64_t columns = tensor_span(result, result->rank - 2, result->rank);
  int64_t series_words = tensor_span(right, right->rank - 2, right->rank);
  float *weights = heap_allocate(evaluation->heap, depth * columns, sizeof(float));
  for (int64_t matrix = 0; matrix < tensor_span(left, 0, batch); matrix++) {
    for (int64_t k = 0; k < depth; k++) {
      const uint32_t *words = (const uint32_t *)right->data + (matrix * depth + k) * series_words;
      decode_column(node->attributes->format, words, 1, columns, weights + k * columns);
    }
    for (int64_t at = matrix * rows * columns; at < (matrix + 1) * rows * columns; at++) {
      Scalar sum = {.real = 0};
      for (int64_t k = 0; k < depth; k++) {
        sum.real += left_element(evaluation, node, at / columns * depth + k) *
                    weights[k * columns + at % columns];
      }
      evaluation_store(evaluation, result, at, sum);
    }
  }
  heap_free(weights);
}

const Op op_quantized_contract_across = {.name = "quantized_contract_across",
                                         .class = CLASS_CONTRACT,
                                         .infer = infer_across,
                                         .axes = axes_across,
                                         .evaluate = evaluate_across};
