// The footprint that offload plans with, against a plain array.
#include "passes/offload/footprint.h"

#include "support/map.h"
#include "support/sizes.h"
#include "tests/unit/assertions.h"

static void a_footprint_agrees_with_an_array(void **state) {
  (void)state;
  enum { MOST = 37 };
  Context context = {0};
  for (int count = 1; count <= MOST; count += 6) {
    FootprintTree footprint = footprint_new(&context, count);
    int64_t array[MOST] = {0};
    for (int round = 0; round < 200; round++) {
      uint64_t random = hash_bytes(&round, sizeof round);
      int first = (int)(random % (uint64_t)count);
      int last = first + (int)((random >> 16) % (uint64_t)(count - first));
      int64_t bytes = (int64_t)((random >> 32) % 100) - 50;
      int64_t peak = -INT64_MAX;
      for (int at = first; at <= last; at++) {
        peak = size_max(peak, array[at]);
        array[at] += bytes;
      }
      assert_int_equal(footprint_peak(&footprint, first, last), peak);
      footprint_add(&footprint, first, last, bytes);
    }
  }
  context_destroy(&context);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_footprint_agrees_with_an_array)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
