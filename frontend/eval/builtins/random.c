// Random bits, as a pure hash of explicit operands: the seed, the draw's place in its entry or
// declaration, the round of each enclosing loop, and the element's position. No pass can change a
// draw, and no two draws look alike. The library turns the bits into distributions.
#include <string.h>

#include "frontend/eval/builtins/builtins.h"
#include "frontend/eval/declarations.h"
#include "frontend/tensors/tensors.h"

static Value *u64_scalar(Builder *builder, uint64_t bits) {
  return build_scalar(builder, SNUG_U64, (Scalar){.integer = (int64_t)bits});
}

static Value *hash_rounds(Builder *builder, Value *key, const ControlRegion *region) {
  if (!region) {
    return key;
  }
  key = hash_rounds(builder, key, region->parent);
  if (!region->round) {
    return key;
  }
  Value *round = build_iota(builder, (Type){.element = SNUG_U64}, region->round->dim);
  return build_binary(builder, &op_hash, key, round);
}

static Value *key_of_next_draw(Evaluator *evaluator) {
  Builder *builder = evaluator->builder;
  const char *owner = evaluator->draws.owner;
  Value *seed = owner ? build_seed(builder) : build_global(builder, constant_seed(evaluator));
  uint64_t place[] = {owner ? hash_bytes(owner, strlen(owner)) : 0, evaluator->draws.count++};
  Value *key =
      build_binary(builder, &op_hash, seed, u64_scalar(builder, hash_bytes(place, sizeof place)));
  return hash_rounds(builder, key, evaluator->region);
}

static Value *row_major_positions(Evaluator *evaluator, Shape shape) {
  Builder *builder = evaluator->builder;
  Value *positions = NULL;
  const Dim *stride = dim_constant(builder->dims, 1);
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    Type type = {SNUG_U64, shape_part(shape, axis, axis + 1)};
    Value *term = build_iota(builder, type, dim_constant(builder->dims, 0));
    if (!dim_is(stride, 1)) {
      term = build_binary(builder, &op_multiply, term,
                          operand_of(evaluator, object_dim(stride), SNUG_U64));
    }
    term = build_broadcast(builder, insert_axes(evaluator, term, 1, shape.rank - 1 - axis), shape);
    positions = positions ? build_binary(builder, &op_add, term, positions) : term;
    stride = dim_multiply(stride, shape.dims[axis]);
  }
  return positions ? positions : u64_scalar(builder, 0);
}

static Object builtin_random_bits(Evaluator *evaluator, const Object *arguments) {
  Shape sizes = unwrap_shape(evaluator, arguments[0]);
  Value *key = require_sizes(evaluator, key_of_next_draw(evaluator), sizes);
  Value *positions = row_major_positions(evaluator, shape_clamped(evaluator, sizes));
  return object_tensor(build_binary(evaluator->builder, &op_hash, key, positions));
}

const Builtin random_builtins[] = {
    {"random_bits", builtin_random_bits, 1, {"shape"}, NULL},
    {0},
};
