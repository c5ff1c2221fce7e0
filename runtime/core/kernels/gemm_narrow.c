// The matrix product with a right operand of i8 or bf16, which is widened on the way.
//
// With many rows, a block is widened once for the usual microkernels. With few, only the speed of
// memory should count, so each vector is widened as it is loaded. The sums are the same either way.
#include "runtime/core/kernels/blocks.h"

enum { FEW_ROWS = 4 }; // Their sums fit the registers.

SNUG_INLINE snug_vf32 load_widened(const char *from, int bytes) {
  return bytes == 1 ? snug_cast_vi8_vf32(snug_load_vi8((const snug_i8 *)from, SNUG_LANES))
                    : snug_cast_vbf16_vf32(snug_load_vbf16((const snug_bf16 *)from, SNUG_LANES));
}

SNUG_INLINE void widen_rows(float *to, const char *from, int64_t stride, int64_t depth, int columns,
                            int bytes) {
  for (int64_t k = 0; k < depth; k++, to += SNUG_PANEL_COLUMNS, from += stride * bytes) {
    SNUG_UNROLLED for (int64_t i = 0; i < SNUG_PANEL_COLUMNS; i += SNUG_LANES) {
      if (i < columns) {
        snug_store_vf32(to + i, load_widened(from + i * bytes, bytes), SNUG_LANES);
      }
    }
  }
}

// Whole panels, so many at a time. Returns the column at which it stopped.
SNUG_INLINE int64_t multiply_few(const SnugProduct *product, int64_t column, int rows, int panels,
                                 int bytes) {
  const int vectors = panels * PANEL_VECTORS;
  const int64_t panel_bytes = product->b_column_stride * bytes;
  const int64_t width = (int64_t)panels * SNUG_PANEL_COLUMNS;
  for (; column + width <= product->columns; column += width) {
    snug_vf32 sums[FEW_ROWS][THIN_VECTORS] = {0};
    const float *a = product->a;
    const char *b = (const char *)product->b + bytes * panel_offset(product, column, 0);
    for (int64_t k = product->depth; k > 0; k--) {
      SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
        int64_t within = i % PANEL_VECTORS * SNUG_LANES * bytes;
        const char *vector = b + i / PANEL_VECTORS * panel_bytes + within;
        if (within % CACHE_LINE == 0) {
          __builtin_prefetch(vector + STREAM_AHEAD_BYTES / 2);
        }
        snug_vf32 weights = load_widened(vector, bytes);
        SNUG_UNROLLED for (int row = 0; row < rows; row++) {
          snug_vf32 factor = snug_splat_vf32(a[row * product->a_row_stride]);
          sums[row][i] = snug_add_product(sums[row][i], factor, weights);
        }
      }
      a += product->a_depth_stride;
      b += (int64_t)SNUG_PANEL_COLUMNS * bytes;
    }
    SNUG_UNROLLED for (int row = 0; row < rows; row++) {
      float *c = (float *)product->c + row * product->c_row_stride + column;
      SNUG_UNROLLED for (int64_t i = 0; i < vectors; i++) {
        snug_store_vf32(c + i * SNUG_LANES, sums[row][i], SNUG_LANES);
      }
    }
  }
  return column;
}

SNUG_INLINE void multiply_narrow(const SnugProduct *given, Stager stage, int bytes) {
  SnugProduct product = *given;
  if (!start_product(&product)) {
    return;
  }
  int64_t done = 0;
  if (!given->a_runs && product.rows == 1) {
    done = multiply_few(&product, done, 1, THIN_VECTORS / PANEL_VECTORS, bytes);
  }
  SNUG_UNROLLED for (int rows = 1; rows <= FEW_ROWS; rows++) {
    if (!given->a_runs && product.rows == rows) {
      done = multiply_few(&product, done, rows, 1, bytes);
    }
  }
  snug_gemm_staged(&product, done, stage, bytes);
}

static void stage_i8(float *to, const void *from, const SnugProduct *product, int64_t depth,
                     int columns) {
  widen_rows(to, from, product->b_depth_stride, depth, columns, sizeof(snug_i8));
}

static void stage_bf16(float *to, const void *from, const SnugProduct *product, int64_t depth,
                       int columns) {
  widen_rows(to, from, product->b_depth_stride, depth, columns, sizeof(snug_bf16));
}

void snug_gemm_i8(const SnugProduct *product) {
  multiply_narrow(product, stage_i8, sizeof(snug_i8));
}

void snug_gemm_bf16(const SnugProduct *product) {
  multiply_narrow(product, stage_bf16, sizeof(snug_bf16));
}
