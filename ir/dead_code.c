// Removes what no result needs.
//
// Liveness spreads backward from the function's results, value by value and not node by node, so
// that one result of a loop does not keep the others. A carried value is live as a whole: its
// initial value, its parameter, its next value and the loop's result.
#include "ir/rewrite.h"

typedef struct Liveness {
  Context *context;   // It lasts only until the copy is made.
  bool *is_live;      // By the id of a value.
  bool *is_needed;    // By the id of a node.
  const Node **loops; // The loop that a value is a parameter of, by the value's id.
  Values pending;
  void (*rewrite)(Rewriter *rewriter, const Node *node); // For the nodes that are needed.
} Liveness;

static void mark(Liveness *liveness, Value *value) {
  if (!liveness->is_live[value->id]) {
    liveness->is_live[value->id] = true;
    PUSH(liveness->context, liveness->pending, value);
  }
}

// Marks the binders among a node's implicit inputs. A capture of a loop or a branch is live only if
// a live inner node uses it, but a binder may define a size that the node itself mentions.
static void mark_binders(Liveness *liveness, const Node *node, const Dim *dim) {
  if (!dim || !dim_mentions_kind(dim, SYMBOL_DERIVED)) {
    return;
  }
  for (int i = node->operand_count; i < node->input_count; i++) {
    const Node *binder = node->inputs[i]->node;
    if (binder && binder->op == &op_bind && dim_mentions(dim, binder->attributes->symbol)) {
      mark(liveness, node->inputs[i]);
    }
  }
}

// Marks what the node needs, whichever of its results is wanted.
static void mark_node(Liveness *liveness, const Node *node) {
  if (node->op != &op_loop) {
    int count = node->block_count > 0 ? node->operand_count : node->input_count;
    for (int i = 0; i < count; i++) {
      mark(liveness, node->inputs[i]);
    }
    return;
  }
  mark_binders(liveness, node, node->attributes->dim);
  mark_binders(liveness, node, node->attributes->symbol->limit);
  if (node->attributes->has_condition) {
    mark(liveness, node->results[0]);
  }
}

// Marks what one result of a loop or a branch needs.
static void mark_block_result(Liveness *liveness, const Value *result) {
  const Node *node = result->node;
  int index = result->index;
  for (int i = 0; i < node->block_count; i++) {
    mark(liveness, node->blocks[i]->results.items[index]);
  }
  for (int axis = 0; axis < result->type.shape.rank; axis++) {
    mark_binders(liveness, node, result->type.shape.dims[axis]);
  }
  if (node->op == &op_loop && index < node->operand_count) {
    mark(liveness, node->inputs[index]);
  } else if (node->op == &op_loop) {
    mark_binders(liveness, node, node->attributes->stacks[index - node->operand_count].step);
  }
}

static void spread(Liveness *liveness, const Value *value) {
  const Node *node = value->node;
  if (!node) {
    if (liveness->loops[value->id]) {
      mark(liveness, liveness->loops[value->id]->results[value->index]);
    }
    return;
  }
  if (!liveness->is_needed[node->id]) {
    liveness->is_needed[node->id] = true;
    mark_node(liveness, node);
  }
  if (node->block_count > 0) {
    mark_block_result(liveness, value);
  }
}

static void note_loop(void *data, Node *node) {
  Liveness *liveness = data;
  if (node->op == &op_loop) {
    FOR_EACH (parameter, node->blocks[0]->parameters) {
      liveness->loops[parameter->id] = node;
    }
  }
}

static Liveness find_live(Context *context, const Function *function) {
  Liveness liveness = {.context = context,
                       .is_live = NEW_ARRAY(context, bool, function->value_count),
                       .is_needed = NEW_ARRAY(context, bool, function->node_count),
                       .loops = NEW_ARRAY(context, const Node *, function->value_count)};
  block_walk(function->body, note_loop, &liveness);
  FOR_EACH (result, function->body->results) {
    mark(&liveness, result);
  }
  while (liveness.pending.count > 0) {
    spread(&liveness, liveness.pending.items[--liveness.pending.count]);
  }
  return liveness;
}

// Filters a list that has an item for each result of the node, keeping those of the live results.
static Values live_part(const Liveness *liveness, const Node *node, Value **items, int count) {
  Values kept = {0};
  for (int i = 0; i < count; i++) {
    if (liveness->is_live[node->results[i]->id]) {
      PUSH(liveness->context, kept, items[i]);
    }
  }
  return kept;
}

static const Attributes *with_live_stacks(Context *context, const Liveness *liveness,
                                          const Node *loop) {
  Vector(Stack) stacks = {0};
  for (int i = loop->operand_count; i < loop->result_count; i++) {
    if (liveness->is_live[loop->results[i]->id]) {
      PUSH(context, stacks, loop->attributes->stacks[i - loop->operand_count]);
    }
  }
  Attributes *attributes = COPY_ARRAY(context, Attributes, loop->attributes, 1);
  attributes->stacks = stacks.items;
  return attributes;
}

// Rewrites a loop or a branch without its dead results.
static void rewrite_pruned(Rewriter *rewriter, const Node *node) {
  const Liveness *liveness = rewriter->liveness;
  Node pruned = *node;
  Block blocks[2];
  Values results = live_part(liveness, node, node->results, node->result_count);
  pruned.results = results.items;
  pruned.result_count = results.count;
  for (int i = 0; i < node->block_count; i++) {
    Block *block = &blocks[i];
    *block = *node->blocks[i];
    block->parameters = live_part(liveness, node, block->parameters.items, block->parameters.count);
    block->results = live_part(liveness, node, block->results.items, block->results.count);
    pruned.blocks[i] = block;
  }
  if (node->op == &op_loop) {
    Values initial = live_part(liveness, node, node->inputs, node->operand_count);
    pruned.inputs = initial.items;
    pruned.operand_count = pruned.input_count = initial.count;
    pruned.attributes = with_live_stacks(rewriter->builder->context, liveness, node);
  }
  liveness->rewrite(rewriter, &pruned);
}

static void rewrite_if_needed(Rewriter *rewriter, const Node *node) {
  const Liveness *liveness = rewriter->liveness;
  if (liveness->is_needed[node->id]) {
    (node->block_count > 0 ? rewrite_pruned : liveness->rewrite)(rewriter, node);
  }
}

// A shallow copy of the function, without the writes that give a global its own value.
static Function without_idle_writes(Context *context, const Function *function) {
  Values results = function->body->results;
  int output_count = results.count - function->writes.count;
  Function trimmed = *function;
  trimmed.writes = (Globals){0};
  trimmed.body = COPY_ARRAY(context, Block, function->body, 1);
  trimmed.body->results = (Values){0};
  for (int i = 0; i < results.count; i++) {
    const Node *source = results.items[i]->node;
    if (i >= output_count) {
      Global *global = function->writes.items[i - output_count];
      if (source && source->op == &op_global && source->attributes->global == global) {
        continue;
      }
      PUSH(context, trimmed.writes, global);
    }
    PUSH(context, trimmed.body->results, results.items[i]);
  }
  return trimmed;
}

Function *rewrite_live_code(Module *module, const Function *function, Rewriter hooks) {
  Context *scratch = context_child(module->context);
  Function trimmed = without_idle_writes(scratch, function);
  Liveness liveness = find_live(scratch, &trimmed);
  liveness.rewrite = hooks.node ? hooks.node : rewrite_copy;
  hooks.node = rewrite_if_needed;
  hooks.liveness = &liveness;
  Function *live = rewrite_function(module, &trimmed, hooks);
  context_release(scratch);
  return live;
}

Function *function_without_dead_code(Module *module, const Function *function) {
  return rewrite_live_code(module, function, (Rewriter){0});
}
