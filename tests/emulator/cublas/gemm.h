// The arithmetic of the stand-in cuBLAS.
#ifndef SNUG_EMULATOR_GEMM_H
#define SNUG_EMULATOR_GEMM_H

#include "tests/emulator/driver/driver.h"

// A batch of matrices, as the product sees them. Strides are in elements.
typedef struct Matrices {
  char *data;
  unsigned type; // SNUG_CUDA_R_32F or the like.
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
} Matrices;

// c = alpha * a * b + beta * c. Where beta is 0, c is not read.
typedef struct Gemm {
  Matrices a;
  Matrices b;
  Matrices c;
  int64_t batches;
  unsigned compute_type;
  double alpha;
  double beta;
} Gemm;

size_t gemm_element_bytes(unsigned type);
void gemm_compute(const Gemm *gemm);

#endif
