// The products with block-quantised weights, against the weights that the codec gives. Operands and
// the workspace end at unreadable pages.
#include "runtime/core/block_gemm.h"

#include "runtime/core/block_codec.h"
#include "tests/unit/core_fixture.h"

#include <math.h>

enum { GAP = 3, UNTOUCHED = 12345, DEPTH = 768 };

static const SnugBlockFormat FORMATS[] = {
    {.length = 64, .bits = 4, .span = 32, .zero = 8},
    {.length = 64, .bits = 8, .span = 32, .zero = 128},
    {.length = 32, .bits = 5, .span = 32, .has_min = 1},
    {.length = 256, .bits = 4, .span = 256, .has_min = 1, .group = 32, .subscale_bits = 6},
    {.length = 256, .bits = 2, .span = 256, .has_min = 1, .group = 16, .subscale_bits = 4},
    {256, 3, 256, .zero = 4, .group = 16, .subscale_bits = 6, .subscale_zero = 32},
    {256, 6, 256, .zero = 32, .group = 16, .subscale_bits = 8, .subscale_zero = 128},
    {128, 4, 32, SNUG_SCALE_POWER, .has_table = 1,
     .table = {-128, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 127}},
    {256, 4, 128, SNUG_SCALE_F32, .zero_bits = 4},
    {64, 8, 16, SNUG_SCALE_BF16, .zero_bits = 8},
};

typedef struct Case {
  const SnugBlockFormat *format;
  int64_t rows;
  int64_t columns;
  bool is_rounded;
  int extreme; // If 1 or -1, every code is the largest or the least, and every activation 127.
  uint64_t counter;
} Case;

// The bits of a scale between 1/8 and 1, or its negative.
static uint32_t random_scale(Case *test) {
  uint32_t bits = (uint32_t)random_bits(&test->counter);
  switch (test->format->scale_type) {
  case SNUG_SCALE_F16:
    return 0x3000 | (bits & 0x87FF);
  case SNUG_SCALE_BF16:
    return 0x3E00 | (bits & 0x80FF);
  case SNUG_SCALE_F32:
    return 0x3E000000 | (bits & 0x80FFFFFF);
  default:
    return 126 + (bits & 1);
  }
}

static SnugBlockFields random_fields(Case *test) {
  SnugBlockFields fields;
  for (int field = 0; field < SNUG_HEADER_FIELDS; field++) {
    uint64_t limit = 1ULL << snug_field_bits(test->format, field);
    for (int i = 0; i < COUNT(fields.header[field]); i++) {
      fields.header[field][i] = field <= SNUG_FIELD_MIN
                                    ? random_scale(test)
                                    : (uint32_t)(random_bits(&test->counter) % limit);
    }
  }
  for (int i = 0; i < COUNT(fields.codes); i++) {
    uint64_t bits =
        test->extreme ? 0xFF * (uint64_t)(test->extreme > 0) : random_bits(&test->counter);
    fields.codes[i] = (uint8_t)(bits % (1U << test->format->bits));
  }
  return fields;
}

// Writes one column's words into its panel, and its weights.
static void fill_column(Case *test, uint32_t *packed, float *weights) {
  int count = snug_block_words(test->format);
  for (int k = 0; k < DEPTH; k += test->format->length) {
    uint32_t words[SNUG_LONGEST_BLOCK];
    SnugBlockFields fields = random_fields(test);
    snug_block_encode(test->format, &fields, words);
    snug_block_evaluate(test->format, &fields, weights + k);
    for (int i = 0; i < count; i++, packed += SNUG_BLOCK_PANEL) {
      *packed = words[i];
    }
  }
}

// The bound is that of any sum of so many terms in f32.
static void check_sum(float found, const float *a, const float *weights) {
  double wanted = 0;
  double size = 0;
  for (int k = 0; k < DEPTH; k++) {
    wanted += (double)a[k] * weights[k];
    size += fabs((double)a[k] * weights[k]);
  }
  assert_true(fabs(found - wanted) <= DEPTH * 0x1p-24 * size);
}

static void check_case(Case test) {
  int64_t chunks = DEPTH / SNUG_CHUNK;
  int64_t panel =
      (int64_t)DEPTH / test.format->length * snug_block_words(test.format) * SNUG_BLOCK_PANEL;
  size_t count = (size_t)(test.rows * DEPTH);
  size_t sizes[] = {count * sizeof(float),
                    count,
                    count / SNUG_CHUNK * sizeof(float),
                    (size_t)((test.columns + SNUG_BLOCK_PANEL - 1) / SNUG_BLOCK_PANEL * panel) *
                        sizeof(uint32_t),
                    (size_t)(test.columns * DEPTH) * sizeof(float),
                    (size_t)(test.rows * (test.columns + GAP)) * sizeof(float),
                    SNUG_BLOCK_WORKSPACE};
  void *all[COUNT(sizes)];
  for (int i = 0; i < COUNT(sizes); i++) {
    all[i] = fenced_new(sizes[i]);
  }
  float *a = all[0];
  int8_t *levels = all[1];
  float *scales = all[2];
  uint32_t *b = all[3];
  float *weights = all[4];
  float *c = all[5];
  for (size_t i = 0; i < count; i++) {
    scales[i / SNUG_CHUNK] = (float)(1 + i / SNUG_CHUNK % 3) / 64;
    levels[i] = (int8_t)(test.extreme ? 127 : 127 * random_float(&test.counter));
    a[i] = (float)levels[i] * scales[i / SNUG_CHUNK];
  }
  for (int64_t column = 0; column < test.columns; column++) {
    fill_column(&test, b + column / SNUG_BLOCK_PANEL * panel + column % SNUG_BLOCK_PANEL,
                weights + column * DEPTH);
  }
  for (size_t i = 0; i < sizes[5] / sizeof(float); i++) {
    c[i] = UNTOUCHED;
  }
  int64_t depth = test.is_rounded ? chunks : DEPTH;
  (test.is_rounded ? snug_gemm_rounded : snug_gemm_blocks)(&(SnugProduct){
      test.rows, test.columns, depth, test.is_rounded ? (void *)levels : a, depth, 1, b,
      SNUG_BLOCK_PANEL, panel, .c = c, .c_row_stride = test.columns + GAP, .workspace = all[6],
      .format = test.format, .a_scales = scales, .a_scales_stride = chunks});
  for (int64_t at = 0; at < test.rows * (test.columns + GAP); at++) {
    int64_t column = at % (test.columns + GAP);
    if (column < test.columns) {
      check_sum(c[at], a + at / (test.columns + GAP) * DEPTH, weights + column * DEPTH);
    } else {
      assert_true(c[at] == UNTOUCHED);
    }
  }
  for (int i = 0; i < COUNT(sizes); i++) {
    fenced_free(all[i], sizes[i]);
  }
}

static void check_formats(int64_t rows, int64_t columns, int extreme) {
  for (int i = 0; i < 2 * COUNT(FORMATS); i++) {
    check_case((Case){&FORMATS[i / 2], rows, columns, i % 2, extreme, (uint64_t)rows});
  }
}

static void every_height_has_the_formulas_sums(void **state) {
  (void)state;
  for (int64_t rows = 1; rows <= 13; rows++) {
    check_formats(rows, rows % 4 == 1 ? 131 : 2 * rows, 0);
  }
  check_formats(290, 3, 0);
}

static void extreme_codes_never_saturate(void **state) {
  (void)state;
  for (int i = 0; i < 4; i++) {
    check_formats(i < 2 ? 1 : 7, 17, i % 2 ? 1 : -1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_height_has_the_formulas_sums),
      cmocka_unit_test(extreme_codes_never_saturate),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
