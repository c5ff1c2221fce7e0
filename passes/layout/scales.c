// Takes the scales of an 8-bit or block-quantised operand out of its product.
//
// A cache or a weight of 8 bits is read as `f32(levels) * scales`, which would be a wide copy.
// Scales that do not vary along the depth can multiply the result instead, as those of keys do.
// Scales that vary only along the batch and the depth can multiply the other operand, as those of
// values do. The kernel then reads the levels where they lie.
//
// A cache of floats that is multiplied by one number would be copied too. PyTorch exports
// attention so, with the root of the scale on the queries and on the keys.
#include <math.h>

#include "ir/ops/op.h"
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/analysis/matrix.h"
#include "passes/layout/layout.h"

// An operand of a product, as `op(levels, scales)`. Both have its shape.
typedef struct ScaledOperand {
  const Op *op;
  Value *levels;
  Value *scales;
} ScaledOperand;

// Which operand of the multiplication or division under the views is the levels, or -1.
static int levels_operand(const Value *value) {
  const Node *node = value_under_views(value)->node;
  int count = !node ? 0 : node->op == &op_multiply ? 2 : node->op == &op_divide;
  for (int i = 0; i < count && value->type.element == SNUG_F32; i++) {
    const Value *levels = node->inputs[i];
    bool is_scaled = value_bytes(value_under_views(node->inputs[!i])) < value_bytes(levels);
    bool is_weight = value_is_decoded(levels) && !value_is_looked_up(levels);
    if ((value_source_element(levels) == SNUG_I8 && levels->type.shape.rank > 0) ||
        (is_scaled && (is_weight || levels_operand(levels) >= 0))) {
      return i;
    }
  }
  return -1;
}

static bool has_scaled_operand(const Node *node) {
  return node->op == &op_contract &&
         (levels_operand(node->inputs[0]) >= 0 || levels_operand(node->inputs[1]) >= 0);
}

// The multiplication under a product's right operand, if it scales what is in memory anyway, and
// the left operand is smaller. Its number is at most 1, so that it can move without an overflow.
static const Node *scaling_of_cache(const Node *node) {
  const double least_scale = 1.0 / 256;
  if (node->op != &op_contract || node->inputs[1]->type.element != SNUG_F32 ||
      value_bytes(node->inputs[0]) >= value_bytes(node->inputs[1])) {
    return NULL;
  }
  const Node *scaling = value_under_views(node->inputs[1])->node;
  if (!scaling || scaling->op != &op_multiply || !value_is_literal(scaling->inputs[1])) {
    return NULL;
  }
  double scale = fabs(scalar_load(SNUG_F32, scaling->inputs[1]->node->attributes->data, 0).real);
  const Node *maker = value_under_views(scaling->inputs[0])->node;
  bool is_stored = !maker || maker->op == &op_concat || maker->op == &op_update;
  return is_stored && scale >= least_scale && scale <= 1 ? scaling : NULL;
}

static ScaledOperand take_apart(Builder *builder, const Value *value) {
  const Value *root = value_under_views(value);
  int at = levels_operand(value);
  Block *block = builder->block;
  builder->block = root->block;
  Value *scales = build_broadcast(builder, root->node->inputs[!at], root->type.shape);
  builder->block = block;
  return (ScaledOperand){root->node->op, value_with_root(builder, value, root->node->inputs[at]),
                         value_with_root(builder, value, scales)};
}

static Value *scaled_by(Builder *builder, const Op *op, Value *x, Value *scales, uint32_t lacking) {
  return build_binary(builder, op, x, build_spread(builder, scales, x->type.shape, lacking));
}

// The product, with the scales of the operands from `side` down taken out where they can be. The
// other operand takes none if it could stay narrow itself, or is a right one that is larger.
static Value *build_product(Builder *builder, const Node *node, Value **operands, int side) {
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  int rows = shape.rows.rank;
  int depth = shape.depth.rank;
  if (side < 0) {
    return build_contract(builder, operands[0], operands[1], batch, depth);
  }
  if (levels_operand(operands[side]) < 0) {
    return build_product(builder, node, operands, side - 1);
  }
  // By the operand: where its depth lies in it, its other axes, and those in the result.
  const uint32_t summed[] = {axes_from(batch + rows, depth), axes_from(batch, depth)};
  const uint32_t kept[] = {axes_from(batch, rows), axes_from(batch + depth, shape.columns.rank)};
  const uint32_t placed[] = {kept[0], axes_from(batch + rows, shape.columns.rank)};
  ScaledOperand scaled = take_apart(builder, operands[side]);
  Value *scales = build_without_uniform_axes(builder, scaled.scales, summed[side]);
  if (scales) {
    operands[side] = scaled.levels;
    return scaled_by(builder, scaled.op, build_product(builder, node, operands, side), scales,
                     placed[!side]);
  }
  scales = build_without_uniform_axes(builder, scaled.scales, kept[side]);
  bool is_larger = value_bytes(operands[side]) > value_bytes(operands[!side]);
  if (scales && (side == 1 || is_larger) && !value_is_widened(operands[!side])) {
    operands[side] = scaled.levels;
    operands[!side] = scaled_by(builder, scaled.op, operands[!side], scales, kept[!side]);
    return build_product(builder, node, operands, side);
  }
  return build_product(builder, node, operands, side - 1);
}

static Value *with_scale_on_left(Rewriter *rewriter, const Node *node) {
  Builder *builder = rewriter->builder;
  const Node *scaling = scaling_of_cache(node);
  Value **operands = rewrite_operands(rewriter, node);
  Value *scale = rewrite_get(rewriter, scaling->inputs[1]);
  operands[0] = build_binary(builder, &op_multiply, operands[0], scale);
  operands[1] = value_with_root(builder, operands[1], rewrite_get(rewriter, scaling->inputs[0]));
  return builder_add_copy(builder, node, operands)->results[0];
}

static void unscale_node(Rewriter *rewriter, const Node *node) {
  if (has_scaled_operand(node)) {
    rewrite_set(rewriter, node->results[0],
                build_product(rewriter->builder, node, rewrite_operands(rewriter, node), 1));
  } else if (scaling_of_cache(node)) {
    rewrite_set(rewriter, node->results[0], with_scale_on_left(rewriter, node));
  } else {
    rewrite_copy(rewriter, node);
  }
}

Function *function_with_scales_outside(Module *module, Function *function) {
  Nodes nodes = function_nodes(module->context, function);
  FOR_EACH (node, nodes) {
    if (has_scaled_operand(node) || scaling_of_cache(node)) {
      Rewriter hooks = {.node = unscale_node};
      return function_without_dead_code(module, rewrite_function(module, function, hooks));
    }
  }
  return function;
}
