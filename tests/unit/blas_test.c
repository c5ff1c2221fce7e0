// How products are described to BLAS, in every storage order and with the odd strides that vectors
// may have. No library of the build holds blas.c or links OpenBLAS, so this takes the source, and
// stands in for BLAS with its rules on arguments. Compiled models test the real one.
#include "runtime/core/blas/blas.c" // NOLINT(bugprone-suspicious-include)

#include "tests/unit/core_fixture.h"

enum { ROOM = 200, UNTOUCHED = 12345 };

static float element_of(const float *matrix, bool is_transposed, int64_t step, int64_t row,
                        int64_t column) {
  return matrix[is_transposed ? row * step + column : column * step + row];
}

static int multiply(const BlasArguments *given, bool transposes_a, bool transposes_b,
                    const float *packed_a, const float *packed_b) {
  function_called();
  assert_true(*given->alpha == 1 && *given->beta == 0);
  assert_true(given->a_step >= (transposes_a ? given->k : given->m));
  assert_true(given->b_step >= (transposes_b ? given->n : given->k));
  assert_true(given->c_step >= given->m);
  assert_true(packed_b - packed_a >= given->m * given->k);
  for (int64_t row = 0; row < given->m; row++) {
    for (int64_t column = 0; column < given->n; column++) {
      float sum = 0;
      for (int64_t k = 0; k < given->k; k++) {
        sum += element_of(given->a, transposes_a, given->a_step, row, k) *
               element_of(given->b, transposes_b, given->b_step, k, column);
      }
      given->c[column * given->c_step + row] = sum;
    }
  }
  return 0;
}

// NOLINTBEGIN(readability-non-const-parameter): the types are OpenBLAS's.
#define STAND_IN(name, transposes_a, transposes_b)                                                 \
  int name(BlasArguments *arguments, int64_t *m_range, int64_t *n_range, float *packed_a,          \
           float *packed_b, int64_t thread) {                                                      \
    assert_true(m_range == NULL && n_range == NULL && thread == 0);                                \
    return multiply(arguments, transposes_a, transposes_b, packed_a, packed_b);                    \
  }
STAND_IN(sgemm_nn, false, false)
STAND_IN(sgemm_nt, false, true)
STAND_IN(sgemm_tn, true, false)
STAND_IN(sgemm_tt, true, true)
// NOLINTEND(readability-non-const-parameter)

// By `form`: rows with a gap, or columns with a gap. An axis of one element gets a useless stride.
static void choose_strides(int form, int64_t rows, int64_t columns, int64_t *row_stride,
                           int64_t *column_stride) {
  *row_stride = rows == 1 ? 0 : form == 0 ? columns + 2 : 1;
  *column_stride = columns == 1 ? -3 : form == 0 ? 1 : rows + 2;
}

// Small whole numbers make every sum exact.
static void check_product(SnugProduct product) {
  float operands[2 * ROOM];
  float c[ROOM];
  float workspace[2 * (7 * SNUG_BLAS_PANEL + SNUG_BLAS_AHEAD)];
  uint64_t counter = 0;
  for (int i = 0; i < 2 * ROOM; i++) {
    operands[i] = (float)(random_bits(&counter) % 19);
    c[i / 2] = UNTOUCHED;
  }
  product.a = operands + ROOM / 2;
  product.b = operands + ROOM;
  product.c = c;
  product.workspace = workspace;
  product.c_row_stride = product.columns + 1;
  snug_blas_gemm(&product);
  for (int64_t i = 0; i < ROOM; i++) {
    int64_t row = i / product.c_row_stride;
    int64_t column = i % product.c_row_stride;
    bool is_inside = row < product.rows && column < product.columns;
    float sum = is_inside ? 0 : UNTOUCHED;
    for (int64_t k = 0; is_inside && k < product.depth; k++) {
      sum +=
          ((const float *)product.a)[row * product.a_row_stride + k * product.a_depth_stride] *
          ((const float *)product.b)[k * product.b_depth_stride + column * product.b_column_stride];
    }
    assert_true(c[i] == sum);
  }
}

static void every_form_is_right(void **state) {
  (void)state;
  const int64_t extents[] = {0, 1, 2, 7};
  for (int shape = 0; shape < 4 * 4 * 4; shape++) {
    for (int forms = 0; forms < 4; forms++) {
      SnugProduct product = {.rows = extents[shape % 4],
                             .columns = extents[shape / 4 % 4],
                             .depth = extents[shape / 16]};
      choose_strides(forms % 2, product.rows, product.depth, &product.a_row_stride,
                     &product.a_depth_stride);
      choose_strides(forms / 2, product.depth, product.columns, &product.b_depth_stride,
                     &product.b_column_stride);
      if (product.rows * product.columns * product.depth > 0) {
        expect_function_call(multiply);
      }
      check_product(product);
    }
  }
  check_product((SnugProduct){.rows = 1,
                              .columns = 3,
                              .depth = 4,
                              .a_depth_stride = -1,
                              .b_depth_stride = 3,
                              .b_column_stride = 1});
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_form_is_right)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
