// Which blocks the microkernels take, and in what order, where they read `b` as it lies. A file
// that includes this first defines what tiles.h asks for, and gets `multiply_in_place`.
#ifndef SNUG_CORE_KERNELS_PANELS_H
#define SNUG_CORE_KERNELS_PANELS_H

#include "runtime/core/kernels/tiles.h"

enum {
  // A block of one panel, and the next that is being fetched, stay in the second-level cache.
  BLOCK_DEPTH = LONGEST_CHAIN,
  // Each row of a wide, plain `b` is a stream of its own, and a processor follows only so many.
  PLAIN_DEPTH = 16,
};

KERNEL(1, 8)
#if SNUG_LANES == 8 // Only 16 registers.
KERNEL(2, 4)
static const TileKernel thin_kernels[THIN_ROWS] = {multiply_1_by_8, multiply_2_by_4};
static const int thin_columns[THIN_ROWS] = {8 * SNUG_LANES, 4 * SNUG_LANES};
#else
KERNEL(2, 8)
static const TileKernel thin_kernels[THIN_ROWS] = {multiply_1_by_8, multiply_2_by_8};
static const int thin_columns[THIN_ROWS] = {8 * SNUG_LANES, 8 * SNUG_LANES};
#endif

static const WEIGHT *panel_at(const SnugProduct *product, int64_t column, int64_t k) {
  return (const WEIGHT *)product->b + panel_offset(product, column, k);
}

// A stretch of the depth, for the columns before `end`. It starts at `k` in `b`.
static void multiply_across(GemmBlock block, int64_t k, int64_t end) {
  const SnugProduct *product = block.product;
  int width = product->rows <= THIN_ROWS ? thin_columns[product->rows - 1] : 0;
  for (; width > 0 && block.column + width <= end; block.column += width) {
    block.b = panel_at(product, block.column, k);
    Tiles tiles = first_tiles(&block, 1, SNUG_LANES);
    thin_kernels[product->rows - 1](&tiles);
  }
  for (; block.column < end; block.column += SNUG_PANEL_COLUMNS) {
    // After the last block comes a guess: the caller goes on with the panel that follows.
    int64_t next = block.column + SNUG_PANEL_COLUMNS;
    bool wraps = next >= end && k + block.depth < product->depth;
    block.b = panel_at(product, block.column, k);
    block.next = wraps ? panel_at(product, 0, k + block.depth) : panel_at(product, next, k);
    multiply_block(&block);
  }
}

static GemmBlock block_at(const SnugProduct *product, int64_t k, int64_t most_depth) {
  int64_t row_bytes = product->b_depth_stride * (int64_t)sizeof(WEIGHT);
  return (GemmBlock){.product = product,
                     .k = k,
                     .depth = snug_size_min(product->depth - k, most_depth),
                     .continues = k > 0,
                     .b_stride = product->b_depth_stride,
                     .next_row_bytes = product->is_b_plain ? 0 : row_bytes};
}

static int64_t block_depth(const SnugProduct *product) {
  if (product->is_b_plain && product->b_depth_stride >= SNUG_CROWDED_STRIDE &&
      product->columns > SNUG_PANEL_COLUMNS) {
    return product->rows <= THIN_ROWS ? PLAIN_DEPTH / 2 : PLAIN_DEPTH;
  }
  return BLOCK_DEPTH;
}

// The microkernels load whole vectors, which would pass the end of a plain row.
static int64_t columns_in_place(const SnugProduct *product) {
  return product->is_b_plain && product->columns % SNUG_LANES != 0
             ? product->columns - product->columns % SNUG_PANEL_COLUMNS
             : product->columns;
}

// The columns before `end`.
static void multiply_in_place(const SnugProduct *product, int64_t end) {
  for (int64_t k = 0, depth = block_depth(product); k < product->depth; k += depth) {
    multiply_across(block_at(product, k, depth), k, end);
  }
}

#endif
