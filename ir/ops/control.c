// The primitives that decide what runs, and at what size: bind, require, loop and branch.
#include <string.h>

#include "ir/gradient/rules.h"
#include "ir/ops/control_axes.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static _Noreturn void fail_check(const Evaluation *evaluation, const Node *node, int64_t first,
                                 int64_t second) {
  const char *message = node->attributes->message;
  evaluation_fail(evaluation, message ? message : "the size {0} is out of range; its limit is {1}",
                  scalar_text(evaluation->context, SNUG_I64, (Scalar){.integer = first}),
                  scalar_text(evaluation->context, SNUG_I64, (Scalar){.integer = second}));
}

static void infer_bind(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  expect_scalar(module, node, 0, SNUG_I64);
  results[0] = operand_type(node, 0);
}

static void evaluate_bind(Evaluation *evaluation, const Node *node) {
  const Symbol *symbol = node->attributes->symbol;
  int64_t value = scalar_load(SNUG_I64, evaluation_operand(evaluation, node, 0)->data, 0).integer;
  int64_t limit = symbol->limit ? evaluation_dim(evaluation, symbol->limit) : symbol->high;
  if (value < symbol->low || value > limit) {
    fail_check(evaluation, node, value, limit);
  }
  evaluation->symbols[symbol->id] = value;
  evaluate_copy(evaluation, node);
}

const Op op_bind = {.name = "bind",
                    .class = CLASS_BIND,
                    .infer = infer_bind,
                    .axes = axes_whole,
                    .gradient = gradient_none,
                    .evaluate = evaluate_bind};

static void infer_require(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  results[0] = operand_type(node, 0);
}

static void evaluate_require(Evaluation *evaluation, const Node *node) {
  int64_t small = evaluation_dim(evaluation, node->attributes->starts[0]);
  int64_t large = evaluation_dim(evaluation, node->attributes->starts[1]);
  if (small > large) {
    fail_check(evaluation, node, small, large);
  }
  evaluate_copy(evaluation, node);
}

const Op op_require = {.name = "require",
                       .class = CLASS_REQUIRE,
                       .infer = infer_require,
                       .axes = axes_parallel,
                       .gradient = gradient_copy,
                       .evaluate = evaluate_require,
                       .source_index = index_same};

// Reports that two values, which stand for one thing, differ in type.
static void expect_alike(Module *module, const Value *a, const Value *b, const char *when_a,
                         const char *when_b) {
  Context *context = module->context;
  if (!type_equal(a->type, b->type)) {
    const char *name = a->name ? a->name : b->name;
    fail_at(context, context->location, "%s is %s %s, but %s %s",
            name ? string_format(context, "'%s'", name) : "a value", type_text(context, a->type),
            when_a, type_text(context, b->type), when_b);
  }
}

static Type stacked_type(Module *module, const Node *node, Type part, Stack stack) {
  if (stack.axis < 0 || stack.axis >= part.shape.rank) {
    reject(module, node, "an axis %d to stack %s on", stack.axis, type_text(module->context, part));
  }
  Type type = {part.element, shape_with(part.shape, stack.axis, stack.extent)};
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (dim_mentions(type.shape.dims[axis], node->attributes->symbol)) {
      fail_at(module->context, module->context->location,
              "cannot stack %s, whose shape changes from round to round",
              type_text(module->context, part));
    }
  }
  return type;
}

static void infer_loop(Module *module, Node *node, Type *results) {
  const Block *body = node->blocks[0];
  int carried = node->operand_count;
  if (body->parameters.count != carried || body->results.count < carried) {
    reject(module, node, "a body that takes and gives its %d carried values", carried);
  }
  if (node->attributes->has_condition) {
    if (carried == 0 || body->results.count > carried) {
      reject(module, node, "its condition as a carried value, and nothing to stack");
    }
    expect_scalar(module, node, 0, SNUG_BOOL);
  }
  for (int i = 0; i < carried; i++) {
    const Value *parameter = body->parameters.items[i];
    expect_alike(module, parameter, node->inputs[i], "in the loop", "before it");
    expect_alike(module, parameter, body->results.items[i], "before a round", "after it");
    results[i] = parameter->type;
  }
  for (int i = carried; i < body->results.count; i++) {
    Stack stack = node->attributes->stacks[i - carried];
    results[i] = stacked_type(module, node, body->results.items[i]->type, stack);
  }
}

static void stack_round(const Evaluation *evaluation, const Node *node, int64_t round) {
  for (int i = node->operand_count; i < node->result_count; i++) {
    Stack stack = node->attributes->stacks[i - node->operand_count];
    const Tensor *part = evaluation_value(evaluation, node->blocks[0]->results.items[i]);
    TensorWindow place = window_of(evaluation_value(evaluation, node->results[i]));
    int64_t start = round * evaluation_dim(evaluation, stack.step);
    window_narrow(evaluation, &place, stack.axis, start, part->shape[stack.axis], 1);
    window_copy(place, window_of(part));
  }
}

// Passes the body's results on to the next round. They may be a permutation of its parameters, so
// all are copied before any is overwritten.
static void carry_round(Evaluation *evaluation, const Node *node, const void **carried) {
  for (int i = 0; i < node->operand_count; i++) {
    const Tensor *next = evaluation_value(evaluation, node->blocks[0]->results.items[i]);
    const Tensor *aside = evaluation_value(evaluation, node->results[i]);
    window_copy(window_of(aside), window_of(next));
  }
  for (int i = 0; i < node->operand_count; i++) {
    const Tensor *aside = evaluation_value(evaluation, node->results[i]);
    memcpy((void *)carried[i], aside->data, tensor_bytes(aside));
  }
}

static void evaluate_loop(Evaluation *evaluation, const Node *node) {
  const Attributes *loop = node->attributes;
  const void **carried = heap_allocate(evaluation->heap, node->operand_count, sizeof(void *));
  for (int i = 0; i < node->operand_count; i++) {
    const Tensor *initial =
        evaluation_result_from(evaluation, node, i, evaluation_operand(evaluation, node, i));
    void *data = heap_allocate(evaluation->heap, 1, (int64_t)tensor_bytes(initial));
    carried[i] = memcpy(data, initial->data, tensor_bytes(initial));
  }
  for (int i = node->operand_count; i < node->result_count; i++) {
    evaluation_result(evaluation, node, i);
  }
  int64_t count = evaluation_dim(evaluation, loop->dim);
  for (int64_t done = 0; done < count; done++) {
    if (loop->has_condition && !scalar_load(SNUG_BOOL, carried[0], 0).integer) {
      break;
    }
    int64_t round = loop->reverse ? count - 1 - done : done;
    evaluation->symbols[loop->symbol->id] = round;
    evaluation_run(evaluation, node->blocks[0], carried);
    stack_round(evaluation, node, round);
    carry_round(evaluation, node, carried);
  }
  for (int i = 0; i < node->operand_count; i++) {
    heap_free((void *)carried[i]);
  }
  heap_free((void *)carried);
}

const Op op_loop = {.name = "loop",
                    .class = CLASS_LOOP,
                    .infer = infer_loop,
                    .axes = axes_control,
                    .gradient = gradient_loop,
                    .evaluate = evaluate_loop};

static void infer_branch(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  expect_scalar(module, node, 0, SNUG_BOOL);
  const Block *if_true = node->blocks[0];
  const Block *if_false = node->blocks[1];
  if (if_true->results.count != if_false->results.count || if_true->parameters.count > 0 ||
      if_false->parameters.count > 0) {
    reject(module, node, "two blocks that take nothing and give as many results");
  }
  for (int i = 0; i < if_true->results.count; i++) {
    expect_alike(module, if_true->results.items[i], if_false->results.items[i],
                 "if the condition holds", "if it does not");
    results[i] = if_true->results.items[i]->type;
  }
}

static void evaluate_branch(Evaluation *evaluation, const Node *node) {
  Scalar holds = scalar_load(SNUG_BOOL, evaluation_operand(evaluation, node, 0)->data, 0);
  const Block *taken = node->blocks[holds.integer ? 0 : 1];
  evaluation_run(evaluation, taken, NULL);
  for (int i = 0; i < node->result_count; i++) {
    const Tensor *result = evaluation_value(evaluation, taken->results.items[i]);
    evaluation_result_from(evaluation, node, i, result);
  }
}

const Op op_branch = {.name = "branch",
                      .class = CLASS_BRANCH,
                      .infer = infer_branch,
                      .axes = axes_control,
                      .gradient = gradient_branch,
                      .evaluate = evaluate_branch};
