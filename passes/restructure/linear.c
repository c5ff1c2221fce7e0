// Moves a linear function of a carried sum into the loop, so that only its small results are
// carried. The large gradient of a value that each round reads is such a sum, and the rest of the
// backward pass such a function.
//
// The readers of the sum are an affine function f, with the linear part f'. So
//
//     f(initial + the terms) = f(initial) + the sum of f'(term)
//
// The loop adds up f'(term). The readers stay where they are, on the initial value, which is mostly
// zeros and then costs nothing.
#include "passes/analysis/cost.h"
#include "passes/analysis/inspect.h"
#include "passes/restructure/restructure.h"

// A node of the function f.
typedef struct LinearReader {
  bool is_zero; // On the initial value.
  Value *total; // If it gives a result of f: the sum that the new loop gives for it.
} LinearReader;

typedef struct LinearFunction {
  Restructurer *restructurer;
  const Value *sum;
  Nodes nodes;   // In order.
  Map readers;   // From each of those to a LinearReader.
  Values exits;  // Its results, which are small.
  Nodes factors; // The nodes after the loop that make the other operands of f', in order.
} LinearFunction;

// How a node's result depends on one operand.
typedef enum OperandRole {
  ROLE_TERM,      // Linearly in all such operands together, as in an addition or a concat.
  ROLE_FACTOR,    // Linearly in any one of them, as in a product.
  ROLE_NONLINEAR, // As on a divisor, an index or a condition.
} OperandRole;

static OperandRole role_of(const Node *node, int operand) {
  const Op *op = node->op;
  if (op == &op_multiply || op == &op_contract || (op == &op_divide && operand == 0)) {
    return ROLE_FACTOR;
  }
  bool sums =
      (op == &op_reduce || op == &op_cumulative) && node->attributes->combiner == COMBINE_SUM;
  bool is_term = sums || node_is_view(node) || op == &op_pack || op == &op_concat ||
                 op == &op_update || op == &op_add || op == &op_subtract || op == &op_negative ||
                 op == &op_copy || op == &op_cast || (op == &op_where && operand > 0) ||
                 (op == &op_gather && operand == 0) || (op == &op_scatter && operand < 2);
  return is_term && operand < node->operand_count ? ROLE_TERM : ROLE_NONLINEAR;
}

static bool is_wide_float(const Value *value) {
  return value->type.element == SNUG_F32 || value->type.element == SNUG_F64;
}

static bool is_exit(const LinearFunction *function, const Value *value) {
  return value_bytes(value) <= value_bytes(function->sum) / function->restructurer->small_share;
}

// Whether it is the sum, or a large value within the function.
static bool is_linear(const LinearFunction *function, const Value *value) {
  return value == function->sum ||
         (value->node && map_get(&function->readers, value->node) && !is_exit(function, value));
}

static bool is_zeros(const Value *value) {
  value = value_under_views(value);
  return value_is_literal(value) &&
         scalar_load(value->type.element, value->node->attributes->data, 0).real == 0;
}

static bool starts_at_zero(const LinearFunction *function, const Value *value) {
  if (value == function->sum) {
    return is_zeros(value->node->inputs[value->index]);
  }
  return is_linear(function, value)
             ? ((const LinearReader *)map_get(&function->readers, value->node))->is_zero
             : is_zeros(value);
}

// Adds the node if it reads a linear value. Returns false if it does so in any other way.
static bool add_reader(LinearFunction *function, Node *node) {
  Context *context = function->restructurer->context;
  int counts[ROLE_NONLINEAR + 1] = {0};
  LinearReader reader = {.is_zero = !node_can_fail(node)};
  for (int i = 0; i < node->input_count; i++) {
    bool reads = is_linear(function, node->inputs[i]);
    counts[role_of(node, i)] += reads;
    if (reads || role_of(node, i) == ROLE_TERM) {
      reader.is_zero &= is_wide_float(node->inputs[i]) && starts_at_zero(function, node->inputs[i]);
    }
  }
  if (counts[ROLE_TERM] + counts[ROLE_FACTOR] + counts[ROLE_NONLINEAR] == 0) {
    return true;
  }
  map_put(context, &function->readers, node, COPY_ARRAY(context, LinearReader, &reader, 1));
  PUSH(context, function->nodes, node);
  if (is_exit(function, node->results[0])) {
    PUSH(context, function->exits, node->results[0]);
  }
  return counts[ROLE_NONLINEAR] == 0 && counts[ROLE_FACTOR] <= 1 && is_wide_float(node->results[0]);
}

static bool find_readers(LinearFunction *function) {
  const Block *block = function->sum->block;
  FOR_EACH (node, block->nodes) {
    if (node->id > function->sum->node->id && !add_reader(function, node)) {
      return false;
    }
  }
  FOR_EACH (result, block->results) {
    if (is_linear(function, result)) {
      return false;
    }
  }
  return function->exits.count > 0;
}

// Finds what has to move before the loop for f' to run in it. Returns false if it cannot.
static bool find_factors(LinearFunction *function) {
  Context *context = function->restructurer->context;
  const Node *loop = function->sum->node;
  Values pending = {0};
  FOR_EACH (node, function->nodes) {
    for (int i = 0; i < node->input_count; i++) {
      if (role_of(node, i) != ROLE_TERM && !is_linear(function, node->inputs[i])) {
        PUSH(context, pending, node->inputs[i]);
      }
    }
  }
  Map seen = {0};
  while (pending.count > 0) {
    const Value *value = pending.items[--pending.count];
    Node *node = value->node;
    if (!node || value->block != function->sum->block || node->id < loop->id ||
        map_get(&seen, node)) {
      continue;
    }
    if (node->block_count > 0 || node->op == &op_bind || node_exchanges(node)) {
      return false;
    }
    map_put(context, &seen, node, node);
    PUSH(context, function->factors, node);
    for (int i = 0; i < node->input_count; i++) {
      PUSH(context, pending, node->inputs[i]);
    }
  }
  nodes_sort(function->factors);
  return true;
}

// One node of f'. `changes` has what stands for each linear value; any other term is zero.
static Value *add_linear_part(Rewriter *rewriter, const Node *node, const Map *changes) {
  Builder *builder = rewriter->builder;
  Value **operands = NEW_ARRAY(builder->context, Value *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) {
    operands[i] = map_get(changes, node->inputs[i]);
  }
  bool lacks_term = node->operand_count == 2 && (!operands[0] || !operands[1]);
  if (lacks_term && (node->op == &op_add || (node->op == &op_subtract && operands[0]))) {
    return operands[0] ? operands[0] : operands[1];
  }
  for (int i = 0; i < node->operand_count; i++) {
    if (!operands[i]) {
      operands[i] = role_of(node, i) == ROLE_TERM
                        ? build_filled(builder, node->inputs[i]->type, (Scalar){0})
                        : rewrite_get(rewriter, node->inputs[i]);
    }
  }
  return builder_add_like(builder, node, operands, NULL)->results[0];
}

// Appends each exit's next total to `results`. The body's last parameters are the totals so far.
static void add_to_totals(Rewriter *rewriter, const LinearFunction *function, Value *term,
                          Values *results) {
  Builder *builder = rewriter->builder;
  Map changes = {0};
  map_put(builder->context, &changes, function->sum, term);
  FOR_EACH (node, function->nodes) {
    Value *change = add_linear_part(rewriter, node, &changes);
    if (is_exit(function, node->results[0])) {
      Value *total = builder->block->parameters.items[results->count];
      PUSH(builder->context, *results, build_binary(builder, &op_add, total, change));
    } else {
      map_put(builder->context, &changes, node->results[0], change);
    }
  }
}

// A round that starts from a sum of zeros ends with its own term.
static Block *build_body(Rewriter *rewriter, const LinearFunction *function, Values initial) {
  Builder *builder = rewriter->builder;
  const Block *old = function->sum->node->blocks[0];
  int index = function->sum->index;
  builder_open(builder);
  FOR_EACH (value, initial) {
    builder_parameter(builder, value->type, NULL);
  }
  FOR_EACH (parameter, old->parameters) {
    rewrite_set(rewriter, parameter,
                parameter_at == index ? build_filled(builder, parameter->type, (Scalar){0})
                                      : builder->block->parameters.items[parameter_at]);
  }
  rewrite_nodes(rewriter, old);
  Values results = {0};
  while (results.count < old->parameters.count) {
    PUSH(builder->context, results, rewrite_get(rewriter, old->results.items[results.count]));
  }
  add_to_totals(rewriter, function, rewrite_get(rewriter, old->results.items[index]), &results);
  for (int i = old->parameters.count; i < old->results.count; i++) {
    PUSH(builder->context, results, rewrite_get(rewriter, old->results.items[i]));
  }
  return builder_close(builder, results.items, results.count);
}

static void move_into_loop(Rewriter *rewriter, const LinearFunction *function) {
  Builder *builder = rewriter->builder;
  const Node *loop = function->sum->node;
  int carried = loop->operand_count;
  FOR_EACH (node, function->factors) {
    rewrite_copy(rewriter, node);
  }
  Values initial = {rewrite_operands(rewriter, loop), carried, carried};
  FOR_EACH (exit, function->exits) {
    PUSH(builder->context, initial, build_filled(builder, exit->type, (Scalar){0}));
  }
  Block *body = build_body(rewriter, function, initial);
  Node model = *loop;
  model.operand_count = initial.count;
  model.result_count = 0;
  const Node *copy = builder_add_like(builder, &model, initial.items, &body);
  for (int i = 0; i < loop->result_count; i++) {
    Value *result = copy->results[i < carried ? i : i + function->exits.count];
    rewrite_set(rewriter, loop->results[i], i == function->sum->index ? initial.items[i] : result);
  }
  FOR_EACH (exit, function->exits) {
    LinearReader *reader = map_get(&function->readers, exit->node);
    reader->total = copy->results[carried + exit_at];
  }
  function->restructurer->readers = function->readers;
  function->restructurer->readers_left = function->nodes.count;
}

void rewrite_linear_reader(Rewriter *rewriter, const Node *node) {
  const LinearReader *reader = map_get(&((Restructurer *)rewriter->data)->readers, node);
  const Value *old = node->results[0];
  if (reader->is_zero) {
    rewrite_set(rewriter, old,
                reader->total ? reader->total
                              : build_filled(rewriter->builder, old->type, (Scalar){0}));
    return;
  }
  rewrite_copy(rewriter, node);
  if (reader->total) {
    rewrite_set(
        rewriter, old,
        build_binary(rewriter->builder, &op_add, rewrite_get(rewriter, old), reader->total));
  }
}

static Trade trade_of(const LinearFunction *function) {
  const Target *target = function->restructurer->target;
  Trade trade = {function->sum->node, function->sum,
                 .how = "never summed, as its readers move into its loop"};
  trade.seconds = (node_repeats(function->sum->node) - 1) * nodes_seconds(target, function->nodes);
  FOR_EACH (exit, function->exits) {
    trade.kept_bytes += (double)value_bytes(exit);
  }
  return trade;
}

bool move_linear_readers(Rewriter *rewriter, const Node *loop, double share) {
  Restructurer *restructurer = rewriter->data;
  for (int i = 0; i < loop->operand_count; i++) {
    LinearFunction function = {restructurer, .sum = loop->results[i]};
    if (restructure_is_large(restructurer, function.sum) && is_wide_float(function.sum) &&
        loop_sum_links(restructurer, loop, i).count > 0 && find_readers(&function) &&
        find_factors(&function) && restructure_accepts(restructurer, trade_of(&function), share)) {
      move_into_loop(rewriter, &function);
      return true;
    }
  }
  return false;
}
