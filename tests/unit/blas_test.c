// How products are described to BLAS, in every storage order and with the odd strides that vectors
// may have. No library of the build holds blas.c or links OpenBLAS, so this takes the source, and
// stands in for BLAS with its rules on arguments. Compiled models test the real one.
#include "runtime/core/blas/blas.c" // NOLINT(bugprone-suspicious-include)

#include "tests/unit/core_fixture.h"

enum { ROOM = 200, UNTOUCHED = 12345 };

static float element_of(const float *matrix, int form, int64_t step, int row, int column) {
  return matrix[form == AS_STORED ? row * step + column : column * step + row];
}

void cblas_sgemm(int order, int a_form, int b_form, int rows, int columns, int depth, float alpha,
                 const float *a, int a_step, const float *b, int b_step, float beta, float *c,
                 int c_step) {
  function_called();
  assert_true(order == ROW_MAJOR && alpha == 1 && beta == 0);
  assert_true(a_step >= (a_form == AS_STORED ? depth : rows));
  assert_true(b_step >= (b_form == AS_STORED ? columns : depth));
  assert_true(c_step >= columns);
  for (int row = 0; row < rows; row++) {
    for (int column = 0; column < columns; column++) {
      float sum = 0;
      for (int k = 0; k < depth; k++) {
        sum += element_of(a, a_form, a_step, row, k) * element_of(b, b_form, b_step, k, column);
      }
      c[row * c_step + column] = sum;
    }
  }
}

static int own_threads = 2;
static bool own_threads_have_run;

int openblas_get_num_threads(void) {
  return own_threads;
}

void openblas_set_num_threads(int threads) {
  assert_int_equal(threads, 1);
  own_threads = threads;
}

static void *run_job(void *argument) {
  await_the_others(argument);
  return NULL;
}

int gotoblas_pthread(int threads, void (*job)(void *), void *argument, int stride) {
  assert_true(threads == 2 && stride == 0);
  pthread_t other;
  assert_int_equal(pthread_create(&other, NULL, run_job, argument), 0);
  job(argument);
  pthread_join(other, NULL);
  own_threads_have_run = true;
  return 0;
}

static int buffers_held;
static int most_buffers_held;

void *blas_memory_alloc(int position) {
  assert_true(position == 0 && own_threads_have_run);
  most_buffers_held = ++buffers_held;
  return &buffers_held;
}

void blas_memory_free(void *buffer) {
  --*(int *)buffer;
}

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
  uint64_t counter = 0;
  for (int i = 0; i < 2 * ROOM; i++) {
    operands[i] = (float)(random_bits(&counter) % 19);
    c[i / 2] = UNTOUCHED;
  }
  product.a = operands + ROOM / 2;
  product.b = operands + ROOM;
  product.c = c;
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

static void buffers_are_reserved_for_all_live_contexts(void **state) {
  (void)state;
  const int changes[] = {3, 2, -3, 3, 20, 20, 40};
  const int reserved[] = {3, 5, 5, 5, 25, MOST_SHARED_BUFFERS, 40};
  for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
    snug_blas_count_callers(changes[i]);
    assert_int_equal(most_buffers_held, reserved[i]);
    assert_int_equal(buffers_held, 0);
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
        expect_function_call(cblas_sgemm);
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
  const struct CMUnitTest tests[] = {cmocka_unit_test(buffers_are_reserved_for_all_live_contexts),
                                     cmocka_unit_test(every_form_is_right)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
