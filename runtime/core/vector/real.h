// The functions of floats, each written once for both precisions.
//
// The files of real/ are templates, which are included twice. They work on one register: all of a
// snug_vf32, or half of a snug_vf64. So `REAL(exp)` defines snug_exp and then snug_double_exp, and
// vector/elementary.h makes snug_exp_vf32 and snug_exp_vf64 of those.
//
// Results are within about two units in the last place, subnormals included, and special values are
// the C library's. A lane's result does not depend on the other lanes.
#ifndef SNUG_CORE_VECTOR_REAL_H
#define SNUG_CORE_VECTOR_REAL_H

#include "runtime/core/vector/machine.h"
#include "runtime/core/vector/real/polynomials.h"
#include "runtime/core/vector/real/tables.h"

// The templates' vocabulary. `PICK` chooses between the f32 and the f64 form of anything.
#define Lane PICK(float, double)
#define Real PICK(snug_vf32, snug_half_vf64)
#define Bits PICK(snug_vu32, snug_half_vu64)
#define Mask PICK(snug_vi32, snug_half_vi64)
#define REAL(name) PICK(snug_##name, snug_double_##name)
#define SCALAR(name) PICK(snug_##name##_f32, snug_##name##_f64)
#define SPLAT(x) ((Lane)(x) - (Real){0})
#define POLYNOMIAL(name, x)                                                                        \
  REAL(polynomial)(x, REAL(name##_terms), sizeof REAL(name##_terms) / sizeof(Lane))

#define SNUG_FRACTION_BITS PICK(23, 52)
#define SNUG_EXPONENT_BIAS PICK(127, 1023)
#define SNUG_REAL_ROUNDER PICK(SNUG_ROUNDER, 0x1.8p52)
#define SNUG_INFINITY ((Lane)__builtin_inf())
#define SNUG_LOG2_E ((Lane)1.4426950408889634)
#define SNUG_LN2 ((Lane)0.6931471805599453)

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
#define SNUG_LN2_HIGH PICK(0x1.62e4p-1F, 0x1.62e42fefa38p-1)
#define SNUG_LN2_LOW PICK(0x1.7f7d1cp-20F, 0x1.ef35793c7673p-45)

// A function that is compiled once in each file that uses it, however often. Those of f64 are long,
// and each use would hold two copies.
#define SNUG_NOT_INLINED static inline __attribute__((noinline))
#define SNUG_ELEMENTARY PICK(SNUG_INLINE, SNUG_NOT_INLINED)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes" // Only `inline` keeps what is unused out at -O0.

#define PICK(for_f32, for_f64) for_f32
#include "runtime/core/vector/real/all.h"
#undef PICK

#define PICK(for_f32, for_f64) for_f64
#include "runtime/core/vector/real/all.h" // NOLINT(readability-duplicate-include)
#undef PICK

#pragma GCC diagnostic pop

#undef Lane
#undef Real
#undef Bits
#undef Mask
#undef REAL
#undef SCALAR
#undef SPLAT
#undef POLYNOMIAL

#endif
