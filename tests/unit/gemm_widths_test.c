// The matrix product at every tile shape, with strided operands that end at unreadable pages.
#include "runtime/core/gemm.h"

#include "runtime/core/vector.h"
#include "tests/unit/core_fixture.h"

#include <math.h>
#include <stdlib.h>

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

// One element, as multiply-adds in the order of the depth, in stretches that are then added.
static float chain(int64_t row, int64_t column, int64_t depth, float (*right)(int64_t, int64_t)) {
  enum { STRETCH = 1024 };
  float earlier = 0;
  snug_vf32 sum = snug_splat_vf32(0);
  for (int64_t k = 0; k < depth; k++) {
    if (k % STRETCH == 0) {
      earlier += sum[0];
      sum = snug_splat_vf32(0);
    }
    // Two splats would be multiplied as scalars, and not fused with the sum.
    volatile snug_vf32 weights = snug_splat_vf32(right(k, column));
    sum = snug_add_product(sum, snug_splat_vf32(a_at(row, k)), weights);
  }
  return earlier + sum[0];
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
    const float *c = (const float *)product->c + row * product->c_row_stride;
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

// `b` as it would lie in any tensor, with its last row, or else its last column, at an unreadable
// page.
static void check_unpacked(int64_t rows, int64_t columns, int64_t depth, int64_t depth_stride,
                           int64_t column_stride) {
  size_t b_bytes =
      (size_t)((depth - 1) * depth_stride + (columns - 1) * column_stride + 1) * sizeof(float);
  size_t workspace_bytes = (size_t)snug_staged_b_floats(depth, SNUG_PANEL_COLUMNS) * sizeof(float);
  float *workspace = fenced_new(workspace_bytes);
  float *b = fenced_new(b_bytes);
  float *a = malloc((size_t)(rows * depth) * sizeof(float));
  float *c = malloc((size_t)(rows * columns) * sizeof(float));
  for (int64_t at = 0; at < depth * columns; at++) {
    b[at / columns * depth_stride + at % columns * column_stride] =
        b_at(at / columns, at % columns);
  }
  SnugProduct product = {.rows = rows,
                         .columns = columns,
                         .depth = depth,
                         .b = b,
                         .b_depth_stride = depth_stride,
                         .b_column_stride = SNUG_PANEL_COLUMNS * column_stride,
                         .is_b_plain = true,
                         .workspace = workspace,
                         .c = c,
                         .c_row_stride = columns};
  lay_out_a(&product, a, WALK_ROWS);
  (column_stride == 1 ? snug_gemm : snug_gemm_transposed)(&product);
  fenced_free(workspace, workspace_bytes);
  for (int64_t at = 0; at < rows * columns; at++) {
    float error = fabsf(c[at] - chain(at / columns, at % columns, depth, b_at));
    bool takes_dots = column_stride != 1 && rows <= SNUG_DOT_ROWS;
    assert_true(error <= (takes_dots ? 2e-7 * (double)depth : 0));
  }
  fenced_free(b, b_bytes);
  free(a);
  free(c);
}

static void a_plain_operand_is_read_within_its_rows(void **state) {
  (void)state;
  for (int columns = 1; columns <= 9 * SNUG_LANES + 1; columns += columns < SNUG_LANES ? 1 : 7) {
    check_unpacked(1 + columns % 8, columns, 37, columns, 1);
    check_unpacked(1 + columns % 3, columns, columns % 5 == 0 ? 400 : 19, 300, 1);
  }
}

static void a_transposed_operand_is_read_within_its_columns(void **state) {
  (void)state;
  for (int columns = 1; columns <= 9 * SNUG_LANES + 1; columns += columns < SNUG_LANES ? 1 : 7) {
    check_unpacked(1 + columns % 17, columns, 37, 1, 37);
    check_unpacked(1 + columns % 3, columns, columns % 5 == 0 ? 400 : 64, 1, 500);
  }
}

// Its depth is longer than one staged block.
static void a_far_transposed_operand_is_staged(void **state) {
  (void)state;
  enum { ROWS = 53, COLUMNS = 2 * SNUG_PANEL_COLUMNS, DEPTH = 800, STRIDE = 256 };
  size_t a_bytes = ((DEPTH - 1) * STRIDE + ROWS) * sizeof(float);
  float *a = fenced_new(a_bytes);
  static float b[DEPTH * COLUMNS];
  static float c[ROWS * COLUMNS];
  static float workspace[SNUG_STAGED_A_FLOATS];
  for (int at = 0; at < ROWS * DEPTH; at++) {
    a[at / ROWS * STRIDE + at % ROWS] = a_at(at % ROWS, at / ROWS);
  }
  SnugProduct product = {.rows = ROWS,
                         .columns = COLUMNS,
                         .depth = DEPTH,
                         .a = a,
                         .a_row_stride = 1,
                         .a_depth_stride = STRIDE,
                         .workspace = workspace,
                         .stages_a = true,
                         .c = c,
                         .c_row_stride = COLUMNS};
  pack_b(&product, b, COLUMNS, SNUG_PANEL_COLUMNS);
  snug_gemm(&product);
  for (int at = 0; at < ROWS * COLUMNS; at++) {
    assert_true(c[at] == chain(at / COLUMNS, at % COLUMNS, DEPTH, b_at));
  }
  fenced_free(a, a_bytes);
}

// A whole number that all narrow types hold.
static float level_at(int64_t k, int64_t column) {
  return (float)((k * 37 + column * 11) % 256 - 128);
}

static void store_level(SnugElement element, void *b, int64_t at, float level) {
  if (element == SNUG_I8) {
    ((snug_i8 *)b)[at] = (snug_i8)level;
  } else {
    ((uint16_t *)b)[at] = element == SNUG_F16 ? snug_f32_to_f16(level) : snug_f32_to_bf16(level);
  }
}

typedef struct NarrowKernels {
  SnugElement element;
  void (*by_rows)(const SnugProduct *product);
  void (*by_columns)(const SnugProduct *product);
} NarrowKernels;

// The product has its sizes and the strides of `b`, which ends at an unreadable page.
static void check_narrow(NarrowKernels kernels, SnugProduct product) {
  static float workspace[SNUG_STAGED_B_FLOATS];
  const int64_t columns = product.columns;
  bool is_transposed = product.b_depth_stride == 1;
  int64_t count = product.depth * (product.is_b_plain ? columns : columns + 3);
  size_t b_bytes = (size_t)(count * snug_element_bytes(kernels.element));
  void *b = fenced_new(b_bytes);
  float *a = malloc((size_t)(product.rows * product.depth) * sizeof(float));
  float *c = malloc((size_t)(product.rows * columns) * sizeof(float));
  for (int64_t at = 0; at < product.depth * columns; at++) {
    int64_t k = at / columns;
    int64_t column = at % columns;
    int64_t place = column / SNUG_PANEL_COLUMNS * product.b_column_stride +
                    k * product.b_depth_stride +
                    column % SNUG_PANEL_COLUMNS * (is_transposed ? product.depth : 1);
    store_level(kernels.element, b, place, level_at(k, column));
  }
  product.b = b;
  product.workspace = workspace;
  product.c = c;
  product.c_row_stride = columns;
  lay_out_a(&product, a, WALK_ROWS);
  (is_transposed ? kernels.by_columns : kernels.by_rows)(&product);
  double allowed =
      is_transposed && product.rows <= SNUG_DOT_ROWS ? 128 * 2e-7 * (double)product.depth : 0;
  for (int64_t at = 0; at < product.rows * columns; at++) {
    assert_true(fabsf(c[at] - chain(at / columns, at % columns, product.depth, level_at)) <=
                allowed);
  }
  fenced_free(b, b_bytes);
  free(a);
  free(c);
}

static void narrow_operands_give_the_same_sums(void **state) {
  (void)state;
  enum { WIDTH = SNUG_PANEL_COLUMNS, COLUMNS = 5 * WIDTH - 3, DEPTH = 403 };
  const NarrowKernels all[] = {{SNUG_I8, snug_gemm_i8, snug_gemm_transposed_i8},
                               {SNUG_BF16, snug_gemm_bf16, snug_gemm_transposed_bf16},
                               {SNUG_F16, snug_gemm_f16, snug_gemm_transposed_f16}};
  const int heights[] = {1, 2, 3, 4, 7, 13, 25};
  const SnugProduct forms[] = {
      {.b_depth_stride = WIDTH, .b_column_stride = (int64_t)WIDTH * DEPTH},
      {.b_depth_stride = COLUMNS, .b_column_stride = WIDTH, .is_b_plain = true},
      {.b_depth_stride = 1, .b_column_stride = (int64_t)WIDTH * DEPTH, .is_b_plain = true}};
  for (int i = 0; i < COUNT(all) * COUNT(heights) * COUNT(forms); i++) {
    SnugProduct product = forms[i % COUNT(forms)];
    product.rows = heights[i / COUNT(forms) % COUNT(heights)];
    product.columns = COLUMNS;
    product.depth = DEPTH;
    check_narrow(all[i / COUNT(forms) / COUNT(heights)], product);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_edge_is_right),
      cmocka_unit_test(long_depths_keep_the_order),
      cmocka_unit_test(a_plain_operand_is_read_within_its_rows),
      cmocka_unit_test(a_transposed_operand_is_read_within_its_columns),
      cmocka_unit_test(a_far_transposed_operand_is_staged),
      cmocka_unit_test(narrow_operands_give_the_same_sums),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
