// Builtins on tensors: the primitives with NumPy's conventions and with every argument checked.
#include "frontend/tensors/tensors.h"

#include <string.h>

#include "frontend/eval/builtins/builtins.h"
#include "frontend/tensors/excess.h"
#include "support/sizes.h"

static Type type_of(Evaluator *evaluator, Object object) {
  if (object.kind == OBJECT_TYPE) {
    return *object.type;
  }
  if (is_number(object)) {
    return (Type){.element = element_of(object)};
  }
  return object.kind == OBJECT_TENSOR ? object.value->type : tensor_of(evaluator, object)->type;
}

static Object builtin_shape(Evaluator *evaluator, const Object *arguments) {
  return list_of_shape(evaluator, type_of(evaluator, arguments[0]).shape);
}

static Object builtin_ndim(Evaluator *evaluator, const Object *arguments) {
  return object_integer(type_of(evaluator, arguments[0]).shape.rank);
}

static Object builtin_size(Evaluator *evaluator, const Object *arguments) {
  Shape shape = type_of(evaluator, arguments[0]).shape;
  if (arguments[1].kind != OBJECT_NONE) {
    int axis = unwrap_axis(evaluator, arguments[1], shape.rank, shape);
    shape = shape_part(shape, axis, axis + 1);
  }
  return object_dim(shape_count(evaluator->dims, shape));
}

static Object builtin_dtype(Evaluator *evaluator, const Object *arguments) {
  return object_element(type_of(evaluator, arguments[0]).element);
}

static Object builtin_is_float(Evaluator *evaluator, const Object *arguments) {
  return object_bool(snug_element_is_float(unwrap_element(evaluator, arguments[0])));
}

// An axis of x, or of x with `added` more axes, counted from the start.
static Object builtin_axis(Evaluator *evaluator, const Object *arguments) {
  Shape shape = type_of(evaluator, arguments[0]).shape;
  int added =
      arguments[2].kind == OBJECT_INTEGER ? (int)size_min(arguments[2].integer, MAX_RANK) : 0;
  return object_integer(unwrap_axis(evaluator, arguments[1], shape.rank + added, shape));
}

Object builtin_cast(Evaluator *evaluator, const Object *arguments) {
  return apply_cast(evaluator, arguments[0], unwrap_element(evaluator, arguments[1]));
}

static Object builtin_rounded(Evaluator *evaluator, const Object *arguments) {
  return object_tensor(excess_rounded(evaluator, tensor_of(evaluator, arguments[0])));
}

static Object builtin_tensor(Evaluator *evaluator, const Object *arguments) {
  Value *value = tensor_of_literal(evaluator, arguments[0], arguments[1]);
  bool has_type = arguments[1].kind == OBJECT_ELEMENT;
  return object_tensor(has_type ? build_cast(evaluator->builder, value, arguments[1].element)
                                : value);
}

static Object builtin_broadcast_to(Evaluator *evaluator, const Object *arguments) {
  Shape sizes = unwrap_shape(evaluator, arguments[1]);
  Value *x = require_sizes(evaluator, tensor_of(evaluator, arguments[0]), sizes);
  return object_tensor(broadcast_to(evaluator, x, shape_clamped(evaluator, sizes)));
}

static Object builtin_broadcast_shapes(Evaluator *evaluator, const Object *arguments) {
  Shape a = unwrap_shape(evaluator, arguments[0]);
  Shape b = unwrap_shape(evaluator, arguments[1]);
  Shape both = a;
  if (!broadcast_shapes(evaluator, a, b, &both)) {
    FAIL(evaluator, "cannot broadcast the shapes %s and %s", shape_text(evaluator->context, a),
         shape_text(evaluator->context, b));
  }
  return list_of_shape(evaluator, both);
}

// `x`, whose axis is required to have this length, and has it in its type.
static Object builtin_with_size(Evaluator *evaluator, const Object *arguments) {
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape shape = x->type.shape;
  int axis = unwrap_axis(evaluator, arguments[1], shape.rank, shape);
  const Dim *length = unwrap_dim(evaluator, arguments[2], "a size");
  return object_tensor(require_shape(evaluator, x, shape_with(shape, axis, length)));
}

static _Noreturn void fail_reshape(Evaluator *evaluator, const Value *x, Shape sizes,
                                   const char *reason) {
  FAIL(evaluator, "cannot reshape %s to %s: %s", type_text(evaluator->context, x->type),
       shape_text(evaluator->context, sizes), reason);
}

// Works out the size that is given as -1.
static Shape infer_size(Evaluator *evaluator, const Value *x, Shape sizes) {
  int free_axis = -1;
  for (int axis = 0; axis < sizes.rank; axis++) {
    if (sizes.dims[axis]->high < 0 && (free_axis >= 0 || !dim_is(sizes.dims[axis], -1))) {
      fail_reshape(evaluator, x, sizes, "one size may be -1, and no other negative");
    }
    free_axis = dim_is(sizes.dims[axis], -1) ? axis : free_axis;
  }
  if (free_axis < 0) {
    return sizes;
  }
  const Dim *count = shape_count(evaluator->dims, x->type.shape);
  const Dim *rest = dim_scale(shape_count(evaluator->dims, sizes), -1);
  if (dim_is(rest, 0)) {
    fail_reshape(evaluator, x, sizes, "beside a size of 0, -1 could be anything");
  }
  narrow_broadcasts(evaluator, count, rest);
  return shape_with(sizes, free_axis, quotient_of_sizes(count, rest));
}

static Object builtin_reshape(Evaluator *evaluator, const Object *arguments) {
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape written = unwrap_dims(evaluator, arguments[1], "a size");
  Shape sizes = infer_size(evaluator, x, written);
  Shape shape = shape_clamped(evaluator, sizes);
  const Dim *count = shape_count(evaluator->dims, x->type.shape);
  const Dim *wanted = shape_count(evaluator->dims, shape);
  if (dims_differ(count, wanted)) {
    fail_reshape(evaluator, x, written,
                 string_format(evaluator->context, "it has %s elements", dim_text(count)));
  }
  x = require_equal(evaluator, require_sizes(evaluator, x, sizes), count, wanted);
  return object_tensor(build_reshape(evaluator->builder, x, shape));
}

static Object builtin_special_sizes(Evaluator *evaluator, const Object *arguments) {
  Shape from = tensor_of(evaluator, arguments[0])->type.shape;
  Shape to = unwrap_dims(evaluator, arguments[1], "a size");
  bool copies = unwrap_bool(evaluator, arguments[2], "`copies`");
  return list_of_shape(evaluator, settle_special_sizes(evaluator, from, to, copies));
}

// One axis or a list of them, as a set of bits. `order` gets them in turn.
static uint32_t unwrap_axes(Evaluator *evaluator, Object axes, Shape shape, int *order) {
  uint32_t bits = 0;
  for (int i = 0; i < (axes.kind == OBJECT_LIST ? count_of(axes) : 1); i++) {
    Object item = axes.kind == OBJECT_LIST ? item_at(axes, i) : axes;
    int axis = unwrap_axis(evaluator, item, shape.rank, shape);
    if (bits & (1U << axis)) {
      FAIL(evaluator, "axis %d of the shape %s is named twice", axis,
           shape_text(evaluator->context, shape));
    }
    bits |= 1U << axis;
    order[i] = axis;
  }
  return bits;
}

static Object builtin_transpose(Evaluator *evaluator, const Object *arguments) {
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape shape = x->type.shape;
  int permutation[MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) {
    permutation[axis] = shape.rank - 1 - axis;
  }
  if (arguments[1].kind != OBJECT_NONE &&
      unwrap_axes(evaluator, arguments[1], shape, permutation) != (1U << shape.rank) - 1) {
    FAIL(evaluator,
         "`transpose` needs all %d axes of %s, but is given %s; `swapaxes` exchanges two",
         shape.rank, type_text(evaluator->context, x->type),
         object_text(evaluator->budget, arguments[1]));
  }
  return object_tensor(build_transpose(evaluator->builder, x, permutation));
}

// Lists of numbers among the parts take the type of the tensors.
static Object builtin_concat(Evaluator *evaluator, const Object *arguments) {
  Object list = unwrap_list(evaluator, arguments[0], "what `concat` joins");

  Object element = object_element(literal_element(evaluator, list));
  Values parts = {0};
  for (int i = 0; i < count_of(list); i++) {
    PUSH(evaluator->context, parts, tensor_of_literal(evaluator, item_at(list, i), element));
  }
  if (parts.count == 0) {
    FAIL(evaluator, "`concat` needs at least one tensor");
  }
  Shape shape = parts.items[0]->type.shape;
  if (shape.rank == 0) {
    FAIL(evaluator, "a scalar has no axis for `concat` to join along; use `stack`");
  }
  int axis = arguments[1].kind == OBJECT_NONE
                 ? 0
                 : unwrap_axis(evaluator, arguments[1], shape.rank, shape);
  return object_tensor(concatenate(evaluator, parts, axis));
}

static Object builtin_split_equally(Evaluator *evaluator, const Object *arguments) {
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape shape = x->type.shape;
  int64_t count = unwrap_integer(evaluator, arguments[1], "the number of sections");
  int axis = unwrap_axis(evaluator, arguments[2], shape.rank, shape);
  if (count < 1 || count > MAX_OPERATIONS) {
    FAIL(evaluator, "the number of sections must be from 1 to %d, not %s", MAX_OPERATIONS,
         object_text(evaluator->budget, arguments[1]));
  }
  const Dim *length = dim_floor_divide(shape.dims[axis], dim_constant(evaluator->dims, count));
  if (dims_differ(shape.dims[axis], dim_scale(length, count))) {
    FAIL(evaluator, "cannot split axis %d of %s into %d equal parts", axis,
         type_text(evaluator->context, x->type), (int)count);
  }
  x = require_equal(evaluator, x, shape.dims[axis], dim_scale(length, count));
  int base = evaluator->stack.count;
  for (int64_t i = 0; i < count; i++) {
    Value *part = build_slice_axis(evaluator->builder, x, axis, dim_scale(length, i), length);
    stack_push(evaluator, object_tensor(part));
  }
  return stack_pop_list(evaluator, base);
}

Combiner unwrap_combiner(Evaluator *evaluator, Object name) {
  const char *word = unwrap_string(evaluator, name, "a combiner");
  word = strcmp(word, "product") == 0 ? combiner_name(COMBINE_PRODUCT) : word;
  for (Combiner combiner = COMBINE_SUM; combiner_op(combiner); combiner++) {
    if (strcmp(word, combiner_name(combiner)) == 0) {
      return combiner;
    }
  }
  FAIL(evaluator, "the combiners are sum, product, max, min and logsumexp, not \"%s\"", word);
}

static Object builtin_reduce(Evaluator *evaluator, const Object *arguments) {
  if (arguments[0].kind == OBJECT_RECORD) {
    FAIL(evaluator, "cannot reduce %s; reduce each of its `leaves`",
         describe(evaluator, arguments[0]));
  }
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape shape = x->type.shape;
  Combiner combiner = unwrap_combiner(evaluator, arguments[1]);
  int order[MAX_RANK];
  uint32_t axes = arguments[2].kind == OBJECT_NONE
                      ? (1U << shape.rank) - 1
                      : unwrap_axes(evaluator, arguments[2], shape, order);
  x = axes ? excess_reduce(evaluator, x, axes, combiner) : x;
  if (!unwrap_bool(evaluator, arguments[3], "`keepdims`")) {
    return object_tensor(x);
  }
  for (int axis = 0; axis < shape.rank; axis++) {
    shape = axes & (1U << axis) ? shape_with(shape, axis, dim_constant(evaluator->dims, 1)) : shape;
  }
  return object_tensor(build_reshape(evaluator->builder, x, shape));
}

static Object builtin_topk(Evaluator *evaluator, const Object *arguments) {
  Value *x = tensor_of(evaluator, arguments[0]);
  Shape shape = x->type.shape;
  Object axis_object = arguments[2].kind == OBJECT_NONE ? object_integer(-1) : arguments[2];
  int axis = unwrap_axis(evaluator, axis_object, shape.rank, shape);
  SizeLimits limits = {.each = shape.dims[axis]};
  const Dim *k = sizes_of_values(evaluator, &arguments[1], 1, limits, "k").dims[0];
  bool largest =
      arguments[3].kind == OBJECT_NONE || unwrap_bool(evaluator, arguments[3], "`largest`");
  const Dim *zero = dim_constant(evaluator->dims, 0);
  x = require_at_most(evaluator, x, zero, k, "k cannot be negative, but is {1}");
  x = require_at_most(
      evaluator, x, k, shape.dims[axis],
      string_format(evaluator->context,
                    "cannot take the top k = {0} from the {1} elements on axis %d of %s", axis,
                    type_text(evaluator->context, x->type)));
  int there[MAX_RANK];
  int back[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    there[i] = i == shape.rank - 1 ? axis : i + (i >= axis);
    back[there[i]] = i;
  }
  Builder *builder = evaluator->builder;
  k = shape_clamped(evaluator, (Shape){1, &k}).dims[0];
  const Node *node = build_topk(builder, build_transpose(builder, x, there), k, largest);
  Object results[] = {object_tensor(build_transpose(builder, node->results[0], back)),
                      object_tensor(build_transpose(builder, node->results[1], back))};
  return list_new(evaluator->budget, results, 2);
}

static Object builtin_matmul(Evaluator *evaluator, const Object *arguments) {
  return object_tensor(apply_matmul(evaluator, arguments[0], arguments[1]));
}

static Object builtin_einsum(Evaluator *evaluator, const Object *arguments) {
  const char *equation = unwrap_string(evaluator, arguments[0], "the equation of `einsum`");
  Object operands = unwrap_list(evaluator, arguments[1], "the operands");
  bool stretches =
      arguments[2].kind != OBJECT_NONE && unwrap_bool(evaluator, arguments[2], "`stretches`");
  return object_tensor(apply_einsum(evaluator, equation, operands, stretches));
}

static Object builtin_precomputed(Evaluator *evaluator, const Object *arguments) {
  return object_tensor(precomputed(evaluator, tensor_of(evaluator, arguments[0])));
}

const Builtin tensor_builtins[] = {
    {"shape", builtin_shape, 1, {"x"}, NULL},
    {"ndim", builtin_ndim, 1, {"x"}, NULL},
    {"size", builtin_size, 1, {"x", "axis"}, NULL},
    {"dtype", builtin_dtype, 1, {"x"}, NULL},
    {"cast", builtin_cast, 2, {"x", "dtype"}, NULL},
    {"tensor", builtin_tensor, 1, {"values", "dtype"}, NULL},
    {"broadcast_to", builtin_broadcast_to, 2, {"x", "shape"}, NULL},
    {"broadcast_shapes", builtin_broadcast_shapes, 2, {"a", "b"}, NULL},
    {"concat", builtin_concat, 1, {"parts", "axis"}, NULL},
    {"topk", builtin_topk, 2, {"x", "k", "axis", "largest"}, NULL},
    {"matmul", builtin_matmul, 2, {"a", "b"}, NULL},
    {"_is_float", builtin_is_float, 1, {"dtype"}, NULL},
    {"_rounded", builtin_rounded, 1, {"x"}, NULL},
    {"_axis", builtin_axis, 2, {"x", "axis", "added"}, NULL},
    {"_with_size", builtin_with_size, 3, {"x", "axis", "size"}, NULL},
    {"_reshape", builtin_reshape, 2, {"x", "shape"}, NULL},
    {"_transpose", builtin_transpose, 2, {"x", "axes"}, NULL},
    {"_split_equally", builtin_split_equally, 3, {"x", "sections", "axis"}, NULL},
    {"_reduce", builtin_reduce, 4, {"x", "combiner", "axis", "keepdims"}, NULL},
    {"_einsum", builtin_einsum, 2, {"equation", "operands", "stretches"}, NULL},
    {"_precomputed", builtin_precomputed, 1, {"x"}, NULL},
    {"_special_sizes", builtin_special_sizes, 3, {"x", "sizes", "copies"}, NULL},
    {0},
};
