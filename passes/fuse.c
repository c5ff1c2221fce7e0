// Fuse: records in each function which values are stored and which nodes share a kernel (see
// ir/fusion.h), and prints that for dumps. The decisions are those of analysis/fusion/.
#include <math.h>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "passes/analysis/fusion/fusion.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "passes/passes.h"

// Streaming is over, so log-sum-exp can become the two reductions that a row kernel runs. An
// infinite maximum is not subtracted, as that would give NaN.
static Value *expand_log_sum_exp(Builder *builder, Value *x, uint32_t axes) {
  Element element = x->type.element;
  Value *most = build_reduce(builder, x, axes, COMBINE_MAX);
  Value *is_finite = build_binary(builder, &op_less, build_unary(builder, &op_abs, most),
                                  build_scalar(builder, element, (Scalar){.real = INFINITY}));
  Value *shift = build_where(builder, is_finite, most, build_scalar(builder, element, (Scalar){0}));
  Value *spread = build_spread(builder, shift, x->type.shape, axes);
  Value *terms = build_unary(builder, &op_exp, build_binary(builder, &op_subtract, x, spread));
  Value *sum = build_reduce(builder, terms, axes, COMBINE_SUM);
  return build_binary(builder, &op_add, build_unary(builder, &op_log, sum), shift);
}

static void expand_top_one(Rewriter *rewriter, const Node *node) {
  Value *x = rewrite_get(rewriter, node->inputs[0]);
  Value *place = build_place_of_extreme(rewriter->builder, x, node->attributes->largest);
  rewrite_set(rewriter, node->results[0],
              build_gather(rewriter->builder, x, &place, 1, x->type.shape.rank - 1));
  rewrite_set(rewriter, node->results[1], place);
}

static void expand_node(Rewriter *rewriter, const Node *node) {
  if (node_finds_extreme(rewriter->data, node)) {
    expand_top_one(rewriter, node);
    return;
  }
  if (node->op != &op_reduce || node->attributes->combiner != COMBINE_LOG_SUM_EXP) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *x = rewrite_get(rewriter, node->inputs[0]);
  rewrite_set(rewriter, node->results[0],
              expand_log_sum_exp(rewriter->builder, x, node->attributes->axes));
}

static void fuse_module(Compilation *compilation, FusionMode mode) {
  Module *module = compilation->module;
  Rewriter hooks = {.data = (void *)&compilation->options->target, .node = expand_node};
  for (int i = 0; i < module->functions.count; i++) {
    Function *function = rewrite_function(module, module->functions.items[i], hooks);
    if (compilation->options->target.kind == TARGET_CUDA) {
      function = function_with_roundings_early(module, function);
    }
    const Storage *storage = fusion_analyze(module, &compilation->options->target, function, mode);
    function = module->functions.items[i] = storage->function;
    function->fusion = COPY_ARRAY(module->context, Fusion, &(Fusion){storage->is_stored}, 1);
  }
}

void pass_fuse(Compilation *compilation) {
  fuse_module(compilation, FUSE_ALL);
}

void pass_fuse_nothing(Compilation *compilation) {
  fuse_module(compilation, FUSE_NOTHING);
}

static void print_block_groups(Text *text, const Block *block, const char **names) {
  static const char *const kinds[] = {"map", "row", "product"};
  FOR_EACH (group, block->groups) {
    const Node *last = LAST(group->nodes);
    text_format(text, "# %*s%s", 2 * block->depth + 2, "",
                group->kind == GROUP_OTHER ? last->op->name : kinds[group->kind]);
    FOR_EACH (result, group->results) {
      text_format(text, "%s %s", result_at ? "," : "", names[result->id]);
    }
    FOR_EACH (read, group->reads) {
      text_format(text, "%s %s", read_at ? "," : " from", names[read.value->id]);
    }
    text_append(text, "\n");
    for (int i = 0; i < last->block_count; i++) {
      print_block_groups(text, last->blocks[i], names);
    }
  }
}

void print_groups(Text *text, Module *module) {
  FOR_EACH (function, module->functions) {
    text_format(text, "\n# The kernels of %s, in order:\n", function->name);
    print_block_groups(text, function->body, function_value_names(module, function));
  }
}
