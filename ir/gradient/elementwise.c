// The gradients of the elementwise primitives. Each `partial_` function gives the gradient of the
// result times the derivative for one operand, or null if that is zero.
//
// A rule uses the result rather than an operand where either would do, so that the backward pass
// keeps only one of them alive.
#include <math.h>

#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

// Operations that cost at least a division have derivatives of several steps. For 16-bit floats
// those are computed in f32, and from the operands, since the result has been rounded.
static void widen_point(ElementwisePoint *point, const Node *node) {
  Builder *builder = point->builder;
  for (int i = 0; i < node->operand_count; i++) {
    point->operands[i] = build_widened(builder, backward_primal(point->backward, node->inputs[i]));
  }
  point->result = builder_add_like(builder, node, point->operands, NULL)->results[0];
  point->gradient = build_widened(builder, point->gradient);
  point->backward = NULL;
}

void gradient_elementwise(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  ElementwisePoint point = {.builder = builder,
                            .backward = backward,
                            .result = node->results[0],
                            .gradient = backward_gradient(backward, node->results[0])};
  for (int i = 0; i < node->operand_count; i++) {
    point.operands[i] = node->inputs[i];
  }
  if (snug_element_is_half(point.result->type.element) && node->op->cost >= op_divide.cost) {
    widen_point(&point, node);
  }
  for (int i = 0; i < node->operand_count; i++) {
    Value *term = backward_wants(backward, node->inputs[i]) ? node->op->partial(&point, i) : NULL;
    if (term && term->type.shape.rank > operand_shape(node, i).rank) {
      term = build_reduce(builder, term, (1U << term->type.shape.rank) - 1, COMBINE_SUM);
    }
    if (term) {
      backward_add(backward, node->inputs[i], term);
    }
  }
}

static Value *fetched(const ElementwisePoint *point, Value *value) {
  return point->backward ? backward_primal(point->backward, value) : value;
}

// A small notation, so that each rule reads as its formula: z = f(x, y), with the gradient g.
#define X fetched(point, point->operands[0])
#define Y fetched(point, point->operands[1])
#define Z fetched(point, point->result)
#define G (point->gradient)
#define NUMBER(value) number_like(point->builder, G, value)
#define OF(name, x) build_unary(point->builder, &op_##name, x)
#define WITH(name, a, b) build_binary(point->builder, &op_##name, a, b)
#define TIMES(a, b) WITH(multiply, a, b)
#define OVER(a, b) WITH(divide, a, b)
#define WHERE(condition, a, b) build_where(point->builder, condition, a, b)

#define PARTIAL(name, ...)                                                                         \
  Value *partial_##name(const ElementwisePoint *point, int operand) {                              \
    (void)point;                                                                                   \
    (void)operand;                                                                                 \
    return __VA_ARGS__;                                                                            \
  }

// The gradient of maximum and minimum. A tie goes to the first operand. The result replaces the
// second operand in the comparison only if the first is a literal, as in relu: a recomputed sum may
// differ in its last bit, so the result need not equal either operand.
static Value *chosen(const ElementwisePoint *point, int operand, bool is_maximum) {
  Value *first = X;
  Value *second = value_is_literal(first) ? Z : Y;
  Value *takes_second = is_maximum ? WITH(less, first, second) : WITH(less, second, first);
  return operand == 1 ? WHERE(takes_second, G, NUMBER(0)) : WHERE(takes_second, NUMBER(0), G);
}

// x ** 0 and 0 ** y are constant, but the usual formulas would give NaN for their derivatives. The
// guards replace the arguments, and only in those cases, so that second derivatives stay right.
static Value *power_derivative(const ElementwisePoint *point, int operand) {
  Value *x = X;
  Value *y = Y;
  Value *zero = NUMBER(0);
  Value *one = NUMBER(1);
  if (operand == 0) {
    Value *has_inverse = WITH(less, OF(abs, OVER(one, x)), NUMBER(INFINITY));
    Value *is_safe = WITH(or, WITH(not_equal, y, zero), has_inverse);
    return TIMES(y, WITH(power, WHERE(is_safe, x, one), WITH(subtract, y, one)));
  }
  Value *is_zero = WITH(equal, x, zero);
  return TIMES(WHERE(is_zero, zero, Z), OF(log, WHERE(is_zero, one, x)));
}

// Both are divided by the larger first, so that no square overflows or vanishes.
static Value *atan2_derivative(const ElementwisePoint *point, int operand) {
  Value *larger = WITH(maximum, OF(abs, X), OF(abs, Y));
  Value *x = OVER(X, larger);
  Value *y = OVER(Y, larger);
  Value *square = TIMES(x, x);
  square = WITH(add, square, TIMES(y, y));
  Value *quotient = OVER(OVER(operand == 0 ? y : OF(negative, x), square), larger);
  Value *is_flat = WITH(or, WITH(equal, larger, NUMBER(0)), WITH(equal, larger, NUMBER(INFINITY)));
  return WHERE(is_flat, NUMBER(0), quotient);
}

// A term of -inf has no weight, even where the other is -inf too.
static Value *log_add_exp_derivative(const ElementwisePoint *point, int operand) {
  Value *own = operand == 0 ? X : Y;
  Value *share = OF(sigmoid, WITH(subtract, own, operand == 0 ? Y : X));
  Value *is_nothing = WITH(equal, own, NUMBER(-INFINITY));
  return WHERE(is_nothing, NUMBER(0), share);
}

static Value *one_minus(const ElementwisePoint *point, Value *value) {
  return WITH(subtract, NUMBER(1), value);
}

static Value *squared(const ElementwisePoint *point, Value *value) {
  return TIMES(value, value);
}

static Value *one_plus(const ElementwisePoint *point, Value *value) {
  return WITH(add, value, NUMBER(1));
}

// As a product, which does not cancel near 1.
static Value *one_minus_square(const ElementwisePoint *point, Value *value) {
  Value *difference = one_minus(point, value);
  return TIMES(difference, one_plus(point, value));
}

// These two square nothing that is large.
static Value *root_of_square_less_one(const ElementwisePoint *point, Value *value) {
  Value *lower = OF(sqrt, WITH(subtract, value, NUMBER(1)));
  return TIMES(lower, OF(sqrt, one_plus(point, value)));
}

static Value *hypotenuse(const ElementwisePoint *point, Value *leg) {
  Value *size = OF(abs, leg);
  Value *is_large = WITH(less, NUMBER(0x1p30), size);
  Value *root = OF(sqrt, one_plus(point, squared(point, WHERE(is_large, NUMBER(0), leg))));
  return WHERE(is_large, size, root);
}

// clang-format off
PARTIAL(add,       G)
PARTIAL(subtract,  operand == 0 ? G : OF(negative, G))
PARTIAL(multiply,  TIMES(G, operand == 0 ? Y : X))
PARTIAL(divide,    operand == 0 ? OVER(G, Y) : OF(negative, TIMES(OVER(G, Y), Z)))
PARTIAL(negative,  OF(negative, G))
PARTIAL(abs,       TIMES(G, OF(sign, X)))
PARTIAL(modulo,    operand == 0 ? G : OF(negative, TIMES(G, WITH(floor_divide, X, Y))))
PARTIAL(power,     TIMES(G, power_derivative(point, operand)))
PARTIAL(maximum,   chosen(point, operand, true))
PARTIAL(minimum,   chosen(point, operand, false))
PARTIAL(sqrt,      OVER(G, WITH(add, Z, Z)))
PARTIAL(exp,       TIMES(G, Z))
PARTIAL(exp2,      TIMES(G, TIMES(Z, NUMBER(M_LN2))))
PARTIAL(expm1,     TIMES(G, OF(exp, X)))
PARTIAL(log,       OVER(G, X))
PARTIAL(log2,      OVER(TIMES(G, NUMBER(M_LOG2E)), X))
PARTIAL(log10,     OVER(TIMES(G, NUMBER(M_LOG10E)), X))
PARTIAL(log1p,     OVER(G, one_plus(point, X)))
PARTIAL(sinh,      TIMES(G, OF(cosh, X)))
PARTIAL(cosh,      TIMES(G, OF(sinh, X)))
PARTIAL(tanh,      TIMES(G, one_minus(point, squared(point, Z))))
PARTIAL(arcsinh,   OVER(G, hypotenuse(point, X)))
PARTIAL(arccosh,   OVER(G, root_of_square_less_one(point, X)))
PARTIAL(arctanh,   OVER(G, one_minus_square(point, X)))
PARTIAL(sigmoid,   TIMES(G, TIMES(Z, one_minus(point, Z))))
PARTIAL(erf,       TIMES(G, TIMES(NUMBER(M_2_SQRTPI), OF(exp, OF(negative, squared(point, X))))))
PARTIAL(sin,       TIMES(G, OF(cos, X)))
PARTIAL(cos,       OF(negative, TIMES(G, OF(sin, X))))
PARTIAL(tan,       TIMES(G, one_plus(point, squared(point, Z))))
PARTIAL(arcsin,    OVER(G, OF(sqrt, one_minus_square(point, X))))
PARTIAL(arccos,    OF(negative, partial_arcsin(point, operand)))
PARTIAL(arctan,    OVER(G, one_plus(point, squared(point, X))))
PARTIAL(atan2,     TIMES(G, atan2_derivative(point, operand)))
PARTIAL(logaddexp, TIMES(G, log_add_exp_derivative(point, operand)))
PARTIAL(copy,      G)
PARTIAL(cast,      build_cast(point->builder, G, point->operands[0]->type.element))
PARTIAL(where,     operand == 1 ? WHERE(X, G, NUMBER(0)) : WHERE(X, NUMBER(0), G))

// These are flat wherever they have a derivative, or have no float results.
PARTIAL(sign, NULL)  PARTIAL(floor, NULL)     PARTIAL(ceil, NULL)  PARTIAL(round, NULL)
PARTIAL(equal, NULL) PARTIAL(not_equal, NULL) PARTIAL(less, NULL)  PARTIAL(less_equal, NULL)
PARTIAL(and, NULL)   PARTIAL(or, NULL)        PARTIAL(xor, NULL)   PARTIAL(not, NULL)
PARTIAL(hash, NULL)  PARTIAL(shift_left, NULL) PARTIAL(shift_right, NULL)
PARTIAL(floor_divide, NULL)
    // clang-format on
