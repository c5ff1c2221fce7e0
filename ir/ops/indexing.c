// The primitives that take their places from tensors: check_index, gather and scatter.
#include <limits.h>
#include <string.h>

#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static _Noreturn void fail_out_of_range(const Evaluation *evaluation, Element element, Scalar index,
                                        int64_t extent) {
  evaluation_fail(evaluation, "index {0} is out of range for an axis of length {1}",
                  scalar_text(evaluation->context, element, index),
                  scalar_text(evaluation->context, SNUG_I64, (Scalar){.integer = extent}));
}

static void infer_check_index(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  expect_element(module, node, 0, TAKES_INTEGER);
  results[0] = (Type){SNUG_I64, operand_shape(node, 0)};
}

static void evaluate_check_index(Evaluation *evaluation, const Node *node) {
  const Tensor *indices = evaluation_operand(evaluation, node, 0);
  Tensor *result = evaluation_result(evaluation, node, 0);
  int64_t extent = evaluation_dim(evaluation, node->attributes->dim);
  for (int64_t at = 0; at < result->count; at++) {
    Scalar given = scalar_load(indices->element, indices->data, at);
    bool is_from_end =
        node->attributes->wraps && given.integer < 0 && indices->element != SNUG_U64 && extent > 0;
    int64_t index = is_from_end ? given.integer + extent : given.integer;
    if (index < 0 || index >= extent) {
      fail_out_of_range(evaluation, indices->element, given, extent);
    }
    scalar_store(SNUG_I64, result->data, at, (Scalar){.integer = index});
  }
}

const Op op_check_index = {.name = "check_index",
                           .class = CLASS_CHECK_INDEX,
                           .infer = infer_check_index,
                           .axes = axes_parallel,
                           .gradient = gradient_none,
                           .evaluate = evaluate_check_index};

// In gather and scatter alike, operand 0 is the table and the operands from `first` on are indices.

// The table's first axis after the indexed ones.
static int rest_axis(const Node *node, int first) {
  return node->attributes->batch_rank + node->operand_count - first;
}

// The shape [batch..., picks..., rest...] of what the indices pick.
static Shape picked_shape(Module *module, const Node *node, int first) {
  expect_operands(module, node, first + 1, INT_MAX);
  int batch_rank = node->attributes->batch_rank;
  Shape table = operand_shape(node, 0);
  Shape picks = operand_shape(node, first);
  for (int i = first; i < node->operand_count; i++) {
    if (!type_equal(operand_type(node, i), (Type){SNUG_I64, picks})) {
      reject(module, node, "i64 indices of one shape");
    }
  }
  if (batch_rank < 0 || batch_rank > picks.rank || batch_rank > table.rank ||
      !shape_equal(shape_part(table, 0, batch_rank), shape_part(picks, 0, batch_rank))) {
    reject(module, node, "a table and indices that agree on %d batch axes", batch_rank);
  }
  if (rest_axis(node, first) > table.rank) {
    reject(module, node, "an axis of the table for each index");
  }
  return shape_join(module->dims, picks, shape_part(table, rest_axis(node, first), table.rank));
}

// Makes the rest of the table's axes parallel, there and in the tensor that is picked.
static void add_rest_factors(const Node *node, int first, AxisRule *rule, int16_t *picked) {
  int picked_axis = operand_shape(node, first).rank;
  for (int axis = rest_axis(node, first); axis < operand_shape(node, 0).rank; axis++) {
    rule->operands[0][axis] = rule_add(rule, FACTOR_PARALLEL);
    picked[picked_axis++] = rule->operands[0][axis];
  }
}

// Which run of the table's remaining axes the pick at this position names.
static int64_t picked_row(const Evaluation *evaluation, const Node *node, int first, int64_t pick) {
  const Tensor *table = evaluation_operand(evaluation, node, 0);
  const Tensor *picks = evaluation_operand(evaluation, node, first);
  int batch_rank = node->attributes->batch_rank;
  int64_t row = pick / tensor_span(picks, batch_rank, picks->rank);
  for (int i = first; i < node->operand_count; i++) {
    Scalar index = scalar_load(SNUG_I64, evaluation_operand(evaluation, node, i)->data, pick);
    int64_t extent = table->shape[batch_rank + i - first];
    if (index.integer < 0 || index.integer >= extent) {
      fail_out_of_range(evaluation, SNUG_I64, index, extent);
    }
    row = row * extent + index.integer;
  }
  return row;
}

static void copy_row(Tensor *to, int64_t to_row, const Tensor *from, int64_t from_row,
                     int64_t length) {
  int64_t bytes = length * snug_element_bytes(to->element);
  memcpy((char *)to->data + to_row * bytes, (const char *)from->data + from_row * bytes,
         (size_t)bytes);
}

static void infer_gather(Module *module, Node *node, Type *results) {
  Shape shape = picked_shape(module, node, 1);
  results[0] = (Type){operand_type(node, 0).element, shape};
}

static void axes_gather(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < operand_shape(node, 1).rank; axis++) {
    rule->results[0][axis] = rule_add(rule, FACTOR_PARALLEL);
    for (int i = axis < node->attributes->batch_rank ? 0 : 1; i < node->operand_count; i++) {
      rule->operands[i][axis] = rule->results[0][axis];
    }
  }
  add_rest_factors(node, 1, rule, rule->results[0]);
}

static void evaluate_gather(Evaluation *evaluation, const Node *node) {
  const Tensor *table = evaluation_operand(evaluation, node, 0);
  Tensor *result = evaluation_result(evaluation, node, 0);
  int64_t length = tensor_span(table, rest_axis(node, 1), table->rank);
  for (int64_t pick = 0; pick * length < result->count; pick++) {
    copy_row(result, pick, table, picked_row(evaluation, node, 1, pick), length);
  }
}

const Op op_gather = {.name = "gather",
                      .class = CLASS_GATHER,
                      .infer = infer_gather,
                      .axes = axes_gather,
                      .gradient = gradient_gather,
                      .evaluate = evaluate_gather};

static void infer_scatter(Module *module, Node *node, Type *results) {
  Shape shape = picked_shape(module, node, 2);
  expect_same_element(module, node, 0, 1);
  if (!shape_equal(operand_shape(node, 1), shape)) {
    reject(module, node, "updates of shape %s", shape_text(module->context, shape));
  }
  if (node->attributes->combiner == COMBINE_SUM) {
    expect_element(module, node, 0, TAKES_NUMBER);
  } else if (node->attributes->combiner != COMBINE_NONE) {
    reject(module, node, "to replace or to add");
  }
  results[0] = operand_type(node, 0);
}

static void axes_scatter(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < node->attributes->batch_rank; axis++) {
    rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
  }
  rule->combiner = node->attributes->combiner;
  for (int axis = node->attributes->batch_rank;
       rule->combiner == COMBINE_SUM && axis < operand_shape(node, 2).rank; axis++) {
    int16_t factor = rule_add(rule, FACTOR_REDUCED);
    for (int i = 1; i < node->operand_count; i++) {
      rule->operands[i][axis] = factor;
    }
  }
  add_rest_factors(node, 2, rule, rule->operands[1]);
  memcpy(rule->results[0], rule->operands[0], sizeof rule->results[0]);
}

// The sums are kept in doubles or in 64 bits, and rounded when all are complete.
static void add_rows(Evaluation *evaluation, const Node *node, Tensor *result, int64_t length) {
  const Tensor *updates = evaluation_operand(evaluation, node, 1);
  Scalar *sums = heap_allocate(evaluation->heap, result->count, sizeof(Scalar));
  for (int64_t at = 0; at < result->count; at++) {
    sums[at] = evaluation_load(evaluation, result, at);
  }
  for (int64_t pick = 0; pick * length < updates->count; pick++) {
    Scalar *row = sums + picked_row(evaluation, node, 2, pick) * length;
    for (int64_t i = 0; i < length; i++) {
      Scalar terms[] = {row[i], evaluation_load(evaluation, updates, pick * length + i)};
      row[i] = op_add.apply(result->element, terms);
    }
  }
  for (int64_t at = 0; at < result->count; at++) {
    evaluation_store(evaluation, result, at, sums[at]);
  }
  heap_free(sums);
}

static void evaluate_scatter(Evaluation *evaluation, const Node *node) {
  const Tensor *updates = evaluation_operand(evaluation, node, 1);
  Tensor *result =
      evaluation_result_from(evaluation, node, 0, evaluation_operand(evaluation, node, 0));
  int64_t length = tensor_span(result, rest_axis(node, 2), result->rank);
  if (node->attributes->combiner == COMBINE_SUM) {
    add_rows(evaluation, node, result, length);
    return;
  }
  for (int64_t pick = 0; pick * length < updates->count; pick++) {
    copy_row(result, picked_row(evaluation, node, 2, pick), updates, pick, length);
  }
}

const Op op_scatter = {.name = "scatter",
                       .class = CLASS_SCATTER,
                       .base_count = 1,
                       .infer = infer_scatter,
                       .axes = axes_scatter,
                       .gradient = gradient_scatter,
                       .evaluate = evaluate_scatter};
