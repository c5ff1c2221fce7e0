// Tensors as text: parsing literals, printing numbers, and strings in JSON.
#include "tests/unit/assertions.h"

#include <math.h>
#include <stdio.h>

#include "io/convert.h"
#include "io/json.h"
#include "io/literal.h"
#include "io/print.h"
#include "io/random.h"

typedef struct Case {
  SnugElement element;
  const char *literal;
  const char *expected; // Null for the literal itself.
} Case;

static void assert_prints(const SnugTensor *tensor, SnugPrintStyle style, const char *expected) {
  char text[512] = "";
  FILE *stream = fmemopen(text, sizeof text, "w");
  snug_print_values(stream, tensor, style);
  fclose(stream);
  assert_string_equal(text, expected);
}

static void literals_print_as_they_were_meant(void **state) {
  (void)state;
  const Case cases[] = {
      {SNUG_F32, "[[0.1, -0.0], [1.0000001, 16777216.0]]", NULL},
      {SNUG_F32, "[inf, -inf, nan, 1e-45, 3.4028235e+38, 0.0001, 1e-05, 1e+16]", NULL},
      {SNUG_F64, "[5e-324, 0.30000000000000004, 1e+23, 5.684341886080802e-14]", NULL},
      {SNUG_F16, "[0.1, 65504, 6e-8]", "[0.1, 65500.0, 6e-08]"},
      {SNUG_BF16, "3.14159", "3.14"},
      {SNUG_F32, " [ 1,+2 , true,1e-400,]", "[1.0, 2.0, 1.0, 0.0]"},
      {SNUG_F32, "[-0, 100000000000000000000]", "[-0.0, 1e+20]"},
      {SNUG_I64, "[-9223372036854775808, 9223372036854775807, 9007199254740993]", NULL},
      {SNUG_U64, "18446744073709551615", NULL},
      {SNUG_I8, "[-128, 127, -0, 010]", "[-128, 127, 0, 10]"},
      {SNUG_BOOL, "[true, False, 1, 0]", "[true, false, true, false]"},
      {SNUG_I32, "[[], []]", NULL},
  };
  for (const Case *item = cases; item < cases + sizeof cases / sizeof *cases; item++) {
    uint64_t data[8];
    SnugTensor tensor = {.element = item->element, .data = data};
    SnugIoError error;
    assert_true(snug_is_literal(item->literal));
    assert_true(
        snug_parse_literal(item->literal, item->element, data, sizeof data, &tensor.shape, &error));
    assert_prints(&tensor, SNUG_PRINT_BRIEF, item->expected ? item->expected : item->literal);
  }
}

static void bad_literals_name_their_cause(void **state) {
  (void)state;
  const Case cases[] = {
      {SNUG_F32, "[[1, 2], [3]]", "ragged"},
      {SNUG_F32, "[1, [2]]", "ragged"},
      {SNUG_F32, "[[1], 2]", "ragged"},
      {SNUG_F32, "[[], 1]", "ragged"},
      {SNUG_F32, "[1, []]", "ragged"},
      {SNUG_F32, "[[], [[]]]", "ragged"},
      {SNUG_F32, "[1,", "the literal ends"},
      {SNUG_F32, "[1 2]", "expected ',' or ']' at character 4"},
      {SNUG_F32, "[1,,2]", "expected a number"},
      {SNUG_F32, "[one]", "expected a number"},
      {SNUG_F32, "[1]]", "nothing more"},
      {SNUG_F32, "[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]", "more than 16 axes"},
      {SNUG_F32, "1e39", "does not fit in f32"},
      {SNUG_F64, "1e999", "does not fit in f64"},
      {SNUG_I32, "1.5", "not an integer"},
      {SNUG_I32, "nan", "not an integer"},
      {SNUG_I8, "128", "does not fit in i8"},
      {SNUG_U8, "-1", "does not fit in u8"},
      {SNUG_I64, "9223372036854775808", "does not fit"},
      {SNUG_U64, "18446744073709551616", "does not fit"},
      {SNUG_BOOL, "2", "does not fit in bool"},
  };
  for (const Case *item = cases; item < cases + sizeof cases / sizeof *cases; item++) {
    uint64_t data[8];
    SnugShape shape;
    SnugIoError error;
    assert_false(
        snug_parse_literal(item->literal, item->element, data, sizeof data, &shape, &error));
    assert_contains(error.message, item->expected);
  }
}

static void a_literal_stays_within_its_buffer(void **state) {
  (void)state;
  int8_t data[3] = {0};
  SnugShape shape;
  SnugIoError error;
  assert_true(snug_parse_literal("[1, 2, 3, 4]", SNUG_I8, data, 2, &shape, &error));
  assert_string_equal(snug_shape_text(&shape).text, "[4]");
  assert_memory_equal(data, "\1\2\0", 3);
  assert_false(snug_is_literal("1.npy"));
  assert_false(snug_is_literal("info.npz"));
}

static void floats_read_back_exactly(void **state) {
  (void)state;
  uint64_t random = 0;
  for (int element = SNUG_F32; element <= SNUG_BF16; element++) {
    for (int i = 0; i < 5000; i++) {
      uint64_t *bits = test_calloc(2, sizeof *bits);
      SnugShape shape;
      SnugIoError error;
      bits[0] = snug_next_random(&random);
      SnugShortText text = snug_element_text((SnugElement)element, &bits[0], 0);
      assert_true(snug_parse_literal(text.text, (SnugElement)element, &bits[1], 8, &shape, &error));
      if (!isnan(snug_load_float((SnugElement)element, &bits[0], 0))) {
        assert_memory_equal(&bits[0], &bits[1], (size_t)snug_element_bytes((SnugElement)element));
      }
      test_free(bits);
    }
  }
}

static void large_tensors_lose_their_middle(void **state) {
  (void)state;
  int16_t values[1200];
  for (int i = 0; i < 1200; i++) {
    values[i] = (int16_t)i;
  }
  assert_prints(&(SnugTensor){"", SNUG_I16, {2, {2, 600}}, values}, SNUG_PRINT_BRIEF,
                "[[0, 1, 2, ..., 597, 598, 599], [600, 601, 602, ..., 1197, 1198, 1199]]");
  assert_prints(&(SnugTensor){"", SNUG_I16, {2, {1LL << 40, 0}}, NULL}, SNUG_PRINT_BRIEF,
                "[[], [], [], ..., [], [], []]");
}

static void json_has_a_form_for_everything(void **state) {
  (void)state;
  assert_prints(&(SnugTensor){"", SNUG_F32, {1, {3}}, (float[]){1, -INFINITY, NAN}},
                SNUG_PRINT_JSON, "[1.0, \"-inf\", \"nan\"]");
  char text[64] = "";
  FILE *stream = fmemopen(text, sizeof text, "w");
  snug_json_string(&(SnugJson){.stream = stream}, NULL, "\"\\\né\xff");
  fclose(stream);
  assert_string_equal(text, "\"\\\"\\\\\\u000aé\\udcff\"");
  assert_true(snug_is_utf8("a€😀"));
  assert_false(snug_is_utf8("\xe2\x82"));
  assert_false(snug_is_utf8("\xed\xa0\x80"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(literals_print_as_they_were_meant),
      cmocka_unit_test(bad_literals_name_their_cause),
      cmocka_unit_test(a_literal_stays_within_its_buffer),
      cmocka_unit_test(floats_read_back_exactly),
      cmocka_unit_test(large_tensors_lose_their_middle),
      cmocka_unit_test(json_has_a_form_for_everything),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
