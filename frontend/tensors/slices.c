// Turns start:stop:step into a span of an axis, clamped as NumPy clamps it. A limit that is a
// scalar tensor is clamped by tensor operations and then bound to a symbol. Limits that are
// computed in the same way share their symbol, so that k[:pos + 1] and v[:pos + 1] have one length.
#include <string.h>

#include "frontend/eval/evaluate.h"
#include "frontend/tensors/index.h"
#include "frontend/tensors/tensors.h"
#include "frontend/tensors/value_sizes.h"
#include "support/sizes.h"

typedef struct SliceLimit {
  const Value *source;
  const Dim *extent;
  bool is_mirrored;
  const Value *binder;
  const Symbol *symbol;
} SliceLimit;

// Beyond any axis, with room left for arithmetic.
#define FAR ((int64_t)1 << 61)

static int64_t within_far(Object integer) {
  return integer.is_large ? FAR : size_max(size_min(integer.integer, FAR), -FAR);
}

int64_t slice_step(Evaluator *evaluator, const Slice *slice) {
  if (slice->step.kind == OBJECT_NONE) {
    return 1;
  }
  if (unwrap_integer(evaluator, slice->step, "the step of a slice") == 0) {
    FAIL(evaluator, "the step of a slice cannot be 0");
  }
  return within_far(slice->step);
}

// Whether two values are computed alike, judged from at most `*allowance` nodes. `keys` are two
// buffers for the keys of nodes.
static bool same_value(const Value *a, const Value *b, Text *keys, int *allowance) {
  if (a == b) {
    return true;
  }
  const Node *x = a->node;
  const Node *y = b->node;
  if (--*allowance < 0 || !x || !y || x->op != y->op || a->index != b->index || x->block_count ||
      x->operand_count != y->operand_count || (x->op == &op_constant && !value_is_literal(a))) {
    return false;
  }
  for (int i = 0; i < x->operand_count; i++) {
    if (!same_value(x->inputs[i], y->inputs[i], keys, allowance)) {
      return false;
    }
  }
  keys[0].length = keys[1].length = 0;
  node_append_key(&keys[0], x);
  node_append_key(&keys[1], y);
  return keys[0].length == keys[1].length &&
         memcmp(keys[0].bytes, keys[1].bytes, keys[0].length) == 0;
}

bool computed_alike(Evaluator *evaluator, const Value *a, const Value *b) {
  enum { MOST_NODES = 32 };
  return same_value(a, b, evaluator->node_keys, &(int){MOST_NODES});
}

static const Symbol *find_limit(Evaluator *evaluator, SliceLimit wanted) {
  enum { MOST_SEARCHED = 256 };
  int count = evaluator->limits.count;
  for (int i = count - 1; i >= 0 && i >= count - MOST_SEARCHED; i--) {
    const SliceLimit *limit = evaluator->limits.items[i];
    if (limit->extent == wanted.extent && limit->is_mirrored == wanted.is_mirrored &&
        computed_alike(evaluator, limit->source, wanted.source) &&
        block_encloses(limit->binder->block, evaluator->builder->block)) {
      return limit->symbol;
    }
  }
  return NULL;
}

static Value *clamp_scalar(Evaluator *evaluator, Value *scalar, SliceLimit limit) {
  Builder *builder = evaluator->builder;
  if (scalar->type.element == SNUG_U64) {
    Value *far = build_scalar(builder, SNUG_U64, (Scalar){.integer = FAR});
    scalar = build_binary(builder, &op_minimum, scalar, far);
  }
  scalar = build_cast(builder, scalar, SNUG_I64);
  scalar = limit.is_mirrored ? build_unary(builder, &op_not, scalar) : scalar;
  Value *zero = build_scalar(builder, SNUG_I64, (Scalar){0});
  Value *extent = operand_of(evaluator, object_dim(limit.extent), SNUG_I64);
  Value *from_end = build_binary(builder, &op_add, scalar, extent);
  from_end = build_binary(builder, &op_maximum, from_end, zero);
  Value *from_start = build_binary(builder, &op_minimum, scalar, extent);
  return build_where(builder, build_binary(builder, &op_less, scalar, zero), from_end, from_start);
}

static const Dim *bind_limit(Evaluator *evaluator, Value *scalar, const Dim *extent,
                             bool is_mirrored) {
  SliceLimit limit = {.source = scalar, .extent = extent, .is_mirrored = is_mirrored};
  limit.symbol = find_limit(evaluator, limit);
  if (!limit.symbol) {
    limit.symbol = symbol_up_to(SYMBOL_DERIVED, scalar->name ? scalar->name : "length", 0, extent);
    limit.binder = build_bind(evaluator->builder, clamp_scalar(evaluator, scalar, limit),
                              limit.symbol, "the limit {0} of a slice is not from 0 to {1}");
    PUSH(evaluator->context, evaluator->limits,
         COPY_ARRAY(evaluator->context, SliceLimit, &limit, 1));
  }
  return limit.symbol->dim;
}

const Dim *dim_from_end(const Dim *index, const Dim *extent) {
  const Dim *zero = dim_constant(index->table, 0);
  if (dim_at_most(zero, index)) {
    return index;
  }
  const Dim *is_negative =
      dim_min(dim_max(dim_scale(index, -1), zero), dim_constant(index->table, 1));
  return dim_add(index, dim_multiply(is_negative, extent));
}

// A start is clamped only from below and a stop only from above, which is all that the length
// needs. Then x[2:] and x[:-2] have the same polynomial.
static const Dim *position_of(Evaluator *evaluator, Object limit, const Dim *extent, bool is_start,
                              bool is_mirrored) {
  const Dim *zero = dim_constant(evaluator->dims, 0);
  if (limit.kind == OBJECT_NONE) {
    return is_start ? zero : extent;
  }
  if (is_integer_scalar(limit)) {
    return bind_limit(evaluator, tensor_of(evaluator, limit), extent, is_mirrored);
  }
  if (!is_size(limit)) {
    FAIL(evaluator,
         "the limit of a slice must be an integer, a dimension or an integer scalar, not %s",
         describe(evaluator, limit));
  }
  const Dim *dim =
      limit.kind == OBJECT_DIM ? limit.dim : dim_constant(evaluator->dims, within_far(limit));
  dim = is_mirrored ? dim_offset(dim_scale(dim, -1), -1) : dim;
  if (dim->high < 0) {
    return is_start ? dim_subtract(extent, dim_min(dim_scale(dim, -1), extent))
                    : dim_add(extent, dim);
  }
  dim = dim_from_end(dim, extent);
  return is_start ? dim_max(dim, zero) : dim_min(dim, extent);
}

// The dimension that a scalar is known to equal, or null.
static const Dim *known_dim(Evaluator *evaluator, const Value *scalar) {
  const Node *node = scalar->node;
  if (node && node->op == &op_constant) {
    int64_t value = scalar_load(scalar->type.element, node->attributes->data, 0).integer;
    return value > -FAR && value < FAR ? dim_constant(evaluator->dims, value) : NULL;
  }
  return node && node->op == &op_iota ? node->attributes->dim : NULL;
}

// Splits a scalar into what is left, which it returns, and the known terms, added to `*offset`.
static const Value *without_offset(Evaluator *evaluator, const Value *scalar, const Dim **offset) {
  enum { MOST_TERMS = 3 };
  for (int i = 0; i < MOST_TERMS && scalar->node; i++) {
    const Node *node = scalar->node;
    if (node->op != &op_add && node->op != &op_subtract) {
      break;
    }
    int side = node->op == &op_add && known_dim(evaluator, node->inputs[0]) ? 0 : 1;
    const Dim *term = known_dim(evaluator, node->inputs[side]);
    if (!term) {
      break;
    }
    *offset = node->op == &op_add ? dim_add(*offset, term) : dim_subtract(*offset, term);
    scalar = node->inputs[1 - side];
  }
  return scalar;
}

// The c of x[i:i + c] for a tensor i, or null.
static const Dim *window_width(Evaluator *evaluator, const Slice *slice) {
  if (slice->start.kind != OBJECT_TENSOR || slice->stop.kind != OBJECT_TENSOR) {
    return NULL;
  }
  const Value *start = tensor_of(evaluator, slice->start);
  const Value *stop = tensor_of(evaluator, slice->stop);
  const Dim *before = dim_constant(evaluator->dims, 0);
  const Dim *after = before;
  if (stop->node && stop->node->op == &op_add &&
      computed_alike(evaluator, stop->node->inputs[0], start)) {
    return known_dim(evaluator, stop->node->inputs[1]);
  }
  start = without_offset(evaluator, start, &before);
  stop = without_offset(evaluator, stop, &after);
  return computed_alike(evaluator, start, stop) ? dim_subtract(after, before) : NULL;
}

// A negative step walks the mirrored axis forward, on which position p is called -1 - p.
SliceRange slice_span(Evaluator *evaluator, const Slice *slice, const Dim *extent) {
  const Dim *zero = dim_constant(evaluator->dims, 0);
  int64_t step = slice_step(evaluator, slice);
  const Dim *start = position_of(evaluator, slice->start, extent, true, step < 0);
  const Dim *stop = position_of(evaluator, slice->stop, extent, false, step < 0);
  const Dim *length = dim_max(dim_subtract(stop, start), zero);
  const Dim *width = step > 0 ? window_width(evaluator, slice) : NULL;
  if (width && width->low > 0) {
    length = dim_ceil_divide(dim_min(length, width), step);
    map_put(evaluator->context, &evaluator->windows, length, dim_ceil_divide(width, step));
  } else {
    length = dim_ceil_divide(length, step > 0 ? step : -step);
  }
  start = step > 0 ? dim_min(start, extent)
                   : dim_max(dim_subtract(dim_offset(extent, -1), start), zero);
  if (length->high <= 1) {
    step = 1;
  }
  return (SliceRange){dim_checked(evaluator, start), dim_checked(evaluator, length), step};
}
