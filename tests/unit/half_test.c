// The 16-bit floats, at every value and at every border between two values.
#include "runtime/core/half.h"

#include "tests/unit/core_fixture.h"

#include <math.h>

typedef struct Format {
  float (*widen)(uint16_t);
  uint16_t (*from_f32)(float);
  uint16_t (*from_f64)(double);
  int fraction_bits;
  int bias;
  uint16_t infinity;
} Format;

static const Format formats[] = {
    {snug_f16_to_f32, snug_f32_to_f16, snug_f64_to_f16, 10, 15, 0x7C00},
    {snug_bf16_to_f32, snug_f32_to_bf16, snug_f64_to_bf16, 7, 127, 0x7F80},
};

// For infinity, the value that its bits would have if the exponents went on.
static double value_of(const Format *format, int bits) {
  int exponent = bits >> format->fraction_bits;
  int fraction = bits - (exponent << format->fraction_bits);
  int significand = exponent == 0 ? 2 * fraction : fraction + (1 << format->fraction_bits);
  return ldexp(significand, exponent - format->bias - format->fraction_bits);
}

static void every_value_survives_a_round_trip(void **state) {
  (void)state;
  for (const Format *format = formats; format < formats + COUNT(formats); format++) {
    for (int bits = 0; bits <= UINT16_MAX; bits++) {
      int magnitude = bits & 0x7FFF;
      float wide = format->widen((uint16_t)bits);
      if (magnitude > format->infinity) {
        assert_true(isnan(wide) && isnan(format->widen(format->from_f32(wide))));
        continue;
      }
      assert_true(fabsf(wide) ==
                  (magnitude == format->infinity ? INFINITY : value_of(format, magnitude)));
      assert_int_equal(format->from_f32(wide), bits);
      assert_int_equal(format->from_f64(wide), bits);
    }
  }
}

static void halves_round_to_even_and_only_once(void **state) {
  (void)state;
  for (const Format *format = formats; format < formats + COUNT(formats); format++) {
    for (int below = 0; below < format->infinity; below++) {
      double border = (value_of(format, below) + value_of(format, below + 1)) / 2;
      int even = below + below % 2;
      assert_int_equal(format->from_f64(border), even);
      assert_int_equal(format->from_f64(nextafter(border, 0)), below);
      assert_int_equal(format->from_f64(-nextafter(border, INFINITY)), 0x8000 | (below + 1));
      assert_int_equal(format->from_f32((float)border), even);
      assert_int_equal(format->from_f32(nextafterf((float)border, 0)), below);
      assert_int_equal(format->from_f32(nextafterf((float)border, INFINITY)), below + 1);
    }
  }
}

static void extremes_keep_their_kind(void **state) {
  (void)state;
  for (const Format *format = formats; format < formats + COUNT(formats); format++) {
    assert_int_equal(format->from_f64(1e300), format->infinity);
    assert_int_equal(format->from_f64(-1e-320), 0x8000);
    assert_true(isnan(format->widen(format->from_f32(snug_f32_bits(0x7F800001)))));
    assert_true(isnan(format->widen(format->from_f32(snug_f32_bits(UINT32_MAX)))));
    assert_true(isnan(format->widen(format->from_f64(snug_f64_bits(0x7FF0000000000001)))));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_value_survives_a_round_trip),
      cmocka_unit_test(halves_round_to_even_and_only_once),
      cmocka_unit_test(extremes_keep_their_kind),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
