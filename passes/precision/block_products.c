// Makes a product read block-quantised weights as they are stored.
//
// Between `dequantize` and the product lie views, gathers and concats. Each has a twin that acts on
// the words, provided that it keeps blocks whole, and they run along the product's depth or, as in
// a gradient, along its columns. Any other reader gets decoded weights, which `stream` makes tile
// by tile. A round of a loop decodes only its own part of them.
#include "passes/analysis/inspect.h"
#include "passes/layout/layout.h"
#include "passes/precision/precision.h"
#include "support/sizes.h"

#include <string.h>

// A value's weights as u32[its other axes..., blocks, words]. Its depth, which is a set of its axes
// in their order, starts with the first block and ends in the last.
typedef struct Words {
  Value *value; // Null if the weights are not quantised so.
  const SnugBlockFormat *format;
} Words;

static Words words_of(Builder *builder, Value *weights, uint32_t depth_axes);

static Shape of_axes(Builder *builder, const Value *value, uint32_t axes) {
  return shape_of_axes(builder->dims, value->type.shape, axes);
}

// The place of an axis among those that are not of the depth.
static int place_of_axis(uint32_t depth_axes, int axis) {
  return axis - __builtin_popcount(depth_axes & axes_from(0, axis));
}

// The shape that the words have for a value.
static Shape words_shape(Builder *builder, const Value *weights, uint32_t depth_axes, Words words) {
  Shape shape = words.value->type.shape;
  return shape_join(builder->dims, of_axes(builder, weights, ~depth_axes),
                    shape_part(shape, shape.rank - 2, shape.rank));
}

static Words decoded_words(Builder *builder, const Node *node, uint32_t depth_axes) {
  Value *words = node->inputs[0];
  Shape shape = words->type.shape;
  int first = __builtin_ctz(depth_axes);
  if (depth_axes != axes_from(first, shape.rank - first)) {
    return (Words){0};
  }
  const Dim *row[] = {shape_count(builder->dims, shape_part(shape, first, shape.rank - 1)),
                      shape.dims[shape.rank - 1]};
  shape = shape_join(builder->dims, shape_part(shape, 0, first), (Shape){COUNT_OF(row), row});
  return (Words){build_reshape(builder, words, shape), node->attributes->format};
}

static Words transposed_words(Builder *builder, const Node *node, uint32_t depth_axes) {
  const int *permutation = node->attributes->permutation;
  uint32_t before = node_axes_before(node, depth_axes);
  int order[MAX_RANK + 2];
  int count = 0;
  for (int axis = 0, last = -1; axis < node->results[0]->type.shape.rank; axis++) {
    if (!(depth_axes >> axis & 1)) {
      order[count++] = place_of_axis(before, permutation[axis]);
    } else if (permutation[axis] < last) {
      return (Words){0};
    } else {
      last = permutation[axis];
    }
  }
  order[count] = count;
  order[count + 1] = count + 1;
  Words words = words_of(builder, node->inputs[0], before);
  words.value = words.value ? build_transpose(builder, words.value, order) : NULL;
  return words;
}

// The depth has to be neighbouring axes on both sides, which hold the same elements.
static Words reshaped_words(Builder *builder, const Node *node, uint32_t depth_axes) {
  Shape before = node->inputs[0]->type.shape;
  Shape after = node->results[0]->type.shape;
  int first = __builtin_ctz(depth_axes);
  int end = first + __builtin_popcount(depth_axes);
  const Dim *depth = shape_count(builder->dims, shape_part(after, first, end));
  const Dim *inner = shape_count(builder->dims, shape_part(after, end, after.rank));
  for (int to = before.rank; to > 0 && depth_axes == axes_from(first, end - first); to--) {
    for (int from = to - 1; from >= 0; from--) {
      if (shape_count(builder->dims, shape_part(before, to, before.rank)) == inner &&
          shape_count(builder->dims, shape_part(before, from, to)) == depth) {
        Words words = words_of(builder, node->inputs[0], axes_from(from, to - from));
        if (words.value) {
          words.value = build_reshape(builder, words.value,
                                      words_shape(builder, node->results[0], depth_axes, words));
        }
        return words;
      }
    }
  }
  return (Words){0};
}

// Of the depth it may only cut the first axis, from the start of a block.
static Words sliced_words(Builder *builder, const Node *node, uint32_t depth_axes) {
  const Attributes *with = node->attributes;
  Shape before = node->inputs[0]->type.shape;
  Shape after = node->results[0]->type.shape;
  Words words = words_of(builder, node->inputs[0], depth_axes);
  if (!words.value) {
    return words;
  }
  int rank = words.value->type.shape.rank;
  const Dim *starts[MAX_RANK];
  int64_t steps[MAX_RANK];
  const Dim *start = dim_constant(builder->dims, 0);
  starts[rank - 1] = start;
  steps[rank - 2] = steps[rank - 1] = 1;
  for (int axis = 0; axis < after.rank; axis++) {
    if (!(depth_axes >> axis & 1)) {
      starts[place_of_axis(depth_axes, axis)] = with->starts[axis];
      steps[place_of_axis(depth_axes, axis)] = with->steps[axis];
    } else if (with->steps[axis] != 1 ||
               (axis != __builtin_ctz(depth_axes) && after.dims[axis] != before.dims[axis])) {
      return (Words){0};
    } else {
      start = dim_add(dim_multiply(start, before.dims[axis]), with->starts[axis]);
    }
  }
  const Dim *depth = shape_count(builder->dims, of_axes(builder, node->results[0], depth_axes));
  starts[rank - 2] = dim_exact_divide(start, dim_constant(builder->dims, words.format->length));
  if (!starts[rank - 2] || !dim_is_constant(depth)) {
    return (Words){0};
  }
  Shape shape = shape_with(words_shape(builder, node->results[0], depth_axes, words), rank - 2,
                           dim_ceil_divide(depth, words.format->length));
  return (Words){build_slice(builder, words.value, shape, starts, steps), words.format};
}

// For a broadcast or a gather, which leave their last `kept` axes as they are.
static Words picked_words(Builder *builder, const Node *node, uint32_t depth_axes, int kept) {
  const Value *result = node->results[0];
  int added = result->type.shape.rank - node->inputs[0]->type.shape.rank;
  uint32_t before = added >= 0 ? depth_axes >> added : depth_axes << -added;
  if (__builtin_ctz(depth_axes) < result->type.shape.rank - kept ||
      !shape_equal(of_axes(builder, result, depth_axes),
                   of_axes(builder, node->inputs[0], before))) {
    return (Words){0};
  }
  Words words = words_of(builder, node->inputs[0], before);
  if (words.value && node->op == &op_broadcast) {
    words.value =
        build_broadcast(builder, words.value, words_shape(builder, result, depth_axes, words));
  } else if (words.value) {
    words.value = build_gather(builder, words.value, node->inputs + 1, node->operand_count - 1,
                               node->attributes->batch_rank);
  }
  return words;
}

static Words joined_words(Builder *builder, const Node *node, uint32_t depth_axes) {
  int axis = node->attributes->axis;
  Value **parts = NEW_ARRAY(builder->context, Value *, node->operand_count);
  const SnugBlockFormat *format = NULL;
  for (int i = 0; i < node->operand_count; i++) {
    Words part =
        depth_axes >> axis & 1 ? (Words){0} : words_of(builder, node->inputs[i], depth_axes);
    if (!part.value || (format && memcmp(format, part.format, sizeof *format) != 0)) {
      return (Words){0};
    }
    parts[i] = part.value;
    format = part.format;
  }
  return (Words){build_concat(builder, parts, node->operand_count, place_of_axis(depth_axes, axis)),
                 format};
}

static Words words_of(Builder *builder, Value *weights, uint32_t depth_axes) {
  const Node *node = weights->node;
  if (!node || weights->type.shape.rank - __builtin_popcount(depth_axes) + 2 > MAX_RANK) {
    return (Words){0};
  }
  const Op *op = node->op;
  if (op == &op_gather || op == &op_broadcast) {
    int picked = op == &op_gather ? node->attributes->batch_rank + node->operand_count - 1 : 0;
    return picked_words(builder, node, depth_axes, node->inputs[0]->type.shape.rank - picked);
  }
  if (op == &op_cast && node_passes_weight_on(node)) {
    return words_of(builder, node->inputs[0], depth_axes);
  }
  Words (*rule)(Builder *, const Node *, uint32_t) = op == &op_dequantize  ? decoded_words
                                                     : op == &op_transpose ? transposed_words
                                                     : op == &op_reshape   ? reshaped_words
                                                     : op == &op_slice     ? sliced_words
                                                     : op == &op_concat    ? joined_words
                                                                           : NULL;
  return rule ? rule(builder, node, depth_axes) : (Words){0};
}

// Products

typedef struct BlockProducts {
  Compilation *compilation;
  const bool *is_constant;
} BlockProducts;

// The other operand in f32, with its depth last and as one axis.
static Value *activations_of(Builder *builder, const Node *node, int operand, Value *x) {
  int depth_rank = node->attributes->depth_rank;
  x = build_cast(builder, x, SNUG_F32);
  x = operand == 1 ? build_swap_groups(builder, x, node->attributes->batch_rank, depth_rank) : x;
  Shape rows = shape_part(x->type.shape, 0, x->type.shape.rank - depth_rank);
  const Dim *depth = shape_count(builder->dims, contract_shape(node).depth);
  return build_reshape(builder, x, shape_join(builder->dims, rows, (Shape){1, &depth}));
}

// x[..., chunks, n] as [..., blocks, the rest].
static Value *by_blocks(Builder *builder, Value *x, int row_rank, const Dim *blocks) {
  Shape shape = x->type.shape;
  const Dim *count = shape_count(builder->dims, shape_part(shape, row_rank, shape.rank));
  const Dim *tail[] = {blocks, dim_floor_divide(count, blocks)};
  return build_reshape(builder, x,
                       shape_join(builder->dims, shape_part(shape, 0, row_rank), (Shape){2, tail}));
}

static Value *product_of_words(Builder *builder, Value *x, Words words, int batch, bool rounds) {
  int row_rank = x->type.shape.rank - 1;
  int rank = words.value->type.shape.rank;
  const Dim *blocks = words.value->type.shape.dims[rank - 2];
  int length = words.format->length;
  Value *operands[] = {NULL, build_swap_groups(builder, words.value, batch, rank - 2 - batch),
                       NULL};
  if (rounds) {
    Channels rounded = build_rounded_chunks(
        builder,
        build_padded_blocks(builder, x, blocks->constant * length / SNUG_CHUNK, SNUG_CHUNK));
    operands[0] = by_blocks(builder, rounded.levels, row_rank, blocks);
    operands[OPERAND_SCALES] = by_blocks(builder, rounded.scales, row_rank, blocks);
  } else {
    operands[0] = build_padded_blocks(builder, x, blocks->constant, length);
  }
  return build_quantized_contract(builder, operands, 2 + rounds, *words.format, batch, NULL);
}

// Without kernels for blocks, the activations get the same values, and the product stays as it is.
static Value *product_of_decoded(Builder *builder, Value *x, Value *weights, const Node *node,
                                 int operand) {
  ContractShape shape = contract_shape(node);
  Shape flat = x->type.shape;
  int last = flat.rank - 1;
  int64_t chunks = size_ceil_divide(flat.dims[last]->constant, SNUG_CHUNK);
  Channels rounded =
      build_rounded_chunks(builder, build_padded_blocks(builder, x, chunks, SNUG_CHUNK));
  x = build_cast(builder, rounded.levels, SNUG_F32);
  x = build_binary(builder, &op_multiply, x,
                   build_spread(builder, rounded.scales, x->type.shape, axes_from(last + 1, 1)));
  x = build_reshape(builder, x,
                    shape_with(flat, last, dim_constant(builder->dims, chunks * SNUG_CHUNK)));
  x = build_slice_axis(builder, x, last, dim_constant(builder->dims, 0), flat.dims[last]);
  x = build_reshape(builder, x, shape_join(builder->dims, shape_part(flat, 0, last), shape.depth));
  weights = build_cast(builder, weights, SNUG_F32);
  weights = operand == 0 ? build_swap_groups(builder, weights, shape.batch.rank, shape.rows.rank)
                         : weights;
  return build_contract(builder, x, weights, shape.batch.rank, shape.depth.rank);
}

// x[..., blocks, length] with those axes in the given shape, which may end before the last block
// does.
static Value *without_blocks(Builder *builder, Value *x, Shape weights) {
  Shape shape = x->type.shape;
  int last = shape.rank - 2;
  Shape rows = shape_part(shape, 0, last);
  const Dim *padded = shape_count(builder->dims, shape_part(shape, last, shape.rank));
  x = build_reshape(builder, x, shape_join(builder->dims, rows, (Shape){1, &padded}));
  x = build_slice_axis(builder, x, last, dim_constant(builder->dims, 0),
                       shape_count(builder->dims, weights));
  return build_reshape(builder, x, shape_join(builder->dims, rows, weights));
}

// The product with an operand whose blocks run along its rows or columns, or null. Its activations
// are never rounded.
static Value *product_across(Rewriter *rewriter, const Node *node, int operand) {
  const Target *target = &((BlockProducts *)rewriter->data)->compilation->options->target;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  int batch = shape.batch.rank;
  Shape kept = operand == 0 ? shape.rows : shape.columns;
  if (!target_block_kernel(target, false) || shape.depth.rank == 0 || kept.rank == 0 ||
      !shape_is_constant(kept) || shape_bound(node->inputs[operand]->type.shape) == 0 ||
      node->results[0]->type.shape.rank - kept.rank + 2 > MAX_RANK) {
    return NULL;
  }
  Words words = words_of(builder, rewrite_get(rewriter, node->inputs[operand]),
                         axes_from(batch + operand * shape.depth.rank, kept.rank));
  if (!words.value) {
    return NULL;
  }
  Value *x = build_cast(builder, rewrite_get(rewriter, node->inputs[!operand]), SNUG_F32);
  x = operand == 0 ? build_swap_groups(builder, x, batch, shape.depth.rank) : x;
  Value *sums = without_blocks(
      builder, build_quantized_contract_across(builder, x, words.value, *words.format, batch),
      kept);
  sums = operand == 0 ? build_swap_groups(builder, sums, batch, shape.columns.rank) : sums;
  return build_cast(builder, sums, node->results[0]->type.element);
}

// The part of a stack that a call or a round picks, decoded by itself, or null. The blocks may run
// along any neighbouring axes.
static Value *decoded_part(Builder *builder, Value *part) {
  int rank = part->type.shape.rank;
  for (int count = 1; count <= rank; count++) {
    for (int first = rank - count; first >= 0; first--) {
      Shape along = shape_part(part->type.shape, first, first + count);
      Words words =
          shape_is_constant(along) ? words_of(builder, part, axes_from(first, count)) : (Words){0};
      if (words.value) {
        Value *decoded =
            without_blocks(builder, build_dequantize(builder, words.value, *words.format), along);
        return build_swap_groups(builder, decoded, first, rank - count - first);
      }
    }
  }
  return NULL;
}

// Null if it has to stay as it is.
static Value *block_product(Rewriter *rewriter, const Node *node, int operand) {
  Compilation *compilation = ((BlockProducts *)rewriter->data)->compilation;
  Builder *builder = rewriter->builder;
  ContractShape shape = contract_shape(node);
  bool rounds = compilation->options->rounds_activations;
  bool has_kernels = target_block_kernel(&compilation->options->target, rounds) != NULL;
  Value *weights = rewrite_get(rewriter, node->inputs[operand]);
  Value *x = rewrite_get(rewriter, node->inputs[!operand]);
  if (shape.depth.rank == 0 || !shape_is_constant(shape.depth) || shape_bound(shape.depth) == 0 ||
      x->type.shape.rank - shape.depth.rank + 2 > MAX_RANK || (!has_kernels && !rounds)) {
    return NULL;
  }
  Words words = words_of(builder, weights, product_depth_axes(node, operand));
  if (!words.value) {
    return NULL;
  }
  compilation->effects.has_rounded |= rounds;
  x = activations_of(builder, node, !operand, x);
  Value *sums = has_kernels ? product_of_words(builder, x, words, shape.batch.rank, rounds)
                            : product_of_decoded(builder, x, weights, node, operand);
  sums =
      operand == 0 ? build_swap_groups(builder, sums, shape.batch.rank, shape.columns.rank) : sums;
  return build_cast(builder, sums, node->results[0]->type.element);
}

// Rows that were looked up in a quantised table are the activations beside any other weight.
static bool may_be_weights(const BlockProducts *products, const Node *node, int operand) {
  const Value *other = node->inputs[!operand];
  bool is_other_weight =
      products->is_constant[value_weight_under(other)->id] || value_is_decoded(other);
  return !is_other_weight || !value_is_looked_up(node->inputs[operand]) ||
         value_is_looked_up(other);
}

static void rewrite_product(Rewriter *rewriter, const Node *node) {
  const BlockProducts *products = rewriter->data;
  bool is_in_call = node->op == &op_contract && !products->is_constant[node->results[0]->id];
  Value *result = NULL;
  for (int operand = 1; is_in_call && !result && operand >= 0; operand--) {
    result =
        may_be_weights(products, node, operand) ? block_product(rewriter, node, operand) : NULL;
  }
  for (int operand = 1; is_in_call && !result && operand >= 0; operand--) {
    result =
        may_be_weights(products, node, operand) ? product_across(rewriter, node, operand) : NULL;
  }
  if (result) {
    rewrite_set(rewriter, node->results[0], result);
  } else {
    rewrite_copy(rewriter, node);
  }
}

// `words_of` looks through the casts between a decoded weight and its reader.
static Value *with_casts_of(Builder *builder, const Value *old, Value *decoded) {
  if (value_is(old, &op_dequantize)) {
    return decoded;
  }
  return build_cast(builder, with_casts_of(builder, old->node->inputs[0], decoded),
                    old->type.element);
}

static void rewrite_part(Rewriter *rewriter, const Node *node) {
  const bool *is_constant = rewriter->data;
  rewrite_copy(rewriter, node);
  const Value *old = node->op == &op_slice || node->op == &op_gather ? node->results[0] : NULL;
  if (old && !is_constant[old->id] && node_passes_weight_on(node) && value_is_decoded(old) &&
      shape_bound(old->type.shape) > 0) {
    Value *part = decoded_part(rewriter->builder, rewrite_get(rewriter, old));
    if (part) {
      rewrite_set(rewriter, old, with_casts_of(rewriter->builder, old, part));
    }
  }
}

Function *function_with_block_products(Compilation *compilation, Function *function) {
  Module *module = compilation->module;
  function = function_with_scales_outside(module, function);
  BlockProducts products = {compilation, function_constants(module->context, function)};
  function =
      rewrite_function(module, function, (Rewriter){.data = &products, .node = rewrite_product});
  Rewriter parts = {.data = (void *)function_constants(module->context, function),
                    .node = rewrite_part};
  return rewrite_function(module, function, parts);
}
