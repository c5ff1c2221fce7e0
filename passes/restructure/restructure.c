// Restructure: keeps large values from leaving a loop or a branch.
//
// `stream` can compute a large value box by box if plain nodes make it from small values, and so
// it can one that a body only reads. But what a loop carries or stacks, or a branch gives, exists
// whole. Each rule here puts small results in its place. They are tried in this order:
//
//   linear.c     A linear function of a carried sum moves into the loop, which carries its result.
//   vectorize.c  The loop stacks small values, of which its large stack or sum is made after it.
//   unroll.c     A short loop that carries any other large value becomes plain nodes. A `while`
//                first becomes a loop that runs all its rounds.
//   vectorize.c  What the rounds make of the rows of a large value alone is made before the loop.
//   fission.c    A long loop that carries a large value becomes two. The second has the large
//                values, and few enough other nodes that it can be tiled.
//   branches.c   Both arms' large values are computed after the branch, and one is selected.
//
// Inner blocks come first, since a large result of theirs is in the way of the rules outside.
#include "passes/restructure/restructure.h"

#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "passes/passes.h"
#include "support/sizes.h"

enum {
  SMALL_SHARE = 8,
  FORCED_SMALL_SHARE = 3,
  NEGLIGIBLE = 20,  // Less than one part in so many of the time is beyond what can be estimated.
  MOST_WALKS = 64,  // At one depth.
  LINEAR_SHARE = 8, // Where fission may do as well, moving readers gets this fraction of the price.
};

bool restructure_is_large(const Restructurer *restructurer, const Value *value) {
  return value_bytes(value) > restructurer->large_bytes;
}

static bool is_carried_by(const Node *control, const Value *value) {
  return value->node == control && value->index < node_base_count(control);
}

int64_t restructure_small_bytes(const Restructurer *restructurer, const Node *control,
                                const Value *large) {
  bool counts_rounds =
      control->op == &op_loop && !(restructurer->is_forced && is_carried_by(control, large));
  int64_t rounds = counts_rounds ? size_max(control->attributes->dim->high, 1) : 1;
  return value_bytes(large) / restructurer->small_share / rounds;
}

// The value is written and read once, or if it is carried, in each round.
static double traffic_seconds(const Target *target, Trade trade) {
  double passes = 2 * (is_carried_by(trade.control, trade.large) ? node_repeats(trade.control) : 1);
  int64_t bytes = value_bytes(trade.large);
  return seconds_to_move(target, passes * (double)bytes, bytes);
}

bool restructure_accepts(Restructurer *restructurer, Trade trade, double share) {
  Context *context = restructurer->context;
  const Value *large = trade.large;
  double bytes = (double)value_bytes(large);
  double traffic = traffic_seconds(restructurer->target, trade);
  double before = traffic + node_seconds(restructurer->target, trade.control, 0);
  bool is_dear =
      trade.seconds > traffic + (share * restructurer->price + 1.0 / NEGLIGIBLE) * before;
  if (!restructurer->is_forced && (is_dear || 2 * trade.kept_bytes > bytes)) {
    restructurer->compilation->is_spent[DIAL_BOXES] &= !is_dear;
    return false;
  }
  Move move = {.kind = MOVE_RECOMPUTE,
               .function = large->block->function->name,
               .what = string_format(context, "%s: %s, %s", value_label(large),
                                     type_text(context, large->type), trade.how),
               .saved_bytes = size_max((int64_t)(bytes - trade.kept_bytes), 0),
               .seconds = trade.seconds};
  PUSH(context, move.locations, trade.control->location);
  PUSH(context, restructurer->compilation->moves, move);
  return restructurer->has_changed = true;
}

// Whether it is a loop or a branch with a large result, or a loop that reads a large value by rows.
static bool is_candidate(const Restructurer *restructurer, const Node *node) {
  bool has_large = false;
  for (int i = 0; node->block_count > 0 && i < node->result_count; i++) {
    has_large |= restructure_is_large(restructurer, node->results[i]);
  }
  return has_large || (node->op == &op_loop && loop_large_rows(restructurer, node));
}

static bool apply_rules(Rewriter *rewriter, const Node *node) {
  if (node->op == &op_branch) {
    return select_results(rewriter, node);
  }
  return move_linear_readers(rewriter, node, 1.0 / LINEAR_SHARE) ||
         vectorize_results(rewriter, node) || move_linear_readers(rewriter, node, 1) ||
         unroll_loop(rewriter, node) || predicate_rounds(rewriter, node) ||
         vectorize_reads(rewriter, node);
}

static bool apply_last_rule(Rewriter *rewriter, const Node *node) {
  return node->op == &op_loop && split_loop(rewriter, node);
}

// Among readers that have moved, the old function is no guide, so a loop there waits for the next
// walk.
static void restructure_node(Rewriter *rewriter, const Node *node) {
  Restructurer *restructurer = rewriter->data;
  if (map_get(&restructurer->readers, node)) {
    restructurer->readers_left--;
    rewrite_linear_reader(rewriter, node);
  } else if (restructurer->readers_left > 0 || !is_candidate(restructurer, node) ||
             node->results[0]->block->depth != restructurer->depth ||
             !restructurer->rule(rewriter, node)) {
    rewrite_copy(rewriter, node);
  }
}

static int64_t largest_source(Module *module, const Function *function) {
  int64_t bytes = 0;
  FOR_EACH (input, function->body->parameters) {
    bytes = size_max(bytes, value_bytes(input));
  }
  FOR_EACH (output, function->body->results) {
    bytes = size_max(bytes, value_bytes(output));
  }
  Globals globals = function_reads(module->context, function);
  FOR_EACH (global, globals) {
    bytes = size_max(bytes, layout_bytes(module->dims, global->layout, global->type));
  }
  return bytes;
}

// The depth of the deepest loop or branch to try that lies above `limit`, or -1.
static int next_depth(const Restructurer *restructurer, const Block *block, int limit) {
  int depth = -1;
  FOR_EACH (node, block->nodes) {
    depth = depth < 0 && is_candidate(restructurer, node) ? block->depth : depth;
    for (int i = 0; block->depth + 1 < limit && i < node->block_count; i++) {
      depth = (int)size_max(depth, next_depth(restructurer, node->blocks[i], limit));
    }
  }
  return block->depth < limit ? depth : -1;
}

// Returns whether the rule applied. It leaves dead results behind, and products without a kernel.
static bool walk(Restructurer restructurer, Function **function) {
  Module *module = restructurer.compilation->module;
  restructurer.use_count = function_use_counts(module->context, *function);
  Rewriter hooks = {.data = &restructurer, .node = restructure_node};
  Function *changed = rewrite_function(module, *function, hooks);
  if (restructurer.has_changed) {
    changed = function_simplified(module, changed);
    changed = function_with_products_laid_out(restructurer.compilation, changed, KERNELS_MISSING);
    *function = function_simplified(module, changed);
  }
  return restructurer.has_changed;
}

// While time matters more, a value that is no larger than an input or a weight is left alone: it is
// likely to be its gradient, which is needed whole.
static Function *restructure_function(Compilation *compilation, Function *function) {
  Context *context = compilation->module->context;
  Restructurer start = {.compilation = compilation,
                        .context = context,
                        .target = &compilation->options->target,
                        .is_forced = compilation->options->forced_tile > 0,
                        .source_bytes = largest_source(compilation->module, function)};
  start.price = compilation->limits.boxes_price;
  int64_t bytes = size_max(start.source_bytes, start.is_forced ? 0 : start.target->large_bytes);
  start.large_bytes = (int64_t)((double)bytes / (1 + start.price));
  start.small_share = start.is_forced ? FORCED_SMALL_SHARE : SMALL_SHARE;
  start.depth = MAX_BLOCK_DEPTH;
  while ((start.depth = next_depth(&start, function->body, start.depth)) >= 0) {
    start.rule = apply_rules;
    for (int walks = 0; walks < MOST_WALKS && walk(start, &function); walks++) {
    }
    start.rule = apply_last_rule;
    if (start.price > 0) {
      walk(start, &function);
    }
  }
  return function;
}

void pass_restructure(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  for (int i = 0; i < functions->count; i++) {
    functions->items[i] = restructure_function(compilation, functions->items[i]);
  }
}
