// The error function. A template of vector/real.h.

#if PICK(SNUG_LANES == 16, 0)

// One register holds a coefficient for each of 16 intervals, which lie around the multiples of 1/4.
// From the limit on, the result is 1.
SNUG_INLINE snug_vf32 snug_erf(snug_vf32 x) {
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
  snug_vf32 size = snug_at_most(snug_abs(x), snug_splat_vf32(3.96F));
  snug_vf32 rounded = snug_at_most(size, snug_splat_vf32(3.75F)) + SNUG_ROUNDER / 4;
  snug_vf32 rest = size - (rounded - SNUG_ROUNDER / 4);
  snug_vf32 sum = snug_look_up(coefficients[5], rounded);
  SNUG_UNROLLED for (int power = 4; power >= 0; power--) {
    sum = sum * rest + snug_look_up(coefficients[power], rounded);
  }
  return snug_with_sign_of(sum, x);
}

#else

SNUG_ELEMENTARY Real REAL(erf)(Real x) {
  Real size = REAL(at_most)(REAL(abs)(x), SPLAT(PICK(4, 6)));
  Real near = POLYNOMIAL(erf_near, size * size) * size + size;
  Real far = 1 - REAL(exp_in_range)(POLYNOMIAL(erf_far, size - 1));
  return REAL(with_sign_of)(REAL(where)(size < 1, near, far), x);
}

#endif
