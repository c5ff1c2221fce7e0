// The one primitive by which ranks exchange data.
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

static void infer_all_reduce(Module *module, Node *node, Type *results) {
  expect_operands(module, node, 1, 1);
  if (snug_element_bytes(operand_type(node, 0).element) < 4) {
    reject(module, node, "elements of 32 or 64 bits");
  }
  results[0] = operand_type(node, 0);
}

// The interpreter is the only rank there is.
const Op op_all_reduce = {.name = "all_reduce",
                          .class = CLASS_ALL_REDUCE,
                          .base_count = 1,
                          .infer = infer_all_reduce,
                          .axes = axes_whole,
                          .evaluate = evaluate_copy};
