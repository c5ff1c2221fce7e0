// Products of a few rows of bytes with an operand that would have to be staged. They wait for it,
// so they turn it into words in registers, as it streams by.
//
// Each tile has one more row, of shifts, whose sums are what the shift of `a` has added.
#ifndef SNUG_CORE_KERNELS_BYTE_THIN_H
#define SNUG_CORE_KERNELS_BYTE_THIN_H

#include "runtime/core/kernels/byte_staging.h"

enum {
  THIN_TILE_ROWS = SNUG_LANES == 8 ? 2 : 4,
  THIN_TILE_VECTORS = SNUG_BYTE_GROUP,
  THIN_STREAMS = 8, // The rows of a plain operand that are read side by side.
};

// The rows from `row` on, by a stretch of the depth, which `left` has staged.
typedef struct ThinBlock {
  Staging left;
  Staging right;
  int64_t row;
} ThinBlock;

typedef struct ThinSums {
  snug_vi32 of_rows[THIN_TILE_ROWS][THIN_TILE_VECTORS];
  snug_vi32 of_shifts[THIN_TILE_VECTORS];
} ThinSums;

// The words of `a` are the same in every lane, or else each lane has its own.
SNUG_INLINE void add_thin_step(ThinSums *sums, int rows, const ThinBlock *block, const int32_t *a,
                               bool splats, const snug_vi32 groups[THIN_TILE_VECTORS]) {
  const int64_t stride = staged_row_words(block->left.depth);
  SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
    Words b = words_of(groups[i], block->right.conversion);
    SNUG_UNROLLED for (int word = 0; word < GROUP_WORDS; word++) {
      SNUG_UNROLLED for (int row = 0; row < rows; row++) {
        snug_vi32 factor =
            splats ? snug_splat_vi32(a[row * stride + word])
                   : snug_load_vi32(a + row * stride + (int64_t)word * SNUG_LANES, SNUG_LANES);
        sums->of_rows[row][i] = add_words(sums->of_rows[row][i], factor, b.words[word]);
      }
    }
    if (SNUG_HAS_DOT) {
      sums->of_shifts[i] = add_words(sums->of_shifts[i], block->left.conversion, b.words[0]);
    }
  }
}

SNUG_INLINE snug_vu32 net_sums(const ThinSums *sums, int row, int i) {
  return (snug_vu32)sums->of_rows[row][i] - (snug_vu32)sums->of_shifts[i];
}

SNUG_INLINE uint32_t *thin_results(const ThinBlock *block, int row, int64_t column) {
  const SnugProduct *product = block->left.product;
  return (uint32_t *)product->c + (block->row + row) * product->c_row_stride + column;
}

SNUG_INLINE const int32_t *thin_left(const ThinBlock *block) {
  return block->left.words + block->row * staged_row_words(block->left.depth);
}

// Vectors past the last column repeat the first.
SNUG_INLINE void load_packed_strip(snug_vi32 groups[THIN_TILE_VECTORS], const Staging *right,
                                   int64_t group, int64_t column, int count) {
  SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
    int first = i * SNUG_LANES < count ? i * SNUG_LANES : 0;
    const int32_t *from = packed_panel(right->product, column + first, right->k) +
                          group * right->product->b_depth_stride + first % SNUG_PANEL_COLUMNS;
    groups[i] = snug_load_vi32(from, SNUG_LANES);
    if (i * SNUG_VECTOR_BYTES % CACHE_LINE == 0) {
      __builtin_prefetch((const char *)from + STREAM_AHEAD_BYTES);
    }
  }
}

// So many steps of the depth from `k` on, by up to a register of columns.
SNUG_INLINE void multiply_strip(const ThinBlock *block, int rows, bool is_packed, int64_t k,
                                int64_t steps, int64_t column, int count) {
  const Staging *right = &block->right;
  ThinSums sums = {0};
  for (int64_t group = k / SNUG_BYTE_GROUP; group < groups_in(k + steps); group++) {
    snug_vi32 groups[SNUG_BYTE_GROUP];
    if (is_packed) {
      load_packed_strip(groups, right, group, column, count);
    } else {
      load_strip(groups, right, group, column, count);
    }
    add_thin_step(&sums, rows, block, thin_left(block) + group * GROUP_WORDS, true, groups);
  }
  SNUG_UNROLLED for (int row = 0; row < rows; row++) {
    SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
      int lanes = (int)snug_size_min(count - i * SNUG_LANES, SNUG_LANES);
      if (lanes > 0) {
        uint32_t *c = thin_results(block, row, right->column + column + (int64_t)i * SNUG_LANES);
        snug_vu32 earlier = right->k + k > 0 ? snug_load_vu32(c, lanes) : snug_splat_vu32(0);
        snug_store_vu32(c, earlier + net_sums(&sums, row, i), lanes);
      }
    }
  }
}

SNUG_INLINE void multiply_by_rows(ThinBlock block, int rows, bool is_packed) {
  const int64_t columns = block.right.columns;
  const int64_t most_steps = is_packed ? block.right.depth : THIN_STREAMS;
  for (int64_t k = 0; k < block.right.depth; k += most_steps) {
    int64_t steps = snug_size_min(block.right.depth - k, most_steps);
    int64_t column = 0;
    for (; column + SNUG_VECTOR_BYTES <= columns; column += SNUG_VECTOR_BYTES) {
      multiply_strip(&block, rows, is_packed, k, steps, column, SNUG_VECTOR_BYTES);
    }
    if (column < columns) {
      multiply_strip(&block, rows, is_packed, k, steps, column, (int)(columns - column));
    }
  }
}

SNUG_INLINE void add_line_step(ThinSums *sums, int rows, const ThinBlock *block,
                               const uint8_t *const *lines, int64_t k, int count) {
  snug_vi32 groups[THIN_TILE_VECTORS];
  SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
    groups[i] = snug_load_bytes(lines[i] + k, count);
    __builtin_prefetch(lines[i] + k + THIN_TILE_VECTORS * transposed_stride(&block->right));
  }
  add_thin_step(sums, rows, block, thin_left(block) + k / SNUG_BYTE_GROUP * GROUP_WORDS, false,
                groups);
}

// The lanes run along the depth, and are added up at the end.
SNUG_INLINE void multiply_by_columns(ThinBlock block, int rows) {
  const Staging *right = &block.right;
  for (int64_t column = 0; column < right->columns; column += THIN_TILE_VECTORS) {
    const uint8_t *lines[THIN_TILE_VECTORS];
    SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
      lines[i] = transposed_line(right, snug_size_min(column + i, right->columns - 1));
    }
    ThinSums sums = {0};
    int64_t k = 0;
    for (; k + SNUG_VECTOR_BYTES <= right->depth; k += SNUG_VECTOR_BYTES) {
      add_line_step(&sums, rows, &block, lines, k, SNUG_VECTOR_BYTES);
    }
    if (k < right->depth) {
      add_line_step(&sums, rows, &block, lines, k, (int)(right->depth - k));
    }
    SNUG_UNROLLED for (int row = 0; row < rows; row++) {
      uint32_t *c = thin_results(&block, row, right->column + column);
      SNUG_UNROLLED for (int i = 0; i < THIN_TILE_VECTORS; i++) {
        if (column + i < right->columns) {
          c[i] = (right->k > 0 ? c[i] : 0) + snug_fold_add_vu32(net_sums(&sums, row, i));
        }
      }
    }
  }
}

// It works on copies, which its stores cannot change.
SNUG_INLINE void multiply_tile_rows(ThinBlock block, int rows) {
  const SnugProduct product = *block.left.product;
  block.left.product = block.right.product = &product;
  if (!product.is_b_plain) {
    multiply_by_rows(block, rows, true);
  } else if (has_plain_rows(&product)) {
    multiply_by_rows(block, rows, false);
  } else {
    multiply_by_columns(block, rows);
  }
}

#define THIN_KERNEL(rows)                                                                          \
  static void multiply_thin_##rows(const ThinBlock *block) {                                       \
    multiply_tile_rows(*block, rows);                                                              \
  }
THIN_KERNEL(1)
THIN_KERNEL(2)
#if SNUG_LANES == 8
static void (*const thin_kernels[])(const ThinBlock *) = {multiply_thin_1, multiply_thin_2};
#else
THIN_KERNEL(3)
THIN_KERNEL(4)
static void (*const thin_kernels[])(const ThinBlock *) = {multiply_thin_1, multiply_thin_2,
                                                          multiply_thin_3, multiply_thin_4};
#endif

static void multiply_thin(const Staging *left, const Staging *right) {
  const int64_t rows = left->product->rows;
  for (ThinBlock block = {*left, *right, 0}; block.row < rows; block.row += THIN_TILE_ROWS) {
    thin_kernels[snug_size_min(rows - block.row, THIN_TILE_ROWS) - 1](&block);
  }
}

#endif
