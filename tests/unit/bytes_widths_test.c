// The products of bytes, for each pair of signs and each way that the operands may lie. Operands
// and the workspace end at unreadable pages.
#include "runtime/core/gemm.h"

#include "runtime/core/vector/dot.h"
#include "tests/unit/core_fixture.h"

enum { GAP = 3, UNTOUCHED = 12345, RUN_GAP = 5, MOST_RUNS = 8 };

typedef enum LeftForm { LEFT_ROWS, LEFT_COLUMNS, LEFT_RUNS, LEFT_APART, LEFT_FORMS } LeftForm;
typedef enum RightForm { RIGHT_PACKED, RIGHT_ROWS, RIGHT_COLUMNS, RIGHT_FORMS } RightForm;

typedef struct Case {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t runs;    // That the depth has, in LEFT_RUNS.
  bool is_extreme; // Each byte has the largest magnitude of its type.
  bool is_a_signed;
  bool is_b_signed;
  LeftForm left;
  RightForm right;
} Case;

typedef struct Memory {
  uint8_t *bytes;
  size_t size;
} Memory;

static Memory memory_new(int64_t size) {
  return (Memory){fenced_new((size_t)size), (size_t)size};
}

static Memory random_bytes(const Case *test, int64_t size, bool is_signed, uint64_t seed) {
  Memory memory = memory_new(size);
  for (int64_t i = 0; i < size; i++) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    memory.bytes[i] = test->is_extreme ? (is_signed ? 0x80 : 0xFF) : (uint8_t)(seed >> 56);
  }
  return memory;
}

static int64_t a_place(const SnugProduct *product, int64_t row, int64_t k) {
  return product->a_rows ? product->a_rows[row] + product->a_runs[k / product->run_length] +
                               k % product->run_length
                         : row * product->a_row_stride + k * product->a_depth_stride;
}

static int64_t b_place(const SnugProduct *product, int64_t k, int64_t column) {
  if (product->is_b_plain) {
    return k * product->b_depth_stride + column * (product->b_column_stride / SNUG_PANEL_COLUMNS);
  }
  return column / SNUG_PANEL_COLUMNS * product->b_column_stride +
         (k - k % SNUG_BYTE_GROUP) * product->b_depth_stride +
         column % SNUG_PANEL_COLUMNS * SNUG_BYTE_GROUP + k % SNUG_BYTE_GROUP;
}

static int64_t rounded_up(int64_t count, int64_t unit) {
  return (count + unit - 1) / unit * unit;
}

// Runs overlap from row to row, as windows do.
static Memory lay_out_a(const Case *test, SnugProduct *product, int64_t *rows, int64_t *runs) {
  product->a_row_stride = test->left == LEFT_COLUMNS ? 1 : test->depth;
  product->a_depth_stride = test->left == LEFT_COLUMNS ? test->rows : 1;
  if (test->left == LEFT_APART) {
    product->a_row_stride *= 2;
    product->a_depth_stride = 2;
  }
  if (test->left == LEFT_RUNS) {
    product->run_length = test->depth / test->runs;
    for (int64_t i = 0; i < test->rows; i++) {
      rows[i] = 3 * i;
    }
    for (int64_t i = 0; i < test->runs; i++) {
      runs[i] = i * (product->run_length + RUN_GAP);
    }
    product->a_rows = rows;
    product->a_runs = runs;
  }
  int64_t size = a_place(product, test->rows - 1, test->depth - 1) + 1;
  return random_bytes(test, size, test->is_a_signed, 1);
}

// The padding of a packed operand is as random as the rest.
static Memory lay_out_b(const Case *test, SnugProduct *product) {
  int64_t size = test->depth * test->columns;
  product->is_b_plain = test->right != RIGHT_PACKED;
  product->b_depth_stride = test->right == RIGHT_ROWS ? test->columns : 1;
  product->b_column_stride = (test->right == RIGHT_ROWS ? 1 : test->depth) * SNUG_PANEL_COLUMNS;
  if (test->right == RIGHT_PACKED) {
    int64_t width = snug_size_min(rounded_up(test->columns, SNUG_LANES), SNUG_PANEL_COLUMNS);
    product->b_depth_stride = width;
    product->b_column_stride = width * rounded_up(test->depth, SNUG_BYTE_GROUP);
    size = rounded_up(test->columns, width) / width * product->b_column_stride;
  }
  return random_bytes(test, size, test->is_b_signed, 2);
}

static int64_t workspace_bytes(const Case *test, const SnugProduct *product) {
  int64_t run = product->a_runs ? product->run_length : test->depth;
  bool is_native = SNUG_HAS_DOT && test->is_a_signed == SNUG_DOT_IS_SIGNED && test->is_b_signed;
  if (is_native && !product->is_b_plain && product->a_depth_stride == 1 &&
      run % SNUG_BYTE_GROUP == 0) {
    return 0;
  }
  return snug_byte_workspace(test->rows, rounded_up(test->columns, SNUG_PANEL_COLUMNS),
                             test->depth);
}

static int number_at(const void *bytes, int64_t place, bool is_signed) {
  return is_signed ? ((const int8_t *)bytes)[place] : ((const uint8_t *)bytes)[place];
}

static void check_sums(const Case *test, const SnugProduct *product) {
  const uint32_t *c = product->c;
  for (int64_t at = 0; at < test->rows * product->c_row_stride; at++) {
    int64_t row = at / product->c_row_stride;
    int64_t column = at % product->c_row_stride;
    uint32_t wanted = column < test->columns ? 0 : UNTOUCHED;
    for (int64_t k = 0; column < test->columns && k < test->depth; k++) {
      wanted += (uint32_t)(number_at(product->a, a_place(product, row, k), test->is_a_signed) *
                           number_at(product->b, b_place(product, k, column), test->is_b_signed));
    }
    assert_int_equal(c[at], wanted);
  }
}

static void check_case(const Case *test) {
  static void (*const kernels[2][2])(const SnugProduct *) = {{snug_gemm_u8_u8, snug_gemm_u8_i8},
                                                             {snug_gemm_i8_u8, snug_gemm_i8_i8}};
  int64_t rows[SNUG_MOST_BYTE_ROWS];
  int64_t runs[MOST_RUNS];
  SnugProduct product = {test->rows, test->columns, test->depth,
                         .c_row_stride = test->columns + GAP};
  Memory a = lay_out_a(test, &product, rows, runs);
  Memory b = lay_out_b(test, &product);
  Memory c = memory_new(test->rows * product.c_row_stride * (int64_t)sizeof(uint32_t));
  Memory workspace = memory_new(workspace_bytes(test, &product));
  product.a = a.bytes;
  product.b = b.bytes;
  product.c = c.bytes;
  product.workspace = (float *)workspace.bytes;
  for (int64_t i = 0; i < test->rows * product.c_row_stride; i++) {
    ((uint32_t *)product.c)[i] = UNTOUCHED;
  }
  kernels[test->is_a_signed][test->is_b_signed](&product);
  check_sums(test, &product);
  Memory all[] = {a, b, c, workspace};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    fenced_free(all[i].bytes, all[i].size);
  }
}

// Every `step`th of the combinations of signs and forms.
static void check_forms(Case test, int step) {
  for (int i = (int)(test.rows % step); i < 4 * LEFT_FORMS * RIGHT_FORMS; i += step) {
    test.is_a_signed = i & 1;
    test.is_b_signed = i & 2;
    test.left = (LeftForm)(i / 4 % LEFT_FORMS);
    test.right = (RightForm)(i / 4 / LEFT_FORMS);
    check_case(&test);
  }
}

static void every_edge_is_exact(void **state) {
  (void)state;
  static const int columns[] = {1, 15, 16, 33, 64, 83};
  static const int run_lengths[] = {1, 3, 8, 21, 34};
  for (int rows = 1; rows <= 2 * SNUG_PANEL_ROWS + 1; rows++) {
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
      int runs = 1 + rows % 3;
      check_forms(
          (Case){rows, columns[i], (int64_t)runs * run_lengths[(rows + i) % 5], .runs = runs}, 1);
    }
  }
}

static void long_sides_go_in_blocks(void **state) {
  (void)state;
  check_forms((Case){2, 1100, 72, .runs = 2}, 1);
  check_forms((Case){3, 17, 4503, .runs = 3}, 1);
  check_forms((Case){2, 17, 4500, .runs = 3}, 1);
  check_forms((Case){7, 9, 2001, .runs = 3}, 1);
  check_forms((Case){17, 260, 520, .runs = 2}, 5);
  check_forms((Case){SNUG_MOST_BYTE_ROWS, 3, 600, .runs = 5}, 1);
}

static void extreme_sums_wrap_and_never_saturate(void **state) {
  (void)state;
  check_forms((Case){7, 20, 64, .runs = 1, .is_extreme = true}, 1);
  check_forms((Case){1, 2, 140000, .runs = 1, .is_extreme = true}, 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_edge_is_exact),
      cmocka_unit_test(long_sides_go_in_blocks),
      cmocka_unit_test(extreme_sums_wrap_and_never_saturate),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
