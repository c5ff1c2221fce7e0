// One block of an f32 matrix product, on the calling thread.
#ifndef SNUG_CORE_GEMM_H
#define SNUG_CORE_GEMM_H

#include "runtime/core/width.h"

#include <stdint.h>

// c[m, n] = sum over k of a[m, k] * b[k, n], or 0 if `depth` is 0. Strides count elements and may
// be zero or negative. Nothing outside `rows` x `columns` of `c` is written. Every element is
// summed in the same order, wherever it lies in the block and whatever the block's size.
typedef struct SnugProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float *a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const float *b;
  int64_t b_depth_stride;
  int64_t b_column_stride;
  float *c;
  int64_t c_row_stride;
  // For `snug_gemm`, where the rows or the depth of `a` are not evenly spaced, as in a convolution.
  // If these are not null, a[m, k] is at
  //     a_rows[m] + a_runs[k / run_length] + k % run_length * a_depth_stride
  const int64_t *a_rows;
  const int64_t *a_runs;
  int64_t run_length;
} SnugProduct;

// `b` is packed in panels that are `b_depth_stride` columns wide: whole vectors, at most
// SNUG_PANEL_COLUMNS, and fewer only if one panel holds all columns. Here `b_column_stride` is the
// step from one panel to the next. The last panel can be read to its full width; its padding may
// hold anything.
#define snug_gemm SNUG_FOR_WIDTH(snug_gemm)
void snug_gemm(const SnugProduct *product);

// The same product by OpenBLAS. In each of `a` and `b`, one stride is 1 and the other is at least
// the extent of the first, where those extents exceed 1. All fit in 32 bits.
void snug_blas_gemm(const SnugProduct *product);

// Keeps OpenBLAS on the calling thread, and has it reserve its buffers for so many callers.
void snug_blas_start(int threads);

#endif
