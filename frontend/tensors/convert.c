// Gives numbers their element types, and makes tensors of literals.
#include <math.h>

#include "frontend/tensors/excess.h"
#include "frontend/tensors/tensors.h"

Element element_of(Object object) {
  if (object.kind == OBJECT_TENSOR) {
    return object.value->type.element;
  }
  return object.kind == OBJECT_BOOL ? SNUG_BOOL : is_float_number(object) ? SNUG_F32 : SNUG_I64;
}

// A value that top-level code computed is copied into the function that uses it.
static Value *local_value(Evaluator *evaluator, Value *value) {
  Builder *builder = evaluator->builder;
  return value->block->function == builder->function ? value : builder_import(builder, value);
}

static Integer highest_integer(Element element) {
  return element == SNUG_U64 ? (Integer)UINT64_MAX : (Integer)scalar_highest(element).integer;
}

static Scalar scalar_of(Object number, Element element) {
  if (number.kind == OBJECT_FLOAT) {
    return scalar_cast(SNUG_F64, element, (Scalar){.real = number.real});
  }
  return scalar_cast(number.is_large ? SNUG_U64 : SNUG_I64, element,
                     (Scalar){.integer = number.integer});
}

static void check_float_meets_float(Evaluator *evaluator, Object number, Element element) {
  if (is_float_number(number) && !snug_element_is_float(element)) {
    FAIL(evaluator, "%s cannot meet a tensor of %s; convert the tensor, as in cast(x, f32)",
         describe(evaluator, number), snug_element_name(element));
  }
}

// A boolean, an integer or a float, which must fit.
static Scalar literal_scalar(Evaluator *evaluator, Object number, Element element) {
  check_float_meets_float(evaluator, number, element);
  Scalar scalar = scalar_of(number, element);
  bool fits = snug_element_is_float(element)
                  ? !isinf(scalar.real) || (number.kind == OBJECT_FLOAT && isinf(number.real))
                  : integer_of(number) >= scalar_lowest(element).integer &&
                        integer_of(number) <= highest_integer(element);
  if (!fits) {
    FAIL(evaluator, "%s does not fit in %s", describe(evaluator, number),
         snug_element_name(element));
  }
  return scalar;
}

bool dim_fits(const Dim *dim, Element element) {
  return snug_element_is_float(element) ||
         (dim->low >= scalar_lowest(element).integer && dim->high <= highest_integer(element));
}

static Value *dim_scalar(Evaluator *evaluator, const Dim *dim, Element element) {
  Value *scalar = build_iota(evaluator->builder, (Type){.element = element}, dim);
  if (dim_fits(dim, element)) {
    return scalar;
  }
  const char *message = string_format(evaluator->context, "%s does not fit in %s: {0} is above {1}",
                                      dim_text(dim), snug_element_name(element));
  const Dim *lowest = dim_constant(evaluator->dims, scalar_lowest(element).integer);
  scalar = require_at_most(evaluator, scalar, lowest, dim, message);
  if (element == SNUG_U64) {
    return scalar;
  }
  const Dim *highest = dim_constant(evaluator->dims, scalar_highest(element).integer);
  return require_at_most(evaluator, scalar, dim, highest, message);
}

Value *operand_of(Evaluator *evaluator, Object object, Element element) {
  if (!is_numeric(object)) {
    FAIL(evaluator, "expected a tensor or a number, but found %s", describe(evaluator, object));
  }
  if (object.kind == OBJECT_TENSOR) {
    return local_value(evaluator, object.value);
  }
  if (object.kind == OBJECT_DIM) {
    return dim_scalar(evaluator, object.dim, element);
  }
  if (object.kind == OBJECT_FORMULA) {
    check_float_meets_float(evaluator, object, element);
    return build_cast(evaluator->builder, local_value(evaluator, object.value), element);
  }
  return build_scalar(evaluator->builder, element, literal_scalar(evaluator, object, element));
}

Value *tensor_of(Evaluator *evaluator, Object object) {
  return object.kind == OBJECT_LIST ? tensor_of_literal(evaluator, object, object_none())
                                    : operand_of(evaluator, object, element_of(object));
}

// What a walk over a literal's leaves has found.
typedef struct LiteralSummary {
  Object typical; // The first tensor, or else a number of the widest kind.
  bool is_constant;
} LiteralSummary;

static void survey_literal(Evaluator *evaluator, Object literal, LiteralSummary *summary) {
  budget_spend(evaluator->budget, 1);
  if (literal.kind == OBJECT_LIST) {
    for (int i = 0; i < count_of(literal); i++) {
      survey_literal(evaluator, item_at(literal, i), summary);
    }
    return;
  }
  if (!is_numeric(literal)) {
    FAIL(evaluator, "a tensor is made of numbers, not of %s", describe(evaluator, literal));
  }
  summary->is_constant &= literal.kind <= OBJECT_FLOAT;
  Object typical = summary->typical;
  bool is_wider = literal.kind == OBJECT_TENSOR || is_float_number(literal) ||
                  typical.kind == OBJECT_NONE || typical.kind == OBJECT_BOOL;
  if (is_wider && typical.kind != OBJECT_TENSOR) {
    summary->typical = literal;
  }
}

// Checks the literal against the shape from `axis` on, and stores its numbers if there is `data`.
static void store_literal(Evaluator *evaluator, Object literal, Type type, int axis, void *data,
                          int64_t *position) {
  bool is_list = literal.kind == OBJECT_LIST;
  if (is_list != (axis < type.shape.rank) ||
      (is_list && !dim_is(type.shape.dims[axis], count_of(literal)))) {
    FAIL(evaluator, "the rows of this tensor differ in length: %s does not suit the shape %s",
         describe(evaluator, literal), shape_text(evaluator->context, type.shape));
  }
  for (int i = 0; is_list && i < count_of(literal); i++) {
    store_literal(evaluator, item_at(literal, i), type, axis + 1, data, position);
  }
  if (!is_list && data) {
    scalar_store(type.element, data, *position, literal_scalar(evaluator, literal, type.element));
  }
  *position += !is_list;
}

static Value *constant_of_literal(Evaluator *evaluator, Object literal, Element element) {
  const Dim *dims[MAX_TREE_DEPTH];
  int rank = 0;
  for (Object row = literal; row.kind == OBJECT_LIST;) {
    dims[rank++] = dim_constant(evaluator->dims, count_of(row));
    row = count_of(row) ? item_at(row, 0) : object_none();
  }
  Type type = {element, shape_new(evaluator->dims, dims, rank)};
  int64_t count = 0;
  store_literal(evaluator, literal, type, 0, NULL, &count);
  void *data = budget_allocate(evaluator->budget, (int)count, (size_t)snug_element_bytes(element));
  store_literal(evaluator, literal, type, 0, data, &(int64_t){0});
  return build_constant(evaluator->builder, type, data);
}

Element literal_element(Evaluator *evaluator, Object literal) {
  LiteralSummary summary = {0};
  survey_literal(evaluator, literal, &summary);
  return summary.typical.kind == OBJECT_NONE ? SNUG_F32 : element_of(summary.typical);
}

Value *tensor_of_literal(Evaluator *evaluator, Object literal, Object element) {
  LiteralSummary summary = {.is_constant = true};
  survey_literal(evaluator, literal, &summary);
  if (element.kind == OBJECT_NONE) {
    element = object_element(literal_element(evaluator, literal));
  }
  Element type = unwrap_element(evaluator, element);
  if (summary.is_constant) {
    return constant_of_literal(evaluator, literal, type);
  }
  if (literal.kind != OBJECT_LIST) {
    return operand_of(evaluator, literal, type);
  }
  Values rows = {0};
  for (int i = 0; i < count_of(literal); i++) {
    Value *row = tensor_of_literal(evaluator, item_at(literal, i), element);
    if (i > 0 && shapes_differ(row->type.shape, shape_part(rows.items[0]->type.shape, 1,
                                                           rows.items[0]->type.shape.rank))) {
      FAIL(evaluator, "cannot stack %s on %s: their shapes differ",
           type_text(evaluator->context, row->type), describe(evaluator, item_at(literal, 0)));
    }
    PUSH(evaluator->context, rows, insert_axes(evaluator, row, 0, 1));
  }
  return concatenate(evaluator, rows, 0);
}

Value *conform(Evaluator *evaluator, Object object, Type type, const char *name,
               const char *circumstance) {
  bool suits = object.kind == OBJECT_TENSOR
                   ? element_of(object) == type.element &&
                         !shapes_differ(object.value->type.shape, type.shape)
                   : is_number(object) && type.shape.rank == 0 &&
                         (!is_float_number(object) || snug_element_is_float(type.element));
  if (!suits) {
    FAIL(evaluator, "`%s` must be %s%s, but is given %s", name, type_text(evaluator->context, type),
         circumstance, describe(evaluator, object));
  }
  return require_shape(evaluator, operand_of(evaluator, object, type.element), type.shape);
}

typedef struct Cast {
  Evaluator *evaluator;
  Element element;
} Cast;

// Unlike a literal that meets a tensor, a number that is cast wraps or is truncated to fit.
static Object cast_leaf(void *data, const Object *leaves, int count) {
  (void)count;
  const Cast *cast = data;
  Builder *builder = cast->evaluator->builder;
  Object leaf = leaves[0];
  bool keeps_excess = cast->evaluator->excess && snug_element_is_half(cast->element);
  if (leaf.kind == OBJECT_DIM && !keeps_excess) {
    return object_tensor(build_iota(builder, (Type){.element = cast->element}, leaf.dim));
  }
  if (is_number(leaf) && leaf.kind != OBJECT_FORMULA && !keeps_excess) {
    return object_tensor(build_scalar(builder, cast->element, scalar_of(leaf, cast->element)));
  }
  return object_tensor(
      excess_cast(cast->evaluator, operand_of(cast->evaluator, leaf, SNUG_F64), cast->element));
}

Object apply_cast(Evaluator *evaluator, Object object, Element element) {
  if (object.kind == OBJECT_LIST && count_of(object) &&
      !tree_has_tensor(evaluator->budget, object)) {
    return object_tensor(tensor_of_literal(evaluator, object, object_element(element)));
  }
  return tree_map(evaluator->budget, &object, 1, cast_leaf, &(Cast){evaluator, element});
}
