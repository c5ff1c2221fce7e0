// The matrix product in i32.
#define FACTOR uint32_t
#define INTEGERS snug_vu32
#include "runtime/core/kernels/integers.h"

void snug_gemm_i32(const SnugProduct *product) {
  multiply_integers(product);
}
