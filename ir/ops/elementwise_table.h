// The elementwise primitives whose operands have one type, a row for each.
//
// A row holds the name, the arity, the element types that it takes, whether it gives a bool, its
// cost, its C operator, its value on the doubles `x` and `y`, and its value on the integers `a` and
// `b`. Those are unsigned, so that they wrap; `element` says whether they stand for signed ones.
// The functions that are not the C library's are in elementwise.c.
//
// Each row has two more parts: its gradient in ir/gradient/elementwise.c, and the form that
// compiled code calls in runtime/core/elementwise.h.
#ifndef IR_OPS_ELEMENTWISE_TABLE_H
#define IR_OPS_ELEMENTWISE_TABLE_H

// clang-format off
#define ELEMENTWISE_TABLE(ROW)                                                                     \
  ROW(add,          2, NUMBER,  false, 1,  "+",  x + y,              a + b)                        \
  ROW(subtract,     2, NUMBER,  false, 1,  "-",  x - y,              a - b)                        \
  ROW(multiply,     2, NUMBER,  false, 1,  "*",  (x * y),            (a * b))                      \
  ROW(negative,     1, NUMBER,  false, 1,  NULL, -x,                 -a)                           \
  ROW(abs,          1, NUMBER,  false, 1,  NULL, fabs(x),            below(element, a, 0) ? -a : a)\
  ROW(sign,         1, NUMBER,  false, 3,  NULL, real_sign(x),       sign(element, a))             \
  ROW(floor_divide, 2, NUMBER,  false, 20, NULL, real_quotient(x, y), quotient(element, a, b))     \
  ROW(modulo,       2, NUMBER,  false, 20, NULL, real_modulo(x, y),  modulo(element, a, b))        \
  ROW(power,        2, NUMBER,  false, 40, NULL, pow(x, y),          power(element, a, b))         \
  ROW(maximum,      2, ANY,     false, 2,  NULL, x > y || isnan(x) ? x : y,                        \
                                                                     below(element, a, b) ? b : a) \
  ROW(minimum,      2, ANY,     false, 2,  NULL, x < y || isnan(x) ? x : y,                        \
                                                                     below(element, a, b) ? a : b) \
  ROW(equal,        2, ANY,     true,  1,  NULL, x == y,             a == b)                       \
  ROW(not_equal,    2, ANY,     true,  1,  NULL, x != y,             a != b)                       \
  ROW(less,         2, ANY,     true,  1,  NULL, x < y,              below(element, a, b))         \
  ROW(less_equal,   2, ANY,     true,  1,  NULL, x <= y,             !below(element, b, a))        \
  ROW(and,          2, BITS,    false, 1,  NULL, 0,                  (a & b))                      \
  ROW(or,           2, BITS,    false, 1,  NULL, 0,                  a | b)                        \
  ROW(xor,          2, BITS,    false, 1,  NULL, 0,                  a ^ b)                        \
  ROW(not,          1, BITS,    false, 1,  NULL, 0,                  invert(element, a))           \
  ROW(shift_left,   2, INTEGER, false, 2,  NULL, 0,                  b < 64 ? a << b : 0)          \
  ROW(shift_right,  2, INTEGER, false, 2,  NULL, 0,                  shift_right(element, a, b))   \
  ROW(divide,       2, FLOAT,   false, 4,  "/",  x / y,              0)                            \
  ROW(sqrt,         1, FLOAT,   false, 4,  NULL, sqrt(x),            0)                            \
  ROW(exp,          1, FLOAT,   false, 12, NULL, exp(x),             0)                            \
  ROW(exp2,         1, FLOAT,   false, 12, NULL, exp2(x),            0)                            \
  ROW(expm1,        1, FLOAT,   false, 16, NULL, expm1(x),           0)                            \
  ROW(log,          1, FLOAT,   false, 16, NULL, log(x),             0)                            \
  ROW(log2,         1, FLOAT,   false, 16, NULL, log2(x),            0)                            \
  ROW(log10,        1, FLOAT,   false, 16, NULL, log10(x),           0)                            \
  ROW(log1p,        1, FLOAT,   false, 20, NULL, log1p(x),           0)                            \
  ROW(sinh,         1, FLOAT,   false, 20, NULL, sinh(x),            0)                            \
  ROW(cosh,         1, FLOAT,   false, 20, NULL, cosh(x),            0)                            \
  ROW(tanh,         1, FLOAT,   false, 20, NULL, tanh(x),            0)                            \
  ROW(arcsinh,      1, FLOAT,   false, 36, NULL, asinh(x),           0)                            \
  ROW(arccosh,      1, FLOAT,   false, 36, NULL, acosh(x),           0)                            \
  ROW(arctanh,      1, FLOAT,   false, 36, NULL, atanh(x),           0)                            \
  ROW(sigmoid,      1, FLOAT,   false, 18, NULL, sigmoid(x),         0)                            \
  ROW(erf,          1, FLOAT,   false, 24, NULL, erf(x),             0)                            \
  ROW(sin,          1, FLOAT,   false, 30, NULL, sin(x),             0)                            \
  ROW(cos,          1, FLOAT,   false, 30, NULL, cos(x),             0)                            \
  ROW(tan,          1, FLOAT,   false, 30, NULL, tan(x),             0)                            \
  ROW(arcsin,       1, FLOAT,   false, 30, NULL, asin(x),            0)                            \
  ROW(arccos,       1, FLOAT,   false, 30, NULL, acos(x),            0)                            \
  ROW(arctan,       1, FLOAT,   false, 30, NULL, atan(x),            0)                            \
  ROW(atan2,        2, FLOAT,   false, 40, NULL, atan2(x, y),        0)                            \
  ROW(floor,        1, FLOAT,   false, 1,  NULL, floor(x),           0)                            \
  ROW(ceil,         1, FLOAT,   false, 1,  NULL, ceil(x),            0)                            \
  ROW(round,        1, FLOAT,   false, 1,  NULL, nearbyint(x),       0)                            \
  ROW(logaddexp,    2, FLOAT,   false, 36, NULL, log_add_exp(x, y),  0)
// clang-format on

#endif
