// The part of cuBLAS's interface that Snug uses, so that it builds without the Toolkit. Each type
// is compatible with the one in cublas_api.h there, where an enumeration is `unsigned`, or `int` if
// it has a negative value.
#ifndef SNUG_CUDA_CUBLAS_API_H
#define SNUG_CUDA_CUBLAS_API_H

#include "runtime/cuda/driver_api.h"

#include <stdint.h>

typedef unsigned SnugCublasStatus;
typedef struct cublasContext *SnugCublasHandle;

// X(name, value). Here each name has the prefix SNUG_.
#define SNUG_CUBLAS_CONSTANTS(X)                                                                   \
  X(CUBLAS_STATUS_SUCCESS, 0)                                                                      \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                                 \
  X(CUBLAS_OP_N, 0)                                                                                \
  X(CUBLAS_OP_T, 1)                                                                                \
  X(CUDA_R_32F, 0)                                                                                 \
  X(CUDA_R_64F, 1)                                                                                 \
  X(CUDA_R_16F, 2)                                                                                 \
  X(CUDA_R_8I, 3)                                                                                  \
  X(CUDA_R_32I, 10)                                                                                \
  X(CUDA_R_16BF, 14)                                                                               \
  X(CUBLAS_COMPUTE_32F, 68)                                                                        \
  X(CUBLAS_COMPUTE_64F, 70)                                                                        \
  X(CUBLAS_COMPUTE_32I, 72)                                                                        \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                              \
  X(CUBLAS_GEMM_DEFAULT, -1)                                                                       \
  X(CUBLAS_DEFAULT_MATH, 0)                                                                        \
  X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)

enum { SNUG_CUBLAS_CONSTANTS(SNUG_CU_ENUMERATOR) };

// X(result, name, parameters). Each is in every cuBLAS from 12.0 on.
// clang-format off
#define SNUG_CUBLAS_FUNCTIONS(X)                                                                   \
  X(const char *, cublasGetStatusName, (SnugCublasStatus status))                                  \
  X(SnugCublasStatus, cublasCreate_v2, (SnugCublasHandle *handle))                                 \
  X(SnugCublasStatus, cublasDestroy_v2, (SnugCublasHandle handle))                                 \
  X(SnugCublasStatus, cublasSetMathMode, (SnugCublasHandle handle, unsigned mode))                 \
  X(SnugCublasStatus, cublasSetStream_v2, (SnugCublasHandle handle, SnugCuStream stream))          \
  X(SnugCublasStatus, cublasSetWorkspace_v2, (SnugCublasHandle handle, void *workspace,            \
                                              size_t bytes))                                       \
  X(SnugCublasStatus, cublasGemmStridedBatchedEx_64,                                               \
    (SnugCublasHandle handle, unsigned a_form, unsigned b_form, int64_t m, int64_t n, int64_t k,   \
     const void *alpha, const void *a, unsigned a_type, int64_t a_step, long long a_stride,        \
     const void *b, unsigned b_type, int64_t b_step, long long b_stride, const void *beta,         \
     void *c, unsigned c_type, int64_t c_step, long long c_stride, int64_t batches,                \
     unsigned compute_type, int algorithm))
// clang-format on

#endif
