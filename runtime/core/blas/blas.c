// Matrix products by OpenBLAS. Only a model that asks for it links this file.
//
// cblas_sgemm packs its operands in buffers from a pool that no plan can bound, and uses as many
// threads as the whole process is set to. So this calls the routines beneath it, which run on the
// calling thread and are given their buffers.
#include "runtime/core/gemm.h"

#include "runtime/core/scalar.h"
#include "runtime/core/storage.h"

#include <stddef.h>

// OpenBLAS's blas_arg_t, which it installs no header for. Its matrices are column-major.
typedef struct BlasArguments {
  const float *a, *b;
  float *c, *d;
  const float *alpha, *beta;
  int64_t m, n, k, a_step, b_step, c_step, d_step;
  int64_t others[16]; // They depend on the build, and serve its threads.
} BlasArguments;

typedef int BlasRoutine(BlasArguments *arguments, int64_t *m_range, int64_t *n_range,
                        float *packed_a, float *packed_b, int64_t thread);

// The letters say whether `a` and `b` are transposed.
BlasRoutine sgemm_nn, sgemm_nt, sgemm_tn, sgemm_tt;

// For an empty sum, and for a vector that is broadcast or reversed.
static void multiply_plainly(const SnugProduct *product) {
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      float sum = 0;
      for (int64_t k = 0; k < product->depth; k++) {
        sum +=
            ((const float *)product->a)[row * product->a_row_stride + k * product->a_depth_stride] *
            ((const float *)
                 product->b)[k * product->b_depth_stride + column * product->b_column_stride];
      }
      ((float *)product->c)[row * product->c_row_stride + column] = sum;
    }
  }
}

void snug_blas_gemm(const SnugProduct *product) {
  SnugStorage a = snug_storage_of(product->rows, product->a_row_stride, product->depth,
                                  product->a_depth_stride);
  SnugStorage b = snug_storage_of(product->depth, product->b_depth_stride, product->columns,
                                  product->b_column_stride);
  SnugStorage c = snug_storage_of(product->rows, product->c_row_stride, product->columns, 1);
  bool is_empty = product->rows == 0 || product->columns == 0 || product->depth == 0;
  if (is_empty || a.step == 0 || b.step == 0 || c.step == 0 || c.is_transposed) {
    multiply_plainly(product);
    return;
  }
  // Column-major, each matrix is its transpose, so b times a gives a times b.
  static BlasRoutine *const routines[2][2] = {{sgemm_nn, sgemm_nt}, {sgemm_tn, sgemm_tt}};
  static const float scales[] = {0, 1};
  float *packed_b = product->workspace;
  float *packed_a = packed_b + snug_blas_packed_floats(product->columns, product->depth);
  for (int64_t done = 0; done < product->depth; done += SNUG_BLAS_DEPTH) {
    BlasArguments arguments = {
        .a = (const float *)product->b + done * product->b_depth_stride,
        .b = (const float *)product->a + done * product->a_depth_stride,
        .c = product->c,
        .alpha = &scales[1],
        .beta = &scales[done > 0],
        .m = product->columns,
        .n = product->rows,
        .k = snug_size_min(product->depth - done, SNUG_BLAS_DEPTH),
        .a_step = b.step,
        .b_step = a.step,
        .c_step = c.step,
    };
    routines[b.is_transposed][a.is_transposed](&arguments, NULL, NULL, packed_b, packed_a, 0);
  }
}
