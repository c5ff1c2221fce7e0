// The matrix products of f32 by f16.
#define WEIGHT snug_f16
#define LOAD_WEIGHTS(from, lanes) snug_cast_vf16_vf32(snug_load_vf16(from, lanes))
#include "runtime/core/kernels/narrow.h"
#include "runtime/core/kernels/transposed.h"

void snug_gemm_f16(const SnugProduct *product) {
  multiply_narrow(*product, SNUG_CONVERTS_F16);
}

void snug_gemm_transposed_f16(const SnugProduct *product) {
  multiply_transposed(*product);
}
