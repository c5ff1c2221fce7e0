// The f32 elementary functions against the C library's doubles, over the whole range of floats.
#include "runtime/core/vector.h"

#include "runtime/core/host.h"
#include "tests/unit/core_fixture.h"

#include <float.h>
#include <math.h>

// The test takes every so-manyth bit pattern. 1 takes all, in some minutes.
#ifndef STRIDE
#define STRIDE 4099
#endif

typedef struct Function {
  const char *name;
  snug_vf32 (*vector)(snug_vf32);
  double (*exact)(double);
  double ulps; // The most error allowed, in units of the last place.
} Function;

static const Function functions[] = {
    {"exp", snug_exp_vf32, exp, 1.5},
    {"expm1", snug_expm1_vf32, expm1, 4},
    {"log", snug_log_vf32, log, 1.5},
    {"log1p", snug_log1p_vf32, log1p, 2},
    {"tanh", snug_tanh_vf32, tanh, 2},
    {"erf", snug_erf_vf32, erf, 2.5},
    {"sigmoid", snug_sigmoid_vf32, snug_sigmoid_f64, 3},
};

static const float specials[] = {
    0,         -0.0F,     1,        -1,      INFINITY,     -INFINITY,
    NAN,       FLT_MAX,   -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, -FLT_TRUE_MIN,
    88.72283F, 88.72284F, -103.9F,  -104};

// Infinities, NaN and exact zeros must be exact, sign and all.
static double ulps_off(float found, double exact) {
  float nearest = (float)exact;
  if (!isfinite(nearest) || !isfinite(found) || exact == 0) {
    bool is_same =
        isnan(nearest) ? isnan(found) : snug_bits_of_f32(found) == snug_bits_of_f32(nearest);
    return is_same ? 0 : INFINITY;
  }
  return fabs(found - exact) / fmax(ldexp(1, ilogb(exact) - 23), FLT_TRUE_MIN);
}

static void check(const Function *function, snug_vf32 x) {
  snug_vf32 found = function->vector(x);
  for (int lane = 0; lane < SNUG_LANES; lane++) {
    double error = ulps_off(found[lane], function->exact(x[lane]));
    if (error > function->ulps) {
      fail_msg("%s(%.9g) is %.9g, off by %g units", function->name, x[lane], found[lane], error);
    }
  }
}

static void functions_are_accurate_everywhere(void **state) {
  (void)state;
  for (const Function *function = functions; function < functions + COUNT(functions); function++) {
    for (int i = 0; i < COUNT(specials); i++) {
      check(function, snug_splat_vf32(specials[i]));
    }
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += (uint64_t)STRIDE * SNUG_LANES) {
      check(function, (snug_vf32)((snug_vu32)snug_iota_vi32(0) * STRIDE + (uint32_t)bits));
    }
  }
}

// A GELU multiplies what is missing from -1 by its whole argument.
static void functions_reach_their_limits(void **state) {
  (void)state;
  assert_true(snug_erf_vf32(snug_splat_vf32(-4.5F))[0] == -1);
  assert_true(snug_erf_vf32(snug_splat_vf32(INFINITY))[0] == 1);
  assert_true(snug_tanh_vf32(snug_splat_vf32(-20))[0] == -1);
}

static void logaddexp_is_accurate(void **state) {
  (void)state;
  uint64_t counter = 0;
  for (int i = 0; i < 20000; i++) {
    bool is_special = i < COUNT(specials) * COUNT(specials);
    float a = is_special ? specials[i / COUNT(specials)] : 20 * random_float(&counter);
    float b = is_special ? specials[i % COUNT(specials)] : 20 * random_float(&counter);
    float found = snug_logaddexp_vf32(snug_splat_vf32(a), snug_splat_vf32(b))[0];
    double exact = snug_logaddexp_f64(a, b);
    // Near 0 the two terms cancel, so the error is that of the terms.
    assert_true(ulps_off(found, exact) <= 2 || fabs(found - exact) <= 2 * FLT_EPSILON);
  }
}

static void flushed_subnormals_act_as_zero(void **state) {
  (void)state;
  volatile float inputs[] = {1e-40F, -1e-40F, -100};
  volatile float results[3];
  uint64_t mode = snug_set_float_mode(false);
  results[0] = snug_log_vf32(snug_splat_vf32(inputs[0]))[0];
  results[1] = snug_log_vf32(snug_splat_vf32(inputs[1]))[0];
  results[2] = snug_exp_vf32(snug_splat_vf32(inputs[2]))[0];
  snug_restore_float_mode(mode);
  assert_true(results[0] == -INFINITY && results[1] == -INFINITY && results[2] == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_are_accurate_everywhere),
      cmocka_unit_test(functions_reach_their_limits),
      cmocka_unit_test(logaddexp_is_accurate),
      cmocka_unit_test(flushed_subnormals_act_as_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
