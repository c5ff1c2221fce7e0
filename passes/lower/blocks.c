// Chooses the blocks of a product on a CPU, and their order, from its shape.
//
// Each thread starts on its own stretch of the blocks. So the outer side is the one that threads
// split, and they all read the whole of the other side's operand, which should be the smaller.
#include "passes/lower/lower.h"
#include "support/sizes.h"

enum {
  ROW_PANELS = 8,     // A block is about this many microkernels high,
  MOST_COLUMNS = 256, // and at most this wide.
  NARROWEST = 64,
  BLAS_ROW_PANELS = 32, // OpenBLAS packs for each call, so its blocks are larger.
  BLAS_COLUMNS = 512,
  BLOCKS_PER_THREAD = 32, // The last block leaves the other threads idle, so it should be short.
  SHORT_BLOCK = 1 << 19,  // Multiply-adds that take a few microseconds.
  FAR_CACHES = 16,        // What takes so many times a core's cache comes from main memory.
};

// Even blocks of whole microkernels, so that the last is not a few rows that read a whole panel.
static int64_t block_rows(const Lowerer *lowerer, int64_t rows) {
  int64_t panel = lowerer->target->panel_rows;
  int64_t usual = panel * ROW_PANELS;
  if (lowerer->pressure > 0) {
    return lowerer->pressure > 4 ? panel : usual;
  }
  int64_t count = size_max(size_add(rows, usual / 2) / usual, 1);
  return size_round_up(size_max(size_ceil_divide(rows, count), 1), panel);
}

static int64_t block_columns(const Lowerer *lowerer, int64_t other_blocks, int64_t columns,
                             int64_t column_work) {
  if (lowerer->pressure > 2) {
    return lowerer->target->panel_columns;
  }
  int64_t wanted =
      (int64_t)BLOCKS_PER_THREAD * (lowerer->sharing ? 1 : lowerer->target->max_threads);
  int64_t block = MOST_COLUMNS;
  while (block > NARROWEST && size_multiply(block, column_work) > SHORT_BLOCK &&
         size_multiply(other_blocks, size_ceil_divide(columns, block)) < wanted) {
    block /= 2;
  }
  return block;
}

Blocks product_blocks(const Lowerer *lowerer, int64_t batch, int64_t rows, int64_t columns,
                      int64_t depth) {
  const Target *target = lowerer->target;
  if (target->gemm == GEMM_OPENBLAS) {
    int64_t panels = BLAS_ROW_PANELS / (lowerer->pressure > 4 ? ROW_PANELS : 1);
    return (Blocks){panels * target->panel_rows, BLAS_COLUMNS, false};
  }
  Blocks blocks = {.rows = block_rows(lowerer, rows)};
  blocks.columns = block_columns(lowerer, size_multiply(batch, size_ceil_divide(rows, blocks.rows)),
                                 columns, size_multiply(size_min(rows, blocks.rows), depth));
  int64_t right_bytes = size_multiply(size_multiply(columns, depth), sizeof(float));
  blocks.are_rows_outer = rows > columns && right_bytes < FAR_CACHES * target->cache_bytes;
  return blocks;
}
