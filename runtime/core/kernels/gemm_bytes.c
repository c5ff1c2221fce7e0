// The exact product of 8-bit integers, summed in 32 bits.
//
// A word holds several steps of the depth and is as large as a float, so the usual microkernels
// serve. They read an operand where it lies if it is made of the words that the instruction takes.
// Any other is staged, block by block, and the sums are corrected for the shifts of that.
#include "runtime/core/kernels/byte_staging.h"

#include <stddef.h>

SNUG_INLINE snug_vf32 splat_word(const uint8_t *first) {
  int32_t word = 0;
  __builtin_memcpy(&word, first, sizeof word);
  return (snug_vf32)snug_splat_vi32(word);
}

SNUG_INLINE snug_vf32 add_sums(snug_vf32 a, snug_vf32 b) {
  return (snug_vf32)((snug_vu32)a + (snug_vu32)b);
}

SNUG_INLINE snug_vf32 add_word_products(snug_vf32 sums, snug_vf32 a, snug_vf32 b) {
#if SNUG_HAS_DOT
  return (snug_vf32)snug_add_dot((snug_vi32)sums, (snug_vi32)a, (snug_vi32)b);
#else
  return (snug_vf32)snug_add_short_dot((snug_vi32)sums, (snug_vi32)a, (snug_vi32)b);
#endif
}

#define FACTOR uint8_t
#define SPLAT(first) splat_word(&(first))
#define ADD add_sums
#define ADD_PRODUCT add_word_products
#include "runtime/core/kernels/tiles.h"

enum {
  WORD = sizeof(int32_t),
  LONGEST_STRETCH = 4096 / GROUP_WORDS, // A panel of this depth stays in the second-level cache.
  USUAL_BAND = 256,                     // The columns that go through the depth together.
  WIDEST_BAND = 1024,
  // So few rows wait for the right operand. They stage it into the first-level cache, and read a
  // plain one along its rows, a few at a time.
  FEW_ROWS = 16,
  NEAR_BYTES = 16 << 10,
};

typedef struct ByteProduct {
  SnugProduct product;
  bool is_a_signed;
  bool is_b_signed;
  bool stages_a;
  bool stages_b;
  bool shifts_a;
  bool shifts_b;
  // What the shift of the other operand adds to each row's sums, and to each column's.
  _Alignas(CACHE_LINE) uint32_t row_excess[SNUG_MOST_BYTE_ROWS];
  _Alignas(CACHE_LINE) uint32_t column_excess[WIDEST_BAND];
} ByteProduct;

static const int64_t one_run = 0;
#define SHIFT_LANE(lane, bits) (bits)
static const snug_vi32 shifts = {SNUG_LANE_LIST(SHIFT_LANE, SIGN_BITS)};

// The product as the microkernels see it, where the depth counts words.
static SnugProduct in_words(const ByteProduct *bytes, const Staging *left) {
  SnugProduct words = bytes->product;
  words.depth = groups_in(left->depth) * GROUP_WORDS;
  words.a_depth_stride = WORD;
  words.run_length /= SNUG_BYTE_GROUP;
  if (bytes->stages_a) {
    words.a = left->words;
    words.a_row_stride = staged_row_bytes(left->depth) * GROUP_WORDS;
    words.a_rows = NULL;
    words.a_runs = &one_run;
    words.run_length = words.depth;
  }
  return words;
}

// A shift adds the product of the other operand with a row, or a column, of shifts.
static void add_column_excess(ByteProduct *bytes, GemmBlock block) {
  block.k = 0;
  block.next_row_bytes = 0;
  block.product = &(SnugProduct){.rows = 1,
                                 .columns = block.product->columns,
                                 .a = &shifts,
                                 .a_runs = &one_run,
                                 .run_length = block.depth,
                                 .c = bytes->column_excess};
  multiply_block(&block);
}

static void add_row_excess(ByteProduct *bytes, GemmBlock block) {
  SnugProduct column = *block.product;
  column.columns = 1;
  column.c = bytes->row_excess;
  column.c_row_stride = 1;
  block.product = &column;
  block.b = (const float *)&shifts;
  block.b_stride = 0;
  multiply_block(&block);
}

static void multiply_stretch(ByteProduct *bytes, const Staging *left, const Staging *right) {
  const SnugProduct *product = &bytes->product;
  SnugProduct words = in_words(bytes, left);
  words.columns = right->columns;
  words.c = (int32_t *)product->c + right->column;
  GemmBlock block = {.product = &words,
                     .k = bytes->stages_a ? 0 : left->k / SNUG_BYTE_GROUP,
                     .depth = words.depth,
                     .continues = left->k > 0,
                     .b_stride = bytes->stages_b ? SNUG_PANEL_COLUMNS : product->b_depth_stride,
                     .next = &shifts};
  if (bytes->shifts_b) {
    add_row_excess(bytes, block);
  }
  for (; block.column < right->columns; block.column += SNUG_PANEL_COLUMNS) {
    int64_t column = right->column + block.column;
    block.b = (const float *)(bytes->stages_b ? right->words + block.column * block.depth
                                              : packed_panel(product, column, left->k));
    if (!product->is_b_plain) {
      int64_t band = bytes->stages_b ? right->columns : SNUG_PANEL_COLUMNS;
      block.next = packed_panel(product, column + band, left->k);
      block.next_row_bytes = product->b_depth_stride * WORD / GROUP_WORDS;
    }
    multiply_block(&block);
    if (bytes->shifts_a) {
      add_column_excess(bytes, block);
    }
  }
}

// Each excess was taken from an operand that may be shifted itself, so both hold the product of the
// two shifts.
static void remove_excess(const ByteProduct *bytes, const Staging *right) {
  const SnugProduct product = bytes->product;
  uint32_t shift_product = SNUG_DOT_IS_SIGNED ? 128 * 128 : -128 * 128;
  uint32_t twice = bytes->shifts_a * shift_product * (uint32_t)groups_in(product.depth) * WORD;
  for (int64_t row = 0; row < product.rows; row++) {
    uint32_t *c = (uint32_t *)product.c + row * product.c_row_stride + right->column;
    snug_vu32 of_row = snug_splat_vu32(bytes->shifts_b ? bytes->row_excess[row] - twice : 0);
    for (int64_t i = 0; i < right->columns; i += SNUG_LANES) {
      int lanes = (int)snug_size_min(right->columns - i, SNUG_LANES);
      snug_vu32 excess =
          bytes->shifts_a ? of_row + snug_load_vu32(bytes->column_excess + i, lanes) : of_row;
      snug_store_vu32(c + i, snug_load_vu32(c + i, lanes) - excess, lanes);
    }
  }
}

static int64_t band_columns(const ByteProduct *bytes) {
  const SnugProduct *product = &bytes->product;
  if (!bytes->stages_b) {
    return WIDEST_BAND;
  }
  if (has_plain_rows(product)) {
    return product->rows <= FEW_ROWS ? WIDEST_BAND : USUAL_BAND;
  }
  return bytes->stages_a && product->rows > FEW_ROWS ? USUAL_BAND : SNUG_PANEL_COLUMNS;
}

// As much as the workspace holds of each staged operand.
static int64_t stretch_depth(const ByteProduct *bytes, int64_t columns) {
  const SnugProduct *product = &bytes->product;
  int64_t depth = LONGEST_STRETCH;
  if (bytes->stages_a) {
    depth = snug_size_min(depth, SNUG_STAGED_BYTES / GROUP_WORDS / product->rows);
  }
  if (bytes->stages_b) {
    int64_t room = product->rows <= FEW_ROWS ? NEAR_BYTES : SNUG_STAGED_BYTES;
    int64_t panels = (columns + SNUG_PANEL_COLUMNS - 1) / SNUG_PANEL_COLUMNS;
    depth = snug_size_min(depth, room / GROUP_WORDS / (panels * SNUG_PANEL_COLUMNS));
  }
  return depth & -(depth >= SNUG_VECTOR_BYTES ? SNUG_VECTOR_BYTES : SNUG_BYTE_GROUP);
}

static void multiply_band(ByteProduct *bytes, int64_t column, int64_t columns, int64_t stretch) {
  const SnugProduct *product = &bytes->product;
  int32_t *workspace = (int32_t *)product->workspace;
  Staging left = {.product = product, .is_signed = bytes->is_a_signed, .words = workspace};
  Staging right = {
      product, bytes->is_b_signed, .column = column, .columns = columns,
      .words = bytes->stages_b ? workspace + snug_staged_bytes(product->rows, product->depth) / WORD
                               : NULL};
  for (int64_t k = 0; k < product->depth; k += stretch) {
    left.k = right.k = k;
    left.depth = right.depth = snug_size_min(product->depth - k, stretch);
    if (bytes->stages_a && (column == 0 || stretch < product->depth)) {
      stage_left(&left);
    }
    if (bytes->stages_b) {
      stage_right(&right);
    }
    multiply_stretch(bytes, &left, &right);
  }
  if (bytes->shifts_a || bytes->shifts_b) {
    remove_excess(bytes, &right);
  }
}

static void multiply_bytes(const SnugProduct *given, bool is_a_signed, bool is_b_signed) {
  ByteProduct bytes;
  SnugProduct *product = &bytes.product;
  *product = *given;
  if (!start_product(product) || product->columns == 0) {
    return;
  }
  bytes.is_a_signed = is_a_signed;
  bytes.is_b_signed = is_b_signed;
  bytes.shifts_a = SNUG_HAS_DOT && is_a_signed != SNUG_DOT_IS_SIGNED;
  bytes.shifts_b = SNUG_HAS_DOT && !is_b_signed;
  bytes.stages_a = !SNUG_HAS_DOT || bytes.shifts_a || product->a_depth_stride != 1 ||
                   product->run_length % SNUG_BYTE_GROUP != 0;
  bytes.stages_b = !SNUG_HAS_DOT || bytes.shifts_b || product->is_b_plain;
  int64_t band = snug_size_min(band_columns(&bytes), product->columns);
  int64_t stretch = stretch_depth(&bytes, band);
  for (int64_t column = 0; column < product->columns; column += band) {
    multiply_band(&bytes, column, snug_size_min(product->columns - column, band), stretch);
  }
}

void snug_gemm_u8_i8(const SnugProduct *product) {
  multiply_bytes(product, false, true);
}

void snug_gemm_i8_i8(const SnugProduct *product) {
  multiply_bytes(product, true, true);
}

void snug_gemm_u8_u8(const SnugProduct *product) {
  multiply_bytes(product, false, false);
}

void snug_gemm_i8_u8(const SnugProduct *product) {
  multiply_bytes(product, true, false);
}
