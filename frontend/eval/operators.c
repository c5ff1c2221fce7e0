// Evaluates the language's operators. Most become an elementwise primitive; the others work on
// compile-time objects such as lists and strings.
#include <math.h>
#include <string.h>

#include "frontend/eval/evaluate.h"
#include "frontend/tensors/excess.h"
#include "frontend/tensors/tensors.h"

static Object apply(Evaluator *evaluator, const Op *op, Object left, Object right) {
  return apply_elementwise(evaluator, op, (Object[]){left, right});
}

// For `and`, `or` and `not`, which work element by element on tensors.
static Object truth_of(Evaluator *evaluator, Object object) {
  if (object.kind != OBJECT_TENSOR) {
    return condition_of(evaluator, object);
  }
  return apply_cast(evaluator, object, SNUG_BOOL);
}

Object apply_unary(Evaluator *evaluator, Operation operation, Object operand) {
  if (operation == OPERATION_POSITIVE && is_numeric(operand)) {
    return operand;
  }
  if (operation == OPERATION_NOT) {
    operand = truth_of(evaluator, operand);
  }
  const Op *op = operation == OPERATION_NEGATIVE   ? &op_negative
                 : operation == OPERATION_POSITIVE ? &op_copy
                                                   : &op_not;
  return apply_elementwise(evaluator, op, &operand);
}

// Numbers are equal by value, and lists and records item by item. Dimensions must be provably so.
static bool are_equal(Evaluator *evaluator, Object a, Object b) {
  Object result = object_bool(false);
  if (is_number(a) && is_number(b)) {
    return fold_numbers(evaluator, &op_equal, (Object[]){a, b}, &result) && result.integer;
  }
  if (!is_collection(a) || a.kind != b.kind || count_of(a) != count_of(b)) {
    return object_same(evaluator->budget, a, b);
  }
  for (int i = 0; i < count_of(a); i++) {
    budget_spend(evaluator->budget, 1);
    int other = a.kind == OBJECT_RECORD ? record_find(b, key_at(a, i)) : i;
    if (other < 0 || !are_equal(evaluator, item_at(a, i), item_at(b, other))) {
      return false;
    }
  }
  return true;
}

static Object apply_equality(Evaluator *evaluator, const Op *op, Object a, Object b) {
  bool is_elementwise = is_number(a) && is_number(b);
  if ((is_numeric(a) || is_collection(a)) && (is_numeric(b) || is_collection(b))) {
    is_elementwise |=
        tree_has_tensor(evaluator->budget, a) || tree_has_tensor(evaluator->budget, b);
  }
  return is_elementwise ? apply(evaluator, op, a, b)
                        : object_bool(are_equal(evaluator, a, b) == (op == &op_equal));
}

static Object apply_order(Evaluator *evaluator, const Op *op, Object a, Object b) {
  if (a.kind == OBJECT_STRING && b.kind == OBJECT_STRING) {
    return object_bool(strcmp(a.string, b.string) < (op == &op_less_equal));
  }
  return apply(evaluator, op, a, b);
}

static Object apply_in(Evaluator *evaluator, Object item, Object container) {
  if (container.kind == OBJECT_RECORD) {
    return object_bool(record_find(container, unwrap_string(evaluator, item, "a key")) >= 0);
  }
  if (container.kind == OBJECT_STRING) {
    return object_bool(strstr(container.string, unwrap_string(evaluator, item, "a substring")));
  }
  if (container.kind != OBJECT_LIST || item.kind == OBJECT_TENSOR) {
    FAIL(evaluator,
         "`in` works at compile time, on a list, a record or a string; it cannot look "
         "for %s in %s",
         describe(evaluator, item), describe(evaluator, container));
  }
  Object found = object_bool(false);
  for (int i = 0; i < count_of(container) && !(found.kind == OBJECT_BOOL && found.integer); i++) {
    Object other = item_at(container, i);
    budget_spend(evaluator->budget, 1);
    if (other.kind == OBJECT_TENSOR) {
      FAIL(evaluator, "`in` works at compile time, so it cannot look at tensors");
    }
    found = apply(evaluator, &op_or, found, apply_equality(evaluator, &op_equal, item, other));
  }
  return found;
}

static Object apply_add(Evaluator *evaluator, Object a, Object b) {
  if (a.kind != OBJECT_STRING && b.kind != OBJECT_STRING) {
    return apply(evaluator, &op_add, a, b);
  }
  if (a.kind != b.kind) {
    FAIL(evaluator, "cannot join %s and %s; `str` makes a string of anything",
         describe(evaluator, a), describe(evaluator, b));
  }
  budget_reserve(evaluator->budget, strlen(a.string) + strlen(b.string));
  return object_string(string_format(evaluator->context, "%s%s", a.string, b.string));
}

// The square root, but positive at -0 and at -inf, as powers are.
static Object positive_root(Evaluator *evaluator, Object x) {
  Object infinity = object_float(INFINITY);
  Object choice[] = {apply(evaluator, &op_equal, x, object_float(-INFINITY)), infinity,
                     apply(evaluator, &op_add, x, object_integer(0))};
  Object radicand = apply_elementwise(evaluator, &op_where, choice);
  return apply_elementwise(evaluator, &op_sqrt, &radicand);
}

// A small whole power is a few multiplications, which are faster and exact for a negative base.
static Object raise_leaf(void *data, const Object *leaves, int count) {
  enum { HIGHEST_POWER = 8 };
  (void)count;
  Evaluator *evaluator = data;
  Object base = leaves[0];
  Object exponent = leaves[1];
  Element element = element_of(base);
  double power = exponent.kind == OBJECT_INTEGER ? (double)integer_of(exponent)
                 : exponent.kind == OBJECT_FLOAT && snug_element_is_float(element) ? exponent.real
                                                                                   : 0;
  if (base.kind != OBJECT_TENSOR || element == SNUG_BOOL) {
    return apply(evaluator, &op_power, base, exponent);
  }
  if (power == 0.5) {
    return apply_elementwise(evaluator, &op_sqrt, &base);
  }
  if (snug_element_is_float(element) && (power == -0.5 || power == -1 || power == -2)) {
    Object root = power == -0.5 ? positive_root(evaluator, base) : base;
    Object inverse = apply(evaluator, &op_divide, object_integer(1), root);
    return power == -2 ? apply(evaluator, &op_multiply, inverse, inverse) : inverse;
  }
  if (power < 1 || power > HIGHEST_POWER || power != floor(power)) {
    return apply(evaluator, &op_power, base, exponent);
  }
  Object product = object_none();
  for (int bits = (int)power; bits > 0; bits /= 2) {
    if (bits % 2) {
      product = product.kind == OBJECT_NONE ? base : apply(evaluator, &op_multiply, product, base);
    }
    base = bits > 1 ? apply(evaluator, &op_multiply, base, base) : base;
  }
  return product;
}

// Its multiplications are one operation to the program, and so round once.
static Object apply_power(Evaluator *evaluator, Object base, Object exponent) {
  bool is_two = base.kind == OBJECT_FLOAT ? base.real == 2
                                          : base.kind == OBJECT_INTEGER && integer_of(base) == 2;
  if (is_two && exponent.kind == OBJECT_TENSOR && snug_element_is_float(element_of(exponent))) {
    return apply_elementwise(evaluator, &op_exp2, &exponent);
  }
  if (!is_number(exponent) || !tree_has_tensor(evaluator->budget, base)) {
    return apply(evaluator, &op_power, base, exponent);
  }
  Excess own;
  Excess *outer = excess_enter(evaluator, true, &own);
  Object power = tree_map(evaluator->budget, (Object[]){base, exponent}, 2, raise_leaf, evaluator);
  evaluator->excess = outer;
  return power;
}

Object apply_binary(Evaluator *evaluator, Operation operation, Object left, Object right) {
  switch (operation) {
  case OPERATION_ADD:
    return apply_add(evaluator, left, right);
  case OPERATION_SUBTRACT:
    return apply(evaluator, &op_subtract, left, right);
  case OPERATION_MULTIPLY:
    return apply(evaluator, &op_multiply, left, right);
  case OPERATION_DIVIDE:
    return apply(evaluator, &op_divide, left, right);
  case OPERATION_FLOOR_DIVIDE:
    return apply(evaluator, &op_floor_divide, left, right);
  case OPERATION_MODULO:
    return apply(evaluator, &op_modulo, left, right);
  case OPERATION_POWER:
    return apply_power(evaluator, left, right);
  case OPERATION_MATMUL:
    return object_tensor(apply_matmul(evaluator, left, right));
  case OPERATION_BIT_AND:
    return apply(evaluator, &op_and, left, right);
  case OPERATION_BIT_OR:
    return apply(evaluator, &op_or, left, right);
  case OPERATION_BIT_XOR:
    return apply(evaluator, &op_xor, left, right);
  case OPERATION_SHIFT_LEFT:
    return apply(evaluator, &op_shift_left, left, right);
  case OPERATION_SHIFT_RIGHT:
    return apply(evaluator, &op_shift_right, left, right);
  case OPERATION_EQUAL:
    return apply_equality(evaluator, &op_equal, left, right);
  case OPERATION_NOT_EQUAL:
    return apply_equality(evaluator, &op_not_equal, left, right);
  case OPERATION_LESS:
    return apply_order(evaluator, &op_less, left, right);
  case OPERATION_LESS_EQUAL:
    return apply_order(evaluator, &op_less_equal, left, right);
  case OPERATION_GREATER:
    return apply_order(evaluator, &op_less, right, left);
  case OPERATION_GREATER_EQUAL:
    return apply_order(evaluator, &op_less_equal, right, left);
  case OPERATION_IN:
    return apply_in(evaluator, left, right);
  case OPERATION_NOT_IN:
    return apply_unary(evaluator, OPERATION_NOT, apply_in(evaluator, left, right));
  case OPERATION_AND:
  case OPERATION_OR:
    left = truth_of(evaluator, left);
    return apply(evaluator, operation == OPERATION_AND ? &op_and : &op_or, left,
                 truth_of(evaluator, right));
  case OPERATION_NONE:
  case OPERATION_NOT:
  case OPERATION_NEGATIVE:
  case OPERATION_POSITIVE:
  case OPERATION_INVERT:
    break;
  }
  fail_internal(evaluator->context, "operation %d does not take two operands", operation);
}
