// Makes forward values (primals) available where their gradients are computed.
//
// A primal that is in scope is used as it is. One inside a loop's body is read from what the
// forward loop saved, or is recomputed from saved values.
#include "ir/gradient/backward.h"

// The backward state of the loop body that defines the value, or else `backward` itself.
static Backward *home_of(Backward *backward, const Value *value) {
  for (Backward *level = backward; level->round; level = level->outer) {
    if (round_owns(level->round, value)) {
      return level;
    }
  }
  return backward;
}

static Value *known_primal(Backward *backward, Value *value) {
  return block_encloses(value->block, backward->block)
             ? value
             : map_get(&home_of(backward, value)->copies, value);
}

static Value *primal_of(void *backward, Value *value) {
  return backward_primal(backward, value);
}

NodeCopier backward_copier(Backward *backward) {
  return (NodeCopier){backward->builder, .data = backward, .outer = primal_of};
}

// Makes the value's copy or, if some inputs have no copies yet, lists those to be done first.
static void resolve(Backward *home, Value *value, Values *pending) {
  Context *context = home->builder->context;
  Value *kept =
      home->round && round_owns(home->round, value) ? round_saved_value(home, value) : NULL;
  if (kept) {
    map_put(context, &home->copies, value, kept);
    return;
  }
  Node *node = value->node;
  int waiting = pending->count;
  for (int i = 0; i < (node->op == &op_custom ? 1 : node->input_count); i++) {
    if (!known_primal(home, node->inputs[i])) {
      PUSH(context, *pending, node->inputs[i]);
    }
  }
  if (pending->count > waiting) {
    return;
  }
  NodeCopier copier = backward_copier(home);
  if (node->op != &op_custom) {
    copier_copy(&copier, (Nodes){&node, 1, 1});
  }
  for (int i = 0; i < node->result_count; i++) {
    Value *source = node->op == &op_custom ? node->inputs[0] : node->results[i];
    map_put(context, &home->copies, node->results[i], copier_get(&copier, source));
  }
}

// A chain of values may be very long, so this recurses only from one round to the next.
Value *backward_primal(Backward *backward, Value *value) {
  Value *known = known_primal(backward, value);
  if (known) {
    return known;
  }
  Backward *home = home_of(backward, value);
  Builder *builder = home->builder;
  Block *open = builder->block;
  builder->block = home->block;
  Values pending = {0};
  PUSH(builder->context, pending, value);
  while (pending.count > 0) {
    Value *next = LAST(pending);
    if (known_primal(home, next)) {
      pending.count--;
    } else if (home_of(home, next) != home) {
      backward_primal(home, next);
    } else {
      resolve(home, next, &pending);
    }
  }
  builder->block = open;
  return known_primal(home, value);
}
