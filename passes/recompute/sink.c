// Sinks a large value that only one loop or branch uses into its body, where it can be streamed
// with its readers. In a branch that costs nothing; a loop computes it in each iteration.
#include "ir/rewrite.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/recompute/recompute.h"

enum { SINKING_SHARE = 4 }; // Only a value of a quarter of the peak or more is sunk.

typedef struct Sinker {
  Context *context;
  Moves *moves;
  const Node **owners; // By the node's id: the one loop or branch that all its uses lead into.
  bool *is_sunk;       // By the node's id too.
  Map sunk;            // From a block to the nodes that move to its start.
} Sinker;

static const Node shared; // Stands for the owner of a node that has several users, or must stay.

static void note_use(Sinker *sinker, const Value *value, const Block *block, const Node *owner) {
  if (value->node && value->block == block) {
    const Node **known = &sinker->owners[value->node->id];
    *known = !*known || *known == owner ? owner : &shared;
  }
}

static void find_owners(Sinker *sinker, const Block *block) {
  FOR_EACH (result, block->results) {
    note_use(sinker, result, block, &shared);
  }
  for (int at = block->nodes.count - 1; at >= 0; at--) {
    const Node *node = block->nodes.items[at];
    if (node->block_count > 0 || node_can_fail(node) || node_exchanges(node) ||
        !sinker->owners[node->id]) {
      sinker->owners[node->id] = &shared;
    }
    for (int i = 0; i < node->input_count; i++) {
      bool is_capture = node->block_count > 0 && i >= node->operand_count;
      note_use(sinker, node->inputs[i], block, is_capture ? node : sinker->owners[node->id]);
    }
    // What an arm passes on is needed whole, and already lies in the result's place.
    for (int i = 0; node->op == &op_branch && i < 2 * node->result_count; i++) {
      const Value *passed = branch_passed_value(node->results[i / 2], i % 2);
      if (passed) {
        note_use(sinker, passed, block, &shared);
      }
    }
  }
}

// What would move into one loop or branch.
typedef struct SunkNodes {
  Nodes nodes;
  const StoredValue *largest;
  double seconds;
} SunkNodes;

static bool reads_sunk(const Sinker *sinker, const Node *node) {
  for (int i = 0; i < node->input_count; i++) {
    const Value *input = node->inputs[i];
    if (input->node && input->block == node->results[0]->block &&
        sinker->is_sunk[input->node->id]) {
      return true;
    }
  }
  return false;
}

static void add_sunk(Sinker *sinker, Node *node, const Event *event) {
  const Node *owner = sinker->owners[node->id];
  SunkNodes *sunk = map_get(&sinker->sunk, owner->blocks[0]);
  if (!sunk) {
    sunk = NEW(sinker->context, SunkNodes);
    for (int i = 0; i < owner->block_count; i++) {
      map_put(sinker->context, &sinker->sunk, owner->blocks[i], sunk);
    }
  }
  sinker->is_sunk[node->id] = true;
  PUSH(sinker->context, sunk->nodes, node);
  if (event) {
    const StoredValue *stored = event->results.items[0];
    sunk->largest = sunk->largest && sunk->largest->bytes >= stored->bytes ? sunk->largest : stored;
    sunk->seconds += event_seconds(event);
  }
}

// Keeps the nodes that were chosen for this loop or branch, or takes them back if they cost too
// much time. Returns whether any are kept.
static bool keep_if_worthwhile(Sinker *sinker, const Timeline *timeline, const Node *node,
                               double price) {
  SunkNodes *sunk = node->block_count > 0 ? map_get(&sinker->sunk, node->blocks[0]) : NULL;
  if (!sunk || !sunk->largest) {
    return false;
  }
  double repeats = node_repeats(node) - 1;
  Move move = stored_move(sinker->context, sunk->largest);
  move.seconds = repeats > 0 ? repeats * sunk->seconds : 0;
  if (move.seconds <=
      price * timeline->seconds * (double)move.saved_bytes / (double)timeline->peak_bytes) {
    move.what = string_format(sinker->context, "%s, inside a %s", move.what, node->op->name);
    PUSH(sinker->context, *sinker->moves, move);
    return true;
  }
  FOR_EACH (inner, sunk->nodes) {
    sinker->is_sunk[inner->id] = false;
  }
  sunk->nodes.count = 0;
  return false;
}

// An operand is packed so that all iterations can read it, so a pack is never sunk.
static bool is_large(const Timeline *timeline, const Event *event, int64_t large_bytes) {
  int64_t bytes = event->results.items[0]->bytes;
  return bytes > large_bytes && bytes >= timeline->peak_bytes / SINKING_SHARE &&
         event->node->op != &op_pack && timeline->peak_bytes > 0;
}

static bool choose_sunk(Sinker *sinker, const Timeline *timeline, int64_t large_bytes,
                        double price) {
  bool has_sunk = false;
  int time = 0;
  find_owners(sinker, timeline->block);
  FOR_EACH (node, timeline->block->nodes) {
    const Event *event = timeline_take(timeline, &time, node);
    if (sinker->owners[node->id] != &shared &&
        (reads_sunk(sinker, node) || (event && is_large(timeline, event, large_bytes)))) {
      add_sunk(sinker, node, event);
    }
    has_sunk |= keep_if_worthwhile(sinker, timeline, node, price);
  }
  return has_sunk;
}

static void copy_nodes(Rewriter *rewriter, Nodes nodes, bool are_sunk) {
  const Sinker *sinker = rewriter->data;
  FOR_EACH (node, nodes) {
    if (are_sunk || !sinker->is_sunk[node->id]) {
      rewrite_copy(rewriter, node);
    }
  }
}

static void copy_block(Rewriter *rewriter, const Block *block) {
  const Sinker *sinker = rewriter->data;
  const SunkNodes *sunk = map_get(&sinker->sunk, block);
  if (sunk) {
    copy_nodes(rewriter, sunk->nodes, true);
  }
  copy_nodes(rewriter, block->nodes, false);
}

Function *function_with_large_values_sunk(Timelines timelines, int64_t large_bytes, double price,
                                          Moves *moves) {
  if (timelines.count == 1) {
    return NULL;
  }
  const Function *function = LAST(timelines)->block->function;
  Module *module = LAST(timelines)->storage->module;
  Sinker sinker = {.context = module->context,
                   .moves = moves,
                   .owners = NEW_ARRAY(module->context, const Node *, function->node_count),
                   .is_sunk = NEW_ARRAY(module->context, bool, function->node_count)};
  bool has_sunk = false;
  FOR_EACH (timeline, timelines) {
    has_sunk |= choose_sunk(&sinker, timeline, large_bytes, price);
  }
  Rewriter hooks = {.data = &sinker, .block = copy_block};
  return has_sunk ? rewrite_function(module, function, hooks) : NULL;
}
