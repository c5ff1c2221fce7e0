// Precision: rounds what `--quantize` and `--precision` allow, and is the only pass that does.
//
// It adds nothing but casts and arithmetic, so the result means the same on every target and in
// the interpreter. `layout` then lets the GEMM read the narrow values, and `hoist` stores them.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

enum { FEWEST_WEIGHTS = 1024, LARGEST_LEVEL = 127 };

// How the entries use a weight, where they use it as it is or through views and casts.
typedef struct Uses {
  bool is_multiplied;
  bool is_gathered;
  bool has_others;
} Uses;

typedef struct Rounder {
  const PipelineOptions *options;
  Effects *effects;
  Context *context;
  Map uses;                // From a global.
  const bool *is_constant; // By the value's id, as is the next.
  bool *has_weight;        // It is a constant that depends on a large weight.
} Rounder;

static bool is_f32_or_half(const Value *value) {
  return value->type.element == SNUG_F32 || snug_element_is_half(value->type.element);
}

static bool is_large(const Value *value) {
  return is_f32_or_half(value) && value->type.shape.rank >= 2 &&
         shape_bound(value->type.shape) >= FEWEST_WEIGHTS;
}

// As in stack[i], where a lookup in an embedding would give rows.
static bool picks_matrix(const Node *node) {
  bool picks = node->op == &op_gather && node->results[0]->type.shape.rank >= 2;
  for (int i = 1; picks && i < node->operand_count; i++) {
    picks = node->inputs[i]->type.shape.rank == node->attributes->batch_rank &&
            value_under(node->inputs[i], &op_broadcast)->type.shape.rank == 0;
  }
  return picks;
}

// That, a view, or a cast from one of those types to another.
static bool passes_weight_on(const Node *node) {
  return node_is_view(node) || picks_matrix(node) ||
         (node->op == &op_cast && is_f32_or_half(node->inputs[0]) &&
          is_f32_or_half(node->results[0]));
}

static const Value *weight_under(const Value *value) {
  while (value->node && passes_weight_on(value->node)) {
    value = value->node->inputs[0];
  }
  return value;
}

// Null unless the value is a large weight that never changes, under any views and casts.
static Uses *uses_of(Rounder *rounder, const Value *value) {
  value = weight_under(value);
  const Global *global = value->node ? value->node->attributes->global : NULL;
  if (!global || global->is_mutable || !is_large(value)) {
    return NULL;
  }
  if (!map_get(&rounder->uses, global)) {
    map_put(rounder->context, &rounder->uses, global, NEW(rounder->context, Uses));
  }
  return map_get(&rounder->uses, global);
}

static void note_uses(void *data, Node *node) {
  Rounder *rounder = data;
  bool is_in_call = node->result_count > 0 && !rounder->is_constant[node->results[0]->id];
  for (int i = 0; is_in_call && !passes_weight_on(node) && i < node->operand_count; i++) {
    Uses *uses = uses_of(rounder, node->inputs[i]);
    if (uses) {
      uses->is_multiplied |= node->op == &op_contract;
      uses->is_gathered |= node->op == &op_gather;
      uses->has_others |= node->op != &op_contract;
    }
  }
}

// Channels mean nothing to the other readers of a weight, and a second copy would take the memory
// that was saved. So an embedding is rounded to bf16 for all who read it.
static bool is_table(Rounder *rounder, const Value *value) {
  const Uses *uses = uses_of(rounder, value);
  return uses && (uses->is_gathered || (uses->is_multiplied && uses->has_others));
}

// One that has 16 bits already stays as it is.
static bool is_rounded_table(Rounder *rounder, const Value *value) {
  return is_table(rounder, value) && weight_under(value)->type.element == SNUG_F32;
}

// It goes under the views, where windows are not yet repeated and a loop's rounds can share it.
static Value *rounded_to_bf16(Builder *builder, Value *value) {
  Value *result = value;
  Block *block = builder->block;
  if (value_is_view(value) && !value_is(value, &op_slice)) {
    result = rounded_to_bf16(builder, value->node->inputs[0]);
    builder->block = value->block;
    result = builder_add_like(builder, value->node, &result, NULL)->results[0];
  } else if (!value_is(value, &op_cast) || value->node->inputs[0]->type.element != SNUG_BF16) {
    builder->block = value->block;
    result = build_cast(builder, build_cast(builder, value, SNUG_BF16), SNUG_F32);
  }
  builder->block = block;
  return result;
}

// A weight as whole numbers up to 127, in i8, and what each of them stands for, in f32. Both have
// its shape. A unit is the same all along the depth.
typedef struct Quantized {
  Value *levels;
  Value *units;
} Quantized;

static Quantized quantize(Builder *builder, Value *weight, uint32_t depth_axes) {
  Block *block = builder->block;
  builder->block = weight->block;
  weight = build_widened(builder, weight);
  Value *largest =
      build_reduce(builder, build_unary(builder, &op_abs, weight), depth_axes, COMBINE_MAX);
  Value *unit = build_binary(builder, &op_divide, largest,
                             build_scalar(builder, SNUG_F32, (Scalar){.real = LARGEST_LEVEL}));
  Value *units = build_spread(builder, unit, weight->type.shape, depth_axes);
  // A channel of zeros has 0 / 0 here, which the cast makes 0.
  Value *levels = build_binary(builder, &op_divide, weight, units);
  levels = build_cast(builder, build_unary(builder, &op_round, levels), SNUG_I8);
  Quantized quantized = {levels, units};
  builder->block = block;
  return quantized;
}

// The distance in a row-major tensor from one index of an axis to the next.
static int64_t stride_of(Shape shape, int axis) {
  return shape_bound(shape_part(shape, axis + 1, shape.rank));
}

// The axes of a reshape's operand along which a step on one of these axes of its result can move.
static uint32_t axes_before_reshape(Shape before, Shape after, uint32_t axes) {
  uint32_t moved = 0;
  for (int i = 0; i < before.rank; i++) {
    for (int j = 0; j < after.rank; j++) {
      bool is_apart = stride_of(after, j) % stride_of(before, i - 1) == 0 ||
                      stride_of(before, i) % stride_of(after, j - 1) == 0;
      moved |= (uint32_t)(axes >> j & 1 && !is_apart) << i;
    }
  }
  return moved;
}

// The same for any node that only picks or rearranges a weight's elements. For another, 0.
static uint32_t axes_before(const Node *node, uint32_t axes) {
  if (!passes_weight_on(node) || node->op == &op_broadcast || node->op == &op_unfold) {
    return 0;
  }
  Shape before = node->inputs[0]->type.shape;
  Shape after = node->results[0]->type.shape;
  if (node->op == &op_reshape) {
    bool is_fixed = shape_is_constant(before) && shape_is_constant(after) && shape_bound(after) > 0;
    return is_fixed ? axes_before_reshape(before, after, axes) : 0;
  }
  if (node->op == &op_gather) {
    uint32_t batch = axes_from(0, node->attributes->batch_rank);
    return (axes & batch) | (axes & ~batch) << (before.rank - after.rank);
  }
  uint32_t moved = 0;
  for (int i = 0; i < after.rank; i++) {
    moved |= (axes >> i & 1) << (node->op == &op_transpose ? node->attributes->permutation[i] : i);
  }
  return moved;
}

static uint32_t depth_axes_of(const Node *node, int operand) {
  ContractShape shape = contract_shape(node);
  return axes_from(shape.batch.rank + (operand == 0 ? shape.rows.rank : 0), shape.depth.rank);
}

// The constant weight that an operand is, or that it is picked from as the call runs, as each round
// of a `scan` picks one matrix from a stack. Then it is the whole stack that has to be rounded.
typedef struct Origin {
  const Value *weight; // Null if there is none.
  uint32_t depth_axes; // Those that become the product's depth.
  int operand;
} Origin;

static Origin origin_of(const Rounder *rounder, const Node *product, int operand) {
  const Value *value = product->inputs[operand];
  uint32_t axes = value->type.shape.rank >= 2 ? depth_axes_of(product, operand) : 0;
  while (axes && value->node && !rounder->is_constant[value->id]) {
    axes = axes_before(value->node, axes);
    value = axes ? value->node->inputs[0] : value;
  }
  bool is_weight = axes && rounder->has_weight[value->id] && is_large(value) &&
                   shape_bound(value->type.shape) <= shape_bound(weight_under(value)->type.shape);
  return (Origin){is_weight ? value : NULL, axes, operand};
}

// Picks from `whole` what the operand is of its origin, but without any casts.
static Value *picked_like(Rewriter *rewriter, const Value *operand, Value *whole) {
  const Rounder *rounder = rewriter->data;
  if (rounder->is_constant[operand->id]) {
    return whole;
  }
  const Node *node = operand->node;
  Value **operands = rewrite_operands(rewriter, node);
  operands[0] = picked_like(rewriter, node->inputs[0], whole);
  return node->op == &op_cast
             ? operands[0]
             : builder_add_like(rewriter->builder, node, operands, NULL)->results[0];
}

// That of the operand to quantize, if there is one.
static Origin quantized_origin(Rounder *rounder, const Node *node) {
  Shape depth = contract_shape(node).depth;
  bool may_be_empty = false;
  for (int axis = 0; axis < depth.rank; axis++) {
    may_be_empty |= depth.dims[axis]->low < 1;
  }
  for (int at = 1; rounder->options->quantizes && !may_be_empty && at >= 0; at--) {
    Origin origin = origin_of(rounder, node, at);
    if (origin.weight && !is_table(rounder, node->inputs[at])) {
      return origin;
    }
  }
  return (Origin){0};
}

// The units of an operand, laid over the product's result.
static Value *units_of_result(Builder *builder, const Node *node, int operand, Value *units) {
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  for (int axis = 0; axis < units->type.shape.rank; axis++) {
    if (depth_axes_of(node, operand) >> axis & 1) {
      units = build_slice_axis(builder, units, axis, dim_constant(builder->dims, 0),
                               dim_constant(builder->dims, 1));
    }
  }
  Shape own = shape_join(builder->dims, shape.batch, operand == 0 ? shape.rows : shape.columns);
  uint32_t others = operand == 0 ? axes_from(batch + shape.rows.rank, shape.columns.rank)
                                 : axes_from(batch, shape.rows.rank);
  return build_spread(builder, build_reshape(builder, units, own), node->results[0]->type.shape,
                      others);
}

static Value *rounded_operand(Rewriter *rewriter, const Node *node, int operand) {
  Rounder *rounder = rewriter->data;
  Builder *builder = rewriter->builder;
  const Value *old = node->inputs[operand];
  if (!rounder->options->rounds_products || old->type.element != SNUG_F32 ||
      is_rounded_table(rounder, old)) {
    return rewrite_get(rewriter, old);
  }
  rounder->effects->has_rounded = true;
  const Value *stack = origin_of(rounder, node, operand).weight;
  if (!stack || stack == old) {
    return rounded_to_bf16(builder, rewrite_get(rewriter, old));
  }
  Value *narrow = build_cast(builder, rewrite_get(rewriter, stack), SNUG_BF16);
  return build_cast(builder, picked_like(rewriter, old, narrow), SNUG_F32);
}

// Levels would overflow the sums of a 16-bit product, so a quantized one is always of f32.
static Value *round_product(Rewriter *rewriter, const Node *node) {
  Rounder *rounder = rewriter->data;
  Builder *builder = rewriter->builder;
  Origin origin = quantized_origin(rounder, node);
  if (!origin.weight) {
    Value *left = rounded_operand(rewriter, node, 0);
    Value *right = rounded_operand(rewriter, node, 1);
    return builder_add_like(builder, node, (Value *[]){left, right}, NULL)->results[0];
  }
  rounder->effects->has_quantized = true;
  int at = origin.operand;
  Quantized whole = quantize(builder, rewrite_get(rewriter, origin.weight), origin.depth_axes);
  Value *units = picked_like(rewriter, node->inputs[at], whole.units);
  Value *operands[2];
  operands[at] =
      build_cast(builder, picked_like(rewriter, node->inputs[at], whole.levels), SNUG_F32);
  operands[!at] = build_widened(builder, rounded_operand(rewriter, node, !at));
  Value *sums = build_contract(builder, operands[0], operands[1], node->attributes->batch_rank,
                               node->attributes->depth_rank);
  Value *result =
      build_binary(builder, &op_multiply, sums, units_of_result(builder, node, at, units));
  return build_cast(builder, result, node->results[0]->type.element);
}

static bool depends_on_weight(const Rounder *rounder, const Node *node) {
  bool depends = node->op == &op_global && is_large(node->results[0]);
  for (int i = 0; i < node->operand_count; i++) {
    depends |= rounder->has_weight[node->inputs[i]->id];
  }
  return depends;
}

static void round_node(Rewriter *rewriter, const Node *node) {
  Rounder *rounder = rewriter->data;
  if (node->result_count == 0) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *result = node->results[0];
  bool is_constant = rounder->is_constant[result->id];
  if (node->op == &op_contract && is_f32_or_half(result) && !is_constant) {
    rewrite_set(rewriter, result, round_product(rewriter, node));
    return;
  }
  rewrite_copy(rewriter, node);
  rounder->has_weight[result->id] = is_constant && depends_on_weight(rounder, node);
  if (node->op == &op_global && is_rounded_table(rounder, result)) {
    rounder->effects->has_quantized = rounder->effects->has_rounded = true;
    rewrite_set(rewriter, result,
                rounded_to_bf16(rewriter->builder, rewrite_get(rewriter, result)));
  }
}

void pass_precision(Compilation *compilation) {
  Module *module = compilation->module;
  Rounder rounder = {.options = compilation->options,
                     .effects = &compilation->effects,
                     .context = module->context};
  if (!rounder.options->quantizes && !rounder.options->rounds_products) {
    return;
  }
  FOR_EACH (function, module->functions) {
    rounder.is_constant = function_constants(module->context, function);
    block_walk(function->body, note_uses, &rounder);
  }
  FOR_EACH (function, module->functions) {
    if (function->kind == FUNCTION_ENTRY) {
      rounder.is_constant = function_constants(module->context, function);
      rounder.has_weight = NEW_ARRAY(module->context, bool, function->value_count);
      module->functions.items[function_at] =
          rewrite_function(module, function, (Rewriter){.data = &rounder, .node = round_node});
    }
  }
  // Products that share an operand share its rounding.
  pass_simplify(compilation);
}
