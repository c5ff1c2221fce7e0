// The circular functions and their inverses. A template of vector/real.h.

// pi / 2 in three parts.
#define SNUG_RIGHT_ANGLE PICK(0x1.921fb6p0F, 0x1.921fb54442d18p0)
#define SNUG_RIGHT_ANGLE_LOW PICK(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54)
#define SNUG_RIGHT_ANGLE_LOWEST PICK(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110)

// Gives the `rest` of size = quarters * pi / 2 + rest. Only the lowest bits of `quarters` count.
SNUG_INLINE Real REAL(reduce_angle)(Real size, Bits *quarters) {
  Real rounded = size * (Lane)0.6366197723675814 + SNUG_REAL_ROUNDER;
  Real count = rounded - SNUG_REAL_ROUNDER;
  *quarters = (Bits)rounded;
  Real rest = REAL(less_product)(size, count, SPLAT(SNUG_RIGHT_ANGLE));
  rest = REAL(less_product)(rest, count, SPLAT(SNUG_RIGHT_ANGLE_LOW));
  return REAL(less_product)(rest, count, SPLAT(SNUG_RIGHT_ANGLE_LOWEST));
}

// -value where the lowest bit of `turns` is set.
SNUG_INLINE Real REAL(negated_if_odd)(Real value, Bits turns) {
  return (Real)((Bits)value ^ turns << (8 * sizeof(Lane) - 1));
}

// sin(|x| + ahead * pi / 2).
SNUG_INLINE Real REAL(shifted_sine)(Real x, const int ahead) {
  Bits quarters;
  Real rest = REAL(reduce_angle)(REAL(abs)(x), &quarters);
  quarters += ahead ? 1 : 0;
  Real square = rest * rest;
  Real sine = POLYNOMIAL(sin, square) * (square * rest) + rest;
  Real cosine = POLYNOMIAL(cos, square) * square + 1;
  return REAL(negated_if_odd)(REAL(where)((quarters & 1) == 0, sine, cosine), quarters >> 1);
}

// The series of x cot x converges much faster than the tangent's own.
SNUG_INLINE Real REAL(tangent_of_size)(Real x) {
  Bits quarters;
  Real rest = REAL(reduce_angle)(REAL(abs)(x), &quarters);
  Real square = rest * rest;
  Real adjacent = POLYNOMIAL(cot, square) * square + 1;
  Mask is_even = (quarters & 1) == 0;
  return REAL(where)(is_even, rest, -adjacent) / REAL(where)(is_even, adjacent, rest);
}

// Defines a function that is `usual`, but leaves to the C library the angles that three parts of pi
// cannot reduce.
#define SNUG_OF_ANGLE(name, usual)                                                                 \
  SNUG_NOT_INLINED Real REAL(name##_by_lane)(Real x) {                                             \
    SNUG_RETURN_BY_LANE(SCALAR(name)(x[lane]));                                                    \
  }                                                                                                \
  SNUG_ELEMENTARY Real REAL(name)(Real x) {                                                        \
    if (!SNUG_FUSES) {                                                                             \
      return REAL(name##_by_lane)(x);                                                              \
    }                                                                                              \
    Real result = usual;                                                                           \
    Mask is_huge = REAL(abs)(x) > PICK(0x1p20F, 0x1p40);                                           \
    return __builtin_expect(REAL(any)(is_huge), 0)                                                 \
               ? REAL(where)(is_huge, REAL(name##_by_lane)(x), result)                             \
               : result;                                                                           \
  }
SNUG_OF_ANGLE(sin, REAL(times_sign_of)(REAL(shifted_sine)(x, 0), x))
SNUG_OF_ANGLE(cos, REAL(shifted_sine)(x, 1))
SNUG_OF_ANGLE(tan, REAL(times_sign_of)(REAL(tangent_of_size)(x), x))

// Beyond 1/2, arcsin x = pi / 2 - 2 arcsin sqrt((1 - x) / 2). Gives the square of the argument of
// the one arcsine that is needed.
SNUG_INLINE Real REAL(reduce_sine)(Real size) {
  return REAL(at_most)(size * size, (Lane)0.5 - size / 2);
}

// quarters * pi / 2 + lead * arcsin(x) / x, given the square of x.
SNUG_INLINE Real REAL(arc)(Real quarters, Real lead, Real square) {
  Real tail = POLYNOMIAL(arcsin, square) * (square * lead) + quarters * SNUG_RIGHT_ANGLE_LOW;
  return (quarters * SNUG_RIGHT_ANGLE + lead) + tail;
}

SNUG_ELEMENTARY Real REAL(arcsin)(Real x) {
  Real size = REAL(abs)(x);
  Real square = REAL(reduce_sine)(size);
  Mask is_far = size > (Lane)0.5;
  Real lead = REAL(where)(is_far, -2 * REAL(sqrt)(square), size);
  return REAL(with_sign_of)(REAL(arc)(REAL(where)(is_far, SPLAT(1), SPLAT(0)), lead, square), x);
}

SNUG_ELEMENTARY Real REAL(arccos)(Real x) {
  Real size = REAL(abs)(x);
  Real square = REAL(reduce_sine)(size);
  Mask is_far = size > (Lane)0.5;
  Real sign = REAL(with_sign_of)(SPLAT(1), x);
  Real lead = REAL(where)(is_far, (sign + sign) * REAL(sqrt)(square), -x);
  return REAL(arc)(REAL(where)(is_far, 1 - sign, SPLAT(1)), lead, square);
}

// The angle in the first quadrant whose tangent, or cotangent if it is steep, is `ratio` <= 1.
SNUG_INLINE Real REAL(angle_of_ratio)(Real ratio, Mask is_steep) {
  Real square = ratio * ratio;
  Real angle = POLYNOMIAL(arctan, square) * (square * ratio) + ratio;
  return REAL(where)(is_steep, SNUG_RIGHT_ANGLE - angle, angle);
}

SNUG_ELEMENTARY Real REAL(arctan)(Real x) {
  Real size = REAL(abs)(x);
  Mask is_steep = size > 1;
  return REAL(with_sign_of)(REAL(angle_of_ratio)(REAL(where)(is_steep, 1 / size, size), is_steep),
                            x);
}

// Two zeros and two infinities have no quotient.
SNUG_ELEMENTARY Real REAL(atan2)(Real y, Real x) {
  Real rise = REAL(abs)(y);
  Real run = REAL(abs)(x);
  Real ratio = REAL(at_most)(rise, run) / REAL(at_least)(run, rise);
  ratio = REAL(where)(rise == run, REAL(where)(run == 0, SPLAT(0), SPLAT(1)), ratio);
  Real angle = REAL(angle_of_ratio)(ratio, rise > run);
  return REAL(with_sign_of)(REAL(where)((Mask)x < 0, 2 * SNUG_RIGHT_ANGLE - angle, angle), y);
}
