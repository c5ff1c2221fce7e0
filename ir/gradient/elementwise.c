// The gradients of the elementwise primitives. Each `partial_` function gives the gradient of the
// result times the derivative for one operand, or null if that is zero.
//
// Where the result serves as well as an operand it is preferred, so that only one of them is kept.
#include <math.h>

#include "ir/gradient/backward.h"
#include "ir/gradient/rules.h"

// The operations from a division up have derivatives of several steps. On 16-bit floats those are
// taken in f32, and from the operands, since the result has been rounded.
static void widen_slope(Slope *slope, const Node *node) {
  Builder *builder = slope->builder;
  for (int i = 0; i < node->operand_count; i++) {
    slope->operands[i] = build_widened(builder, backward_primal(slope->backward, node->inputs[i]));
  }
  slope->result = builder_add_like(builder, node, slope->operands, NULL)->results[0];
  slope->gradient = build_widened(builder, slope->gradient);
  slope->backward = NULL;
}

void gradient_elementwise(Backward *backward, const Node *node) {
  Builder *builder = backward->builder;
  Slope slope = {.builder = builder,
                 .backward = backward,
                 .result = node->results[0],
                 .gradient = backward_gradient(backward, node->results[0])};
  for (int i = 0; i < node->operand_count; i++) {
    slope.operands[i] = node->inputs[i];
  }
  if (snug_element_is_half(slope.result->type.element) && node->op->cost >= op_divide.cost) {
    widen_slope(&slope, node);
  }
  for (int i = 0; i < node->operand_count; i++) {
    Value *term = backward_wants(backward, node->inputs[i]) ? node->op->partial(&slope, i) : NULL;
    if (term && term->type.shape.rank > operand_shape(node, i).rank) {
      term = build_reduce(builder, term, (1U << term->type.shape.rank) - 1, COMBINE_SUM);
    }
    if (term) {
      backward_add(backward, node->inputs[i], term);
    }
  }
}

static Value *fetched(const Slope *slope, Value *value) {
  return slope->backward ? backward_primal(slope->backward, value) : value;
}

// A small notation, so that each rule reads as its formula: z = f(x, y), with the gradient g.
#define X fetched(slope, slope->operands[0])
#define Y fetched(slope, slope->operands[1])
#define Z fetched(slope, slope->result)
#define G (slope->gradient)
#define NUMBER(value) number_like(slope->builder, G, value)
#define OF(name, x) build_unary(slope->builder, &op_##name, x)
#define WITH(name, a, b) build_binary(slope->builder, &op_##name, a, b)
#define TIMES(a, b) WITH(multiply, a, b)
#define OVER(a, b) WITH(divide, a, b)
#define WHERE(condition, a, b) build_where(slope->builder, condition, a, b)

#define PARTIAL(name, ...)                                                                         \
  Value *partial_##name(const Slope *slope, int operand) {                                         \
    (void)slope;                                                                                   \
    (void)operand;                                                                                 \
    return __VA_ARGS__;                                                                            \
  }

// A tie goes to the first operand. The result only stands in for the second where the first is a
// number, as in relu, since a sum that is computed twice may differ in its last bit.
static Value *chosen(const Slope *slope, int operand, bool is_maximum) {
  Value *first = X;
  Value *second = value_is_literal(first) ? Z : Y;
  Value *takes_second = is_maximum ? WITH(less, first, second) : WITH(less, second, first);
  return operand == 1 ? WHERE(takes_second, G, NUMBER(0)) : WHERE(takes_second, NUMBER(0), G);
}

// x ** 0 is 1 and 0 ** y is 0 on all sides, where the formulas would give NaN. The guards are on
// the arguments, and only where that would happen, so that the slopes have slopes of their own.
static Value *power_slope(const Slope *slope, int operand) {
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
static Value *atan2_slope(const Slope *slope, int operand) {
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
static Value *log_add_exp_slope(const Slope *slope, int operand) {
  Value *own = operand == 0 ? X : Y;
  Value *share = OF(sigmoid, WITH(subtract, own, operand == 0 ? Y : X));
  Value *is_nothing = WITH(equal, own, NUMBER(-INFINITY));
  return WHERE(is_nothing, NUMBER(0), share);
}

static Value *one_minus(const Slope *slope, Value *value) {
  return WITH(subtract, NUMBER(1), value);
}

static Value *squared(const Slope *slope, Value *value) {
  return TIMES(value, value);
}

// clang-format off
PARTIAL(add,       G)
PARTIAL(subtract,  operand == 0 ? G : OF(negative, G))
PARTIAL(multiply,  TIMES(G, operand == 0 ? Y : X))
PARTIAL(divide,    operand == 0 ? OVER(G, Y) : OF(negative, TIMES(OVER(G, Y), Z)))
PARTIAL(negative,  OF(negative, G))
PARTIAL(abs,       TIMES(G, OF(sign, X)))
PARTIAL(modulo,    operand == 0 ? G : OF(negative, TIMES(G, WITH(floor_divide, X, Y))))
PARTIAL(power,     TIMES(G, power_slope(slope, operand)))
PARTIAL(maximum,   chosen(slope, operand, true))
PARTIAL(minimum,   chosen(slope, operand, false))
PARTIAL(sqrt,      OVER(G, WITH(add, Z, Z)))
PARTIAL(exp,       TIMES(G, Z))
PARTIAL(expm1,     TIMES(G, OF(exp, X)))
PARTIAL(log,       OVER(G, X))
PARTIAL(log1p,     OVER(G, WITH(add, X, NUMBER(1))))
PARTIAL(tanh,      TIMES(G, one_minus(slope, squared(slope, Z))))
PARTIAL(sigmoid,   TIMES(G, TIMES(Z, one_minus(slope, Z))))
PARTIAL(erf,       TIMES(G, TIMES(NUMBER(M_2_SQRTPI), OF(exp, OF(negative, squared(slope, X))))))
PARTIAL(sin,       TIMES(G, OF(cos, X)))
PARTIAL(cos,       OF(negative, TIMES(G, OF(sin, X))))
PARTIAL(atan2,     TIMES(G, atan2_slope(slope, operand)))
PARTIAL(logaddexp, TIMES(G, log_add_exp_slope(slope, operand)))
PARTIAL(copy,      G)
PARTIAL(cast,      build_cast(slope->builder, G, slope->operands[0]->type.element))
PARTIAL(where,     operand == 1 ? WHERE(X, G, NUMBER(0)) : WHERE(X, NUMBER(0), G))

// These are flat wherever they have a derivative, or have no float results.
PARTIAL(sign, NULL)  PARTIAL(floor, NULL)     PARTIAL(ceil, NULL)  PARTIAL(round, NULL)
PARTIAL(equal, NULL) PARTIAL(not_equal, NULL) PARTIAL(less, NULL)  PARTIAL(less_equal, NULL)
PARTIAL(and, NULL)   PARTIAL(or, NULL)        PARTIAL(xor, NULL)   PARTIAL(not, NULL)
PARTIAL(hash, NULL)  PARTIAL(shift_left, NULL) PARTIAL(shift_right, NULL)
PARTIAL(floor_divide, NULL)
    // clang-format on
