// The matrix product with a right operand of a narrow type. A file that includes this first defines
// WEIGHT and LOAD_WEIGHTS, and gets `multiply_narrow`.
//
// With few rows, only the speed of memory should count, so each vector is widened as it is loaded.
// With many, a block is widened once for the microkernels of f32. The sums are the same either way.
#ifndef SNUG_CORE_KERNELS_NARROW_H
#define SNUG_CORE_KERNELS_NARROW_H

#define ADD_PRODUCT snug_add_product
#include "runtime/core/kernels/panels.h"

enum { FEW_ROWS = 4 * SNUG_PANEL_ROWS };

// The microkernels fetch the next block of a packed operand, but cannot walk that of a plain one.
static void stage_widened(float *to, const void *rows, const SnugProduct *product, int64_t depth,
                          int columns) {
  const WEIGHT *from = rows;
  const int64_t stride = product->b_depth_stride;
  const bool is_plain = product->is_b_plain;
  for (int64_t k = 0; k < depth; k++, to += SNUG_PANEL_COLUMNS, from += stride) {
    SNUG_UNROLLED for (int i = 0; i < SNUG_PANEL_COLUMNS; i += SNUG_LANES) {
      if (is_plain && i * sizeof *from % CACHE_LINE == 0) {
        __builtin_prefetch(from + depth * stride + i, 0, TO_SECOND_LEVEL);
      }
      if (i + SNUG_LANES <= columns) {
        snug_store_vf32(to + i, LOAD_WEIGHTS(from + i, SNUG_LANES), SNUG_LANES);
      } else if (i < columns) {
        snug_store_vf32(to + i, LOAD_WEIGHTS(from + i, columns - i), SNUG_LANES);
      }
    }
  }
}

// Where widening is a single instruction, staging pays only for an operand that crowds the cache.
static void multiply_narrow(SnugProduct product, bool widens_at_once) {
  if (!start_product(&product)) {
    return;
  }
  bool stages = product.rows > FEW_ROWS && (!widens_at_once || block_depth(&product) < BLOCK_DEPTH);
  int64_t end = stages ? 0 : columns_in_place(&product);
  multiply_in_place(&product, end);
  if (end < product.columns) {
    snug_gemm_staged(&product, end, stage_widened, sizeof(WEIGHT));
  }
}

#endif
