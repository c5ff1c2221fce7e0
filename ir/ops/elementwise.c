// The elementwise primitives: the arithmetic that the table's rows call on, the descriptors that
// the rows become, and the four primitives whose types follow a rule of their own.
#include <math.h>

#include "ir/gradient/rules.h"
#include "ir/ops/evaluation.h"
#include "ir/ops/rules.h"

enum { MAX_ARITY = 3, TAKES_BITS = TAKES_INTEGER | TAKES_BOOL };

static double real_sign(double x) {
  return isnan(x) ? x : (x > 0) - (x < 0);
}

// Has the sign of the divisor.
static double real_modulo(double x, double y) {
  double rest = fmod(x, y);
  if (rest == 0) {
    return copysign(0, y);
  }
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Agrees with `real_modulo`, which floor(x / y) does not where the quotient rounds up to a whole.
static double real_quotient(double x, double y) {
  if (y == 0) {
    return x / y;
  }
  double rest = fmod(x, y);
  double whole = nearbyint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
  return whole == 0 ? copysign(0, x / y) : whole;
}

static double sigmoid(double x) {
  return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

// Equal operands are taken apart, because the difference of two like infinities is NaN.
static double log_add_exp(double x, double y) {
  return x == y ? x + log(2) : fmax(x, y) + log1p(exp(-fabs(x - y)));
}

static bool below(Element element, uint64_t a, uint64_t b) {
  return snug_element_is_signed(element) ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t sign(Element element, uint64_t a) {
  return below(element, a, 0) ? UINT64_MAX : a != 0;
}

static uint64_t invert(Element element, uint64_t a) {
  return element == SNUG_BOOL ? !a : ~a;
}

// Divides magnitudes, so that the lowest integer over -1 wraps.
static uint64_t quotient(Element element, uint64_t a, uint64_t b) {
  if (b == 0) {
    return 0;
  }
  uint64_t dividend = below(element, a, 0) ? -a : a;
  uint64_t divisor = below(element, b, 0) ? -b : b;
  if (below(element, a, 0) == below(element, b, 0)) {
    return dividend / divisor;
  }
  return -(dividend / divisor + (dividend % divisor != 0));
}

static uint64_t modulo(Element element, uint64_t a, uint64_t b) {
  return b == 0 ? 0 : a - quotient(element, a, b) * b;
}

static uint64_t power(Element element, uint64_t base, uint64_t exponent) {
  if (below(element, exponent, 0) && base != 1 && base != UINT64_MAX) {
    return 0;
  }
  uint64_t result = 1;
  for (; exponent; exponent >>= 1) {
    result *= exponent & 1 ? base : 1;
    base *= base;
  }
  return result;
}

// Narrow integers are held extended to 64 bits, so no narrower width needs a case of its own.
static uint64_t shift_right(Element element, uint64_t a, uint64_t amount) {
  uint64_t fill = below(element, a, 0) ? UINT64_MAX : 0;
  return amount < 64 ? ((a ^ fill) >> amount) ^ fill : fill;
}

// The shape of the operands that are not scalars.
static Shape common_shape(Module *module, const Node *node) {
  expect_operands(module, node, node->op->arity, node->op->arity);
  Shape shape = {0};
  for (int i = 0; i < node->operand_count; i++) {
    Shape next = operand_shape(node, i);
    if (shape.rank == 0) {
      shape = next;
    } else if (next.rank > 0 && !shape_equal(shape, next)) {
      reject(module, node, "operands of one shape");
    }
  }
  return shape;
}

static void infer_uniform(Module *module, Node *node, Type *results) {
  Shape shape = common_shape(module, node);
  expect_same_element(module, node, 0, node->operand_count - 1);
  expect_element(module, node, 0, node->op->takes);
  results[0] = (Type){node->op->gives_bool ? SNUG_BOOL : operand_type(node, 0).element, shape};
}

static void evaluate_elements(Evaluation *evaluation, const Node *node, bool is_arithmetic) {
  Tensor *result = evaluation_result(evaluation, node, 0);
  Element element = operand_type(node, node->operand_count - 1).element;
  for (int64_t at = 0; at < result->count; at++) {
    Scalar operands[MAX_ARITY];
    for (int i = 0; i < node->operand_count; i++) {
      const Tensor *operand = evaluation_operand(evaluation, node, i);
      int64_t position = operand->rank ? at : 0;
      operands[i] = is_arithmetic ? evaluation_load(evaluation, operand, position)
                                  : scalar_load(operand->element, operand->data, position);
    }
    Scalar value = node->op->apply(element, operands);
    if (is_arithmetic) {
      evaluation_store(evaluation, result, at, value);
    } else {
      scalar_store(result->element, result->data, at, value);
    }
  }
}

static void evaluate_arithmetic(Evaluation *evaluation, const Node *node) {
  evaluate_elements(evaluation, node, true);
}

static Scalar real_result(double value, bool gives_bool) {
  return gives_bool ? (Scalar){.integer = value != 0} : (Scalar){.real = value};
}

#define ELEMENTWISE(name_, arity_, takes_, cost_)                                                  \
  .name = #name_, .class = CLASS_ELEMENTWISE, .axes = axes_parallel, .arity = (arity_),            \
  .takes = (takes_), .cost = (cost_), .gradient = gradient_elementwise, .partial = partial_##name_

#define DEFINE_ROW(name_, arity_, takes_, gives_bool_, cost_, infix_, on_floats, on_integers)      \
  static Scalar apply_##name_(Element element, const Scalar *operands) {                           \
    __attribute__((unused)) double x = operands[0].real;                                           \
    __attribute__((unused)) double y = operands[(arity_) / 2].real;                                \
    __attribute__((unused)) uint64_t a = (uint64_t)operands[0].integer;                            \
    __attribute__((unused)) uint64_t b = (uint64_t)operands[(arity_) / 2].integer;                 \
    return snug_element_is_float(element) ? real_result(on_floats, gives_bool_)                    \
                                          : (Scalar){.integer = (int64_t)(on_integers)};           \
  }                                                                                                \
  const Op op_##name_ = {ELEMENTWISE(name_, arity_, TAKES_##takes_, cost_),                        \
                         .infer = infer_uniform,                                                   \
                         .evaluate = evaluate_arithmetic,                                          \
                         .gives_bool = (gives_bool_),                                              \
                         .infix = (infix_),                                                        \
                         .apply = apply_##name_};

ELEMENTWISE_TABLE(DEFINE_ROW)

static Scalar apply_identity(Element element, const Scalar *operands) {
  (void)element;
  return operands[0];
}

const Op op_copy = {ELEMENTWISE(copy, 1, TAKES_ANY, 0), .infer = infer_uniform,
                    .evaluate = evaluate_copy, .apply = apply_identity};

static void infer_cast(Module *module, Node *node, Type *results) {
  results[0] = (Type){node->attributes->element, common_shape(module, node)};
}

static void evaluate_cast(Evaluation *evaluation, const Node *node) {
  const Tensor *x = evaluation_operand(evaluation, node, 0);
  Tensor *result = evaluation_result(evaluation, node, 0);
  for (int64_t at = 0; at < result->count; at++) {
    Scalar value = scalar_cast(x->element, result->element, evaluation_load(evaluation, x, at));
    evaluation_store(evaluation, result, at, value);
  }
}

// `apply` does not know the type to give, so its caller converts with `scalar_cast`.
const Op op_cast = {ELEMENTWISE(cast, 1, TAKES_ANY, 1), .infer = infer_cast,
                    .evaluate = evaluate_cast, .apply = apply_identity};

static void infer_where(Module *module, Node *node, Type *results) {
  Shape shape = common_shape(module, node);
  if (operand_type(node, 0).element != SNUG_BOOL) {
    reject(module, node, "a condition of type bool");
  }
  expect_same_element(module, node, 1, 2);
  results[0] = (Type){operand_type(node, 1).element, shape};
}

static void evaluate_where(Evaluation *evaluation, const Node *node) {
  evaluate_elements(evaluation, node, false);
}

static Scalar apply_where(Element element, const Scalar *operands) {
  (void)element;
  return operands[operands[0].integer ? 1 : 2];
}

const Op op_where = {ELEMENTWISE(where, 3, TAKES_ANY, 1), .infer = infer_where,
                     .evaluate = evaluate_where, .apply = apply_where};

static void infer_hash(Module *module, Node *node, Type *results) {
  infer_uniform(module, node, results);
  if (results[0].element != SNUG_U64) {
    reject(module, node, "operands of type u64");
  }
}

static Scalar apply_hash(Element element, const Scalar *operands) {
  (void)element;
  uint64_t bits =
      (uint64_t)operands[0].integer + ((uint64_t)operands[1].integer + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return (Scalar){.integer = (int64_t)(bits ^ (bits >> 31))};
}

const Op op_hash = {ELEMENTWISE(hash, 2, TAKES_UNSIGNED, 16), .infer = infer_hash,
                    .evaluate = evaluate_arithmetic, .apply = apply_hash};
