// Makes one product, along a longer depth, of a sum of products whose weights are adjacent slices
// of one tensor. That is the gradient of siblings (siblings.c) for the value that they share.
//
// The other operands become the parts of a concat, which their kernels write in place, and all
// their readers take slices of it. So nothing is copied, but the parts must be made together: when
// the first is due, what the others still need is pulled up.
#include "ir/rewrite.h"
#include "passes/analysis/adjacent.h"
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "support/sizes.h"

enum {
  DEPTH_UNIT = 8,   // Every part starts on 16 bytes, which tensor cores need.
  MOST_PULLED = 48, // Nodes, for each part.
};

// Products that are terms of one sum.
typedef struct Terms {
  Side side;    // Of the weights.
  Values parts; // In the order of the slices, as are the next two.
  Values weights;
  Values products;
  const Node *last; // The last product in the function, which becomes the joined one.
  const Node *due;  // The first node that makes a part.
  Value *concat;    // In the new function.
} Terms;

// The arrays are by the value's id, but for the last three, which are by the node's.
typedef struct Depths {
  const int *use_counts;
  const Node **last_user;
  bool *is_dropped; // It is only terms that another product has taken over.
  int *positions;
  Terms **terms; // Those that a product is one of, or that a node is made early for.
  bool *is_done;
} Depths;

// Whether one kernel makes the value for no other reader, and so can write it anywhere.
static bool is_made_in_place(const Depths *depths, const Value *value, const Block *block) {
  while (value_only_rearranges(value) && !node_narrows_float(value->node)) {
    value = value->node->inputs[0];
    if (depths->use_counts[value->id] > 1) {
      return false;
    }
  }
  if (!value->node || value->block != block) {
    return false;
  }
  OpClass class = value->node->op->class;
  return class == CLASS_ELEMENTWISE || class == CLASS_ATTENTION || class == CLASS_CONTRACT;
}

// The greatest sum that the value is a term of and that alone reads it, or the value itself.
static const Value *sum_over(const Depths *depths, const Value *value) {
  for (const Node *user; (user = depths->last_user[value->id]) && user->op == &op_add &&
                         depths->use_counts[value->id] == 1 &&
                         user->results[0]->block == value->block &&
                         type_equal(user->results[0]->type, value->type);) {
    value = user->results[0];
  }
  return value;
}

static SlicedPart sliced_depth(const Node *product, Side side) {
  const Value *weight = product->inputs[side];
  return value_as_sliced_part(weight, side_axis(!side, weight));
}

static bool may_join(const Depths *depths, const Node *node, Side side) {
  if (node->op != &op_contract || node->attributes->kernel || node->attributes->batch_rank > 0 ||
      node->attributes->depth_rank != 1) {
    return false;
  }
  const Value *product = node->results[0];
  SlicedPart weight = sliced_depth(node, side);
  return weight.slice && weight.length % DEPTH_UNIT == 0 &&
         snug_element_is_float(product->type.element) && sum_over(depths, product) != product &&
         is_made_in_place(depths, node->inputs[!side], product->block);
}

static void add_term(Context *context, const Depths *depths, Terms *terms, const Node *node) {
  int64_t start = sliced_depth(node, terms->side).start;
  PUSH(context, terms->products, node->results[0]);
  Value **slot = &LAST(terms->products);
  for (; slot > terms->products.items && sliced_depth(slot[-1]->node, terms->side).start > start;
       slot--) {
    slot[0] = slot[-1];
  }
  *slot = node->results[0];
  terms->last = node;
  const Node *maker = node->inputs[!terms->side]->node;
  if (!terms->due || depths->positions[maker->id] < depths->positions[terms->due->id]) {
    terms->due = maker;
  }
}

static bool has_node(Nodes nodes, const Node *node) {
  FOR_EACH (other, nodes) {
    if (other == node) {
      return true;
    }
  }
  return false;
}

// Adds to the makers of the parts what they need from after `due`. False if one of those
// needs a part, cannot move or is spoken for, or if they are many.
static bool find_pulled(Context *context, const Depths *depths, const Terms *terms, Nodes *pulled) {
  Nodes makers = {pulled->items, pulled->count, pulled->count};
  for (int at = 0; at < pulled->count; at++) {
    const Node *node = pulled->items[at];
    if (depths->terms[node->id] || node->block_count > 0 || node_can_fail(node) ||
        node_exchanges(node) || pulled->count > MOST_PULLED * makers.count) {
      return false;
    }
    for (int i = 0; i < node->input_count; i++) {
      Node *input = node->inputs[i]->node;
      if (has_node(makers, input)) {
        return false;
      }
      if (input && depths->positions[input->id] >= depths->positions[terms->due->id] &&
          !has_node(*pulled, input)) {
        PUSH(context, *pulled, input);
      }
    }
  }
  return true;
}

// Claims the nodes of terms that can be joined.
static bool claim(Context *context, const Target *target, Depths *depths, Terms *terms) {
  Nodes pulled = {0};
  int64_t bytes = 0;
  FOR_EACH (product, terms->products) {
    Value *part = product->node->inputs[!terms->side];
    if (has_node(pulled, part->node) || part->node->result_count > 1 ||
        depths->terms[product->node->id]) {
      return false;
    }
    PUSH(context, pulled, part->node);
    PUSH(context, terms->parts, part);
    PUSH(context, terms->weights, product->node->inputs[terms->side]);
    bytes = size_add(bytes, value_bytes(part));
  }
  if (terms->parts.count < 2 || bytes > target->large_bytes ||
      !values_are_adjacent(terms->weights.items, terms->weights.count,
                           side_axis(!terms->side, terms->weights.items[0])) ||
      !find_pulled(context, depths, terms, &pulled)) {
    return false;
  }
  FOR_EACH (node, pulled) {
    depths->terms[node->id] = terms;
  }
  FOR_EACH (product, terms->products) {
    depths->terms[product->node->id] = terms;
    depths->is_dropped[product->id] = product->node != terms->last;
  }
  return true;
}

static bool find_terms(const Compilation *compilation, Depths *depths, Nodes nodes) {
  Context *context = compilation->module->context;
  Map by_key = {0};
  Vector(Terms *) all = {0};
  FOR_EACH (node, nodes) {
    Side side = may_join(depths, node, SIDE_RIGHT) ? SIDE_RIGHT : SIDE_LEFT;
    if (!may_join(depths, node, side)) {
      continue;
    }
    const int key[] = {sum_over(depths, node->results[0])->id,
                       sliced_depth(node, side).slice->inputs[0]->id, (int)side};
    Terms *terms = map_get_bytes(&by_key, key, sizeof key);
    if (!terms) {
      terms = NEW(context, Terms);
      terms->side = side;
      PUSH(context, all, terms);
      map_put_bytes(context, &by_key, COPY_ARRAY(context, int, key, COUNT_OF(key)), sizeof key,
                    terms);
    }
    add_term(context, depths, terms, node);
  }
  bool has_any = false;
  FOR_EACH (terms, all) {
    has_any |= claim(context, &compilation->options->target, depths, terms);
  }
  return has_any;
}

// A sum with a dropped operand is its other one.
static void copy_unless_dropped(Rewriter *rewriter, const Node *node) {
  Depths *depths = rewriter->data;
  depths->is_done[node->id] = true;
  for (int i = 0; node->op == &op_add && i < 2; i++) {
    if (depths->is_dropped[node->inputs[i]->id]) {
      const Value *other = node->inputs[!i];
      depths->is_dropped[node->results[0]->id] = depths->is_dropped[other->id];
      if (!depths->is_dropped[other->id]) {
        Builder *builder = rewriter->builder;
        rewrite_set(
            rewriter, node->results[0],
            build_broadcast(builder, rewrite_get(rewriter, other), node->results[0]->type.shape));
      }
      return;
    }
  }
  rewrite_copy(rewriter, node);
}

static void pull(Rewriter *rewriter, const Node *node) {
  if (node && !((const Depths *)rewriter->data)->is_done[node->id]) {
    for (int i = 0; i < node->input_count; i++) {
      pull(rewriter, node->inputs[i]->node);
    }
    copy_unless_dropped(rewriter, node);
  }
}

static void build_parts(Rewriter *rewriter, Terms *terms) {
  Builder *builder = rewriter->builder;
  Value **parts = NEW_ARRAY(builder->context, Value *, terms->parts.count);
  FOR_EACH (part, terms->parts) {
    pull(rewriter, part->node);
    parts[part_at] = rewrite_get(rewriter, part);
  }
  int axis = side_axis(terms->side, parts[0]);
  terms->concat = build_narrow_concat(builder, parts, terms->parts.count, axis);
  const Dim *start = dim_constant(builder->dims, 0);
  FOR_EACH (part, terms->parts) {
    const Dim *length = part->type.shape.dims[axis];
    rewrite_set(rewriter, part, build_slice_axis(builder, terms->concat, axis, start, length));
    start = dim_add(start, length);
  }
}

static Value *build_sum(Rewriter *rewriter, const Terms *terms) {
  Values weights = terms->weights;
  const Value *tensor = sliced_depth(terms->last, terms->side).slice->inputs[0];
  Value *operands[2];
  operands[terms->side] =
      build_adjacent(rewriter->builder, weights.items, weights.count,
                     side_axis(!terms->side, weights.items[0]), rewrite_get(rewriter, tensor));
  operands[!terms->side] = terms->concat;
  return build_contract(rewriter->builder, operands[0], operands[1], 0, 1);
}

static void join_node(Rewriter *rewriter, const Node *node) {
  Depths *depths = rewriter->data;
  Terms *terms = depths->terms[node->id];
  if (depths->is_done[node->id]) {
    return;
  }
  if (!terms) {
    copy_unless_dropped(rewriter, node);
  } else if (node == terms->due) {
    build_parts(rewriter, terms);
  } else if (node == terms->last) {
    rewrite_set(rewriter, node->results[0], build_sum(rewriter, terms));
  }
  depths->is_done[node->id] = true;
}

Function *function_with_depths_joined(const Compilation *compilation, Function *function) {
  Module *module = compilation->module;
  Context *context = module->context;
  if (!compilation->may_spend_memory) {
    return function;
  }
  Depths depths = {function_use_counts(context, function),
                   NEW_ARRAY(context, const Node *, function->value_count),
                   NEW_ARRAY(context, bool, function->value_count),
                   NEW_ARRAY(context, int, function->node_count),
                   NEW_ARRAY(context, Terms *, function->node_count),
                   NEW_ARRAY(context, bool, function->node_count)};
  Nodes nodes = function_nodes(context, function);
  FOR_EACH (node, nodes) {
    depths.positions[node->id] = node_at;
    for (int i = 0; i < node->operand_count; i++) {
      depths.last_user[node->inputs[i]->id] = node;
    }
  }
  if (!find_terms(compilation, &depths, nodes)) {
    return function;
  }
  Rewriter hooks = {.data = &depths, .node = join_node};
  return function_without_dead_code(module, rewrite_function(module, function, hooks));
}
