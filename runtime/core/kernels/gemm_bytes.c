// The exact product of 8-bit integers, summed in 32 bits.
//
// A word holds several steps of the depth and is as large as a float, so the usual microkernels
// serve. They read an operand where it lies if it is made of the words that the instruction takes.
// Any other is staged, block by block, and the sums are corrected for the shifts of that.
#include "runtime/core/kernels/byte_thin.h"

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
  return (snug_vf32)add_words((snug_vi32)sums, (snug_vi32)a, (snug_vi32)b);
}

#define FACTOR uint8_t
#define SPLAT(first) splat_word(&(first))
#define TAKES_ADDEND SNUG_HAS_DOT
#define ADD add_sums
#define ADD_PRODUCT add_word_products
#include "runtime/core/kernels/tiles.h"

enum {
  LONGEST_STRETCH = 4096 / GROUP_WORDS, // A panel of this depth stays in the second-level cache.
  WIDE_BAND = 256,
  MANY_ROWS = 96,
  // So few rows wait for the right operand, and stage it into the first-level cache.
  FEW_ROWS = 12,
  NEAR_BYTES = 16 << 10,
  // Adding up the lanes of a sum takes as long as transposing so many steps of its column.
  FOLD_STEPS = 4 * SNUG_VECTOR_BYTES,
  MOST_FOLDED_ROWS = 2 * THIN_TILE_ROWS,
};

typedef struct ByteProduct {
  SnugProduct product;
  Staging left;
  Staging right;
  bool is_a_signed;
  bool is_thin;
  bool stages_a;
  bool stages_b;
  bool shifts_a;
  bool shifts_b;
  uint32_t *row_sums; // Of `a`, if `b` is shifted.
} ByteProduct;

static const int64_t one_run = 0;

static void add_row_sums(const ByteProduct *bytes) {
  const int64_t length = staged_row_bytes(bytes->left.depth);
  const uint8_t *from = (const uint8_t *)gathered_rows(&bytes->left);
  for (int64_t row = 0; row < bytes->product.rows; row++, from += length) {
    snug_vi32 sums = snug_splat_vi32(0);
    for (int64_t k = 0; k < length; k += SNUG_LANES) {
      snug_vu8 steps = snug_load_vu8(from + k, SNUG_LANES);
      sums += bytes->is_a_signed ? snug_cast_vi8_vi32((snug_vi8)steps) : snug_cast_vu8_vi32(steps);
    }
    bytes->row_sums[row] =
        (bytes->left.k > 0 ? bytes->row_sums[row] : 0) + snug_fold_add_vi32(sums);
  }
}

static void stage_left(const ByteProduct *bytes) {
  gather_rows((uint8_t *)gathered_rows(&bytes->left), &bytes->left);
  if (bytes->shifts_b) {
    add_row_sums(bytes);
  }
  if (!SNUG_HAS_DOT || bytes->shifts_a) {
    convert_rows(&bytes->left, !(bytes->is_thin && is_transposed(&bytes->product)));
  }
}

// The band as the microkernels see it, where the depth counts words.
static SnugProduct in_words(const ByteProduct *bytes) {
  SnugProduct words = bytes->product;
  words.columns = bytes->right.columns;
  words.depth = groups_in(bytes->left.depth) * GROUP_WORDS;
  words.a_depth_stride = WORD;
  words.run_length /= SNUG_BYTE_GROUP;
  words.c = (int32_t *)words.c + bytes->right.column;
  if (bytes->stages_a) {
    words.a = bytes->left.words;
    words.a_row_stride = staged_row_words(bytes->left.depth) * WORD;
    words.a_rows = NULL;
    words.a_runs = &one_run;
    words.run_length = words.depth;
  }
  return words;
}

// The shift of `a` adds the product of a row of shifts with the panel. This gives its negative.
static void undo_left_shift(const ByteProduct *bytes, GemmBlock block, snug_vu32 *addend) {
  block.product = &(SnugProduct){.rows = 1,
                                 .columns = block.product->columns - block.column,
                                 .a = &bytes->left.conversion,
                                 .a_runs = &one_run,
                                 .run_length = block.depth,
                                 .c = addend};
  block.column = 0;
  block.continues = false;
  block.addend = NULL;
  multiply_block(&block);
  SNUG_UNROLLED for (int i = 0; i < PANEL_VECTORS; i++) {
    addend[i] = -addend[i];
  }
}

static void multiply_panels(const ByteProduct *bytes) {
  const SnugProduct *product = &bytes->product;
  const Staging *right = &bytes->right;
  const SnugProduct words = in_words(bytes);
  snug_vu32 addend[PANEL_VECTORS] = {0};
  GemmBlock block = {.product = &words,
                     .k = bytes->stages_a ? 0 : right->k / SNUG_BYTE_GROUP,
                     .depth = words.depth,
                     .continues = right->k > 0,
                     .b_stride = bytes->stages_b ? SNUG_PANEL_COLUMNS : product->b_depth_stride,
                     .addend = bytes->shifts_a ? (const float *)addend : NULL,
                     .next = addend};
  for (; block.column < right->columns; block.column += SNUG_PANEL_COLUMNS) {
    int64_t column = right->column + block.column;
    block.b = bytes->stages_b ? right->words + block.column * block.depth
                              : packed_panel(product, column, right->k);
    if (!product->is_b_plain) {
      int64_t band = bytes->stages_b ? right->columns : SNUG_PANEL_COLUMNS;
      block.next = packed_panel(product, column + band, right->k);
      block.next_row_bytes = product->b_depth_stride * WORD / GROUP_WORDS;
    }
    if (bytes->shifts_a) {
      undo_left_shift(bytes, block, addend);
    }
    multiply_block(&block);
  }
}

// Each element of `b` has been 128 too small.
static void undo_right_shift(const ByteProduct *bytes) {
  const SnugProduct product = bytes->product;
  const int64_t columns = bytes->right.columns;
  for (int64_t row = 0; row < product.rows; row++) {
    uint32_t *c = (uint32_t *)product.c + row * product.c_row_stride + bytes->right.column;
    uint32_t lack = 128 * bytes->row_sums[row];
    for (int64_t i = 0; i < columns; i += SNUG_LANES) {
      int lanes = (int)snug_size_min(columns - i, SNUG_LANES);
      snug_store_vu32(c + i, snug_load_vu32(c + i, lanes) + lack, lanes);
    }
  }
}

static bool is_thin(const SnugProduct *product) {
  return is_transposed(product)
             ? product->rows <= MOST_FOLDED_ROWS && product->rows * FOLD_STEPS <= product->depth
             : product->rows <= THIN_TILE_ROWS;
}

// As much as the workspace holds of each staged operand.
static int64_t stretch_depth(const ByteProduct *bytes, int64_t columns) {
  const SnugProduct *product = &bytes->product;
  int64_t depth = bytes->is_thin ? SNUG_STAGED_ROW_BYTES : LONGEST_STRETCH;
  if (bytes->stages_a) {
    depth = snug_size_min(depth, SNUG_STAGED_ROW_BYTES / GROUP_WORDS / product->rows);
  }
  if (bytes->stages_b) {
    int64_t room = product->rows <= FEW_ROWS ? NEAR_BYTES : SNUG_STAGED_BYTES;
    int64_t panels = (columns + SNUG_PANEL_COLUMNS - 1) / SNUG_PANEL_COLUMNS;
    depth = snug_size_min(depth, room / GROUP_WORDS / (panels * SNUG_PANEL_COLUMNS));
  }
  return depth & -SNUG_VECTOR_BYTES;
}

// The columns that go through the depth together. A single panel is still near when it is used. But
// `a` is staged for each band unless one stretch holds it, and a plain `b` is best read in long
// pieces, unless many rows hide the wait.
static int64_t band_columns(const ByteProduct *bytes) {
  const SnugProduct *product = &bytes->product;
  if (!bytes->stages_b) {
    return product->columns;
  }
  bool stages_again = product->rows > FEW_ROWS && stretch_depth(bytes, 1) < product->depth;
  bool waits =
      has_plain_rows(product) && (product->rows < MANY_ROWS || SNUG_PANEL_COLUMNS < CACHE_LINE);
  return stages_again || waits ? WIDE_BAND : SNUG_PANEL_COLUMNS;
}

static void multiply_band(ByteProduct *bytes, int64_t stretch) {
  const int64_t depth = bytes->product.depth;
  for (int64_t k = 0; k < depth; k += stretch) {
    bytes->left.k = bytes->right.k = k;
    bytes->left.depth = bytes->right.depth = snug_size_min(depth - k, stretch);
    if (bytes->stages_a && (bytes->right.column == 0 || stretch < depth)) {
      stage_left(bytes);
    }
    if (bytes->stages_b) {
      stage_right(&bytes->right);
    }
    if (bytes->is_thin) {
      multiply_thin(&bytes->left, &bytes->right);
    } else {
      multiply_panels(bytes);
    }
  }
  if (bytes->shifts_b) {
    undo_right_shift(bytes);
  }
}

static void choose_staging(ByteProduct *bytes, bool is_b_signed) {
  const SnugProduct *product = &bytes->product;
  bytes->shifts_a = SNUG_HAS_DOT && bytes->is_a_signed != SNUG_DOT_IS_SIGNED;
  bytes->shifts_b = SNUG_HAS_DOT && !is_b_signed;
  bool converts_b = !SNUG_HAS_DOT || bytes->shifts_b;
  bytes->is_thin = (converts_b || product->is_b_plain) && is_thin(product);
  bytes->stages_a = converts_b || bytes->shifts_a || bytes->is_thin ||
                    product->a_depth_stride != 1 || product->run_length % SNUG_BYTE_GROUP != 0;
  bytes->stages_b = (converts_b || product->is_b_plain) && !bytes->is_thin;
  int32_t *workspace = (int32_t *)product->workspace;
  bytes->left =
      (Staging){conversion_for(bytes->is_a_signed, bytes->shifts_a), product, .words = workspace};
  bytes->right = (Staging){conversion_for(is_b_signed, bytes->shifts_b), .product = product};
  if (bytes->stages_b) {
    bytes->right.words = workspace + snug_byte_workspace(product->rows, 0, product->depth) / WORD;
  }
}

static void multiply_bytes(const SnugProduct *product, bool is_a_signed, bool is_b_signed) {
  uint32_t row_sums[SNUG_MOST_BYTE_ROWS];
  ByteProduct bytes = {*product, .is_a_signed = is_a_signed, .row_sums = row_sums};
  if (!start_product(&bytes.product) || product->columns == 0) {
    return;
  }
  choose_staging(&bytes, is_b_signed);
  int64_t band = snug_size_min(band_columns(&bytes), product->columns);
  int64_t stretch = stretch_depth(&bytes, band);
  for (; bytes.right.column < product->columns; bytes.right.column += band) {
    bytes.right.columns = snug_size_min(product->columns - bytes.right.column, band);
    multiply_band(&bytes, stretch);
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
