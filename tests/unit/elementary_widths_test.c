// The elementary functions of f32 and f64 against the C library's of the next wider type, over the
// whole range of floats.
#include "runtime/core/vector.h"

#include "runtime/core/host.h"
#include "tests/unit/core_fixture.h"

#include <float.h>
#include <math.h>

// How many operands each function gets. Its f64 form has a slower reference, and gets a 32nd.
#ifndef DRAWS
#define DRAWS (1 << 17)
#endif

// The lanes of either type are held as doubles. A function of one operand ignores the second.
typedef void Vectorised(bool is_f64, const double *a, const double *b, double *result);

typedef struct Function {
  const char *name;
  Vectorised *vector;
  long double (*exact)(bool is_f64, double a, double b);
  double ulps; // The most error allowed, in units of the last place.
  int arity;
} Function;

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

static long double sigmoidl(long double x) {
  return 1 / (1 + expl(-x));
}

// clang-format off
#define EACH_FUNCTION(X) \
  X(exp, exp, 1, 1.5) X(exp2, exp2, 1, 1.5) X(expm1, expm1, 1, 2) X(sigmoid, sigmoid, 1, 3) \
  X(log, log, 1, 1.5) X(log2, log2, 1, 2) X(log10, log10, 1, 2.5) X(log1p, log1p, 1, 2) \
  X(sinh, sinh, 1, 2) X(cosh, cosh, 1, 2) X(tanh, tanh, 1, 2) X(erf, erf, 1, 2.5) \
  X(arcsinh, asinh, 1, 2.5) X(arccosh, acosh, 1, 2.5) X(arctanh, atanh, 1, 2.5) \
  X(sin, sin, 1, 2) X(cos, cos, 1, 2) X(tan, tan, 1, 3) \
  X(arcsin, asin, 1, 2) X(arccos, acos, 1, 2) X(arctan, atan, 1, 2.5) \
  X(atan2, atan2, 2, 2.5) X(power, pow, 2, 1)
// clang-format on

#define CALL_1(function, a, b) function(a)
#define CALL_2(function, a, b) function(a, b)
#define DEFINE(name, reference, arity, ulps)                                                       \
  static void vector_##name(bool is_f64, const double *a, const double *b, double *result) {       \
    snug_vf64 x = snug_load_vf64(a, SNUG_LANES);                                                   \
    snug_vf64 y = snug_load_vf64(b, SNUG_LANES);                                                   \
    (void)y;                                                                                       \
    if (is_f64) {                                                                                  \
      snug_store_vf64(result, CALL_##arity(snug_##name##_vf64, x, y), SNUG_LANES);                 \
    } else {                                                                                       \
      snug_vf32 narrow =                                                                           \
          CALL_##arity(snug_##name##_vf32, snug_cast_vf64_vf32(x), snug_cast_vf64_vf32(y));        \
      snug_store_vf64(result, snug_cast_vf32_vf64(narrow), SNUG_LANES);                            \
    }                                                                                              \
  }                                                                                                \
  static long double exact_##name(bool is_f64, double a, double b) {                               \
    (void)b;                                                                                       \
    return is_f64 ? CALL_##arity(reference##l, a, b) : CALL_##arity(reference, a, b);              \
  }
EACH_FUNCTION(DEFINE)

#define LIST(name, reference, arity, ulps) {#name, vector_##name, exact_##name, ulps, arity},
static const Function functions[] = {EACH_FUNCTION(LIST)};

// clang-format off
static const double specials[] = {
    0, 0.5, 1, 2, 3, INFINITY, NAN, M_PI_2, M_PI, 0x1p20, 0x1p40, 0x1p24 - 1, 0x1p53 - 1,
    FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 88.72283F, 88.72284F, 89.41, 103.9F, 104, 128, 149,
    DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 709.78, 709.79, 710.47, 745.1, 745.2, 1024, 1074};
// clang-format on

static double special(int index) {
  return specials[index / 2 % COUNT(specials)] * (index % 2 ? -1 : 1);
}

static double rounded(bool is_f64, long double x) {
  return is_f64 ? (double)x : (float)x;
}

// Infinities, NaN and exact zeros must be exact, sign and all.
static double ulps_off(bool is_f64, double found, long double exact) {
  double nearest = rounded(is_f64, exact);
  if (!isfinite(nearest) || !isfinite(found) || exact == 0) {
    bool is_same =
        isnan(nearest) ? isnan(found) : snug_bits_of_f64(found) == snug_bits_of_f64(nearest);
    return is_same ? 0 : INFINITY;
  }
  double binade = snug_f64_bits(snug_bits_of_f64(nearest) & snug_bits_of_f64(INFINITY));
  double unit = is_f64 ? fmax(binade, DBL_MIN) * DBL_EPSILON : fmax(binade, FLT_MIN) * FLT_EPSILON;
  return (double)(fabsl(found - exact) / unit);
}

// By turns: any bits; a size from 2^-8 to 2^24; one up to 4; and one near 1 or a multiple of pi
// / 2.
static double random_operand(bool is_f64, uint64_t *counter) {
  uint64_t bits = random_bits(counter);
  double unit = (double)(int64_t)random_bits(counter) * 0x1p-63;
  int shift = (int)(bits >> 8 & 31);
  switch (bits % 5) {
  case 0:
    return is_f64 ? snug_f64_bits(bits) : snug_f32_bits((uint32_t)bits);
  case 1:
    return rounded(is_f64, ldexp(unit, shift - 7));
  case 2:
    return rounded(is_f64, 4 * unit);
  case 3:
    return rounded(is_f64, 1 + ldexp(unit, -shift));
  default:
    return rounded(is_f64, M_PI_2 * round(ldexp(unit, shift)));
  }
}

// Also checks that a lane's result is the same among other neighbours.
static void check(const Function *function, bool is_f64, double *a, double *b) {
  double found[SNUG_LANES];
  function->vector(is_f64, a, b, found);
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    double error = ulps_off(is_f64, found[lane], function->exact(is_f64, a[lane], b[lane]));
    if (error > function->ulps) {
      fail_msg("%s(%.17g, %.17g) in f%d is %.17g, off by %g units", function->name, a[lane],
               b[lane], is_f64 ? 64 : 32, found[lane], error);
    }
  }
  double first = found[0];
  for (int lane = 1; lane < SNUG_LANES; lane++) {
    a[lane] = a[0];
    b[lane] = b[0];
  }
  function->vector(is_f64, a, b, found);
  assert_true(ulps_off(is_f64, found[0], first) == 0);
}

static void check_function(const Function *function, bool is_f64) {
  const int signed_specials = 2 * COUNT(specials);
  int special_count = signed_specials * (function->arity == 2 ? signed_specials : 1);
  uint64_t counter = 0;
  for (int at = 0; at < special_count + (is_f64 ? DRAWS / 32 : DRAWS);) {
    double a[SNUG_LANES];
    double b[SNUG_LANES] = {0};
    for (int lane = 0; lane < SNUG_LANES; lane++, at++) {
      bool is_special = at < special_count;
      a[lane] = is_special ? rounded(is_f64, special(at)) : random_operand(is_f64, &counter);
      if (function->arity == 2) {
        b[lane] = is_special ? rounded(is_f64, special(at / signed_specials))
                             : random_operand(is_f64, &counter);
      }
    }
    check(function, is_f64, a, b);
  }
}

static void functions_are_accurate_everywhere(void **state) {
  (void)state;
  for (const Function *function = functions; function < functions + COUNT(functions); function++) {
    check_function(function, false);
    check_function(function, true);
  }
}

static double apply(Vectorised *function, bool is_f64, double a, double b) {
  double first[SNUG_LANES] = {a};
  double second[SNUG_LANES] = {b};
  double results[SNUG_LANES];
  function(is_f64, first, second, results);
  return results[0];
}

// A GELU multiplies what is missing from -1 by its whole argument.
static void functions_reach_their_limits(void **state) {
  (void)state;
  for (int is_f64 = 0; is_f64 < 2; is_f64++) {
    assert_true(apply(vector_erf, is_f64, is_f64 ? -6.5 : -4.5, 0) == -1);
    assert_true(apply(vector_erf, is_f64, INFINITY, 0) == 1);
    assert_true(apply(vector_tanh, is_f64, -20, 0) == -1);
    for (int i = 0; i < 400; i++) {
      assert_true(apply(vector_tanh, is_f64, 7 + i / 128.0, 0) <= 1);
    }
    assert_true(apply(vector_cos, is_f64, 0, 0) == 1);
    assert_true(apply(vector_arctan, is_f64, 1, 0) == rounded(is_f64, M_PI_4));
    assert_true(apply(vector_arccos, is_f64, -1, 0) == rounded(is_f64, M_PI));
  }
}

static void what_the_type_can_hold_is_exact(void **state) {
  (void)state;
  for (int is_f64 = 0; is_f64 < 2; is_f64++) {
    for (int base = 2; base < 300; base++) {
      for (int n = 1; pow(base, n) < (is_f64 ? 0x1p53 : 0x1p24); n++) {
        double power = pow(base, n);
        assert_true(apply(vector_power, is_f64, base, n) == power);
        assert_true(apply(vector_power, is_f64, base * base / 16.0, n / 2.0) ==
                    ldexp(power, -2 * n));
      }
    }
    for (int n = is_f64 ? -1074 : -149; n < (is_f64 ? 1024 : 128); n++) {
      assert_true(apply(vector_power, is_f64, 0.5, -n) == ldexp(1, n));
      assert_true(apply(vector_exp2, is_f64, n, 0) == ldexp(1, n));
      assert_true(apply(vector_log2, is_f64, ldexp(1, n), 0) == n);
    }
    for (int n = is_f64 ? -307 : -37; n < (is_f64 ? 309 : 39); n++) {
      assert_true(apply(vector_log10, is_f64, pow(10, n), 0) == n);
    }
  }
}

static void logaddexp_is_accurate(void **state) {
  (void)state;
  const int count = 2 * COUNT(specials);
  uint64_t counter = 0;
  for (int i = 0; i < 10000; i++) {
    float a = i < count * count ? (float)special(i / count) : 20 * random_float(&counter);
    float b = i < count * count ? (float)special(i) : 20 * random_float(&counter);
    float found = snug_logaddexp_vf32(snug_splat_vf32(a), snug_splat_vf32(b))[0];
    double wide = snug_logaddexp_vf64(snug_splat_vf64(a), snug_splat_vf64(b))[0];
    double exact = snug_logaddexp_f64(a, b);
    // Near 0 the two terms cancel, so the error is that of the terms.
    assert_true(ulps_off(false, found, exact) <= 2 || fabs(found - exact) <= 2 * FLT_EPSILON);
    assert_true(ulps_off(true, wide, exact) <= 2 || fabs(wide - exact) <= 2 * DBL_EPSILON);
  }
}

static void flushed_subnormals_act_as_zero(void **state) {
  (void)state;
  volatile float inputs[] = {1e-40F, -1e-40F, -100};
  volatile float results[4];
  uint64_t mode = snug_set_float_mode(false);
  results[0] = snug_log_vf32(snug_splat_vf32(inputs[0]))[0];
  results[1] = snug_log_vf32(snug_splat_vf32(inputs[1]))[0];
  results[2] = snug_exp_vf32(snug_splat_vf32(inputs[2]))[0];
  results[3] = snug_power_vf32(snug_splat_vf32(2), snug_splat_vf32(inputs[2] - 40))[0];
  snug_restore_float_mode(mode);
  assert_true(results[0] == -INFINITY && results[1] == -INFINITY);
  assert_true(results[2] == 0 && results[3] == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_are_accurate_everywhere),
      cmocka_unit_test(functions_reach_their_limits),
      cmocka_unit_test(what_the_type_can_hold_is_exact),
      cmocka_unit_test(logaddexp_is_accurate),
      cmocka_unit_test(flushed_subnormals_act_as_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
