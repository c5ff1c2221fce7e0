// Quantizes weights and activations with the graph's own operations. For a weight they are constant
// work, which `hoist` moves to compile time, where it runs as compiled kernels on all threads.
#include <math.h>

#include "passes/analysis/inspect.h"
#include "passes/precision/precision.h"
#include "runtime/core/block_codec.h"
#include "support/sizes.h"

enum { LARGEST_LEVEL = 127, CANDIDATES = 16 };

// The search puts a chunk's largest weight at these levels, of which -8 is the last that exists.
static const double FIRST_CANDIDATE = -7;
static const double CANDIDATE_STEP = -0.125;

static Value *real(Builder *builder, double x) {
  return build_scalar(builder, SNUG_F32, (Scalar){.real = x});
}

static Value *times(Builder *builder, Value *a, Value *b) {
  return build_binary(builder, &op_multiply, a, b);
}

static Value *over(Builder *builder, Value *a, Value *b) {
  return build_binary(builder, &op_divide, a, b);
}

static uint32_t last_axis(const Value *x) {
  return axes_from(x->type.shape.rank - 1, 1);
}

static Value *reduce_last(Builder *builder, Value *x, Combiner combiner) {
  return build_reduce(builder, x, last_axis(x), combiner);
}

// `x` lacks the last axis of `like`.
static Value *spread_last(Builder *builder, Value *x, const Value *like) {
  return build_spread(builder, x, like->type.shape, last_axis(like));
}

// With so many of its last axes in other lengths, of which 0 ends the list.
static Value *regrouped(Builder *builder, Value *x, int old_rank, const int64_t *lengths) {
  Shape shape = shape_part(x->type.shape, 0, x->type.shape.rank - old_rank);
  for (; *lengths; lengths++) {
    const Dim *length = dim_constant(builder->dims, *lengths);
    shape = shape_join(builder->dims, shape, (Shape){1, &length});
  }
  return build_reshape(builder, x, shape);
}

#define REGROUPED(builder, x, old_rank, ...)                                                       \
  regrouped(builder, x, old_rank, (int64_t[]){__VA_ARGS__, 0})

static int64_t last_length(const Value *x) {
  return x->type.shape.dims[x->type.shape.rank - 1]->high;
}

Value *build_padded_blocks(Builder *builder, Value *x, int64_t count, int64_t length) {
  int last = x->type.shape.rank - 1;
  if (last_length(x) < count * length) {
    const Dim *missing = dim_constant(builder->dims, count * length - last_length(x));
    Type rest = {x->type.element, shape_with(x->type.shape, last, missing)};
    x = build_concat(builder, (Value *[]){x, build_filled(builder, rest, (Scalar){0})}, 2, last);
  }
  return REGROUPED(builder, x, 1, count, length);
}

// Levels

static Value *largest_scale(Builder *builder, Value *x, uint32_t axes) {
  Value *largest = build_reduce(builder, build_unary(builder, &op_abs, x), axes, COMBINE_MAX);
  return over(builder, largest, real(builder, LARGEST_LEVEL));
}

// Where a scale is 0 this has NaN, which the cast makes 0.
static Value *nearest_bytes(Builder *builder, Value *levels) {
  return build_cast(builder, build_unary(builder, &op_round, levels), SNUG_I8);
}

Channels build_channels(Builder *builder, Value *weight, uint32_t depth_axes) {
  Block *block = builder->block;
  builder->block = weight->block;
  weight = build_cast(builder, weight, SNUG_F32);
  Value *scales = build_spread(builder, largest_scale(builder, weight, depth_axes),
                               weight->type.shape, depth_axes);
  Channels channels = {nearest_bytes(builder, over(builder, weight, scales)), scales};
  builder->block = block;
  return channels;
}

Channels build_rounded_chunks(Builder *builder, Value *x) {
  Value *scales = largest_scale(builder, x, last_axis(x));
  Value *factors = spread_last(builder, over(builder, real(builder, 1), scales), x);
  return (Channels){nearest_bytes(builder, times(builder, x, factors)), scales};
}

static Value *nearest_nibbles(Builder *builder, Value *levels) {
  levels = build_binary(builder, &op_maximum, levels, real(builder, -8));
  return build_unary(builder, &op_round,
                     build_binary(builder, &op_minimum, levels, real(builder, 7)));
}

// The weight of largest magnitude in each chunk, with its sign.
static Value *extreme_of(Builder *builder, Value *chunks) {
  Value *high = reduce_last(builder, chunks, COMBINE_MAX);
  Value *low = reduce_last(builder, chunks, COMBINE_MIN);
  Value *is_high = build_binary(builder, &op_less, build_unary(builder, &op_negative, low), high);
  return build_where(builder, is_high, high, low);
}

// Rounds each chunk in several ways. Given the levels q, the scale of least squared error is
// sum(x q) / sum(q q), and it takes sum(x q)^2 / sum(q q) off that error. The search works on
// x / extreme, so that no square overflows.
static Value *searched_scale(Builder *builder, Value *chunks) {
  Value *extreme = extreme_of(builder, chunks);
  Value *is_blank = build_binary(builder, &op_equal, extreme, real(builder, 0));
  Value *unit = build_where(builder, is_blank, real(builder, 1), extreme);
  Value *x = over(builder, chunks, spread_last(builder, unit, chunks));

  int rank = x->type.shape.rank;
  const Dim *tail[] = {dim_constant(builder->dims, CANDIDATES), x->type.shape.dims[rank - 1]};
  Shape shape = shape_join(builder->dims, extreme->type.shape, (Shape){2, tail});
  Value *steps = build_iota(builder, (Type){SNUG_F32, shape_new(builder->dims, tail, 1)},
                            dim_constant(builder->dims, 0));
  Value *factors =
      build_binary(builder, &op_add, times(builder, steps, real(builder, CANDIDATE_STEP)),
                   real(builder, FIRST_CANDIDATE));
  x = build_spread(builder, x, shape, axes_from(rank - 1, 1));
  factors = build_spread(builder, factors, shape, axes_from(0, rank + 1) & ~axes_from(rank - 1, 1));
  Value *levels = nearest_nibbles(builder, times(builder, x, factors));

  Value *dots = reduce_last(builder, times(builder, x, levels), COMBINE_SUM);
  Value *squares = reduce_last(builder, times(builder, levels, levels), COMBINE_SUM);
  Value *scales =
      over(builder, dots, build_binary(builder, &op_maximum, squares, real(builder, 1)));
  Value *gains = times(builder, scales, dots);
  Value *best = spread_last(builder, reduce_last(builder, gains, COMBINE_MAX), gains);
  scales = build_where(builder, build_binary(builder, &op_less, gains, best),
                       real(builder, -INFINITY), scales);
  return times(builder, reduce_last(builder, scales, COMBINE_MAX), extreme);
}

// Blocks

// Scales of 16 bits are bf16, since f16 would lack the range for very small or large weights.
static SnugBlockFormat format_for(BlockScheme scheme, int64_t depth) {
  int bits = scheme == BLOCKS_OF_4_BITS ? 4 : 8;
  SnugBlockFormat format = {
      .bits = bits, .span = SNUG_CHUNK, .scale_type = SNUG_SCALE_BF16, .zero = 1 << (bits - 1)};
  if (scheme == BLOCKS_OF_CHANNELS) {
    format.scale_type = SNUG_SCALE_F32;
    while (format.span < SNUG_LONGEST_BLOCK &&
           size_round_up(depth, SNUG_CHUNK) / format.span % 2 == 0) {
      format.span *= 2;
    }
  }
  return snug_format_for_depth(format, depth);
}

// One for each of spans[N, count, span], in the format's type.
static Value *scales_for(Builder *builder, Value *spans, BlockScheme scheme) {
  Shape shape = shape_part(spans->type.shape, 0, 2);
  switch (scheme) {
  case BLOCKS_OF_4_BITS:
    return build_cast(builder, searched_scale(builder, spans), SNUG_BF16);
  case BLOCKS_OF_8_BITS: // So that rounding the scale cannot push a level out of range.
    return build_cast(
        builder,
        times(builder, largest_scale(builder, spans, last_axis(spans)), real(builder, 1 + 0x1p-8)),
        SNUG_BF16);
  case BLOCKS_OF_CHANNELS:
    break;
  }
  return build_spread(builder, largest_scale(builder, spans, axes_from(1, 2)), shape,
                      axes_from(1, 1));
}

// Joins the entries along the last axis into one word, each at its shift.
static Value *joined(Builder *builder, Value *entries, const uint32_t *shifts) {
  Shape shape = entries->type.shape;
  Value *amounts = build_constant(
      builder, (Type){SNUG_U32, shape_part(shape, shape.rank - 1, shape.rank)}, shifts);
  entries =
      build_binary(builder, &op_shift_left, entries, build_broadcast(builder, amounts, shape));
  return reduce_last(builder, entries, COMBINE_SUM);
}

// Of scales[N, blocks, spans].
static Value *header_words(Builder *builder, Value *scales, const SnugBlockFormat *format) {
  if (scales->type.element == SNUG_F32) {
    return build_bitcast(builder, scales, SNUG_U32);
  }
  static const uint32_t shifts[] = {0, 16};
  Value *entries = build_cast(builder, build_bitcast(builder, scales, SNUG_U16), SNUG_U32);
  return joined(builder, build_padded_blocks(builder, entries, snug_header_words(format), 2),
                shifts);
}

// Of codes[N, blocks, length], which lie in one plane.
static Value *code_words(Builder *builder, Value *codes, const SnugBlockFormat *format) {
  int count = 32 / format->bits;
  uint32_t *shifts = NEW_ARRAY(builder->context, uint32_t, count);
  for (int i = 0; i < count; i++) {
    shifts[i] = (uint32_t)(i % SNUG_QUAD * 8 + snug_quad_shift(format->bits, i / SNUG_QUAD));
  }
  return joined(builder, REGROUPED(builder, codes, 1, format->length / count, count), shifts);
}

// rows[N, depth] as u32[N, blocks, words].
static Value *encoded(Builder *builder, Value *rows, BlockScheme scheme,
                      const SnugBlockFormat *format) {
  int64_t blocks = size_ceil_divide(last_length(rows), format->length);
  int64_t block_spans = format->length / format->span;
  Value *spans = build_padded_blocks(builder, rows, blocks * block_spans, format->span);
  Value *scales = scales_for(builder, spans, scheme);
  Value *levels = over(builder, spans, spread_last(builder, build_widened(builder, scales), spans));
  levels = nearest_bytes(builder, format->bits == 4 ? nearest_nibbles(builder, levels) : levels);
  Value *codes = build_binary(builder, &op_add, build_cast(builder, levels, SNUG_U32),
                              build_scalar(builder, SNUG_U32, (Scalar){.integer = format->zero}));
  Value *parts[] = {
      header_words(builder, REGROUPED(builder, scales, 1, blocks, block_spans), format),
      code_words(builder, REGROUPED(builder, codes, 2, blocks, format->length), format)};
  return build_concat(builder, parts, COUNT_OF(parts), 2);
}

Value *build_in_blocks(Builder *builder, Value *weight, uint32_t depth_axes, const int *axis_order,
                       BlockScheme scheme) {
  Block *block = builder->block;
  builder->block = weight->block;
  int rank = weight->type.shape.rank;
  int depth_rank = __builtin_popcount(depth_axes);
  int order[MAX_RANK];
  int inverse[MAX_RANK];
  for (int i = 0, next[] = {0, rank - depth_rank}; i < rank; i++) {
    order[next[depth_axes >> axis_order[i] & 1]++] = axis_order[i];
  }
  permutation_invert(order, rank, inverse);
  Value *rows = build_transpose(builder, build_cast(builder, weight, SNUG_F32), order);
  Shape shape = rows->type.shape;
  int64_t depth = shape_bound(shape_part(shape, rank - depth_rank, rank));
  SnugBlockFormat format = format_for(scheme, depth);
  Value *words = encoded(builder, REGROUPED(builder, rows, rank, shape_bound(shape) / depth, depth),
                         scheme, &format);

  Value *decoded = build_dequantize(builder, words, format);
  decoded = REGROUPED(builder, decoded, 2, size_round_up(depth, format.length));
  decoded = build_slice_axis(builder, decoded, 1, dim_constant(builder->dims, 0),
                             dim_constant(builder->dims, depth));
  decoded = build_transpose(builder, build_reshape(builder, decoded, shape), inverse);
  builder->block = block;
  return decoded;
}
