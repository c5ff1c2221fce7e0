// The matrix product in i64.
#define FACTOR uint64_t
#define INTEGERS snug_half_vu64
#include "runtime/core/kernels/integers.h"

void snug_gemm_i64(const SnugProduct *product) {
  multiply_integers(product);
}
