// Recompute: gives the late readers of a stored value a copy of the nodes that make it, so that the
// value need not be kept in between.
//
// Each block becomes a timeline of what fusion would store (timeline.c). Values so large that only
// streaming helps are cut where that needs it (cuts.c). Then the block is played through within a
// share of its peak, which decides what else is dropped and when it is made again (play.c). A copy
// gives the same result, since every node is pure, and no later pass shares equal nodes.
#include "passes/recompute/recompute.h"

#include <math.h>

#include "ir/rewrite.h"
#include "passes/inspect.h"
#include "passes/passes.h"
#include "support/sizes.h"

static const double SHARE_PER_LEVEL = 0.75;
static const double PRICE_PER_LEVEL = 2;

// A block whose peak is this many times lower than another's is left as it is.
enum { SLIGHT_BLOCK = 16 };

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
    const Event *event = time < timeline->events.count ? timeline->events.items[time] : NULL;
    if (!event || event->node != node) {
      rewriter->builder->context->location = node->location;
      rewrite_copy(rewriter, node);
      continue;
    }
    FOR_EACH (remake, event->remakes) {
      copy_event(rewriter, remake, true);
    }
    copy_event(rewriter, event, false);
    time++;
  }
}

// The move of the source line that a node comes from.
static Move *move_for(Compilation *compilation, Map *lines, const Timeline *timeline,
                      const Value *value) {
  Context *context = timeline->context;
  const Location *location = location_for_user(value_location(value));
  intptr_t key[] = {location ? (intptr_t)location->source : 0, location ? location->line : 0};
  const int *index = map_get_bytes(lines, key, sizeof key);
  if (!index) {
    index = COPY_ARRAY(context, int, &compilation->moves.count, 1);
    map_put_bytes(context, lines, key, sizeof key, index);
    Move move = {.kind = MOVE_RECOMPUTE, .function = timeline->block->function->name};
    PUSH(context, move.locations, value_location(value));
    PUSH(context, compilation->moves, move);
  }
  return &compilation->moves.items[*index];
}

static void describe_move(Context *context, Move *move, const Value *value, bool is_first) {
  move->what =
      string_format(context, "%s%s%s%s", value->name ? value->name : "", value->name ? ": " : "",
                    type_text(context, value->type), is_first ? "" : " and others");
}

// Returns whether anything is made again.
static bool report_moves(Compilation *compilation, Map *lines, const Timeline *timeline) {
  bool has_remakes = false;
  FOR_EACH (item, timeline->items) {
    if (item->state.remake_seconds > 0) {
      Move *move = move_for(compilation, lines, timeline, item->value);
      if (!move->what || item->bytes >= move->saved_bytes) {
        describe_move(timeline->context, move, item->value, !move->what);
      }
      move->saved_bytes = size_add(move->saved_bytes, item->bytes);
      move->seconds += item->state.remake_seconds;
      has_remakes = true;
    }
  }
  return has_remakes;
}

// At level 0, what the last level of cache holds is left alone.
static int64_t large_bytes(const Compilation *compilation) {
  return 8 * compilation->options->target.cache_bytes >> 2 * compilation->levels.of[DIAL_RECOMPUTE];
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

static Function *recompute_function(Compilation *compilation, Function *old) {
  Module *module = compilation->module;
  const Target *target = &compilation->options->target;
  int level = compilation->levels.of[DIAL_RECOMPUTE];
  if (level == 0 && !has_value_above(module->context, old, large_bytes(compilation))) {
    compilation->is_spent[DIAL_RECOMPUTE] = false;
    return old;
  }
  Function *function =
      function_with_addresses(module, target, function_without_dead_code(module, old));
  Storage storage = storage_decide(module, target, function, true);
  function_form_groups(&storage, function, true);
  Timelines timelines = function_timelines(&storage, function);
  Copier copier = {.storage = &storage};
  Map lines = {0};
  bool has_remakes = false;
  int64_t highest = 0;
  FOR_EACH (timeline, timelines) {
    timeline_find_cuts(timeline, large_bytes(compilation));
    highest = size_max(highest, timeline_peak(timeline));
  }
  FOR_EACH (timeline, timelines) {
    bool matters = timeline_peak(timeline) >= highest / SLIGHT_BLOCK;
    Terms terms = {matters ? pow(SHARE_PER_LEVEL, level) : 1, PRICE_PER_LEVEL * level};
    compilation->is_spent[DIAL_RECOMPUTE] &= !timeline_play(timeline, terms);
    has_remakes |= report_moves(compilation, &lines, timeline);
    map_put(module->context, &copier.timelines, timeline->block, timeline);
  }
  Rewriter hooks = {.data = &copier, .block = copy_block};
  return has_remakes ? function_without_dead_code(module, rewrite_function(module, function, hooks))
                     : old;
}

void pass_recompute(Compilation *compilation) {
  Functions *functions = &compilation->module->functions;
  for (int i = 0; i < functions->count; i++) {
    functions->items[i] = recompute_function(compilation, functions->items[i]);
  }
}
