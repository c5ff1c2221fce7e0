// Layout: decides in which order the elements of each value lie, and what is done to the weights
// of a product before it runs.
#include "passes/layout/layout.h"

#include "passes/passes.h"

// A batch norm may be written with a division and a multiplication, and each takes a round.
enum { FOLDING_ROUNDS = 3 };

void pass_layout(Compilation *compilation) {
  Module *module = compilation->module;
  for (int i = 0; i < module->functions.count; i++) {
    Function *function = function_with_transposes_sunk(module, module->functions.items[i]);
    for (int round = 0; round < FOLDING_ROUNDS; round++) {
      Function *folded = function_with_scales_folded(module, function);
      if (folded == function) {
        break;
      }
      function = folded;
    }
    if (compilation->may_grow_weights) {
      Function *direct = function;
      function = function_with_winograd(module, direct);
      compilation->has_grown_weights |= function != direct;
    }
    module->functions.items[i] =
        function_with_products_laid_out(module, &compilation->options->target, function);
  }
  // Products that share an operand share its pack, and transposes that undo each other go.
  pass_simplify(compilation);
}
