// The product of two bf16 operands in every layout. Operands and workspace end at unreadable pages.
#include "runtime/core/gemm.h"

#include "runtime/core/vector.h"
#include "tests/unit/core_fixture.h"

#include <stdlib.h>

enum { MOST_ROWS = 400, RUNS = 3 };

typedef enum Left { LEFT_ROWS, LEFT_COLUMNS, LEFT_SPREAD, LEFT_RUNS, LEFT_COUNT } Left;
typedef enum Right { RIGHT_PACKED, RIGHT_ROWS, RIGHT_COLUMNS, RIGHT_COUNT } Right;

typedef struct Sizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
} Sizes;

// So small that every sum is exact.
static float level_at(int64_t line, int64_t k) {
  return (float)((line * 37 + k * 11 + line * k % 5) % 17 - 8);
}

// The runs lie in reverse order.
static void lay_out_a(SnugProduct *product, snug_bf16 *a, Left left) {
  static int64_t rows[MOST_ROWS];
  static int64_t runs[RUNS];
  int64_t length = left == LEFT_RUNS ? product->depth / RUNS : product->depth;
  product->a = a;
  product->a_row_stride = left == LEFT_COLUMNS ? 1 : product->depth * (left == LEFT_SPREAD ? 2 : 1);
  product->a_depth_stride = left == LEFT_COLUMNS ? product->rows : left == LEFT_SPREAD ? 2 : 1;
  for (int64_t at = 0; at < product->rows * product->depth; at++) {
    int64_t row = at / product->depth;
    int64_t k = at % product->depth;
    rows[row] = row * product->a_row_stride;
    runs[k / length] = product->depth - (k / length + 1) * length;
    a[rows[row] + runs[k / length] + k % length * product->a_depth_stride] =
        snug_f32_to_bf16(level_at(row, k));
  }
  if (left == LEFT_RUNS) {
    product->a_rows = rows;
    product->a_runs = runs;
    product->run_length = length;
    product->a_row_stride = 0;
  }
}

static void lay_out_b(SnugProduct *product, snug_bf16 *b, Right right) {
  const int64_t depth_strides[] = {SNUG_PANEL_COLUMNS, product->columns, 1};
  int64_t lane_stride = right == RIGHT_COLUMNS ? product->depth : 1;
  product->b = b;
  product->is_b_plain = right != RIGHT_PACKED;
  product->b_depth_stride = depth_strides[right];
  product->b_column_stride = SNUG_PANEL_COLUMNS * (right == RIGHT_ROWS ? 1 : product->depth);
  for (int64_t at = 0; at < product->columns * product->depth; at++) {
    int64_t column = at / product->depth;
    int64_t k = at % product->depth;
    b[column / SNUG_PANEL_COLUMNS * product->b_column_stride + k * product->b_depth_stride +
      column % SNUG_PANEL_COLUMNS * lane_stride] = snug_f32_to_bf16(level_at(column + 1000, k));
  }
}

static void check_results(const SnugProduct *product) {
  for (int64_t at = 0; at < product->rows * product->columns; at++) {
    float sum = 0;
    for (int64_t k = 0; k < product->depth; k++) {
      sum += level_at(at / product->columns, k) * level_at(at % product->columns + 1000, k);
    }
    assert_true(product->rounds_c ? ((snug_bf16 *)product->c)[at] == snug_f32_to_bf16(sum)
                                  : ((float *)product->c)[at] == sum);
  }
}

static void check_product(Sizes sizes, Left left, Right right, bool rounds) {
  int64_t padding = right == RIGHT_PACKED ? -sizes.columns & (SNUG_PANEL_COLUMNS - 1) : 0;
  bool has_pairs =
      left == LEFT_ROWS || (left == LEFT_RUNS && sizes.depth % (2 * (int64_t)RUNS) == 0);
  const size_t bytes[] = {
      (size_t)(sizes.rows * sizes.depth * (left == LEFT_SPREAD ? 4 : 2)),
      (size_t)((sizes.columns + padding) * sizes.depth * 2),
      (size_t)(sizes.rows * sizes.columns * (rounds ? 2 : 4)),
      (size_t)(snug_staged_pairs_bytes(sizes.columns, sizes.depth, right == RIGHT_PACKED) +
               (has_pairs ? 0
                          : snug_staged_bytes(sizes.rows + SNUG_SPARE_PAIR_ROWS, sizes.depth)))};
  void *memory[COUNT(bytes)];
  for (int i = 0; i < COUNT(bytes); i++) {
    memory[i] = fenced_new(bytes[i]);
  }
  SnugProduct product = {.rows = sizes.rows,
                         .columns = sizes.columns,
                         .depth = sizes.depth,
                         .c = memory[2],
                         .c_row_stride = sizes.columns,
                         .rounds_c = rounds,
                         .workspace = memory[3]};
  lay_out_a(&product, memory[0], left);
  lay_out_b(&product, memory[1], right);
  snug_gemm_pairs(&product);
  check_results(&product);
  for (int i = 0; i < COUNT(bytes); i++) {
    fenced_free(memory[i], bytes[i]);
  }
}

static void every_layout_gives_the_exact_sums(void **state) {
  (void)state;
  const Sizes all[] = {{1, 1, 3},     {3, 17, 33},    {7, 530, 126},
                       {16, 70, 129}, {17, 270, 303}, {13, 33, 2103},
                       {20, 3, 2106}, {397, 5, 291},  {MOST_ROWS, 2, 123}};
  for (int i = 0; i < COUNT(all) * LEFT_COUNT * RIGHT_COUNT; i++) {
    Sizes sizes = all[i / LEFT_COUNT / RIGHT_COUNT];
    Left left = (Left)(i % LEFT_COUNT);
    Right right = (Right)(i / LEFT_COUNT % RIGHT_COUNT);
    check_product(sizes, left, right, false);
    if (sizes.depth <= SNUG_ROUNDING_DEPTH) {
      check_product(sizes, left, right, true);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_layout_gives_the_exact_sums)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
