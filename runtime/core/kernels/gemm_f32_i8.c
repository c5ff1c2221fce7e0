// The matrix products of f32 by i8.
#define WEIGHT snug_i8
#define LOAD_WEIGHTS(from, lanes) snug_cast_vi8_vf32(snug_load_vi8(from, lanes))
#include "runtime/core/kernels/narrow.h"
#include "runtime/core/kernels/transposed.h"

void snug_gemm_i8(const SnugProduct *product) {
  multiply_narrow(*product, false);
}

void snug_gemm_transposed_i8(const SnugProduct *product) {
  multiply_transposed(*product);
}
