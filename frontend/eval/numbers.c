// Arithmetic at compile time. Integers are exact over the range of i64 and u64 together, floats are
// f64, and dimensions stay symbolic wherever the dimension algebra can express the result.
#include <math.h>

#include "frontend/tensors/tensors.h"

static _Noreturn void fail_overflow(Evaluator *evaluator) {
  FAIL(evaluator, "this integer overflows 64 bits");
}

Object integer_checked(Evaluator *evaluator, Integer integer) {
  if (integer < INT64_MIN || integer > (Integer)UINT64_MAX) {
    fail_overflow(evaluator);
  }
  return integer < 0 ? object_integer((int64_t)integer) : object_unsigned((uint64_t)integer);
}

static Integer multiply(Evaluator *evaluator, Integer a, Integer b) {
  Integer a_size = a < 0 ? -a : a;
  Integer b_size = b < 0 ? -b : b;
  if (a_size > 0 && b_size > (Integer)UINT64_MAX / a_size) {
    fail_overflow(evaluator);
  }
  return a * b;
}

static Integer power(Evaluator *evaluator, Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    result = exponent % 2 ? multiply(evaluator, result, base) : result;
    base = exponent > 1 ? multiply(evaluator, base, base) : base;
  }
  return result;
}

static Integer floor_divide(Evaluator *evaluator, Integer a, Integer b) {
  if (b == 0) {
    FAIL(evaluator, "division by zero");
  }
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static Integer shift(Evaluator *evaluator, const Op *op, Integer a, Integer amount) {
  if (amount < 0) {
    FAIL(evaluator, "cannot shift by a negative amount");
  }
  Integer factor = (Integer)1 << (amount < 65 ? (int)amount : 65);
  return op == &op_shift_left ? multiply(evaluator, a, factor) : floor_divide(evaluator, a, factor);
}

// `order` is negative, zero or positive as the first operand is below, at or above the second.
static Object compare(const Op *op, int order) {
  return object_bool(op == &op_equal       ? order == 0
                     : op == &op_not_equal ? order != 0
                     : op == &op_less      ? order < 0
                                           : order <= 0);
}

static bool is_rounding(const Op *op) {
  return op == &op_floor || op == &op_ceil || op == &op_round;
}

// Returns false for the operations whose result is a float.
static bool fold_integers(Evaluator *evaluator, const Op *op, Integer a, Integer b,
                          Integer *result) {
  if (op == &op_add || op == &op_subtract) {
    *result = op == &op_add ? a + b : a - b;
  } else if (op == &op_multiply) {
    *result = multiply(evaluator, a, b);
  } else if (op == &op_floor_divide) {
    *result = floor_divide(evaluator, a, b);
  } else if (op == &op_modulo) {
    *result = a - b * floor_divide(evaluator, a, b);
  } else if (op == &op_power && b >= 0) {
    *result = power(evaluator, a, b);
  } else if (op == &op_negative || op == &op_abs) {
    *result = op == &op_negative || a < 0 ? -a : a;
  } else if (op == &op_sign) {
    *result = (a > 0) - (a < 0);
  } else if (op == &op_maximum || op == &op_minimum) {
    *result = (a > b) == (op == &op_maximum) ? a : b;
  } else if (op == &op_and || op == &op_or || op == &op_xor) {
    *result = op == &op_and ? a & b : op == &op_or ? a | b : a ^ b;
  } else if (op == &op_not) {
    *result = ~a;
  } else if (op == &op_shift_left || op == &op_shift_right) {
    *result = shift(evaluator, op, a, b);
  } else {
    return false;
  }
  return true;
}

static bool compare_dims(const Op *op, const Dim *a, const Dim *b, Object *result) {
  if (op == &op_equal || op == &op_not_equal) {
    *result = compare(op, a != b);
    return a == b || dims_differ(a, b);
  }
  const Dim *least_above = op == &op_less ? dim_offset(a, 1) : a;
  *result = object_bool(dim_at_most(least_above, b));
  return result->integer || dim_at_most(dim_offset(b, 1), least_above);
}

static const Dim *fold_dims(Evaluator *evaluator, const Op *op, const Dim *a, const Dim *b) {
  enum { HIGHEST_POWER = 8 };
  if (op == &op_floor_divide || op == &op_modulo) {
    if (dim_is(b, 0)) {
      FAIL(evaluator, "division by zero");
    }
    return op == &op_modulo ? dim_modulo(a, b) : dim_floor_divide(a, b);
  }
  if (op == &op_power && dim_is_constant(b) && b->constant >= 0 && b->constant <= HIGHEST_POWER) {
    const Dim *product = dim_constant(evaluator->dims, 1);
    for (int i = 0; i < b->constant; i++) {
      product = dim_checked(evaluator, dim_multiply(product, a));
    }
    return product;
  }
  return op == &op_add        ? dim_add(a, b)
         : op == &op_subtract ? dim_subtract(a, b)
         : op == &op_multiply ? dim_multiply(a, b)
         : op == &op_maximum  ? dim_max(a, b)
         : op == &op_minimum  ? dim_min(a, b)
         : op == &op_negative ? dim_scale(a, -1)
         : op == &op_abs      ? dim_max(a, dim_scale(a, -1))
                              : NULL;
}

static bool fold_symbolic(Evaluator *evaluator, const Op *op, Object a, Object b, Object *result) {
  if (!is_size(a) || !is_size(b)) {
    return false;
  }
  const Dim *left = unwrap_dim(evaluator, a, "a size");
  const Dim *right = unwrap_dim(evaluator, b, "a size");
  if (op->gives_bool) {
    return compare_dims(op, left, right, result);
  }
  const Dim *dim = fold_dims(evaluator, op, left, right);
  if (dim) {
    *result = object_dim(dim_checked(evaluator, dim));
  }
  return dim != NULL;
}

// Exact for every integer where `long double` has 64 bits of precision or more.
static long double real_of(Object number) {
  return number.kind == OBJECT_FLOAT ? number.real : (long double)integer_of(number);
}

static Scalar f64_of(Object number) {
  return (Scalar){.real = number.kind == OBJECT_FLOAT ? number.real : (double)integer_of(number)};
}

static Object fold_floats(Evaluator *evaluator, const Op *op, Object a, Object b) {
  if (op->gives_bool) {
    long double left = real_of(a);
    long double right = real_of(b);
    return isunordered(left, right) ? object_bool(op == &op_not_equal)
                                    : compare(op, (left > right) - (left < right));
  }
  if (!(op->takes & TAKES_FLOAT)) {
    FAIL(evaluator, "`%s` takes integers, not %s", op->name,
         describe(evaluator, a.kind == OBJECT_FLOAT ? a : b));
  }
  double real = op->apply(SNUG_F64, (Scalar[]){f64_of(a), f64_of(b)}).real;
  // As in Python, rounding gives an integer, which can then be a size.
  return is_rounding(op) && fabs(real) < 0x1p63 ? object_integer((int64_t)real)
                                                : object_float(real);
}

bool fold_numbers(Evaluator *evaluator, const Op *op, const Object *operands, Object *result) {
  Object a = operands[0];
  Object b = operands[op->arity - 1];
  if (op == &op_where) {
    *result = operands[a.integer ? 1 : 2];
    return a.kind == OBJECT_BOOL && is_float_number(operands[1]) == is_float_number(operands[2]);
  }
  if (op == &op_copy || (is_rounding(op) && is_size(a))) {
    *result = a;
    return true;
  }
  if (op == &op_hash || a.kind == OBJECT_FORMULA || b.kind == OBJECT_FORMULA) {
    return false;
  }
  if (a.kind == OBJECT_DIM || b.kind == OBJECT_DIM) {
    return fold_symbolic(evaluator, op, a, b, result);
  }
  Integer integer = 0;
  if (a.kind == OBJECT_BOOL && b.kind == OBJECT_BOOL && (op->takes & TAKES_BOOL)) {
    Scalar truths[] = {{.integer = a.integer}, {.integer = b.integer}};
    *result = object_bool(op->apply(SNUG_BOOL, truths).integer & 1);
  } else if (a.kind != OBJECT_FLOAT && b.kind != OBJECT_FLOAT &&
             fold_integers(evaluator, op, integer_of(a), integer_of(b), &integer)) {
    *result = integer_checked(evaluator, integer);
  } else {
    *result = fold_floats(evaluator, op, a, b);
  }
  return true;
}
