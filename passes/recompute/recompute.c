// Recompute: gives the late readers of a stored value a copy of the nodes that make it, so that the
// value need not be kept in between.
//
// Each block becomes a timeline of what fusion would store (timeline.c). Values so large that only
// streaming helps are moved to their readers (sink.c) and cut where streaming needs it (cuts.c).
// Then the block is played through within a share of its peak, which decides what else is dropped
// and when it is made again (play.c). A copy gives the same result, since every node is pure, and
// no later pass shares equal nodes.
#include "passes/recompute/recompute.h"

#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"
#include "support/sizes.h"

enum {
  SLIGHT_BLOCK = 16, // One whose peak is this many times lower than another's is left as it is.
  DEEPEST_SINKING = 3,
  LEVELS_ALWAYS_TRIED = 3,
};

typedef struct Copier {
  const Storage *storage;
  Map timelines; // From each block.
} Copier;

static void refresh_inputs(Rewriter *rewriter, const Node *node, int oldest);

// Copies an inlined value if something under it has been made again, or if the id of its latest
// copy is below `oldest`. Fusion bounds the size of an expression, and so this recursion.
static void refresh(Rewriter *rewriter, const Value *value, int oldest) {
  const Copier *copier = rewriter->data;
  const Node *node = value->node;
  if (copier->storage->is_stored[value->id] || node->op == &op_bind || value_is_literal(value)) {
    return;
  }
  refresh_inputs(rewriter, node, oldest);
  const Node *copy = rewrite_get(rewriter, value)->node;
  bool is_stale = copy->id < oldest;
  for (int i = 0; i < node->operand_count; i++) {
    is_stale |= copy->inputs[i] != rewrite_get(rewriter, node->inputs[i]);
  }
  if (is_stale) {
    rewriter->builder->context->location = node->location;
    rewrite_copy(rewriter, node);
  }
}

// What comes from an outer block was refreshed there, as a capture.
static void refresh_inputs(Rewriter *rewriter, const Node *node, int oldest) {
  for (int i = 0; i < node->input_count; i++) {
    if (node->inputs[i]->block == node->results[0]->block) {
      refresh(rewriter, node->inputs[i], oldest);
    }
  }
}

// A remake shares no inlined value with its original, or fusion would store that value instead.
static void copy_event(Rewriter *rewriter, const Event *event, bool is_remake) {
  Builder *builder = rewriter->builder;
  Node node = *event->node;
  refresh_inputs(rewriter, &node, is_remake ? builder->function->node_count : 0);
  if (is_remake) {
    Attributes *with = COPY_ARRAY(builder->context, Attributes, node.attributes, 1);
    with->is_remake = true;
    node.attributes = with;
  }
  builder->context->location = node.location;
  rewrite_copy(rewriter, &node);
}

static void copy_block(Rewriter *rewriter, const Block *block) {
  const Copier *copier = rewriter->data;
  const Timeline *timeline = map_get(&copier->timelines, block);
  int time = 0;
  FOR_EACH (node, block->nodes) {
    const Event *event = timeline_take(timeline, &time, node);
    if (!event) {
      rewriter->builder->context->location = node->location;
      rewrite_copy(rewriter, node);
      continue;
    }
    FOR_EACH (remake, event->remakes) {
      copy_event(rewriter, remake, true);
    }
    copy_event(rewriter, event, false);
  }
}

Move item_move(Context *context, const Item *item) {
  const Value *value = item->value;
  Move move = {
      .kind = MOVE_RECOMPUTE,
      .function = value->block->function->name,
      .what = string_format(context, "%s: %s", value_label(value), type_text(context, value->type)),
      .saved_bytes = item->bytes,
      .seconds = item->state.remake_seconds};
  PUSH(context, move.locations, value_location(value));
  return move;
}

static int64_t large_bytes(const Compilation *compilation) {
  return compilation->options->target.large_bytes / compilation->limits.recompute_divisor;
}

static bool has_value_above(Context *context, const Function *function, int64_t bytes) {
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    if (node->op->class != CLASS_SOURCE && !node_is_view(node) && node->result_count > 0 &&
        value_bytes(node->results[0]) > bytes) {
      return true;
    }
  }
  return false;
}

// The timelines of a new function: the old one as fusion would see it.
static Timelines survey(const Compilation *compilation, const Function *old) {
  const Storage *storage =
      fusion_analyze(compilation->module, &compilation->options->target, old, FUSE_ALL);
  return function_timelines(storage);
}

// Returns whether anything is made again.
static bool play_blocks(Compilation *compilation, Timelines timelines, Terms terms) {
  Context *context = compilation->module->context;
  int64_t highest = 0;
  FOR_EACH (timeline, timelines) {
    timeline_find_cuts(timeline, large_bytes(compilation));
    highest = size_max(highest, timeline_peak(timeline));
  }
  Map lines = {0};
  bool has_evicted = false;
  FOR_EACH (timeline, timelines) {
    bool matters = timeline_peak(timeline) >= highest / SLIGHT_BLOCK;
    bool has_more = timeline_play(timeline, matters ? terms : (Terms){1, terms.price});
    compilation->is_spent[DIAL_RECOMPUTE] &= !(matters && has_more);
    FOR_EACH (item, timeline->items) {
      if (item->state.remake_seconds > 0) {
        const char *line = location_text(context, value_location(item->value));
        moves_add_grouped(context, &compilation->moves, &lines, line, item_move(context, item),
                          NULL);
        has_evicted = true;
      }
    }
  }
  return has_evicted;
}

static Function *function_with_remakes(Module *module, Timelines timelines) {
  Copier copier = {.storage = LAST(timelines)->storage};
  FOR_EACH (timeline, timelines) {
    map_put(module->context, &copier.timelines, timeline->block, timeline);
  }
  Rewriter hooks = {.data = &copier, .block = copy_block};
  return function_without_dead_code(
      module, rewrite_function(module, LAST(timelines)->block->function, hooks));
}

static Function *recompute_function(Compilation *compilation, Function *function) {
  Module *module = compilation->module;
  int level = compilation->levels.of[DIAL_RECOMPUTE];
  Terms terms = {compilation->limits.recompute_share, compilation->limits.recompute_price};
  // Higher levels count smaller values as large, and pay more for them.
  compilation->is_spent[DIAL_RECOMPUTE] &= level >= LEVELS_ALWAYS_TRIED;
  if (level == 0 && !has_value_above(module->context, function, large_bytes(compilation))) {
    return function;
  }
  Timelines timelines = survey(compilation, function);
  for (int depth = 0; depth < DEEPEST_SINKING; depth++) {
    Function *sunk = function_with_giants_sunk(timelines, large_bytes(compilation), terms.price,
                                               &compilation->moves);
    if (!sunk) {
      break;
    }
    timelines = survey(compilation, sunk);
    function = function_without_dead_code(module, sunk);
  }
  return play_blocks(compilation, timelines, terms) ? function_with_remakes(module, timelines)
                                                    : function;
}

void pass_recompute(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  for (int i = 0; i < functions->count; i++) {
    functions->items[i] = recompute_function(compilation, functions->items[i]);
  }
}
