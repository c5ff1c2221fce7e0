// Elementwise operations: maps them over trees, folds them on numbers, and otherwise finds the
// operands' common type and shape. A scalar is passed to the node as it is, without a broadcast.
#include <math.h>

#include "frontend/tensors/excess.h"
#include "frontend/tensors/tensors.h"

typedef struct Application {
  Evaluator *evaluator;
  const Op *op;
} Application;

static unsigned class_of(Element element) {
  return snug_element_is_float(element)    ? TAKES_FLOAT
         : snug_element_is_signed(element) ? TAKES_SIGNED
         : element == SNUG_BOOL            ? TAKES_BOOL
                                           : TAKES_UNSIGNED;
}

static void check_takes(Evaluator *evaluator, const Op *op, Object operand, Element element) {
  if (op->takes & class_of(element)) {
    return;
  }
  const char *found = describe(evaluator, operand);
  if (op == &op_divide) {
    FAIL(evaluator, "`/` takes floats, not %s; use `//` for integers, or cast(x, f32)", found);
  }
  const char *wanted = op == &op_hash                   ? "u64"
                       : op->takes == TAKES_FLOAT       ? "floats"
                       : (op->takes & TAKES_FLOAT) != 0 ? "numbers"
                                                        : "integers";
  FAIL(evaluator, "`%s` takes %s, not %s; convert it with `cast`", op->name, wanted, found);
}

// Broadcasts the operands, and builds the node.
static Value *build_elementwise(Evaluator *evaluator, const Op *op, Value **values, int count) {
  Shape shape = {0};
  bool broadcasts = true;
  for (int i = 0; i < count && broadcasts; i++) {
    broadcasts = broadcast_shapes(evaluator, shape, values[i]->type.shape, &shape);
  }
  if (!broadcasts) {
    Text types = text_new(evaluator->context);
    for (int i = 0; i < count; i++) {
      text_format(&types, "%s%s", i ? " with " : "",
                  type_text(evaluator->context, values[i]->type));
    }
    FAIL(evaluator, "cannot broadcast %s", text_string(&types));
  }
  for (int i = 0; i < count; i++) {
    if (values[i]->type.shape.rank > 0) {
      values[i] = broadcast_to(evaluator, values[i], shape);
    }
  }
  return builder_add(evaluator->builder, op, values, count, NULL)->results[0];
}

// No type holds both a u64 and a signed integer. A negative one is below every u64, and the others
// compare as u64.
static Value *compare_with_u64(Evaluator *evaluator, const Op *op, Value **values) {
  Builder *builder = evaluator->builder;
  int side = snug_element_is_signed(values[0]->type.element) ? 0 : 1;
  Value *zero = build_scalar(builder, values[side]->type.element, (Scalar){0});
  bool negative_passes = op == &op_not_equal || (op != &op_equal && side == 0);
  Value *guard = negative_passes ? build_binary(builder, &op_less, values[side], zero)
                                 : build_binary(builder, &op_less_equal, zero, values[side]);
  values[side] = build_cast(builder, values[side], SNUG_U64);
  Value *both[] = {guard, build_elementwise(evaluator, op, values, 2)};
  return build_elementwise(evaluator, negative_passes ? &op_or : &op_and, both, 2);
}

static Value *compare_integers(Evaluator *evaluator, const Op *op, Value **values) {
  Element a = values[0]->type.element;
  Element b = values[1]->type.element;
  Element common = snug_element_bytes(a) > snug_element_bytes(b) ? a : b;
  if (snug_element_is_signed(a) != snug_element_is_signed(b)) {
    if (a == SNUG_U64 || b == SNUG_U64) {
      return compare_with_u64(evaluator, op, values);
    }
    bool is_wide = a == SNUG_U32 || b == SNUG_U32 || common == SNUG_I64;
    common = is_wide ? SNUG_I64 : SNUG_I32;
  }
  values[0] = build_cast(evaluator->builder, values[0], common);
  values[1] = build_cast(evaluator->builder, values[1], common);
  return build_elementwise(evaluator, op, values, 2);
}

// The operand that decides the type: a tensor, or else a number of the widest kind.
static Object deciding_operand(Object a, Object b) {
  if (a.kind == OBJECT_TENSOR || b.kind == OBJECT_TENSOR) {
    return a.kind == OBJECT_TENSOR ? a : b;
  }
  return is_float_number(b) || a.kind == OBJECT_BOOL ? b : a;
}

static Value *condition_operand(Evaluator *evaluator, Object condition) {
  if (element_of(condition) != SNUG_BOOL) {
    FAIL(evaluator, "the condition of `where` must be bool, not %s; compare it, as in x != 0",
         describe(evaluator, condition));
  }
  return tensor_of(evaluator, condition);
}

// A dimension that is compared need not fit the tensor's type.
static Value *typed_operand(Evaluator *evaluator, Object operand, Element element,
                            bool is_compared) {
  bool is_wide = is_compared && operand.kind == OBJECT_DIM && !dim_fits(operand.dim, element);
  return operand_of(evaluator, operand, is_wide ? SNUG_I64 : element);
}

// Whether a number that meets a 16-bit float is taken as an f32. A dimension always is, since it
// may be beyond the range. So is a factor that is such a size or is tiny, and any number of the
// library's.
static bool is_wide_number(const Evaluator *evaluator, const Op *op, Object number,
                           Element element) {
  if (number.kind == OBJECT_DIM || number.kind == OBJECT_FORMULA) {
    return true;
  }
  double value = number.kind == OBJECT_FLOAT ? number.real : (double)integer_of(number);
  double rounded = scalar_cast(SNUG_F64, element, (Scalar){.real = value}).real;
  if (op->gives_bool || rounded == value || isnan(value)) {
    return false;
  }
  bool is_in_range =
      fabs(rounded - value) <= fabs(value) * (element == SNUG_F16 ? 0x1p-11 : 0x1p-8);
  bool is_too_large = number.kind == OBJECT_FLOAT && isinf(rounded); // That is an error.
  return evaluator->excess ||
         (!is_in_range && !is_too_large && (op == &op_multiply || op == &op_divide));
}

// Whether an operation on 16-bit floats has an operand that 16 bits do not hold.
static bool computes_wide(Evaluator *evaluator, const Op *op, const Object *operands,
                          Element element) {
  bool is_wide = false;
  for (int i = op == &op_where; i < op->arity; i++) {
    Object operand = operands[i];
    if (operand.kind == OBJECT_TENSOR && element_of(operand) != element) {
      return false;
    }
    is_wide |= operand.kind == OBJECT_TENSOR ? has_excess(evaluator, operand.value)
                                             : is_wide_number(evaluator, op, operand, element);
  }
  return is_wide;
}

static Object apply_at_run_time(Evaluator *evaluator, const Op *op, const Object *operands,
                                bool has_tensor) {
  int first = op == &op_where ? 1 : 0;
  int last = op->arity - 1;
  Object decider = deciding_operand(operands[first], operands[last]);
  Element element = element_of(decider);
  bool is_formula = !has_tensor && (is_float_number(decider) || op->takes == TAKES_FLOAT);
  if (!has_tensor) {
    element = op == &op_hash ? SNUG_U64 : is_formula ? SNUG_F64 : element;
  }
  check_takes(evaluator, op, decider, element);
  bool compares_integers = op->gives_bool && snug_element_is_integer(element);
  bool is_wide = snug_element_is_half(element) && computes_wide(evaluator, op, operands, element);
  Element computed = is_wide ? SNUG_F32 : element;
  Value *left = typed_operand(evaluator, operands[first], computed, compares_integers);
  Value *right =
      first == last ? left : typed_operand(evaluator, operands[last], computed, compares_integers);
  if (is_wide) {
    left = excess_widened(evaluator, left);
    right = excess_widened(evaluator, right);
  }
  Element a = left->type.element;
  Element b = right->type.element;
  if (a != b && compares_integers && snug_element_is_integer(a) && snug_element_is_integer(b)) {
    return object_tensor(compare_integers(evaluator, op, (Value *[]){left, right}));
  }
  if (a != b) {
    FAIL(evaluator, "`%s` needs one element type, but is given %s and %s; convert one with `cast`",
         op->name, describe(evaluator, operands[first]), describe(evaluator, operands[last]));
  }
  Value *result =
      first ? build_elementwise(evaluator, op,
                                (Value *[]){condition_operand(evaluator, operands[0]), left, right},
                                3)
            : build_elementwise(evaluator, op, (Value *[]){left, right}, first == last ? 1 : 2);
  result = op->gives_bool ? result : excess_result(evaluator, result, element);
  return (Object){is_formula && !op->gives_bool ? OBJECT_FORMULA : OBJECT_TENSOR, .value = result};
}

static Object apply_to_leaves(void *data, const Object *leaves, int count) {
  const Application *application = data;
  Evaluator *evaluator = application->evaluator;
  const Op *op = application->op;
  bool has_tensor = false;
  for (int i = 0; i < count; i++) {
    if (!is_numeric(leaves[i])) {
      FAIL(evaluator, "`%s` takes numbers and tensors, not %s", op->name,
           describe(evaluator, leaves[i]));
    }
    has_tensor |= leaves[i].kind == OBJECT_TENSOR;
  }
  Object result = leaves[0];
  if (!has_tensor && fold_numbers(evaluator, op, leaves, &result)) {
    return result;
  }
  bool rounds = op == &op_floor || op == &op_ceil || op == &op_round;
  if (rounds && snug_element_is_integer(element_of(leaves[0]))) {
    return leaves[0];
  }
  return apply_at_run_time(evaluator, op, leaves, has_tensor);
}

Object apply_elementwise(Evaluator *evaluator, const Op *op, const Object *operands) {
  for (int i = 0; i < op->arity; i++) {
    if (operands[i].kind == OBJECT_LIST && !tree_has_tensor(evaluator->budget, operands[i])) {
      FAIL(evaluator, "arithmetic on a list without tensors: `[*a, *b]` joins lists, and "
                      "`tensor(list)` makes a tensor of one");
    }
  }
  return tree_map(evaluator->budget, operands, op->arity, apply_to_leaves,
                  &(Application){evaluator, op});
}
