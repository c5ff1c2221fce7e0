// The fast ways through many bytes, against the plain ones: CRCs, and conversions in runs.
#include "tests/unit/assertions.h"

#include <string.h>
#include <zlib.h>

#include "io/convert.h"
#include "io/crc.h"
#include "io/random.h"

enum { COUNT = 150, TRIALS = 200 };

static void a_crc_is_zlibs_at_any_length_and_place(void **state) {
  (void)state;
  uint8_t bytes[700];
  uint64_t random = 1;
  for (size_t i = 0; i < sizeof bytes; i++) {
    bytes[i] = (uint8_t)snug_next_random(&random);
  }
  for (int length = 0; length < 690; length++) {
    uint32_t before = length % 2 ? (uint32_t)snug_next_random(&random) : 0;
    const uint8_t *data = bytes + length % 7;
    assert_int_equal(snug_crc(before, data, length), crc32_z(before, data, (size_t)length));
  }
}

// Any bits for a float. An integer lies beside a power of two, where the types' ranges end.
static uint64_t draw(SnugElement element, uint64_t *random) {
  uint64_t bits = snug_next_random(random);
  uint64_t near_power = (UINT64_C(1) << bits % 64) + (bits >> 8) % 3 - 1;
  return snug_element_is_float(element) ? bits : bits >> 63 ? near_power : 0 - near_power;
}

// One element alone takes the plain way.
static void assert_converts_alike(SnugElement from, const char *source, SnugElement to) {
  uint64_t together[COUNT];
  uint64_t alone[COUNT];
  int64_t width = snug_element_bytes(to);
  int64_t count = 0;
  while (count < COUNT && snug_convert(from, source + count * snug_element_bytes(from), to,
                                       (char *)alone + count * width, 1) == 1) {
    count++;
  }
  assert_int_equal(snug_convert(from, source, to, together, COUNT), count);
  assert_int_equal(memcmp(together, alone, (size_t)(count * width)), 0);
}

static void many_elements_convert_as_each_does_alone(void **state) {
  (void)state;
  uint64_t random = 1;
  for (int from = 0; from < SNUG_ELEMENT_COUNT; from++) {
    int64_t width = snug_element_bytes(from);
    for (int trial = 0; trial < TRIALS; trial++) {
      uint64_t source[COUNT];
      int64_t odd_one = (int64_t)(snug_next_random(&random) % COUNT);
      for (int64_t i = 0; i < COUNT; i++) {
        uint64_t bits =
            i == odd_one || snug_element_is_float(from) ? draw(from, &random) : (uint64_t)i % 2;
        memcpy((char *)source + i * width, &bits, (size_t)width);
      }
      for (int to = 0; to < SNUG_ELEMENT_COUNT; to++) {
        if (snug_element_is_float(to) || !snug_element_is_float(from)) {
          assert_converts_alike(from, (const char *)source, to);
        }
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_crc_is_zlibs_at_any_length_and_place),
      cmocka_unit_test(many_elements_convert_as_each_does_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
