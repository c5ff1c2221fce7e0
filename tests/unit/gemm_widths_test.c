// The matrix product at every tile shape, with strided operands that end at unreadable pages.
#include "runtime/core/gemm.h"

#include "tests/unit/core_fixture.h"

#include <math.h>

enum { GAP = 3, UNTOUCHED = 12345 };

typedef enum Walk { WALK_ROWS, WALK_COLUMNS, WALK_BACKWARD, WALK_BROADCAST, WALK_COUNT } Walk;

// The operands depend only on their indices, so products of different sizes share elements.
static float a_at(int64_t row, int64_t k) {
  uint64_t counter = (uint64_t)(row << 20 | k);
  return random_float(&counter);
}

static float b_at(int64_t k, int64_t column) {
  return a_at(column + 1000, k);
}

static void lay_out_a(SnugProduct *product, float *a, Walk walk) {
  int64_t count = product->rows * product->depth;
  const int64_t row_strides[WALK_COUNT] = {product->depth, 1, -product->depth, 0};
  const int64_t depth_strides[WALK_COUNT] = {1, product->rows, -1, 1};
  float *start = walk == WALK_BACKWARD && count > 0 ? a + count - 1 : a;
  product->a = start;
  product->a_row_stride = row_strides[walk];
  product->a_depth_stride = depth_strides[walk];
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t k = 0; k < product->depth; k++) {
      start[row * row_strides[walk] + k * depth_strides[walk]] =
          a_at(walk == WALK_BROADCAST ? 0 : row, k);
    }
  }
}

// The padding is NaN.
static void pack_b(SnugProduct *product, float *b, int64_t padded_columns, int64_t width) {
  product->b = b;
  product->b_depth_stride = width;
  product->b_column_stride = width * product->depth;
  for (int64_t column = 0; column < padded_columns; column++) {
    for (int64_t k = 0; k < product->depth; k++) {
      b[column / width * product->b_column_stride + k * width + column % width] =
          column < product->columns ? b_at(k, column) : NAN;
    }
  }
}

// The same element as a product of its own: one chain of multiply-adds.
static float element_alone(const SnugProduct *product, int64_t row, int64_t column) {
  int64_t width = product->b_depth_stride;
  float sums[SNUG_LANES];
  SnugProduct single = *product;
  single.rows = 1;
  single.columns = column % SNUG_LANES + 1;
  single.a = (const float *)product->a + row * product->a_row_stride;
  single.b = (const float *)product->b + column / width * product->b_column_stride +
             column % width / SNUG_LANES * SNUG_LANES;
  single.c = sums;
  snug_gemm(&single);
  return sums[column % SNUG_LANES];
}

static void check_results(const SnugProduct *product, Walk walk) {
  for (int64_t row = 0; row < product->rows; row++) {
    const float *c = product->c + row * product->c_row_stride;
    for (int64_t column = 0; column < product->columns; column++) {
      double exact = 0;
      for (int64_t k = 0; k < product->depth; k++) {
        exact += (double)a_at(walk == WALK_BROADCAST ? 0 : row, k) * b_at(k, column);
      }
      assert_true(fabs(c[column] - exact) <= 2e-7 * (double)product->depth);
      assert_true(c[column] == element_alone(product, row, column));
    }
    for (int64_t column = -GAP; column < 0; column++) {
      assert_true(c[column] == UNTOUCHED);
    }
  }
}

static void check_product(int64_t rows, int64_t columns, int64_t depth, Walk walk) {
  int64_t width =
      snug_size_min((columns + SNUG_LANES - 1) / SNUG_LANES * SNUG_LANES, SNUG_PANEL_COLUMNS);
  int64_t padded_columns = columns == 0 ? 0 : (columns + width - 1) / width * width;
  size_t a_bytes = (size_t)(rows * depth) * sizeof(float);
  size_t b_bytes = (size_t)(depth * padded_columns) * sizeof(float);
  size_t c_bytes = (size_t)(rows * (GAP + columns)) * sizeof(float);
  float *a = fenced_new(a_bytes);
  float *b = fenced_new(b_bytes);
  float *c = fenced_new(c_bytes);
  for (size_t i = 0; i < c_bytes / sizeof(float); i++) {
    c[i] = UNTOUCHED;
  }
  SnugProduct product = {.rows = rows,
                         .columns = columns,
                         .depth = depth,
                         .c = c + GAP,
                         .c_row_stride = GAP + columns};
  lay_out_a(&product, a, walk);
  pack_b(&product, b, padded_columns, width);
  snug_gemm(&product);
  check_results(&product, walk);
  fenced_free(a, a_bytes);
  fenced_free(b, b_bytes);
  fenced_free(c, c_bytes);
}

static void every_edge_is_right(void **state) {
  (void)state;
  for (int rows = 0; rows <= 2 * SNUG_PANEL_ROWS + 1; rows++) {
    for (int columns = 0; columns <= 17 * SNUG_LANES; columns++) {
      check_product(rows, columns, (rows + columns) % 7, (Walk)(columns % WALK_COUNT));
    }
  }
}

static void long_depths_keep_the_order(void **state) {
  (void)state;
  const int depths[] = {1023, 1024, 1025, 2100};
  const int heights[] = {1, 2, 5, 13};
  for (int i = 0; i < COUNT(depths); i++) {
    for (int j = 0; j < COUNT(heights); j++) {
      check_product(heights[j], 9 * SNUG_LANES + 3, depths[i], (Walk)((i + j) % WALK_COUNT));
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_edge_is_right),
      cmocka_unit_test(long_depths_keep_the_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
