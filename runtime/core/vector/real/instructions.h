// What is a single instruction on some machines, with its portable twin. A template of
// vector/real.h.

#define SNUG_PACKED PICK("ps", "pd")
#define SNUG_NEON_LANES PICK(".4s", ".2d")
#define SNUG_NEON_UNARY(name, mnemonic)                                                            \
  SNUG_NEON_INSTRUCTION(Real, name, Real, mnemonic " %0" SNUG_NEON_LANES ", %1" SNUG_NEON_LANES)

// The body of a function that computes each lane by itself.
#define SNUG_RETURN_BY_LANE(value)                                                                 \
  Real result = {0};                                                                               \
  for (unsigned lane = 0; lane < sizeof(Real) / sizeof(Lane); lane++) {                            \
    result[lane] = value;                                                                          \
  }                                                                                                \
  return result

SNUG_INLINE Real REAL(where)(Mask condition, Real a, Real b) {
  return (Real)((Mask)b ^ (((Mask)a ^ (Mask)b) & condition));
}

SNUG_INLINE bool REAL(any)(Mask condition) {
  return snug_true_lanes((snug_vbool)condition) != 0;
}

#if SNUG_LANES > 4
SNUG_INSTRUCTION(Real, REAL(sqrt), Real, "vsqrt" SNUG_PACKED)
SNUG_INSTRUCTION(Real, REAL(round), Real, SNUG_ROUNDING SNUG_PACKED " $8,")
SNUG_INSTRUCTION(Real, REAL(floor), Real, SNUG_ROUNDING SNUG_PACKED " $9,")
SNUG_INSTRUCTION(Real, REAL(ceil), Real, SNUG_ROUNDING SNUG_PACKED " $10,")
#elif defined(__aarch64__)
SNUG_NEON_UNARY(REAL(sqrt), "fsqrt")
SNUG_NEON_UNARY(REAL(round), "frintn")
SNUG_NEON_UNARY(REAL(floor), "frintm")
SNUG_NEON_UNARY(REAL(ceil), "frintp")
#else
// clang-format off
SNUG_INLINE Real REAL(sqrt)(Real x) { SNUG_RETURN_BY_LANE(SCALAR(sqrt)(x[lane])); }
SNUG_INLINE Real REAL(round)(Real x) { SNUG_RETURN_BY_LANE(SCALAR(round)(x[lane])); }
SNUG_INLINE Real REAL(floor)(Real x) { SNUG_RETURN_BY_LANE(SCALAR(floor)(x[lane])); }
SNUG_INLINE Real REAL(ceil)(Real x) { SNUG_RETURN_BY_LANE(SCALAR(ceil)(x[lane])); }
// clang-format on
#endif

// `x`, unless it is below `limit`. So it is `x` if either is NaN.
SNUG_INLINE Real REAL(at_least)(Real x, Real limit) {
#if SNUG_LANES > 4
  Real result;
  __asm__("vmax" SNUG_PACKED " %1, %2, %0" : "=v"(result) : "v"(x), "v"(limit));
  return result;
#else
  return REAL(where)(x < limit, limit, x);
#endif
}

SNUG_INLINE Real REAL(at_most)(Real x, Real limit) {
#if SNUG_LANES > 4
  Real result;
  __asm__("vmin" SNUG_PACKED " %1, %2, %0" : "=v"(result) : "v"(x), "v"(limit));
  return result;
#else
  return REAL(where)(x > limit, limit, x);
#endif
}

// x - a * b. It is rounded once wherever SNUG_FUSES holds, whatever the compiler's flags.
SNUG_INLINE Real REAL(less_product)(Real x, Real a, Real b) {
#if SNUG_LANES > 4
  __asm__("vfnmadd231" SNUG_PACKED " %2, %1, %0" : "+v"(x) : "v"(a), "v"(b));
#elif defined(__aarch64__)
  __asm__("fmls %0" SNUG_NEON_LANES ", %1" SNUG_NEON_LANES ", %2" SNUG_NEON_LANES
          : "+w"(x)
          : "w"(a), "w"(b));
#else
  x -= a * b;
#endif
  return x;
}

// x * 2^power, rounded once, for an `x` near 1 and a whole `power` below twice the highest
// exponent.
SNUG_INLINE Real REAL(scale)(Real x, Real power) {
#if SNUG_LANES == 16
  Real result;
  __asm__("vscalef" SNUG_PACKED " %2, %1, %0" : "=v"(result) : "v"(x), "v"(power));
  return result;
#else
  // Two factors reach both the subnormals and infinity.
  Bits exponents = (Bits)(power + (SNUG_REAL_ROUNDER + 2 * SNUG_EXPONENT_BIAS));
  Bits first = exponents >> 1;
  return x * (Real)(first << SNUG_FRACTION_BITS) *
         (Real)((exponents - first) << SNUG_FRACTION_BITS);
#endif
}

#if SNUG_LANES == 16

// |x| = 2^exponent * mantissa, with the mantissa in [1, 2). That of a negative `x` is NaN.
SNUG_INSTRUCTION(Real, REAL(exponent), Real, "vgetexp" SNUG_PACKED)
SNUG_INSTRUCTION(Real, REAL(mantissa), Real, "vgetmant" SNUG_PACKED " $12,")

// The entries of a table of 16 that the lowest four bits of `places` name.
SNUG_INLINE Real REAL(entries)(const Lane *table, Bits places) {
  typedef Real Unaligned __attribute__((aligned(1), may_alias));
  const Unaligned *registers = (const Unaligned *)table;
#if PICK(1, 0)
  return snug_look_up(registers[0], (Real)places);
#else
  Real result = registers[0];
  __asm__("vpermt2pd %2, %1, %0" : "+v"(result) : "v"(places), "v"(registers[1]));
  return result;
#endif
}

#endif

// Gives the `rest` of x = 2^power * (1 + rest), with 1 + rest from the square root of 1/2 to that
// of 2. The power of 0 or of infinity is infinite. For a negative `x`, one of the two is NaN.
SNUG_INLINE Real REAL(split)(Real x, Real *power) {
  const Real root_half = SPLAT(0.7071067811865476);
#if SNUG_LANES == 16
  Real exponent = REAL(exponent)(x);
  Real mantissa = REAL(mantissa)(x);
  Mask is_high = mantissa >= 2 * root_half;
  *power = REAL(where)(is_high, exponent + 1, exponent);
  return REAL(where)(is_high, mantissa / 2, mantissa) - 1;
#else
  const Real rounder = SPLAT(SNUG_REAL_ROUNDER);
  Mask is_tiny = x < PICK(0x1p-126F, 0x1p-1022);
  Bits moved = (Bits)REAL(where)(is_tiny, x * (Lane)0x1p60, x) + ((Bits)SPLAT(1) - (Bits)root_half);
  Bits field = moved >> SNUG_FRACTION_BITS;
  Real exponent = (Real)(field | (Bits)rounder) - (rounder + SNUG_EXPONENT_BIAS);
  exponent -= REAL(where)(is_tiny, SPLAT(60), SPLAT(0));
  Real special = REAL(where)(x == 0, SPLAT(-SNUG_INFINITY), (Real)((Mask)x | (x < 0)));
  *power = REAL(where)((x > 0) & (x < SNUG_INFINITY), exponent, special);
  return (Real)(moved - (field << SNUG_FRACTION_BITS) + (Bits)root_half) - 1;
#endif
}
