// x^y as e^(y log x). A template of vector/real.h.
//
// The exponential turns its argument's absolute error into a relative one, so the logarithm and the
// product are each held as a sum of two floats. The error before the last rounding is then below
// half a unit, and a power that its type can hold is exact.

// Rounds whole + sum + tail, whose terms decrease, to two parts. The first has few bits.
SNUG_INLINE Real REAL(sum_in_two_parts)(Real whole, Real sum, Real tail, Real *low) {
  Real high = whole + (sum + tail);
  *low = ((whole - high) + sum) + tail;
  return high;
}

#if SNUG_LANES == 16

// Gives the high part of log x. The inverses have so few bits that `rest` is exact.
SNUG_INLINE Real REAL(log_in_two_parts)(Real x, Real *low) {
  Real power = REAL(exponent)(x);
  Real mantissa = REAL(mantissa)(x);
  Bits places = (Bits)mantissa >> (SNUG_FRACTION_BITS - 4);
  Real rest = REAL(less_product)(SPLAT(-1), -mantissa, REAL(entries)(REAL(inverses), places));
  Real sum = REAL(less_product)(rest, rest, rest / 2);
  Real tail = REAL(less_product)(rest - sum, rest, rest / 2);
  tail += power * SNUG_LN2_LOW + REAL(entries)(REAL(log_lows), places);
  tail += POLYNOMIAL(short_log, rest) * (rest * rest * rest);
  Real whole = power * SNUG_LN2_HIGH + REAL(entries)(REAL(log_highs), places);
  return REAL(sum_in_two_parts)(whole, sum, tail, low);
}

// The power is in sixteenths, which `scale` rounds down.
SNUG_INLINE Real REAL(exp_of_two_parts)(Real high, Real low) {
  Real rounded = high * SNUG_LOG2_E + SNUG_REAL_ROUNDER / 16;
  Real power = rounded - SNUG_REAL_ROUNDER / 16;
  Real rest = REAL(less_product)(high, power, SPLAT(SNUG_LN2_HIGH)) + (low - power * SNUG_LN2_LOW);
  Real growth = POLYNOMIAL(short_exp, rest) * (rest * rest) + rest;
  Real root = REAL(entries)(REAL(root_highs), (Bits)rounded);
  return REAL(scale)(root + (root * growth + REAL(entries)(REAL(root_lows), (Bits)rounded)), power);
}

#else

// Gives the high part of log x = power * ln 2 + 2 artanh(ratio / 2). An `excess` is what rounding a
// product added.
SNUG_INLINE Real REAL(log_in_two_parts)(Real x, Real *low) {
  const Real twelfth = SPLAT(1.0 / 12);
  Real power;
  Real rest = REAL(split)(x, &power);
  Real inverse = 1 / (rest / 2 + 1);
  Real ratio = REAL(opaque)(rest * inverse);
  Real ratio_low = REAL(less_product)(rest - ratio, ratio, rest / 2) * inverse;
  Real square = REAL(opaque)(ratio * ratio);
  Real cube = REAL(opaque)(square * ratio);
  Real square_excess = REAL(less_product)(square, ratio, ratio);
  Real cube_excess = square_excess * ratio + REAL(less_product)(cube, square, ratio);
  Real sum = REAL(less_product)(ratio, cube, -twelfth);
  Real tail = REAL(less_product)(ratio - sum, cube, -twelfth) - cube_excess * twelfth;
  tail += ratio_low * ((square / 16 + (Lane)0.25) * square + 1);
  tail += power * SNUG_LN2_LOW;
  tail += POLYNOMIAL(power, square) * cube;
  return REAL(sum_in_two_parts)(power * SNUG_LN2_HIGH, sum, tail, low);
}

SNUG_INLINE Real REAL(exp_of_two_parts)(Real high, Real low) {
  Real power = REAL(nearest)(high * SNUG_LOG2_E);
  Real coarse = high - power * SNUG_LN2_HIGH;
  Real fine = low - power * SNUG_LN2_LOW;
  Real rest = coarse + fine;
  Real head = 1 + coarse;
  Real tail = POLYNOMIAL(exp, rest) * (rest * rest) + (((1 - head) + coarse) + fine);
  return REAL(scale)(head + tail, power);
}

#endif

// Makes |x|^y, which is known only where `is_in_range`, into x^y.
SNUG_INLINE Real REAL(special_power)(Real x, Real y, Real magnitude, Mask is_in_range) {
  Real size = REAL(abs)(x);
  Real direction = y * (size - 1);
  Real extreme = REAL(where)(direction < 0, SPLAT(0), direction * SNUG_INFINITY);
  Real result = REAL(where)(is_in_range, magnitude, extreme);
  Mask is_whole = REAL(round)(y) == y;
  result = REAL(where)((y == 0) | (x == 1) | ((size == 1) & is_whole), SPLAT(1), result);
  Mask is_odd = is_whole & (REAL(round)(y / 2) != y / 2);
  result = REAL(where)(is_odd, REAL(with_sign_of)(result, x), result);
  return REAL(where)((x < 0) & (size < SNUG_INFINITY) & ~is_whole, SPLAT(__builtin_nan("")),
                     result);
}

SNUG_NOT_INLINED Real REAL(power)(Real x, Real y) {
  if (!SNUG_FUSES) {
    SNUG_RETURN_BY_LANE(SCALAR(power)(x[lane], y[lane]));
  }
  Real log_low;
  Real log_high = REAL(log_in_two_parts)(REAL(abs)(x), &log_low);
  Real high = REAL(opaque)(y * log_high);
  Real result = REAL(exp_of_two_parts)(high, y * log_low - REAL(less_product)(high, y, log_high));
  Mask is_in_range = REAL(abs)(high) < SNUG_EXP_LIMIT;
  return REAL(any)(~is_in_range | (x < 0)) ? REAL(special_power)(x, y, result, is_in_range)
                                           : result;
}
