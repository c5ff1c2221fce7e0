// `snug_gemm` for a product with few columns, whose number is a constant. It is compiled into its
// kernel, with a tile that suits its shape. That saves the tens of nanoseconds that choosing among
// tiles takes, and the copy of a right operand whose rows are no whole vectors.
#ifndef SNUG_CORE_SMALL_GEMM_H
#define SNUG_CORE_SMALL_GEMM_H

#include "runtime/core/gemm.h"
#include "runtime/core/vector.h"

enum {
  SNUG_PANEL_VECTORS = SNUG_PANEL_COLUMNS / SNUG_LANES,
  SNUG_SMALL_SUMS = SNUG_PANEL_VECTORS * SNUG_PANEL_ROWS, // What the registers hold.
  SNUG_SMALL_ROWS = 12,
  SNUG_SMALL_CHAIN = 1024, // Each such stretch of the depth is summed by itself.
};

// `snug_add_product` on registers that hold doubles.
SNUG_INLINE snug_vf32 snug_add_product_of_doubles(snug_vf32 sum, snug_vf32 a, snug_vf32 b) {
#if SNUG_LANES > 4 && !defined(__clang__)
  __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return (snug_vf32)((snug_half_vf64)sum + (snug_half_vf64)a * (snug_half_vf64)b);
#endif
}

// Subtracting 0 keeps every value.
SNUG_INLINE snug_vf32 snug_splat_double(double x) {
  return (snug_vf32)(x - (snug_half_vf64){0});
}

SNUG_INLINE snug_vf32 snug_add_doubles(snug_vf32 a, snug_vf32 b) {
  return (snug_vf32)((snug_half_vf64)a + (snug_half_vf64)b);
}

// With its columns, and the strides of `b` and `c`, counted in floats, of which an element takes so
// many.
SNUG_INLINE SnugProduct snug_product_in_floats(SnugProduct product, int width) {
  product.columns *= width;
  product.b_depth_stride *= width;
  product.b_column_stride *= width;
  product.c_row_stride *= width;
  return product;
}

// A stretch of the depth.
typedef struct SnugSmallBlock {
  SnugProduct product;
  bool has_doubles;
  bool continues; // `c` holds the sums of the stretches before.
  int most_rows;
} SnugSmallBlock;

SNUG_INLINE void snug_small_tile(SnugSmallBlock block, int64_t row, int64_t column, int rows,
                                 int columns) {
  const SnugProduct product = block.product;
  const int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  const int last_lanes = columns - (vectors - 1) * SNUG_LANES;
  const float *b = (const float *)product.b + column / SNUG_PANEL_COLUMNS * product.b_column_stride;
  snug_vf32 sums[SNUG_SMALL_SUMS];
  SNUG_UNROLLED for (int i = 0; i < rows; i++) {
    SNUG_UNROLLED for (int j = 0; j < vectors; j++) {
      sums[i * vectors + j] = snug_splat_vf32(0);
    }
  }
  for (int64_t k = 0; k < product.depth; k++, b += product.b_depth_stride) {
    snug_vf32 weights[SNUG_PANEL_VECTORS];
    SNUG_UNROLLED for (int64_t j = 0; j < vectors; j++) {
      weights[j] = snug_load_vf32(b + j * SNUG_LANES, j == vectors - 1 ? last_lanes : SNUG_LANES);
    }
    SNUG_UNROLLED for (int i = 0; i < rows; i++) {
      int64_t at = (row + i) * product.a_row_stride + k * product.a_depth_stride;
      snug_vf32 factor = block.has_doubles ? snug_splat_double(((const double *)product.a)[at])
                                           : snug_splat_vf32(((const float *)product.a)[at]);
      SNUG_UNROLLED for (int j = 0; j < vectors; j++) {
        snug_vf32 sum = sums[i * vectors + j];
        sums[i * vectors + j] = block.has_doubles
                                    ? snug_add_product_of_doubles(sum, factor, weights[j])
                                    : snug_add_product(sum, factor, weights[j]);
      }
    }
  }
  SNUG_UNROLLED for (int i = 0; i < rows; i++) {
    SNUG_UNROLLED for (int64_t j = 0; j < vectors; j++) {
      float *c = (float *)product.c + (row + i) * product.c_row_stride + column + j * SNUG_LANES;
      const int lanes = j == vectors - 1 ? last_lanes : SNUG_LANES;
      snug_vf32 sum = sums[(int64_t)i * vectors + j];
      if (block.continues) {
        snug_vf32 earlier = snug_load_vf32(c, lanes);
        sum = block.has_doubles ? snug_add_doubles(sum, earlier) : sum + earlier;
      }
      snug_store_vf32(c, sum, lanes);
    }
  }
}

// Tiles of even heights, as high as the registers allow. A shorter block ends row by row.
SNUG_INLINE void snug_small_panel(SnugSmallBlock block, int64_t column, int columns) {
  const int64_t rows = block.product.rows;
  const int vectors = (columns + SNUG_LANES - 1) / SNUG_LANES;
  const int most = (int)snug_size_min(SNUG_SMALL_SUMS / vectors, SNUG_SMALL_ROWS);
  const int count = (block.most_rows + most - 1) / most;
  const int height = (block.most_rows + count - 1) / count;
  const int rest = block.most_rows % height;
  int64_t row = 0;
  for (; row + height <= rows; row += height) {
    snug_small_tile(block, row, column, height, columns);
  }
  if (rows == block.most_rows && rest > 0) {
    snug_small_tile(block, row, column, rest, columns);
  }
  for (; rows < block.most_rows && row < rows; row++) {
    snug_small_tile(block, row, column, 1, columns);
  }
}

// Its elements have so many bytes, and it has columns, up to `most_rows` rows, and no lists of
// offsets.
SNUG_INLINE void snug_small_gemm(int element_bytes, int most_rows, const SnugProduct *product) {
  const int width = element_bytes / (int)sizeof(float);
  SnugSmallBlock block = {snug_product_in_floats(*product, width), width > 1, false, most_rows};
  const int64_t columns = block.product.columns;
  const int rest = (int)(columns % SNUG_PANEL_COLUMNS);
  int64_t k = 0;
  do {
    block.continues = k > 0;
    block.product.depth = snug_size_min(product->depth - k, SNUG_SMALL_CHAIN);
    block.product.a = (const char *)product->a + k * product->a_depth_stride * element_bytes;
    block.product.b = (const char *)product->b + k * product->b_depth_stride * element_bytes;
    for (int64_t column = 0; column < columns - rest; column += SNUG_PANEL_COLUMNS) {
      snug_small_panel(block, column, SNUG_PANEL_COLUMNS);
    }
    if (rest > 0) {
      snug_small_panel(block, columns - rest, rest);
    }
    k += SNUG_SMALL_CHAIN;
  } while (k < product->depth);
}

#endif
