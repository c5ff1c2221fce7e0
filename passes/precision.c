// Precision: applies `--quantize` and `--precision` to products and their weights. No other pass
// changes how values are rounded.
//
// It adds nothing but casts and arithmetic, so the result means the same on every target and in
// the interpreter. `layout` then lets the GEMM read the narrow values, and `hoist` stores them.
#include "ir/rewrite.h"
#include "passes/analysis/inspect.h"
#include "passes/passes.h"

enum { FEWEST_WEIGHTS = 1024, LARGEST_LEVEL = 127 };

// How the entries use a weight, where they use it as it is or through views and casts.
typedef struct WeightUses {
  bool is_multiplied;
  bool is_gathered;
  bool has_others;
} WeightUses;

typedef struct PrecisionPass {
  const PipelineOptions *options;
  Effects *effects;
  Context *context;
  Map uses;                // From a global.
  const bool *is_constant; // By the value's id, as is the next.
  bool *has_weight;        // It is a constant that depends on a large weight.
} PrecisionPass;

static bool is_f32_or_half(const Value *value) {
  return value->type.element == SNUG_F32 || snug_element_is_half(value->type.element);
}

static bool is_large(const Value *value) {
  return is_f32_or_half(value) && value->type.shape.rank >= 2 &&
         shape_bound(value->type.shape) >= FEWEST_WEIGHTS;
}

// Whether the node picks one whole matrix from a stack, as stack[i] does. A lookup of rows in an
// embedding does not count.
static bool picks_matrix(const Node *node) {
  bool picks = node->op == &op_gather && node->results[0]->type.shape.rank >= 2;
  for (int i = 1; picks && i < node->operand_count; i++) {
    picks = node->inputs[i]->type.shape.rank == node->attributes->batch_rank &&
            value_under(node->inputs[i], &op_broadcast)->type.shape.rank == 0;
  }
  return picks;
}

// Whether the result is still the weight in operand 0: a view of it, one matrix of a stack, or a
// cast between f32 and 16-bit floats.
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
static WeightUses *uses_of(PrecisionPass *pass, const Value *value) {
  value = weight_under(value);
  const Global *global = value->node ? value->node->attributes->global : NULL;
  if (!global || global->is_mutable || !is_large(value)) {
    return NULL;
  }
  if (!map_get(&pass->uses, global)) {
    map_put(pass->context, &pass->uses, global, NEW(pass->context, WeightUses));
  }
  return map_get(&pass->uses, global);
}

static void note_uses(void *data, Node *node) {
  PrecisionPass *pass = data;
  bool is_in_call = node->result_count > 0 && !pass->is_constant[node->results[0]->id];
  for (int i = 0; is_in_call && !passes_weight_on(node) && i < node->operand_count; i++) {
    WeightUses *uses = uses_of(pass, node->inputs[i]);
    if (uses) {
      uses->is_multiplied |= node->op == &op_contract;
      uses->is_gathered |= node->op == &op_gather;
      uses->has_others |= node->op != &op_contract;
    }
  }
}

// Whether the weight is gathered from, or has other readers beside products. Scales for each
// channel would not suit those readers, and a second copy would cost the memory that quantization
// saves. So such a weight is rounded to bf16 for all its readers.
static bool is_embedding(PrecisionPass *pass, const Value *value) {
  const WeightUses *uses = uses_of(pass, value);
  return uses && (uses->is_gathered || (uses->is_multiplied && uses->has_others));
}

// One that has 16 bits already stays as it is.
static bool is_rounded_embedding(PrecisionPass *pass, const Value *value) {
  return is_embedding(pass, value) && weight_under(value)->type.element == SNUG_F32;
}

// Rounds to bf16 and back to f32. The casts go before the views, where an unfold has not yet
// repeated the elements and the rounds of a loop can share them.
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

// Symmetric int8 quantization, with a scale for each output channel: weight = levels * scales.
// `levels` is an i8 from -127 to 127. `scales` is an f32, broadcast along the depth to the weight's
// shape.
typedef struct Quantized {
  Value *levels;
  Value *scales;
} Quantized;

static Quantized quantize(Builder *builder, Value *weight, uint32_t depth_axes) {
  Block *block = builder->block;
  builder->block = weight->block;
  weight = build_widened(builder, weight);
  Value *largest =
      build_reduce(builder, build_unary(builder, &op_abs, weight), depth_axes, COMBINE_MAX);
  Value *scale = build_binary(builder, &op_divide, largest,
                              build_scalar(builder, SNUG_F32, (Scalar){.real = LARGEST_LEVEL}));
  Value *scales = build_spread(builder, scale, weight->type.shape, depth_axes);
  // A channel of zeros has 0 / 0 here, which the cast makes 0.
  Value *levels = build_binary(builder, &op_divide, weight, scales);
  levels = build_cast(builder, build_unary(builder, &op_round, levels), SNUG_I8);
  Quantized quantized = {levels, scales};
  builder->block = block;
  return quantized;
}

// The distance in a row-major tensor from one index of an axis to the next.
static int64_t stride_of(Shape shape, int axis) {
  return shape_bound(shape_part(shape, axis + 1, shape.rank));
}

// Maps a set of axes of a reshape's result to the axes of its operand that they overlap.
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

// The constant weight behind an operand of a product. The operand may be picked from it at run
// time, as each round of a `scan` picks one matrix from a stack; then the whole stack has to be
// rounded.
typedef struct WeightSource {
  const Value *weight; // Null if there is none.
  uint32_t depth_axes; // Those that become the product's depth.
  int operand;
} WeightSource;

static WeightSource weight_source(const PrecisionPass *pass, const Node *product, int operand) {
  const Value *value = product->inputs[operand];
  uint32_t axes = value->type.shape.rank >= 2 ? depth_axes_of(product, operand) : 0;
  while (axes && value->node && !pass->is_constant[value->id]) {
    axes = axes_before(value->node, axes);
    value = axes ? value->node->inputs[0] : value;
  }
  bool is_weight = axes && pass->has_weight[value->id] && is_large(value) &&
                   shape_bound(value->type.shape) <= shape_bound(weight_under(value)->type.shape);
  return (WeightSource){is_weight ? value : NULL, axes, operand};
}

// Applies to `whole` the views and gathers that lead from the weight to the operand, but not the
// casts.
static Value *picked_like(Rewriter *rewriter, const Value *operand, Value *whole) {
  const PrecisionPass *pass = rewriter->data;
  if (pass->is_constant[operand->id]) {
    return whole;
  }
  const Node *node = operand->node;
  Value **operands = rewrite_operands(rewriter, node);
  operands[0] = picked_like(rewriter, node->inputs[0], whole);
  return node->op == &op_cast
             ? operands[0]
             : builder_add_like(rewriter->builder, node, operands, NULL)->results[0];
}

// The weight of the operand to quantize, if the product has one. The right operand is preferred.
static WeightSource source_to_quantize(PrecisionPass *pass, const Node *node) {
  Shape depth = contract_shape(node).depth;
  bool may_be_empty = false;
  for (int axis = 0; axis < depth.rank; axis++) {
    may_be_empty |= depth.dims[axis]->low < 1;
  }
  for (int at = 1; pass->options->quantizes && !may_be_empty && at >= 0; at--) {
    WeightSource source = weight_source(pass, node, at);
    if (source.weight && !is_embedding(pass, node->inputs[at])) {
      return source;
    }
  }
  return (WeightSource){0};
}

// Broadcasts an operand's scales to the shape of the product's result.
static Value *scales_of_result(Builder *builder, const Node *node, int operand, Value *scales) {
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  for (int axis = 0; axis < scales->type.shape.rank; axis++) {
    if (depth_axes_of(node, operand) >> axis & 1) {
      scales = build_slice_axis(builder, scales, axis, dim_constant(builder->dims, 0),
                                dim_constant(builder->dims, 1));
    }
  }
  Shape own = shape_join(builder->dims, shape.batch, operand == 0 ? shape.rows : shape.columns);
  uint32_t others = operand == 0 ? axes_from(batch + shape.rows.rank, shape.columns.rank)
                                 : axes_from(batch, shape.rows.rank);
  return build_spread(builder, build_reshape(builder, scales, own), node->results[0]->type.shape,
                      others);
}

static Value *rounded_operand(Rewriter *rewriter, const Node *node, int operand) {
  PrecisionPass *pass = rewriter->data;
  Builder *builder = rewriter->builder;
  const Value *old = node->inputs[operand];
  if (!pass->options->rounds_products || old->type.element != SNUG_F32 ||
      is_rounded_embedding(pass, old)) {
    return rewrite_get(rewriter, old);
  }
  pass->effects->has_rounded = true;
  const Value *stack = weight_source(pass, node, operand).weight;
  if (!stack || stack == old) {
    return rounded_to_bf16(builder, rewrite_get(rewriter, old));
  }
  Value *narrow = build_cast(builder, rewrite_get(rewriter, stack), SNUG_BF16);
  return build_cast(builder, picked_like(rewriter, old, narrow), SNUG_F32);
}

// Rewrites one product. A quantized one is always computed in f32, since sums of unscaled levels
// would overflow f16.
static Value *round_product(Rewriter *rewriter, const Node *node) {
  PrecisionPass *pass = rewriter->data;
  Builder *builder = rewriter->builder;
  WeightSource source = source_to_quantize(pass, node);
  if (!source.weight) {
    Value *left = rounded_operand(rewriter, node, 0);
    Value *right = rounded_operand(rewriter, node, 1);
    return builder_add_like(builder, node, (Value *[]){left, right}, NULL)->results[0];
  }
  pass->effects->has_quantized = true;
  int at = source.operand;
  Quantized whole = quantize(builder, rewrite_get(rewriter, source.weight), source.depth_axes);
  Value *scales = picked_like(rewriter, node->inputs[at], whole.scales);
  Value *operands[2];
  operands[at] =
      build_cast(builder, picked_like(rewriter, node->inputs[at], whole.levels), SNUG_F32);
  operands[!at] = build_widened(builder, rounded_operand(rewriter, node, !at));
  Value *sums = build_contract(builder, operands[0], operands[1], node->attributes->batch_rank,
                               node->attributes->depth_rank);
  Value *result =
      build_binary(builder, &op_multiply, sums, scales_of_result(builder, node, at, scales));
  return build_cast(builder, result, node->results[0]->type.element);
}

static bool depends_on_weight(const PrecisionPass *pass, const Node *node) {
  bool depends = node->op == &op_global && is_large(node->results[0]);
  for (int i = 0; i < node->operand_count; i++) {
    depends |= pass->has_weight[node->inputs[i]->id];
  }
  return depends;
}

static void round_node(Rewriter *rewriter, const Node *node) {
  PrecisionPass *pass = rewriter->data;
  if (node->result_count == 0) {
    rewrite_copy(rewriter, node);
    return;
  }
  Value *result = node->results[0];
  bool is_constant = pass->is_constant[result->id];
  if (node->op == &op_contract && is_f32_or_half(result) && !is_constant) {
    rewrite_set(rewriter, result, round_product(rewriter, node));
    return;
  }
  rewrite_copy(rewriter, node);
  pass->has_weight[result->id] = is_constant && depends_on_weight(pass, node);
  if (node->op == &op_global && is_rounded_embedding(pass, result)) {
    pass->effects->has_quantized = pass->effects->has_rounded = true;
    rewrite_set(rewriter, result,
                rounded_to_bf16(rewriter->builder, rewrite_get(rewriter, result)));
  }
}

void pass_precision(Compilation *compilation) {
  Module *module = compilation->module;
  PrecisionPass pass = {.options = compilation->options,
                        .effects = &compilation->effects,
                        .context = module->context};
  if (!pass.options->quantizes && !pass.options->rounds_products) {
    return;
  }
  FOR_EACH (function, module->functions) {
    pass.is_constant = function_constants(module->context, function);
    block_walk(function->body, note_uses, &pass);
  }
  FOR_EACH (function, module->functions) {
    if (function->kind == FUNCTION_ENTRY) {
      pass.is_constant = function_constants(module->context, function);
      pass.has_weight = NEW_ARRAY(module->context, bool, function->value_count);
      module->functions.items[function_at] =
          rewrite_function(module, function, (Rewriter){.data = &pass, .node = round_node});
    }
  }
  // Products that share an operand share its rounding.
  pass_simplify(compilation);
}
