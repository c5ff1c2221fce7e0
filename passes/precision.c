// Precision: rounds what `--quantize` and `--precision` allow, and is the only pass that does.
//
// It adds nothing but casts and arithmetic, so the result means the same on every target and in
// the interpreter. `layout` then lets the GEMM read the narrow values, and `hoist` stores them.
#include "ir/rewrite.h"
#include "passes/inspect.h"
#include "passes/passes.h"

enum { FEWEST_WEIGHTS = 1024, LARGEST_LEVEL = 127 };

// How the entries use a weight, where they use it as it is or through views.
typedef struct Uses {
  bool is_multiplied;
  bool is_gathered;
  bool has_others;
} Uses;

typedef struct Rounder {
  const PipelineOptions *options;
  Context *context;
  Map uses;                // From a global.
  const bool *is_constant; // By the value's id, as is the next.
  bool *has_weight;        // It is a constant that depends on a large f32 weight.
} Rounder;

static bool is_large_f32(const Value *value) {
  return value->type.element == SNUG_F32 && value->type.shape.rank >= 2 &&
         shape_bound(value->type.shape) >= FEWEST_WEIGHTS;
}

// Null unless the value is a large weight that never changes, or a view of one.
static Uses *uses_of(Rounder *rounder, const Value *value) {
  value = value_under_views(value);
  const Global *global = value->node ? value->node->attributes->global : NULL;
  if (!global || global->is_mutable || !is_large_f32(value)) {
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
  for (int i = 0; is_in_call && !node_is_view(node) && i < node->operand_count; i++) {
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

// Replaces a weight by whole numbers up to 127, and gives each channel's unit.
static Value *quantize(Builder *builder, Value **weight, uint32_t depth_axes) {
  Block *block = builder->block;
  builder->block = (*weight)->block;
  Value *largest =
      build_reduce(builder, build_unary(builder, &op_abs, *weight), depth_axes, COMBINE_MAX);
  Value *unit = build_binary(builder, &op_divide, largest,
                             build_scalar(builder, SNUG_F32, (Scalar){.real = LARGEST_LEVEL}));
  // A channel of zeros has 0 / 0 here, which the cast makes 0.
  Value *levels = build_binary(builder, &op_divide, *weight,
                               build_spread(builder, unit, (*weight)->type.shape, depth_axes));
  levels = build_cast(builder, build_unary(builder, &op_round, levels), SNUG_I8);
  *weight = build_cast(builder, levels, SNUG_F32);
  builder->block = block;
  return unit;
}

// The operand that is a weight to quantize, or -1.
static int quantized_operand(Rounder *rounder, const Node *node) {
  int at = rounder->is_constant[node->inputs[1]->id];
  const Value *weight = node->inputs[at];
  return rounder->options->quantizes && rounder->has_weight[weight->id] && is_large_f32(weight) &&
                 node->attributes->depth_rank > 0 && !is_table(rounder, weight) &&
                 shape_bound(weight->type.shape) <=
                     shape_bound(value_under_views(weight)->type.shape)
             ? at
             : -1;
}

static Value *round_product(Rewriter *rewriter, const Node *node) {
  Rounder *rounder = rewriter->data;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  int weight = quantized_operand(rounder, node);
  Value *unit = NULL;
  Value *operands[2];
  for (int i = 0; i < 2; i++) {
    operands[i] = rewrite_get(rewriter, node->inputs[i]);
    if (i == weight) {
      int first = i == 0 ? batch + shape.rows.rank : batch;
      unit = quantize(builder, &operands[i], axes_from(first, shape.depth.rank));
    } else if (rounder->options->rounds_products && !is_table(rounder, node->inputs[i])) {
      operands[i] = rounded_to_bf16(builder, operands[i]);
    }
  }
  Value *result = builder_add_like(builder, node, operands, NULL)->results[0];
  if (!unit) {
    return result;
  }
  uint32_t others = weight == 0 ? axes_from(batch + shape.rows.rank, shape.columns.rank)
                                : axes_from(batch, shape.rows.rank);
  return build_binary(builder, &op_multiply, result,
                      build_spread(builder, unit, result->type.shape, others));
}

static bool depends_on_weight(const Rounder *rounder, const Node *node) {
  bool depends = node->op == &op_global && is_large_f32(node->results[0]);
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
  if (node->op == &op_contract && result->type.element == SNUG_F32 && !is_constant) {
    rewrite_set(rewriter, result, round_product(rewriter, node));
    return;
  }
  rewrite_copy(rewriter, node);
  rounder->has_weight[result->id] = is_constant && depends_on_weight(rounder, node);
  if (node->op == &op_global && is_table(rounder, result)) {
    rewrite_set(rewriter, result,
                rounded_to_bf16(rewriter->builder, rewrite_get(rewriter, result)));
  }
}

void pass_precision(Compilation *compilation) {
  Module *module = compilation->module;
  Rounder rounder = {.options = compilation->options, .context = module->context};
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
