// QDQ: computes on integers what a program has written on floats between a dequantisation and a
// quantisation.
//
// A model in QDQ form keeps its float operators, and says with those two conversions which tensors
// are 8 bits wide. Here they are only formulas, (codes - zero) * scale and
// cast(round(x / scale) + zero), so it does not matter which operators or exporter wrote them.
//
// The sums become exact, and a scale is applied once where it was applied to each term. So floats
// differ in their last bits, and a code that lay at a tie may differ by one.
#include "passes/qdq/qdq.h"

#include "passes/passes.h"

static void note_codes(void *has_codes, Node *node) {
  *(bool *)has_codes |= node->op == &op_cast && (element_is_code(node->inputs[0]->type.element) ||
                                                 element_is_code(node->results[0]->type.element));
}

void pass_qdq(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    bool has_codes = false;
    block_walk(function->body, note_codes, &has_codes);
    if (has_codes) {
      module->functions.items[function_at] = function_with_quantization_raised(
          module, function_with_products_on_codes(module, function));
    }
  }
}
