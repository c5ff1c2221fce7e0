// The exponential and the functions that are made of it. A template of vector/real.h.

// Beyond this e^x is infinite and e^-x is 0.
#define SNUG_EXP_LIMIT PICK(105.0F, 746.0)

SNUG_INLINE Real REAL(within)(Real x, Lane low, Lane high) {
  return REAL(at_most)(REAL(at_least)(x, SPLAT(low)), SPLAT(high));
}

// Gives the `rest` of e^x = 2^power * e^rest, which is within ln 2 / 2 of 0.
SNUG_INLINE Real REAL(reduce_exponent)(Real x, Real *power) {
  *power = REAL(nearest)(x * SNUG_LOG2_E);
  return (x - *power * SNUG_LN2_HIGH) - *power * SNUG_LN2_LOW;
}

SNUG_INLINE Real REAL(exp_of_parts)(Real rest, Real power) {
  return REAL(scale)((POLYNOMIAL(exp, rest) * rest + 1) * rest + 1, power);
}

// For |x| up to one and a half times the limit.
SNUG_INLINE Real REAL(exp_in_range)(Real x) {
  Real power;
  Real rest = REAL(reduce_exponent)(x, &power);
  return REAL(exp_of_parts)(rest, power);
}

SNUG_ELEMENTARY Real REAL(exp)(Real x) {
  return REAL(exp_in_range)(REAL(within)(x, -SNUG_EXP_LIMIT, SNUG_EXP_LIMIT));
}

SNUG_ELEMENTARY Real REAL(exp2)(Real x) {
  x = REAL(within)(x, -SNUG_EXP_LIMIT * SNUG_LOG2_E, SNUG_EXP_LIMIT * SNUG_LOG2_E);
  Real power = REAL(nearest)(x);
  return REAL(exp_of_parts)((x - power) * SNUG_LN2, power);
}

// 2^power * ((e^rest - 1) + (1 - 2^-power)), where the second term is exact if it matters.
SNUG_ELEMENTARY Real REAL(expm1)(Real x) {
  Real power;
  Real rest = REAL(reduce_exponent)(REAL(within)(x, -40, SNUG_EXP_LIMIT), &power);
  Real whole = 1 - REAL(scale)(SPLAT(1), -power);
  Real sum = POLYNOMIAL(exp, rest) * (rest * rest) + (rest + whole);
  return REAL(with_sign_of)(REAL(scale)(sum, power), x);
}

// e^-|x|, which cannot overflow.
SNUG_INLINE Real REAL(decay)(Real x) {
  return REAL(exp_in_range)(REAL(at_least)(-REAL(abs)(x), SPLAT(-SNUG_EXP_LIMIT)));
}

SNUG_ELEMENTARY Real REAL(sigmoid)(Real x) {
  Real small = REAL(decay)(x);
  return REAL(where)(x < 0, small, SPLAT(1)) / (small + 1);
}

#if PICK(SNUG_LANES == 16, 0)

SNUG_INLINE snug_vf32 snug_tanh(snug_vf32 x) {
  snug_vf32 size = snug_at_most(snug_abs(x), SPLAT(9.3));
  snug_vu32 places = (snug_vu32)(size + 0.625F) >> 21;
  snug_vf32 rest = size - snug_entries(snug_tanh_pieces[0], places);
  snug_vf32 sum = snug_entries(snug_tanh_pieces[6], places);
  SNUG_UNROLLED for (int row = 5; row > 0; row--) {
    sum = sum * rest + snug_entries(snug_tanh_pieces[row], places);
  }
  return snug_with_sign_of(sum, x);
}

#else

SNUG_ELEMENTARY Real REAL(tanh)(Real x) {
  Real size = REAL(at_most)(REAL(abs)(x), SPLAT(PICK(10, 20)));
  Real square = size * size;
  Real near = POLYNOMIAL(tanh, square) * square * size + size;
  Real far = 1 - 2 / (REAL(exp_in_range)(size + size) + 1);
  return REAL(with_sign_of)(REAL(where)(size < (Lane)0.625, near, far), x);
}

#endif

// (e^|x| + sign * e^-|x|) / 2, by the addition theorem, so that nothing cancels or overflows early.
SNUG_INLINE Real REAL(hyperbolic)(Real x, Lane sign) {
  Real power;
  Real rest = REAL(reduce_exponent)(REAL(at_most)(REAL(abs)(x), SPLAT(SNUG_EXP_LIMIT)), &power);
  Real square = rest * rest;
  Real odd = POLYNOMIAL(sinh, square) * (square * rest) + rest;
  Real even = POLYNOMIAL(cosh, square) * square;
  Real small = REAL(scale)(SPLAT(sign), -2 * REAL(at_most)(power, SPLAT(40)));
  return REAL(scale)((1 + small) + ((1 - small) * odd + (1 + small) * even), power - 1);
}

SNUG_ELEMENTARY Real REAL(sinh)(Real x) {
  return REAL(with_sign_of)(REAL(hyperbolic)(x, -1), x);
}

SNUG_ELEMENTARY Real REAL(cosh)(Real x) {
  return REAL(hyperbolic)(x, 1);
}
