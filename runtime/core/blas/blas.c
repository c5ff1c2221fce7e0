// Matrix products by OpenBLAS. Only a model that asks for it links this file.
#include "runtime/core/gemm.h"

#include <stdbool.h>

// From cblas.h, whose place differs between systems.
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };
void cblas_sgemm(int order, int a_form, int b_form, int rows, int columns, int depth, float alpha,
                 const float *a, int a_step, const float *b, int b_step, float beta, float *c,
                 int c_step);
void openblas_set_num_threads(int threads);

// OpenBLAS's pool of packing buffers, which grows on demand and never shrinks.
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

// A matrix as BLAS wants it described. The step is 0 if it cannot be.
typedef struct Storage {
  int form;
  int step;
} Storage;

// The stride of an axis with one element means nothing, but BLAS checks it.
static Storage describe(int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
  if ((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns)) {
    return (Storage){AS_STORED, (int)(rows == 1 ? columns : row_stride)};
  }
  if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
    return (Storage){TRANSPOSED, (int)(columns == 1 ? rows : column_stride)};
  }
  return (Storage){AS_STORED, 0};
}

// For an empty sum, and for a vector that is broadcast or reversed.
static void multiply_plainly(const SnugProduct *product) {
  for (int64_t row = 0; row < product->rows; row++) {
    for (int64_t column = 0; column < product->columns; column++) {
      float sum = 0;
      for (int64_t k = 0; k < product->depth; k++) {
        sum += product->a[row * product->a_row_stride + k * product->a_depth_stride] *
               product->b[k * product->b_depth_stride + column * product->b_column_stride];
      }
      product->c[row * product->c_row_stride + column] = sum;
    }
  }
}

void snug_blas_gemm(const SnugProduct *product) {
  Storage a =
      describe(product->rows, product->a_row_stride, product->depth, product->a_depth_stride);
  Storage b =
      describe(product->depth, product->b_depth_stride, product->columns, product->b_column_stride);
  Storage c = describe(product->rows, product->c_row_stride, product->columns, 1);
  bool is_empty = product->rows == 0 || product->columns == 0 || product->depth == 0;
  if (is_empty || a.step == 0 || b.step == 0 || c.step == 0 || c.form != AS_STORED) {
    multiply_plainly(product);
    return;
  }
  cblas_sgemm(ROW_MAJOR, a.form, b.form, (int)product->rows, (int)product->columns,
              (int)product->depth, 1, product->a, a.step, product->b, b.step, 0, product->c,
              c.step);
}

// Holding a buffer for each thread at once makes the pool as large as any call will need it.
static void reserve_buffers(int count) {
  if (count > 0) {
    void *buffer = blas_memory_alloc(0);
    reserve_buffers(count - 1);
    blas_memory_free(buffer);
  }
}

void snug_blas_start(int threads) {
  openblas_set_num_threads(1);
  reserve_buffers(threads);
}
