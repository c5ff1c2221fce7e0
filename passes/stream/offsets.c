// Makes a size of each integer that offsets a mask, such as the position in a cache of fixed
// length.
//
// Ranges are dimensions, so a mask that compares positions with an input proves none. This binds a
// symbol to the input, when the call begins. No value fails: one outside the mask's axes binds the
// symbol to its limit, and the mask then reads the input itself, and has nothing skipped.
#include "passes/analysis/inspect.h"
#include "passes/stream/stream.h"
#include "support/sizes.h"

typedef enum Ancestry {
  OF_DATA,
  OF_SCALARS,   // A scalar that needs only scalar inputs and state.
  OF_POSITIONS, // Integers from iotas, and perhaps such scalars.
} Ancestry;

typedef struct Offsetter {
  Ancestry *ancestries; // By the value's id, as are the next two.
  int64_t *limits;      // The longest axis of the masks that it goes into, or 0.
  Value **offsets;      // What they read in its place.
  bool *is_needed;      // By the node's id: it computes an offset.
} Offsetter;

static bool is_integer(const Value *value) {
  return !snug_element_is_float(value->type.element) && value->type.element != SNUG_BOOL;
}

// The ancestry that the node's operands have together.
static Ancestry joint_ancestry(const Offsetter *offsetter, const Node *node) {
  bool is_plain = node->op->class == CLASS_ELEMENTWISE || node->op->class == CLASS_VIEW ||
                  node->op->class == CLASS_SOURCE || node->op == &op_iota;
  Ancestry ancestry = node->op == &op_iota ? OF_POSITIONS : OF_SCALARS;
  for (int i = 0; is_plain && i < node->operand_count; i++) {
    Ancestry own = offsetter->ancestries[node->inputs[i]->id];
    is_plain = own != OF_DATA;
    ancestry = own > ancestry ? own : ancestry;
  }
  return is_plain ? ancestry : OF_DATA;
}

static void find_ancestries(const Offsetter *offsetter, const Block *body) {
  FOR_EACH (input, body->parameters) {
    offsetter->ancestries[input->id] = shape_bound(input->type.shape) == 1 ? OF_SCALARS : OF_DATA;
  }
  FOR_EACH (node, body->nodes) {
    Ancestry ancestry = joint_ancestry(offsetter, node);
    if (ancestry != OF_DATA) {
      const Value *result = node->results[0];
      bool is_early = shape_bound(result->type.shape) == 1 && !node_mentions(node, NULL);
      bool holds = ancestry == OF_SCALARS ? is_early : is_integer(result);
      offsetter->ancestries[result->id] = holds ? ancestry : OF_DATA;
    }
  }
}

// A GPU has to read the offset back, so there the mask must be large.
static int64_t limit_for(const Compilation *compilation, Shape mask) {
  const Target *target = &compilation->options->target;
  int64_t longest = 0;
  for (int axis = 0; axis < mask.rank; axis++) {
    longest = size_max(longest, mask.dims[axis]->high);
  }
  bool pays = target->kind == TARGET_CPU
                  ? longest > target->long_side
                  : shape_bound(mask) >= target->long_side * target->long_side;
  return (pays || compilation->options->forced_tile) && longest < INT32_MAX ? longest : 0;
}

static bool is_offset(const Offsetter *offsetter, const Value *value) {
  return offsetter->ancestries[value->id] == OF_SCALARS && offsetter->limits[value->id] > 1 &&
         value->type.shape.rank == 0 && is_integer(value) && !value_is_literal(value) &&
         snug_element_bytes(value->type.element) >= 4;
}

// Goes back from each comparison of positions. Returns whether it has met an offset.
static bool find_offsets(const Compilation *compilation, const Offsetter *offsetter,
                         const Block *body) {
  bool has_any = false;
  for (int at = body->nodes.count - 1; at >= 0; at--) {
    const Node *node = body->nodes.items[at];
    bool has_positions = joint_ancestry(offsetter, node) == OF_POSITIONS;
    bool compares = node->op == &op_less || node->op == &op_less_equal;
    int64_t limit = has_positions ? offsetter->limits[node->results[0]->id] : 0;
    limit =
        has_positions && compares ? limit_for(compilation, node->results[0]->type.shape) : limit;
    for (int i = 0; i < node->operand_count; i++) {
      const Value *operand = node->inputs[i];
      offsetter->limits[operand->id] = size_max(offsetter->limits[operand->id], limit);
      has_any |= is_offset(offsetter, operand);
      if (operand->node && (offsetter->is_needed[node->id] || is_offset(offsetter, operand))) {
        offsetter->is_needed[operand->node->id] = true;
      }
    }
  }
  return has_any;
}

static void bind_offset(Rewriter *rewriter, const Value *old) {
  const Offsetter *offsetter = rewriter->data;
  Builder *builder = rewriter->builder;
  if (!is_offset(offsetter, old)) {
    return;
  }
  int64_t limit = offsetter->limits[old->id];
  Value *given = rewrite_get(rewriter, old);
  Value *least = build_binary(builder, &op_minimum, build_cast(builder, given, SNUG_U64),
                              build_scalar(builder, SNUG_U64, (Scalar){.integer = limit}));
  Value *bound = build_bind(builder, build_cast(builder, least, SNUG_I64),
                            symbol_new(builder->dims, SYMBOL_DERIVED, "offset", 0, limit), NULL);
  Value *is_outside = build_binary(
      builder, &op_less_equal, build_scalar(builder, SNUG_I64, (Scalar){.integer = limit}), bound);
  offsetter->offsets[old->id] =
      build_where(builder, is_outside, given, build_cast(builder, bound, given->type.element));
}

// The offsets come first, so that any node may be narrowed by them.
static void rewrite_block(Rewriter *rewriter, const Block *block) {
  const Offsetter *offsetter = rewriter->data;
  if (block->parent) {
    rewrite_nodes(rewriter, block);
    return;
  }
  FOR_EACH (input, block->parameters) {
    bind_offset(rewriter, input);
  }
  FOR_EACH (node, block->nodes) {
    if (offsetter->is_needed[node->id]) {
      rewrite_copy(rewriter, node);
      bind_offset(rewriter, node->results[0]);
    }
  }
  FOR_EACH (node, block->nodes) {
    if (joint_ancestry(offsetter, node) == OF_POSITIONS) {
      Value **operands = rewrite_operands(rewriter, node);
      for (int i = 0; i < node->operand_count; i++) {
        Value *offset = offsetter->offsets[node->inputs[i]->id];
        operands[i] = offset ? offset : operands[i];
      }
      rewrite_set(rewriter, node->results[0],
                  builder_add_like(rewriter->builder, node, operands, NULL)->results[0]);
    } else if (!offsetter->is_needed[node->id]) {
      rewrite_copy(rewriter, node);
    }
  }
}

Function *function_with_offsets_bound(const Compilation *compilation, Function *function) {
  Context *context = function->arena;
  Offsetter offsetter = {NEW_ARRAY(context, Ancestry, function->value_count),
                         NEW_ARRAY(context, int64_t, function->value_count),
                         NEW_ARRAY(context, Value *, function->value_count),
                         NEW_ARRAY(context, bool, function->node_count)};
  find_ancestries(&offsetter, function->body);
  Rewriter hooks = {.data = &offsetter, .block = rewrite_block};
  return find_offsets(compilation, &offsetter, function->body)
             ? rewrite_function(compilation->module, function, hooks)
             : function;
}
