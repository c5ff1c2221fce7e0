// Moves a giant value that only one loop or branch uses into it, where it can be streamed with its
// readers. A branch gets it for nothing; a loop makes it in each round.
#include "ir/rewrite.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/recompute/recompute.h"

enum { LEAST_SHARE = 4 }; // Of the peak.

typedef struct Sinker {
  Context *context;
  Moves *moves;
  const Node **owners; // By the node's id: the one loop or branch that all its uses lead into.
  bool *is_sunk;       // By the node's id too.
  Map guests;          // From a block to the nodes that move to its start.
} Sinker;

static const Node shared; // The owner of what has several.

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
  }
}

// What would move into one loop or branch.
typedef struct Guests {
  Nodes nodes;
  const Item *largest;
  double seconds;
} Guests;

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

static void add_guest(Sinker *sinker, const Timeline *timeline, Node *node, const Event *event) {
  const Node *owner = sinker->owners[node->id];
  Guests *guests = map_get(&sinker->guests, owner->blocks[0]);
  if (!guests) {
    guests = NEW(sinker->context, Guests);
    for (int i = 0; i < owner->block_count; i++) {
      map_put(sinker->context, &sinker->guests, owner->blocks[i], guests);
    }
  }
  sinker->is_sunk[node->id] = true;
  PUSH(sinker->context, guests->nodes, node);
  if (event) {
    const Item *item = event->results.items[0];
    guests->largest =
        guests->largest && guests->largest->bytes >= item->bytes ? guests->largest : item;
    guests->seconds += event_seconds(timeline, event);
  }
}

// Returns whether anything moves into the node.
static bool settle(Sinker *sinker, const Timeline *timeline, const Node *node, double price) {
  Guests *guests = node->block_count > 0 ? map_get(&sinker->guests, node->blocks[0]) : NULL;
  if (!guests || !guests->largest) {
    return false;
  }
  double repeats = node_repeats(node) - 1;
  Move move = item_move(sinker->context, guests->largest);
  move.seconds = repeats > 0 ? repeats * guests->seconds : 0;
  if (move.seconds <=
      price * timeline->seconds * (double)move.saved_bytes / (double)timeline->peak_bytes) {
    move.what = string_format(sinker->context, "%s, inside a %s", move.what, node->op->name);
    PUSH(sinker->context, *sinker->moves, move);
    return true;
  }
  FOR_EACH (guest, guests->nodes) {
    sinker->is_sunk[guest->id] = false;
  }
  guests->nodes.count = 0;
  return false;
}

// A pack is there to be read in each round, and cannot be streamed away.
static bool is_giant(const Timeline *timeline, const Event *event, int64_t large_bytes) {
  int64_t bytes = event->results.items[0]->bytes;
  return bytes > large_bytes && bytes >= timeline->peak_bytes / LEAST_SHARE &&
         event->node->op != &op_pack && timeline->peak_bytes > 0;
}

static bool choose_guests(Sinker *sinker, const Timeline *timeline, int64_t large_bytes,
                          double price) {
  bool has_guests = false;
  int time = 0;
  find_owners(sinker, timeline->block);
  FOR_EACH (node, timeline->block->nodes) {
    const Event *event = timeline_take(timeline, &time, node);
    if (sinker->owners[node->id] != &shared &&
        (reads_sunk(sinker, node) || (event && is_giant(timeline, event, large_bytes)))) {
      add_guest(sinker, timeline, node, event);
    }
    has_guests |= settle(sinker, timeline, node, price);
  }
  return has_guests;
}

static void copy_nodes(Rewriter *rewriter, Nodes nodes, bool are_guests) {
  const Sinker *sinker = rewriter->data;
  FOR_EACH (node, nodes) {
    if (are_guests || !sinker->is_sunk[node->id]) {
      sinker->context->location = node->location;
      rewrite_copy(rewriter, node);
    }
  }
}

static void copy_block(Rewriter *rewriter, const Block *block) {
  const Sinker *sinker = rewriter->data;
  const Guests *guests = map_get(&sinker->guests, block);
  if (guests) {
    copy_nodes(rewriter, guests->nodes, true);
  }
  copy_nodes(rewriter, block->nodes, false);
}

Function *function_with_giants_sunk(Timelines timelines, int64_t large_bytes, double price,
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
  bool has_guests = false;
  FOR_EACH (timeline, timelines) {
    has_guests |= choose_guests(&sinker, timeline, large_bytes, price);
  }
  Rewriter hooks = {.data = &sinker, .block = copy_block};
  return has_guests ? rewrite_function(module, function, hooks) : NULL;
}
