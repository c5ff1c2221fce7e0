// Layout: decides in which order the elements of each value lie, and how each product runs.
#include "passes/layout/layout.h"

#include "ir/product_kernels.h"
#include "passes/passes.h"

static void join_siblings(Compilation *compilation) {
  module_join_siblings(compilation, SIDE_RIGHT);
  module_join_siblings(compilation, SIDE_LEFT);
}

// A joined sum leaves its parts side by side, where their other products are siblings.
static void join_for_gpu(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] = function_with_slices_rounded_whole(
        module, function_with_picks_added_by_maps(module, function));
  }
  join_siblings(compilation);
  bool has_joined = false;
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] = function_with_depths_joined(compilation, function);
    has_joined |= module->functions.items[function_at] != function;
  }
  if (has_joined) {
    compilation->effects.has_joined_operands = true;
    join_siblings(compilation);
  }
}

void pass_layout(Compilation *compilation) {
  Module *module = compilation->module;
  const Target *target = &compilation->options->target;
  if (target->kind == TARGET_CUDA) {
    join_for_gpu(compilation);
  }
  for (int i = 0; i < module->functions.count; i++) {
    Function *function = function_with_picks_as_slices(module, target, module->functions.items[i]);
    function = function_with_roundings_raised(module, function);
    function = function_with_components_apart(module, function);
    function = function_with_pairs_turned(module, function);
    function = function_with_scales_outside(module, function);
    function = function_with_repeats_as_rows(module, function);
    function = function_with_transposes_sunk(module, function);
    function = function_with_planes_kept(module, target, function);
    function = function_with_groups_in_lanes(module, target, function);
    function = function_with_byte_products(module, target, function);
    function = function_with_taps_in_groups(module, target, function);
    if (compilation->may_spend_memory && compilation->options->allows_winograd &&
        product_kernel_packs(target_plain_kernel(target, SNUG_F32))) {
      Function *direct = function;
      function = function_with_winograd(module, target, direct);
      compilation->effects.has_winograd |= function != direct;
    }
    function = function_with_products_laid_out(compilation, function, KERNELS_BEST);
    function = function_with_crossed_sums_split(module, target, function);
    module->functions.items[i] = function_with_stacks_packed(module, function);
  }
  module_release_drafts(module, NULL);
  // Products that share an operand share its pack, and transposes that undo each other go.
  pass_simplify(compilation);
  FOR_EACH (function, module->functions) {
    if (function->writes.count > 0 || function->has_gradients) {
      const Function *copied = compilation->effects.has_joined_operands && function->has_gradients
                                   ? function_with_copies_apart(module, function)
                                   : function;
      module->functions.items[function_at] = function_with_widenings_apart(module, copied);
    }
  }
}

void pass_layout_plainly(Compilation *compilation) {
  Module *module = compilation->module;
  FOR_EACH (function, module->functions) {
    module->functions.items[function_at] =
        function_with_products_laid_out(compilation, function, KERNELS_PLAIN);
  }
}
