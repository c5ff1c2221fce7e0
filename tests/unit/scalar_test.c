// The scalar operations where C's own operators would be wrong, undefined or fatal.
#include "runtime/core/scalar.h"

#include "tests/unit/core_fixture.h"

#include <math.h>

static void division_rounds_down_and_never_traps(void **state) {
  (void)state;
  for (int a = INT8_MIN; a <= INT8_MAX; a++) {
    for (int b = INT8_MIN; b <= INT8_MAX; b++) {
      int quotient = b == 0 ? 0 : (int)floor((double)a / b);
      assert_int_equal(snug_floor_divide_i8((int8_t)a, (int8_t)b), (int8_t)quotient);
      assert_int_equal(snug_modulo_i8((int8_t)a, (int8_t)b), b == 0 ? 0 : a - quotient * b);
    }
  }
  volatile int64_t minus_one = -1;
  assert_int_equal(snug_floor_divide_i64(INT64_MIN, minus_one), INT64_MIN);
  assert_int_equal(snug_modulo_i32(INT32_MIN, (int32_t)minus_one), 0);
  assert_int_equal(snug_modulo_i64(9007199254740993, 2), 1);
  assert_int_equal(snug_floor_divide_u64(UINT64_MAX, 2), INT64_MAX);
  assert_int_equal(snug_modulo_u32(7, 0), 0);
  assert_int_equal(snug_size_divide(-7, 2), -4);
  assert_int_equal(snug_size_divide(7, 0), 0);
  assert_int_equal(snug_size_quotient(7, 2), 3);
}

static void integers_wrap(void **state) {
  (void)state;
  assert_int_equal(snug_add_i32(INT32_MAX, 1), INT32_MIN);
  assert_int_equal(snug_multiply_u16(UINT16_MAX, UINT16_MAX), 1);
  assert_int_equal(snug_abs_i64(INT64_MIN), INT64_MIN);
  assert_int_equal(snug_negative_u8(1), 255);
  assert_int_equal(snug_power_i8(3, 5), -13);
  assert_int_equal(snug_power_i32(0, 0), 1);
  assert_int_equal(snug_power_i32(2, -1), 0);
  assert_int_equal(snug_power_i32(0, -1), 0);
  assert_int_equal(snug_power_i32(-1, -3), -1);
  assert_int_equal(snug_power_i32(-1, -4), 1);
}

static void wild_shifts_lose_every_bit(void **state) {
  (void)state;
  assert_int_equal(snug_shift_left_i32(1, 31), INT32_MIN);
  assert_int_equal(snug_shift_left_i32(1, 32), 0);
  assert_int_equal(snug_shift_left_i64(1, -1), 0);
  assert_int_equal(snug_shift_right_i8(-8, 2), -2);
  assert_int_equal(snug_shift_right_i8(-8, 8), -1);
  assert_int_equal(snug_shift_right_i8(8, -1), 0);
  assert_int_equal(snug_shift_right_u64(UINT64_MAX, 64), 0);
}

static void floats_follow_numpy(void **state) {
  (void)state;
  assert_true(snug_modulo_f32(-7, 2) == 1 && snug_modulo_f32(7, -2) == -1);
  assert_true(snug_floor_divide_f64(1, 0.1) == 9 && snug_floor_divide_f32(-7, 2) == -4);
  assert_true(snug_floor_divide_f32(-1, 0) == -INFINITY && isnan(snug_modulo_f32(1, 0)));
  assert_true(snug_floor_divide_f32(-1, INFINITY) == -1 &&
              snug_modulo_f32(-1, INFINITY) == INFINITY);
  assert_true(signbit(snug_modulo_f32(4, -2)));
  assert_true(isnan(snug_maximum_f32(NAN, 1)) && isnan(snug_maximum_f32(1, NAN)));
  assert_true(isnan(snug_minimum_f64(NAN, 1)) && isnan(snug_minimum_f64(1, NAN)));
  assert_true(isnan(snug_sign_f32(NAN)) && snug_sign_f32(-3) == -1);
  assert_true(snug_round_f32(2.5F) == 2 && snug_round_f64(-3.5) == -4);
  assert_true(snug_logaddexp_f32(-INFINITY, -INFINITY) == -INFINITY);
  assert_true(snug_logaddexp_f32(INFINITY, -INFINITY) == INFINITY);
  assert_true(fabs(snug_logaddexp_f64(1000, 1000) - (1000 + log(2))) < 1e-12);
  assert_true(snug_sigmoid_f32(-INFINITY) == 0 && snug_sigmoid_f32(200) == 1);
}

static void casts_saturate(void **state) {
  (void)state;
  assert_int_equal(snug_cast_f32_i32(0x1p31F), INT32_MAX);
  assert_int_equal(snug_cast_f32_i32(0x1.fffffep30F), 2147483520);
  assert_int_equal(snug_cast_f64_i64(-INFINITY), INT64_MIN);
  assert_int_equal(snug_cast_f64_u64(0x1p64), UINT64_MAX);
  assert_int_equal(snug_cast_f32_u8(-3), 0);
  assert_int_equal(snug_cast_f32_i8(-1.9F), -1);
  assert_int_equal(snug_cast_f32_i64(NAN), 0);
  assert_int_equal(snug_cast_f16_i16(0x7BFF), INT16_MAX);
  assert_int_equal(snug_cast_i32_u8(-1), 255);
  assert_int_equal(snug_cast_i32_bool(256), 1);
  assert_int_equal(snug_cast_f32_bool(NAN), 1);
  assert_int_equal(snug_cast_f16_bool(0x8000), 0);
  assert_int_equal(snug_cast_bool_bf16(1), 0x3F80);
}

static void the_hash_is_splitmix64(void **state) {
  (void)state;
  assert_int_equal(snug_hash_u64(0, 0), 0xE220A8397B1DCDAF);
  assert_int_equal(snug_hash_u64(0, 1), 0x6E789E6AA1B965F4);
}

static void check_index(SnugWorker *worker, const SnugCall *call) {
  int64_t *index = (int64_t *)call->inputs[0];
  *index = snug_check_index(worker, *index, 5, true);
}

static void indices_wrap_or_fail(void **state) {
  (void)state;
  Harness harness;
  harness_start(&harness, check_index, 1, 0, false);
  const int64_t given[] = {4, -1, -5, 5, -6, INT64_MAX, INT64_MIN};
  const int64_t wanted[] = {4, 4, 0, 0, 0, 0, 0};
  for (int i = 0; i < COUNT(given); i++) {
    int64_t index = given[i];
    assert_int_equal(harness_call(&harness, &index), i < 3 ? SNUG_OK : SNUG_BAD_DATA);
    assert_int_equal(index, wanted[i]);
  }
  assert_string_equal(snug_error(harness.context),
                      "index -9223372036854775808 is out of range for an axis of length 5");
  snug_destroy(harness.context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(division_rounds_down_and_never_traps),
      cmocka_unit_test(integers_wrap),
      cmocka_unit_test(wild_shifts_lose_every_bit),
      cmocka_unit_test(floats_follow_numpy),
      cmocka_unit_test(casts_saturate),
      cmocka_unit_test(the_hash_is_splitmix64),
      cmocka_unit_test(indices_wrap_or_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
