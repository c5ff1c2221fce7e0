// The flushing of f64 that a GPU's code does by hand, on a CPU that is keeping subnormals.
#define SNUG_FLUSH_F64
#include "runtime/core/key.h"

#include "tests/unit/core_fixture.h"

static const double LEAST_NORMAL = 0x1p-1022;
static const double SUBNORMAL = 0x1p-1023;

#define assert_same_bits(found, wanted)                                                            \
  assert_int_equal(snug_bits_of_f64(found), snug_bits_of_f64(wanted))

static void subnormal_operands_count_as_zero(void **state) {
  (void)state;
  assert_same_bits(snug_add_f64(LEAST_NORMAL, SUBNORMAL), LEAST_NORMAL);
  assert_same_bits(snug_multiply_f64(-SUBNORMAL, 0x1p100), -0.0);
  assert_same_bits(snug_sqrt_f64(SUBNORMAL), 0.0);
  assert_same_bits(snug_sign_f64(SUBNORMAL), 0.0);
  assert_true(snug_equal_f64(SUBNORMAL, 0));
  assert_false(snug_less_f64(0, SUBNORMAL));
  assert_false(snug_cast_f64_bool(SUBNORMAL));
  assert_int_equal(snug_key_f64(-SUBNORMAL), snug_key_f64(0));
}

static void subnormal_results_become_zero(void **state) {
  (void)state;
  assert_same_bits(snug_divide_f64(LEAST_NORMAL, -2), -0.0);
  assert_same_bits(snug_divide_f64(2 * LEAST_NORMAL, 2), LEAST_NORMAL);
  assert_same_bits(snug_modulo_f64(1.5 * LEAST_NORMAL, LEAST_NORMAL), 0.0);
  assert_same_bits(snug_exp_f64(-720), 0.0);
  assert_same_bits(snug_sigmoid_f64(-720), 0.0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(subnormal_operands_count_as_zero),
      cmocka_unit_test(subnormal_results_become_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
