// The matrix products of f32 by bf16.
#define WEIGHT snug_bf16
#define LOAD_WEIGHTS(from, lanes) snug_cast_vbf16_vf32(snug_load_vbf16(from, lanes))
#include "runtime/core/kernels/narrow.h"
#include "runtime/core/kernels/transposed.h"

void snug_gemm_bf16(const SnugProduct *product) {
  multiply_narrow(*product, false);
}

void snug_gemm_transposed_bf16(const SnugProduct *product) {
  multiply_transposed(*product);
}
