// Signs, extremes, floored division and polynomials. A template of vector/real.h.

SNUG_INLINE Bits REAL(sign_bit)(Real x) {
  return (Bits)x & (Bits)SPLAT(-0.0);
}

SNUG_INLINE Real REAL(abs)(Real x) {
  return (Real)((Bits)x & ~(Bits)SPLAT(-0.0));
}

// Sets the sign bit if `x` has it.
SNUG_INLINE Real REAL(with_sign_of)(Real magnitude, Real x) {
  return (Real)((Bits)magnitude | REAL(sign_bit)(x));
}

SNUG_INLINE Real REAL(times_sign_of)(Real value, Real x) {
  return (Real)((Bits)value ^ REAL(sign_bit)(x));
}

SNUG_INLINE Mask REAL(is_nan)(Real x) {
  return x != x; // NOLINT(misc-redundant-expression)
}

SNUG_INLINE Real REAL(sign)(Real x) {
  Real unit = REAL(where)(x == 0, SPLAT(0), REAL(with_sign_of)(SPLAT(1), x));
  return REAL(where)(REAL(is_nan)(x), x, unit);
}

// Only `b` is tested for NaN. That test is free for a constant, and does not wait for a running
// result in `a`.
SNUG_INLINE Real REAL(maximum)(Real a, Real b) {
  return REAL(where)(REAL(is_nan)(b), b, REAL(at_least)(a, b));
}

SNUG_INLINE Real REAL(minimum)(Real a, Real b) {
  return REAL(where)(REAL(is_nan)(b), b, REAL(at_most)(a, b));
}

// The same value, which the C compiler can neither fold nor fuse with what reads it.
SNUG_INLINE Real REAL(opaque)(Real x) {
  SNUG_OPAQUE(x);
  return x;
}

// The whole number nearest to a small `x`. Unlike `round`, this fuses with a product before it.
SNUG_INLINE Real REAL(nearest)(Real x) {
  return (x + SNUG_REAL_ROUNDER) - SNUG_REAL_ROUNDER;
}

SNUG_INLINE Real REAL(horner)(Real x, const Lane *terms, int count, int step) {
  int last = (count - 1) / step * step;
  Real sum = SPLAT(terms[last]);
  SNUG_UNROLLED for (int at = last - step; at >= 0; at -= step) {
    sum = sum * x + terms[at];
  }
  return sum;
}

// A long one sums its odd and its even terms side by side, which halves the wait for its result.
SNUG_INLINE Real REAL(polynomial)(Real x, const Lane *terms, int count) {
  if (count <= 8) {
    return REAL(horner)(x, terms, count, 1);
  }
  Real odd = REAL(horner)(x * x, terms + 1, count - 1, 2);
  Real even = REAL(horner)(x * x, terms + 2, count - 2, 2);
  return (even * x + odd) * x + terms[0];
}

// Floored division has the bits of the scalar functions, which take over where the quotient is too
// large to be exact.

SNUG_NOT_INLINED Real REAL(divide_by_lane)(Real a, Real b, bool wants_rest) {
  SNUG_RETURN_BY_LANE(wants_rest ? SCALAR(modulo)(a[lane], b[lane])
                                 : SCALAR(floor_divide)(a[lane], b[lane]));
}

SNUG_INLINE Real REAL(floored_division)(Real a, Real b, bool wants_rest) {
  Real quotient = REAL(floor)(a / b);
  Mask is_rare = (REAL(abs)(quotient) > PICK(0x1p21F, 0x1p50)) | (REAL(abs)(b) == SNUG_INFINITY);
  if (__builtin_expect(!SNUG_FUSES || REAL(any)(is_rare), 0)) {
    return REAL(divide_by_lane)(a, b, wants_rest);
  }
  // The division may have rounded up to a whole number.
  Mask is_over = REAL(times_sign_of)(REAL(less_product)(a, quotient, b), b) < 0;
  quotient = REAL(where)(is_over, quotient - 1, quotient);
  return wants_rest ? REAL(with_sign_of)(REAL(abs)(REAL(less_product)(a, quotient, b)), b)
                    : quotient;
}

SNUG_INLINE Real REAL(floor_divide)(Real a, Real b) {
  return REAL(floored_division)(a, b, false);
}

SNUG_INLINE Real REAL(modulo)(Real a, Real b) {
  return REAL(floored_division)(a, b, true);
}
