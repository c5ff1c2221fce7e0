// What the rules ask about the inside of a block: which nodes make a large value, and whether a
// carried value is a plain sum.
#include "ir/ops/control_axes.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"
#include "support/sizes.h"

// A small view is free, and its operand may serve several.
static bool is_view_of_small(const Value *value, int64_t small_bytes) {
  const Value *operand = value->node->op->class == CLASS_VIEW ? value->node->inputs[0] : NULL;
  return operand && (operand->block != value->block || value_bytes(operand) <= small_bytes);
}

// A size that the block binds is unknown outside it.
static bool can_leave(const Value *value) {
  Shape shape = value->type.shape;
  bool can = shape.rank < MAX_RANK;
  for (int axis = 0; axis < shape.rank; axis++) {
    for (int i = 0;
         dim_mentions_kind(shape.dims[axis], SYMBOL_DERIVED) && i < value->block->nodes.count;
         i++) {
      const Node *node = value->block->nodes.items[i];
      can &= node->op != &op_bind || !dim_mentions(shape.dims[axis], node->attributes->symbol);
    }
  }
  return can && !value_is(value, &op_bind);
}

bool producers_find(const Restructurer *restructurer, ProducerQuery query, Producers *producers) {
  Context *context = restructurer->context;
  int64_t small_bytes = restructure_small_bytes(restructurer, query.result->node, query.result);
  Values pending = {0};
  Map seen = {0};
  *producers = (Producers){0};
  FOR_EACH (root, query.roots) {
    PUSH(context, pending, root);
  }
  while (pending.count > 0) {
    Value *value = pending.items[--pending.count];
    Node *node = value->node;
    bool must_move = query.moving && map_get(query.moving, value);
    if (value->block != query.block || map_get(&seen, value) ||
        (node ? map_get(&seen, node) != NULL : must_move)) {
      continue;
    }
    bool can_move = node && query.can_move(query.result->node, node);
    if (value_bytes(value) <= small_bytes && can_leave(value) && !must_move &&
        !(can_move && !query.stops_at_views && is_view_of_small(value, small_bytes))) {
      map_put(context, &seen, value, value);
      PUSH(context, producers->leaves, value);
      continue;
    }
    if (!can_move) {
      return false;
    }
    map_put(context, &seen, node, node);
    PUSH(context, producers->nodes, node);
    for (int i = 0; i < node->input_count; i++) {
      PUSH(context, pending, node->inputs[i]);
    }
  }
  nodes_sort(producers->nodes);
  return true;
}

double nodes_seconds(const Target *target, Nodes nodes) {
  double seconds = 0;
  FOR_EACH (node, nodes) {
    seconds += node_seconds(target, node, 0);
  }
  return seconds;
}

// The nodes of the block that the leaves and the small results need.
static Map nodes_that_stay(const Restructurer *restructurer, const Node *control,
                           const Block *block, Values leaves) {
  Context *context = restructurer->context;
  Map staying = {0};
  Values pending = {0};
  FOR_EACH (leaf, leaves) {
    PUSH(context, pending, leaf);
  }
  FOR_EACH (result, block->results) {
    if (!restructure_is_large(restructurer, control->results[result_at])) {
      PUSH(context, pending, result);
    }
  }
  while (pending.count > 0) {
    const Value *value = pending.items[--pending.count];
    if (value->block == block && value->node && !map_get(&staying, value->node)) {
      map_put(context, &staying, value->node, value->node);
      for (int i = 0; i < value->node->input_count; i++) {
        PUSH(context, pending, value->node->inputs[i]);
      }
    }
  }
  return staying;
}

void producers_charge(const Restructurer *restructurer, const Block *block, Producers producers,
                      Trade *trade) {
  const Node *control = trade->control;
  Map staying = nodes_that_stay(restructurer, control, block, producers.leaves);
  FOR_EACH (leaf, producers.leaves) {
    trade->kept_bytes += node_repeats(control) * (double)value_bytes(leaf);
  }
  FOR_EACH (node, producers.nodes) {
    if (map_get(&staying, node)) {
      trade->seconds += node_repeats(control) * node_seconds(restructurer->target, node, 0);
    }
  }
}

bool loop_has_like_rounds(Module *module, const Node *loop) {
  AxisRule *rule = axis_rule_new(module, loop);
  rule_add_rounds(module->context, loop, rule);
  return rule->kinds[ROUNDS_FACTOR] == FACTOR_SEQUENTIAL;
}

static bool adds_to(const Node *node, const Value *sum) {
  if (node->op == &op_add) {
    return node->inputs[0] == sum || node->inputs[1] == sum;
  }
  bool scatters = node->op == &op_scatter && node->attributes->combiner == COMBINE_SUM;
  return (scatters || node->op == &op_subtract) && node->inputs[0] == sum;
}

// A sum of 16-bit floats is rounded in each round, which no other order of its terms would repeat.
Nodes loop_sum_links(const Restructurer *restructurer, const Node *loop, int index) {
  const Block *body = loop->blocks[0];
  const Value *sum = body->parameters.items[index];
  Nodes links = {0};
  FOR_EACH (node, body->nodes) {
    if (restructurer->use_count[sum->id] == 1 && adds_to(node, sum)) {
      PUSH(restructurer->context, links, node);
      sum = node->results[0];
    }
  }
  bool is_sum = sum == body->results.items[index] && restructurer->use_count[sum->id] == 1 &&
                !snug_element_is_half(sum->type.element);
  return is_sum ? links : (Nodes){0};
}

const Value *loop_largest_carried(const Restructurer *restructurer, const Node *loop) {
  const Value *largest = NULL;
  int64_t bytes = size_max(restructurer->large_bytes, restructurer->source_bytes);
  for (int i = 0; i < loop->operand_count; i++) {
    if (value_bytes(loop->results[i]) > bytes) {
      largest = loop->results[i];
      bytes = value_bytes(largest);
    }
  }
  return restructurer->price > 0 ? largest : NULL;
}

const Value *node_large_rows(const Restructurer *restructurer, const Node *loop, const Node *node) {
  const Value *whole = sliding_axis(loop, node) >= 0 ? node->inputs[0] : NULL;
  const Node *source = whole ? value_under_views(whole)->node : NULL;
  return source && source->op->class != CLASS_SOURCE && restructure_is_large(restructurer, whole)
             ? whole
             : NULL;
}

const Value *loop_large_rows(const Restructurer *restructurer, const Node *loop) {
  const Value *largest = NULL;
  FOR_EACH (node, loop->blocks[0]->nodes) {
    const Value *whole = node_large_rows(restructurer, loop, node);
    largest = whole && (!largest || value_bytes(whole) > value_bytes(largest)) ? whole : largest;
  }
  return largest;
}

Map loop_values_downstream(const Restructurer *restructurer, const Node *loop, const Value *large) {
  Context *context = restructurer->context;
  const Block *body = loop->blocks[0];
  int64_t small_bytes = restructure_small_bytes(restructurer, loop, large);
  Map downstream = {0};
  for (size_t known = SIZE_MAX; known != downstream.count;) {
    known = downstream.count;
    FOR_EACH (parameter, body->parameters) {
      if (value_bytes(parameter) > small_bytes ||
          map_get(&downstream, body->results.items[parameter_at])) {
        map_put(context, &downstream, parameter, parameter);
      }
    }
    FOR_EACH (node, body->nodes) {
      bool depends = false;
      for (int i = 0; i < node->input_count; i++) {
        depends |= map_get(&downstream, node->inputs[i]) != NULL;
      }
      for (int i = 0; depends && i < node->result_count; i++) {
        map_put(context, &downstream, node->results[i], node);
      }
    }
  }
  return downstream;
}
