// The primitives that put a tensor together from others at known places: update, concat and pack.
#include <limits.h>

#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static void infer_update(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 2, 2);
  expect_same_element(module, node, 0, 1);
  if (operand_shape(node, 0).rank != operand_shape(node, 1).rank) {
    reject(module, node, "a part with as many axes as its base");
  }
  results[0] = operand_type(node, 0);
}

static void axes_update(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    if (takes_whole_axis(node, operand_shape(node, 1), axis)) {
      rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
    }
  }
}

static void evaluate_update(Evaluation *evaluation, const Node *node) {
  const Tensor *part = evaluation_operand(evaluation, node, 1);
  Tensor *result =
      evaluation_result_from(evaluation, node, 0, evaluation_operand(evaluation, node, 0));
  window_copy(window_at_starts(evaluation, node, result, part), window_of(part));
}

const Op op_update = {.name = "update",
                      .class = CLASS_UPDATE,
                      .base_count = 1,
                      .infer = infer_update,
                      .axes = axes_update,
                      .gradient = gradient_update,
                      .evaluate = evaluate_update};

static bool can_join(Type a, Type b, int axis) {
  int rank = a.shape.rank;
  return a.element == b.element && b.shape.rank == rank &&
         shape_equal(shape_part(a.shape, 0, axis), shape_part(b.shape, 0, axis)) &&
         shape_equal(shape_part(a.shape, axis + 1, rank), shape_part(b.shape, axis + 1, rank));
}

static void infer_concat(Module *module, Node *node, Type *results) {
  int axis = node->attributes->axis;
  expect_operands(module, node, 1, INT_MAX);
  expect_axis(module, node, axis);
  Type first = operand_type(node, 0);
  const Dim *length = first.shape.dims[axis];
  for (int i = 1; i < node->operand_count; i++) {
    Type next = operand_type(node, i);
    if (!can_join(first, next, axis)) {
      Context *context = module->context;
      fail_at(context, context->location,
              "concat needs parts that differ only on axis %d, but part 0 is %s and part %d is %s",
              axis, type_text(context, first), i, type_text(context, next));
    }
    length = dim_add(length, next.shape.dims[axis]);
  }
  results[0] = (Type){first.element, shape_with(first.shape, axis, length)};
}

static void axes_concat(Module *module, const Node *node, AxisRule *rule) {
  (void)module;
  for (int axis = 0; axis < result_shape(node).rank; axis++) {
    if (axis != node->attributes->axis) {
      rule_add_shared(rule, node, axis, FACTOR_PARALLEL);
    }
  }
}

static void evaluate_concat(Evaluation *evaluation, const Node *node) {
  int axis = node->attributes->axis;
  TensorWindow whole = window_of(evaluation_result(evaluation, node, 0));
  int64_t start = 0;
  for (int i = 0; i < node->operand_count; i++) {
    const Tensor *part = evaluation_operand(evaluation, node, i);
    TensorWindow place = whole;
    window_narrow(evaluation, &place, axis, start, part->shape[axis], 1);
    window_copy(place, window_of(part));
    start += part->shape[axis];
  }
}

const Op op_concat = {.name = "concat",
                      .class = CLASS_CONCAT,
                      .infer = infer_concat,
                      .axes = axes_concat,
                      .gradient = gradient_concat,
                      .evaluate = evaluate_concat};

static void infer_pack(Module *module, Node *node, Type *results) {
  const Attributes *pack = node->attributes;
  expect_operands(module, node, 1, 1);
  if (pack->width < 0 || pack->batch_rank < 0 || pack->depth_rank < 0 ||
      pack->batch_rank + pack->depth_rank > operand_shape(node, 0).rank) {
    reject(module, node, "a tensor with %d batch and %d depth axes, in panels of %d",
           pack->batch_rank, pack->depth_rank, pack->width);
  }
  results[0] = operand_type(node, 0);
}

// The interpreter keeps every tensor row-major, so to it a pack is a copy.
const Op op_pack = {.name = "pack",
                    .class = CLASS_PACK,
                    .infer = infer_pack,
                    .axes = axes_parallel,
                    .gradient = gradient_copy,
                    .evaluate = evaluate_copy};
