// The logarithms and the functions that are made of them. A template of vector/real.h.

// log(1 + x) - x, for the rest that `split` gives. In f64 a polynomial in `x` would need 20 terms.
SNUG_INLINE Real REAL(log_excess)(Real x) {
#if PICK(1, 0)
  return POLYNOMIAL(log, x) * (x * x);
#else
  Real ratio = x / (x + 2);
  Real square = ratio * ratio;
  return (POLYNOMIAL(log, square) * square - x) * ratio;
#endif
}

SNUG_INLINE Real REAL(log_of_parts)(Real power, Real rest, Real excess) {
  return power * SNUG_LN2_HIGH + (rest + (excess + power * SNUG_LN2_LOW));
}

SNUG_ELEMENTARY Real REAL(log)(Real x) {
  Real power;
  Real rest = REAL(split)(x, &power);
  return REAL(log_of_parts)(power, rest, REAL(log_excess)(rest));
}

SNUG_ELEMENTARY Real REAL(log2)(Real x) {
  Real power;
  Real rest = REAL(split)(x, &power);
  return power + (rest + (REAL(log_excess)(rest) * SNUG_LOG2_E + rest * (Lane)0.4426950408889634));
}

// `high` and `low` are the parts of log10(2).
SNUG_ELEMENTARY Real REAL(log10)(Real x) {
  const Lane high = PICK(0x1.344p-2F, 0x1.34413509f7p-2);
  const Lane low = PICK(0x1.3509f8p-18F, 0x1.3fde623e2566bp-43);
  const Lane log10_e = (Lane)0.4342944819032518;
  Real power;
  Real rest = REAL(split)(x, &power);
  return power * high + (rest * log10_e + (REAL(log_excess)(rest) * log10_e + power * low));
}

// The quotient makes up for what rounding 1 + x lost. Where it is NaN, the power decides anyway.
SNUG_ELEMENTARY Real REAL(log1p)(Real x) {
  Real sum = x + 1;
  Real lost = REAL(at_most)(SPLAT(1), (x - (sum - 1)) / sum);
  Real power;
  Real rest = REAL(split)(sum, &power);
  return REAL(with_sign_of)(REAL(log_of_parts)(power, rest, REAL(log_excess)(rest) + lost), x);
}

// Equal infinities have no difference.
SNUG_ELEMENTARY Real REAL(logaddexp)(Real a, Real b) {
  Real gap = REAL(where)(a == b, SPLAT(0), a - b);
  return REAL(at_least)(a, b) + REAL(log1p)(REAL(decay)(gap));
}

// log(1 + x + more), where `more` is about `x` if that is large, and may then have overflowed.
SNUG_INLINE Real REAL(log1p_of_sum)(Real x, Real more) {
  Mask is_large = x > (Lane)0x1p60;
  Real logarithm = REAL(log1p)(REAL(where)(is_large, x, x + more));
  return REAL(where)(is_large, logarithm + SNUG_LN2, logarithm);
}

SNUG_ELEMENTARY Real REAL(arcsinh)(Real x) {
  Real square = x * x;
  Real size = REAL(log1p_of_sum)(REAL(abs)(x), square / (1 + REAL(sqrt)(1 + square)));
  return REAL(with_sign_of)(size, x);
}

SNUG_ELEMENTARY Real REAL(arccosh)(Real x) {
  Real beyond = REAL(at_least)(x - 1, SPLAT(-1));
  return REAL(log1p_of_sum)(beyond, REAL(sqrt)(beyond * beyond + (beyond + beyond)));
}

SNUG_ELEMENTARY Real REAL(arctanh)(Real x) {
  Real size = REAL(at_most)(REAL(abs)(x), SPLAT(2));
  Real twice = size + size;
  return REAL(with_sign_of)(REAL(log1p)(twice * (size / (1 - size)) + twice) / 2, x);
}
