// The matrix product of f32 with a right operand whose columns each lie in one piece.
#include "runtime/core/kernels/transposed.h"

void snug_gemm_transposed(const SnugProduct *product) {
  multiply_transposed(*product);
}
