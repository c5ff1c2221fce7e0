// Constant folding on facts, which are what is known of one element at compile time. A result is
// exactly what the running program would compute, or else it is unknown. So a size stays symbolic
// only while its type holds it without wrapping or rounding.
#include <math.h>

#include "frontend/tensors/known.h"
#include "frontend/tensors/tensors.h"
#include "support/sizes.h"

// Two sizes within this limit can be multiplied without overflow.
static const int64_t largest_operand = INT32_MAX;

static const Fact unknown = {.kind = FACT_UNKNOWN};

Fact fact_of_number(Scalar number) {
  return (Fact){.kind = FACT_NUMBER, .number = number};
}

static Fact fact_of_truth(bool truth) {
  return fact_of_number((Scalar){.integer = truth});
}

static bool is_within(const Dim *dim, int64_t limit) {
  return dim->low >= -limit && dim->high <= limit;
}

// The float type holds every integer up to this one.
static int64_t exact_limit(Element element) {
  return element == SNUG_F64 ? largest_operand : element == SNUG_F32 ? 1 << 24 : 1 << 8;
}

static Fact fact_of_quotient(const Dim *dim, int64_t divisor, Element element) {
  bool is_float = snug_element_is_float(element);
  if (is_float ? !is_within(dim, exact_limit(element)) || divisor > exact_limit(element)
               : !dim_fits(dim, element)) {
    return unknown;
  }
  if (dim_is_constant(dim)) {
    Scalar real = {.real = (double)dim->constant / (double)divisor};
    return fact_of_number(is_float ? scalar_cast(SNUG_F64, element, real)
                                   : (Scalar){.integer = dim->constant});
  }
  const Dim *whole = dim_exact_divide(dim, dim_constant(dim->table, divisor));
  return (Fact){FACT_SIZE, .dim = whole ? whole : dim, .divisor = whole ? 1 : divisor};
}

// A comparison that depends on dimensions is represented as a dimension that is 0 or 1.
static Fact is_positive(const Dim *dim) {
  const Dim *truth =
      dim_min(dim_max(dim, dim_constant(dim->table, 0)), dim_constant(dim->table, 1));
  return dim_is_constant(truth) ? fact_of_truth(truth->constant)
                                : (Fact){FACT_SIZE, .dim = truth, .divisor = 1};
}

static const Dim *magnitude(const Dim *dim) {
  return dim_max(dim, dim_scale(dim, -1));
}

Fact fact_of_dim(const Dim *dim, Element element) {
  if (dim_is_constant(dim)) {
    return fact_of_number(scalar_cast(SNUG_I64, element, (Scalar){.integer = dim->constant}));
  }
  return element == SNUG_BOOL ? is_positive(magnitude(dim)) : fact_of_quotient(dim, 1, element);
}

// A quotient by anything but a power of two has been rounded. That never carries it across an
// integer, so its floor and ceiling are still known, but nothing else is.
static bool is_rounded(Fact fact) {
  return fact.kind == FACT_SIZE && (fact.divisor & (fact.divisor - 1)) != 0;
}

static const Dim *floor_of(Fact size) {
  return dim_floor_divide(size.dim, dim_constant(size.dim->table, size.divisor));
}

Fact fact_cast(Fact fact, Element from, Element to) {
  if (fact.kind != FACT_SIZE) {
    return fact.kind == FACT_NUMBER ? fact_of_number(scalar_cast(from, to, fact.number)) : unknown;
  }
  if (fact.divisor == 1) {
    return fact_of_dim(fact.dim, to);
  }
  if (snug_element_is_float(to)) {
    return is_rounded(fact) ? unknown : fact_of_quotient(fact.dim, fact.divisor, to);
  }
  return to != SNUG_BOOL && fact.dim->low >= 0 ? fact_of_dim(floor_of(fact), to) : unknown;
}

// A number in the form of a size, if it has one.
static Fact as_size(DimTable *dims, Fact fact, Element element) {
  if (fact.kind != FACT_NUMBER) {
    return fact;
  }
  if (!snug_element_is_float(element)) {
    int64_t integer = fact.number.integer;
    bool is_too_large = integer == INT64_MIN || (element == SNUG_U64 && integer < 0);
    return is_too_large ? unknown
                        : (Fact){FACT_SIZE, .dim = dim_constant(dims, integer), .divisor = 1};
  }
  for (int64_t divisor = 1; divisor <= exact_limit(element); divisor *= 2) {
    double scaled = fact.number.real * (double)divisor;
    if (scaled == floor(scaled) && fabs(scaled) <= (double)exact_limit(element)) {
      return (Fact){FACT_SIZE, .dim = dim_constant(dims, (int64_t)scaled), .divisor = divisor};
    }
  }
  return unknown;
}

// Sizes whose intervals lie apart are ordered however large they are, as when a size meets the
// greatest i64 that stands for "to the end".
static Fact order_distant(const Op *op, Fact a, Fact b, Element element) {
  bool is_below = a.dim->high < b.dim->low;
  if (!is_below && a.dim->low <= b.dim->high) {
    return unknown;
  }
  if (op == &op_maximum || op == &op_minimum) {
    return fact_of_dim(is_below == (op == &op_minimum) ? a.dim : b.dim, element);
  }
  if (!op->gives_bool) {
    return unknown;
  }
  return fact_of_truth(op == &op_not_equal || (op != &op_equal && is_below));
}

// A comparison that cannot be decided, or logic on such truths.
static Fact undecided_truth(const Op *op, const Dim *a, const Dim *b) {
  const Dim *one = dim_constant(a->table, 1);
  const Dim *excess = dim_subtract(b, a);
  return is_positive(op == &op_less         ? excess
                     : op == &op_less_equal ? dim_add(excess, one)
                     : op == &op_equal      ? dim_subtract(one, magnitude(excess))
                     : op == &op_not        ? dim_subtract(one, a)
                     : op == &op_and        ? dim_min(a, b)
                     : op == &op_or         ? dim_max(a, b)
                                            : magnitude(excess));
}

// A size that is divided by 0 means nothing, so common factors cancel even if they may be 0.
static Fact divide_whole_sizes(Evaluator *evaluator, const Op *op, const Dim *a, const Dim *b,
                               Element element) {
  if (b->high < 1 || !dim_at_most(dim_constant(evaluator->dims, 0), b)) {
    return unknown;
  }
  const Dim *quotient = quotient_of_sizes(a, b);
  const Dim *result = op == &op_modulo ? dim_subtract(a, dim_multiply(b, quotient)) : quotient;
  return fact_of_quotient(dim_checked(evaluator, result), 1, element);
}

// `a` and `b` have the same divisor, which the result keeps.
static Fact fold_sizes(Evaluator *evaluator, const Op *op, Fact a, Fact b, Element element) {
  if (!is_within(a.dim, largest_operand) || !is_within(b.dim, largest_operand)) {
    return a.divisor == 1 ? order_distant(op, a, b, element) : unknown;
  }
  bool divides = op == &op_floor_divide || op == &op_modulo;
  if ((divides || op == &op_power) && a.divisor != 1) {
    return unknown;
  }
  if (divides) {
    return divide_whole_sizes(evaluator, op, a.dim, b.dim, element);
  }
  Object result = object_none();
  if (!fold_numbers(evaluator, op, (Object[]){object_dim(a.dim), object_dim(b.dim)}, &result)) {
    return op->gives_bool || element == SNUG_BOOL ? undecided_truth(op, a.dim, b.dim) : unknown;
  }
  return result.kind == OBJECT_BOOL
             ? fact_of_truth(result.integer)
             : fact_of_quotient(unwrap_dim(evaluator, result, "a size"), a.divisor, element);
}

static Fact divide_sizes(Fact a, Fact b, Element element) {
  const Dim *numerator = dim_scale(a.dim, b.divisor);
  if (b.dim->low < 0 || b.dim->high < 1) {
    return unknown;
  }
  if (dim_is_constant(b.dim)) {
    return fact_of_quotient(numerator, a.divisor * b.dim->constant, element);
  }
  const Dim *whole = dim_exact_divide(numerator, b.dim);
  return whole ? fact_of_quotient(whole, a.divisor, element) : unknown;
}

static Fact with_divisor(Fact size, int64_t divisor) {
  return (Fact){FACT_SIZE, .dim = dim_scale(size.dim, divisor / size.divisor), .divisor = divisor};
}

static Fact apply_to_sizes(Evaluator *evaluator, const Op *op, Fact a, Fact b, Element element) {
  if (op == &op_floor || op == &op_ceil) {
    return fact_of_dim(op == &op_floor ? floor_of(a) : dim_ceil_divide(a.dim, a.divisor), element);
  }
  if (is_rounded(a) || is_rounded(b)) {
    return unknown;
  }
  if (op == &op_divide) {
    return divide_sizes(a, b, element);
  }
  if (op == &op_multiply && snug_element_is_float(element)) {
    return fact_of_quotient(dim_multiply(a.dim, b.dim), a.divisor * b.divisor, element);
  }
  if (op == &op_round && a.divisor != 1) {
    return unknown;
  }
  int64_t divisor = a.divisor > b.divisor ? a.divisor : b.divisor;
  return fold_sizes(evaluator, op, with_divisor(a, divisor), with_divisor(b, divisor), element);
}

static Fact apply_to_numbers(const Op *op, Element element, Fact a, Fact b) {
  Element type = op->gives_bool ? SNUG_BOOL : element;
  Scalar stored = {0};
  scalar_store(type, &stored, 0, op->apply(element, (Scalar[]){a.number, b.number}));
  return fact_of_number(scalar_load(type, &stored, 0));
}

// Whether this operand of `and` or `or` settles the result by itself.
static bool settles(const Op *op, Element element, Fact fact) {
  return element == SNUG_BOOL && (op == &op_and || op == &op_or) && fact.kind == FACT_NUMBER &&
         fact.number.integer == (op == &op_or);
}

static bool is_whole_size(Fact fact) {
  return fact.kind == FACT_SIZE && fact.divisor == 1 && is_within(fact.dim, largest_operand);
}

// A `where` between sizes with such a condition c is the polynomial c * a + (1 - c) * b, clamped to
// the intervals of a and b.
static Fact choose(Evaluator *evaluator, Element element, const Fact *operands) {
  Fact truth = operands[0];
  if (truth.kind == FACT_NUMBER) {
    return operands[truth.number.integer ? 1 : 2];
  }
  Fact a = as_size(evaluator->dims, operands[1], element);
  Fact b = as_size(evaluator->dims, operands[2], element);
  if (truth.kind != FACT_SIZE || !is_whole_size(a) || !is_whole_size(b)) {
    return unknown;
  }
  const Dim *chosen = dim_add(b.dim, dim_multiply(truth.dim, dim_subtract(a.dim, b.dim)));
  chosen = dim_max(chosen, dim_constant(evaluator->dims, size_min(a.dim->low, b.dim->low)));
  chosen = dim_min(chosen, dim_constant(evaluator->dims, size_max(a.dim->high, b.dim->high)));
  return fact_of_quotient(dim_checked(evaluator, chosen), 1, element);
}

Fact fact_apply(Evaluator *evaluator, const Op *op, Element element, const Fact *operands) {
  Fact a = operands[0];
  Fact b = operands[op->arity - 1];
  if (op == &op_where) {
    return choose(evaluator, element, operands);
  }
  if (op == &op_copy || settles(op, element, a)) {
    return a;
  }
  if (settles(op, element, b)) {
    return b;
  }
  if (a.kind == FACT_NUMBER && b.kind == FACT_NUMBER) {
    return apply_to_numbers(op, element, a, b);
  }
  a = as_size(evaluator->dims, a, element);
  b = as_size(evaluator->dims, b, element);
  return a.kind == FACT_SIZE && b.kind == FACT_SIZE ? apply_to_sizes(evaluator, op, a, b, element)
                                                    : unknown;
}

Object fact_object(Fact fact, Element element) {
  if (fact.kind != FACT_NUMBER) {
    bool is_dim = fact.kind == FACT_SIZE && fact.divisor == 1 && element != SNUG_BOOL;
    return is_dim ? object_dim(fact.dim) : object_none();
  }
  if (snug_element_is_float(element)) {
    return object_float(fact.number.real);
  }
  return element == SNUG_BOOL  ? object_bool(fact.number.integer)
         : element == SNUG_U64 ? object_unsigned((uint64_t)fact.number.integer)
                               : object_integer(fact.number.integer);
}
