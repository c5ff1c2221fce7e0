// Vector forms of the elementary functions. Those that models use most have f32 forms without
// branches, good to a few units in the last place over the whole range, subnormals and special
// values included. Their polynomials are minimax fits on the stated intervals. The others call the
// scalar function for each lane.
#ifndef SNUG_CORE_VECTOR_ELEMENTARY_H
#define SNUG_CORE_VECTOR_ELEMENTARY_H

#include "runtime/core/vector/arithmetic.h"

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
#define SNUG_LN2_HIGH 0x1.62e4p-1F
#define SNUG_LN2_LOW 0x1.7f7d1cp-20F

SNUG_INLINE snug_vf32 snug_with_sign_of(snug_vf32 magnitude, snug_vf32 x) {
  return (snug_vf32)((snug_vi32)magnitude | ((snug_vi32)x & INT32_MIN));
}

// (e^x - 1) / x, for |x| <= 0.35.
SNUG_INLINE snug_vf32 snug_exp_slope(snug_vf32 x) {
  snug_vf32 sum = x * 1.3813161e-3F + 8.36941e-3F;
  sum = sum * x + 4.1668456e-2F;
  sum = sum * x + 1.6666515e-1F;
  sum = sum * x + 4.9999994e-1F;
  return sum * x + 1;
}

// e^x = 2^power * e^rest, for |x| <= 170.
SNUG_INLINE snug_vf32 snug_exp_in_range(snug_vf32 x) {
  snug_vf32 power = (x * 1.442695F + SNUG_ROUNDER) - SNUG_ROUNDER;
  snug_vf32 rest = (x - power * SNUG_LN2_HIGH) - power * SNUG_LN2_LOW;
  return snug_scale(snug_exp_slope(rest) * rest + 1, power);
}

// Beyond these limits the result is 0 or infinite.
SNUG_INLINE snug_vf32 snug_exp_vf32(snug_vf32 x) {
  return snug_exp_in_range(
      snug_at_most(snug_at_least(x, snug_splat_vf32(-105)), snug_splat_vf32(89)));
}

SNUG_INLINE snug_vf32 snug_expm1_vf32(snug_vf32 x) {
  return snug_where_vf32(snug_abs_vf32(x) < 0.35F, snug_exp_slope(x) * x, snug_exp_vf32(x) - 1);
}

// e^-|x|, which cannot overflow.
SNUG_INLINE snug_vf32 snug_decay(snug_vf32 x) {
  return snug_exp_in_range(snug_at_least(-snug_abs_vf32(x), snug_splat_vf32(-105)));
}

SNUG_INLINE snug_vf32 snug_sigmoid_vf32(snug_vf32 x) {
  snug_vf32 small = snug_decay(x);
  return snug_where_vf32(x < 0, small, snug_splat_vf32(1)) / (small + 1);
}

// The polynomial serves |x| < 0.625.
SNUG_INLINE snug_vf32 snug_tanh_vf32(snug_vf32 x) {
  snug_vf32 size = snug_at_most(snug_abs_vf32(x), snug_splat_vf32(10));
  snug_vf32 square = size * size;
  snug_vf32 sum = square * -5.7170447e-3F + 2.0650586e-2F;
  sum = sum * square - 5.3743497e-2F;
  sum = sum * square + 1.3331491e-1F;
  sum = sum * square - 3.3333284e-1F;
  snug_vf32 near = sum * square * size + size;
  snug_vf32 far = 1 - 2 / (snug_exp_in_range(size + size) + 1);
  return snug_with_sign_of(snug_where_vf32(size < 0.625F, near, far), x);
}

#if SNUG_LANES == 16

// One register holds a coefficient for each of 16 intervals, which lie around the multiples of 1/4.
// From the limit on, the result is 1.
SNUG_INLINE snug_vf32 snug_erf_vf32(snug_vf32 x) {
  static const snug_vf32 coefficients[] = {
      {0, 0.2763264F, 0.5204999F, 0.71115565F, 0.8427008F, 0.92290014F, 0.96610516F, 0.9866717F,
       0.9953223F, 0.9985373F, 0.999593F, 0.9998994F, 0.9999779F, 0.9999957F, 0.9999993F,
       0.9999999F},
      {1.1283792F, 1.0600142F, 0.87878263F, 0.6429311F, 0.4151075F, 0.23652112F, 0.11893029F,
       0.052774996F, 0.020666987F, 0.0071423193F, 0.002178284F, 0.0005862773F, 0.00013925305F,
       2.9189026e-05F, 5.3994268e-06F, 8.814388e-07F},
      {-1.4574908e-05F, -0.264999F, -0.4393884F, -0.48220447F, -0.41510126F, -0.2956598F,
       -0.17840603F, -0.09236486F, -0.041345183F, -0.016079266F, -0.005430962F, -0.0016167493F,
       -0.00040612734F, -0.00010051725F, -3.2965738e-05F, -1.0110165e-06F},
      {-0.37555224F, -0.30919757F, -0.14648038F, 0.026774138F, 0.138371F, 0.16753396F, 0.1387522F,
       0.0901578F, 0.048222974F, 0.021724535F, 0.008350069F, 0.0027602997F, 0.0007890535F,
       0.0001957884F, 4.2288273e-05F, 3.711686e-06F},
      {-0.007223914F, 0.12609246F, 0.182125F, 0.15065865F, 0.06885854F, -0.00529133F, -0.043621354F,
       -0.04741214F, -0.03372264F, -0.01855182F, -0.00960645F, -0.002998039F, -0.0017975847F,
       6.968604e-05F, 0.00082795054F, -0.00013926897F},
      {0.1409131F, 0.08112424F, 0.008330188F, -0.052089438F, -0.06905634F, -0.047004335F,
       -0.014938332F, 0.00650165F, 0.013032075F, 0.010647522F, 0.006127347F, 0.0027714707F,
       0.001025652F, 0.0003178231F, 8.349392e-05F, 0.00045921776F}};
  snug_vf32 size = snug_at_most(snug_abs_vf32(x), snug_splat_vf32(3.96F));
  snug_vf32 rounded = snug_at_most(size, snug_splat_vf32(3.75F)) + SNUG_ROUNDER / 4;
  snug_vf32 rest = size - (rounded - SNUG_ROUNDER / 4);
  snug_vf32 sum = snug_look_up(coefficients[5], rounded);
  SNUG_UNROLLED for (int power = 4; power >= 0; power--) {
    sum = sum * rest + snug_look_up(coefficients[power], rounded);
  }
  return snug_with_sign_of(sum, x);
}

#else

// For x from 0 to 1.
SNUG_INLINE snug_vf32 snug_erf_near(snug_vf32 x) {
  snug_vf32 square = x * x;
  snug_vf32 sum = square * -5.660156e-4F + 4.9247895e-3F;
  sum = sum * square - 2.6717708e-2F;
  sum = sum * square + 1.12804115e-1F;
  sum = sum * square - 3.7612355e-1F;
  sum = sum * square + 1.2837912e-1F;
  return sum * x + x;
}

// For x from 1 to 4. The polynomial is log(1 - erf(x)).
SNUG_INLINE snug_vf32 snug_erf_far(snug_vf32 x) {
  snug_vf32 beyond = x - 1;
  snug_vf32 sum = beyond * -1.1504195e-3F + 9.026003e-3F;
  sum = sum * beyond - 4.102591e-2F;
  sum = sum * beyond - 8.4322697e-1F;
  sum = sum * beyond - 2.6389585F;
  sum = sum * beyond - 1.8496056F;
  return 1 - snug_exp_in_range(sum);
}

SNUG_INLINE snug_vf32 snug_erf_vf32(snug_vf32 x) {
  snug_vf32 size = snug_at_most(snug_abs_vf32(x), snug_splat_vf32(4));
  return snug_with_sign_of(snug_where_vf32(size < 1, snug_erf_near(size), snug_erf_far(size)), x);
}

#endif

// log(x * 2^shift), for a positive normal x = 2^power * (1 + rest), with 1 + rest from the square
// root of 1/2 to that of 2.
SNUG_INLINE snug_vf32 snug_log_of_normal(snug_vf32 x, snug_vi32 shift) {
  const uint32_t root_half = 0x3F3504F3;
  snug_vu32 offset = (snug_vu32)x - root_half;
  snug_vf32 power = __builtin_convertvector(((snug_vi32)offset >> 23) + shift, snug_vf32);
  snug_vf32 rest = (snug_vf32)((offset & 0x007FFFFF) + root_half) - 1;
  snug_vf32 sum = rest * 8.7348364e-2F - 1.4307518e-1F;
  sum = sum * rest + 1.4917974e-1F;
  sum = sum * rest - 1.6570508e-1F;
  sum = sum * rest + 1.9962072e-1F;
  sum = sum * rest - 2.5001755e-1F;
  sum = sum * rest + 3.333395e-1F;
  sum = sum * rest - 4.999999e-1F;
  return power * SNUG_LN2_HIGH + (rest + (sum * (rest * rest) + power * SNUG_LN2_LOW));
}

// `usual` where x is positive and finite, and elsewhere the logarithm of x.
SNUG_INLINE snug_vf32 snug_log_special(snug_vf32 x, snug_vf32 usual) {
  snug_vf32 infinity = snug_splat_vf32(__builtin_inff());
  snug_vf32 result = snug_where_vf32(x < infinity, usual, x);
  result = snug_where_vf32(x < 0, snug_splat_vf32(__builtin_nanf("")), result);
  return snug_where_vf32(x == 0, -infinity, result);
}

SNUG_INLINE snug_vf32 snug_log_vf32(snug_vf32 x) {
  snug_vbool is_tiny = x < 0x1p-126F;
  snug_vf32 normal = snug_where_vf32(is_tiny, x * 0x1p23F, x);
  return snug_log_special(x, snug_log_of_normal(normal, is_tiny & -23));
}

// The quotient makes up for what rounding 1 + x lost.
SNUG_INLINE snug_vf32 snug_log1p_vf32(snug_vf32 x) {
  snug_vf32 sum = x + 1;
  snug_vf32 usual = snug_log_of_normal(sum, snug_splat_vi32(0)) + (x - (sum - 1)) / sum;
  return snug_where_vf32(sum == 1, x, snug_log_special(sum, usual));
}

// Equal infinities have no difference.
SNUG_INLINE snug_vf32 snug_logaddexp_vf32(snug_vf32 a, snug_vf32 b) {
  snug_vf32 gap = snug_where_vf32(a == b, snug_splat_vf32(0), a - b);
  return snug_at_least(a, b) + snug_log1p_vf32(snug_decay(gap));
}

// The rows of the tables in elementwise.h, except where a form was written by hand.
#define SNUG_BY_LANE(T, name, ARITY, value) SNUG_LIFT_##ARITY(name, T)
#define SNUG_BY_HAND(T, name, ARITY, value)
SNUG_FLOAT_FUNCTIONS(SNUG_BY_LANE, SNUG_BY_HAND, f32, f)
SNUG_FLOAT_FUNCTIONS(SNUG_BY_LANE, SNUG_BY_LANE, f64, )
SNUG_INTEGER_FUNCTIONS(SNUG_BY_LANE, SNUG_BY_HAND, i32)
#define SNUG_ALL_BY_LANE(T) SNUG_INTEGER_FUNCTIONS(SNUG_BY_LANE, SNUG_BY_LANE, T)
SNUG_EACH_UNSIGNED(SNUG_ALL_BY_LANE)
SNUG_ALL_BY_LANE(i8)
SNUG_ALL_BY_LANE(i16)
SNUG_ALL_BY_LANE(i64)

#endif
