// The product of two matrices of one type, which stages what the microkernels cannot read well.
// A file that includes this first defines what tiles.h asks for, and gets `multiply_dense`.
#ifndef SNUG_CORE_KERNELS_DENSE_H
#define SNUG_CORE_KERNELS_DENSE_H

#include "runtime/core/kernels/panels.h"

enum {
  FEW_STAGED_ROWS = 16,                           // Of `b`, on the stack, if there is no workspace.
  FACTOR_FLOATS = sizeof(FACTOR) / sizeof(float), // NOLINT: both may be floats.
};

static void copy_rows(float *to, int64_t to_stride, const float *from, int64_t stride, int64_t rows,
                      int64_t length) {
  for (int64_t row = 0; row < rows; row++, to += to_stride, from += stride) {
    int64_t i = 0;
    for (; i + SNUG_LANES <= length; i += SNUG_LANES) {
      snug_store_vf32(to + i, snug_load_vf32(from + i, SNUG_LANES), SNUG_LANES);
    }
    if (i < length) {
      snug_store_vf32(to + i, snug_load_vf32(from + i, (int)(length - i)), SNUG_LANES);
    }
  }
}

// A transposed `a` has each step of the depth in another line. Where those crowd each other out of
// the cache, every tile would fetch them again.
static void multiply_with_a_staged(const SnugProduct *product, int64_t end) {
  float *staged = product->workspace;
  SnugProduct near = *product;
  near.a = staged;
  int64_t length = product->rows * FACTOR_FLOATS;
  int64_t stride = (length + SNUG_LANES - 1) / SNUG_LANES * SNUG_LANES;
  near.a_depth_stride = stride / FACTOR_FLOATS;
  int64_t most_depth = SNUG_STAGED_A_FLOATS / stride;
  for (int64_t k = 0; k < product->depth; k += most_depth) {
    GemmBlock block = block_at(&near, k, most_depth);
    block.k = 0;
    copy_rows(staged, stride, (const float *)(row_of_a(product, 0) + k * product->a_depth_stride),
              product->a_depth_stride * FACTOR_FLOATS, block.depth, length);
    multiply_across(block, k, end);
  }
}

static void multiply_with_b_staged(const SnugProduct *product, int64_t first, Stager stage,
                                   int element_bytes) {
  _Alignas(CACHE_LINE) float few_rows[FEW_STAGED_ROWS * SNUG_PANEL_COLUMNS];
  float *staged = product->workspace ? product->workspace : few_rows;
  int64_t most_depth = product->workspace ? STAGED_DEPTH : FEW_STAGED_ROWS;
  if (product->b_panel_stride && most_depth > SNUG_PANEL_COLUMNS) {
    most_depth -= most_depth % SNUG_PANEL_COLUMNS; // So each stretch starts with a panel.
  }
  const char *b = product->b;
  for (int64_t column = first; column < product->columns; column += SNUG_PANEL_COLUMNS) {
    int columns = (int)snug_size_min(product->columns - column, SNUG_PANEL_COLUMNS);
    for (int64_t k = 0; k < product->depth; k += most_depth) {
      GemmBlock block = block_at(product, k, most_depth);
      stage(staged, b + element_bytes * panel_offset(product, column, k), product, block.depth,
            columns);
      block.column = column;
      block.b = staged;
      block.b_stride = SNUG_PANEL_COLUMNS;
      block.next = b + element_bytes * panel_offset(product, column, k + block.depth);
      block.next_row_bytes = block.next_row_bytes / (int64_t)sizeof(float) * element_bytes;
      multiply_block(&block);
    }
  }
}

static void stage_floats(float *to, const void *from, const SnugProduct *product, int64_t depth,
                         int columns) {
  copy_rows(to, SNUG_PANEL_COLUMNS, from, product->b_depth_stride, depth, columns);
}

static bool stages_a(const SnugProduct *product) {
  return product->stages_a && !product->a_runs && product->a_row_stride == 1 &&
         product->a_depth_stride * FACTOR_FLOATS % SNUG_CROWDED_STRIDE == 0 &&
         product->rows > SNUG_PANEL_ROWS && product->rows <= SNUG_MOST_STAGED_ROWS;
}

static void multiply_dense(const SnugProduct *product) {
  SnugProduct in_runs = *product;
  if (!start_product(&in_runs)) {
    return;
  }
  int64_t end = columns_in_place(product);
  if (stages_a(product) && end > 0) {
    multiply_with_a_staged(&in_runs, end);
  } else {
    multiply_in_place(&in_runs, end);
  }
  if (end < product->columns) {
    multiply_with_b_staged(&in_runs, end, stage_floats, sizeof(float));
  }
}

#endif
