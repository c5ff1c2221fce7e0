// `snug_gemm` for a small product whose sizes are constants. It is compiled into its kernel, with a
// tile that suits its shape, and saves the tens of nanoseconds that choosing among tiles takes.
#ifndef SNUG_CORE_SMALL_GEMM_H
#define SNUG_CORE_SMALL_GEMM_H

#include "runtime/core/gemm.h"
#include "runtime/core/vector.h"

enum {
  SNUG_PANEL_VECTORS = SNUG_PANEL_COLUMNS / SNUG_LANES,
  SNUG_SMALL_SUMS = SNUG_PANEL_VECTORS * SNUG_PANEL_ROWS, // What the registers hold.
  SNUG_SMALL_ROWS = 12,
};

SNUG_INLINE void snug_small_tile(SnugProduct product, int64_t row, int64_t column, int rows,
                                 int columns) {
  const int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  const int last_lanes = columns - (vectors - 1) * SNUG_LANES;
  const float *a = (const float *)product.a + row * product.a_row_stride;
  const float *b = (const float *)product.b + column / SNUG_PANEL_COLUMNS * product.b_column_stride;
  snug_vf32 sums[SNUG_SMALL_SUMS];
  SNUG_UNROLLED for (int i = 0; i < rows; i++) {
    SNUG_UNROLLED for (int j = 0; j < vectors; j++) {
      sums[i * vectors + j] = snug_splat_vf32(0);
    }
  }
  for (int64_t k = 0; k < product.depth; k++) {
    snug_vf32 weights[SNUG_PANEL_VECTORS];
    SNUG_UNROLLED for (int64_t j = 0; j < vectors; j++) {
      weights[j] = snug_load_vf32(b + j * SNUG_LANES, j == vectors - 1 ? last_lanes : SNUG_LANES);
    }
    SNUG_UNROLLED for (int i = 0; i < rows; i++) {
      snug_vf32 factor = snug_splat_vf32(a[i * product.a_row_stride]);
      SNUG_UNROLLED for (int j = 0; j < vectors; j++) {
        sums[i * vectors + j] = snug_add_product(sums[i * vectors + j], factor, weights[j]);
      }
    }
    a += product.a_depth_stride;
    b += product.b_depth_stride;
  }
  SNUG_UNROLLED for (int i = 0; i < rows; i++) {
    float *c = (float *)product.c + (row + i) * product.c_row_stride + column;
    SNUG_UNROLLED for (int64_t j = 0; j < vectors; j++) {
      snug_store_vf32(c + j * SNUG_LANES, sums[i * vectors + j],
                      j == vectors - 1 ? last_lanes : SNUG_LANES);
    }
  }
}

// Tiles of even heights, as high as the registers allow.
SNUG_INLINE void snug_small_panel(SnugProduct product, int64_t column, int columns) {
  const int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  const int most = (int)snug_size_min(SNUG_SMALL_SUMS / vectors, SNUG_SMALL_ROWS);
  const int count = ((int)product.rows + most - 1) / most;
  const int height = ((int)product.rows + count - 1) / count;
  const int rest = (int)product.rows % height;
  for (int64_t row = 0; row + height <= product.rows; row += height) {
    snug_small_tile(product, row, column, height, columns);
  }
  if (rest > 0) {
    snug_small_tile(product, product.rows - rest, column, rest, columns);
  }
}

// It has rows and columns, and no lists of offsets.
SNUG_INLINE void snug_small_gemm(const SnugProduct *product) {
  const int rest = (int)(product->columns % SNUG_PANEL_COLUMNS);
  for (int64_t column = 0; column < product->columns - rest; column += SNUG_PANEL_COLUMNS) {
    snug_small_panel(*product, column, SNUG_PANEL_COLUMNS);
  }
  if (rest > 0) {
    snug_small_panel(*product, product->columns - rest, rest);
  }
}

#endif
