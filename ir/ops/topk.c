// The selections: topk, and topk_merge, by which a streamed topk joins its tiles. The reference
// evaluation of both sorts every candidate of a row.
#include <math.h>
#include <stdlib.h>

#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/merge.h"
#include "ir/ops/rules.h"

typedef struct Candidate {
  uint64_t rank; // Lower is better.
  int64_t index;
  Scalar value;
} Candidate;

// Where the candidates of each row come from. Without `indices` they count from `first`.
typedef struct CandidateSource {
  const Tensor *values;
  const Tensor *indices;
  int64_t first;
} CandidateSource;

// An unsigned number that orders as the values do, with NaN above all and -0 equal to 0.
static uint64_t order_of(Element element, Scalar value) {
  const uint64_t top_bit = (uint64_t)1 << 63;
  uint64_t bits = (uint64_t)value.integer;
  if (!snug_element_is_float(element)) {
    return snug_element_is_signed(element) ? bits ^ top_bit : bits;
  }
  if (isnan(value.real)) {
    return UINT64_MAX;
  }
  return value.real < 0 ? ~bits : bits | top_bit;
}

static int compare_candidates(const void *left, const void *right) {
  const Candidate *a = left;
  const Candidate *b = right;
  if (a->rank != b->rank) {
    return a->rank < b->rank ? -1 : 1;
  }
  return (a->index > b->index) - (a->index < b->index);
}

static int64_t row_length(const Tensor *tensor) {
  return tensor->shape[tensor->rank - 1];
}

// Returns the place after the last candidate that it wrote.
static Candidate *list_row(Candidate *next, CandidateSource source, int64_t row, bool largest) {
  Element element = source.values->element;
  int64_t length = row_length(source.values);
  for (int64_t i = 0; i < length; i++, next++) {
    int64_t at = row * length + i;
    next->value = scalar_load(element, source.values->data, at);
    next->rank = largest ? ~order_of(element, next->value) : order_of(element, next->value);
    next->index =
        source.indices ? scalar_load(SNUG_I64, source.indices->data, at).integer : source.first + i;
  }
  return next;
}

static void select_best(Evaluation *evaluation, const Node *node, const CandidateSource *fields,
                        int count) {
  Tensor *values = evaluation_result(evaluation, node, 0);
  Tensor *indices = evaluation_result(evaluation, node, 1);
  if (values->count == 0) {
    return;
  }
  int64_t k = row_length(values);
  int64_t length = 0;
  for (int i = 0; i < count; i++) {
    length += row_length(fields[i].values);
  }
  if (k > length) {
    evaluation_fail(evaluation, "topk cannot take {0} of {1} elements",
                    scalar_text(evaluation->context, SNUG_I64, (Scalar){.integer = k}),
                    scalar_text(evaluation->context, SNUG_I64, (Scalar){.integer = length}));
  }
  Candidate *candidates = heap_allocate(evaluation->heap, length, sizeof(Candidate));
  for (int64_t row = 0; row * k < values->count; row++) {
    Candidate *next = candidates;
    for (int i = 0; i < count; i++) {
      next = list_row(next, fields[i], row, node->attributes->largest);
    }
    qsort(candidates, (size_t)length, sizeof(Candidate), compare_candidates);
    for (int64_t i = 0; i < k; i++) {
      scalar_store(values->element, values->data, row * k + i, candidates[i].value);
      scalar_store(SNUG_I64, indices->data, row * k + i, (Scalar){.integer = candidates[i].index});
    }
  }
  heap_free(candidates);
}

static void axes_rows(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank - 1; axis++) {
    rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
  }
}

static void infer_topk(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  expect_axis(module, node, 0);
  Type type = operand_type(node, 0);
  Shape shape = shape_with(type.shape, type.shape.rank - 1, node->attributes->dim);
  results[0] = (Type){type.element, shape};
  results[1] = (Type){SNUG_I64, shape};
}

static void axes_topk(Module *module, const Node *node, AxisRule *rule) {
  axes_rows(module, node, rule);
  rule->combiner = COMBINE_TOP_K;
  rule->operands[0][result_shape(node).rank - 1] = rule_add(rule, FACTOR_REDUCED);
}

static void evaluate_topk(Evaluation *evaluation, const Node *node) {
  select_best(evaluation, node,
              &(CandidateSource){.values = evaluation_operand(evaluation, node, 0)}, 1);
}

const Op op_topk = {.name = "topk",
                    .class = CLASS_TOP_K,
                    .infer = infer_topk,
                    .axes = axes_topk,
                    .merge = &merge_best,
                    .gradient = gradient_topk,
                    .evaluate = evaluate_topk};

static void infer_topk_merge(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 3, 4);
  expect_axis(module, node, 0);
  expect_same_element(module, node, 0, 2);
  Shape list = operand_shape(node, 0);
  Shape x = operand_shape(node, 2);
  if (x.rank != list.rank ||
      !shape_equal(shape_part(list, 0, list.rank - 1), shape_part(x, 0, x.rank - 1))) {
    reject(module, node, "tensors that differ only on their last axis");
  }
  for (int i = 1; i < node->operand_count; i += 2) {
    if (!type_equal(operand_type(node, i), (Type){SNUG_I64, operand_shape(node, i - 1)})) {
      reject(module, node, "i64 indices in the shape of their values");
    }
  }
  results[0] = operand_type(node, 0);
  results[1] = operand_type(node, 1);
}

static void evaluate_topk_merge(Evaluation *evaluation, const Node *node) {
  CandidateSource fields[] = {
      {.values = evaluation_operand(evaluation, node, 0),
       .indices = evaluation_operand(evaluation, node, 1)},
      {.values = evaluation_operand(evaluation, node, 2)},
  };
  if (node->operand_count == 4) {
    fields[1].indices = evaluation_operand(evaluation, node, 3);
  } else {
    fields[1].first = evaluation_dim(evaluation, node->attributes->dim);
  }
  select_best(evaluation, node, fields, COUNT_OF(fields));
}

const Op op_topk_merge = {.name = "topk_merge",
                          .class = CLASS_TOP_K,
                          .base_count = 2,
                          .infer = infer_topk_merge,
                          .axes = axes_rows,
                          .gradient = gradient_none,
                          .evaluate = evaluate_topk_merge};
